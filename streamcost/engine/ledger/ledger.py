"""The ledger: what each decision policy cost, or would have cost, on the same labelled events."""

import copy
from collections.abc import Iterable

import numpy as np

from streamcost.config.conflicts import WITHOUT_RULES
from streamcost.config.settings import FLAG, PASS
from streamcost.engine.labels.scored import NO_COHORT
from streamcost.engine.ledger.elsewhere import Elsewhere
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.estimate import as_seen_live
from streamcost.engine.ledger.outlook import TrackRecord, track_of
from streamcost.engine.ledger.totals import MAX_POLICIES, Totals
from streamcost.errors import ConfigError
from streamcost.events.batch import NO_LABEL
from streamcost.events.features import Floats, Indices
from streamcost.model.saved import Saved, Snapshot

OURS = "streamcost"
"""The policy of the decisions that were really made. Part of the state format."""


class Names:
    """A registry that numbers names. A number never changes, since waiting events refer to it."""

    def __init__(self, key: str, first: list[str], most: int) -> None:
        self._key, self._most, self.names = key, most, first

    def numbers(self, names: Iterable[str]) -> Indices:
        """Return the number of each name. A new name gets the next one."""
        numbers = []
        for name in names:
            if name not in self.names:
                if len(self.names) == self._most:
                    raise ConfigError(
                        f"{self._key}: one state can know {self._most} names; reuse an earlier one"
                    )
                self.names.append(name)
            numbers.append(self.names.index(name))
        return np.array(numbers, np.int64)

    def find(self, name: str) -> int | None:
        return self.names.index(name) if name in self.names else None

    def snapshot(self) -> list[str]:
        return self.names

    def restore(self, state: list[str]) -> None:
        self.names = list(state)


class Ledger(Saved):
    """Totals for each policy (streamcost's own, each voter, each baseline), each action and each rule.

    `live` uses no label of a blocked event. A backtest has those too, and keeps the truth in `hindsight`.
    """

    SAVED = ("policies", "actions", "rules", "live", "elsewhere", "reports", "variances", "track")

    def __init__(self, *, with_hindsight: bool = False) -> None:
        self.policies = Names("baselines", [OURS], MAX_POLICIES)
        self.actions = Names("actions", [PASS, FLAG], 2**8)
        self.rules = Names("rules", [""], 2**16)
        """The rules' numbers. Number 0 stands for no rule."""
        self.live = Totals()
        self.hindsight = Totals() if with_hindsight else None
        self.blocked = np.zeros(3)
        """A backtest's count of booked blocked events, and of their positives as expected and as found."""
        self.elsewhere = Elsewhere()
        self.reports = Totals()
        """The change that reports made to the totals, against silence. Late reports are estimated from it."""
        self.variances = np.zeros(3)
        """Variances of our savings: from dropped events, as seen and as expected, and from `reports`."""
        self.track = np.zeros(len(TrackRecord._fields))

    def book(self, entries: Entries) -> None:
        scored, policies = entries.scored, len(self.policies.names)
        without_rules = self.policies.find(WITHOUT_RULES) or 0
        for part in as_seen_live(entries):
            self.live.add(part, policies, without_rules)
        if (at_risk := scored["let_through_rate"] > 0).any():
            self.live.add_uncertainty(entries.take(at_risk & ~scored["unmeasured"]), without_rules)
        if not scored["came_labelled"].all():
            self._book_uncertainty(entries, policies, without_rules)
        if self.hindsight:
            self.hindsight.add(entries, policies, without_rules)
            blocked = scored[scored["blocked"]]
            counts = np.ones(len(blocked)), np.nan_to_num(blocked["probability"]), blocked["label"]
            self.blocked += np.array(counts) @ entries.weights[scored["blocked"]]

    def estimate(self, entries: Entries, chances: Floats) -> None:
        """Book the expectation of events that another system blocked. `chances` come `with_bounds`."""
        known = ~np.isnan(entries.costs.sum(axis=(1, 2)))
        without_rules = self.policies.find(WITHOUT_RULES) or 0
        if known.any():
            self.elsewhere.book(entries.take(known), chances[known], len(self.policies.names), without_rules)

    def subtract(self, earlier: "Ledger") -> None:
        """Keep only what has been booked since an earlier state of this ledger."""
        self.live, self.reports = self.live.plus(earlier.live, -1), self.reports.plus(earlier.reports, -1)
        self.variances, self.track = self.variances - earlier.variances, self.track - earlier.track
        self.elsewhere.subtract(earlier.elsewhere)

    def _book_uncertainty(self, entries: Entries, policies: int, without_rules: int) -> None:
        """Update the track record, the variances, and the totals of what reports have changed."""
        entries = entries if self.hindsight else entries.take(~entries.scored["blocked"])
        scored, signs = entries.scored, np.sign(entries.weights)
        saved, rates = entries.cost_of_passing - entries.spent_by(0), scored["stub_rate"].astype(float)
        self.track += track_of(scored, saved, signs)
        if (rates < 1).any():
            gains, chances = scored["gains"][:, 0].astype(float), np.nan_to_num(scored["probability"])
            expected = (1 - chances) * gains[:, 0] ** 2 + chances * gains[:, 1] ** 2
            self.variances[:2] += np.array([saved**2, expected]) @ (signs * (1 - rates) / rates**2)
        if len(reports := reports_among(entries)):
            change = against_silence(reports)
            for part in [change] if self.hindsight else as_seen_live(change):
                self.reports.add(part, policies, without_rules)
            stakes = reports.scored["gains"][:, 0].astype(float) @ (-1, 1)
            self.variances[2] += reports.weights @ stakes**2

    def snapshot(self) -> Snapshot:
        hindsight = self.hindsight and self.hindsight.snapshot() | {"blocked": self.blocked}
        return super().snapshot() | {"hindsight": hindsight}

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        if self.hindsight and (saved := state["hindsight"]):
            self.hindsight.restore(saved)
            self.blocked = saved["blocked"]
        elif self.hindsight:
            self.hindsight = copy.deepcopy(self.live)


def reports_among(entries: Entries) -> Entries:
    """The entries that a report made positive, and that silence would have made negative."""
    scored = entries.scored
    is_report = (scored["label"] == 1) & (scored["cohort"] != NO_COHORT) & (scored["verdict"] == NO_LABEL)
    return entries.take(is_report & ~scored["came_labelled"])


def against_silence(reports: Entries) -> Entries:
    """Entries that book these reports, and take out the 0s that would have been booked without them."""
    change = Entries.concatenate([reports, reports.withdrawn()])
    change.scored["label"][len(reports) :] = 0
    return change
