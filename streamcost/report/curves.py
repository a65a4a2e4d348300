"""The data series of the report's charts, computed from a replay's totals."""

from typing import NamedTuple

import numpy as np

from streamcost.events.features import Floats, Indices
from streamcost.report.bins import Bins, Columns, grouped
from streamcost.report.timeline import Timeline

_NOTHING = 1e-6
"""What rounding may leave of an event that was booked and withdrawn."""


class Ranking(NamedTuple):
    """What flagging the events with the largest expected saving would have come to."""

    flags: Floats
    saved: Floats
    recall: Floats

    def up_to(self, flags: float) -> "Ranking":
        end = np.searchsorted(self.flags, flags) + 1
        return Ranking(self.flags[:end], self.saved[:end], self.recall[:end])


def saved_over_time(timeline: Timeline, policy: str, rival: str) -> Floats:
    """At each edge of the timeline, against "never" or "always" flagging."""
    gains = timeline.sums[f"gain of {policy}"] - (timeline.sums["gain"] if rival == "always" else 0)
    return np.append(0, np.cumsum(gains))


def periods(timeline: Timeline) -> tuple[Indices, Columns]:
    """Stretches of equally many events, fewer where positives are few, since their shares are noisy."""
    count = int(np.clip(timeline.sums["positives"].sum() / 40, 4, 24))
    return grouped(timeline.sums, timeline.sums["events"], count)


def ranking(by_saving: Bins, timeline: Timeline, rival: str) -> Ranking | None:
    """Events that came before the model was ready have no rank, and count as let pass."""
    positives = timeline.sums["positives"].sum()
    if not len(by_saving.starts) or positives < _NOTHING:
        return None
    best_first = (by_saving.sums[name][::-1] for name in ("events", "positives", "gain"))
    flags, caught, gain = (np.append(0, np.cumsum(values)) for values in best_first)
    return Ranking(
        flags, gain - (timeline.sums["gain"].sum() if rival == "always" else 0), caught / positives
    )


def calibration(by_probability: Bins) -> tuple[Floats, Floats] | None:
    """Mean probabilities and the shares of positives, in groups that are about equally certain."""
    sums = by_probability.sums
    if not sums or sums["expected"].sum() < _NOTHING:
        return None
    variances = sums["expected"] * (1 - np.nan_to_num(ratio(sums["expected"], sums["events"])))
    _, groups = grouped(sums, variances, int(np.clip(variances.sum() / 6, 3, 10)))
    used = groups["events"] > _NOTHING
    return groups["expected"][used] / groups["events"][used], groups["positives"][used] / groups["events"][
        used
    ]


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN, which is drawn as a gap, where there is no whole."""
    return part / np.where(whole > _NOTHING, whole, np.nan)
