"""Feature extraction: turns blocks of fields into bags of numbers, categories, parts and words."""

import functools
import math
import re
import struct
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, repeat
from typing import Any

import numpy as np

from streamcost.events.ages import Ages, looks_like_date
from streamcost.events.batch import Batch
from streamcost.events.blocks import Block
from streamcost.events.derived import derived_numbers, list_summaries
from streamcost.events.features import LARGEST, Bag, Features, Floats, key_of
from streamcost.events.layout import FeatureField
from streamcost.events.lists import scalars_in, unquoted
from streamcost.events.mail import plain_text
from streamcost.events.parts import is_bare, packed_parts
from streamcost.events.personal import cut_to_issuers
from streamcost.events.scalars import read_amount, read_string, spelled_out
from streamcost.events.table import Column
from streamcost.events.text import Text, count_words
from streamcost.events.times import TimeReader
from streamcost.events.vectors import SURE_LENGTH, Vector, vector_bag, vector_of
from streamcost.masking.names import Hint
from streamcost.masking.text import card_digits, without_codes

MAX_LIST_ITEMS = 64
"""Only so many items of a list become categories."""
_MAX_LIST_PARTS = 128
_CATEGORY_CHARACTERS = 1_000
"""A category is known by this much of its start. Part of the state format."""
_CACHED_CHARACTERS = 100
"""What a shorter string stands for is cached, since categories repeat."""
_CACHED_STRINGS, _CACHED_LISTS = 131_072, 4_096
_NO_QUANTITY = re.compile(r"[+0][0-9]{7,}")
"""Digits that are written like this are a category too, since their start may tell more than their size."""

_Meaning = tuple[float, int | None, bool]
"""A string's number, its key if it is a category, and whether it may be a date."""


class _Meanings(dict[str, _Meaning]):
    """A cache of what strings stand for."""

    def __init__(self, decimal: str | None) -> None:
        self._decimal = decimal
        self.plain: dict[str, int] = {}
        """The keys of the strings that are a category and nothing else."""

    def is_plain(self, value: object) -> bool:
        """Whether a value is a string that is no number."""
        return value in self.plain or (type(value) is str and math.isnan(self[value][0]))

    def __missing__(self, text: str) -> _Meaning:
        number, is_category = read_string(text, self._decimal)
        is_category = is_category or _NO_QUANTITY.fullmatch(text) is not None
        key, may_be_date = (category_key(text), looks_like_date(text)) if is_category else (None, False)
        if len(self) + len(self.plain) >= _CACHED_STRINGS:
            self.clear()
            self.plain.clear()
        if len(text) < _CACHED_CHARACTERS:
            if key is not None and math.isnan(number) and not may_be_date:
                self.plain[text] = key
            else:
                self[text] = number, key, may_be_date
        return number, key, may_be_date


_meanings = functools.cache(_Meanings)


class _Found:
    """Gathers what is found beside the plain numbers: categories, their parts, and the numbers in lists."""

    def __init__(self) -> None:
        self._rows: list[int] = []
        self._fields: list[int] = []
        self._keys: list[int] = []
        self._parts: list[tuple[int, int, bytes]] = []
        self.lists: list[tuple[int, int, list[float]]] = []
        """The row, the field's key and the numbers of each list that has any."""
        self.vectors: list[tuple[int, int, Vector]] = []

    def add(
        self, rows: Sequence[int], field: FeatureField, texts: Sequence[str], keys: Sequence[int]
    ) -> None:
        """Add one category to each of the rows."""
        self._add_keys(rows, field, keys)
        if field.is_history_key and is_bare("".join(texts)):
            return
        if any((of_text := {text: _parts(text, field) for text in set(texts)}).values()):
            self._parts += zip(rows, repeat(field.key), map(of_text.__getitem__, texts))

    def add_items(self, row: int, field: FeatureField, texts: list[str]) -> None:
        is_short = sum(map(len, texts)) < _CACHED_CHARACTERS
        keys, parts = (_cached_items if is_short else _items)(tuple(texts), field)
        self._add_keys([row] * len(keys), field, keys)
        if parts:
            self._parts.append((row, field.key, parts))

    def categories(self, events: int) -> Bag:
        if not self._rows:
            return Bag.empty(events, np.uint32)
        fields, keys = np.array(self._fields, np.uint32), np.array(self._keys, np.uint32)
        return Bag.of_unsorted(events, np.array(self._rows), fields, keys)

    def parts(self, events: int) -> Bag:
        if not self._parts:
            return Bag.empty(events, np.uint32)
        rows, fields, packed = zip(*self._parts, strict=True)
        values = np.frombuffer(b"".join(packed), np.uint32)
        sizes = np.array(list(map(len, packed))) // values.itemsize
        return Bag.of_unsorted(
            events, np.repeat(rows, sizes), np.array(fields, np.uint32).repeat(sizes), values
        )

    def _add_keys(self, rows: Sequence[int], field: FeatureField, keys: Sequence[int]) -> None:
        self._rows += rows
        self._fields += [field.key] * len(keys)
        self._keys += keys


def extract(blocks: Sequence[Block], times: Floats, read_time: TimeReader, decimal: str | None) -> Features:
    """The features of every record, block after block. `times` are the records' own."""
    numbers, keys, found = [], [], _Found()
    texts: list[Text] = []
    start = 0
    for block in blocks:
        layout, count = block.layout, len(block.rows)
        ages = Ages(times[start : start + count], read_time)
        columns = [
            ages.of(block.values(place)).tobytes()
            if place in layout.dates
            else _numbers(block.columns[place], start, layout.fields[place], found, ages, decimal)
            for place in layout.plain
        ]
        table = np.frombuffer(b"".join(columns)).reshape(-1, count).T.copy()
        for row, place, digits in cut_to_issuers(block, table):
            found.add([start + row], layout.fields[place], [digits], [category_key(digits)])
        numbers.append(table.ravel())
        keys.append(layout.plain_keys * count)
        for place in layout.categories:
            for row, value in enumerate(block.values(place), start):
                found.add_items(row, layout.fields[place], category_texts(value))
        for place in layout.text:
            contents = enumerate(map(as_text, block.values(place)), start)
            texts += [Text(row, layout.keys[place], content) for row, content in contents]
        start += count

    values = np.concatenate(numbers)
    bag = Bag.of_sizes(
        np.repeat([len(block.layout.plain) for block in blocks], [len(block.rows) for block in blocks]),
        np.frombuffer(b"".join(keys), np.uint32),
        values.clip(-LARGEST, LARGEST),
    )
    present = np.isfinite(values)
    bag = bag if present.all() else bag.where(present)
    derived = derived_numbers(times, bag)
    return Features(
        bag.with_values(bag.values.astype(np.float32)),
        found.categories(start),
        count_words(start, sorted(texts, key=lambda text: text.row)),
        category_stats=Bag.empty(start),
        derived=Bag.side_by_side(derived, list_summaries(start, found.lists)) if found.lists else derived,
        history=Bag.empty(start),
        parts=found.parts(start),
        vectors=vector_bag(start, found.vectors),
    )


def texts_of(events: Batch) -> Iterator[Text]:
    for row, block in enumerate(events.blocks):
        for place in block.layout.text:
            yield Text(row, block.layout.keys[place], as_text(events.value(row, place)))


def as_text(value: object) -> str:
    """A text field's value as the model reads it, which is without markup, encodings or security codes."""
    if isinstance(value, list):
        return " ".join(map(as_text, value))
    return without_codes(plain_text(value)) if isinstance(value, str) else spelled_out(value)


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


def numbers_in(items: Iterable[object], hint: Hint, decimal: str | None) -> list[float]:
    """The items that are finite numbers, and no card's."""
    numbers = ((item, read_amount(item, decimal)) for item in items)
    return [number for item, number in numbers if math.isfinite(number) and not card_digits(item, hint)]


def _numbers(
    column: Column, start: int, field: FeatureField, found: _Found, ages: Ages, decimal: str | None
) -> bytes:
    """A column as doubles, NaN where it holds no number. Whatever else it holds joins `found`."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64).tobytes()
    with suppress(struct.error):
        return struct.pack(f"{len(column)}d", *column)  # Twice as fast as np.array, and takes no strings.
    meanings = _meanings(decimal)
    keys: list[Any]
    try:
        keys = list(map(meanings.plain.get, column))
    except TypeError:  # One is a list.
        keys = [meanings.plain.get(value) if type(value) is str else None for value in column]
    numbers = array("d", [math.nan]) * len(column)
    for row in [row for row, key in enumerate(keys) if key is None and column[row] is not None]:
        if type(value := column[row]) is float:
            numbers[row] = value
        elif type(content := unquoted(value)) is str:
            number, key, may_be_date = meanings[value]
            numbers[row] = number = ages.at(row, value) if may_be_date else number
            keys[row] = key if not may_be_date or math.isnan(number) else None
        elif type(content) is list:
            numbers[row] = len(content)
            _read_list(start + row, field, content, found, decimal)
        else:
            numbers[row] = 1 if type(content) is dict else read_amount(value)
    rows: Sequence[int] = range(start, start + len(column))
    if None in keys:
        is_category = [key is not None for key in keys]
        rows, keys = list(compress(rows, is_category)), list(compress(keys, is_category))
        column = list(compress(column, is_category))
    found.add(rows, field, column, keys)
    return numbers.tobytes()


def _read_list(row: int, field: FeatureField, items: list[Any], found: _Found, decimal: str | None) -> None:
    if (vector := vector_of(items)) is not None:
        found.vectors.append((row, field.key, vector))
        if len(vector) >= SURE_LENGTH:
            return
    found.add_items(row, field, category_texts(items))
    others = [item for item in scalars_in(items) if not _meanings(decimal).is_plain(item)]
    if others and (numbers := numbers_in(others, field.hint, decimal)):
        found.lists.append((row, field.key, numbers))


def _items(texts: tuple[str, ...], field: FeatureField) -> tuple[list[int], bytes]:
    """The distinct keys of a list's items, and their distinct parts."""
    parts = list(dict.fromkeys(memoryview(b"".join(_parts(text, field) for text in texts)).cast("I")))
    return list(dict.fromkeys(map(category_key, texts))), array("I", parts[:_MAX_LIST_PARTS]).tobytes()


_cached_items = functools.lru_cache(_CACHED_LISTS)(_items)


def _parts(text: str, field: FeatureField) -> bytes:
    return b"" if field.is_history_key and is_bare(text) else packed_parts(text, field.hint)
