"""The faster, optional client: confluent-kafka, which wraps librdkafka."""
