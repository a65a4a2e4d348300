"""Reads what a Python program hands over: dicts, a pandas or Polars frame, or an Arrow table."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress, islice
from typing import Any

import msgspec
import numpy as np

from streamcost.events.records import Record, Unreadable
from streamcost.events.table import Column, Table, TableRecords
from streamcost.files.context import BATCH_RECORDS, EXCERPT_BYTES
from streamcost.files.python_values import JSON_SCALARS, json_value

SOURCE = "records"
"""What a dead letter names as its source, in place of a file or a partition."""

_NOT_IN_ARROW = re.compile(r"^Object$|Int128")
"""Polars' types that Arrow lacks. Of objects, it would get the addresses."""

Chunk = Table | list[bytes | Unreadable]
"""Up to BATCH_RECORDS records: columns, or each record's JSON."""


def read_chunks(data: Any) -> list[Chunk]:
    """Read all of `data` at once, so that a wrong argument is refused before any of it is processed."""
    if _is_pandas_frame(data):
        return list(_pandas_chunks(data))
    if _is_polars_frame(data) and any(_NOT_IN_ARROW.search(str(kind)) for kind in data.dtypes):
        return list(_dict_chunks(data.iter_rows(named=True)))
    if hasattr(data, "__arrow_c_stream__"):
        return list(_arrow_chunks(data))
    if isinstance(data, Mapping | str | bytes) or not isinstance(data, Iterable):
        raise _wrong_type(data)
    if isinstance(data, np.ndarray) and data.dtype != object:
        raise _wrong_type(data)
    return list(_dict_chunks(data))


def numbered(chunk: Chunk, first_offset: int) -> Sequence[Record]:
    if isinstance(chunk, Table):
        return TableRecords(SOURCE, first_offset, chunk)
    return [Record(SOURCE, offset, value) for offset, value in enumerate(chunk, first_offset)]


def _is_pandas_frame(data: object) -> bool:
    """Recognise a frame by its methods, since neither pandas nor Polars need be installed."""
    return hasattr(type(data), "itertuples")


def _is_polars_frame(data: object) -> bool:
    return hasattr(type(data), "iter_rows")


def _wrong_type(data: object) -> TypeError:
    hint = "; put a single record in a list" if isinstance(data, Mapping) else ""
    hint = "; call its collect() first" if hasattr(type(data), "collect") else hint
    return TypeError(f"expected a list of dicts or a data frame, not {type(data).__name__}{hint}")


def _check_unique(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the frame has {count} columns named {name!r}")


def _arrow_chunks(data: Any) -> Iterator[Table]:
    import pyarrow as pa  # It is slow to import.

    from streamcost.files.arrow import table_of

    try:
        reader = pa.RecordBatchReader.from_stream(data)
    except pa.ArrowInvalid:  # It is a single column.
        raise _wrong_type(data) from None
    _check_unique(reader.schema.names)
    return map(table_of, reader.read_all().to_batches(BATCH_RECORDS))


def _pandas_chunks(frame: Any) -> Iterator[Chunk]:
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    _check_unique(names := list(map(_column_name, frame.columns)))
    categories = frozenset(compress(names, map(_is_numeric_categorical, frame.dtypes)))
    for start in range(0, len(frame), BATCH_RECORDS):
        part = frame.iloc[start : start + BATCH_RECORDS]
        try:
            columns = [_pandas_column(series) for _, series in part.items()]
        except (TypeError, ValueError, RecursionError):  # Row by row, only the rows at fault are lost.
            rows = part.itertuples(index=False, name=None)
            yield [_as_json(dict(zip(names, row, strict=True))) for row in rows]
        else:
            yield Table(dict(zip(names, columns, strict=True)), categories)


def _is_numeric_categorical(dtype: Any) -> bool:
    kind = str(dtype.categories.inferred_type) if dtype.name == "category" else ""
    return kind.startswith(("integer", "floating", "mixed-integer"))


def _column_name(name: object) -> str:
    """A column's name as text. The levels of a MultiIndex are joined as nested fields are."""
    return ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _pandas_column(series: Any) -> Column:
    import pyarrow as pa

    from streamcost.files.arrow import column_of

    # Arrow gives a column one type: among datetimes, it would take an epoch number for microseconds.
    if series.dtype.kind != "O":
        with suppress(pa.ArrowException, TypeError):
            return column_of(pa.Array.from_pandas(series))
    return list(map(json_value, series.tolist()))


def _dict_chunks(records: Iterable[object]) -> Iterator[Chunk]:
    encoded = map(_as_json, records)
    return iter(lambda: list(islice(encoded, BATCH_RECORDS)), [])


def _as_json(record: object) -> bytes | Unreadable:
    """Encode a record as JSON, so that it is read, and limited, as it would be in a topic."""
    if type(record) is dict and JSON_SCALARS.issuperset(map(type, record.values())):
        with suppress(TypeError, ValueError):
            return msgspec.json.encode(record)
    try:
        return msgspec.json.encode(json_value(record))
    except RecursionError:
        return Unreadable("too_deep", "the record is nested deeper than limits.depth", "")
    except (TypeError, ValueError) as error:
        detail = f"the record cannot be written as JSON: {error}"
        return Unreadable("bad_json", detail, ascii(record)[:EXCERPT_BYTES])
