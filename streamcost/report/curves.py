"""The data series of the report's charts, computed from a replay's totals."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from streamcost.engine.ledger.ledger import OURS
from streamcost.events.features import Floats, Indices
from streamcost.report.bins import Bins, Columns, grouped
from streamcost.report.timeline import Timeline

_NOTHING = 1e-6
"""A smaller sum counts as 0: it is the rounding error of events that were booked and then withdrawn."""
_POSITIVES_PER_PERIOD = 40
_MIN_PERIODS, _MAX_PERIODS = 4, 24
_VARIANCE_PER_GROUP = 6
"""The binomial variance of the count of positives that a calibration group should hold."""
_MIN_GROUPS, _MAX_GROUPS = 3, 10

Rival = Collection[int]
"""The fixed answer that savings are against, as the keys of the tags that it flags. The single flag is 0."""


class Ranking(NamedTuple):
    """Cumulative flags, money saved and recall, if events were flagged in order of expected saving."""

    flags: Floats
    saved: Floats
    recall: Floats

    def up_to(self, flags: float) -> "Ranking":
        end = np.searchsorted(self.flags, flags) + 1
        return Ranking(self.flags[:end], self.saved[:end], self.recall[:end])


def saved_over_time(timeline: Timeline, policy: str, rival: Rival) -> Floats:
    """A policy's cumulative saving at each edge of the timeline, against the fixed answer."""
    return np.append(0, np.cumsum(timeline.sums[f"gain of {policy}"] - _gains_of(rival, timeline)))


def _gains_of(rival: Rival, timeline: Timeline) -> Floats:
    """What the fixed answer gains over passing in each bin. Of several actions it takes the best."""
    gains = np.zeros(len(timeline.edges) - 1)
    for tag in rival:
        own = (sums for name, sums in timeline.sums.items() if name.startswith(f"always {tag} "))
        gains += max(own, key=np.sum)
    return gains


def periods(timeline: Timeline) -> tuple[Indices, Columns]:
    """Group the timeline into periods of equally many events; fewer with few positives, to limit noise."""
    count = int(np.clip(timeline.sums["positives"].sum() / _POSITIVES_PER_PERIOD, _MIN_PERIODS, _MAX_PERIODS))
    return grouped(timeline.sums, timeline.sums["events"], count)


def ranking(by_saving: Bins, timeline: Timeline, rival: Rival) -> Ranking | None:
    """Rank the events by expected saving. Those scored before the model was ready count as not flagged."""
    positives = timeline.sums["positives"].sum()
    if not len(by_saving.starts) or positives < _NOTHING:
        return None
    best_first = (by_saving.sums[name][::-1] for name in ("events", "positives", "gain"))
    flags, caught, gain = (np.append(0, np.cumsum(values)) for values in best_first)
    return Ranking(flags, gain - _gains_of(rival, timeline).sum(), caught / positives)


def calibration(by_probability: Bins) -> tuple[Floats, Floats] | None:
    """The reliability curve: mean probability and share of positives, in groups of about equal variance."""
    sums = by_probability.sums
    if not sums or sums["expected"].sum() < _NOTHING:
        return None
    variances = sums["expected"] * (1 - np.nan_to_num(ratio(sums["expected"], sums["events"])))
    count = int(np.clip(variances.sum() / _VARIANCE_PER_GROUP, _MIN_GROUPS, _MAX_GROUPS))
    _, groups = grouped(sums, variances, count)
    used = groups["events"] > _NOTHING
    events = groups["events"][used]
    return groups["expected"][used] / events, groups["positives"][used] / events


def ratio(part: Floats, whole: Floats) -> Floats:
    """`part / whole`, or NaN, which is drawn as a gap, where `whole` is 0."""
    return part / np.where(whole > _NOTHING, whole, np.nan)


class Steady(NamedTuple):
    """A replay's savings and count of events after the warm-up."""

    saved: float
    savings: float | None
    events: float


def steady(timeline: Timeline, tags: Collection[int]) -> Steady:
    """The figures against the fixed answer that is cheapest after the warm-up. `tags` are as in a Rival."""
    timeline = timeline.after_warm_up()
    always = sum(max(0.0, float(_gains_of([tag], timeline).sum())) for tag in tags)
    gain, never, events = (
        float(timeline.sums[name].sum()) for name in (f"gain of {OURS}", "never", "events")
    )
    return Steady(
        gain - always, (gain - always) / (never - always) if never - always > _NOTHING else None, events
    )
