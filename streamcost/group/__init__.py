"""Workers that share a stream and a model through a Kafka consumer group. See docs/scaling.md."""
