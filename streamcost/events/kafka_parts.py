"""Reads a Kafka record's key, timestamp and headers as the fields @key, @timestamp and @headers.NAME."""

from contextlib import suppress

import msgspec

from streamcost.config import Config
from streamcost.config.mentions import named_fields
from streamcost.config.names import canonical, is_within
from streamcost.events.parse import BadRecord, parse
from streamcost.events.records import Fields, Record

KEY, TIMESTAMP, HEADERS = "@key", "@timestamp", "@headers"


class KafkaParts:
    """Only the parts that the config names are read. It is false if there are none."""

    def __init__(self, config: Config) -> None:
        names = set(map(canonical, named_fields(config)))
        self._limits = config.limits
        self._reads_key, self._reads_timestamp, self._reads_headers = (
            any(is_within(name, {part}) for name in names) for part in (KEY, TIMESTAMP, HEADERS)
        )

    def __bool__(self) -> bool:
        return self._reads_key or self._reads_timestamp or self._reads_headers

    def of(self, record: Record) -> Fields:
        """Raises BadRecord for a key, or for headers, beyond the limits."""
        parts: Fields = {}
        if self._reads_key and record.key is not None:
            parts = self._key_fields(record.key)
        if self._reads_timestamp and record.timestamp is not None:
            parts[TIMESTAMP] = record.timestamp
        if self._reads_headers and record.headers:
            if len(record.headers) > self._limits.fields:
                raise BadRecord("too_many_fields", f"{len(record.headers):,} headers is over limits.fields")
            for name, value in record.headers:
                parts[f"{HEADERS}.{name}"] = None if value is None else _as_text(value)
        return parts

    def _key_fields(self, key: object) -> Fields:
        if isinstance(key, bytes):
            if len(key) > self._limits.record_bytes:
                raise BadRecord("too_large", f"a key of {len(key):,} bytes is over limits.record_bytes")
            key = _decoded_key(key)
        if not isinstance(key, dict):
            return {KEY: key}
        inside = {f"{KEY}.{name}": value for name, value in parse(key, self._limits).items()}
        return {KEY: msgspec.json.encode(key, order="sorted").decode(), **inside}


def _decoded_key(key: bytes) -> object:
    """Kafka Connect writes a key as JSON: an object, or a string in quotes."""
    if key.startswith((b"{", b'"')):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(key)
    return _as_text(key)


def _as_text(content: bytes) -> str:
    """Bytes that are no text are given in hexadecimal, so that different ones stay different."""
    with suppress(UnicodeDecodeError):
        if (text := content.decode()).strip(" \r\n").isprintable():
            return text
    return content.hex()
