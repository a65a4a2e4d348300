"""Text in any encoding, to UTF-8. What cannot be decoded stays invalid, and spoils only its own record."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from streamcost.files.context import ReadContext

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_LONGEST_HELD = 1 << 20
_HIGH_BYTES = bytes(range(128, 256))
# Western text has its accents among plain letters, and none of the bytes that Windows-1252 leaves out.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\x00-\x08\x81\x8d\x8f\x90\x9d]|\xff\xfe|\xfe\xff")
_KEEP_INVALID = "streamcost.keep_invalid"

codecs.register_error(_KEEP_INVALID, lambda error: ("\udcff", getattr(error, "end", 0)))


def to_utf8(chunks: Iterable[bytes], context: ReadContext, *, western_lines: int = 1) -> Iterator[bytes]:
    """Windows-1252 is assumed once `western_lines` lines look like it and are not UTF-8."""
    chunks = iter(chunks)
    first = next(chunks, b"")
    mark, encoding = _announced(first)
    chunks = chain([first.removeprefix(mark)], chunks)
    encoding = encoding or context.config.input.encoding
    if encoding is None:
        return _western_to_utf8(_whole_characters(chunks), context, western_lines)
    return chunks if codecs.lookup(encoding).name == "utf-8" else _recoded(chunks, encoding, context)


def _announced(start: bytes) -> tuple[bytes, str | None]:
    """The byte order mark, and the encoding that it or the zeros of UTF-16 give away."""
    for mark, encoding in _MARKS:
        # Without a single zero, two bytes that look like a mark are only a broken first record.
        if start.startswith(mark) and (encoding == "utf-8" or b"\0" in start or start == mark):
            return mark, encoding
    even, odd = start[:200:2], start[1:200:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) / 2 and low.count(0) <= len(low) / 10:
            return b"", encoding
    return b"", None


def _recoded(chunks: Iterable[bytes], encoding: str, context: ReadContext) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding, _KEEP_INVALID):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise context.error(f"not {encoding}, as input.encoding says: {error}") from error


def _whole_characters(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held = b""
    for chunk in chunks:
        content = held + chunk
        whole = content.rstrip(_HIGH_BYTES)
        if len(content) - len(whole) > _LONGEST_HELD:
            whole = content
        held = content[len(whole) :]
        yield whole
    yield held


def _western_to_utf8(chunks: Iterable[bytes], context: ReadContext, lines_needed: int) -> Iterator[bytes]:
    for chunk in chunks:
        if not is_utf8(chunk):
            lines = chunk.splitlines(keepends=True)
            western = [index for index, line in enumerate(lines) if _is_western(line)]
            lines_needed -= len(western)
            if western and lines_needed <= 0:
                context.note("encoding", "read as Windows-1252; input.encoding can say otherwise")
                for index in western:
                    lines[index] = lines[index].decode("cp1252").encode()
                chunk = b"".join(lines)
        yield chunk


def is_utf8(content: bytes) -> bool:
    if not content.isascii():
        try:
            content.decode()
        except UnicodeDecodeError:
            return False
    return True


def _is_western(line: bytes) -> bool:
    if is_utf8(line) or _NOT_WESTERN.search(line):
        return False
    valid = line.decode(errors="ignore")
    stray_bytes = len(line) - len(valid.encode())
    return stray_bytes > len(valid) - len(valid.encode("ascii", errors="ignore"))
