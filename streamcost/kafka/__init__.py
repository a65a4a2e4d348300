"""Kafka in and out, through either of two client libraries."""
