"""The start of a file, as columns, and what each column is like."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path

from streamcost.config import Config, parse_config
from streamcost.errors import InputError
from streamcost.events.parse import BadRecord, parse
from streamcost.events.records import Fields
from streamcost.events.scalars import read_amount, spelled_out
from streamcost.events.times import AmbiguousDate, read_time
from streamcost.events.values import read_number
from streamcost.files import open_records
from streamcost.files.cells import AmbiguousNumber

_MOST_RECORDS = 50_000
_MOST_CELLS = 1_000_000
_MOST_CHARACTERS = 30_000_000
_GLANCE = 300
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
# With a format stated, the reader leaves dates as they are written.
_AS_WRITTEN = '[event]\ntime_format = "%%"\n'


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    name: str
    values: Sequence[object]

    @cached_property
    def name_parts(self) -> list[str]:
        """The words of a name such as "isFraud" or "order_total"."""
        return [part.casefold() for part in _NAME_PART.findall(self.name)]

    @cached_property
    def words(self) -> list[str]:
        """Each value as text; empty where it is missing."""
        return list(map(spelled_out, self.values))

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(filter(None, self.words))

    @cached_property
    def numbers(self) -> list[float]:
        """Each value as a number; NaN where it is none."""
        return list(map(read_amount, self.values))

    @cached_property
    def finite(self) -> list[float]:
        return list(filter(math.isfinite, self.numbers))

    @cached_property
    def is_numeric(self) -> bool:
        return bool(self.finite) and _mostly(read_number(word) is not None for word in self._glance)

    @cached_property
    def is_whole(self) -> bool:
        return self.is_numeric and all(map(float.is_integer, self.finite))

    @cached_property
    def is_rising(self) -> bool:
        steps = (first < second for first, second in pairwise(self.finite) if first != second)
        return self.is_numeric and _mostly(steps)

    @cached_property
    def is_date(self) -> bool:
        return not self.is_numeric and _mostly(map(_is_date, self._glance))

    @cached_property
    def is_text(self) -> bool:
        """Sentences, in a script with or without spaces; not a few long options, nor a long key."""
        if self.is_numeric or self.is_date or len(self.counts) < min(30, self.counts.total() / 2):
            return False
        strings = [value for value in self.values[: 10 * _GLANCE] if isinstance(value, str)]
        words = sum(len(text.split()) + sum(letter >= "\u0e00" for letter in text) / 2 for text in strings)
        return words > 3 * len(strings)

    @property
    def filled_share(self) -> float:
        return self.counts.total() / len(self.values)

    @property
    def distinct_share(self) -> float:
        return len(self.counts) / max(self.counts.total(), 1)

    @cached_property
    def _glance(self) -> list[str]:
        return list(islice(filter(None, self.words), _GLANCE))


@dataclass(frozen=True)
class FileSample:
    columns: list[ColumnProfile]
    notes: list[str]
    open_question: str | None = None
    """Set where the file does not settle its decimal mark."""


def read_sample(path: Path) -> FileSample:
    try:
        return FileSample(*_read(path, parse_config(_AS_WRITTEN)))
    except AmbiguousNumber as error:
        if not path.is_file():
            raise
        # Either mark shows which columns hold numbers. The choice stays with the user.
        return FileSample(*_read(path, parse_config(_AS_WRITTEN + '[input]\ndecimal = "."')), str(error))


def _read(path: Path, config: Config) -> tuple[list[ColumnProfile], list[str]]:
    rows: list[Fields] = []
    uses: Counter[str] = Counter()
    faults: list[str] = []
    characters = 0
    with open_records(path, config) as file:
        for record in islice(chain.from_iterable(file.batches()), _MOST_RECORDS):
            try:
                rows.append(parse(record.value, config.limits))
            except BadRecord as fault:
                faults.append(f"{record.position}: {fault}")
                continue
            uses.update(rows[-1].keys())
            characters += sum(len(value) for value in rows[-1].values() if isinstance(value, str | list))
            if len(rows) * len(uses) > _MOST_CELLS or characters > _MOST_CHARACTERS:
                break
        notes = file.notes
    if not uses:
        raise InputError(f"no record can be read; {faults[0]}" if faults else f"{path} holds no records")
    if faults:
        notes.append(f"records that cannot be read: {len(faults):,}; the first is {faults[0]}")
    return [ColumnProfile(name, [row.get(name) for row in rows]) for name in uses if name.strip()], notes


def _mostly(answers: Iterable[bool]) -> bool:
    tally = Counter(answers)
    return tally[True] > 9 * tally[False]


def _is_date(text: str) -> bool:
    with suppress(ValueError):
        try:
            return read_time(text.upper(), None) is not None
        except AmbiguousDate:
            return True
    return False
