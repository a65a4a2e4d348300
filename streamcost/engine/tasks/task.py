"""What all tasks share: their training, the books, and the recall targets."""

import abc
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamcost.config import Config
from streamcost.config.digest import digest_of
from streamcost.engine.decide.causes import Describer
from streamcost.engine.decide.recall import Recalls
from streamcost.engine.decide.scored_batch import ScoredBatch
from streamcost.engine.labels.policy import LabelPolicy
from streamcost.engine.labels.scored import BACKTEST, LIVE, Scored
from streamcost.engine.labels.settlement import Settlement, label_weights
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.learn.runner import Runner
from streamcost.engine.learn.training import Training
from streamcost.engine.ledger.books import Books
from streamcost.engine.ledger.coverage import Coverage
from streamcost.engine.ledger.days import DailyTotals, DayStore
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.ledger import Ledger
from streamcost.engine.pace import Pace
from streamcost.engine.undo.sweep import Sweep
from streamcost.events.batch import Batch
from streamcost.events.embeddings import Embedder
from streamcost.events.features import Floats, Mask
from streamcost.events.records import Prediction
from streamcost.history.history import History
from streamcost.model.frozen import FrozenModel
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot


class TaskContext(NamedTuple):
    """The objects that a task is given."""

    history: History
    runner: Runner
    embedder: Embedder | None
    is_backtest: bool
    days: DayStore | None = None


class Task(abc.ABC):
    """Scores events with the model in force, and books the results once their labels are known.

    A backtest's money and the live money are in separate books. Events go into the books of the run that
    decided them, so a daemon that starts warm starts at 0.
    """

    def __init__(self, config: Config, context: TaskContext) -> None:
        self.training = Training(config, context.runner, context.history.maker.report_keys)
        self._context, self.recalls = context, Recalls()
        self._hides_blocked = context.is_backtest and config.blocks
        self.books_number = BACKTEST if context.is_backtest else LIVE
        self.books = Books(with_hindsight=self._hides_blocked)
        self.days = DailyTotals(config, context.days, self.books.confusions)
        self.other_books: Books | None = None
        """The state's other books: the backtests' in a live run, and the live ones in a backtest."""
        self._first_books = self.books_number
        """The number of the books for events from a release that had only one set."""
        self._masks = (0, 0)
        self.configure(config)

    @property
    def ledger(self) -> Ledger:
        return self.books.ledger

    @property
    def coverage(self) -> Coverage:
        return self.books.coverage

    @property
    def label_policy(self) -> LabelPolicy:
        """The label policy, which stays the same until the open step closes."""
        blockers, suspects = self._masks
        return self._label_policy._replace(
            audit_weights=self.books.audit_weights, blockers=blockers, suspects=suspects
        )

    @property
    def watched_model(self) -> FrozenModel | None:
        """The model whose surprises end a step in a young stream of texts, if there is one."""
        return None

    @abc.abstractmethod
    def pace(self, records: int) -> Pace:
        """The length and the lag of the step that begins after so many records."""

    def least_lag(self, lessons: Lessons) -> int:
        """For how many records these lessons can wait, whatever the pace."""
        return 0

    def score(self, events: Batch) -> ScoredBatch:
        """Score and decide the events, before budgets. Changes nothing."""
        embedder = self._context.embedder
        return self._score(events.with_features(embedder.added_to(events)) if embedder else events)

    @abc.abstractmethod
    def as_decided(self, events: WaitingEvents) -> list[Prediction]:
        """The predictions that waiting events were given, without their copied fields."""

    @abc.abstractmethod
    def gate(self, scored: Scored) -> tuple[Floats, Floats]:
        """The importances of labelled rows, and their chances of becoming lessons."""

    def completed(self, lessons: Lessons) -> Lessons:
        """The lessons, with whatever the model needs beyond what their events stored."""
        return lessons

    def count_events(self, entries: Entries) -> None:
        self.books.count_events(entries)
        self.days.count(entries.scored)

    def book(self, settlement: Settlement) -> list[Entries]:
        """Enter a settlement in its events' books. Returns the entries that went into this run's."""
        booked = []
        for entries in settlement.bookings:
            self.days.book(entries)
            is_own = self._are_own(entries.scored)
            if len(own := entries.take(is_own)):
                self.books.book(own)
                booked.append(own)
            if self.other_books and len(own) < len(entries):
                self.other_books.book(entries.take(~is_own))
        if self.recalls.targets:
            # Stubs count too, since the sample that keeps its features favours high probabilities.
            for rows in settlement.labelled:
                self.recalls.observe(rows, label_weights(rows, self.books.audit_weights) / rows["stub_rate"])
            for withdrawal in settlement.withdrawals:
                self.recalls.withdraw(withdrawal.events.rows)
        return booked

    def estimate(self, unseen: WaitingEvents) -> list[tuple[Entries, Floats]]:
        """Book the expected outcome of events that another system blocked, which only a flag's task has."""
        return []

    def close_step(self) -> None:
        self.recalls.close_step()
        self.books.close_step()

    def configure(self, config: Config) -> None:
        """Switch to new costs and rules. After a ConfigError, the old ones stay."""
        describer = Describer(config, self._context.history)
        self.recalls.configure(self._configure(config, describer))
        self.config, self.digest, self.describer = config, digest_of(config), describer
        self.coverage.audit_rate = config.decision.audit_rate
        self._label_policy = LabelPolicy.of(config, self._hides_blocked, self.books.audit_weights)

    def erase(self, sweep: Sweep) -> None:
        for lessons in sweep.paced(self.training.kept_lessons()):
            sweep.lessons_to_discard(lessons)
        self.days.erase(sweep)

    def snapshot(self) -> Snapshot:
        books = {str(self.books_number): self.books.snapshot()}
        if self.other_books:
            books[str(LIVE + BACKTEST - self.books_number)] = self.other_books.snapshot()
        return self.training.snapshot() | {
            "books": books,
            "first_books": self._first_books,
            "masks": list(self._masks),
            "recalls": self.recalls.snapshot(),
        }

    def restore(self, state: Snapshot) -> None:
        """Restore all but the training. An earlier release's one ledger, under 0, goes to this run."""
        self._first_books = state["first_books"] or self.books_number
        saved = {int(number) or self.books_number: books for number, books in state["books"].items()}
        own, other = saved.pop(self.books_number, None), next(iter(saved.values()), None)
        self.other_books, self._masks = Books.of(other) if other else None, tuple(state["masks"])
        if own:
            self.books.restore(own)
        elif self.other_books:
            self.books.blockers.inherit(self.other_books.blockers)
        if self.other_books:
            self.books.share_names(self.other_books)
        self.recalls.restore(state["recalls"])
        self.configure(self.config)  # The stored ledger has its own numbers for the config's names.

    @abc.abstractmethod
    def _configure(self, config: Config, describer: Describer) -> Mapping[int, float | None]:
        """Replace the scorer. Returns the recall that each question aims at, by the key of its tag."""

    @abc.abstractmethod
    def _score(self, events: Batch) -> ScoredBatch: ...

    def _are_own(self, scored: Scored) -> Mask:
        return np.asarray(np.where(scored["books"], scored["books"], self._first_books) == self.books_number)
