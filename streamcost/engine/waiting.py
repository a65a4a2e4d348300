"""What is kept of an event while it waits for its label, and the store that keeps it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamcost.config.settings import VOTERS
from streamcost.events.batch import Batch
from streamcost.events.features import ENTRY_BYTES, Features, Floats, Indices, Mask

SCORED = np.dtype(
    [
        ("sizes", "<u4", len(Features._fields)),  # In bytes, of the bags of features that are stored with it.
        ("latest_record", "<u8"),  # The engine's count at the event, or at its label once that has come.
        ("offset", "<u8"),  # Of the event in its source.
        ("time", "<f8"),  # NaN if it has none.
        ("costs", "<f8", 4),
        ("class_importances", "<f8", 2),
        ("votes", "<f8", len(VOTERS)),
        ("surge", "<f8"),
        ("version", "<u8"),  # Of the model that scored it.
        ("probability", "<f8"),  # NaN if the model was not ready.
        ("saving", "<f8"),
        ("policies", "<u8"),  # A bit for each of the ledger's policies that decided on it,
        ("flags", "<u8"),  # and for each that flagged it. The lowest is our own decision.
        ("audit", "?"),
        ("audit_rate", "<f8"),  # In force when it was scored; 0 for none.
        ("came_labelled", "?"),
        ("label", "i1"),
        ("reversals", "u1"),  # Of its label.
        ("weight", "<f8"),  # With which it is in the ledger; see `is_booked`.
        ("cohort", "i1"),  # See cohorts.py.
        ("trace_size", "<u4"),
        (
            "reports",
            "u1",
        ),  # How often the history has taken in or taken out a report of it. Odd while it has one.
    ]
)
"""How one event was scored, and what has become of it since. The names are part of the state format."""
NO_COHORT = -1
"""Such an event is learned when it is booked. Part of the state format."""
ABSENT = {"votes": np.nan, "cohort": NO_COHORT}
"""For what a row lacks that an earlier release stored."""
Scored = NDArray[Any]
"""Rows of dtype SCORED."""


def is_flagged(scored: Scored) -> Mask:
    return np.asarray(scored["flags"] & 1 != 0)


def is_booked(scored: Scored) -> Mask:
    return np.asarray(scored["weight"] != 0)


Body = bytes | bytearray
StoredEvent = tuple[int, str, float | None, Body]
"""The engine's count, the key, when its wait began, and a body: SCORED, features, trace and cost inputs."""


class Label(NamedTuple):
    count: int  # type: ignore[assignment]
    """The engine's, at this label."""
    key: str
    since: float | None
    """When it began to wait, if its event has not come."""
    value: int
    source: str
    offset: int
    outcome: bytes
    """The outcome fields, as JSON."""


class WaitingStore(Protocol):
    """Keeps waiting events, and labels that came before their event. Writes last with the next checkpoint."""

    def known(self, keys: Sequence[str]) -> set[str]: ...
    def add(self, events: Iterable[StoredEvent]) -> None: ...
    def get(self, keys: Sequence[str]) -> list[StoredEvent]: ...
    def replace(self, events: Iterable[StoredEvent]) -> None: ...
    def pop_oldest(self, limit: int) -> list[StoredEvent]: ...
    def pop_begun_by(self, time: float, limit: int) -> list[StoredEvent]: ...
    def keep_labels(self, labels: Iterable[Label]) -> None: ...
    def pop_labels(self, keys: Sequence[str]) -> list[Label]: ...
    def of_cohort(self, cohort: int, start: float, end: float) -> list[StoredEvent]: ...
    def nth_of_cohort(self, cohort: int, start: float, n: int) -> float | None: ...
    def redate(self, counts: range, later_than: float, now: float) -> int: ...
    def drop_labels(self, begun_by: float | None, at_least: int) -> int: ...


def bodies(scored: Scored, events: Batch) -> list[Body]:
    features, traces = events.features, events.traces.tolist()
    scored["trace_size"] = list(map(len, traces))
    scored["sizes"] = np.column_stack([bag.sizes * ENTRY_BYTES for bag in features])
    filled = [bag.pack() for bag in features if len(bag.keys)]
    # sqlite3 takes a bytearray as it is, but looks for an adapter for each bytes.
    return list(
        map(bytearray().join, zip(_packed(scored), *filled, traces, events.cost_inputs.tolist(), strict=True))
    )


def with_scored(events: Sequence[StoredEvent], scored: Scored) -> list[StoredEvent]:
    pairs = zip(events, _packed(scored), strict=True)
    return [(count, key, since, head + body[SCORED.itemsize :]) for (count, key, since, body), head in pairs]


def scored_of(events: Sequence[StoredEvent]) -> Scored:
    return np.frombuffer(bytearray().join([body[: SCORED.itemsize] for _, _, _, body in events]), SCORED)


def began(events: Sequence[StoredEvent]) -> Floats:
    return np.array([since for _, _, since, _ in events], float)


def traces_of(events: Sequence[StoredEvent], scored: Scored) -> list[Body]:
    """Empty for an event that was scored without a history."""
    starts = SCORED.itemsize + scored["sizes"].sum(axis=1)
    spans = zip(starts.tolist(), (starts + scored["trace_size"]).tolist(), strict=True)
    return [body[start:end] for (_, _, _, body), (start, end) in zip(events, spans, strict=True)]


def cost_inputs_of(events: Sequence[StoredEvent], scored: Scored) -> list[Body]:
    """Empty for an event whose costs, as they were when it was scored, need no outcome."""
    starts = (SCORED.itemsize + scored["sizes"].sum(axis=1) + scored["trace_size"]).tolist()
    return [body[start:] for (_, _, _, body), start in zip(events, starts, strict=True)]


@dataclass(frozen=True)
class StoredFeatures:
    """The features of stored events. Most events never become lessons, so only `take` unpacks any."""

    events: Sequence[StoredEvent]

    def take(self, rows: Indices) -> Features:
        events = [self.events[row] for row in rows.tolist()]
        sizes = scored_of(events)["sizes"]
        ends = SCORED.itemsize + sizes.cumsum(axis=1, dtype=np.int64)
        return Features.unpack(
            [
                [event[3][start:end] for event, start, end in zip(events, first, last, strict=True)]
                for first, last in zip((ends - sizes).T.tolist(), ends.T.tolist(), strict=True)
            ]
        )


def _packed(scored: Scored) -> list[bytes]:
    rows: list[bytes] = scored.view(f"V{SCORED.itemsize}").tolist()
    return rows
