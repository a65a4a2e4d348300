"""Profiles a column of a sample: numeric, date or text, how filled, how distinct."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from streamcost.config.numbers import currency_of
from streamcost.events.cost_currencies import CURRENCY_PART, MIXED_SHARE
from streamcost.events.features import Mask
from streamcost.events.scalars import read_amount, read_string, spelled_out
from streamcost.events.times import AmbiguousDate, read_time
from streamcost.guess.zones import without_zone
from streamcost.masking.names import words_of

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
_IANA_ZONE = re.compile(r" [A-Z][a-z]+/[A-Z]")
# Where Kafka Connect, Debezium and CloudEvents put a record's own fields.
_ENVELOPE_PREFIX = re.compile(r"^(?:payload\.)?(?:after\.|data\.)?")


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """The sampled values of one column, and what they show about it."""

    name: str
    values: Sequence[object]
    joined_from: tuple[str, ...] = ()
    """The names of the file's columns, if this one is a time that was joined from several."""

    @cached_property
    def name_parts(self) -> list[str]:
        return words_of(_ENVELOPE_PREFIX.sub("", self.name))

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
        return bool(self.finite) and _mostly(not read_string(word, None)[1] for word in self._first_texts)

    @cached_property
    def is_whole(self) -> bool:
        return self.is_numeric and all(map(float.is_integer, self.finite))

    @cached_property
    def is_sorted(self) -> bool:
        """Whether its numbers mostly rise, or mostly fall."""
        steps = [first < second for first, second in pairwise(self.finite) if first != second]
        return self.is_numeric and (_mostly(steps) or _mostly(not rises for rises in steps))

    @cached_property
    def is_date(self) -> bool:
        present = (value for value, text in zip(self.values, self.texts, strict=True) if text)
        return not self.is_numeric and _mostly(map(_is_date, islice(present, _TYPE_SAMPLE_VALUES)))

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

    @cached_property
    def written_currencies(self) -> "ColumnProfile | None":
        """The currency that is written in each amount, as the config would name it, if there are several.

        A CSV's reader gives the amounts in the commonest currency as plain numbers, so here that is blank.
        """
        if not any(map(currency_of, self.values[:_TYPE_SAMPLE_VALUES])) or not self.is_numeric:
            return None
        signs = list(map(currency_of, self.values))
        counts = Counter(sign for sign, text in zip(signs, self.texts, strict=True) if text)
        is_mixed = max(counts.values()) <= (1 - MIXED_SHARE) * counts.total()
        return ColumnProfile(self.name + CURRENCY_PART, signs) if is_mixed else None

    @cached_property
    def is_list(self) -> bool:
        return any(isinstance(value, list) for value in self.values[:_TYPE_SAMPLE_VALUES])

    @cached_property
    def is_filled(self) -> Mask:
        return np.fromiter(map(bool, self.texts), bool, len(self.texts))

    @property
    def filled_share(self) -> float:
        return self.counts.total() / max(len(self.values), 1)

    @property
    def distinct_share(self) -> float:
        return len(self.counts) / max(self.counts.total(), 1)

    @cached_property
    def _first_texts(self) -> list[str]:
        return list(islice(filter(None, self.texts), _TYPE_SAMPLE_VALUES))


def _mostly(answers: Iterable[bool]) -> bool:
    tally = Counter(answers)
    return tally[True] > _MAJORITY_ODDS * tally[False]


def _word_count(text: str) -> float:
    unspaced = sum(character >= _FIRST_UNSPACED_CHARACTER for character in text)
    return len(text.split()) + unspaced / _CHARACTERS_PER_WORD


def _is_date(value: object) -> bool:
    if isinstance(value, str) and not _IANA_ZONE.search(value):  # Only such a name needs its own case.
        value = without_zone(value.upper())
    with suppress(ValueError):
        try:
            return read_time(value, None) is not None
        except AmbiguousDate:
            return True
    return False
