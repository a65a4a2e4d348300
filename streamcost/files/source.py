"""Reads the bytes of a file or a pipe, and decompresses them if necessary."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import stat
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from streamcost.errors import InputError

# Larger reads make larger batches, which are quicker to score, but a pipe may take long to fill one.
CHUNK_BYTES = 1 << 18
_CHUNKS_PER_FILE_READ = 8
# The start of the input stays in memory for detecting its format, since a pipe cannot be read twice.
HEAD_BYTES = 1 << 20
# Enough for the magic number of every compression.
_MAGIC_BYTES = 16

ZIP = b"PK\x03\x04"
_OFFICE_PARTS = {"[Content_Types].xml", "mimetype"}
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(?:1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


def display_name(path: Path) -> str:
    """The file's name for messages and record positions, as valid Unicode."""
    return "stdin" if path == Path("-") else os.fsencode(path.name or path).decode(errors="replace")


class ByteSource:
    """The decompressed bytes of a file, or of standard input. What it opens is closed with `stack`."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        piped = path == Path("-")
        self.name = display_name(path)
        self.suffixes = {suffix.lower() for suffix in path.suffixes}
        self._path = path
        self._stack = stack
        with self._as_input_errors():
            self._file: IO[bytes] = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
            self.is_regular = not piped and stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
            self._stream = self._decompressed(self._file, stack)
            self.head = self._stream.read(HEAD_BYTES)
        self._delivered = 0

    @property
    def progress(self) -> float | None:
        if not self.is_regular:
            return None
        if self._file.closed:
            return 1.0
        done = self._delivered if self._stream is self._file else self._file.tell()
        size = os.fstat(self._file.fileno()).st_size
        return min(done / size, 1.0) if size else 1.0

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, len(self.head), CHUNK_BYTES):
            self._delivered = start + CHUNK_BYTES
            yield self.head[start : start + CHUNK_BYTES]
        with self._as_input_errors():
            while chunk := self._stream.read(CHUNK_BYTES * (_CHUNKS_PER_FILE_READ if self.is_regular else 1)):
                self._delivered += len(chunk)
                yield chunk

    def preview(self) -> Iterator[bytes]:
        """The bytes from the start, without disturbing `chunks`. A long pipe gives only its first lines."""
        if len(self.head) < HEAD_BYTES:
            yield self.head
        elif self.is_regular:
            with ExitStack() as stack:
                yield from ByteSource(self._path, stack).chunks()
        else:
            yield self.head[: self.head.rfind(b"\n") + 1] or self.head

    def seekable(self) -> Path:
        """The path of a regular file with the decompressed bytes: the input itself, or a temporary copy."""
        if self.is_regular and self._stream is self._file:
            return self._path
        return self._saved(self.chunks())

    def copy(self, chunks: Iterable[bytes]) -> "ByteSource":
        """A source of these bytes that can be read again and again. It is closed with this one."""
        return ByteSource(self._saved(chunks), self._stack)

    def _saved(self, chunks: Iterable[bytes]) -> Path:
        path = Path(self._stack.enter_context(tempfile.TemporaryDirectory()), "input")
        with self._as_input_errors(), path.open("wb") as file:
            file.writelines(chunks)
        return path

    def _decompressed(self, file: Any, stack: ExitStack) -> IO[bytes]:
        start = file.peek(_MAGIC_BYTES) if hasattr(file, "peek") else b""
        if start.startswith(ZIP):
            return stack.enter_context(self._content_of_zip(file, stack))
        for signature, unpack in _COMPRESSIONS.items():
            if re.match(signature, start):
                file = stack.enter_context(unpack(file))
        stream: IO[bytes] = file
        return stream

    def _content_of_zip(self, file: IO[bytes], stack: ExitStack) -> IO[bytes]:
        """An archive's only file. A workbook is an archive too, and stays whole."""
        if not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(file, copy)
            file = copy
        archive = stack.enter_context(zipfile.ZipFile(file))
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
        if _OFFICE_PARTS.intersection(names):
            file.seek(0)
            return file
        if len(names) != 1:
            raise InputError(f"{self.name} is an archive of {len(names)} files; unpack the one to read")
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # a password, or an unknown compression
            raise InputError(f"cannot unpack {self.name}: {error}") from error

    @contextmanager
    def _as_input_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot read {self._path}: {error.strerror or error}") from error
        except (EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.name} is damaged or cut short: {error}") from error
