"""A replay's figures as plain data, and as a table for the terminal."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamcost.config.duration import Duration
from streamcost.engine import Outputs
from streamcost.engine.lateness import WAIT_TOO_SHORT, DelayStatus
from streamcost.engine.ledger import OURS, Account
from streamcost.engine.status import Status
from streamcost.escaping import printable
from streamcost.events.records import DeadLetter

Summary = dict[str, Any]

_EVENTS_PER_REPEATED_ID = 10
"""More than one repeated label for this many events suggests that event.id is not unique."""
_PLAIN_FROM, _WHOLE_FROM, _PLAIN_BELOW = 0.1, 1_000, 1e15
"""An amount is shown with cents, then without, and outside that range with two significant digits."""


@dataclass
class Findings:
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


class PolicyRow(NamedTuple):
    """One row of the table that compares policies."""

    kind: Literal["ours", "baseline", "voter"]
    name: str
    cells: tuple[str, ...]
    """Spent, saved, savings, flags, precision and recall."""


def summarize(status: Status, findings: Findings) -> Summary:
    """A replay's figures as plain data. The keys are public; docs/commands.md lists them."""
    booked, distinct = map(sum, zip(*status.coverage.values(), strict=True))
    return {
        "events": status.events,
        "flagged": status.flags,
        "audited": status.audits,
        **_figures(status.ours),
        "voters": {name: _figures(account) for name, account in status.voters.items() if account.flags},
        "baselines": {name: _figures(account) for name, account in status.baselines.items()},
        "typical_costs": _typical_costs(status),
        "label_delay": findings.label_delay,
        "report_delays": status.delays and _report_delays(status.delays),
        "unlabelled_share": 1 - booked / distinct if distinct else None,
        "label_coverage": {name: seen / of if of else None for name, (seen, of) in status.coverage.items()},
        **status.tally,
        "labels_waiting": status.labels_waiting,
        "lessons": sum(status.lessons),
        "drifts": status.drifts,
        "out_of_order": status.out_of_order,
        "dead_letters": status.dead_letters,
        "resumed": findings.resumed,
        "notes": findings.notes + _notes(status, findings),
        "warnings": _warnings(status, findings),
    }


def show(summary: Summary, console: Console) -> None:
    def say(line: str, style: str = "") -> None:
        console.print(Text(printable(line), style), soft_wrap=not console.is_terminal)

    say(headline(summary), "bold")
    if labelled(summary):
        console.print(money_table(summary))
    say(f"{summary['events']:,} events, {summary['flagged']:,} flagged, {summary['lessons']:,} learned from.")
    unlabelled = percent(summary["unlabelled_share"])
    say(f"Labels arrived {summary['label_delay']}; {unlabelled} of events have none yet.")
    for line in filter(None, (report_delays(summary), typical_costs(summary))):
        say(line)
    for note in summary["notes"]:
        say(f"Note: {note}")
    for warning in summary["warnings"]:
        say(f"Warning: {warning}", "yellow")


def headline(summary: Summary) -> str:
    if not labelled(summary):
        return "No event has a label yet, so there is nothing to cost."
    verb = "Saved" if summary["saved"] >= 0 else "Lost"
    share = "" if summary["savings"] is None else f" ({percent(abs(summary['savings']))})"
    return f"{verb} {money(abs(summary['saved']))}{share} against {rival(summary)} flagging."


def labelled(summary: Summary) -> int:
    """The number of labelled events in the ledger."""
    outcomes = ("true_positives", "false_positives", "false_negatives", "true_negatives")
    return round(math.fsum(summary[outcome] for outcome in outcomes))


def rival(summary: Summary) -> str:
    """The cheaper of "never" and "always" flagging, which savings are measured against."""
    return "never" if summary["never"] <= summary["always"] else "always"


def distinct_voters(summary: Summary) -> Summary:
    """The voters' figures, without the blend's if they only repeat streamcost's own."""
    voters = summary["voters"].items()
    return {name: own for name, own in voters if name != "blend" or own["spent"] != summary["spent"]}


def report_delays(summary: Summary) -> str | None:
    if not (delays := summary["report_delays"]) or not delays["p99"]:
        return None
    median, p90, p99 = (Duration.rounded_up(delays[key]) for key in ("median", "p90", "p99"))
    return (
        f"Half of the reports came within {median}, 90% within {p90} and 99% within {p99}; "
        f"the wait is too short for {percent(delays['late_share'])}."
    )


def typical_costs(summary: Summary) -> str | None:
    if not (costs := summary["typical_costs"]):
        return None
    miss, false_alarm, odds = (
        money(costs["miss"]),
        money(costs["false_alarm"]),
        costs["break_even_probability"],
    )
    line = f"Typically a miss costs {miss} more than a catch, a false alarm {false_alarm}"
    return f"{line}." if odds is None else f"{line}: flagging pays above a probability of {odds:.3g}."


def policy_rows(summary: Summary) -> Iterator[PolicyRow]:
    def cells(figures: Summary) -> tuple[str, ...]:
        savings, precision, recall = (percent(figures[key]) for key in ("savings", "precision", "recall"))
        flags = f"{figures['true_positives'] + figures['false_positives']:,.0f}"
        return money(figures["spent"]), money(figures["saved"]), savings, flags, precision, recall

    yield PolicyRow("ours", OURS, cells(summary))
    for name, figures in summary["baselines"].items():
        yield PolicyRow("baseline", name, cells(figures))
    for name in ("never", "always"):
        yield PolicyRow("baseline", f"{name} flag", (money(summary[name]), *[""] * 5))
    for name, figures in distinct_voters(summary).items():
        yield PolicyRow("voter", f"{name} alone", cells(figures))


def money_table(summary: Summary) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("policy")
    for heading in ("spent", "saved", "savings", "flags", "precision", "recall"):
        table.add_column(heading, justify="right", no_wrap=True)
    styles = {"ours": "bold", "baseline": "", "voter": "dim"}
    for kind, rows in itertools.groupby(policy_rows(summary), lambda row: row.kind):
        if kind == "voter":
            table.add_section()
        for row in rows:
            table.add_row(Text(printable(row.name)), *row.cells, style=styles[kind])
    return table


def money(amount: float) -> str:
    """Format an amount with as many digits as suit its size.

    >>> [money(amount) for amount in (-1234.5, 12.5, 12, 0.004, 0, 3e30)]
    ['-1,234', '12.50', '12', '0.004', '0', '3e+30']
    """
    if not _PLAIN_FROM <= abs(amount) < _PLAIN_BELOW:
        return f"{amount:.2g}"
    return f"{amount:,.0f}" if abs(amount) >= _WHOLE_FROM else f"{amount:.2f}".removesuffix(".00")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:,.1%}"


def _figures(account: Account) -> Summary:
    shares = {"savings": account.savings, "precision": account.precision, "recall": account.recall}
    return asdict(account) | {"saved": account.saved} | shares


def _report_delays(delays: DelayStatus) -> Summary:
    seconds = {"median": delays.within(50), "p90": delays.within(90), "p99": delays.within(99)}
    return {"reports": delays.reports, **seconds, "late_share": delays.late_share}


def _typical_costs(status: Status) -> Summary | None:
    false_alarm, miss = status.typical_importances
    if math.isnan(miss):
        return None
    break_even = false_alarm / (false_alarm + miss) if miss > 0 and false_alarm >= 0 else None
    return {"miss": miss, "false_alarm": false_alarm, "break_even_probability": break_even}


def _notes(status: Status, findings: Findings) -> list[str]:
    counted = {
        "events came twice and were learned once": status.tally["duplicate_events"],
        "labels came twice and were learned once": status.tally["duplicate_labels"],
        "labels reversed an earlier one": status.tally["reversed_labels"],
        "labels met no waiting event": status.tally["unmatched_labels"] + status.labels_waiting,
    }
    notes = [f"{count:,} {what}" for what, count in counted.items() if count]
    return notes + ["the figures include everything that this state has seen"] * findings.resumed


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _warnings(status: Status, findings: Findings) -> list[str]:
    # The share that the engine warned of on the way gives way to the final one.
    warnings = [warning for warning in findings.warnings if not warning.startswith(WAIT_TOO_SHORT)]
    if status.delays and status.delays.warning:
        warnings.append(status.delays.warning)
    warnings += [
        f"{_counted(status.dead_letters[reason], 'dead letter')} for {reason}, "
        f"the first at {letter.source}: {letter.detail}"
        for reason, letter in findings.examples.items()
    ]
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
