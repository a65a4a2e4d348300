"""The trainer's process: it answers one request after another, and writes nothing to the disk."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from streamcost.config import Config
from streamcost.engine.learn.runner import InlineRunner
from streamcost.engine.learn.trainer import Work
from streamcost.model.lessons import Lessons
from streamcost.state import codec
from streamcost.state.archive import ArchiveChanges, ArchiveDraft
from streamcost.state.store import follow
from streamcost.trainer_process.patches import PatchSender


class Copy(NamedTuple):
    """A trainer's state: the two parts of its snapshot, and its changes to the stored archive."""

    model: codec.Encoded
    trainer: bytes | None
    changes: ArchiveChanges


class Start(NamedTuple):
    """A request to drop the trainer, and start one as `Runner.start` does. The answer is a `Patch`."""

    config: Config
    report_features: Sequence[int]
    directory: Path
    copy: Copy | None
    learned: list[Lessons]


class Save(NamedTuple):
    """A request for a `Copy`. Its model leaves out the pages that the daemon has."""

    known_pages: frozenset[bytes]


Request = Start | Save | Work
"""Work is answered by a `Patch` of what it has left, and any request may be by an exception."""


def serve(connection: Connection) -> None:
    """Answer requests until the daemon ends."""
    # A signal to the whole process group is for the daemon, which needs the trainer until it has stopped.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_the_daemon, daemon=True).start()
    child = _Child()
    with suppress(EOFError, ConnectionError):
        while True:
            request = connection.recv()
            try:
                answer = child.answer(request)
            except Exception as error:
                answer = error
            connection.send(answer)


def _exit_with_the_daemon() -> None:
    if daemon := multiprocessing.parent_process():
        daemon.join()
        os._exit(0)


class _Child:
    def __init__(self) -> None:
        self._opened, self._refits = ExitStack(), ThreadPoolExecutor(1, "refit")

    def answer(self, request: Request) -> Any:
        if isinstance(request, Start):
            return self._start(request)
        if isinstance(request, Save):
            return self._save(request)
        self._runner.submit(request)
        return self._patches.dump(self._runner.take())

    def _start(self, request: Start) -> Any:
        config, report_features, directory, copy, learned = request
        self._opened.close()
        database = self._opened.enter_context(follow(directory))
        self._archive = ArchiveDraft(database, copy.changes if copy else ArchiveChanges())
        self._runner, self._patches = (
            InlineRunner(self._archive, self._refits, time.perf_counter),
            PatchSender(),
        )
        model = copy and codec.decode(copy.model.document, copy.model.pages.__getitem__)
        saved = {"model": model, "trainer": copy.trainer} if copy else None
        return self._patches.dump(self._runner.start(config, report_features, saved, learned))

    def _save(self, request: Save) -> Any:
        saved = self._runner.saved()
        document, pages = codec.encode(saved["model"])
        model = codec.Encoded(
            document, {name: b"" if name in request.known_pages else page for name, page in pages.items()}
        )
        return Copy(model, saved["trainer"], self._archive.hand_over())
