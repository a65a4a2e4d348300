"""Converts a file's bytes to UTF-8.

Bytes that cannot be decoded are left invalid, so that only their own record becomes a dead letter.
"""

import codecs
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from streamcost.files.context import ReadContext
from streamcost.files.source import ByteSource

# charset-normalizer tries the first two only after a byte order mark.
_WIDE_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_UTF32_BYTES = 4
# About a header: field names are mostly in Latin letters, even where the values are not.
_SAMPLE_BYTES = 50 * _UTF32_BYTES
_SURROGATE_BYTE = re.compile(rb"[\xd8-\xdf]")
_LATIN_1 = re.compile(r"[\t-\xff]")
# Western European text has its accents among ASCII letters, where other scripts have runs of high bytes.
# Nor does it hold control codes, the bytes that Windows-1252 leaves undefined, or a byte order mark.
_NOT_CP1252 = re.compile(rb"[\x80-\xff]{4}|[\x00-\x08\x81\x8d\x8f\x90\x9d]|\xff\xfe|\xfe\xff")
_HIGH_BYTES = bytes(range(0x80, 0x100))
# Bounds the memory that a file without any ASCII can take.
_MAX_HELD_BYTES = 1 << 20
_KEEP_INVALID = "streamcost.keep_invalid"


def to_utf8(chunks: Iterable[bytes], context: ReadContext, *, min_cp1252_lines: int = 1) -> Iterator[bytes]:
    """The chunks recoded to UTF-8, without a byte order mark.

    Lines that are not UTF-8 are read as Windows-1252, once `min_cp1252_lines` of them look like it.
    """
    chunks = iter(chunks)
    first = next(chunks, b"")
    if first.startswith(codecs.BOM_UTF8):
        return chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
    chunks = chain([first], chunks)
    encoding = _wide_encoding(first) or context.config.input.encoding
    if encoding is None:
        return _recode_cp1252_lines(_whole_characters(chunks), context, min_cp1252_lines)
    return chunks if codecs.lookup(encoding).name == "utf-8" else _recode(chunks, encoding, context)


def head_as_utf8(source: ByteSource, context: ReadContext) -> bytes:
    return b"".join(to_utf8([source.head], context.without_notes()))


def is_utf8(content: bytes) -> bool:
    if not content.isascii():
        try:
            content.decode()
        except UnicodeDecodeError:
            return False
    return True


def _wide_encoding(start: bytes) -> str | None:
    """The kind of UTF-16 or UTF-32 that a file starts in, if any."""
    # Both write a separator or a quote with a zero byte. An empty file may be a lone mark.
    if b"\0" not in start and start not in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return None
    from charset_normalizer import from_bytes  # few files need it

    # One invalid character would rule an encoding out, so the sample has no surrogate and no partial unit.
    end = min(_SAMPLE_BYTES, len(start) - len(start) % _UTF32_BYTES) or len(start)
    sample = _SURROGATE_BYTE.sub(b"a", start[:end])
    # The default threshold is meant for prose, and rejects tables with symbols in them.
    for match in from_bytes(sample, cp_isolation=_WIDE_ENCODINGS, threshold=math.inf):
        # Any bytes decode as UTF-16, but only real UTF-16 gives Latin letters.
        if match.bom or len(_LATIN_1.findall(str(match))) > len(str(match)) / 2:
            return match.encoding
    return None


def _recode(chunks: Iterable[bytes], encoding: str, context: ReadContext) -> Iterator[bytes]:
    # A lone surrogate stands in for what cannot be decoded, since it is invalid in UTF-8 too.
    codecs.register_error(_KEEP_INVALID, lambda error: ("\udcff", getattr(error, "end", 0)))
    try:
        for text in codecs.iterdecode(chunks, encoding, _KEEP_INVALID):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise context.error(f"not {encoding}, as input.encoding says: {error}") from error


def _whole_characters(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The bytes in chunks that end after ASCII, so that none ends inside a UTF-8 character."""
    held = b""
    for chunk in chunks:
        content = held + chunk
        whole = content.rstrip(_HIGH_BYTES)
        if len(content) - len(whole) > _MAX_HELD_BYTES:
            whole = content
        held = content[len(whole) :]
        yield whole
    yield held


def _recode_cp1252_lines(chunks: Iterable[bytes], context: ReadContext, lines_needed: int) -> Iterator[bytes]:
    """Recode Windows-1252 line by line, since the first accent may come long after any sample.

    charset-normalizer cannot decide this: it finds "ÅÄÖ" less likely than Cyrillic read as Windows-1252.
    """
    for chunk in chunks:
        if not is_utf8(chunk):
            lines = chunk.splitlines(keepends=True)
            context.detected["encoding"].update(_encoding_of(line) for line in lines if not line.isascii())
            found = [index for index, line in enumerate(lines) if _is_cp1252(line)]
            lines_needed -= len(found)
            if found and lines_needed <= 0:
                context.note("encoding", "read as Windows-1252; input.encoding can say otherwise")
                for index in found:
                    lines[index] = lines[index].decode("cp1252").encode()
                chunk = b"".join(lines)
        elif not chunk.isascii():
            context.detected["encoding"].add("utf-8")
        yield chunk


def _encoding_of(line: bytes) -> str:
    return "cp1252" if _is_cp1252(line) else "utf-8"


def _is_cp1252(line: bytes) -> bool:
    if is_utf8(line) or _NOT_CP1252.search(line):
        return False
    # A line with as many valid UTF-8 characters as invalid bytes is damaged UTF-8.
    valid = line.decode(errors="ignore")
    invalid_bytes = len(line) - len(valid.encode())
    return invalid_bytes > len(valid) - len(valid.encode("ascii", errors="ignore"))
