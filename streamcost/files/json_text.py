"""Splits JSON Lines, a JSON array or a series of indented objects into records, without decoding them."""

import re
from collections.abc import Iterable, Iterator
from typing import cast

from streamcost.events.records import Unreadable
from streamcost.files.context import BATCH_RECORDS, RawRecords, ReadContext, excerpt
from streamcost.files.encoding import head_as_utf8, to_utf8
from streamcost.files.lines import Line, split_lines
from streamcost.files.source import ByteSource

# Atomic groups, since possessive ones match wrongly before Python 3.11.5, and Debian 12 has 3.11.2.
_STRING = rb'"(?>(?:[^"\\]++|\\.)*)"'
_TO_BRACKET = re.compile(rb'(?>(?:[^"{}\[\]]++|%s)*)' % _STRING, re.DOTALL)
_SCALAR = re.compile(rb'%s|[^"{}\[\],\s]++' % _STRING, re.DOTALL)
_GAP = re.compile(rb"[\s,]*+")

_OBJECT_LINE = re.compile(rb'(?:^|[\r\n])\{ *"')
_ARRAY = re.compile(rb"\s*\[\s*(?:\{|\]\s*\Z)")
_INDENTED = re.compile(rb'\s*\{[ \t]*[\r\n]+[ \t]*"')
# JSON Lines is still recognised after a few lines of something else, such as a comment.
_SAMPLE_LINES = 5
_SAMPLE_BYTES = 10_000
# JSON is meant to be UTF-8, so one odd line is a fault, not a sign of another encoding.
_MIN_CP1252_LINES = 2


class JsonReader:
    """Reads a JSON file, and gives each record as its JSON text in UTF-8."""

    def __init__(self, source: ByteSource, context: ReadContext) -> None:
        self._source = source
        self._context = context
        start = head_as_utf8(source, context)
        self._is_array = bool(_ARRAY.match(start))
        self._is_indented = bool(_INDENTED.match(start))

    @property
    def progress(self) -> float | None:
        return self._source.progress

    def read(self) -> Iterator[RawRecords]:
        return self._batches(self._source.chunks(), self._context)

    def preview(self) -> Iterator[RawRecords]:
        return self._batches(self._source.preview(), self._context.without_notes())

    def _batches(self, chunks: Iterable[bytes], context: ReadContext) -> Iterator[RawRecords]:
        chunks = to_utf8(chunks, context, min_cp1252_lines=_MIN_CP1252_LINES)
        groups: Iterable[list[Line]]
        if self._is_array or self._is_indented:
            groups = _elements(chunks, context)
        else:
            groups = map(nonblank_lines, split_lines(chunks, context.config.limits.record_bytes))
        for values in groups:
            for start in range(0, len(values), BATCH_RECORDS):
                yield values[start : start + BATCH_RECORDS]


def is_json(source: ByteSource, start: bytes) -> bool:
    """Whether a file is JSON, given its start in UTF-8."""
    if source.suffixes & {".json", ".jsonl", ".ndjson"} or _ARRAY.match(start) or _INDENTED.match(start):
        return True
    first_lines = b"\n".join(start.lstrip()[:_SAMPLE_BYTES].splitlines()[:_SAMPLE_LINES])
    return first_lines.startswith(b"{") or (
        ".csv" not in source.suffixes and bool(_OBJECT_LINE.search(first_lines))
    )


def nonblank_lines(lines: list[Line]) -> list[Line]:
    """The lines that are not blank, without their ends."""
    try:
        return list(filter(None, map(bytes.strip, cast("list[bytes]", lines))))
    except TypeError:  # one is Unreadable
        stripped = (line.strip() if isinstance(line, bytes) else line for line in lines)
        return [line for line in stripped if line]


def _elements(chunks: Iterable[bytes], context: ReadContext) -> Iterator[list[Line]]:
    limit = context.config.limits.record_bytes
    splitter = _ElementSplitter()
    for chunk in chunks:
        elements = splitter.feed(chunk)
        yield elements
        if len(splitter.unfinished) > limit:
            # After a missing bracket there is no way to find where the next record starts.
            start = context.quoted(excerpt(splitter.unfinished), *context.config.event.private)
            raise context.error(
                f"the record that starts {start} is longer "
                f"than limits.record_bytes ({limit:,}), or a bracket or quote in it is never closed"
            )
    yield splitter.feed(b"\n")
    if splitter.unfinished:
        yield [
            Unreadable("bad_json", "the file ends in the middle of a record", excerpt(splitter.unfinished))
        ]
    elif splitter.in_array:
        context.note("cut", "the array is never closed, so the file may be cut short")


class _ElementSplitter:
    """Splits JSON text into top-level values by counting brackets. A top-level array gives its elements."""

    def __init__(self) -> None:
        self.unfinished = b""
        self.in_array = False
        self._depth = 0
        self._scanned = 0

    def feed(self, chunk: bytes) -> list[Line]:
        content, start, position = self.unfinished + chunk, 0, self._scanned
        elements: list[Line] = []
        while True:
            if self._depth:
                position = _after(_TO_BRACKET, content, position)
                if position == len(content) or content[position] == ord('"'):
                    break
                self._depth += 1 if content[position] in b"{[" else -1
                position += 1
                if not self._depth:
                    elements.append(content[start:position])
                continue
            start = position = _after(_GAP, content, position)
            symbol = content[position : position + 1]
            if symbol == (b"]" if self.in_array else b"["):
                self.in_array = not self.in_array
                position += 1
            elif symbol in (b"{", b"["):
                self._depth, position = 1, position + 1
            else:
                end = position + 1 if symbol in (b"}", b"]") else _after(_SCALAR, content, position)
                if end in (position, len(content)):
                    break
                elements.append(content[start:end])
                position = end
        self.unfinished, self._scanned = content[start:], position - start
        return elements


def _after(pattern: re.Pattern[bytes], content: bytes, position: int) -> int:
    """Where the pattern's match at `position` ends, or `position` if there is none."""
    match = pattern.match(content, position)
    return match.end() if match else position
