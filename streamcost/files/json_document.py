"""Reads a JSON file that is one object around its records, as APIs and pandas write it."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from streamcost.config.names import canonical
from streamcost.events.records import Fields
from streamcost.files.context import BATCH_BYTES, BATCH_RECORDS, FormatReader, RawRecords, ReadContext
from streamcost.files.encoding import to_utf8
from streamcost.files.json_text import JsonReader
from streamcost.files.source import ByteSource

_SECOND_OBJECT = re.compile(rb"\}\s*[\r\n]\{")
_DEEPEST_TABLE = 4
"""Records are sought under at most so many keys, as in "response.result.items"."""


class JsonDocumentReader:
    """Gives records that were found in a JSON document, each as its own JSON text."""

    def __init__(self, records: list[Any], document_bytes: int) -> None:
        self._records = records
        self._batch_records = max(1, min(BATCH_RECORDS, BATCH_BYTES * len(records) // document_bytes))
        self.progress = 0.0

    def read(self) -> Iterator[RawRecords]:
        for batch in self.preview():
            self.progress += len(batch) / len(self._records)
            yield batch
        self.progress = 1.0

    def preview(self) -> Iterator[RawRecords]:
        texts = (json.dumps(record, ensure_ascii=False).encode(errors="replace") for record in self._records)
        return iter(lambda: list(islice(texts, self._batch_records)), [])


def may_be_one_object(source: ByteSource, start: bytes) -> bool:
    is_lines = source.suffixes & {".jsonl", ".ndjson"} or _SECOND_OBJECT.search(start)
    return start.lstrip().startswith(b"{") and not is_lines


def document_reader(source: ByteSource, context: ReadContext) -> FormatReader:
    """The reader of the records within a file's one object, or else of the object as a record."""
    source = source if source.is_regular else source.copy(source.chunks())
    content = b"".join(to_utf8(source.preview(), context))
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):  # Its dead letter will say what is wrong with it.
        return JsonReader(source, context)
    named = context.named_fields()

    def matches(record: object) -> int:
        return len(named.intersection(map(canonical, record))) if isinstance(record, dict) else 0

    tables = dict(_tables(document, ()))
    path = max(
        tables, key=lambda path: (sum(map(matches, tables[path][:1])), len(tables[path])), default=None
    )
    # An order with its list of items is one event.
    if path is None or (path and matches(document) > sum(map(matches, tables[path][:1]))):
        return JsonReader(source, context)
    if path:
        context.note("document", f"records taken from {'.'.join(path)!r}")
    return JsonDocumentReader(tables[path], len(content))


def _tables(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Each list of records within a value, with the keys that lead to it."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield path, value
    elif isinstance(value, dict) and (records := _from_rows(value) or _from_columns(value)):
        yield path, records
    elif isinstance(value, dict) and len(path) < _DEEPEST_TABLE:
        for key, item in value.items():
            yield from _tables(item, (*path, key))


def _from_rows(table: Fields) -> list[Any]:
    """The records of {"columns": ["a", "b"], "rows": [[1, 2]]}. A row of another width stays a list."""
    names, rows = table.get("columns"), table.get("rows", table.get("data"))
    if not (isinstance(names, list) and isinstance(rows, list) and all(type(name) is str for name in names)):
        return []
    return [
        dict(zip(names, row, strict=True)) if isinstance(row, list) and len(row) == len(names) else row
        for row in rows
    ]


def _from_columns(table: Fields) -> list[Fields]:
    """The records of {"a": [1, 3], "b": [2, 4]}, or of pandas' {"a": {"0": 1}, "b": {"0": 2}}."""
    columns = list(table.values())
    if len(columns) < 2:
        return []
    if all(
        isinstance(c, dict) and list(c) == list(columns[0]) and all(map(str.isdecimal, c)) for c in columns
    ):
        columns = [list(column.values()) for column in columns]
    if not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return []
    if all(isinstance(first, dict) for column in columns for first in column[:1]):
        return []  # These are several tables of one length.
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]
