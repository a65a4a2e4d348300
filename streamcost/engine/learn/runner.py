"""Runners: where the trainer works. Any of them gives the same results for the same work."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Protocol

from streamcost.config import Config
from streamcost.engine.learn.trainer import Archive, Trained, Trainer, Work
from streamcost.model.learner import learner_for
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot


class Runner(Protocol):
    """Has a trainer do work in order. It may be ahead of the results that have been taken."""

    @property
    def archive(self) -> Archive:
        """The lessons that were kept at the time of `saved`."""

    @property
    def has_result(self) -> bool:
        """Whether `take` would return without waiting."""

    @property
    def is_busy(self) -> bool:
        """Whether some work is still being done elsewhere."""

    def start(
        self, config: Config, report_features: Sequence[int], saved: Snapshot | None, learned: list[Lessons]
    ) -> Trained:
        """Drop all work, and go on with a trainer that was `saved`, and has `learned` more since."""

    def submit(self, work: Work) -> None: ...

    def take(self) -> Trained:
        """The result of the oldest work. The model of the result before it must not be used any more."""

    def saved(self) -> Snapshot:
        """A snapshot of the trainer. It has every amendment whose result has been taken."""

    def unsaved(self) -> list[Lessons]:
        """The lessons whose results have been taken, and which `saved` lacks."""


class InlineRunner:
    """Runs the trainer in the caller's thread. It does each piece of work only when the result is taken."""

    has_result, is_busy = True, False

    def __init__(self, archive: Archive, executor: Executor, timer: Callable[[], float]) -> None:
        """`executor` runs long fits, and `timer` is a stopwatch for the metrics."""
        self.archive, self._executor, self._timer = archive, executor, timer

    def start(
        self, config: Config, report_features: Sequence[int], saved: Snapshot | None, learned: list[Lessons]
    ) -> Trained:
        model = learner_for(config, self._executor, self._timer)
        self.trainer, self._work = Trainer(config, model, self.archive, report_features), deque[Work]()
        if saved:
            self.trainer.restore(saved)
        for lessons in learned:
            self.trainer.do(lessons)
        return self.trainer.trained()

    def submit(self, work: Work) -> None:
        self._work.append(work)

    def take(self) -> Trained:
        self.trainer.do(self._work.popleft())
        return self.trainer.trained()

    def saved(self) -> Snapshot:
        return self.trainer.snapshot()

    def unsaved(self) -> list[Lessons]:
        return []
