"""Events as they were when scored, kept until their wait ends, and the store that keeps them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamcost.config.settings import VOTERS
from streamcost.events.features import Features, Indices, Mask

NO_LABEL = -1

FACTS = np.dtype(
    [
        ("sizes", "<u4", len(Features._fields)),  # In bytes, of the bags of features that follow.
        ("count", "<u8"),  # Of records before the event, or before its label once that has come.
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
        ("weight", "<f8"),  # With which it is in the ledger; 0 until then.
    ]
)
Facts = NDArray[Any]

Body = bytes | bytearray
EventRow = tuple[int, str, float | None, Body]
"""Count, key, when its wait began, and body: facts, features, and the fields that its costs still need."""


class LabelRow(NamedTuple):
    count: int  # type: ignore[assignment]
    key: str
    since: float | None
    label: int
    source: str
    offset: int
    outcome: bytes
    """The outcome fields, as JSON."""


class WaitingStore(Protocol):
    """Keeps waiting events, and labels that came before their event. Writes last with the next checkpoint."""

    def known(self, keys: Sequence[str]) -> set[str]: ...
    def add(self, rows: Iterable[EventRow]) -> None: ...
    def get(self, keys: Sequence[str]) -> list[EventRow]: ...
    def replace(self, rows: Iterable[EventRow]) -> None: ...
    def pop_oldest(self, limit: int) -> list[EventRow]: ...
    def pop_begun_by(self, time: float, limit: int) -> list[EventRow]: ...
    def keep_labels(self, rows: Iterable[LabelRow]) -> None: ...
    def pop_labels(self, keys: Sequence[str]) -> list[LabelRow]: ...
    def drop_labels(self, begun_by: float | None, at_least: int) -> int: ...


@dataclass(frozen=True)
class Scored:
    """Some scored events."""

    facts: Facts
    features: Features

    def __len__(self) -> int:
        return len(self.facts)

    def take(self, rows: Indices) -> "Scored":
        return Scored(self.facts[rows], self.features.take(rows))


def bodies(events: Scored, cost_inputs: Sequence[bytes]) -> list[Body]:
    events.facts["sizes"] = np.column_stack([bag.sizes * 8 for bag in events.features])
    filled = [bag.pack() for bag in events.features if len(bag.keys)]
    # sqlite3 takes a bytearray as it is, but looks for an adapter for each bytes.
    return list(map(bytearray().join, zip(_heads(events.facts), *filled, cost_inputs, strict=True)))


def with_facts(rows: Sequence[EventRow], facts: Facts) -> list[EventRow]:
    pairs = zip(rows, _heads(facts), strict=True)
    return [(count, key, since, head + body[FACTS.itemsize :]) for (count, key, since, body), head in pairs]


def facts_of(rows: Sequence[EventRow]) -> Facts:
    return np.frombuffer(bytearray().join([row[3][: FACTS.itemsize] for row in rows]), FACTS)


def features_of(rows: Sequence[EventRow], facts: Facts) -> Features:
    ends = FACTS.itemsize + facts["sizes"].cumsum(axis=1, dtype=np.int64)
    return Features.unpack(
        [
            [row[3][start:end] for row, start, end in zip(rows, first.tolist(), last.tolist(), strict=True)]
            for first, last in zip((ends - facts["sizes"]).T, ends.T, strict=True)
        ]
    )


def need_outcome(rows: Sequence[EventRow], facts: Facts) -> Mask:
    """Whether the costs under which each was scored wait for a field of its label."""
    return np.asarray([len(row[3]) for row in rows] > FACTS.itemsize + facts["sizes"].sum(axis=1))


def cost_inputs_of(row: EventRow, sizes: NDArray[Any]) -> Body:
    return row[3][FACTS.itemsize + int(sizes.sum()) :]


def _heads(facts: Facts) -> list[bytes]:
    heads: list[bytes] = facts.view(f"V{FACTS.itemsize}").tolist()
    return heads
