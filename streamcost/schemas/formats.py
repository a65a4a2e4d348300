"""Makes the reader for a schema. A format's libraries are imported only once a record needs them."""

from collections.abc import Callable

from streamcost.config import Config
from streamcost.errors import needing_extra
from streamcost.events.connect import operand_names
from streamcost.events.parse import BadRecord
from streamcost.schemas.json_schema import JsonSchemaReader
from streamcost.schemas.presence import PresenceRules
from streamcost.schemas.registry import Schema

ToJson = Callable[[bytes], bytes]
"""Turns a payload into JSON, or raises BadRecord."""

NAMES = {"AVRO": "Avro", "PROTOBUF": "Protobuf", "JSON": "JSON Schema"}


def make_reader(schema: Schema, config: Config, subject: str) -> ToJson:
    """The reader for a topic's values or keys, as the subject says. Raises BadRecord for a bad schema."""
    if schema.format == "AVRO":
        with needing_extra("avro", "reading Avro"):
            from streamcost.schemas.avro import AvroReader
        return AvroReader(schema.text, schema.imports.values(), config.limits, operand_names(config)).to_json
    if schema.format == "PROTOBUF":
        with needing_extra("protobuf", "reading Protobuf"):
            from streamcost.schemas.protobuf import ProtobufReader
        rules = PresenceRules.of(config, subject)
        return ProtobufReader(schema.text, schema.imports, config.limits, rules).to_json
    if schema.format == "JSON":
        return JsonSchemaReader(schema.text, config).to_json
    raise BadRecord("bad_schema", f"its format is {schema.format!r}, not one of {', '.join(NAMES.values())}")
