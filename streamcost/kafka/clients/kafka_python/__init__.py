"""The default client, kafka-python. A few of its private names are used, so its minor version is pinned."""
