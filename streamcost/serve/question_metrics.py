"""The metrics of each tag, and of each class.

Classes may come from the labels, so only the first few have series of their own. Those stay the same while
the stream runs, which the dearest would not.
"""

from collections.abc import Iterator, Mapping

from prometheus_client.core import Metric

from streamcost.engine.ledger.accounts import Account
from streamcost.engine.ledger.confusions import OTHERS_NAME, ClassFigures
from streamcost.engine.ledger.money import Money
from streamcost.escaping import printable
from streamcost.masking.text import masked
from streamcost.serve.metric_families import gauge

NAMED_CLASSES = 100


def outcomes_of(account: Account) -> dict[str, float]:
    """The confusion counts by their label. Those of passed events are left out while they get no labels."""
    outcomes = ["true_positive", "false_positive", *["false_negative", "true_negative"] * account.sees_misses]
    return {outcome: getattr(account, f"{outcome}s") for outcome in outcomes}


def tag_metrics(money: Money) -> Iterator[Metric]:
    accounts = {tag: own.ours for tag, own in money.tags.items() if own.basis != "unknown"}
    spent = {tag: account.spent for tag, account in accounts.items()}
    yield gauge("tag_spent", "What the decisions on the tag cost.", spent, "tag")
    references = {
        (tag, flag): getattr(account, flag)
        for tag, account in accounts.items()
        for flag in ("never", "always")
    }
    yield gauge("tag_reference", "What a fixed answer would have cost instead.", references, "tag", "flag")
    outcomes = {
        (tag, name): n for tag, account in accounts.items() for name, n in outcomes_of(account).items()
    }
    yield gauge("tag_events", "The tag's confusion counts.", outcomes, "tag", "outcome")


def class_metrics(money: Money) -> Iterator[Metric]:
    figures = money.classes if money.basis != "unknown" else None
    accounts = figures.classes if figures else {}
    for figure, meaning in (
        ("events", "Labelled events of the class."),
        ("right", "Those that were given their own class."),
        ("spent", "What the decisions on them cost."),
    ):
        amounts = {name: getattr(account, figure) for name, account in accounts.items()}
        yield gauge(f"class_{figure}", meaning, by_class(figures, amounts) if figures else None, "class")


def by_class(figures: ClassFigures, amounts: Mapping[str, float]) -> dict[str, float]:
    """Amounts by the label of their class or action. Those without a series of their own are added up."""
    labels = {name: printable(masked(name)) for name in figures.names[:NAMED_CLASSES]}
    sums = dict.fromkeys(labels.values(), 0.0)
    for name, amount in amounts.items():
        label = labels.get(name, OTHERS_NAME)
        sums[label] = sums.get(label, 0.0) + amount
    return sums
