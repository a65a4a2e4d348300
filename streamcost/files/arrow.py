"""Converts Arrow's columns, from Parquet files and data frames, to the values that JSON has."""

import math
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streamcost.events.table import Column, Table
from streamcost.schemas.values import text_of_bytes

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# From here on, a float cannot tell one whole number from the next.
_EXACT_FLOATS = 2.0**53


def table_of(batch: Any) -> Table:
    """Convert an Arrow record batch."""
    # pandas saves an unnamed index as such a column, which is not one of the user's fields.
    names = [name for name in batch.schema.names if not name.startswith("__index_level_")]
    types = {name: batch.schema.field(name).type for name in names}
    coded = (
        name for name, kind in types.items() if pa.types.is_dictionary(kind) and is_number(kind.value_type)
    )
    return Table({name: column_of(batch.column(name)) for name in names}, frozenset(coded))


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def column_of(array: Any) -> Column:
    """An Arrow column as a NumPy array if every value is a finite number, and otherwise as a list."""
    if not array.null_count and is_number(array.type):
        numbers: Column = array.to_numpy()
        if np.isfinite(numbers).all():
            return numbers
    return _json_values(array)


def _number(value: Decimal) -> float | int:
    """A decimal as a float, or as an int if it is long and whole.

    BigQuery and Oracle export even ids as decimals with a scale, so a long whole one stays exact.
    """
    number = float(value)
    return int(value) if abs(number) >= _EXACT_FLOATS and value == int(value) else number


def _json_values(column: Any) -> list[Any]:
    """An Arrow column as a list. Times become ISO strings, durations seconds, and NaN None."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        if pa.types.is_string_view(kind.value_type):  # Polars' categories, which Arrow cannot decode.
            return list(column.to_pylist())
        return _json_values(column.dictionary_decode())
    if pa.types.is_timestamp(kind):
        return _json_values(column.cast(pa.timestamp(kind.unit)).cast(pa.string()))  # in UTC
    if pa.types.is_date(kind) or pa.types.is_time(kind):
        return _json_values(column.cast(pa.string()))
    if pa.types.is_duration(kind):
        per_second = _TICKS_PER_SECOND[kind.unit]
        return [ticks and ticks / per_second for ticks in column.cast(pa.int64()).to_pylist()]

    values: list[Any] = column.to_pylist()
    if pa.types.is_floating(kind):
        return [value if value is not None and math.isfinite(value) else None for value in values]
    if pa.types.is_decimal(kind):
        return [None if value is None else _number(value) if kind.scale else int(value) for value in values]
    strings = (pa.string(), pa.large_string(), pa.string_view())
    if pa.types.is_primitive(kind) or kind in strings or getattr(kind, "value_type", None) in strings:
        return values
    if pa.types.is_map(kind):
        values = [None if pairs is None else dict(pairs) for pairs in values]
    return [
        text_of_bytes(value)
        if isinstance(value, bytes)
        else msgspec.to_builtins(value, str_keys=True, enc_hook=str)
        for value in values
    ]
