"""Reads the start of a file and profiles each column: numeric, date or text, how filled, how distinct."""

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

# Enough records to hold a rare class, within a few seconds and a few hundred megabytes.
_MAX_RECORDS = 50_000
_MAX_CELLS = 1_000_000
_MAX_CHARACTERS = 30_000_000
# A column's type is judged from its first values, since parsing all of them as dates would be slow.
_TYPE_SAMPLE_VALUES = 300
_TEXT_SAMPLE_VALUES = 3_000
# A column has a type if the values that fit outnumber the others by more than this.
_MAJORITY_ODDS = 9
# Text has many distinct values, unlike a list of long options, and more words in each than a name has.
_MIN_TEXT_DISTINCT = 30
_MAX_NAME_WORDS = 3
# From Thai on, Unicode's scripts are mostly written without spaces, at about two characters to a word.
_FIRST_UNSPACED_CHARACTER = "\u0e00"
_CHARACTERS_PER_WORD = 2
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
# Any stated format keeps the reader from converting dates, so that their format can be guessed here.
_KEEP_DATES = '[event]\ntime_format = "%%"\n'


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """The sampled values of one column, and what they show about it."""

    name: str
    values: Sequence[object]

    @cached_property
    def name_parts(self) -> list[str]:
        """The words of a name such as "isFraud" or "order_total"."""
        return [part.casefold() for part in _NAME_PART.findall(self.name)]

    @cached_property
    def texts(self) -> list[str]:
        """Each value as text; empty where it is missing."""
        return list(map(spelled_out, self.values))

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(filter(None, self.texts))

    @cached_property
    def numbers(self) -> list[float]:
        """Each value as a number; NaN where it is not one."""
        return list(map(read_amount, self.values))

    @cached_property
    def finite(self) -> list[float]:
        return list(filter(math.isfinite, self.numbers))

    @cached_property
    def is_numeric(self) -> bool:
        return bool(self.finite) and _mostly(read_number(word) is not None for word in self._first_texts)

    @cached_property
    def is_whole(self) -> bool:
        return self.is_numeric and all(map(float.is_integer, self.finite))

    @cached_property
    def is_rising(self) -> bool:
        steps = (first < second for first, second in pairwise(self.finite) if first != second)
        return self.is_numeric and _mostly(steps)

    @cached_property
    def is_date(self) -> bool:
        return not self.is_numeric and _mostly(map(_is_date, self._first_texts))

    @cached_property
    def is_text(self) -> bool:
        """Whether the values are free text, rather than a few long options or a long key."""
        if (
            self.is_numeric
            or self.is_date
            or len(self.counts) < min(_MIN_TEXT_DISTINCT, self.counts.total() / 2)
        ):
            return False
        strings = [value for value in self.values[:_TEXT_SAMPLE_VALUES] if isinstance(value, str)]
        return sum(map(_word_count, strings)) > _MAX_NAME_WORDS * len(strings)

    @property
    def filled_share(self) -> float:
        return self.counts.total() / len(self.values)

    @property
    def distinct_share(self) -> float:
        return len(self.counts) / max(self.counts.total(), 1)

    @cached_property
    def _first_texts(self) -> list[str]:
        return list(islice(filter(None, self.texts), _TYPE_SAMPLE_VALUES))


@dataclass(frozen=True)
class FileSample:
    columns: list[ColumnProfile]
    notes: list[str]
    decimal_warning: str | None = None
    """Set if nothing in the file shows which decimal mark it field_counts."""


def read_sample(path: Path) -> FileSample:
    """Profile the columns of the first records of a file."""
    try:
        return FileSample(*_read(path, parse_config(_KEEP_DATES)))
    except AmbiguousNumber as error:
        if not path.is_file():
            raise
        # Either mark shows which columns hold numbers. The choice stays with the user.
        return FileSample(*_read(path, parse_config(_KEEP_DATES + '[input]\ndecimal = "."')), str(error))


def _read(path: Path, config: Config) -> tuple[list[ColumnProfile], list[str]]:
    rows: list[Fields] = []
    field_counts: Counter[str] = Counter()
    faults: list[str] = []
    characters = 0
    with open_records(path, config) as file:
        for record in islice(chain.from_iterable(file.batches()), _MAX_RECORDS):
            try:
                rows.append(parse(record.value, config.limits))
            except BadRecord as fault:
                faults.append(f"{record.position}: {fault}")
                continue
            field_counts.update(rows[-1].keys())
            characters += sum(len(value) for value in rows[-1].values() if isinstance(value, str | list))
            if len(rows) * len(field_counts) > _MAX_CELLS or characters > _MAX_CHARACTERS:
                break
        notes = file.notes
    if not field_counts:
        raise InputError(f"no record can be read; {faults[0]}" if faults else f"{path} holds no records")
    if faults:
        notes.append(f"records that cannot be read: {len(faults):,}; the first is {faults[0]}")
    return [
        ColumnProfile(name, [row.get(name) for row in rows]) for name in field_counts if name.strip()
    ], notes


def _mostly(answers: Iterable[bool]) -> bool:
    tally = Counter(answers)
    return tally[True] > _MAJORITY_ODDS * tally[False]


def _word_count(text: str) -> float:
    unspaced = sum(character >= _FIRST_UNSPACED_CHARACTER for character in text)
    return len(text.split()) + unspaced / _CHARACTERS_PER_WORD


def _is_date(text: str) -> bool:
    with suppress(ValueError):
        try:
            return read_time(text.upper(), None) is not None
        except AmbiguousDate:
            return True
    return False
