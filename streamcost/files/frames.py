"""Reads what a Python program hands over: dicts, a pandas or Polars frame, or an Arrow table."""

import datetime
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any

import msgspec
import numpy as np

from streamcost.events.records import Record, Unreadable
from streamcost.events.table import Column, Table, TableRecords
from streamcost.files.context import BATCH_RECORDS, EXCERPT_BYTES

SOURCE = "records"


def read_records(data: Any, first_offset: int) -> Iterator[Sequence[Record]]:
    if isinstance(data, Mapping | str | bytes):
        raise TypeError(f"expected a list of dicts or a data frame, not one {type(data).__name__}")
    if not (_is_pandas(data) or hasattr(data, "__arrow_c_stream__")):
        records = map(_as_record, count(first_offset), data)
        yield from iter(lambda: list(islice(records, BATCH_RECORDS)), [])
        return
    for table in _pandas_tables(data) if _is_pandas(data) else _arrow_tables(data):
        yield TableRecords(SOURCE, first_offset, table)
        first_offset += len(table)


def _is_pandas(data: object) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "columns")


def _arrow_tables(data: Any) -> Iterator[Table]:
    import pyarrow as pa  # It is slow to import.

    from streamcost.files.arrow import table_of

    return map(table_of, pa.table(data).to_batches(BATCH_RECORDS))


def _pandas_tables(frame: Any) -> Iterator[Table]:
    """A column at a time, since Arrow refuses a whole frame in which one column mixes numbers and strings."""
    import pyarrow as pa

    from streamcost.files.arrow import column_of

    def converted(series: Any) -> Column:
        try:
            return column_of(pa.Array.from_pandas(series))
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            values: Column = msgspec.json.decode(_encode(series.tolist()))
            return values

    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    if not frame.columns.is_unique:
        raise ValueError(f"the frame has two columns named {frame.columns[frame.columns.duplicated()][0]!r}")
    for start in range(0, len(frame), BATCH_RECORDS):
        columns: Iterable[tuple[object, Any]] = frame.iloc[start : start + BATCH_RECORDS].items()
        yield Table({str(name): converted(series) for name, series in columns})


def _as_record(offset: int, fields: object) -> Record:
    """As JSON, so that a value means what it would in a topic."""
    try:
        return Record(SOURCE, offset, _encode(fields))
    except (TypeError, ValueError, RecursionError) as error:
        detail = f"the record cannot be written as JSON: {error}"
        return Record(SOURCE, offset, Unreadable("bad_json", detail, ascii(fields)[:EXCERPT_BYTES]))


def _plain(value: Any) -> object:
    """For the types of NumPy and pandas."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode
