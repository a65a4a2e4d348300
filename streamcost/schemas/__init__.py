"""Avro, Protobuf and JSON Schema. Each is turned into JSON, so a value means the same in all formats."""
