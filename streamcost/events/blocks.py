"""Parses records, and gathers those that have the same fields into blocks of columns."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.config.settings import LabelSource
from streamcost.events.connect import Unwrapper, is_tombstone
from streamcost.events.features import Mask
from streamcost.events.framing import foreign_framing
from streamcost.events.kafka_parts import KafkaParts
from streamcost.events.layout import ABSENT, Layout, Layouts
from streamcost.events.lists import item_fields, may_hold_objects
from streamcost.events.parse import CONTAINERS, BadRecord, Faults, parse
from streamcost.events.records import DESK, FORGET, LABEL_SOURCE, OWN_LAYOUT, Fields, Record
from streamcost.events.table import Column, TableRecords, python_value, python_values
from streamcost.events.template import Template, template

_RECORDS_FOR_A_TEMPLATE = 16
"""The fewest records for which a template is made, since that takes as long as parsing a few."""


@dataclass(frozen=True, eq=False)
class Block:
    """Some of a poll's records, all with the same fields."""

    layout: Layout
    columns: Sequence[Column]
    """The columns, in the order of the layout's names."""
    rows: Sequence[int]
    """Each record's row in the poll."""

    def values(self, place: int) -> Sequence[Any]:
        return [None] * len(self.rows) if place == ABSENT else python_values(self.columns[place])

    def value(self, row: int, place: int) -> Any:
        return None if place == ABSENT else python_value(self.columns[place], row)

    def part(self, keep: Mask, layout: Layout) -> "Block":
        """The records that `keep` marks, under another layout of the same names."""
        if keep.all():
            return Block(layout, self.columns, self.rows)
        marks = keep.tolist()
        columns = [c[keep] if isinstance(c, np.ndarray) else list(compress(c, marks)) for c in self.columns]
        return Block(layout, columns, list(compress(self.rows, marks)))


def joined_values(blocks: Sequence[Block], place_of: Callable[[Layout], int]) -> list[Any]:
    """One field of every record, block after block."""
    values: list[Any] = []
    for block in blocks:
        values += block.values(place_of(block.layout))
    return values


_RowsByLayout = dict[Layout, list[tuple[int, Sequence[Any]]]]
"""Each record's row in the poll, and its values."""


class Parsed(NamedTuple):
    """The blocks of a parsed poll, and the faults of the records that could not be parsed."""

    blocks: list[Block]
    faults: Faults
    """The faults by the record's row in the poll. Such records are in a block without fields."""


class BlockParser:
    """Parses records into blocks. It keeps only caches, which change no result, so threads may share one."""

    def __init__(self, config: Config, layouts: Layouts) -> None:
        self._limits, self._layouts, self._kafka_parts = config.limits, layouts, KafkaParts(config)
        self._unwrapper = Unwrapper(config)
        self._sources = {source.topic: source for source in (OWN_LAYOUT, DESK, *config.labels.sources)}
        self._templates: dict[LabelSource | None, tuple[Layout, Template | None]] = {}
        """The template of the commonest recent layout, for the events and for each source of labels."""

    def parse(self, records: Sequence[Record]) -> Parsed:
        blocks, faults = self._parse(records)
        return Parsed(list(chain.from_iterable(map(self._with_item_fields, blocks))), faults)

    def _with_item_fields(self, block: Block) -> list[Block]:
        """Add the fields of the objects in lists. The block is split by which of those its records have."""
        layout = block.layout
        if not (places := [place for place in layout.with_items if may_hold_objects(block.columns[place])]):
            return [block]
        added: dict[int, Fields] = defaultdict(dict)
        for place in places:
            for row, fields in enumerate(map(item_fields, block.columns[place])):
                for end, values in fields.items():
                    added[row][layout.names[place] + end] = values
        if not added:
            return [block]
        rows_by_names: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row in range(len(block.rows)):
            rows_by_names[tuple(added[row])].append(row)
        blocks = []
        for names, rows in rows_by_names.items():
            new = [name for name in names if canonical(name) not in layout.places]
            new = new[: max(0, self._limits.fields - len(layout.names))]
            columns = [[python_value(column, row) for row in rows] for column in block.columns]
            columns += [[added[row][name] for row in rows] for name in new]
            blocks.append(Block(self._layouts.extended(layout, new), columns, [block.rows[r] for r in rows]))
        return blocks

    def _parse(self, records: Sequence[Record]) -> Parsed:
        if isinstance(records, TableRecords) and self._is_flat(records):
            columns = records.table.columns
            layout = self._layouts.of(list(columns), records.labels)
            return Parsed([Block(layout, list(columns.values()), range(len(records)))], {})

        if not self._kafka_parts and (block := self._all_by_template(records)):
            return Parsed([block], {})

        faults: Faults = {}
        found: _RowsByLayout = defaultdict(list)
        for row, record in enumerate(records):
            try:
                layout, values = self._by_template(record) or self._by_name(record)
            except BadRecord as fault:
                layout, values, faults[row] = self._layouts.unreadable(), (), fault
            found[layout].append((row, values))
        self._choose_templates(found, records)
        if self._kafka_parts:
            found = self._with_kafka_parts(found, records, faults)
        blocks = []
        for layout, numbered in found.items():
            rows, rows_of_values = zip(*numbered, strict=True)
            blocks.append(Block(layout, list(zip(*rows_of_values, strict=True)), rows))
        return Parsed(blocks, faults)

    def _with_kafka_parts(
        self, found: _RowsByLayout, records: Sequence[Record], faults: Faults
    ) -> _RowsByLayout:
        """Add Kafka's parts as fields. A record's own field keeps its name: many have a "@timestamp"."""
        extended: _RowsByLayout = defaultdict(list)
        for layout, numbered in found.items():
            if not layout.is_readable:
                extended[layout] += numbered
                continue
            known: dict[tuple[str, ...], tuple[Layout, list[str]]] = {}
            for row, values in numbered:
                try:
                    parts = self._kafka_parts.of(records[row])
                except BadRecord as fault:
                    faults[row] = fault
                    extended[self._layouts.unreadable()].append((row, ()))
                    continue
                if (names := tuple(parts)) not in known:
                    new = [name for name in names if layout.find(name) == ABSENT]
                    known[names] = self._layouts.extended(layout, new), new
                longer, new = known[names]
                extended[longer].append((row, (*values, *map(parts.get, new))))
        return extended

    def _is_flat(self, records: TableRecords) -> bool:
        """Whether parsing would leave the table as it is: it has no objects, and no lists within lists."""
        columns = records.table.columns.values()
        for column in (each for each in columns if isinstance(each, Sequence)):
            if not CONTAINERS.isdisjoint(kinds := set(map(type, column))):
                items = chain.from_iterable(value for value in column if type(value) is list)
                may_be_envelope = "payload" in records.table.columns
                if (
                    dict in kinds
                    or may_be_envelope
                    or self._limits.depth < 2
                    or not CONTAINERS.isdisjoint(map(type, items))
                ):
                    return False
        return len(columns) <= self._limits.fields

    def _all_by_template(self, records: Sequence[Record]) -> Block | None:
        """Parse a whole poll with one template, or return None. Most polls have a single source."""
        source = records[0].labels
        layout, known = self._templates.get(source, (None, None))
        if not (layout and known):
            return None
        contents = [r.value for r in records if r.labels is source and type(r.value) is bytes]
        if len(contents) == len(records) and max(map(len, contents)) <= self._limits.record_bytes:
            with suppress(ValueError):
                return Block(layout, known.columns(contents), range(len(records)))
        return None

    def _by_template(self, record: Record) -> tuple[Layout, Sequence[Any]] | None:
        """Parse a record on the fast path, if it has the usual fields. The result is as from `_by_name`."""
        content, known = record.value, self._templates.get(record.labels)
        if known and known[1] and type(content) is bytes and len(content) <= self._limits.record_bytes:
            try:
                return known[0], known[1].values(content)
            except ValueError:
                pass
        return None

    def _by_name(self, record: Record) -> tuple[Layout, Sequence[Any]]:
        if record.in_kafka and is_tombstone(record.value):
            return self._layouts.skipped([], record.labels), ()
        fields = self._fields_of(record)
        source = record.labels
        if source is None and LABEL_SOURCE in fields:
            source = self._sources.get(str(fields[LABEL_SOURCE]))
            if source is None:
                raise BadRecord("bad_label", f"{LABEL_SOURCE!r} names none of labels.sources")
            if source is DESK and f"{FORGET}.digests" in fields:
                return self._layouts.skipped([], None), ()
        return self._layouts.of(list(fields), source), tuple(fields.values())

    def _fields_of(self, record: Record) -> Fields:
        try:
            return parse(record.value, self._limits, self._unwrapper)
        except BadRecord:
            content = record.value
            if isinstance(content, bytes) and (detail := foreign_framing(content, record.headers, "value")):
                raise BadRecord("not_json", detail) from None
            raise

    def _choose_templates(self, found: _RowsByLayout, records: Sequence[Record]) -> None:
        by_size = sorted(found, key=lambda layout: len(found[layout]) * len(layout.names))
        largest = {layout.source: layout for layout in by_size}
        for source, layout in largest.items():
            known = self._templates.get(source)
            is_common = layout.is_readable and len(found[layout]) >= _RECORDS_FOR_A_TEMPLATE
            if is_common and not (known and known[0] is layout):
                example = records[found[layout][0][0]].value
                made = template(layout.names, example) if isinstance(example, bytes) else None
                self._templates[source] = layout, made
