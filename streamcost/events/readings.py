"""Readings: what one value of a feature stands for. Strings repeat, so theirs are cached."""

import math
import re
import struct
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from streamcost.events.ages import looks_like_date
from streamcost.events.features import key_of
from streamcost.events.layout import FeatureField
from streamcost.events.lists import scalars_in, unquoted
from streamcost.events.parts import is_bare, part_values
from streamcost.events.scalars import read_amount, read_string, spelled_out
from streamcost.events.vectors import SURE_LENGTH, Vector, vector_of
from streamcost.masking.names import Hint
from streamcost.masking.text import card_digits

MAX_LIST_ITEMS = 64
"""Only so many items of a list become categories."""
_MAX_LIST_PARTS = 128
_CATEGORY_CHARACTERS = 1_000
"""A category is known by this much of its start. Part of the state format."""
_CACHED_CHARACTERS, _CACHED_READINGS = 100, 200_000
_NO_QUANTITY = re.compile(r"[+0][0-9]{7,}")
"""Digits that are written like this are a category too, since their start may tell more than their size."""


class Extra(NamedTuple):
    """What few values have. A date is a category only if it has no age."""

    may_be_date: bool = False
    numbers: Sequence[float] = ()
    vector: Vector | None = None


Reading = tuple[float, bytes, bytes, Extra | None]
"""A value's number or NaN, its categories and their parts as `Bag.pack` has them, and what else it holds."""
Read = Callable[[Any, FeatureField, str | None], Reading]
"""Reads a value of a field. The third argument is input.decimal."""

_NOTHING: Reading = (math.nan, b"", b"", None)
_DATE: Reading = (math.nan, b"", b"", Extra(may_be_date=True))


def read_plain(value: Any, field: FeatureField, decimal: str | None) -> Reading:
    """Read a value of a field that the config does not declare."""
    if type(content := unquoted(value)) is str:
        return _DATE if looks_like_date(value) else read_undated(value, field, decimal)
    if type(content) is list:
        return _read_list(content, field, decimal)
    return 1 if type(content) is dict else read_amount(value), b"", b"", None


def read_undated(text: str, field: FeatureField, decimal: str | None) -> Reading:
    number, is_category = read_string(text, decimal)
    if is_category or _NO_QUANTITY.fullmatch(text):
        return number, *category_entries(text, field), None
    return number, b"", b"", None


def read_category(value: Any, field: FeatureField, _: str | None) -> Reading:
    """Read a value of one of event.categories."""
    return math.nan, *_item_entries(category_texts(value), field), None


class Readings(dict[Any, Reading]):
    """A cache of one field's readings. Get it from `Readings.of`, which bounds the size of all together."""

    _all: dict[object, "Readings"] = {}  # noqa: RUF012
    _size = 0

    def __init__(self, read: Read, field: FeatureField, decimal: str | None) -> None:
        self._read, self._field, self._decimal = read, field, decimal
        self[None] = _NOTHING

    @classmethod
    def of(cls, read: Read, field: FeatureField, decimal: str | None) -> "Readings":
        if cls._size >= _CACHED_READINGS:
            cls._all, cls._size = {}, 0
        if (readings := cls._all.get(key := (read, field, decimal))) is None:
            readings, cls._size = cls._all.setdefault(key, cls(*key)), cls._size + 1
        return readings

    def of_each(self, values: Sequence[Any]) -> list[Reading]:
        try:
            return list(map(self.__getitem__, values))
        except TypeError:  # One is a list or an object.
            return [self._of_container(each) if type(each) in (list, dict) else self[each] for each in values]

    def _of_container(self, value: Any) -> Reading:
        with suppress(TypeError):  # Only strings make a safe key, since 1 equals True.
            if type(value) is list and len("".join(value)) + len(value) < _CACHED_CHARACTERS:
                return self.get(key := tuple(value)) or self._kept(key, value)
        return self._read(value, self._field, self._decimal)

    def __missing__(self, value: Any) -> Reading:
        if type(value) is str and len(value) < _CACHED_CHARACTERS:
            return self._kept(value, value)
        return self._read(value, self._field, self._decimal)

    def _kept(self, key: object, value: Any) -> Reading:
        Readings._size += 1
        reading = self[key] = self._read(value, self._field, self._decimal)
        return reading


def category_key(text: str) -> int:
    """A hash that ignores case, Unicode form and a closing full stop. Part of the state format."""
    typed = unicodedata.normalize("NFKC", text[:_CATEGORY_CHARACTERS])
    return key_of(typed.casefold().strip().removesuffix("."))


def category_texts(value: object) -> list[str]:
    """A value as a category, or each item of a list but its fractions: a whole number may be a product's."""
    value = unquoted(value)
    items = [] if type(value) is dict else [value]
    if type(value) is list:
        items = [item for item in scalars_in(value) if type(item) is not float or item.is_integer()]
    return [text for text in map(spelled_out, items[:MAX_LIST_ITEMS]) if text]


def category_entries(text: str, field: FeatureField) -> tuple[bytes, bytes]:
    """The entry of one category, and those of its parts."""
    return _entries(field, [category_key(text)]), _entries(field, _parts(text, field))


def numbers_in(items: Iterable[object], hint: Hint, decimal: str | None) -> list[float]:
    """The items that are finite numbers, and no card's."""
    numbers = ((item, read_amount(item, decimal)) for item in items)
    return [number for item, number in numbers if math.isfinite(number) and not card_digits(item, hint)]


def _read_list(items: list[Any], field: FeatureField, decimal: str | None) -> Reading:
    if (vector := vector_of(items)) is not None and len(vector) >= SURE_LENGTH:
        return len(items), b"", b"", Extra(vector=vector)
    numbers = numbers_in(scalars_in(items), field.hint, decimal)
    extra = Extra(False, numbers, vector) if numbers or vector is not None else None
    return len(items), *_item_entries(category_texts(items), field), extra


def _item_entries(texts: list[str], field: FeatureField) -> tuple[bytes, bytes]:
    """The entries of a list's distinct items, and of their distinct parts."""
    parts = list(dict.fromkeys(chain.from_iterable(_parts(text, field) for text in texts)))
    keys = list(dict.fromkeys(map(category_key, texts)))
    return _entries(field, keys), _entries(field, parts[:_MAX_LIST_PARTS])


def _parts(text: str, field: FeatureField) -> Sequence[int]:
    return () if field.is_history_key and is_bare(text) else part_values(text, field.hint)


def _entries(field: FeatureField, values: Sequence[int]) -> bytes:
    if not values:
        return b""
    pairs = [field.key] * (2 * len(values))
    pairs[1::2] = values
    return struct.pack(f"<{len(pairs)}I", *pairs)
