"""Feature extraction: turns blocks of fields into bags of numbers, categories, parts and words."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np

from streamcost.events.ages import Ages
from streamcost.events.batch import Batch
from streamcost.events.blocks import Block
from streamcost.events.derived import derived_numbers, list_summaries
from streamcost.events.features import LARGEST, Bag, Features, Floats
from streamcost.events.layout import FeatureField
from streamcost.events.mail import plain_text
from streamcost.events.personal import cut_to_issuers
from streamcost.events.readings import Readings, category_entries, read_category, read_plain, read_undated
from streamcost.events.scalars import spelled_out
from streamcost.events.table import Column
from streamcost.events.text import Text, count_words
from streamcost.events.times import TimeReader
from streamcost.events.vectors import Vector, vector_bag
from streamcost.masking.text import without_codes


def extract(blocks: Sequence[Block], times: Floats, read_time: TimeReader, decimal: str | None) -> Features:
    """The features of every record, block after block. `times` are the records' own."""
    found = _Found(Ages(times, read_time), decimal)
    for block in blocks:
        found.add(block)
    count, values = len(times), np.concatenate(found.numbers)
    numbers = Bag.of_sizes(
        found.widths,
        np.frombuffer(b"".join(found.keys), np.uint32),
        np.minimum(np.maximum(values, -LARGEST), LARGEST),
    )
    if np.count_nonzero(present := np.isfinite(values)) < len(values):
        numbers = numbers.where(present)
    derived, none = derived_numbers(times, numbers), Bag.empty(count)
    return Features(
        numbers.with_values(numbers.values.astype(np.float32)),
        Bag.unpack(found.categories, np.uint32),
        count_words(count, sorted(found.texts, key=lambda text: text.row)) if found.texts else none,
        category_stats=none,
        derived=Bag.side_by_side(derived, list_summaries(count, found.lists)) if found.lists else derived,
        history=none,
        parts=Bag.unpack(found.parts, np.uint32),
        vectors=vector_bag(count, found.vectors),
    )


class _Found:
    """Gathers the features of one block after another."""

    def __init__(self, ages: Ages, decimal: str | None) -> None:
        self._ages, self._decimal = ages, decimal
        self.numbers, self.keys, self.widths = list[Floats](), list[bytes](), list[int]()
        self.categories, self.parts = list[bytes](), list[bytes]()
        """Each record's packed entries."""
        self.texts: list[Text] = []
        self.lists: list[tuple[int, int, Sequence[float]]] = []
        """The row, the field's key and the numbers of each list that has any."""
        self.vectors: list[tuple[int, int, Vector]] = []
        self._categories, self._parts = list[Sequence[bytes]](), list[Sequence[bytes]]()
        """The entries of the present block, by field and then record."""

    def add(self, block: Block) -> None:
        layout, count, start = block.layout, len(block.rows), len(self.widths)
        columns = [
            self._ages.of(block.values(place), start).tobytes()
            if place in layout.dates
            else self._read(block.columns[place], layout.fields[place])
            for place in layout.plain
        ]
        table = np.frombuffer(b"".join(columns)).reshape(-1, count).T.copy()
        if cards := cut_to_issuers(block, table):
            categories, parts = [b""] * count, [b""] * count
            for row, place, digits in cards:
                category, own_parts = category_entries(digits, layout.fields[place])
                categories[row], parts[row] = categories[row] + category, parts[row] + own_parts
            self._add_entries(categories, parts)
        for place in layout.categories:
            values = [str(value) if type(value) is int else value for value in block.values(place)]
            readings = Readings.of(read_category, layout.fields[place], None).of_each(values)
            self._add_entries(*list(zip(*readings, strict=True))[1:3])
        for place in layout.text:
            contents = enumerate(map(as_text, block.values(place)), start)
            self.texts += [Text(row, layout.keys[place], content) for row, content in contents]

        self.numbers.append(table.ravel())
        self.keys.append(layout.plain_keys * count)
        self.widths += [len(layout.plain)] * count
        for by_record, by_field in ((self.categories, self._categories), (self.parts, self._parts)):
            by_record += map(b"".join, zip(*by_field, strict=True)) if by_field else [b""] * count
            by_field.clear()

    def _read(self, column: Column, field: FeatureField) -> bytes:
        """A column as doubles, NaN where it holds no number. Whatever else it holds is gathered."""
        if isinstance(column, np.ndarray):
            return column.astype(np.float64).tobytes()
        doubles = f"{len(column)}d"  # `struct` is twice as fast as `np.array`, and takes no strings.
        if type(column[0]) is not str:
            try:
                return struct.pack(doubles, *column)
            except struct.error:
                with suppress(struct.error):
                    return struct.pack(doubles, *[math.nan if value is None else value for value in column])
        readings = Readings.of(read_plain, field, self._decimal).of_each(column)
        numbers, categories, parts, extras = zip(*readings, strict=True)
        if any(extras):
            start = len(self.widths)
            for row, extra in compress(enumerate(extras), extras):
                if extra.may_be_date:
                    age = self._ages.at(start + row, text := column[row])
                    undated = math.isnan(age) and Readings.of(read_undated, field, self._decimal)[text]
                    readings[row] = undated or (age, b"", b"", None)
                if extra.numbers:
                    self.lists.append((start + row, field.key, extra.numbers))
                if extra.vector is not None:
                    self.vectors.append((start + row, field.key, extra.vector))
            numbers, categories, parts, _ = zip(*readings, strict=True)
        self._add_entries(categories, parts)
        return struct.pack(doubles, *numbers)

    def _add_entries(self, categories: Sequence[bytes], parts: Sequence[bytes]) -> None:
        if any(categories):
            self._categories.append(categories)
        if any(parts):
            self._parts.append(parts)


def texts_of(events: Batch) -> Iterator[Text]:
    for row, block in enumerate(events.blocks):
        for place in block.layout.text:
            yield Text(row, block.layout.keys[place], as_text(events.value(row, place)))


def as_text(value: object) -> str:
    """A text field's value as the model reads it, which is without markup, encodings or security codes."""
    if isinstance(value, list):
        return " ".join(map(as_text, value))
    return without_codes(plain_text(value)) if isinstance(value, str) else spelled_out(value)
