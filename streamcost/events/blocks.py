"""Parses records, and gathers those that have the same fields into blocks of columns."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import astuple

from streamcost.config import Config
from streamcost.config.settings import LabelSource
from streamcost.events.layout import ABSENT, Layout, Roles
from streamcost.events.parse import CONTAINERS, BadRecord, Faults, parse
from streamcost.events.records import LABEL_SOURCE, OWN_LAYOUT, Record
from streamcost.events.table import Column, TableRecords, python_value, python_values
from streamcost.events.template import Template, template

_RECORDS_FOR_A_TEMPLATE = 16
"""Making a template takes as long as parsing a few records, so a rare layout gets none."""
_CACHED_LAYOUT_BYTES = 1_000_000
_LAYOUT_BYTES, _FIELD_BYTES = 100, 20
"""Rough weights by which the cache of layouts is bounded, beside the lengths of the names."""


@dataclass(frozen=True, eq=False)
class Block:
    """Some of a poll's records, all with the same fields."""

    layout: Layout
    columns: Sequence[Column]
    """In the order of the layout's names."""
    rows: Sequence[int]
    """Where its records stood in the poll."""

    def values(self, place: int) -> Sequence[Any]:
        return [None] * len(self.rows) if place == ABSENT else python_values(self.columns[place])

    def value(self, row: int, place: int) -> Any:
        return None if place == ABSENT else python_value(self.columns[place], row)


def joined_values(blocks: Sequence[Block], place_of: Callable[[Layout], int]) -> list[Any]:
    """One field of every record, block after block."""
    return list(chain.from_iterable(block.values(place_of(block.layout)) for block in blocks))


class Parsed(NamedTuple):
    blocks: list[Block]
    faults: Faults
    """By the record's row in the poll. Such records are in a block without fields."""


class BlockParser:
    """Keeps only caches, which change no result, so several threads may share one."""

    def __init__(self, config: Config, roles: Roles) -> None:
        self._limits, self._roles = config.limits, roles
        self._sources = {source.topic: source for source in (OWN_LAYOUT, *config.labels.sources)}
        self._layouts: dict[object, Layout] = {}
        self._cached_bytes = 0
        self._templates: dict[LabelSource | None, tuple[Layout, Template | None]] = {}
        """For the events and for each source of labels, that of the commonest layout lately."""

    def parse(self, records: Sequence[Record]) -> Parsed:
        if isinstance(records, TableRecords) and self._is_flat(records):
            columns = records.table.columns
            layout = self._layout(list(columns), records.labels)
            return Parsed([Block(layout, list(columns.values()), range(len(records)))], {})

        faults: Faults = {}
        found: dict[Layout, list[tuple[int, Sequence[Any]]]] = defaultdict(list)
        for row, record in enumerate(records):
            try:
                layout, values = self._by_template(record) or self._by_name(record)
            except BadRecord as fault:
                layout, values, faults[row] = self._layout([], None), (), fault
            found[layout].append((row, values))
        blocks = []
        for layout, numbered in found.items():
            rows, rows_of_values = zip(*numbered, strict=True)
            blocks.append(Block(layout, list(zip(*rows_of_values, strict=True)), rows))
        self._choose_templates(blocks, records)
        return Parsed(blocks, faults)

    def _is_flat(self, records: TableRecords) -> bool:
        columns = records.table.columns.values()
        kinds = (map(type, column) for column in columns if isinstance(column, Sequence))
        return len(columns) <= self._limits.fields and all(map(CONTAINERS.isdisjoint, kinds))

    def _by_template(self, record: Record) -> tuple[Layout, Sequence[Any]] | None:
        """The fast way, for a record with the same fields as many before it. It gives the same result."""
        content, known = record.value, self._templates.get(record.labels)
        if known and known[1] and type(content) is bytes and len(content) <= self._limits.record_bytes:
            try:
                return known[0], astuple(known[1](content))
            except ValueError:
                pass
        return None

    def _by_name(self, record: Record) -> tuple[Layout, Sequence[Any]]:
        fields = parse(record.value, self._limits)
        source = record.labels
        if source is None and LABEL_SOURCE in fields:
            source = self._sources.get(str(fields[LABEL_SOURCE]))
            if source is None:
                raise BadRecord("bad_label", f"{LABEL_SOURCE!r} names none of labels.sources")
        return self._layout(list(fields), source), tuple(fields.values())

    def _choose_templates(self, blocks: list[Block], records: Sequence[Record]) -> None:
        by_size = sorted(blocks, key=lambda block: len(block.rows) * len(block.columns))
        largest = {block.layout.source: block for block in by_size}
        for source, block in largest.items():
            known = self._templates.get(source)
            if len(block.rows) >= _RECORDS_FOR_A_TEMPLATE and not (known and known[0] is block.layout):
                example = records[block.rows[0]].value
                made = template(block.layout.names, example) if isinstance(example, bytes) else None
                self._templates[source] = block.layout, made

    def _layout(self, names: list[str], source: LabelSource | None) -> Layout:
        if (layout := self._layouts.get(signature := (source, *names))) is None:
            if self._cached_bytes > _CACHED_LAYOUT_BYTES:
                self._layouts, self._cached_bytes = {}, 0
            self._cached_bytes += _LAYOUT_BYTES + _FIELD_BYTES * len(names) + sum(map(len, names))
            layout = self._layouts[signature] = Layout(names, self._roles, source)
        return layout
