"""Makes the reader for a schema. A format's libraries are imported only once a record needs them."""

from collections.abc import Callable

from streamcost.config.settings import LimitSettings
from streamcost.events.parse import BadRecord
from streamcost.schemas.extras import needing_extra
from streamcost.schemas.registry import Schema

ToJson = Callable[[bytes], bytes]
"""Turns a payload into JSON, or raises BadRecord."""

NAMES = {"AVRO": "Avro", "PROTOBUF": "Protobuf", "JSON": "JSON Schema"}


def reader_for(schema: Schema, limits: LimitSettings) -> ToJson:
    """Raises BadRecord for a schema that cannot be used."""
    if schema.format == "AVRO":
        with needing_extra("avro"):
            from streamcost.schemas.avro import AvroReader
        return AvroReader(schema.text, schema.imports.values(), limits).to_json
    if schema.format == "PROTOBUF":
        with needing_extra("protobuf"):
            from streamcost.schemas.protobuf import ProtobufReader
        return ProtobufReader(schema.text, schema.imports, limits).to_json
    if schema.format == "JSON":
        return bytes  # The producer has validated it, and the payload is JSON already.
    raise BadRecord("bad_schema", f"its format is {schema.format!r}, not one of {', '.join(NAMES.values())}")
