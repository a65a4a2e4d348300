"""A task: one question that is asked of every event, with its own model, costs and ledger."""

import numpy as np

from streamcost.config import Config
from streamcost.engine.decide.recall import RecallTarget
from streamcost.engine.decide.scorer import ScoredBatch, Scorer
from streamcost.engine.labels.policy import LabelPolicy
from streamcost.engine.labels.scored import BACKTEST, LIVE, STUB, Scored
from streamcost.engine.labels.settlement import Settlement, label_weights
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.learn.trainer import Trainer
from streamcost.engine.ledger.books import Books
from streamcost.engine.ledger.coverage import Coverage
from streamcost.engine.ledger.elsewhere import with_bounds
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.ledger import OURS, Ledger
from streamcost.engine.undo.sweep import Sweep
from streamcost.events.batch import NO_LABEL, Batch
from streamcost.events.embeddings import Embedder
from streamcost.events.features import Floats, Mask
from streamcost.events.records import Prediction
from streamcost.history.history import History
from streamcost.model.frozen import FrozenModel
from streamcost.model.regression import sigmoid
from streamcost.model.saved import Snapshot


class Task:
    """Scores events with its trainer's latest model, and books the results once their labels are known.

    A backtest's money and the live money are in separate books. Events go into the books of the run that
    decided them, so a daemon that starts warm starts at 0.
    """

    def __init__(
        self,
        config: Config,
        trainer: Trainer,
        history: History,
        embedder: Embedder | None,
        *,
        is_backtest: bool,
    ) -> None:
        self.trainer, self._history, self._embedder = trainer, history, embedder
        self._hides_blocked, self.books_number = (
            is_backtest and config.blocks,
            BACKTEST if is_backtest else LIVE,
        )
        self.books = Books(with_hindsight=self._hides_blocked)
        self.other_books: Books | None = None
        """The state's other books: the backtests' in a live run, and the live ones in a backtest."""
        self._first_books = self.books_number
        """The number of the books for events from a release that had only one set."""
        self._masks = (0, 0)
        self.recall: RecallTarget | None = None
        self.configure(config)

    @property
    def model(self) -> FrozenModel:
        """The model that scores until the open step closes."""
        return self.trainer.model.frozen()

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
            audit_weights=self.coverage.weights, blockers=blockers, suspects=suspects
        )

    def score(self, events: Batch) -> ScoredBatch:
        """Score and decide the events, before budgets. Changes nothing."""
        return self.scorer.score(events, self.model, self.recall.threshold if self.recall else None)

    def as_decided(self, events: WaitingEvents) -> list[Prediction]:
        """The predictions that waiting events were given, without their copied fields."""
        return self.scorer.recorder.as_decided(events, self.model)

    def book(self, settlement: Settlement) -> list[Entries]:
        """Enter a settlement in its events' books. Returns the entries that went into this run's."""
        booked = []
        for entries in settlement.bookings:
            is_own = self._are_own(entries.scored)
            if len(own := entries if is_own.all() else entries.take(is_own)):
                self.books.book(own)
                booked.append(own)
            if self.other_books and len(own) < len(entries):
                self.other_books.book(entries.take(~is_own))
        if self.recall:
            # Stubs count too, since the sample that keeps its features favours high probabilities.
            for rows in settlement.labelled:
                self.recall.observe(rows, label_weights(rows, self.coverage.weights) / rows["stub_rate"])
        if due := settlement.due:
            self.books.blockers.count_due(due.rows.compress(self._are_own(due.rows)))
        for events, _ in settlement.first_reports:
            self.books.blockers.count_reports(events.rows.compress(self._are_own(events.rows)))
        return booked

    def estimate(self, unseen: WaitingEvents) -> tuple[Entries, Floats]:
        """Book the expected outcome of events that another system blocked.

        They are scored again, since the model knows more by now. Returns the entries that went into this
        run's books, and their probabilities with bounds.
        """
        rows, is_own, entries = unseen.rows, self._are_own(unseen.rows), Entries.of(unseen)
        rescored = sigmoid(self.model.score(unseen.features(), rows["class_importances"]).log_odds)
        chances = np.where(rows["room"] == STUB, rows["probability"], rescored)
        chances[np.isnan(chances)] = self.model.balance.base_rate
        chances = with_bounds(
            np.where(rows["label"] == NO_LABEL, chances, rows["label"]), self.model.balance.age
        )
        for books, which in ((self.books, is_own), (self.other_books, ~is_own)):
            if books and which.any():
                books.ledger.estimate(entries.take(which), chances[which])
        return entries.take(is_own), chances[is_own]

    def close_step(self) -> None:
        if self.recall:
            self.recall.close_step()
        self.coverage.close_step()
        self.books.blockers.follow(self.trainer.model.balance)
        self._masks = self.books.blockers.masks()

    def configure(self, config: Config) -> None:
        """Switch to new costs and rules. After a ConfigError, the old ones stay."""
        self.scorer = Scorer(config, self._history, self.ledger, self.books_number, self._embedder)
        recall = RecallTarget(config.decision.min_recall) if config.decision.min_recall else None
        if recall and self.recall:
            recall.restore(self.recall.snapshot())
        self.recall, self.coverage.audit_rate = recall, config.decision.audit_rate
        self._label_policy = LabelPolicy.of(config, self._hides_blocked, self.coverage.weights)
        could_block = [*config.baselines] if config.blocks else [OURS, *config.baselines]
        watched = could_block if config.labels.silence == "negative" else []
        self.books.blockers.watched = self.ledger.policies.numbers(watched)

    def erase(self, sweep: Sweep) -> None:
        self.trainer.erase(sweep)

    def snapshot(self) -> Snapshot:
        books = {str(self.books_number): self.books.snapshot()}
        if self.other_books:
            books[str(LIVE + BACKTEST - self.books_number)] = self.other_books.snapshot()
        return {
            "model": self.trainer.model.snapshot(),
            "trainer": self.trainer.snapshot(),
            "books": books,
            "first_books": self._first_books,
            "masks": list(self._masks),
            "recall": self.recall.snapshot() if self.recall else None,
        }

    def restore(self, state: Snapshot) -> None:
        """Restore a snapshot. An earlier release's only ledger, under 0, goes to whichever run opens it."""
        self.trainer.model.restore(state["model"])
        self.trainer.restore(state["trainer"])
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
        if self.recall and state["recall"]:
            self.recall.restore(state["recall"])
        self.configure(self.scorer.config)  # The stored ledger has its own numbers for the config's names.

    def _are_own(self, scored: Scored) -> Mask:
        return np.asarray(np.where(scored["books"], scored["books"], self._first_books) == self.books_number)
