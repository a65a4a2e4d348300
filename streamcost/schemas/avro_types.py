"""What Avro's logical types, floats and bytes become in JSON."""

import struct
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, time
from functools import partial
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro

from streamcost.schemas.floats import short_float
from streamcost.schemas.values import decimal, instant, text_of_bytes

Conversion = Callable[[Any], Any]

_PER_SECOND = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}
_SECONDS_PER_DAY = 86_400
_UUID_BYTES, _DURATION_BYTES = 16, 12


def conversion_of(schema: Mapping[str, Any]) -> Conversion | None:
    """For a type that holds no others. As Avro prescribes, an unknown logical type is ignored."""
    kind, logical = schema["type"], str(schema.get("logicalType"))
    family, _, unit = logical.rpartition("-")
    match kind, logical, schema.get("size"):
        case "int" | "long", _, _ if family in ("timestamp", "local-timestamp") and unit in _PER_SECOND:
            return partial(instant, per_second=_PER_SECOND[unit])
        case "int" | "long", "time-millis" | "time-micros", _:
            return partial(_time_of_day, per_second=_PER_SECOND[unit])
        case "int", "date", _:
            return _date
        case "bytes" | "fixed", "decimal", _:
            return partial(decimal, scale=int(schema.get("scale", 0)))
        case "bytes", "big-decimal", _:
            return _big_decimal
        case "fixed", "uuid", size if size == _UUID_BYTES:
            return lambda content: UUID(bytes=content)
        case "fixed", "duration", size if size == _DURATION_BYTES:
            return _duration
        case "bytes" | "fixed", _, _:
            return text_of_bytes
        case "float", _, _:
            return short_float
    return None


def _date(days: int) -> object:
    midnight = instant(days * _SECONDS_PER_DAY, 1)
    return midnight.date() if isinstance(midnight, datetime) else days


def _time_of_day(count: int, per_second: int) -> time | int:
    if not 0 <= count < _SECONDS_PER_DAY * per_second:
        return count
    return datetime.fromtimestamp(count / per_second, UTC).time()


def _big_decimal(content: bytes) -> int | float:
    """Each value brings its own scale."""
    stream = BytesIO(content)
    unscaled: Any = fastavro.schemaless_reader(stream, "bytes")
    scale: Any = fastavro.schemaless_reader(stream, "int")
    return decimal(unscaled, scale)


def _duration(content: bytes) -> dict[str, int]:
    return dict(zip(("months", "days", "milliseconds"), struct.unpack("<3I", content), strict=True))
