"""Turns the Kafka records that were written with a schema into JSON, before the decoder sees them."""

import time
from collections.abc import Iterable

from streamcost.config import Config
from streamcost.config.mentions import named_fields
from streamcost.config.names import canonical
from streamcost.config.settings import LimitSettings
from streamcost.events.dead_letters import quoted
from streamcost.events.parse import BadRecord, as_object
from streamcost.events.records import Record, Unreadable
from streamcost.schemas import framing
from streamcost.schemas.catalog import Catalog, NotYet


class Unpacker:
    def __init__(self, config: Config) -> None:
        self._catalog, self._limits = Catalog(config), config.limits
        self.configure(config)

    @property
    def registry_is_away(self) -> bool:
        return self._catalog.is_away

    def configure(self, config: Config) -> None:
        self._reads_keys = _names_the_key(config)

    def unpack(self, records: Iterable[Record], timeout: float) -> bool:
        """In place. False if a schema did not come in time; another call then goes on where this stopped."""
        deadline = time.monotonic() + timeout
        try:
            for record in records:
                if type(value := record.value) is bytes and record.original is None:
                    self._unpack_value(record, value, deadline)
                if self._reads_keys and type(key := record.key) is bytes and record.original_key is None:
                    self._unpack_key(record, key, deadline)
        except NotYet:
            return False
        return True

    def _unpack_value(self, record: Record, content: bytes, deadline: float) -> None:
        if framed := framing.split(content, record.headers, framing.VALUE_HEADER):
            try:
                record.value = self._as_json(*framed, deadline)
            except BadRecord as fault:
                record.value = Unreadable(fault.reason, str(fault), quoted(content))
            record.original = content

    def _unpack_key(self, record: Record, content: bytes, deadline: float) -> None:
        framed = framing.split(content, record.headers, framing.KEY_HEADER)
        if framed and any(framed[0]):  # No schema has the id 0. A small binary number starts like that.
            try:
                record.key = _key_of(self._as_json(*framed, deadline), self._limits)
            except BadRecord as fault:
                if type(value := record.value) is bytes:  # A tombstone stays one.
                    record.original = value if record.original is None else record.original
                    record.value = Unreadable(fault.reason, f"the key: {fault}", quoted(value))
            record.original_key = content

    def _as_json(self, frame: bytes, payload: bytes, deadline: float) -> bytes:
        if len(payload) > self._limits.record_bytes:
            raise BadRecord("too_large", f"{len(payload):,} bytes is over limits.record_bytes")
        return self._catalog.reader(frame, deadline)(payload)


def _key_of(json: bytes, limits: LimitSettings) -> dict[str, object] | str | int | None:
    key = as_object(b'{"key":%b}' % json, limits)["key"]  # A key need not be an object itself.
    return key if key is None or isinstance(key, dict | str | int) else json.decode()


def _names_the_key(config: Config) -> bool:
    """If not, keys are left alone: they cost no time, and a binary one is not mistaken for a schema's."""
    return any(canonical(name).startswith("@key") for name in named_fields(config))
