"""A case as the pages and the JSON see it, and the filter and totals of the queue."""

from typing import Any, NamedTuple

import msgspec

from streamcost.desk.intake import EventBody
from streamcost.events.records import EventId, Fields
from streamcost.events.scalars import spelled_id


class Filter(NamedTuple):
    """Which of the open cases are wanted. The names are those of the query's parameters."""

    action: str = ""
    reason: str = ""
    field: str = ""
    value: str = ""
    q: str = ""
    """An id, or a value of one of the history's keys."""


class QueueTotals(NamedTuple):
    """How many cases are open, what is at stake in them, and how long the oldest has waited."""

    cases: int
    stake: float | None
    saving: float
    oldest: float


class Said(msgspec.Struct):
    """One verdict, or the taking back of one, for which the label is None."""

    id: EventId
    label: Any
    reviewer: str
    note: str
    at: float


class Reported(msgspec.Struct):
    """The label that another source gave an event."""

    label: Any
    source: str
    is_report: bool


class DeskCase(msgspec.Struct):
    """An event with all that the desk knows of it. Not every event is a case: then `state` is None."""

    place: int
    event: EventBody
    prediction: Fields
    """Of an event that is no case, only the action and the probability."""
    probability: float | None
    """None if the model was not ready, or the event has not been scored."""
    state: str | None
    kind: str | None
    age: float | None
    stake: float | None
    outcome: Reported | None
    verdicts: list[Said]
    has_ended: bool
    """Whether its wait has ended, so that the daemon takes no label for it any more."""
    shared: list[str] = []
    """For a linked event: the keys that link it."""

    @property
    def key(self) -> str:
        return spelled_id(self.event.id)

    @property
    def verdict(self) -> Said | None:
        """The desk's verdict that stands."""
        return self.verdicts[-1] if self.verdicts and self.verdicts[-1].label is not None else None

    @property
    def label(self) -> Any:
        return label_that_counts(self.outcome, self.verdict and self.verdict.label)


class Link(NamedTuple):
    """What the latest other events with one of a case's keys have come to."""

    key: str
    events: int
    has_more: bool
    positives: int
    open_cases: int
    shown: list[int]
    """The places of those that are listed."""

    @property
    def is_cut(self) -> bool:
        return len(self.shown) < self.events


def label_that_counts(outcome: Reported | None, verdict: Any) -> Any:
    """A report, or else the desk's verdict, or else another source's. None without any."""
    return outcome.label if outcome and (outcome.is_report or verdict is None) else verdict
