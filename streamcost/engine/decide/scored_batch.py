"""A scored batch: events with their decisions, whatever kind of question was asked of them.

The stream, `POST /score`, a rebuild and a worker that scores ahead all get one from `Task.score`. They differ
only in what they then do with it.
"""

import abc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from streamcost.engine.decide.answers import Answer, AnswerStore, given_for
from streamcost.engine.decide.budgets import Budgets
from streamcost.engine.decide.decision import Choices
from streamcost.engine.decide.spending import Spending
from streamcost.engine.labels.scored import is_flagged
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.ledger.entries import Entries
from streamcost.events.batch import Batch, Objects
from streamcost.events.features import Floats, Mask
from streamcost.events.records import Prediction

Warn = Callable[[str], None]
_DECISION = ["probability", "saving", "flags", "audit", "action", "rule", "blocked", "let_through", "chosen"]
"""The fields of SCORED from which published predictions are counted."""


@dataclass(frozen=True)
class ScoredBatch(abc.ABC):
    """Events with their decisions, from which their predictions and their rows for the ledger are made."""

    events: Batch
    """The events, with the features that the model saw."""
    given: Mapping[int, Answer] = field(default_factory=dict, kw_only=True)
    """The answers that some of the events have been given before, by row."""

    def honouring(self, answers: AnswerStore | None, passed: Mask | None = None) -> Self:
        """A copy in which answered events keep their answer. The others pass if `passed` marks them."""
        if not (given := given_for(self.events, answers)) and passed is None:
            return self
        return replace(self.with_answers(given, passed), given=given)

    def paid_from(self, budgets: Budgets, now: float | None, is_new: Mask) -> Self:
        """A copy with what the budgets grant. The new events are charged to them."""
        return self._granted(Spending(budgets, self.events.times, now, is_new)) if budgets else self

    def as_if_next(self, budgets: Budgets, now: float | None) -> Self:
        """A copy with what the budgets would grant each event if it came next, uncharged."""
        return self._granted(Spending(budgets, self.events.times, now, None)) if budgets else self

    @cached_property
    def entries(self) -> Entries:
        """The rows that wait for the events' labels."""
        return self._entries()

    def predictions(self, warn: Warn) -> list[Prediction]:
        predictions = self._predictions(warn)
        for row, answer in self.given.items():
            predictions[row] = answer.prediction
        return predictions

    def copy_decisions(
        self, firsts: WaitingEvents, decided: list[Prediction], is_repeat: Mask, predictions: list[Prediction]
    ) -> None:
        """Give each repeated event what its first copy was `decided`, in `entries` and in the predictions."""
        rows = np.flatnonzero(is_repeat)
        self.entries.scored[_DECISION][rows] = firsts.rows[_DECISION]
        for row, first in zip(rows.tolist(), decided, strict=True):
            own = predictions[row]
            predictions[row] = msgspec.structs.replace(first, id=own.id, fields=own.fields)

    @property
    def are_notable(self) -> Mask:
        """True where a decision is more than a pass, so that it has to be stored to be known again."""
        return np.asarray(is_flagged(self.entries.scored) | self.entries.scored["let_through"])

    @property
    def importances(self) -> Floats:
        """What a wrong decision is expected to cost, by event and label."""
        return self.events.importances

    @property
    @abc.abstractmethod
    def choices(self) -> Mapping[str, Choices]:
        """The choices for each tag, or under "" the only ones."""

    @property
    @abc.abstractmethod
    def intended(self) -> Objects:
        """The name of each event's action, as an `Answer` has it."""

    @abc.abstractmethod
    def with_answers(self, given: Mapping[int, Answer], passed: Mask | None) -> Self:
        """A copy whose decisions are those of the answers; see `honouring`."""

    @abc.abstractmethod
    def _granted(self, spending: Spending) -> Self: ...

    @abc.abstractmethod
    def _entries(self) -> Entries: ...

    @abc.abstractmethod
    def _predictions(self, warn: Warn) -> list[Prediction]: ...


@contextmanager
def explaining(warn: Warn) -> Iterator[None]:
    """A block that finds reasons. Whatever goes wrong in it, the decisions stand and must go out."""
    try:
        yield
    except Exception as error:
        warn(f"some flags went out without reasons: {type(error).__name__} while explaining")
