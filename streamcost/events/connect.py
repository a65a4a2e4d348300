"""Reads Kafka Connect's JSON: the envelope {"schema": ..., "payload": ...}, and the logical types in it."""

import base64
import re
from contextlib import suppress
from typing import Any

import msgspec

from streamcost.config import Config
from streamcost.config.mentions import named_fields
from streamcost.config.names import canonical
from streamcost.config.syntax import Field
from streamcost.events.logical_types import CONNECT_DECIMAL, CONNECT_TIMES, VARIABLE_DECIMAL, decimal
from streamcost.events.records import Fields

_ENVELOPE = ("schema", "payload")
_TYPES = ("struct", "map", "string", "bytes", "int8", "int16", "int32", "int64")
"""The schema types that a record or a key has. A "schema" field of another kind is the record's own."""
_EMPTY_ENVELOPE = re.compile(rb'\{\s*"schema"\s*:\s*null\s*,\s*"payload"\s*:\s*null\s*\}')


def is_tombstone(value: object) -> bool:
    """Whether a Kafka record has no value. Older converters write that as an envelope of nulls."""
    return value is None or (type(value) is bytes and _EMPTY_ENVELOPE.fullmatch(value) is not None)


def operand_names(config: Config) -> frozenset[str]:
    """The last part of each field name that a formula computes with. Such a date or time stays a count."""
    formulas = [formula for formula in config.fields.values() if not isinstance(formula.root, Field)]
    formulas += [*config.costs.stated().values(), *config.expressions().values()]
    formulas += filter(None, [config.event.where, *(source.where for source in config.labels.sources)])
    return frozenset(name.rpartition(".")[2] for formula in formulas for name in formula.fields)


class Unwrapper:
    """Takes a record out of Kafka Connect's envelope, and converts its values as their schema says."""

    def __init__(self, config: Config, prefix: str = "") -> None:
        """`prefix` is what the config writes before the names of these records' fields."""
        names = (name for name in map(canonical, named_fields(config)) if name.startswith(prefix))
        paths = [name.removeprefix(prefix).split(".") for name in names]
        self._operands = operand_names(config)
        self._keeps_schema = any(path[0] == "schema" for path in paths)
        self._names_payload = ["payload"] in paths
        self._named_in_payload = {path[1] for path in paths if path[0] == "payload" and path[1:]}
        self._named_by_parts = {path[-2] for path in paths if path[1:] and path[-1] in ("scale", "value")}

    def unwrapped(self, record: Fields) -> Any:
        """The payload, or the record itself if it is no envelope.

        The payload stays under its name where the config names it so, as in "payload.amount".
        """
        if "schema" not in record or "payload" not in record:
            return record
        schema = record["schema"]
        is_typed = isinstance(schema, dict) and schema.get("type") in _TYPES
        # POST /events and POST /labels add a field beside the two.
        beside = {name: value for name, value in record.items() if name not in _ENVELOPE}
        if not (is_typed or (schema is None and not beside)):
            return record
        payload = self.converted(record["payload"], schema)
        if self._keeps_schema:
            beside["schema"] = schema
        if self._is_named_with_prefix(payload):
            return {"payload": payload} | beside
        return payload | beside if isinstance(payload, dict) else payload

    def converted(self, value: Any, schema: Any, name: str = "") -> Any:
        """The value of a field, with decimals as numbers and times in ISO 8601. A misfit stays as it is."""
        if value is None or not isinstance(schema, dict):
            return value
        with suppress(LookupError, OverflowError, TypeError, ValueError):
            logical = schema.get("name")
            if logical in CONNECT_TIMES and type(value) is int and canonical(name) not in self._operands:
                return msgspec.to_builtins(CONNECT_TIMES[logical](value))
            if logical == CONNECT_DECIMAL:
                return _decimal(value, schema["parameters"]["scale"])
            if logical == VARIABLE_DECIMAL and canonical(name) not in self._named_by_parts:
                return _decimal(value["value"], value["scale"])
            if isinstance(value, list):
                return [self.converted(item, schema["items"], name) for item in value]
            if isinstance(value, dict):
                fields = {field["field"]: field for field in schema.get("fields", ())}
                others = schema.get("values")
                return {
                    key: self.converted(item, fields.get(key, others), key) for key, item in value.items()
                }
        return value

    def _is_named_with_prefix(self, payload: object) -> bool:
        """Whether the config names the payload's fields as "payload.NAME".

        An outbox table has a column "payload" of its own, which the config may mean instead.
        """
        if not (self._names_payload or self._named_in_payload):
            return False
        own = set(map(canonical, payload)) if isinstance(payload, dict) else set()
        return bool(own & self._named_in_payload) or (self._names_payload and "payload" not in own)


def _decimal(encoded: str, scale: str | int) -> int | float:
    return decimal(base64.b64decode(encoded, validate=True), int(scale))
