"""Sightings: the time, entities and values that the history takes from an event or from its report."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats, Hashes, Indices, Mask
from streamcost.history.plan import Plan

EVENT, REPORT, CORRECTION, LOOK, REPEAT = range(5)
"""What a sighting is. A correction takes a report out again, and a look changes nothing. A repeat takes out
an event that has turned out to be a second copy. Part of the state format."""
UNDATED = 0.0
"""The time given to a repeat when the time under which its event was counted is not known."""

_ENTRY = np.dtype([("name", "<u4"), ("content", "<u8")])
"""A trace is an entry for each of `Plan.names`. Part of the state format."""
_SERIALS = 256


@dataclass(frozen=True)
class Sightings:
    """A batch of updates to the history, as columns in record order.

    A report has the time, entities and values of its event.
    """

    what: NDArray[np.int8]
    times: Floats
    entities: Hashes
    """A column for each of the plan's kinds; 0 where there is none."""
    values: Floats
    """A column for each of the plan's values, operands and coordinates; NaN where there is none."""
    ids: Indices
    """Ids within the partition. An event's is its offset, and a report's is made from that."""
    timestamps: Floats
    """The events' Kafka timestamps."""
    names: tuple[int, ...] = ()
    """The `Plan.names` of the plan that they were made under, which a reload may replace."""

    def __len__(self) -> int:
        return len(self.what)

    def _columns(self) -> list[NDArray[Any]]:
        return [self.what, self.times, self.entities, self.values, self.ids, self.timestamps]

    def take(self, rows: Indices | Mask) -> "Sightings":
        parts: list[Any] = [*(column[rows] for column in self._columns()), self.names]
        return Sightings(*parts)

    @classmethod
    def concatenate(cls, parts: Sequence["Sightings"]) -> "Sightings":
        joined: list[Any] = [
            *map(np.concatenate, zip(*map(cls._columns, parts), strict=True)),
            parts[0].names,
        ]
        return cls(*joined)

    @classmethod
    def of_reports(
        cls, plan: Plan, traces: Sequence[bytes | bytearray], offsets: Indices, serials: Indices
    ) -> "Sightings":
        """The sightings of reports and corrections, from their events' traces.

        `serials` count each event's reports and corrections, which take turns, from 1.
        """
        names, absent = plan.names, _absent(plan).tolist()
        rows = [list(map(dict(struct.iter_unpack("<IQ", trace)).get, names, absent)) for trace in traces]
        return cls(
            np.where(serials % 2, REPORT, CORRECTION).astype(np.int8),
            *_split(plan, np.array(rows, np.uint64).reshape(-1, len(names))),
            offsets * _SERIALS + serials % _SERIALS,
            np.full(len(traces), np.nan),
            names,
        )

    def contents(self) -> Hashes:
        """The bits of the times, entities and values, with a column for each of `Plan.names`."""
        return np.column_stack([self.times.view(np.uint64), self.entities, self.values.view(np.uint64)])

    def traces(self, plan: Plan) -> list[bytes]:
        """Each sighting as bytes that name their contents, so that another config can read them."""
        names = plan.names[: 1 + len(plan.kinds) + plan.first_place]  # A report needs no place.
        entries = np.empty((len(self), len(names)), _ENTRY)
        entries["name"], entries["content"] = names, self.contents()[:, : len(names)]
        traces: list[bytes] = entries.reshape(-1).view(f"V{len(names) * _ENTRY.itemsize}").tolist()
        return traces


def entities_in(traces: Sequence[bytes | bytearray]) -> tuple[Indices, Hashes]:
    """Hashes that include every entity and pair member in the traces, each with its trace's index."""
    contents = np.frombuffer(b"".join(traces), _ENTRY)["content"]
    rows = np.arange(len(traces)).repeat([len(trace) // _ENTRY.itemsize for trace in traces])
    return np.append(rows, rows[:-1]), np.append(contents, contents[:-1] ^ contents[1:])


def split(plan: Plan, names: list[int], contents: Hashes) -> tuple[Floats, Hashes, Floats]:
    """Times, entities and values, from contents that may have been made under another config."""
    own = np.tile(_absent(plan), (len(contents), 1))
    for column, name in enumerate(plan.names):
        if name in names:
            own[:, column] = contents[:, names.index(name)]
    return _split(plan, own)


def _split(plan: Plan, contents: Hashes) -> tuple[Floats, Hashes, Floats]:
    numbers, end = contents.view(np.float64), 1 + len(plan.kinds)
    return numbers[:, 0], contents[:, 1:end], numbers[:, end:]


def _absent(plan: Plan) -> Hashes:
    absent = np.full(len(plan.names), np.nan)
    absent[: 1 + len(plan.kinds)] = 0
    return absent.view(np.uint64)
