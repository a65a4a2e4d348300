"""Compares two replays of one file, event by event, at the same labels and the same prices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from streamcost.engine.ledger.estimate import CONFIDENCE, Estimate
from streamcost.events.features import Floats, Indices, Mask
from streamcost.replay.decisions import DecisionLog
from streamcost.replay.pricing import price_classes, price_flags
from streamcost.report.bins import Bins
from streamcost.report.scope import Groups, splits_of
from streamcost.report.summary import Summary
from streamcost.report.timeline import Timeline, timeline_of

_BLOCK_COUNTS = (8, 32, 128)
_GROUPS_COMPARED = 1_000


def paired_interval(gains: Floats) -> Estimate:
    """The sum of gains in the stream's order, with a confidence interval by the method of batch means.

    Fraud comes in runs, and a model that has taken a wrong turn stays wrong for a while. So events are not
    independent, but long blocks of them nearly are. The length of a run is not known, so the widest of the
    intervals from several lengths is taken.
    """
    total, margin = float(gains.sum()), abs(float(gains[0])) if len(gains) == 1 else 0.0
    for count in {min(count, len(gains)) for count in _BLOCK_COUNTS} - {0, 1}:
        sums = np.add.reduceat(gains, np.arange(count) * len(gains) // count)
        margin = max(
            margin, float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * math.sqrt(count * sums.var(ddof=1))
        )
    return Estimate(total, total - margin, total + margin)


class Comparison:
    """The difference in cost between two replays, on the events, or their tags, that both have costed."""

    def __init__(self, a: DecisionLog, b: DecisionLog, start: float | None, end: float | None) -> None:
        first, second = (_within(log.rows(), start, end) for log in (a, b))
        _, of_a, of_b = np.intersect1d(first["question"], second["question"], return_indices=True)
        self.left_out = len(first) + len(second) - 2 * len(of_a)
        """How many events, or tags of events, only one of the two has costed."""
        first, second = first[of_a], second[of_b]
        # A report that came too late for the shorter wait is true all the same.
        labels = np.where(second["heard"] > first["heard"], second["label"], first["label"])
        self._has_classes = a.config.classes is not None
        price = price_classes if self._has_classes else price_flags
        known, spent, self._rival_cost, self.is_repriced = price(a, b, (first, second), labels)
        self._sides, self._labels = (first[known], second[known]), labels[known]

        # An event's tags are no independent trials, so they are summed.
        self._offsets, firsts, events = np.unique(
            first["offset"][known], return_index=True, return_inverse=True
        )
        self._times = first["time"][known][firsts]
        self._spent = [np.bincount(events, each[known], len(firsts)) for each in spent]
        self._gains: Floats = np.subtract(*self._spent, dtype=float)

    def summary(self, names: list[str], groups: Sequence[Groups]) -> Summary:
        """The comparison as plain data. docs/reference/commands.md lists the keys."""
        difference = paired_interval(self._gains) if len(self._gains) else None
        winner = difference and ("b" if difference.low > 0 else "a" if difference.high < 0 else None)
        return {
            "difference": difference and difference._asdict(),
            "winner": winner,
            "events": len(self._gains),
            "positives": None if self._has_classes else int((self._labels == 1).sum()),
            **{side: {"config": names[index]} | self._figures(index) for index, side in enumerate("ab")},
            **splits_of([{"field": each.field, "groups": self._by(each)} for each in groups]),
        }

    def timeline(self) -> Timeline | None:
        if len(self._gains) < 2:
            return None
        timed, bins = not np.isnan(self._times).any() and bool(np.ptp(self._times) > 1), Bins(width=1)
        bins.add(self._times if timed else self._offsets.astype(float), {"difference": self._gains})
        return timeline_of(bins, timed=timed)

    def _figures(self, side: int) -> Summary:
        spent, rows, positive = float(self._spent[side].sum()), self._sides[side], self._labels == 1
        flagged = rows["action"] > 0
        figures = {
            "spent": spent,
            "saved": self._rival_cost - spent,
            "savings": 1 - spent / self._rival_cost if self._rival_cost > 0 else None,
            "flagged": int(flagged.sum()),
        }
        if self._has_classes:
            return figures | {"accuracy": _share(rows["chosen"] == self._labels)}
        return figures | {"precision": _share(positive[flagged]), "recall": _share(flagged[positive])}

    def _by(self, groups: Groups) -> dict[str, Any]:
        """The largest groups, the one with the most events first."""
        groups.check()
        numbers: Indices = groups.of(self._offsets)
        members = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
        named = sorted(zip(groups.names, members, strict=False), key=lambda pair: -len(pair[1]))
        return {
            name: {
                "events": len(rows),
                "a_spent": float(self._spent[0][rows].sum()),
                "b_spent": float(self._spent[1][rows].sum()),
                "difference": paired_interval(self._gains[rows])._asdict(),
            }
            for name, rows in named[:_GROUPS_COMPARED]
            if len(rows)
        }


def _within(rows: NDArray[Any], start: float | None, end: float | None) -> NDArray[Any]:
    rows = rows if start is None else rows[rows["time"] >= start]
    return rows if end is None else rows[rows["time"] < end]


def _share(which: Mask) -> float | None:
    return float(which.mean()) if len(which) else None
