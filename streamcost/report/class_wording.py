"""The summary of a stream with classes in rows of text, for the terminal and the report alike."""

from streamcost.engine.ledger.ledger import OURS
from streamcost.report.summary import Summary
from streamcost.report.wording import money, percent

POLICY_HEADINGS = ("policy", "spent", "for each event", "right class", "further actions")
CONFUSION_HEADINGS = ("class", "action taken", "events", "spent", "share of all spent")
CLASS_HEADINGS = ("class", "events", "right class", "spent", "for each event")
_NOTHING = 1e-9


def policy_rows(summary: Summary) -> list[tuple[str, ...]]:
    """Our decisions, beside the one action that would have been cheapest to take on every event."""
    classes, reference = summary["classes"], summary["reference"]
    further = (summary["true_positives"] + summary["false_positives"]) / classes["events"]
    ours = money(summary["spent"]), each(classes["cost_per_event"]), percent(classes["accuracy"])
    return [
        (OURS, *ours, percent(further)),
        (f"always {classes['fixed_action']}", money(reference), each(reference / classes["events"]), "", ""),
    ]


def confusion_rows(summary: Summary, count: int) -> list[tuple[str, ...]]:
    """The pairs of a class and another action that have cost most."""
    spent = summary["spent"]
    return [
        (
            pair["label"],
            pair["action"],
            f"{pair['events']:,.0f}",
            money(pair["spent"]),
            percent(pair["spent"] / spent if spent > 0 else None),
        )
        for pair in summary["classes"]["confusions"][:count]
    ]


def class_rows(summary: Summary, count: int) -> list[tuple[str, ...]]:
    """The classes whose events have cost most."""
    dearest = list(summary["classes"]["by_class"].items())[:count]
    return [
        (
            name,
            f"{own['events']:,.0f}",
            percent(own["right"] / own["events"]),
            money(own["spent"]),
            each(own["spent"] / own["events"]),
        )
        for name, own in dearest
        if own["events"] > _NOTHING
    ]


def each(cost: float) -> str:
    """A mean cost. Where mistakes cost about 1, cents would hide what differs."""
    return f"{cost:.3f}" if 0.01 <= abs(cost) < 10 else money(cost)
