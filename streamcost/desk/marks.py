"""Marks: 64-bit hashes by which the desk finds events, since it stores their values only masked."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.desk.settings import roles_of
from streamcost.engine.decide.answers import value_hashes
from streamcost.events.blocks import Block
from streamcost.events.entities import hashed_values
from streamcost.events.features import Hashes, key_of, mixed_wide

MARK_BYTES = 8
_SHORTEST_VECTOR = 51


def id_hash(key: str) -> int:
    """The engine's hash of an event's key, as one of SQLite's signed integers."""
    return (xxh3_64_intdigest(key.encode(errors="replace")) ^ 2**63) - 2**63


def unsigned(hashes: Iterable[int]) -> Hashes:
    return np.fromiter(hashes, np.int64).view(np.uint64)


def marks_of(pairs: Sequence[tuple[str, object]]) -> bytes:
    """The marks of fields with their values, one after the other."""
    return value_hashes(pairs).tobytes()


@functools.lru_cache(1_024)
def reason_mark(field: str) -> bytes:
    """The mark of the cases that have this field among their reasons."""
    return marks_of([("@reason", field)])


def entities_of(field: str, key_hashes: Hashes, config: Config) -> list[int]:
    """What links the events that have these values of a key: the same in each of the key's roles."""
    entities = mixed_wide(key_hashes, np.uint64(key_of(roles_of(field, config)[0])))
    return list(np.where(key_hashes == 0, 0, entities.view(np.int64)).tolist())


def marks_in(block: Block) -> list[bytes]:
    """Each record's marks: one for each field but a text, and one for each item of a list."""
    layout, columns, of_items = block.layout, [], defaultdict[int, bytes](bytes)
    for place, name in enumerate(layout.names):
        if place in layout.text:
            continue
        if list not in set(map(type, values := block.values(place))):
            columns.append(_column_marks(name, values))
            continue
        items = [_scalars(value) for value in values]
        marks, start = _column_marks(name, list(chain.from_iterable(items))), 0
        for row, own in enumerate(items):
            of_items[row] += marks[start : (start := start + len(own))].tobytes()
    table = np.column_stack(columns) if columns else np.empty((len(block.rows), 0), np.uint64)
    return [own.tobytes() + of_items[row] for row, own in enumerate(table)]


def _column_marks(name: str, values: Sequence[Any]) -> Hashes:
    """The same as `marks_of`, with each distinct value hashed once."""
    distinct = list(set(values) - {None})
    hashes = dict(zip(distinct, hashed_values(distinct), strict=True)) | {None: 0}
    is_mixed = bool in (kinds := set(map(type, values))) and not kinds.isdisjoint((int, float))  # True == 1.
    column = np.fromiter(hashed_values(list(values)) if is_mixed else map(hashes.get, values), np.uint64)
    return mixed_wide(column, np.uint64(key_of(canonical(name))))


def _scalars(value: object) -> list[object]:
    items = value if isinstance(value, list) else [value]
    return [] if is_vector(items) else [item for item in items if not isinstance(item, list | dict)]


def is_vector(value: list[Any]) -> bool:
    return len(value) >= _SHORTEST_VECTOR and isinstance(value[0], int | float)
