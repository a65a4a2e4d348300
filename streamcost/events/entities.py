"""Reads the fields that `[history]` names: hashes of its keys, and its values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from streamcost.config.names import canonical
from streamcost.config.settings import HistorySettings
from streamcost.events.blocks import Block, joined_values
from streamcost.events.features import LARGEST, Floats, Hashes
from streamcost.events.layout import ABSENT
from streamcost.events.operands import LACKING, Rows
from streamcost.events.scalars import are_spelled_out, read_amount, spelled_out


def key_hash(value: object) -> int:
    """A key's 64-bit hash, the same for 7, 7.0 and "7"; 0 for a missing value. Part of the state format."""
    text = spelled_out(value) if value != [] and value is not LACKING else ""
    return xxh3_64_intdigest(text.encode("utf-8", "replace")) if text else 0


def key_hashes(blocks: Sequence[Block], settings: HistorySettings) -> Hashes:
    fields = settings.key_fields
    hashes = np.empty((sum(len(block.rows) for block in blocks), len(fields)), np.uint64)
    for column, field in enumerate(fields):
        hashes[:, column] = np.fromiter(hashed_values(_values(blocks, field)), np.uint64)
    return hashes


def history_values(blocks: Sequence[Block], settings: HistorySettings, decimal: str | None) -> Floats:
    """A column for each of history.values and each coordinate, with NaN for anything but a finite number."""
    fields, rows = [*settings.values, *settings.place_fields], Rows.of_blocks(blocks)
    values = np.empty((rows.size, len(fields)))
    for column, field in enumerate(map(canonical, fields)):
        numbers = rows.numbers(field)
        values[:, column] = _amounts(_values(blocks, field), decimal) if numbers is None else numbers
    return np.where(np.isfinite(values), np.minimum(np.maximum(values, -LARGEST), LARGEST), np.nan)


def hashed_values(values: list[Any]) -> Iterator[int]:
    """The `key_hash` of each value."""
    if are_spelled_out(values):
        return map(xxh3_64_intdigest, map(str.encode, values))
    return (0 if value is None else key_hash(value) for value in values)


def _amounts(values: list[Any], decimal: str | None) -> list[float]:
    return values if set(map(type, values)) == {float} else [read_amount(value, decimal) for value in values]


def _values(blocks: Sequence[Block], field: str) -> list[object]:
    return joined_values(blocks, lambda layout: layout.places.get(field, ABSENT))
