"""The inlet: how other threads put records durably into the stream that the loop reads."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from streamcost.errors import TransportError
from streamcost.events.records import Headers


class Incoming(NamedTuple):
    key: str
    json: bytes
    headers: Headers = ()


class Inlet:
    """Callers that arrive together share one write, so that the wait for the disk or broker is shared too."""

    def __init__(self) -> None:
        self._queue: deque[tuple[Sequence[Incoming], Future[None]]] = deque()
        self._writing = threading.Lock()

    def append(self, records: Sequence[Incoming]) -> None:
        """Returns once they are stored. After a TransportError they may or may not be."""
        stored: Future[None] = Future()
        self._queue.append((records, stored))
        with self._writing:
            if not stored.done():
                self._write_queue()
        stored.result(0)

    def close(self) -> None:
        pass

    def _write(self, records: list[Incoming]) -> None:
        raise NotImplementedError

    def _write_queue(self) -> None:
        queued = [self._queue.popleft() for _ in range(len(self._queue))]
        try:
            self._write([record for records, _ in queued for record in records])
        except TransportError as error:
            for _, stored in queued:
                stored.set_exception(error)
        else:
            for _, stored in queued:
                stored.set_result(None)
