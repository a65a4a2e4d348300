"""The metrics of money: the ledgers, and the estimates beside them."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from streamcost.engine.ledger.accounts import Account
from streamcost.engine.ledger.books import OWN
from streamcost.engine.ledger.estimate import Estimate
from streamcost.engine.ledger.ledger import OURS
from streamcost.engine.ledger.money import Money
from streamcost.monitor.status import LedgerStatus, Status
from streamcost.serve.metric_families import gauge
from streamcost.serve.question_metrics import class_metrics, outcomes_of, tag_metrics

_NOTHING = Estimate(0.0, 0.0, 0.0)


def money_metrics(now: Status) -> Iterator[Metric]:
    """A ledger that another worker has left gets series of its own, so that none of them jumps."""
    yield gauge(
        "ledger_known",
        "0 while too few outcomes are known to tell what is saved.",
        now.money.basis != "unknown",
    )
    families = _families(LedgerStatus(now.money, now.coverage))
    for family in families:
        family.samples = []
    for name, ledger in now.ledgers.items():
        label = {} if name == OWN else {"ledger": name}
        for family, part in zip(families, _families(ledger), strict=True):
            family.samples += [sample._replace(labels=sample.labels | label) for sample in part.samples]
    yield from families
    yield from _beside_the_ledger(now)


def _families(ledger: LedgerStatus) -> list[Metric]:
    money = ledger.money
    return [*_ledger(ledger), *_estimates(money), *tag_metrics(money), *class_metrics(money)]


def _references(account: Account, money: Money) -> dict[str, float]:
    """The costs of the fixed answers. With tags or classes, the cheapest is neither never nor always."""
    references = {} if money.classes else {"never": account.never, "always": account.always}
    return references | ({"cheapest": account.reference} if money.classes or money.tags else {})


def _ledger(now: LedgerStatus) -> Iterator[Metric]:
    """Gauges, since a reversed label takes an entry out again and a cost may be negative."""
    money = now.money
    kinds = {"own": {OURS: money.ours}, "voter": money.voters, "baseline": money.baselines}
    if money.basis == "unknown":
        kinds = {}
    accounts = [((name, kind), account) for kind, some in kinds.items() for name, account in some.items()]
    spent = {policy: account.spent for policy, account in accounts}
    references = {
        (*policy, flag): cost
        for policy, account in accounts
        for flag, cost in _references(account, money).items()
    }
    outcomes = {
        (*policy, name): n for policy, account in accounts for name, n in outcomes_of(account).items()
    }
    labels = ("policy", "kind")
    yield gauge("ledger_spent", "What the policy's decisions cost.", spent, *labels)
    yield gauge(
        "ledger_reference", "What a fixed answer would have cost instead.", references, *labels, "flag"
    )
    yield gauge("ledger_events", "The policy's confusion counts.", outcomes, *labels, "outcome")
    labelled = {group: counts[0] for group, counts in now.coverage.items()}
    decided = {group: counts[1] for group, counts in now.coverage.items()}
    yield gauge("coverage_events", "Events decided over the life of the state.", decided, "decision")
    yield gauge("coverage_labelled_events", "Those that are in the ledger.", labelled, "decision")


def _estimates(money: Money) -> Iterator[Metric]:
    actions, rules = (money.actions, money.rules) if money.basis != "unknown" else ({}, {})
    estimate = Estimate(*[money.ours.saved] * 3) if money.basis == "labels" else money.estimated_saved
    yield gauge("estimated_saved", "With its 95% interval.", estimate and estimate._asdict(), "bound")
    spent = {name: account.spent for name, account in actions.items()}
    yield gauge("action_spent", "What the events that got the action cost.", spent, "action")
    saved = {name: account.saved for name, account in actions.items()}
    yield gauge("action_saved", "Against passing those events.", saved, "action")
    by_rule = {
        (name, bound): value
        for name, account in rules.items()
        if account
        for bound, value in account.saved._asdict().items()
    }
    yield gauge("rule_saved", "Against what the model would have done.", by_rule, "rule", "bound")
    by_baseline = {
        (name, bound): value
        for name, account in money.baselines.items()
        if account.estimated_saved and money.basis != "unknown"
        for bound, value in account.estimated_saved._asdict().items()
    }
    yield gauge(
        "baseline_estimated_saved", "Of a baseline whose flags block.", by_baseline, "policy", "bound"
    )
    blocked = money.blocked_elsewhere
    counts = blocked and {
        name: getattr(blocked, name) for name in ("events", "flagged", "expected_positives")
    }
    yield gauge("blocked_elsewhere", "Events that somebody else blocked.", counts, "count")
    gain = (blocked.estimated_saved if blocked else _NOTHING)._asdict()
    yield gauge("blocked_elsewhere_saved", "What our decisions would have saved on those.", gain, "bound")
    recall = money.estimated_recall
    yield gauge(
        "estimated_recall", "From audits, with its 95% interval.", recall and recall._asdict(), "bound"
    )


def _beside_the_ledger(now: Status) -> Iterator[Metric]:
    """An absent figure is unknown. One that has no events to cover is 0."""
    is_known, track = now.money.basis != "unknown", now.track_record
    is_known &= not (now.money.classes or now.money.tags)
    expected = (now.expected.saved if now.expected else _NOTHING)._asdict() if is_known else None
    meaning = "An estimate for the events that still wait, with its 95% interval."
    yield gauge("expected_saved", meaning, expected, "bound")
    earlier = {"expected": track.expected, "booked": track.booked} if is_known else None
    yield gauge("earlier_expected_saved", "For events that have since been booked.", earlier, "figure")
    backtest: float | None = 0.0
    if now.backtest:
        backtest = now.backtest.ours.saved if now.backtest.basis != "unknown" else None
    yield gauge(
        "backtest_saved", "What the backtests on this state saved. It is in no other figure.", backtest
    )
