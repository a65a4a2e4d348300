"""Splits any string into its parts and its shape, which recur where the whole value is new.

Nothing here knows an address from a URL. What masking hides gives only its words of letters, so that no
card or account is stored a few digits at a time. How strings are cut is part of the state format.
"""

import bisect
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamcost.events.features import key_of
from streamcost.masking.names import Hint
from streamcost.masking.text import STARS, masked_value

_READ_CHARACTERS = 256
_MOST_PIECES, _MOST_STARTS, _MOST_ENDS = 48, 4, 3
_MOST_SEGMENTS = 4
"""A run that alternates between letters and digits more often is random, and is not cut further."""
_PREFIXES = range(2, 7)
"""A long run near the start, as in a phone number without gaps, is cut after so many characters."""
_LONG_RUN, _NEAR_THE_START = 4, 4
_SHORTEST_SPLIT_WORD = 8
"""A lone word of fewer letters, such as most categories are, has no structure."""
_LONGEST_EXACT_SHAPE = 24
_LENGTHS = (0, 4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128, 192)
_DIGIT_COUNTS = (*range(13), 16, 20, 32)
_FEWEST_LETTERS, _FEW_VOWELS = 6, 0.25
"""Among so many letters, a smaller share of vowels suggests that they are random."""
_CACHED = 4_096

_WORD = re.compile(r"[^\W_]++(?:[._-][^\W_]++)++")
_RUN = re.compile(r"[^\W_]+")
_SEGMENT = re.compile(r"[^\W\d_]+|\d+")
_LETTERS = re.compile(r"[^\W\d_]{3,}")
_REPEATS = re.compile(r"(?<=(.))\1+")
_BARE = re.compile(r"\w*")
_SERIAL = re.compile(r"[A-Za-z][0-9]+")
"""A counter behind one letter gives only that letter. Its first digits and its length tell only its age."""
_LATIN = re.compile(r"[a-z]")
_VOWEL = re.compile(r"[aeiouy]")

_CONTAINING, _STARTING, _ENDING = "containing", "starting with", "ending in"
WITH = "with"
"""The relation to a trait that is put in words, such as "6 digits"."""
SHAPE_BIT = 1
"""This bit is set in the value of a shape, and clear in that of a part."""


class Part(NamedTuple):
    """One part or shape of a string."""

    relation: str
    """How the string relates to it, in words such as "starting with"."""
    text: str
    value: int = 0
    """Its value in `Features.parts`."""


class _Classes(dict[int, str]):
    """A table for `str.translate`: A for a capital, a for any other letter, and 9 for a digit."""

    def __missing__(self, point: int) -> str:
        character = chr(point)
        letter = "A" if character.isupper() else "a"
        found = "9" if character.isdecimal() else letter if character.isalnum() else character
        if point < 2**16:
            self[point] = found
        return found


_CLASSES = _Classes()


def parts_of(text: str, hint: Hint = Hint.NONE) -> list[Part]:
    """The distinct parts of a string, in lower case.

    >>> [part.text for part in parts_of("Ann.77@mail.example")]
    ['mail.example', 'mail', 'example', 'ann', 'example']
    >>> [part.text for part in parts_of("GC-12x") if part.relation == "containing"]
    ['gc', '12x', '12', 'x']
    """
    return [Part(*part) for part in _parts_of(_typed(text), hint)]


def _parts_of(typed: str, hint: Hint) -> list[tuple[str, str, int]]:
    # Masked before it is cut, since half a card number is not recognised.
    visible = str(masked_value(typed, hint))[:_READ_CHARACTERS].casefold()
    runs = list(_RUN.finditer(visible))
    words = [run[0] for run in runs]
    pieces = _WORD.findall(visible) + words
    for word in words:
        if (
            not (word.isalpha() or word.isdecimal())
            and 1 < len(segments := _SEGMENT.findall(word)) <= _MOST_SEGMENTS
        ):
            pieces += segments
    if STARS in visible:
        pieces += _LETTERS.findall(typed.casefold())
    pieces = [piece for piece in dict.fromkeys(pieces) if piece != visible][:_MOST_PIECES]
    parts = [(_CONTAINING, piece, _value_of(_CONTAINING, piece)) for piece in pieces]
    # The gaps in a start or an end are all alike.
    for first in range(max(1, len(runs) - _MOST_ENDS), len(runs)):
        parts.append((_ENDING, visible[runs[first].start() :], _value_of(_ENDING, " ".join(words[first:]))))
    if not visible.startswith("*"):
        parts += [
            (_STARTING, text, _value_of(_STARTING, name)) for text, name in _starts(visible, runs, words)
        ]
    return parts


def shapes_of(text: str) -> list[Part]:
    """A string's pattern of letters, digits and other characters, and its size.

    >>> [shape.text for shape in shapes_of("GC-1204")]
    ['A-9', 'AA-9999', '4 digits', '4 to 7 characters']
    """
    return list(_shapes_of(_typed(text)))


def _shapes_of(typed: str) -> tuple[Part, ...]:
    typed = typed[:_READ_CHARACTERS]
    first = run[0].lower() if (run := _RUN.search(typed)) else ""
    letters = len(_LATIN.findall(first)) if len(first) >= _FEWEST_LETTERS else 0
    has_few_vowels = letters >= _FEWEST_LETTERS and len(_VOWEL.findall(first)) < _FEW_VOWELS * letters
    return _shapes_like(typed.translate(_CLASSES), has_few_vowels)


@functools.lru_cache(_CACHED)
def _shapes_like(exact: str, has_few_vowels: bool) -> tuple[Part, ...]:
    shapes = [("shaped like", _REPEATS.sub("", exact))]
    if len(exact) <= _LONGEST_EXACT_SHAPE:
        shapes.append(("of the form", exact))
    shapes.append((WITH, f"{_range_of(exact.count('9'), _DIGIT_COUNTS)} digits"))
    shapes.append((WITH, f"{_range_of(len(exact), _LENGTHS)} characters"))
    if has_few_vowels:
        shapes.append((WITH, "few vowels"))
    return tuple(Part(*shape, _value_of(*shape) | SHAPE_BIT) for shape in shapes)


def part_values(text: str, hint: Hint) -> Sequence[int]:
    """A string's values in `Features.parts`."""
    if len(text) < _SHORTEST_SPLIT_WORD and text.isalpha():
        return ()
    return _part_values(text[: 2 * _READ_CHARACTERS], hint)


def is_bare(text: str) -> bool:
    """Whether a string is one unbroken word, such as "card_8d26". As a key of the history, it is a name."""
    return _BARE.fullmatch(text) is not None


@functools.lru_cache(_CACHED)
def _part_values(text: str, hint: Hint) -> tuple[int, ...]:
    if _SERIAL.fullmatch(text):
        return (_value_of(_CONTAINING, text[0].casefold()),)
    typed = _typed(text)
    return tuple({value: None for _, _, value in (*_parts_of(typed, hint), *_shapes_of(typed))})


def _value_of(relation: str, name: str) -> int:
    return key_of(f"{relation}\0{name}") & ~SHAPE_BIT


def _range_of(count: int, starts: tuple[int, ...]) -> str:
    following = bisect.bisect(starts, count)
    low = starts[following - 1]
    if following == len(starts):
        return f"{low} or more"
    return str(low) if starts[following] == low + 1 else f"{low} to {starts[following] - 1}"


def _typed(text: str) -> str:
    most = 2 * _READ_CHARACTERS
    return unicodedata.normalize("NFKC", text[:most])[:most].strip()


def _starts(text: str, runs: list[re.Match[str]], words: list[str]) -> Iterable[tuple[str, str]]:
    """The distinct starts, as written and with plain gaps."""
    ends = range(1, 1 + min(len(runs), _MOST_STARTS)) if len(runs) > 1 else ()
    starts, joined = {text[: runs[end - 1].end()]: " ".join(words[:end]) for end in ends}, ""
    for word in words:
        if len(joined) >= _NEAR_THE_START:
            break
        joined += word
        if len(word) >= _LONG_RUN:
            starts |= {joined[:length]: joined[:length] for length in _PREFIXES if length < len(joined)}
    return starts.items()
