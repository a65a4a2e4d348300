"""The engine's state as plain numbers, for metrics, summaries and reports."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamcost.config import Config
from streamcost.engine.counters import Counters
from streamcost.engine.engine import Engine
from streamcost.engine.labels.horizons import completeness
from streamcost.engine.labels.scored import LIVE
from streamcost.engine.ledger.accounts import Account
from streamcost.engine.ledger.books import Books
from streamcost.engine.ledger.coverage import AUDITED, FLAGGED, PASSED, Coverage
from streamcost.engine.ledger.money import Money, money_of
from streamcost.engine.ledger.outlook import COLUMNS, Forecast, TrackRecord, forecast
from streamcost.engine.outputs import Finding
from streamcost.model.status import BmpmStatus, CostingStatus
from streamcost.monitor.costs import TypicalCosts
from streamcost.monitor.label_anomalies import LabelAnomalyDetector
from streamcost.monitor.lateness import DelayStatus, Lateness
from streamcost.monitor.missing_values import MissingValues
from streamcost.monitor.monitors import Monitors
from streamcost.monitor.values import ValueCheck


@dataclass(frozen=True)
class LedgerStatus:
    """The figures of one ledger. They mean what they do in `Status`."""

    money: Money
    coverage: dict[str, tuple[int, int]]


@dataclass(frozen=True)
class Status:
    """An engine's figures at one moment, for metrics, summaries and reports."""

    records: int
    events: int
    """Predictions made."""
    flags: int
    audits: int
    asks: int
    dead_letters: dict[str, int]
    probabilities: list[int]
    """How many fell into each bucket of PROBABILITY_BOUNDS; not cumulative."""
    probability_sum: float
    missing_values: int
    unusable_fields: dict[str, str]
    """Those that used to have usable values, and what they hold now: "null" or "strings"."""
    out_of_order: int
    typical_importances: list[float]
    """The median importance of a negative and of a positive, lately; NaN at first."""
    findings: list[Finding]
    """The findings that last, and the latest that have ended in this process."""

    tally: dict[str, int]
    """See `settlement.TALLIES`."""
    events_waiting: int
    stubs_waiting: int
    labels_waiting: int
    label_age: float | None
    event_time: float | None
    delays: DelayStatus | None
    sources_dried_up: int
    dissent: dict[str, tuple[float, float]]
    """By source, a recent span in which its labels disagreed with the model."""
    coverage: dict[str, tuple[int, int]]
    """For "passed", "audited" and "flagged" events: how many are in the ledger, of how many."""

    entities: int | None
    """In the history; None without one."""
    forgotten_entities: int

    money: Money
    ledgers: dict[str, LedgerStatus]
    """Those that the metrics show: its own, named "", and in a worker those that others have left."""
    backtest: Money | None
    """Live: the money of the backtests that warmed this state."""
    track_record: TrackRecord
    expected: Forecast | None
    """For the events that still wait."""
    actions: dict[str, int]
    """How many events got each."""
    rules: dict[str, int]
    """How many events each decided."""
    blocks: bool
    let_through: int
    unmeasured: int
    """Events that a live ledger leaves out, since they were decided while too little was let through."""
    budget_thresholds: dict[str, float]
    """By action."""
    budget_forgone: float | None
    recall_threshold: float | None

    lessons: list[int]
    """Applied, by label. Those of classes count as 0s."""
    pending_lessons: int
    """Handed to the trainer, and not yet in force."""
    kept_lessons: int
    """For undo."""
    z: float
    drifts: int
    blend_weights: dict[str, float]
    bmpm: BmpmStatus | None
    costing: CostingStatus | None

    @property
    def ours(self) -> Account:
        return self.money.ours


def status_of(engine: Engine, monitors: Monitors) -> Status:
    counters, task = engine.counters, engine.task
    model, delays = task.training.trained.status, monitors[Lateness].status(engine.sources.untimed_reports)
    late_share = _late_share(engine, delays)
    partitions, budgets = engine.assignment.partitions.values(), engine.assignment.budgets.by_name
    return Status(
        **decision_figures(engine.config, task.books, counters, late_share),
        ledgers=_ledgers(engine, late_share),
        backtest=_backtest(engine, late_share),
        track_record=TrackRecord(*engine.task.ledger.track.tolist()),
        expected=_expected(engine),
        records=counters.records,
        dead_letters=dict(counters.dead_letters),
        probabilities=counters.probabilities.tolist(),
        probability_sum=counters.probability_sum,
        missing_values=monitors[MissingValues].count,
        unusable_fields=dict(monitors[ValueCheck].unusable),
        out_of_order=counters.out_of_order,
        typical_importances=list(monitors[TypicalCosts].importances),
        findings=monitors.findings,
        tally=dict(counters.tally),
        events_waiting=sum(partition.join.whole_count for partition in partitions),
        stubs_waiting=sum(partition.join.room.stubs for partition in partitions),
        labels_waiting=sum(partition.join.stray_count for partition in partitions),
        label_age=None if math.isnan(counters.label_age) else counters.label_age,
        event_time=engine.now,
        delays=delays,
        sources_dried_up=len(engine.sources.dried_up()),
        dissent=monitors[LabelAnomalyDetector].spans,
        entities=len(engine.history.table) if engine.history.plan.kinds else None,
        forgotten_entities=engine.history.forgotten,
        blocks=engine.config.blocks,
        budget_thresholds={
            name: max([0.0, *(partition.budgets.by_name[name].threshold for partition in partitions)])
            for name in budgets
        },
        budget_forgone=sum(budget.forgone for budget in budgets.values()) if budgets else None,
        recall_threshold=task.recalls.threshold(),
        lessons=model.lessons,
        pending_lessons=task.training.backlog,
        kept_lessons=task.training.trained.kept,
        z=model.z,
        drifts=model.drifts,
        blend_weights=model.blend_weights,
        bmpm=model.bmpm,
        costing=model.costing,
    )


def late_share_of(engine: Engine, monitors: Monitors) -> float:
    """The share of reports that the money allows for, since they come after the wait."""
    return _late_share(engine, monitors[Lateness].status(engine.sources.untimed_reports))


def _late_share(engine: Engine, delays: DelayStatus | None) -> float:
    return delays.measured_late_share if delays and engine.config.labels.has_silent_negatives else 0.0


def decision_figures(config: Config, books: Books, counters: Counters, late_share: float) -> dict[str, Any]:
    """The fields of a status that say what was decided, and what that cost."""
    return {
        "events": counters.events,
        "flags": counters.flags,
        "audits": counters.audits,
        "asks": int(books.coverage.asks[0].sum()) // max(len(config.tags), 1),
        "coverage": _coverage(books.coverage),
        "money": money_of(config, books, late_share),
        "actions": dict.fromkeys(config.action_names, 0) | {a: n for a, n in counters.actions.items() if n},
        "rules": {rule.name: counters.rules.get(rule.name, 0) for rule in config.rules},
        "let_through": counters.let_through,
        "unmeasured": counters.unmeasured,
    }


def _ledgers(engine: Engine, late_share: float) -> dict[str, LedgerStatus]:
    """All have the basis of the engine's own. One that has been left will never see more let through."""
    own = engine.task.books
    basis, ledgers = money_of(engine.config, own, late_share).basis, {}
    for name, books in engine.assignment.reported(own).items():
        money = money_of(engine.config, books, late_share)
        ledgers[name] = LedgerStatus(replace(money, basis=basis), _coverage(books.coverage))
    return ledgers


def _backtest(engine: Engine, late_share: float) -> Money | None:
    books = engine.task.other_books if engine.task.books_number == LIVE else None
    return money_of(engine.config, books, late_share) if books else None


def _expected(engine: Engine) -> Forecast | None:
    if engine.config.classes or engine.config.tags:
        return None
    task, sources, summed = engine.task, engine.sources, np.zeros((3, COLUMNS))
    for partition in engine.assignment.partitions.values():
        come = completeness(sources, partition.horizons.times)
        summed += partition.join.outlook.summed(task.books_number, partition.now, come)
    return forecast(summed, TrackRecord(*task.ledger.track.tolist()), sources.unseen_share())


def _coverage(coverage: Coverage) -> dict[str, tuple[int, int]]:
    groups = {"passed": PASSED, "audited": AUDITED, "flagged": FLAGGED}
    return {name: (int(coverage.labelled[g].sum()), int(coverage.events[g])) for name, g in groups.items()}
