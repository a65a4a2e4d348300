"""The daemon's end of the trainer's process.

The daemon holds the trainer's last copy, and all work since. So a trainer that dies takes nothing with it,
and a checkpoint never has to wait for one.
"""

import logging
import multiprocessing
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, cast

from streamcost.config import Config
from streamcost.engine.learn.trainer import Trained, Work
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot
from streamcost.state import codec
from streamcost.state.archive import ArchiveChanges, ArchiveTables
from streamcost.trainer_process.child import Copy, Request, Save, Start, serve
from streamcost.trainer_process.patches import PatchReceiver

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_LEAST_SECONDS_BETWEEN_STARTS = 2.0
_DIED = object()


class _Call(NamedTuple):
    request: Request
    answer: Future[Any]


class TrainerProcess:
    """A `Runner` whose trainer works ahead, in a child process that is started again if it dies.

    Make it before any thread or file, since the first child is a fork, which saves a second of imports.
    """

    archive: ArchiveTables

    def __init__(self, directory: Path) -> None:
        self._directory, self._calls, self._unsaved = directory, deque[_Call](), list[Lessons]()
        self._copy: Copy | None = None
        self._courier = ThreadPoolExecutor(1, "trainer")
        self.meanwhile: Callable[[Callable[[], object]], object] = lambda waiting: waiting()
        """Is given each wait or long write to run, so that it can let others use the engine."""
        self.copies, self.restarts, self.seconds_waited = 0, 0, 0.0
        self._launch("fork" if sys.platform == "linux" else "spawn")

    @property
    def pid(self) -> int:
        return self._process.pid or 0

    @property
    def is_up(self) -> bool:
        """False from the time that a death is noticed until the next trainer has caught up with its copy."""
        return self._is_up

    @property
    def has_result(self) -> bool:
        self.tend()
        # An amendment's result comes with the copy that follows it.
        needed = 1 if isinstance(self._calls[0].request, Lessons) else 2
        return isinstance(self._calls[0].request, Work) and self._has_answered(needed - 1)

    @property
    def is_busy(self) -> bool:
        self.tend()
        return bool(self._calls) and not self._has_answered(-1)

    def start(
        self, config: Config, report_features: Sequence[int], saved: Snapshot | None, learned: list[Lessons]
    ) -> Trained:
        self._setup = config, report_features, self._directory
        self._unsaved, self._copy = [*learned], None
        if saved:
            self._copy = Copy(
                codec.Encoded(*codec.encode(saved["model"])), saved["trainer"], ArchiveChanges()
            )
        self._calls.clear()
        self._resume(is_saved=bool(saved))
        while self._calls:
            self._wait_briefly()
        return self._started

    def submit(self, work: Work) -> None:
        self._call(work)
        if not isinstance(work, Lessons):
            self._ask_for_copy()

    def take(self) -> Trained:
        while not self.has_result:
            began = time.monotonic()
            self.meanwhile(self._await_an_answer)
            self.seconds_waited += time.monotonic() - began
        call = self._calls.popleft()
        patch = _result(call)
        if isinstance(call.request, Lessons):
            self._unsaved.append(call.request)
        self.tend()
        return cast(Trained, self._patches.load(patch))  # Last: it spoils the model that others score with.

    def saved(self) -> Snapshot:
        assert self._copy, "`start` waits for one"
        return {"model": self._copy.model, "trainer": self._copy.trainer}

    def unsaved(self) -> list[Lessons]:
        return self._unsaved

    def refresh(self) -> None:
        """Ask for a newer copy. It replaces the last once all results before it have been taken."""
        if (self._unsaved or self._calls) and not any(isinstance(each.request, Save) for each in self._calls):
            self._ask_for_copy()

    def save_exactly(self, patience: float) -> None:
        """Try for so many seconds to get a copy with just the results that have been taken, as for a stop."""
        deadline = time.monotonic() + patience
        if self._unsaved and any(isinstance(call.request, Work) for call in self._calls):
            self._resume(is_saved=False)  # The trainer is ahead, and has to go back.
        elif self._unsaved:
            self.refresh()
        while self._unsaved and time.monotonic() < deadline:
            self._wait_briefly()

    def tend(self) -> None:
        """Take in the answers that are no results of work, and start another trainer if this one has died."""
        while self._calls and not isinstance(self._calls[0].request, Work) and self._has_answered(0):
            call = self._calls.popleft()
            if isinstance(call.request, Start):
                self._patches = PatchReceiver()
                self._started: Trained = self._patches.load(_result(call))
                self._is_up = True
            else:
                self._keep(_result(call))
        if not self._process.is_alive():
            self._is_up = False
            if time.monotonic() >= self._launched_at + _LEAST_SECONDS_BETWEEN_STARTS:
                self._restart()

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._courier.shutdown(cancel_futures=True)

    def _launch(self, method: str) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        context: Any = multiprocessing.get_context(method)
        self._process: multiprocessing.Process = context.Process(target=serve, args=(theirs,), daemon=False)
        self._process.start()
        theirs.close()
        self._is_up, self._launched_at = False, time.monotonic()
        log.info("the trainer is process %d", self.pid)

    def _restart(self) -> None:
        log.error(
            "the trainer has died (exit code %s); another goes on from its last copy", self._process.exitcode
        )
        self.restarts += 1
        self._launch("spawn")
        self._resume(is_saved=self._copy is not None)

    def _resume(self, *, is_saved: bool) -> None:
        """Take the trainer to the results that have been taken, and hand it the work since then again."""
        work = [call.request for call in self._calls if isinstance(call.request, Work)]
        self._calls.clear()
        self._call(Start(*self._setup, self._copy, [*self._unsaved]))
        if not is_saved:
            self._ask_for_copy()
        for each in work:
            self.submit(each)

    def _ask_for_copy(self) -> None:
        # With another copy on its way, the pages at hand may be gone by the time that this one comes.
        is_next = self._copy and not any(isinstance(call.request, Save) for call in self._calls)
        self._call(Save(frozenset(self._copy.model.pages if self._copy and is_next else ())))

    def _keep(self, copy: Copy) -> None:
        known = self._copy.model.pages if self._copy else {}
        copy.model.pages = {name: page or known[name] for name, page in copy.model.pages.items()}
        self.meanwhile(lambda: self.archive.apply(copy.changes))
        self._copy, self._unsaved, self.copies = copy, [], self.copies + 1

    def _call(self, request: Request) -> None:
        self._calls.append(_Call(request, self._courier.submit(_exchange, self._connection, request)))

    def _has_answered(self, place: int) -> bool:
        answer = self._calls[place].answer
        return answer.done() and answer.result() is not _DIED

    def _await_an_answer(self) -> None:
        if awaited := next((call.answer for call in self._calls if not call.answer.done()), None):
            wait([awaited], _POLL_SECONDS)
        elif self._calls and not self._has_answered(-1):
            time.sleep(_POLL_SECONDS)  # It has died, and the next may not be started yet.

    def _wait_briefly(self) -> None:
        self._await_an_answer()
        self.tend()


def _exchange(connection: Connection, request: Request) -> Any:
    try:
        connection.send(request)
        return connection.recv()
    except (EOFError, OSError):
        return _DIED


def _result(call: _Call) -> Any:
    if isinstance(answer := call.answer.result(), Exception):
        raise answer
    return answer
