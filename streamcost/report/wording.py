"""A summary in words and in rows of text, for the terminal and the report alike."""

import math
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from streamcost.config.duration import Duration
from streamcost.config.settings import FLAG, PASS
from streamcost.engine.ledger.ledger import OURS
from streamcost.engine.ledger.money import Obstacle
from streamcost.events.times import shown_time
from streamcost.report.summary import Summary

_PLAIN_FROM, _WHOLE_FROM, _PLAIN_BELOW = 0.1, 1_000, 1e15
"""An amount is shown with cents, then without, and outside that range with two significant digits."""
_GROUPS_SHOWN = 30
_FIRST_DATE = 5 * 365 * 86_400
_NO_OUTCOMES = "the input has no outcomes of the events that get blocked"
WHY_UNKNOWN: dict[Obstacle, str] = {
    "no_blocked_outcomes": _NO_OUTCOMES,
    "nothing_let_through": _NO_OUTCOMES,
    "flags_seem_to_block": "our flags never draw a report, so they seem to block",
    "only_asks": "the labels that it asks for are its closest calls; label the flagged events too",
    "only_positives": 'only labels 1 have come; if no label means 0, set labels.silence = "negative"',
}
POLICY_HEADINGS = ("policy", "spent", "saved", "savings", "costed flags", "precision", "recall")
TAG_HEADINGS = ("tag", *POLICY_HEADINGS[1:])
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
        return f"The money saved is unknown: {WHY_UNKNOWN[summary['unknown_because']]}."
    if not labelled(summary) and has_reports(summary):
        return "Reports came, but no event's wait has ended. Only a stream longer than labels.wait is costed."
    if not labelled(summary):
        return "No event has a label yet, so there is nothing to cost."
    verb = "Saved" if summary["saved"] >= 0 else "Lost"
    about = "about " if summary["basis"] == "estimate" else ""
    share = "" if summary["savings"] is None else f" ({percent(abs(summary['savings']))})"
    amount = money(abs(summary["saved"]), summary["currency"])
    return f"{verb} {about}{amount}{share} against {fixed_answer(summary)}{period(summary)}{caveat(summary)}."


def counts(summary: Summary) -> str:
    flagged = "given a further action" if "classes" in summary else "flagged"
    asked = f"{summary['asked']:,} asked about, " if summary["asked"] else ""
    learned = "lessons learned" if "tags" in summary else "learned from"
    events, flags, lessons = (summary[key] for key in ("events", "flagged", "lessons"))
    return f"{events:,} events, {flags:,} {flagged}, {asked}{lessons:,} {learned}."


def caveat(summary: Summary) -> str:
    """What a headline must not leave out."""
    return (
        ", with each label learned at once, sooner than any live system could"
        if summary["labels_at_once"]
        else ""
    )


def has_reports(summary: Summary) -> bool:
    """True if any label has met its event, whether or not it is in the ledger yet."""
    return bool(summary["labels"] > summary["labels_waiting"] + summary["unmatched_labels"])


def labelled(summary: Summary) -> int:
    """The number of labelled events in the ledger; 0 if its figures are unknown."""
    outcomes = ("true_positives", "false_positives", "false_negatives", "true_negatives")
    return round(math.fsum(summary[outcome] or 0 for outcome in outcomes))


def rival(summary: Summary) -> str:
    """The cheaper of "never" and "always" flagging, which savings are measured against."""
    return "never" if summary["never"] <= summary["always"] else "always"


def fixed_answer(summary: Summary) -> str:
    """What savings are measured against, as the object of "against"."""
    if classes := summary.get("classes"):
        return f"always choosing {classes['fixed_action']}"
    rivals = {rival(own) for own in summary.get("tags", {"": summary}).values()}
    return f"{rivals.pop()} flagging" if len(rivals) == 1 else "each tag's cheaper fixed answer"


def distinct_voters(summary: Summary) -> Summary:
    """The voters' figures, without the blend's if they only repeat streamcost's own."""
    voters = summary["voters"].items()
    return {name: own for name, own in voters if name != "blend" or own["spent"] != summary["spent"]}


def report_delays(summary: Summary) -> str | None:
    if not (delays := summary["report_delays"]) or not delays["p99"]:
        return None
    median, p90, p99 = (Duration.rounded_up(delays[key], fewest=5) for key in ("median", "p90", "p99"))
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


def policy_cells(figures: Summary) -> tuple[str, ...]:
    savings, precision, recall = (percent(figures[key]) for key in ("savings", "precision", "recall"))
    flags = f"{figures['true_positives'] + figures['false_positives']:,.0f}"
    return money(figures["spent"]), money(figures["saved"]), savings, flags, precision, recall


def policy_rows(summary: Summary) -> Iterator[PolicyRow]:
    yield PolicyRow("ours", OURS, policy_cells(summary))
    for name, figures in summary["baselines"].items():
        yield PolicyRow(
            "baseline", f"{name} (estimate)" if "estimated_saved" in figures else name, policy_cells(figures)
        )
    for name in ("never", "always"):
        yield PolicyRow("baseline", f"{name} flag", (money(summary[name]), *[""] * 5))
    for name, figures in distinct_voters(summary).items():
        yield PolicyRow("voter", f"{name} alone", policy_cells(figures))


def tag_rows(summary: Summary) -> list[tuple[str, ...]]:
    return [(name, *policy_cells(own)) for name, own in summary.get("tags", {}).items()]


def action_rows(summary: Summary) -> list[tuple[str, ...]]:
    """The rows of the table of actions. The single flag has none, since the policies say it all."""
    if list(summary["actions"]) == [PASS, FLAG] or "classes" in summary:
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


def split_table(by: Summary) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of `--by`. The smaller groups are added up in one row."""
    groups = list(by["groups"].items())
    if len(rest := [figures for _, figures in groups[_GROUPS_SHOWN:]]) > 1:
        summed = {key: math.fsum(figures[key] for figures in rest) for key in rest[0]}
        groups = [*groups[:_GROUPS_SHOWN], (f"({len(rest):,} others)", summed)]
    keys = list(groups[0][1]) if groups else []
    rows = [
        [name, *(money(f[key]) if key in ("spent", "never", "saved") else f"{f[key]:,.0f}" for key in keys)]
        for name, f in groups
    ]
    return [by["field"], *({"saved": "saved over never flagging"}.get(key, key) for key in keys)], rows


def verdict(comparison: Summary) -> str:
    if not (difference := comparison["difference"]):
        return "No event is costed under both configs, so they cannot be compared."
    value, low, high = (difference[bound] for bound in ("value", "low", "high"))
    amount = f"{money(abs(value), comparison['currency'])} {'more' if value >= 0 else 'less'}"
    if low == high == 0:
        return "B cost exactly as much as A."
    interval = f"95% interval of B's gain: {money(low)} to {money(high)}"
    if comparison["winner"]:
        return f"B saved {amount} than A ({interval})."
    return f"No clear winner: B saved {amount} than A, which chance can explain ({interval})."


def period(summary: Summary) -> str:
    """The bounds of `--from` and `--until`, after a comma; empty without any."""
    bounds = [f"{key} {moment(summary[key])}" for key in ("from", "until") if key in summary]
    return f", {' '.join(bounds)}{'' if 'until' in summary else ' on'}" if bounds else ""


def compared_events(comparison: Summary) -> str:
    cold = "" if "from" in comparison else ", the cold start included"
    positives = "" if comparison["positives"] is None else f", with {comparison['positives']:,} positives"
    return (
        f"Both are costed on the same {comparison['events']:,} events{positives}{period(comparison)}{cold}."
    )


def side_table(comparison: Summary) -> tuple[list[str], list[list[str]]]:
    has_classes = "accuracy" in comparison["a"]
    rates = ["accuracy"] if has_classes else ["precision", "recall"]
    rows = [
        [
            f"{side.upper()}: {own['config']}",
            money(own["spent"]),
            money(own["saved"]),
            percent(own["savings"]),
            f"{own['flagged']:,}",
            *(percent(own[rate]) for rate in rates),
        ]
        for side, own in ((side, comparison[side]) for side in "ab")
    ]
    flags = "further actions" if has_classes else "costed flags"
    return ["config", "spent", "saved", "savings", flags, *rates], rows


def difference_table(by: Summary) -> tuple[list[str], list[list[str]]]:
    groups = list(by["groups"].items())[:_GROUPS_SHOWN]
    rows = [
        [
            name,
            f"{own['events']:,}",
            money(own["a_spent"]),
            money(own["b_spent"]),
            _estimate(own["difference"]),
        ]
        for name, own in groups
    ]
    return [by["field"], "costed", "A spent", "B spent", "B's gain"], rows


def moment(seconds: float) -> str:
    """A time of the stream, for people. One near the epoch is a count of seconds from some start.

    >>> moment(1_767_225_600), moment(7_200.4), moment(math.nan)
    ('2026-01-01 00:00 UTC', '7,200 s', '')
    """
    if math.isnan(seconds):
        return ""
    if abs(seconds) < _FIRST_DATE:
        return f"{seconds:,.0f} s"
    return re.sub(r"T(..:..).*", r" \1 UTC", shown_time(seconds))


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
