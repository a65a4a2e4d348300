"""Tables: records held as named columns, as CSV files, Parquet files and data frames give them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, repeat
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from streamcost.config.settings import LabelSource
from streamcost.events.records import Fields, Record

Column = Sequence[Any] | NDArray[Any]
"""Values such as JSON has. An array holds finite numbers only."""


def python_values(column: Column) -> Sequence[Any]:
    return column.tolist() if isinstance(column, np.ndarray) else column


def python_value(column: Column, row: int) -> Any:
    return column.item(row) if isinstance(column, np.ndarray) else column[row]


@dataclass(frozen=True)
class Table(Sequence[Fields]):
    """Named columns of one length. A row becomes a dict only if it is asked for."""

    columns: dict[str, Column]
    categories: frozenset[str] = frozenset()
    """The columns of numbers that a data frame has typed as categories."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[Fields]:
        rows = zip(*map(python_values, self.columns.values()), strict=True)
        return map(dict, map(zip, repeat(self.columns), rows))

    @overload
    def __getitem__(self, index: int) -> Fields: ...
    @overload
    def __getitem__(self, index: slice) -> "Table": ...
    def __getitem__(self, index: int | slice) -> "Fields | Table":
        if isinstance(index, slice):
            return Table({name: column[index] for name, column in self.columns.items()}, self.categories)
        return {name: python_value(column, index) for name, column in self.columns.items()}


@dataclass(frozen=True)
class TableRecords(Sequence[Record]):
    """The rows of a table as consecutive records of one source. The decoder takes its columns as they are."""

    source: str
    first_offset: int
    table: Table
    labels: LabelSource | None = None

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Record]:
        for offset, fields in zip(count(self.first_offset), self.table):
            yield Record(self.source, offset, fields, labels=self.labels)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> "TableRecords": ...
    def __getitem__(self, index: int | slice) -> "Record | TableRecords":
        offsets = range(self.first_offset, self.first_offset + len(self))
        if isinstance(index, slice):
            return replace(self, first_offset=offsets[index].start, table=self.table[index])
        return Record(self.source, offsets[index], self.table[index], labels=self.labels)
