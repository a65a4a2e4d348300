"""The quarantine: finds the record that made the engine raise, and turns it into a dead letter.

An exception leaves the engine half changed. So the loop goes back to its last checkpoint, as after a crash,
and reads the records again. It does that twice for one bad record:

1. A batch fails. Its records become suspects, which are processed one at a time when they come again.
2. A suspect fails. It is replaced by its dead letter when it comes again.

The state is then what it would be had the record been unreadable, and a healthy stream pays nothing.

A lesson is learned long after its record was read. One that makes the model raise is found on a copy of the
model, and is left out from then on.
"""

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamcost.consent import CONSENT, is_given
from streamcost.engine import Engine
from streamcost.engine.learn.trainer import LearningFailed
from streamcost.errors import GeneralFault
from streamcost.events.batch import Batch, objects
from streamcost.events.decoder import Decoder
from streamcost.events.failures import blame, general_fault, is_environmental
from streamcost.events.records import DeadLetter, Prediction
from streamcost.model.learner import Learner
from streamcost.model.lessons import Lessons

MOST_FAILURES_WITHOUT_A_SUCCESS = 10
"""If so many records fail before any event has passed, the fault is taken to hit them all."""
_SUSPECTS_AFTER_A_CULPRIT = 16
"""How many records after a bad one are suspects at once.

Bad records come in runs. One that is a suspect already takes one start-over, not two.
"""
_CULPRITS_KEPT = 10_000
_CONTROL_KEY = "\1control"

Result = TypeVar("Result")


class StartOver(Exception):
    """Raised when the engine is half changed, and has to go back to its last checkpoint."""


class _Place(NamedTuple):
    """Identifies a record. In a replay, a label that is held back has the position of its event."""

    source: str
    offset: int
    is_event: bool


class Quarantine:
    """Runs the work on each batch, and isolates the records that make it raise.

    It outlives the engines that the loop discards.
    """

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._suspects: set[_Place] = set()
        self._culprits: dict[_Place, Batch] = {}
        """The dead letter's row that replaces each bad record."""
        self.letters: dict[str, DeadLetter] = {}
        """The culprits' letters by their ids, for the callers of POST /events who wait for an answer."""
        self._good: Batch | None = None
        """The latest batch with an event that passed."""
        self._failures_at_start: dict[str, None] = {}
        """The positions of the records that have failed while there was no such batch."""
        self.unlearnable: list[int] = []
        """The hashes of the events whose lessons make the model raise. See `Training.unlearnable`."""
        self._unlearned_at: Counter[int] = Counter()
        """How many lessons have failed at each version of the model."""

    @property
    def is_in_doubt(self) -> bool:
        """Whether records have failed and none has passed. A checkpoint would then skip them too soon."""
        return bool(self._failures_at_start)

    def configure(self, decoder: Decoder) -> None:
        self._decoder, self._good = decoder, None

    def guard(
        self, batch: Batch, work: Callable[[Batch], Result], trial: Callable[[Batch], object] | None = None
    ) -> Iterator[Result]:
        """Do the work on the batch, part by part, and yield each result. Raises StartOver if it fails.

        `trial` is the same work without any output. It is tried on a good event before a record is blamed.
        """
        for part in self._parts(batch):
            if self._good is None and not part.scorable.any():
                self._count_failures(part)
            try:
                result = work(part)
            except Exception as error:
                if is_environmental(error) or isinstance(error, LearningFailed):
                    raise
                self._narrow(part, batch, error, trial)
                raise StartOver from error
            if part.scorable.any():
                self._good = part
                self._failures_at_start.clear()
            yield result

    def score(self, engine: Engine, batch: Batch) -> list[Prediction | DeadLetter]:
        """`Engine.score`, with a dead letter for each record that makes it raise. It needs no start-over."""
        try:
            return engine.score(batch)
        except Exception as error:
            if is_environmental(error):
                raise
            if len(batch) == 1:
                good = self._good
                control = None if good is None else lambda: engine.score(_as_new_event(good))
                fault = blame(batch.position(0), error, control)
                return list(self._decoder.rejected(batch.record(0), fault).faults)
        records = (batch.take(slice(row, row + 1)) for row in range(len(batch)))
        return [answer for record in records for answer in self.score(engine, record)]

    def bar_lessons(self, failure: LearningFailed, model: Learner) -> list[DeadLetter]:
        """Find the lessons that this intact model cannot learn. Returns a dead letter for each."""
        letters = []
        for event, error in _unlearnable(failure.lessons, model):
            self._unlearned_at[failure.version] += 1
            if self._unlearned_at[failure.version] > MOST_FAILURES_WITHOUT_A_SUCCESS:
                raise general_fault("the model fails on one lesson after another", error) from error
            self.unlearnable.append(event)
            source = f"lesson@{event}"
            detail = f"{blame(source, error, None)}; its event is in the ledger, but is not learned"
            letters.append(DeadLetter("internal_error", detail, source, ""))
        if not letters:
            raise general_fault("the model failed, but on no lesson alone", failure) from failure
        return letters

    def _parts(self, batch: Batch) -> Iterator[Batch]:
        """The batch, cut so that each suspect is alone, and with dead letters in place of the culprits."""
        if not (self._suspects or self._culprits):
            yield batch
            return
        places = _places(batch)
        alone = [row for row, at in enumerate(places) if at in self._suspects or at in self._culprits]
        for start, end in pairwise(sorted({0, len(batch), *alone, *(row + 1 for row in alone)})):
            letter = self._culprits.get(places[start])
            yield batch.take(slice(start, end)) if letter is None else letter

    def _narrow(
        self, part: Batch, batch: Batch, error: Exception, trial: Callable[[Batch], object] | None
    ) -> None:
        if len(part) > 1:
            self._suspects.update(_places(part))
            return
        [place], position, good = _places(part), part.position(0), self._good
        if _failed_positions(part):
            raise general_fault(f"{position} failed even as a dead letter", error) from error
        control = None if trial is None or good is None else lambda: trial(_as_new_event(good))
        fault = blame(position, error, control)
        self._culprits[place] = self._decoder.rejected(part.record(0), fault)
        self.letters[part.keys[0]] = self._culprits[place].faults[0]
        _keep_latest(self._culprits)
        _keep_latest(self.letters)
        places = _places(batch)
        self._suspects = set(places[places.index(place) + 1 :][:_SUSPECTS_AFTER_A_CULPRIT])

    def _count_failures(self, part: Batch) -> None:
        failures = self._failures_at_start
        failures.update(dict.fromkeys(_failed_positions(part)))
        if len(failures) > MOST_FAILURES_WITHOUT_A_SUCCESS and not is_given([first := next(iter(failures))]):
            raise GeneralFault(
                f"{len(failures)} records made streamcost fail and no event has passed, so the fault is "
                "likely ours. Nothing is lost: the next start reads them again. If they really are all bad, "
                f"run once with {CONSENT}='{first}'"
            )


def _unlearnable(lessons: Lessons, model: Learner) -> Iterator[tuple[int, Exception]]:
    """The event's hash and the error, for each lesson that makes a copy of the model raise."""
    spare = model.blank()
    spare.restore(copy.deepcopy(model.snapshot()))
    try:
        spare.learn(lessons)
    except Exception as error:
        if len(lessons) == 1:
            yield int(lessons.rows["event"][0]), error
    else:
        return
    if len(lessons) > 1:
        for half in np.array_split(np.arange(len(lessons)), 2):
            yield from _unlearnable(lessons.take(half), model)


def _keep_latest(entries: dict[Any, Any]) -> None:
    if len(entries) > _CULPRITS_KEPT:
        del entries[next(iter(entries))]


def _places(batch: Batch) -> list[_Place]:
    return list(map(_Place, batch.sources.tolist(), batch.offsets.tolist(), batch.scorable.tolist()))


def _failed_positions(batch: Batch) -> list[str]:
    return [letter.source for letter in filter(None, batch.faults) if letter.reason == "internal_error"]


def _as_new_event(batch: Batch) -> Batch:
    """The batch's last event under a key that no other has, so that it is not taken for a repeat."""
    return batch.take(np.flatnonzero(batch.scorable)[-1:]).with_columns(keys=objects([_CONTROL_KEY]))
