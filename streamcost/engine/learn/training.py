"""Training: the engine's side of the trainer. It hands over work, and brings each result into force when due.

A result is due at a count of records, which is set when its work is handed over. So predictions do not depend
on how fast the trainer is: a result that comes early waits, and scoring waits only for one that is late.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.engine.learn.runner import Runner
from streamcost.engine.learn.trainer import Trained, Work
from streamcost.engine.undo.amendments import Amendment, Undo
from streamcost.engine.undo.sweep import Pause
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot

MOST_BACKLOG = 50_000
"""The most lessons that may queue for the trainer while nothing is due."""
_RELEARNED_IN_A_RECORD = 10
"""Learning again puts the next results off by a record for so many lessons, unless the model is young."""
_MOST_AMENDMENTS = 1_000
_WAITS_OF_AN_AMENDMENT = 2
"""An amendment is needed while the events that it was about wait, and a wait may be held up."""
_PAUSE_SECONDS = 0.02


@dataclass
class _Job:
    """Work that has been handed over, and the count of records at which its result comes into force."""

    work: Work
    due: float
    has_lag: bool = True


class _State(msgspec.Struct):
    """What is saved beside the jobs. Part of the state format. Format 2's trainer had all but `taught`."""

    time: float = -math.inf
    amended: int = 0
    amendments: list[tuple[float, Amendment]] = []
    """The recent amendments with their times, kept for lessons still on their way and for rebuilds."""
    taught: int | None = None


class Training:
    """The queue of work for the trainer, and the result that is in force."""

    trained: Trained

    def __init__(self, config: Config, runner: Runner, report_features: Sequence[int]) -> None:
        """`report_features` are the keys of the history's features that count reports."""
        self.runner, self._config, self._report_features = runner, config, report_features
        self.unlearnable: list[int] = []
        """The hashes of the events whose lessons make the model raise. Those lessons are left out."""
        self._jobs, self._state = deque[_Job](), _State()

    @property
    def next_due(self) -> float:
        """The count of records up to which the model stands still."""
        return self._jobs[0].due if self._jobs else math.inf

    @property
    def backlog(self) -> int:
        """How many lessons have been handed over, and are not yet in force."""
        return sum(len(job.work) for job in list(self._jobs) if isinstance(job.work, Lessons))

    @property
    def taught(self) -> int:
        """How many lessons have ever been handed over."""
        return self._state.taught or 0

    @property
    def amended(self) -> int:
        """The number of the last amendment."""
        return self._state.amended

    @property
    def amendments(self) -> list[Amendment]:
        return [amendment for _, amendment in self._state.amendments]

    def teach(self, lessons: Lessons, records: int, lag: int = 0) -> None:
        """Hand over lessons after so many records. They come into force `lag` records later."""
        if not self._config.model.learn:
            return
        self._state.taught = self.taught + len(lessons)
        for amendment in self.amendments:
            if (unaware := lessons.rows["amended"] < amendment.number).any():
                lessons = lessons.where(~(unaware & amendment.strikes(lessons)))
        if len(lessons):
            self._expire_amendments(lessons.heard_at)
            if not lag:
                self.hurry(records)
            self._submit(_Job(self._learnable(lessons), records + lag, has_lag=lag > 0))

    def catch_up(self, records: float, *, wait: bool = True) -> None:
        """Bring into force the results that are due by so many records, or without `wait` those ready."""
        while self._jobs and self._jobs[0].due <= records and (wait or self.runner.has_result):
            self._take()

    def keep_pace(self, most_backlog: int = MOST_BACKLOG) -> None:
        """Bring all results into force that are ready, due or not, and wait while the backlog is longer."""
        while self._jobs and (self.runner.has_result or self.backlog > most_backlog):
            self._take()

    def hurry(self, records: int) -> None:
        """Make the lessons that have been handed over due now."""
        for job in self._jobs:
            if isinstance(job.work, Lessons):
                job.due = min(job.due, records)

    def note(self, amendment: Amendment) -> None:
        """Keep an amendment for the lessons that are on their way, and for rebuilds."""
        state = self._state
        state.amended = max(state.amended, amendment.number)
        # An erasure's digests are of use only where Kafka can bring its events back.
        if isinstance(amendment, Undo) or amendment.ends:
            state.amendments = [*state.amendments, (state.time, amendment)][-_MOST_AMENDMENTS:]

    def amend(self, amendment: Amendment, pause: Pause) -> None:
        """Have the trainer apply an amendment. Until it has, the model in force scores during the pauses.

        That takes its time and not a count of records, so a checkpoint has to follow before the next record.
        """
        self._submit(_Job(amendment, math.inf))
        while self.runner.is_busy and self.backlog <= MOST_BACKLOG:
            pause(_PAUSE_SECONDS)
        self.catch_up(math.inf)

    def kept_lessons(self) -> Iterator[Lessons]:
        """All lessons that the trainer keeps, or has been handed."""
        recent = [*self.runner.unsaved(), *(job.work for job in self._jobs if isinstance(job.work, Lessons))]
        yield from (lessons for _, lessons in self.runner.archive.lessons_from(0))
        yield from recent

    def snapshot(self) -> Snapshot:
        jobs = [
            [job.work.to_bytes(), job.due, job.has_lag] for job in self._jobs if isinstance(job.work, Lessons)
        ]
        learned = [lessons.to_bytes() for lessons in self.runner.unsaved()]
        own = {"training": msgspec.msgpack.encode(self._state), "learned": learned, "jobs": jobs}
        return self.runner.saved() | own

    def start(self, state: Snapshot | None) -> None:
        """Start the trainer, afresh or from a snapshot."""
        saved = state and {key: state[key] for key in ("model", "trainer")}
        learned = list(map(Lessons.from_bytes, state["learned"])) if state else []
        self.trained = self.runner.start(self._config, self._report_features, saved, learned)
        if state and state["training"]:
            self._state = msgspec.msgpack.decode(state["training"], type=_State)
        if self._state.taught is None:
            self._state.taught = sum(self.trained.status.lessons)
        for lessons, due, has_lag in state["jobs"] if state else ():
            self._submit(_Job(self._learnable(Lessons.from_bytes(lessons)), due, has_lag))

    def _submit(self, job: _Job) -> None:
        self._jobs.append(job)
        self.runner.submit(job.work)

    def _take(self) -> None:
        self.trained = self.runner.take()
        done = self._jobs.popleft()
        if self.trained.to_relearn:
            if not self._jobs:
                self._submit(_Job(Lessons.none(), done.due))
            if done.has_lag:
                self._jobs[0].due += min(self.trained.to_relearn // _RELEARNED_IN_A_RECORD, MOST_BACKLOG)

    def _learnable(self, lessons: Lessons) -> Lessons:
        if not self.unlearnable:
            return lessons
        return lessons.where(~np.isin(lessons.rows["event"], np.array(self.unlearnable, np.uint64)))

    def _expire_amendments(self, now: float) -> None:
        if not math.isnan(now):
            state, kept_for = self._state, _WAITS_OF_AN_AMENDMENT * self._config.labels.wait
            timed = ((now if made == -math.inf else made, each) for made, each in state.amendments)
            state.time, state.amendments = now, [(at, each) for at, each in timed if now - at < kept_for]
