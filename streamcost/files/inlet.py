"""The inlet that appends to the file of events."""

import os
from collections.abc import Callable
from pathlib import Path

from streamcost.errors import TransportError
from streamcost.inlet import Incoming, Inlet

_LINE_BREAKS_TO_SPACES = bytes.maketrans(b"\r\n", b"  ")
"""In valid JSON they stand only between values."""


class FileInlet(Inlet):
    def __init__(self, path: Path, wake_reader: Callable[[], None]) -> None:
        super().__init__()
        self._path, self._wake_reader = path, wake_reader

    def _write(self, records: list[Incoming]) -> None:
        lines = b"".join(record.json.translate(_LINE_BREAKS_TO_SPACES) + b"\n" for record in records)
        try:
            # Opened for each write, so that the file can be rotated.
            with self._path.open("a+b") as file:
                size = file.tell()
                is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write(b"\n" * is_torn + lines)
                file.flush()
                os.fsync(file.fileno())
            if not size:
                sync_folder(self._path.parent)
        except OSError as error:
            raise TransportError(f"cannot write to {self._path}: {error.strerror}") from error
        self._wake_reader()


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
