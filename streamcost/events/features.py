"""Sparse containers for the features of a batch of events, with their hashing and serialisation."""

import functools
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Keys = NDArray[np.uint32]
Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]

LARGEST = float(np.finfo(np.float32).max)
"""The largest float32, to which numbers are clipped."""
_MIX_1, _MIX_2, _29, _31, _32 = (
    np.array(number, np.uint64) for number in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 29, 31, 32)
)
"""The multipliers and shifts of `mixed`, which fix every derived key. Part of the state format.

They are arrays, since converting a Python number would double the time of each operation on one event."""
ENTRY_BYTES = 8
"""A packed entry is a key and a value of four bytes each. Part of the state format."""
_VALUE_TYPES = (np.float32, np.uint32, np.float32, np.float32, np.float32, np.float32, np.uint32, np.float32)
"""The dtype of the values in each bag of `Features`."""
_NO_KEYS, _NO_VALUES = np.empty(0, np.uint32), [np.empty(0, dtype) for dtype in _VALUE_TYPES]


def key_of(text: str) -> int:
    """A 32-bit hash that is the same in every process and release. Part of the state format."""
    return zlib.crc32(text.encode("utf-8", "replace"))


def mixed(first: ArrayLike, second: ArrayLike) -> Keys:
    """Hash each ordered pair of keys into one key."""
    state = np.asarray(first, np.uint64) << _32 | np.asarray(second, np.uint64)
    state = (state ^ state >> _31) * _MIX_1
    state = (state ^ state >> _29) * _MIX_2
    return np.asarray(state >> _32, np.uint32)


def mixed_wide(first: Hashes, second: Hashes | np.uint64) -> Hashes:
    """Hash each ordered pair of 64-bit hashes, whose bits are random already, into one."""
    state = (first ^ first >> _31) * _MIX_1 + second
    state = (state ^ state >> _29) * _MIX_2
    return np.asarray(state ^ state >> _32)


def _offsets(sizes: Indices) -> Indices:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets


@dataclass
class Bag:
    """A sparse matrix in CSR layout, with a row for each event and hashed keys as column indices.

    The (key, value) entries of event i are at offsets[i]:offsets[i + 1].
    """

    offsets: Indices
    keys: Keys
    values: NDArray[Any]

    @classmethod
    def of_sizes(cls, sizes: ArrayLike, keys: Keys, values: NDArray[Any]) -> "Bag":
        return cls(_offsets(np.asarray(sizes, np.int64)), keys, values)

    @classmethod
    def of_rows(cls, count: int, rows: Indices, keys: Keys, values: NDArray[Any]) -> "Bag":
        """Build a bag from entries that are sorted by their event's row."""
        return cls(rows.searchsorted(np.arange(count + 1)), keys, values)

    @classmethod
    def of_unsorted(cls, count: int, rows: Indices, keys: Keys, values: NDArray[Any]) -> "Bag":
        """Build a bag from entries in any order of rows. Those of one event keep their order."""
        order = rows.argsort(kind="stable")
        return cls.of_rows(count, rows[order], keys[order], values[order])

    @classmethod
    def of_table(cls, keys: Keys, table: NDArray[Any]) -> "Bag":
        """Build a bag from a table with a row for each event, and a column for each of the keys."""
        all_keys = np.frombuffer(bytearray(keys.data) * len(table), np.uint32)
        bag = cls(np.arange(len(table) + 1) * len(keys), all_keys, table.ravel())
        if table.size:
            bag.width, bag.common_keys = len(keys), keys
        return bag

    @classmethod
    def empty(cls, count: int, dtype: type = np.float32) -> "Bag":
        return cls(np.zeros(count + 1, np.int64), _NO_KEYS, np.empty(0, dtype))

    @classmethod
    def concatenate(cls, bags: Sequence["Bag"]) -> "Bag":
        if not any(len(bag.keys) for bag in bags):
            return cls.empty(sum(map(len, bags)), bags[0].values.dtype.type)
        parts = zip(*((bag.sizes, bag.keys, bag.values) for bag in bags), strict=True)
        return cls.of_sizes(*map(np.concatenate, parts))

    @classmethod
    def side_by_side(cls, *bags: "Bag") -> "Bag":
        """Merge bags of the same events into one."""
        filled = [bag for bag in bags if len(bag.keys)]
        if len(filled) < 2:
            return filled[0] if filled else bags[0]
        keys, values = np.concatenate([b.keys for b in filled]), np.concatenate([b.values for b in filled])
        if len(bags[0]) == 1:
            return cls(np.array([0, len(keys)]), keys, values)
        return cls.of_unsorted(len(bags[0]), np.concatenate([bag.rows for bag in filled]), keys, values)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @functools.cached_property
    def sizes(self) -> Indices:
        return self.offsets[1:] - self.offsets[:-1]

    @functools.cached_property
    def rows(self) -> Indices:
        """The event that each entry belongs to."""
        return np.arange(len(self)).repeat(self.sizes)

    @functools.cached_property
    def width(self) -> int | None:
        """The number of entries of every event, if that is the same for all."""
        if len(self) < 2:
            return len(self.keys) if len(self) else None
        width, rest = divmod(len(self.keys), len(self))
        return width if not rest and self.sizes.max() == width else None

    @functools.cached_property
    def common_keys(self) -> Keys | None:
        """The keys of every event, if all have the same in the same order."""
        if not (width := self.width) or self.keys[width:].tobytes() != self.keys[:-width].tobytes():
            return None
        return self.keys[:width].copy()

    @functools.cached_property
    def _fills_every_row(self) -> bool:
        return bool(np.count_nonzero(self.sizes) == len(self))

    def key_counts(self) -> dict[int, int]:
        if self.common_keys is not None:
            return {key: count * len(self) for key, count in Counter(self.common_keys.tolist()).items()}
        keys, counts = np.unique(self.keys, return_counts=True)
        return dict(zip(keys.tolist(), counts.tolist(), strict=True))

    def without_repeats(self) -> "Bag":
        """Keep only the first of an event's consecutive entries with one key, such as a list gives."""
        repeats = (self.keys[1:] == self.keys[:-1]) & (self.rows[1:] == self.rows[:-1])
        return self.where(np.append(True, ~repeats)) if repeats.any() else self

    def span(self, row: int) -> slice:
        return slice(self.offsets[row], self.offsets[row + 1])

    def take(self, rows: Indices | slice) -> "Bag":
        if not len(self.keys):
            count = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
            return Bag(np.zeros(count + 1, np.int64), self.keys, self.values)
        if (common := self.common_keys) is not None:
            return Bag.of_table(common, self.values.reshape(-1, len(common))[rows])
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            offsets = self.offsets[start : stop + 1]
            entries = slice(offsets[0], offsets[-1])
            return Bag(offsets - offsets[0], self.keys[entries], self.values[entries])
        if width := self.width:
            keys, values = (x.reshape(-1, width).take(rows, axis=0).ravel() for x in (self.keys, self.values))
            return Bag(np.arange(len(rows) + 1) * width, keys, values)
        sizes = self.sizes[rows]
        offsets = _offsets(sizes)
        chosen = np.arange(offsets[-1]) + (self.offsets[rows] - offsets[:-1]).repeat(sizes)
        return Bag(offsets, self.keys[chosen], self.values[chosen])

    def with_values(self, values: NDArray[Any]) -> "Bag":
        return Bag(self.offsets, self.keys, values)

    def where(self, keep: Mask) -> "Bag":
        """Keep only the entries that `keep` marks."""
        (kept,) = keep.nonzero()
        return Bag(kept.searchsorted(self.offsets), self.keys[kept], self.values[kept])

    def spread(self, by_event: NDArray[Any]) -> NDArray[Any]:
        """For each entry, its event's value."""
        return by_event.repeat(self.sizes)

    def sums(self, terms: NDArray[Any]) -> Floats:
        """Sum `terms`, which has one for each entry, by event."""
        if len(terms) and self._fills_every_row:
            return cast(Floats, np.add.reduceat(terms, self.offsets[:-1], dtype=np.float64))
        sums = np.zeros(len(self))
        if len(terms):
            filled = self.sizes > 0
            sums[filled] = np.add.reduceat(terms, self.offsets[:-1][filled], dtype=np.float64)
        return sums

    def pairs(self) -> Keys:
        """The entries as little-endian pairs of four bytes."""
        pairs = np.empty((len(self.keys), 2), "<u4")
        pairs[:, 0], pairs[:, 1] = self.keys, self.values.view(np.uint32)
        return pairs

    def pack(self) -> list[bytes]:
        """The bytes of each event's `pairs`."""
        if not len(self.keys):
            return [b""] * len(self)
        pairs = self.pairs()
        if self.width:
            packed: list[bytes] = pairs.reshape(-1).view(f"V{ENTRY_BYTES * self.width}").tolist()
            return packed
        data, bounds = pairs.tobytes(), (self.offsets * ENTRY_BYTES).tolist()
        return [data[start:end] for start, end in zip(bounds, bounds[1:], strict=False)]  # noqa: RUF007

    @classmethod
    def unpack(cls, packed: Sequence[bytes | bytearray], dtype: type) -> "Bag":
        if not any(packed):
            return cls.empty(len(packed), dtype)
        pairs = np.frombuffer(b"".join(packed), "<u4").reshape(-1, 2)
        keys, values = pairs.T.astype(np.uint32, order="C")
        return cls.of_sizes(np.fromiter(map(len, packed), np.int64) // ENTRY_BYTES, keys, values.view(dtype))


class Features(NamedTuple):
    """The features of a batch of events, one bag for each kind. Their order is part of the state format."""

    numbers: Bag
    """The field's key, and its value as a float32. A missing value has no entry."""
    categories: Bag
    """The field's key, and the key of its value."""
    words: Bag
    """The key of a word or a pair of words within its field, and how often it occurs."""
    category_stats: Bag
    """The risks and frequencies of the event's categories and parts at scoring time. Empty until then."""
    derived: Bag
    """Numbers that are made from its other fields, such as the hour of day."""
    history: Bag
    """Numbers about the past of its entities at scoring time. Empty until then."""
    parts: Bag
    """The key of a category's field, and one part or shape of its value."""
    vectors: Bag
    """A field's key, and each number of its vector in turn. A text's embedding is added at scoring time."""

    @property
    def numeric(self) -> tuple[Bag, ...]:
        return self.numbers, self.category_stats, self.derived, self.history

    @classmethod
    def empty(cls, count: int) -> "Features":
        none = np.zeros(count + 1, np.int64)
        return cls(*[Bag(none, _NO_KEYS, values) for values in _NO_VALUES])

    @classmethod
    def concatenate(cls, parts: Sequence["Features"]) -> "Features":
        return cls(*map(Bag.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Indices | slice) -> "Features":
        none = Bag.empty(len(range(len(self.numbers))[rows] if isinstance(rows, slice) else rows)).offsets
        return Features(
            *[bag.take(rows) if len(bag.keys) else Bag(none, bag.keys, bag.values) for bag in self]
        )

    def pack(self) -> list[list[bytes]]:
        return [bag.pack() for bag in self]

    @classmethod
    def unpack(cls, packed: Sequence[Sequence[bytes | bytearray]]) -> "Features":
        return cls(*map(Bag.unpack, packed, _VALUE_TYPES))


def or_zero(values: Floats) -> Floats:
    """The values with 0 for NaN, in a tenth of the time that `np.nan_to_num` takes for a few."""
    return np.where(np.isnan(values), 0.0, values)
