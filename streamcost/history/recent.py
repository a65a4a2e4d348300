"""Entities' recent events, one by one, for the exact answers that rules and baselines ask for.

Only the entities that a rule asks about have such a list, and only while its windows can reach them.
The lists differ in length, so they are kept apart from the table's rows.
"""

import math
from array import array
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from streamcost.config.syntax import PREVIOUS_TEXT, Query
from streamcost.events.evaluate import as_numbers
from streamcost.events.features import Floats, Hashes, Mask, key_of
from streamcost.events.operands import compared_text, mark_of

EXACT = 32
"""So many of an entity's latest events are never merged."""
_MOST_SLOTS = 64
_LATENESS = 86_400.0
"""Events are kept this long beyond their window, for those that come out of order."""
_TIME, _EARLIEST, _WEIGHT, _MARK = range(1, 5)
_WIDTH = 4
"""A list is a serial number, and then these four numbers for each slot. Part of the state format."""
_ERASED_AT_ONCE = 10_000


class Operand(NamedTuple):
    """A field whose values a query is about: as numbers, or as hashes of their text."""

    field: str
    is_marked: bool

    @classmethod
    def of(cls, query: Query) -> "Operand | None":
        return cls(query.operand, query.function in ("distinct", PREVIOUS_TEXT)) if query.operand else None

    @property
    def name(self) -> str:
        """Its name among a sighting's values. Part of the state format."""
        return f"{self.field}\0{'mark' if self.is_marked else 'number'}"

    def read(self, values: Sequence[Any], decimal: str | None = None) -> Floats:
        """The values as the history keeps them; NaN where there is none."""
        if self.is_marked:
            return self.salted(np.array([mark_of(compared_text(value)) for value in values]))
        numbers = as_numbers(values, decimal)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def salted(self, marks: Floats) -> Floats:
        """Mix the field into marks, or out of them again, so that `forget` finds only this field's."""
        return np.where(np.isnan(marks), np.nan, np.nan_to_num(marks).astype(np.int64) ^ key_of(self.field))


class Track:
    """The lists that one function keeps for one key, such as the cards' amounts for `total`.

    A list's slots are in order of time. A slot is one event; for `distinct`, a value's latest event. When
    a list is full, two of its older slots become one, which has their weight and covers both their times.
    """

    def __init__(self, query: Query) -> None:
        self.key = self.key_of(query)
        self._is_distinct, self._keeps_one = query.function == "distinct", not query.window
        self._is_marked = (operand := Operand.of(query)) is not None and operand.is_marked
        self.reach = 0.0
        """The longest window that is asked of it."""
        self.lists = OrderedDict[int, "array[float]"]()
        """By entity, the least recently changed first."""
        self.is_rewritten = True
        """Whether what is stored has to be replaced as a whole."""

    @staticmethod
    def key_of(query: Query) -> int:
        """The key of the track that answers a query. Part of the state format."""
        return key_of("\0".join([query.function, query.key, query.operand]))

    def answer(self, entity: int, time: float, window: float) -> float:
        """The sum of the weights in the window that ends at `time`; without a window, the latest value."""
        if (slots := self.lists.get(entity)) is None:
            return math.nan if self._keeps_one else 0.0
        if self._keeps_one:
            return slots[_MARK if self._is_marked else _WEIGHT]
        times, since = slots[_TIME::_WIDTH], time - window
        first, end = bisect_right(times, since), bisect_right(times, time)
        weights = slots[_WEIGHT::_WIDTH][first:end]
        if weights and (earliest := slots[_WIDTH * first + _EARLIEST]) <= since:
            weights[0] *= (times[first] - since) / (times[first] - earliest)
        return math.fsum(weights)

    def add(self, entity: int, time: float, value: float, serial: int) -> None:
        slots = self._touched(entity, serial)
        if self._keeps_one or (self._is_distinct and value in slots[_MARK::_WIDTH]):
            old = 0 if self._keeps_one else slots[_MARK::_WIDTH].index(value)
            if len(slots) > 1 and slots[_WIDTH * old + _TIME] > time:
                return
            del slots[_slots(old, old + 1)]
        times = slots[_TIME::_WIDTH]
        at = bisect_right(times, time)
        weight, mark = (1.0, value) if self._is_marked else (value, math.nan)
        slots[_slots(at, at)] = array("d", (time, time, weight, mark))
        del slots[_slots(0, bisect_right(times, time - self.reach - _LATENESS))]
        if len(slots) > 1 + _WIDTH * _MOST_SLOTS:
            _merge_closest(slots)

    def take_out(self, entity: int, time: float, value: float, serial: int) -> None:
        """Remove an event that has turned out to be a second copy. Only counts and totals had it twice."""
        if self._keeps_one or self._is_distinct or entity not in self.lists:
            return
        slots = self._touched(entity, serial)
        for at in range(len(slots) // _WIDTH):
            if slots[_slots(at, at + 1)][:3].tolist() == [time, time, value]:
                del slots[_slots(at, at + 1)]
                return

    def shrink(self, now: float, most: int) -> None:
        """Drop the lists that no window reaches any more, and the longest idle beyond `most`."""
        too_old = -math.inf if self._keeps_one else now - self.reach - _LATENESS
        while self.lists:
            slots = next(iter(self.lists.values()))
            if len(self.lists) <= most and len(slots) > 1 and slots[-_WIDTH] > too_old:
                return
            self.lists.popitem(last=False)

    def erase(self, is_named: Callable[[Hashes], Mask]) -> None:
        """Remove the lists of named entities, and the slots of named values."""
        self.is_rewritten, entities = True, iter(list(self.lists))
        while some := list(islice(entities, _ERASED_AT_ONCE)):
            gone = is_named(np.array(some, np.uint64))
            if self._is_marked:
                marks = [self.lists[entity][_MARK::_WIDTH] for entity in some]
                sizes = np.array(list(map(len, marks)))
                ends = sizes.cumsum()
                for found in np.flatnonzero(is_named(np.frombuffer(b"".join(marks), np.uint64)))[::-1]:
                    owner = int(ends.searchsorted(found, side="right"))
                    at = int(found - ends[owner] + sizes[owner])
                    del self.lists[some[owner]][_slots(at, at + 1)]
            for entity, is_gone in zip(some, gone.tolist(), strict=True):
                if is_gone or len(self.lists[entity]) == 1:
                    del self.lists[entity]

    def _touched(self, entity: int, serial: int) -> "array[float]":
        slots = self.lists[entity] = self.lists.pop(entity, array("d", [0]))
        slots[0] = serial
        return slots


def _slots(start: int, end: int) -> slice:
    return slice(1 + _WIDTH * start, 1 + _WIDTH * end)


def _merge_closest(slots: "array[float]") -> None:
    """Merge the two older neighbours that together cover the least time for their age."""
    times, earliest = slots[_TIME::_WIDTH], slots[_EARLIEST::_WIDTH]
    spans = [
        (end - start) / (times[-1] - end + 1) for start, end in zip(earliest, times[1:-EXACT], strict=False)
    ]
    at = spans.index(min(spans))
    weight = slots[_WIDTH * at + _WEIGHT] + slots[_WIDTH * (at + 1) + _WEIGHT]
    slots[_slots(at, at + 2)] = array("d", (times[at + 1], min(earliest[at : at + 2]), weight, math.nan))
