"""An engine together with its store, shared between threads."""

import logging
import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import msgspec

from streamcost.config import Config
from streamcost.engine import Engine
from streamcost.engine.decide.answers import Answer
from streamcost.engine.undo.amendments import Erasure
from streamcost.events.decoder import Decoder
from streamcost.model.learner import Learner, learner_for
from streamcost.monitor.monitors import Monitors
from streamcost.monitor.status import Status, status_of
from streamcost.quarantine import Quarantine
from streamcost.state.amendments import AmendmentRecord
from streamcost.state.answers import AnswerBook
from streamcost.state.configs import ConfigUse, with_config
from streamcost.state.store import Checkpoint, Store

log = logging.getLogger(__name__)

_WAITS_OF_AN_ANSWER = 2
"""How many waits an answer is kept for. It is needed while its event waits, which may be held up."""


class FairLock:
    """A first-in, first-out lock. A busy loop would take a plain lock back before another thread woke."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[int] = deque()

    def __enter__(self) -> None:
        me = threading.get_ident()
        with self._changed:
            self._queue.append(me)
            self._changed.wait_for(lambda: self._queue[0] == me)

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._queue.popleft()
            self._changed.notify_all()

    @contextmanager
    def released(self) -> Iterator[None]:
        """Let those who wait have the lock for the length of the block, if the caller holds it."""
        with self._changed:
            is_held = bool(self._queue) and self._queue[0] == threading.get_ident()
        if not is_held:
            yield
            return
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


class StoredEngine:
    """Lends the engine to one thread at a time, and writes its checkpoints."""

    def __init__(
        self,
        config: Config,
        build: Callable[[Config, Checkpoint | None, Monitors], Engine],
        store: Store,
        saved: Checkpoint | None,
        answers: AnswerBook | None = None,
    ) -> None:
        """`build` makes the engine for a checkpoint on the tables of this store, and does not start it."""
        self.config, self._build, self.store, self.answers = config, build, store, answers
        self.decoder = Decoder(config)
        """The decoder for records that do not come through the transport."""
        self.quarantine = Quarantine(self.decoder)
        self._load(saved)
        self.resumed = saved is not None
        self.positions: dict[str, Any] = dict(saved.positions) if saved else {}
        """The inputs' positions as of the last checkpoint."""
        self.changed = False
        """Whether the engine may differ from the last checkpoint."""
        self.configs = msgspec.convert(saved.configs if saved else [], list[ConfigUse])
        self.is_occupied = False
        """Whether the loop is at work that keeps it from its turns, and may take minutes."""
        self._unwiped = self._databases() if saved and saved.needs_wipe else []
        self.wipe_failure: str | None = None
        """What ended the last wipe. It is tried again at the next erasure or start."""
        self.scored_at = -math.inf
        """When a caller last asked for a score, on the monotonic clock."""
        self._lock = FairLock()

    @contextmanager
    def reading(self) -> Iterator[Engine]:
        with self._lock:
            yield self._engine

    @contextmanager
    def changing(self) -> Iterator[Engine]:
        with self._lock:
            self.changed = True
            yield self._engine

    def lent(self) -> AbstractContextManager[None]:
        """A block in which the thread that has the engine lets others take it."""
        return self._lock.released()

    def pause(self, seconds: float) -> None:
        """A `Pause` in which other threads may read the engine."""
        with self.lent():
            time.sleep(seconds)

    @contextmanager
    def occupied(self) -> Iterator[None]:
        self.is_occupied = True
        try:
            yield
        finally:
            self.is_occupied = False

    def note_config(self) -> None:
        """Record the config as in force, in a process that is going to decide."""
        self.configs = with_config(self.configs, self.config, self._engine.now, self._engine.counters.events)

    def configure(self, config: Config) -> None:
        decoder = Decoder(config)
        with self.changing() as engine:
            engine.configure(config)
            self.monitors.configure(config)
            self.config, self.decoder = config, decoder
        self.quarantine.configure(decoder)
        self.note_config()

    def roll_back(self) -> None:
        """Replace the engine with that of the last checkpoint."""
        with self._lock:
            self.store.roll_back()
            self._load(self.store.load())

    def saved_model(self, executor: Executor) -> Learner:
        """A copy of the model, as the last checkpoint has it."""
        model = learner_for(self.config, executor, time.perf_counter)
        if saved := self.store.load():
            model.restore(saved.engine["task"]["model"])
        return model

    def wipe_at_next_save(self, erasure: Erasure) -> None:
        """Have the next save overwrite the old copies of what this erasure has removed."""
        self._unwiped, self.wipe_failure, self.changed = self._databases(), None, True
        with self.lent():  # It only reads what others do.
            self.store.entities.purge(self._engine.history.table, erasure.names_entities)

    def status(self) -> Status:
        with self._lock:
            return status_of(self._engine, self.monitors)

    def keep_answers(self, answers: list[Answer]) -> None:
        if self.answers:
            self.answers.add(answers, self._engine.now)

    def save(self, positions: Mapping[str, Any], *, sync: bool = True) -> None:
        """Write the engine and the positions of its inputs in one transaction, unless nothing has changed.

        Only the thread that changes the engine may call it, since a snapshot shares the engine's memory.
        Without `sync`, that of the store is left to the caller.
        """
        merged = self.positions | dict(positions)
        if self.store.is_durable and (self.changed or merged != self.positions):
            with self._lock:
                self._engine.task.days.flush()
                snapshot, monitors = self._engine.snapshot(), self.monitors.snapshot()
            if self.answers:
                labels = self.config.labels
                self.answers.save(self._engine.now, _WAITS_OF_AN_ANSWER * labels.wait, labels.max_waiting)
            self.store.entities.save(self._engine.history.table)
            self.store.tracks.save(self._engine.history.queries)
            self.store.save(
                Checkpoint(snapshot, merged, self.configs, not self.is_wiped, self.amendments, monitors)
            )
            if sync:
                self.store.sync()
        self.positions, self.changed = merged, False
        if self._unwiped and not self.wipe_failure:
            self._wipe()
            if self.is_wiped:
                self.changed = True  # Or the next start would wipe again.
                self.save({}, sync=sync)

    @property
    def is_wiped(self) -> bool:
        """Whether the files hold nothing more of what was erased."""
        return not self._unwiped

    def _databases(self) -> list[Store | AnswerBook]:
        return [self.store, self.answers] if self.answers else [self.store]

    def _wipe(self) -> None:
        """Wipe the databases. One that is being read is left for later, and no failure stops the stream."""
        try:
            with self.occupied():
                self._unwiped = [database for database in self._unwiped if not database.wipe()]
        except (sqlite3.Error, OSError) as error:
            self.wipe_failure = str(error)
            log.error("cannot overwrite the old copies of what was erased: %s; run `forget` again", error)

    def _load(self, saved: Checkpoint | None) -> None:
        self.monitors = monitors_of(self.config, saved)
        self._engine: Engine = self._build(self.config, saved, self.monitors)
        self._engine.task.training.unlearnable = self.quarantine.unlearnable
        self._engine.start(saved.engine if saved else None)
        self.amendments = msgspec.convert(saved.amendments if saved else [], list[AmendmentRecord])
        """The latest undos and erasures, oldest first."""
        if saved and saved.engine["history"]["sums"]:
            self._engine.history.adopt(self.store.entities.load, saved.engine["history"])
            self.store.tracks.load(self._engine.history.queries)


def monitors_of(config: Config, saved: Checkpoint | None) -> Monitors:
    monitors = Monitors(config)
    if saved:
        monitors.restore(saved.monitors)
    return monitors
