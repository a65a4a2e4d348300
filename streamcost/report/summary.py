"""A replay's figures as plain data."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from streamcost.engine import Outputs
from streamcost.engine.ledger.accounts import SUMS, Account
from streamcost.engine.ledger.money import Money
from streamcost.events.records import DeadLetter
from streamcost.monitor.episodes import TAKEN_AS_NORMAL
from streamcost.monitor.lateness import WAIT_TOO_SHORT, DelayStatus
from streamcost.monitor.status import Status

Summary = dict[str, Any]

_FIGURES = (*SUMS, "reference", "saved")
NO_DELAY = "where they stand in the file, with no delay added"
_EVENTS_PER_REPEATED_ID = 10
"""More than one repeated label for this many events suggests that event.id is not unique."""


@dataclass
class RunRemarks:
    """The parts of a summary that the engine's status lacks: assumptions, notes and warnings."""

    label_delay: str
    """When labels were taken to arrive, in words."""
    resumed: bool
    """Whether the figures include what the state held before."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    examples: dict[str, DeadLetter] = field(default_factory=dict)
    """The first dead letter of each reason."""

    def add(self, outputs: Outputs) -> None:
        self.warnings += outputs.warnings
        for letter in outputs.dead_letters:
            self.examples.setdefault(letter.reason, letter)


def summarize(status: Status, run_remarks: RunRemarks) -> Summary:
    """A replay's figures as plain data. The keys are public; docs/reference/commands.md lists them."""
    booked, distinct = map(sum, zip(*status.coverage.values(), strict=True))
    return {
        "events": status.events,
        "flagged": status.flags,
        "audited": status.audits,
        "asked": status.asks,
        "actions": status.money.classes.decided if status.money.classes else status.actions,
        "rules": status.rules,
        "basis": status.money.basis,
        "currency": status.money.currency,
        **_money(status.money),
        **_questions(status.money),
        **_estimates(status),
        "typical_costs": _typical_costs(status),
        "label_delay": run_remarks.label_delay,
        "labels_at_once": run_remarks.label_delay == NO_DELAY
        and status.event_time is not None
        and not status.label_age,
        "report_delays": status.delays and _report_delays(status.delays),
        "unlabelled_share": 1 - booked / distinct if distinct else None,
        "label_coverage": {name: seen / of if of else None for name, (seen, of) in status.coverage.items()},
        **status.tally,
        "labels_waiting": status.labels_waiting,
        "lessons": sum(status.lessons) + status.pending_lessons,
        "drifts": status.drifts,
        "out_of_order": status.out_of_order,
        "dead_letters": status.dead_letters,
        "resumed": run_remarks.resumed,
        "notes": run_remarks.notes + _notes(status, run_remarks),
        "warnings": _warnings(status, run_remarks),
        "findings": [asdict(finding) for finding in status.findings],
    }


def _money(money: Money) -> Summary:
    if money.basis == "unknown":
        return dict.fromkeys(figures_of(money.ours)) | {
            key: {} for key in ("voters", "baselines", "by_action", "by_rule")
        }
    return figures_of(money.ours) | {
        "voters": {name: figures_of(account) for name, account in money.voters.items() if account.flags},
        "baselines": {name: figures_of(account) for name, account in money.baselines.items()},
        "by_action": {name: asdict(account) for name, account in money.actions.items()},
        "by_rule": {
            name: account and asdict(account) | {"saved": account.saved._asdict()}
            for name, account in money.rules.items()
        },
    }


def _questions(money: Money) -> Summary:
    """The figures of each tag, or of the classes."""
    if money.tags:
        unknown = dict.fromkeys(figures_of(money.ours))
        return {
            "tags": {
                name: unknown if own.basis == "unknown" else figures_of(own.ours)
                for name, own in money.tags.items()
            }
        }
    if not (classes := money.classes) or money.basis == "unknown":
        return {"classes": None} if classes else {}
    right = sum(account.right for account in classes.classes.values())
    figures = {
        "events": classes.events,
        "cost_per_event": classes.spent / classes.events if classes.events else None,
        "accuracy": right / classes.events if classes.events else None,
        "fixed_action": classes.fixed_action,
        "by_class": {name: asdict(account) for name, account in classes.classes.items()},
        "confusions": list(map(asdict, classes.confusions)),
    }
    return {"classes": figures}


def _estimates(status: Status) -> Summary:
    money, figures = status.money, dict[str, Any]()
    if status.blocks:
        figures["let_through"] = status.let_through
    if status.blocks or money.estimated_saved:
        figures["estimated_saved"] = money.estimated_saved and money.estimated_saved._asdict()
    if money.estimated_recall:
        figures["estimated_recall"] = money.estimated_recall._asdict()
    if (backtest := status.backtest) and backtest.basis != "unknown":
        figures["backtest"] = figures_of(backtest.ours)
    blocked, expected = money.blocked_elsewhere, status.expected if money.basis != "unknown" else None
    return figures | {
        "unknown_because": money.obstacle,
        "late_share_allowed": money.late_share,
        "blocked_elsewhere": blocked
        and blocked._asdict() | {"estimated_saved": blocked.estimated_saved._asdict()},
        "expected_saved": expected
        and expected.saved._asdict() | {"events": expected.events, "earlier": expected.earlier._asdict()},
    }


def figures_of(account: Account) -> Summary:
    shares = {"savings": account.savings, "precision": account.precision, "recall": account.recall}
    figures = {name: getattr(account, name) for name in _FIGURES} | shares
    return figures | (
        {"estimated_saved": account.estimated_saved._asdict()} if account.estimated_saved else {}
    )


def _report_delays(delays: DelayStatus) -> Summary:
    seconds = {"median": delays.within(50), "p90": delays.within(90), "p99": delays.within(99)}
    return {"reports": delays.reports, **seconds, "late_share": delays.late_share}


def _typical_costs(status: Status) -> Summary | None:
    false_alarm, miss = status.typical_importances
    if math.isnan(miss) or status.money.classes or status.money.tags:
        return None
    break_even = false_alarm / (false_alarm + miss) if miss > 0 and false_alarm >= 0 else None
    return {"miss": miss, "false_alarm": false_alarm, "break_even_probability": break_even}


def _notes(status: Status, run_remarks: RunRemarks) -> list[str]:
    counts = {
        "events came twice and were learned once": status.tally["duplicate_events"],
        "events had no usable costs, so a rule decided them and they are in no sum of money": (
            status.tally["uncosted_events"]
        ),
        "labels came twice and were learned once": status.tally["duplicate_labels"],
        "labels reversed an earlier one": status.tally["reversed_labels"],
        "labels were taken out by an undo": status.tally["undone_labels"],
        "events were decided while nothing was let through, so a live ledger leaves them out": (
            status.unmeasured if status.money.estimated_saved else 0
        ),
        "labels met no waiting event": status.tally["unmatched_labels"] + status.labels_waiting,
    }
    notes = [f"{count:,} {what}" for what, count in counts.items() if count]
    return notes + (
        ["the figures include everything that this state has seen"] if run_remarks.resumed else []
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _warnings(status: Status, run_remarks: RunRemarks) -> list[str]:
    # A finding may last from an earlier run on the same state.
    given = dict.fromkeys(
        [*run_remarks.warnings, *(each.message for each in status.findings if not each.end)]
    )
    # The share that the engine warned of on the way gives way to the final one.
    warnings = [w for w in given if not (w.startswith(WAIT_TOO_SHORT) or w.endswith(TAKEN_AS_NORMAL))]
    if status.delays and status.delays.warning:
        warnings.append(status.delays.warning)
    warnings += [
        f"{counted(status.dead_letters[reason], 'dead letter')} for {reason}, "
        f"the first at {letter.source}: {letter.detail}"
        for reason, letter in run_remarks.examples.items()
    ]
    if status.money.lacks_blocked_outcomes:
        warnings.append(
            "the events that get blocked have hardly any labels, so the input seems to come from a stream "
            "that blocked them too. What they would have cost cannot be read from it"
        )
    if status.out_of_order:
        warnings.append(
            f"the file is not in time order: {status.out_of_order:,} events are dated before the one "
            "ahead of them. Learning from the future makes a backtest look better than it is; "
            "sort the file by time"
        )
    if (
        status.tally["duplicate_labels"] + status.tally["reversed_labels"]
        > status.events / _EVENTS_PER_REPEATED_ID
    ):
        warnings.append(
            "many ids repeat, so those rows were read as labels; is event.id unique to each event?"
        )
    return warnings
