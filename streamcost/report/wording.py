"""A summary in words and in rows of text, for the terminal and the report alike."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from streamcost.config.duration import Duration
from streamcost.config.settings import FLAG, PASS
from streamcost.engine.ledger import OURS
from streamcost.report.summary import Summary

_PLAIN_FROM, _WHOLE_FROM, _PLAIN_BELOW = 0.1, 1_000, 1e15
"""An amount is shown with cents, then without, and outside that range with two significant digits."""
UNKNOWN = "The money saved is unknown: the input has no outcomes of the events that get blocked."
POLICY_HEADINGS = ("policy", "spent", "saved", "savings", "flags", "precision", "recall")
ACTION_HEADINGS = ("action", "events", "costed", "positives", "spent", "saved over passing")
RULE_HEADINGS = ("rule", "events", "costed", "positives", "spent", "saved over the model")


class PolicyRow(NamedTuple):
    """One row of the table that compares policies."""

    kind: Literal["ours", "baseline", "voter"]
    name: str
    cells: tuple[str, ...]
    """Spent, saved, savings, flags, precision and recall."""


def headline(summary: Summary) -> str:
    if summary["basis"] == "unknown":
        return UNKNOWN
    if not labelled(summary):
        return "No event has a label yet, so there is nothing to cost."
    verb = "Saved" if summary["saved"] >= 0 else "Lost"
    about = "about " * (summary["basis"] == "estimate")
    share = "" if summary["savings"] is None else f" ({percent(abs(summary['savings']))})"
    amount = money(abs(summary["saved"]), summary["currency"])
    return f"{verb} {about}{amount}{share} against {rival(summary)} flagging."


def labelled(summary: Summary) -> int:
    """The number of labelled events in the ledger; 0 if its figures are unknown."""
    outcomes = ("true_positives", "false_positives", "false_negatives", "true_negatives")
    return round(math.fsum(summary[outcome] or 0 for outcome in outcomes))


def blocking(summary: Summary) -> str | None:
    """What a live stream would know of the money saved."""
    if "estimated_saved" not in summary or not labelled(summary):
        return None
    known = "Blocked events are costed by their outcomes, which the model never saw. "
    known *= summary["basis"] == "hindsight"
    if not (estimate := summary["estimated_saved"]):
        return f"{known}Live, the money saved would be unknown."
    value, low, high = (money(estimate[bound]) for bound in ("value", "low", "high"))
    return (
        f"{known}From the {summary['let_through']:,} let through, a live ledger estimates "
        f"{value} saved (95% interval: {low} to {high})."
    )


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


def action_rows(summary: Summary) -> list[tuple[str, ...]]:
    """None for the single flag, about which the policies say it all."""
    if list(summary["actions"]) == [PASS, FLAG]:
        return []
    return [
        (name, f"{summary['actions'][name]:,}", *_costed(figures), money(figures["saved"]))
        for name, figures in summary["by_action"].items()
    ]


def rule_rows(summary: Summary) -> list[tuple[str, ...]]:
    rows = []
    for name, count in summary["rules"].items():
        figures = summary["by_rule"].get(name)
        cells = (*_costed(figures), _estimate(figures["saved"])) if figures else ("", "", "", "unknown")
        rows.append((name, f"{count:,}", *cells))
    return rows


def money(amount: float, currency: str | None = None) -> str:
    """Format an amount with as many digits as suit its size.

    >>> [money(amount) for amount in (-1234.5, 12.5, 12, 0.004, 0, 3e30)]
    ['-1,234', '12.50', '12', '0.004', '0', '3e+30']
    """
    if currency:
        return f"{money(amount)} {currency}"
    if not _PLAIN_FROM <= abs(amount) < _PLAIN_BELOW:
        return f"{amount:.2g}"
    return f"{amount:,.0f}" if abs(amount) >= _WHOLE_FROM else f"{amount:.2f}".removesuffix(".00")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:,.1%}"


def _costed(figures: Summary) -> tuple[str, ...]:
    return f"{figures['events']:,.0f}", f"{max(0, figures['positives']):,.0f}", money(figures["spent"])


def _estimate(estimate: Summary) -> str:
    margin = estimate["high"] - estimate["value"]
    return money(estimate["value"]) + (f" ± {money(margin)}" if margin else "")
