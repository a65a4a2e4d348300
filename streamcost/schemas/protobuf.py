"""Reads Protobuf as JSON, by the schema that it was written with.

The library's own JSON would leave out zeros, quote large integers, and know no limits.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import Error as JsonError
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streamcost.config.settings import LimitSettings
from streamcost.events.parse import BadRecord
from streamcost.schemas.allowance import Allowance, least_json_size, too_deep
from streamcost.schemas.floats import short_float, shorten_floats
from streamcost.schemas.protobuf_files import compile_schema
from streamcost.schemas.protobuf_types import SINGLE_VALUES, Conversion
from streamcost.schemas.values import text_of_bytes

_MOST_INDEXES = 100
_VARINT_BITS = 35

_encode = msgspec.json.Encoder().encode


class _Plan(NamedTuple):
    """How to read the messages of one type."""

    fields: list[tuple[str, bool, Conversion | None]]
    """For each, its name, whether it can be unset, and its conversion."""
    floats: list[str]
    """The fields that hold a single 32-bit float."""
    price: int


class ProtobufReader:
    def __init__(self, schema: str, imports: Mapping[str, str], limits: LimitSettings) -> None:
        """Raises BadRecord for a schema that is not valid."""
        self._file, self._pool = compile_schema(schema, imports)
        self._allowance, self._deepest = Allowance(limits), limits.depth
        self._depth = 0
        self._classes: dict[tuple[int, ...], Any] = {}
        self._plans: dict[str, _Plan] = {}

    def to_json(self, payload: bytes) -> bytes:
        self._allowance.renew()
        self._depth = 0
        try:
            indexes, start = _message_indexes(payload)
            message = self._class_at(indexes).FromString(payload[start:])
            return _encode(self._value_of(message))
        except (DecodeError, JsonError, IndexError, ValueError) as error:
            if "depth" in str(error).lower():  # The library has a limit of its own, at 100.
                raise too_deep() from None
            detail = "the record is cut short, or does not fit its Protobuf schema"
            raise BadRecord("bad_protobuf", detail) from None

    def _class_at(self, indexes: tuple[int, ...]) -> Any:
        if indexes not in self._classes:
            names, choices = [self._file.package], list(self._file.message_type)
            for index in indexes:
                if 0 <= index < len(choices) and choices[index].options.map_entry:
                    # A map is compiled into a nested type. This producer does not count those.
                    choices = [kind for kind in choices if not kind.options.map_entry]
                if not 0 <= index < len(choices):
                    raise BadRecord("bad_protobuf", f"its schema has no message at {list(indexes)}")
                names.append(choices[index].name)
                choices = list(choices[index].nested_type)
            descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
            self._classes[indexes] = GetMessageClass(descriptor)
        return self._classes[indexes]

    def _value_of(self, message: Any) -> Any:
        kind = message.DESCRIPTOR.full_name
        if single := SINGLE_VALUES.get(kind):
            return single(message)
        plan = self._plans.get(kind) or self._plans.setdefault(kind, self._plan(message.DESCRIPTOR))
        self._depth += 1
        if self._depth > self._deepest:
            raise too_deep()
        self._allowance.spend(plan.price)
        fields = {
            name: convert(getattr(message, name)) if convert else getattr(message, name)
            for name, can_be_unset, convert in plan.fields
            if not can_be_unset or message.HasField(name)
        }
        if floats := [name for name in plan.floats if name in fields]:
            shorten_floats(fields, floats)
        self._depth -= 1
        return fields

    def _plan(self, descriptor: Any) -> _Plan:
        fields = descriptor.fields
        floats = [f.name for f in fields if f.type == FieldDescriptor.TYPE_FLOAT and not f.is_repeated]
        return _Plan(
            [(f.name, f.has_presence, None if f.name in floats else self._conversion(f)) for f in fields],
            floats,
            least_json_size(f.name for f in fields if not f.has_presence),
        )

    def _conversion(self, field: Any) -> Conversion | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            of_value = self._of_one(field.message_type.fields_by_name["value"]) or (lambda value: value)
            # A map's own order differs between processes.
            return lambda entries: {_key_text(key): of_value(entries[key]) for key in sorted(entries)}
        convert = self._of_one(field)
        if not field.is_repeated:
            return convert
        return (lambda items: list(map(convert, items))) if convert else list

    def _of_one(self, field: Any) -> Conversion | None:
        match field.type:
            case FieldDescriptor.TYPE_MESSAGE | FieldDescriptor.TYPE_GROUP:
                return self._value_of
            case FieldDescriptor.TYPE_ENUM:
                return self._symbol_of({value.number: value.name for value in field.enum_type.values[::-1]})
            case FieldDescriptor.TYPE_FLOAT:
                return short_float
            case FieldDescriptor.TYPE_BYTES:
                return text_of_bytes
        return None

    def _symbol_of(self, symbols: dict[int, str]) -> Conversion:
        def look_up(number: int) -> str | int:
            """A producer may know a value that its registered schema lacks."""
            self._allowance.spend(len(symbol := symbols.get(number, "")))
            return symbol or number

        return look_up


def _key_text(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def _message_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """The path to the message's type within its file, and where the message itself starts.

    >>> _message_indexes(b"\\0..."), _message_indexes(b"\\4\\2\\0...")
    (((0,), 1), ((1, 0), 3))
    """
    if not payload[0]:
        return (0,), 1
    count, start = _zigzag(payload, 0)
    if not 0 < count <= _MOST_INDEXES:
        raise ValueError(count)
    indexes = []
    for _ in range(count):
        index, start = _zigzag(payload, start)
        indexes.append(index)
    return tuple(indexes), start


def _zigzag(payload: bytes, start: int) -> tuple[int, int]:
    """A signed number of variable length, and where it ends."""
    number = 0
    for place, shift in enumerate(range(0, _VARINT_BITS, 7), start):
        number |= (payload[place] & 0x7F) << shift
        if payload[place] < 0x80:
            return (number >> 1) ^ -(number & 1), place + 1
    raise ValueError(number)
