"""From decoded events to their features."""

import functools
import itertools
import math
import struct
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamcost.events.decoder import Message
from streamcost.events.features import Bag, Features, Floats, Indices, Keys, key_of
from streamcost.events.scalars import read_amount, spelled_out
from streamcost.events.text import Text, count_words
from streamcost.events.values import read_number

MAX_LIST_ITEMS = 64
_CATEGORY_CHARACTERS = 1_000
_LARGEST = float(np.finfo(np.float32).max)
_NUMERIC = frozenset({float, int, bool})

_Category = tuple[int, int, int]
"""Row, the field's key, the value's key."""


def extract(events: Sequence[Message]) -> Features:
    layouts = [event.layout for event in events]
    plain = Bag.of_sizes(
        [len(layout.plain) for layout in layouts],
        np.frombuffer(b"".join([layout.plain_keys for layout in layouts]), np.uint32),
        np.empty(0),
    )
    categories: list[_Category] = []
    numbers = _numbers(events, plain, categories)

    texts: list[Text] = []
    if any(layout.categories or layout.text for layout in set(layouts)):
        for row, event in enumerate(events):
            texts += texts_of(event, row)
            for place in event.layout.categories:
                categories += _categories(row, event.layout.keys[place], event.values[place])

    present = np.isfinite(numbers)
    bag = Bag(plain.offsets, plain.keys, numbers.clip(-_LARGEST, _LARGEST).astype(np.float32))
    return Features(
        bag if present.all() else bag.where(present),
        _category_bag(len(events), categories),
        count_words(len(events), texts),
        category_stats=Bag.empty(len(events)),
    )


def texts_of(event: Message, row: int) -> list[Text]:
    return [Text(row, event.layout.keys[place], _as_text(event.values[place])) for place in event.layout.text]


def _numbers(events: Sequence[Message], plain: Bag, categories: list[_Category]) -> Floats:
    packed = np.frombuffer(b"".join([event.numbers for event in events if event.numbers]))
    if len(packed) == len(plain.keys):
        return packed
    values: list[Any] = []
    for event in events:
        if event.numbers is None:
            values += event.layout.plain_values(event.values)
    mixed = np.repeat([event.numbers is None for event in events], plain.sizes)
    numbers = np.empty(len(mixed))
    numbers[~mixed] = packed
    numbers[mixed] = _sort_out(values, plain.rows[mixed], plain.keys[mixed], categories)
    return numbers


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_text, value))
    return value if isinstance(value, str) else spelled_out(value)


def _sort_out(values: list[Any], rows: Indices, fields: Keys, categories: list[_Category]) -> Floats:
    """The numbers among mixed values, NaN for the rest; those that are categories join `categories`."""
    odd = [entry for entry, value in enumerate(values) if type(value) not in _NUMERIC]
    for entry, row, field in zip(odd, rows[odd].tolist(), fields[odd].tolist(), strict=True):
        value = values[entry]
        values[entry] = math.nan
        if type(value) is str:
            values[entry], category = _read(value) if len(value) < 100 else _read.__wrapped__(value)
            if category is not None:
                categories.append((row, field, category))
        elif type(value) is list:
            if value and all(type(item) is str for item in value):
                categories += _categories(row, field, value)
            else:
                values[entry] = len(value)
    try:
        return np.frombuffer(struct.pack(f"{len(values)}d", *values))  # Twice as fast as np.array.
    except struct.error:  # A whole number too large for a float.
        return np.array(list(map(read_amount, values)))


@functools.lru_cache(maxsize=8_192)
def _read(text: str) -> tuple[float, int | None]:
    number = read_number(text)
    return (math.nan, _category_key(text)) if number is None else (number, None)


def _categories(row: int, field: int, value: object) -> list[_Category]:
    items = value[:MAX_LIST_ITEMS] if isinstance(value, list) else [value]
    keys = (_category_key(word) for word in map(spelled_out, items) if word)
    return [(row, field, key) for key in dict.fromkeys(keys)]


def _category_key(text: str) -> int:
    """The same however the word is typed: in either case, with a full stop, with accents apart."""
    typed = unicodedata.normalize("NFKC", text[:_CATEGORY_CHARACTERS])
    return key_of(typed.casefold().strip().removesuffix("."))


def _category_bag(events: int, categories: list[_Category]) -> Bag:
    if not categories:
        return Bag.empty(events, np.uint32)
    entries: Keys = np.fromiter(itertools.chain.from_iterable(categories), np.uint32).reshape(-1, 3)
    rows, fields, values = entries[np.argsort(entries[:, 0], kind="stable")].T.copy()
    return Bag.of_rows(events, rows.astype(np.int64), fields, values)
