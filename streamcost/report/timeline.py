"""What the report needs to know of a replay, added up as it goes."""

import collections
from dataclasses import dataclass

import numpy as np

from streamcost.engine import Engine, Outputs
from streamcost.engine.ledger import costs_of
from streamcost.engine.status import Status
from streamcost.engine.waiting import Facts
from streamcost.events.features import Floats
from streamcost.report.bins import Bins, Columns
from streamcost.report.causes import Causes

_LATEST_DRIFTS = 200
_FAR_OUT = 20
"""In interquartile ranges. A time beyond that is a slip, such as the year 2999, and is drawn at the edge."""


@dataclass(frozen=True)
class Timeline:
    edges: Floats
    """Where the first bin begins, then where each ends: in epoch seconds if `timed`, else in records."""
    timed: bool
    sums: Columns
    drifts: list[Floats]
    """The stretches in which a drift was noticed."""


class ReplayTotals:
    """Labelled events by time, by expected saving and by probability. A gain is over never flagging."""

    def __init__(self) -> None:
        self.causes = Causes()
        self.by_saving = Bins(width=2**-10)
        self.by_probability = Bins(width=2**-10)
        self._by_time, self._by_count = Bins(width=1), Bins(width=1)
        self._timed = True
        self._drifts: collections.deque[dict[str, Floats]] = collections.deque(maxlen=_LATEST_DRIFTS)
        self._drifts_seen: int | None = None

    def observe(self, outputs: Outputs, engine: Engine) -> None:
        self.causes.count(outputs.predictions)
        status = engine.status()
        if self._drifts_seen is None:
            resumed = status.events > len(outputs.predictions)
            self._drifts_seen = status.drifts if resumed else 0
        if not outputs.booked:
            return
        facts = np.concatenate(outputs.booked)
        self._book(facts, _policy_bits(status, engine.ledger.policies))
        if status.drifts > self._drifts_seen:
            self._drifts.append({axis: np.percentile(facts[axis], [1, 99]) for axis in ("time", "count")})
            self._drifts_seen = status.drifts

    def timeline(self) -> Timeline | None:
        """By the events' own times where all have one, and otherwise by the order of the records."""
        if not len(self._by_count.starts):
            return None
        timed = self._timed and len(self._by_time.starts) > 1
        bins = self._by_time if timed else self._by_count
        low, high = np.percentile(bins.starts, [25, 75])
        near = bins.starts[abs(bins.starts - (low + high) / 2) <= _FAR_OUT * (high - low)]
        edges = np.append(near[0], bins.starts.clip(near[0], near[-1]) + bins.width)
        return Timeline(
            edges, timed, bins.sums, [drift["time" if timed else "count"] for drift in self._drifts]
        )

    def _book(self, facts: Facts, policies: dict[str, int]) -> None:
        weight, positive, flagged = facts["weight"], facts["label"] == 1, facts["flags"] & 1 != 0
        to_pass, to_flag = costs_of(positive, facts["costs"])
        gain = weight * (to_pass - to_flag)
        ready = ~np.isnan(facts["probability"])
        probability = np.nan_to_num(facts["probability"])
        sums = {
            "events": weight,
            "positives": weight * positive,
            "gain": gain,
            "expected": weight * probability,
        }

        over_time = sums | {
            "ready": weight * ready,
            "flags": weight * flagged,
            "caught": weight * (flagged & positive),
        }
        over_time |= {f"gain of {name}": gain * (facts["flags"] & bit != 0) for name, bit in policies.items()}
        self._by_count.add(facts["count"].astype(float), over_time)
        self._timed &= not np.isnan(facts["time"]).any()
        if self._timed:
            self._by_time.add(facts["time"], over_time)

        scored = {name: values[ready] for name, values in sums.items()}
        self.by_saving.add(np.arcsinh(1_000 * facts["saving"][ready]), scored)
        self.by_probability.add(probability[ready], scored)


def _policy_bits(status: Status, known: list[str]) -> dict[str, int]:
    """A policy that the ledger has not met yet has flagged nothing."""
    names = (known[0], *status.baselines, *status.voters)
    return {name: 1 << known.index(name) if name in known else 0 for name in names}
