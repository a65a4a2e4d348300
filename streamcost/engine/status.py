"""The engine's state as plain numbers, for metrics, summaries and reports."""

import math
from dataclasses import dataclass

import numpy as np

from streamcost.config import Config
from streamcost.engine.checkup import Checkup
from streamcost.engine.coverage import AUDITED, FLAGGED, PASSED, Coverage
from streamcost.engine.decision import Decider
from streamcost.engine.join import Join
from streamcost.engine.ledger import OURS, Account, Ledger
from streamcost.engine.waiting import Facts
from streamcost.model.model import Model
from streamcost.model.saved import Saved
from streamcost.model.voters.bmpm import BmpmVoter
from streamcost.model.voters.costing import CostingVoter

PROBABILITY_BOUNDS = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1.0)


class Counters(Saved):
    """What can be counted without labels."""

    SAVED = ("records", "events", "flags", "audits", "dead_letters", "probabilities", "probability_sum")

    def __init__(self) -> None:
        self.records = self.events = self.flags = self.audits = 0
        self.dead_letters: dict[str, int] = {}
        self.probabilities = np.zeros(len(PROBABILITY_BOUNDS), np.int64)
        self.probability_sum = 0.0

    def count_events(self, facts: Facts) -> None:
        self.events += len(facts)
        self.flags += int(np.count_nonzero(facts["flags"] & 1))
        self.audits += int(np.count_nonzero(facts["audit"]))
        ready = facts["probability"][~np.isnan(facts["probability"])]
        buckets = np.searchsorted(PROBABILITY_BOUNDS, ready)
        self.probabilities += np.bincount(buckets, minlength=len(PROBABILITY_BOUNDS))
        self.probability_sum += float(ready.sum())


@dataclass(frozen=True)
class BmpmStatus:
    alpha: float
    beta: float
    solves: int
    failures: int
    """Solves that found no hyperplane, or could not reach beta0."""
    solve_seconds: float
    frontier: list[list[float]]
    """Alphas, then betas."""


@dataclass(frozen=True)
class CostingStatus:
    offered: float
    accepted: float
    member_ages: list[int]
    """In accepted lessons, oldest first."""


@dataclass(frozen=True)
class Status:
    records: int
    events: int
    """Predictions made."""
    flags: int
    audits: int
    dead_letters: dict[str, int]
    probabilities: list[int]
    """How many fell into each bucket of PROBABILITY_BOUNDS; not cumulative."""
    probability_sum: float
    missing_values: int
    out_of_order: int
    typical_importances: list[float]
    """The median importance of a negative and of a positive, lately; NaN at first."""

    tally: dict[str, int]
    """See `join.TALLIES`."""
    events_waiting: int
    labels_waiting: int
    label_age: float | None
    event_time: float | None
    coverage: dict[str, tuple[int, int]]
    """For "passed", "audited" and "flagged" events: how many are in the ledger, of how many."""

    ours: Account
    voters: dict[str, Account]
    """The blend and each voter, deciding alone and without a budget."""
    baselines: dict[str, Account]
    budget_threshold: float | None
    budget_forgone: float | None
    recall_threshold: float | None

    lessons: list[int]
    """Applied, by label."""
    z: float
    drifts: int
    blend_weights: dict[str, float]
    bmpm: BmpmStatus | None
    costing: CostingStatus | None


def status_of(
    config: Config,
    counters: Counters,
    model: Model,
    join: Join,
    ledger: Ledger,
    coverage: Coverage,
    decider: Decider,
    checkup: Checkup,
) -> Status:
    budget, bmpm, costing = decider.budget, model.voters.get("bmpm"), model.voters.get("costing")
    groups = {"passed": PASSED, "audited": AUDITED, "flagged": FLAGGED}
    return Status(
        records=counters.records,
        events=counters.events,
        flags=counters.flags,
        audits=counters.audits,
        dead_letters=dict(counters.dead_letters),
        probabilities=counters.probabilities.tolist(),
        probability_sum=counters.probability_sum,
        missing_values=checkup.missing_values,
        out_of_order=join.clock.out_of_order,
        typical_importances=list(checkup.typical_stakes),
        tally=dict(join.tally),
        events_waiting=join.events_waiting,
        labels_waiting=join.labels_waiting,
        label_age=None if math.isnan(join.label_age) else join.label_age,
        event_time=join.clock.now,
        coverage={
            name: (int(coverage.labelled[g].sum()), int(coverage.events[g])) for name, g in groups.items()
        },
        ours=ledger.account(OURS),
        voters={name: ledger.account(name) for name in ("blend", *model.voters)},
        baselines={name: ledger.account(name) for name in config.baselines},
        budget_threshold=max(budget.threshold, 0.0) if budget else None,
        budget_forgone=budget.forgone if budget else None,
        recall_threshold=decider.recall.threshold if decider.recall else None,
        lessons=model.balance.lessons.tolist(),
        z=model.scale.z,
        drifts=model.drifts,
        blend_weights=dict(zip(model.voters, model.blend.weights.tolist(), strict=True)),
        bmpm=_bmpm_status(bmpm) if isinstance(bmpm, BmpmVoter) else None,
        costing=_costing_status(costing) if isinstance(costing, CostingVoter) else None,
    )


def _bmpm_status(voter: BmpmVoter) -> BmpmStatus:
    frontier = voter.frontier.tolist()
    return BmpmStatus(voter.alpha, voter.beta, voter.solves, voter.failures, voter.solve_seconds, frontier)


def _costing_status(voter: CostingVoter) -> CostingStatus:
    return CostingStatus(voter.offered, voter.accepted, [sum(m.accepted) for m in voter.ensemble.members])
