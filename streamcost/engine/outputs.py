"""What the engine returns: things to publish, and observations for the monitors."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from streamcost.engine.decide.answers import Answer
from streamcost.engine.labels.settlement import Arrivals, Settlement
from streamcost.engine.labels.waiting import Label
from streamcost.engine.ledger.coverage import Coverage
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.partition import WHOLE_STREAM
from streamcost.events.batch import Batch
from streamcost.events.envelopes import OutputEnvelope
from streamcost.events.features import Floats
from streamcost.events.records import DeadLetter, Prediction


class RecordsRead(NamedTuple):
    """A batch has been sorted into events, labels and dead letters."""

    batch: Batch
    arrivals: Arrivals


class EventsScored(NamedTuple):
    """Events have been decided. They have the features that the model saw."""

    events: Batch
    importances: Floats
    """The class importances: as given, or else as the model expects them."""
    probabilities: Floats
    """The probability of each event; NaN while the model is not ready."""


class LabelsSettled(NamedTuple):
    """Labels have met their events, or waits have ended."""

    settlement: Settlement
    arrival: float | None
    """The time at which reports are taken to arrive."""


class StraysElsewhere(NamedTuple):
    """Another worker has read these labels, and found no event for them."""

    labels: list[Label]
    arrival: float | None


class ReportsTimed(NamedTuple):
    """The delays of some reports have been measured."""

    began: Floats
    """When their events began to wait."""
    delays: Floats


class Progress(NamedTuple):
    """How far the engine has come, at the end of a step or of the input."""

    now: float | None
    """The latest event time of any partition."""
    events: int
    tally: dict[str, int]
    coverage: Coverage
    base_rate: float
    dried_up: list[str]
    """The sources of labels whose pause is far longer than usual."""
    blocking: list[str]
    """The policies whose flags never draw a report, and are taken to block."""
    is_final: bool
    has_lessons: bool


Observation = RecordsRead | EventsScored | LabelsSettled | StraysElsewhere | ReportsTimed | Progress


@dataclass(frozen=True)
class StreamPoint:
    """A point in the stream."""

    events: int
    """How many events had been scored by then."""
    time: float | None
    """The event time, if the stream has times."""


@dataclass(frozen=True)
class Finding:
    """Something that a monitor has found wrong, and the span of the stream for which that held."""

    kind: str
    """One of the `KINDS` of its monitor."""
    field: str | None
    """The field, source of labels or topic that it is about. Masked, as the message is."""
    start: StreamPoint
    end: StreamPoint | None
    """None while it lasts."""
    message: str


@dataclass
class Outputs:
    """The results of processing some records of one partition."""

    partition: int = WHOLE_STREAM
    predictions: list[Prediction] = field(default_factory=list)
    decided: list[tuple[Batch, Entries]] = field(default_factory=list)
    """The events that the predictions are for, and how each was scored."""
    envelopes: list[OutputEnvelope] = field(default_factory=list)
    """The Kafka key and headers of each prediction, if `[output]` names any."""
    answers: list[Answer] = field(default_factory=list)
    """The decisions to store, so that they stay the same if their events are read again."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    new_keys: list[str] = field(default_factory=list)
    """The keys of the events that began to wait."""
    strays: list[Label] = field(default_factory=list)
    """Labels that met no event."""
    booked: list[Entries] = field(default_factory=list)
    """The entries that went into the ledger."""
    estimated: list[tuple[Entries, Floats]] = field(default_factory=list)
    """Events that another system blocked, with the probabilities and bounds that the ledger booked."""
    observations: list[Observation] = field(default_factory=list)
    """What happened, in order, for the monitors."""
    findings: list[Finding] = field(default_factory=list)
    """The findings that have just started or ended."""
    warnings: list[str] = field(default_factory=list)
    """The findings' messages, except those that this process has given before."""

    @property
    def offsets(self) -> list[int]:
        """The offsets of the events that the predictions are for."""
        return [offset for events, _ in self.decided for offset in events.offsets.tolist()]


class Observer(Protocol):
    """A monitor that sees all outputs before the engine returns them. It never changes a prediction."""

    def observe(self, outputs: Outputs) -> None:
        """Read the outputs, and fill in their findings and warnings."""

    def warn(self, warning: str) -> None:
        """Report an incident, as a finding of the next outputs."""
