"""What expressions work on: the columns of some records, and the forms in which values are compared."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from streamcost.config.lists import comparable
from streamcost.config.syntax import Probability, Query
from streamcost.events.blocks import Block
from streamcost.events.features import Floats, Indices
from streamcost.events.records import Fields
from streamcost.events.scalars import spelled_out

LACKING = object()
"""In a column, stands for a record that does not have the field at all."""
_SPARE_BITS = 12
"""A mark has 52 bits, so that a float holds it exactly."""


class Rows(NamedTuple):
    """Some records, as expressions see them: by the canonical names of their fields."""

    size: int
    column: Callable[[str], Sequence[Any]]
    names: Callable[[int], Iterable[str]]
    """Gives one record's field names, for a hint."""
    numbers: Callable[[str], Floats | None] = lambda _: None
    """Gives a column as floats, if it is known to hold nothing but numbers."""
    answers: Mapping[Query | Probability, Floats] = {}
    """What the history and the model say about each record."""

    @classmethod
    def of_blocks(cls, blocks: Sequence[Block]) -> "Rows":
        sizes = [len(block.rows) for block in blocks]

        def column(name: str) -> list[Any]:
            values: list[Any] = []
            for block in blocks:
                place = block.layout.places.get(name)
                values += [LACKING] * len(block.rows) if place is None else block.values(place)
            return values

        def names(row: int) -> Iterable[str]:
            return blocks[int(np.cumsum(sizes).searchsorted(row, side="right"))].layout.places

        def numbers(name: str) -> Floats | None:
            place = blocks[0].layout.places.get(name) if len(blocks) == 1 else None
            found = None if place is None else blocks[0].columns[place]
            return found.astype(float) if isinstance(found, np.ndarray) else None

        return cls(sum(sizes), column, names, numbers)

    @classmethod
    def picked(cls, blocks: Sequence[Block], rows: Indices) -> "Rows":
        """One record of each block, as `Batch.blocks` and `Batch.block_rows` name them."""
        pairs = list(zip(blocks, rows.tolist(), strict=True))

        def column(name: str) -> list[Any]:
            return [
                LACKING if (place := block.layout.places.get(name)) is None else block.value(row, place)
                for block, row in pairs
            ]

        return cls(len(pairs), column, lambda row: blocks[row].layout.places)

    @classmethod
    def of_dicts(cls, records: Sequence[Fields]) -> "Rows":
        return cls(
            len(records), lambda name: [fields.get(name, LACKING) for fields in records], records.__getitem__
        )


def compared_text(value: object) -> str:
    """The text by which a value is compared; empty if it is missing."""
    return "" if value is LACKING else comparable(spelled_out(value))


def mark_of(text: str) -> float:
    """The hash that stands for a `compared_text` in the history; NaN for none. Part of the state format."""
    return float(xxh3_64_intdigest(text.encode(errors="replace")) >> _SPARE_BITS) if text else math.nan
