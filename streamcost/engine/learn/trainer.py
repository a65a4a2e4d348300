"""The trainer: takes lessons, and gives frozen models for scoring.

It keeps the recent lessons, so that wrong ones can be taken back. The model changes only by lessons. So to
take some back, it returns to an earlier snapshot, a *base*, and learns the others since then again.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.engine.learn.contamination import Contamination, contamination_of, mended
from streamcost.engine.learn.withdrawals import withdrawn
from streamcost.engine.undo.amendments import Amendment, Erasure, Undo
from streamcost.events.failures import is_environmental
from streamcost.events.features import Indices, Mask
from streamcost.model.learner import Learner
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot
from streamcost.model.status import ModelStatus

MOST_LESSONS = 2_000_000
"""The most lessons that are kept, which bounds the time that an undo takes however fast the stream is."""
MOST_FOR_A_WITHDRAWAL, _MOST_SEARCHED = 5_000, 200_000
"""The most lessons that are learned again, and searched, for a verdict that is taken back. Beyond either, it
waits for a wave of corrections."""
_BASES = 7
"""The number of bases within the span that is kept. More would shorten an undo, and take more room."""
_FEWEST_CORRECTIONS, _LESSONS_FOR_A_CORRECTION = 30, 50
"""Corrections are worth learning again for once there is one for so many kept lessons."""
_SUBSIDED = 64
"""A wave of corrections is waited out until a step brings less than a 64th of them."""
_MOST_CONTAMINATIONS = 32

Work = Lessons | Amendment


class Archive(Protocol):
    """Stores lessons by the number of their step, and bases by that of the step which follows them."""

    def put_base(self, step: int, model: Snapshot) -> None: ...
    def base(self, step: int) -> Snapshot: ...
    def put_lessons(self, step: int, lessons: Lessons) -> None: ...
    def lessons_from(self, step: int) -> Iterator[tuple[int, Lessons]]: ...
    def lesson_rows(self) -> tuple[Indices, NDArray[Any]]: ...
    def drop_before(self, step: int) -> None: ...


class Base(msgspec.Struct):
    """Where a stored snapshot of the model stands among the kept lessons. Part of the state format."""

    step: int
    time: float
    lessons: int = 0
    """How many lessons have been kept between this base and the next."""


class _State(msgspec.Struct):
    """The trainer's saved state. Part of the state format."""

    steps: int = 0
    time: float = -math.inf
    bases: list[Base] = []
    is_whole: bool = True
    """True if every lesson of the model's life is kept."""
    corrections: int = 0
    relearned_before: int = 0
    """The step from which on the `corrections` have yet to be taken back."""
    contaminations: list[Contamination] = msgspec.field(default_factory=list, name="taints")
    has_to_correct: bool = False
    """Whether it has to learn again for the corrections, before any other work."""


class Trained(NamedTuple):
    """What a piece of work has left: the model to score with, and figures about it."""

    model: Any
    """The `Learner`, frozen."""
    status: ModelStatus
    reach: float
    """The earliest time from which labels can be taken out of the model."""
    kept: int
    """How many lessons are kept for that."""
    to_relearn: int
    """At most how many of them the next piece of work has to learn again first."""
    is_misled: bool
    """Whether a wave of corrections has come that it has yet to learn again for."""


class LearningFailed(Exception):
    """The model raised on one of these lessons, at this version. Their records may be long gone."""

    def __init__(self, lessons: Lessons, version: int) -> None:
        super().__init__(lessons, version)
        self.lessons, self.version = lessons, version


class Trainer:
    """Owns the model that learns, and the lessons of the last `state.undo`.

    Its state is a function of the work that it was given, so it may run anywhere, and be started again.
    """

    def __init__(
        self, config: Config, model: Learner, archive: Archive, report_features: Sequence[int]
    ) -> None:
        """`report_features` are the keys of the history's features that count reports."""
        self.model, self.archive, self._span = model, archive, config.state.undo
        self._report_features = np.array(report_features, np.uint32)
        self._state = _State()

    @property
    def kept(self) -> int:
        return sum(base.lessons for base in self._state.bases)

    @property
    def bases(self) -> list[int]:
        return [base.step for base in self._state.bases]

    @property
    def _has_wave(self) -> bool:
        enough = max(_FEWEST_CORRECTIONS, self.kept / _LESSONS_FOR_A_CORRECTION)
        return bool(self._state.bases) and self._state.corrections >= enough

    def trained(self) -> Trained:
        state = self._state
        reach = -math.inf if state.is_whole else state.bases[0].time if state.bases else math.inf
        to_relearn = self.kept if state.has_to_correct else 0
        return Trained(self.model.frozen(), self.model.status(), reach, self.kept, to_relearn, self._has_wave)

    def do(self, work: Work) -> None:
        """Learn lessons, or apply an amendment."""
        state = self._state
        if state.has_to_correct:
            self._relearn(None)
            state.has_to_correct = False
        if isinstance(work, Erasure):
            self._erase(work)
        elif isinstance(work, Undo):
            if state.bases:
                self._relearn(work)
        else:
            version = self.model.version
            try:
                self._learn(work)
            except Exception as error:
                if is_environmental(error):
                    raise
                raise LearningFailed(work, version) from error

    def snapshot(self) -> Snapshot:
        return {"model": self.model.snapshot(), "trainer": msgspec.msgpack.encode(self._state)}

    def restore(self, state: Snapshot) -> None:
        """Restore a snapshot. Its `trainer` is None for a model from a release that kept no lessons."""
        self.model.restore(state["model"])
        own = state["trainer"]
        self._state = msgspec.msgpack.decode(own, type=_State) if own else _State(is_whole=False)

    def _erase(self, erasure: Erasure) -> None:
        """Erase from the kept lessons, the model and every base."""
        self._discard(lambda _, lessons: erasure.strikes(lessons))
        _erase_values(self.model, erasure)
        spare = self.model.blank()
        for step in self.bases:
            spare.restore(self.archive.base(step))
            _erase_values(spare, erasure)
            self.archive.put_base(step, spare.snapshot())

    def _learn(self, lessons: Lessons) -> None:
        state = self._state
        if lessons.rows["withdraws"].any():  # A verdict of this very step need never be learned.
            cancelled, served = withdrawn(lessons.rows, np.zeros(len(lessons), np.int64))
            lessons = lessons.where(~(cancelled | served))
        if not len(lessons):
            return
        self._keep(lessons)
        retracts = lessons.rows["retracts"]
        self._teach(lessons.where(~retracts))
        state.corrections += (new := int(np.count_nonzero(retracts)))
        if self._has_wave and state.corrections >= _SUBSIDED * new:
            state.has_to_correct = True
        elif state.bases and lessons.rows["withdraws"].any() and self._is_quick_to_withdraw():
            self._relearn(None, corrects=False)

    def _is_quick_to_withdraw(self) -> bool:
        """Whether few enough lessons have followed the verdicts that are taken back."""
        if self._state.bases[-1].lessons > MOST_FOR_A_WITHDRAWAL or self.kept > _MOST_SEARCHED:
            return False
        steps, rows = self.archive.lesson_rows()
        first = steps[withdrawn(rows, steps)[0]].min(initial=self._state.steps)
        return int(np.count_nonzero(steps >= self._base_before(int(first)).step)) <= MOST_FOR_A_WITHDRAWAL

    def _discard(self, which: Callable[[int, Lessons], Mask], from_step: int = 0) -> None:
        """Remove kept lessons. The model stays as it is."""
        for step, lessons in self.archive.lessons_from(from_step):
            if (gone := which(step, lessons)).any():
                self.archive.put_lessons(step, lessons.where(~gone))
                self._base_before(step).lessons -= int(np.count_nonzero(gone))

    def _keep(self, lessons: Lessons) -> None:
        state = self._state
        if not math.isnan(time := lessons.heard_at):
            state.time = time
        if state.time == -math.inf:
            return  # Labels without a time are in no span.
        if not self._span:
            if state.bases:
                self.archive.drop_before(state.steps)
            state.bases, state.is_whole = [], False
            return
        if self._base_is_due():
            self.archive.put_base(state.steps, self.model.snapshot())
            state.bases.append(Base(state.steps, state.time))
            self._drop_old()
        self.archive.put_lessons(state.steps, lessons)
        state.bases[-1].lessons += len(lessons)
        state.steps += 1

    def _base_is_due(self) -> bool:
        if not self._state.bases:
            return True
        last, time = self._state.bases[-1], self._state.time
        is_recent = last.time - self._span < time < last.time + self._span / _BASES
        return not is_recent or last.lessons >= MOST_LESSONS / _BASES

    def _drop_old(self) -> None:
        state = self._state
        old = [index for index, base in enumerate(state.bases) if base.time <= state.time - self._span]
        if first := max([*old, int(self.kept > MOST_LESSONS)]):
            state.bases, state.is_whole = state.bases[first:], False
            self.archive.drop_before(state.bases[0].step)

    def _base_before(self, step: int) -> Base:
        return next(base for base in reversed(self._state.bases) if base.step <= step)

    def _teach(self, lessons: Lessons) -> None:
        for span in self._state.contaminations:
            lessons = mended(lessons, span, self._report_features)
        if len(lessons):
            self.model.learn(lessons)

    def _relearn(self, undo: Undo | None, *, corrects: bool = True) -> None:
        """Learn again from a base, without the lessons that are undone, taken back, or retracted.

        Unless it `corrects`, the corrections that wait for their wave go on waiting.
        """
        state, (steps, rows) = self._state, self.archive.lesson_rows()
        undone = withdrawn(rows, steps)[0] | rows["withdraws"]
        undone |= undo.covers(rows["heard"], rows["origin"]) if undo else False
        corrections = rows["retracts"] & ~rows["withdraws"]
        was_left_out = _left_out(rows, corrections & (steps < state.relearned_before))
        state.relearned_before = state.steps if corrects else state.relearned_before
        is_in_force = steps < state.relearned_before
        left_out = undone | _left_out(rows, corrections & is_in_force & ~undone) | rows["retracts"]
        changed = (left_out != was_left_out) & ~rows["retracts"]
        state.corrections = int(np.count_nonzero(corrections & ~is_in_force & ~undone))
        if span := contamination_of(rows[changed & left_out], rows[~left_out], state.time):
            state.contaminations = [*state.contaminations, span][-_MOST_CONTAMINATIONS:]

        if changed.any():
            first, bases = self._base_before(int(steps[changed].min())).step, self.bases
            self.model.restore(self.archive.base(first))
            for step, lessons in self.archive.lessons_from(first):
                if step > first and step in bases:
                    self.archive.put_base(step, self.model.snapshot())
                start = int(steps.searchsorted(step))
                self._teach(lessons.where(~left_out[start : start + len(lessons)]))
        if undone.any():
            self._discard(
                lambda step, _: undone[slice(*steps.searchsorted([step, step + 1]))], int(steps[undone].min())
            )


def _erase_values(model: Learner, erasure: Erasure) -> None:
    model.erase_categories(erasure.names)
    if erasure.numbers:
        model.erase_numbers(erasure.names_numbers)


def _left_out(rows: NDArray[Any], in_force: Mask) -> Mask:
    """Mask of the lessons that the last retraction for their event, and for their tag, contradicts."""
    questions, answers = rows["event"] ^ rows["tag"], rows["class"] + rows["label"]
    retracted, latest = np.unique(questions[in_force][::-1], return_index=True)
    if not len(retracted):
        return np.zeros(len(rows), bool)
    places = retracted.searchsorted(questions).clip(max=len(retracted) - 1)
    return np.asarray((retracted[places] == questions) & (answers[in_force][::-1][latest][places] != answers))
