"""The money figures of a ledger, each exact, estimated, or withheld where the labels cannot support it."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from scipy.special import gammaincinv

from streamcost.config import Config
from streamcost.config.classes import CostTable
from streamcost.config.conflicts import WITHOUT_RULES
from streamcost.config.settings import VOTERS
from streamcost.engine.ledger.accounts import Account, ActionAccount, RuleAccount
from streamcost.engine.ledger.books import Books
from streamcost.engine.ledger.confusions import ClassFigures, Confusions
from streamcost.engine.ledger.coverage import AUDITED, PASSED, Coverage
from streamcost.engine.ledger.estimate import CONFIDENCE, Estimate
from streamcost.engine.ledger.ledger import OURS, Names
from streamcost.events.labels import tag_key

Basis = Literal["labels", "hindsight", "estimate", "unknown"]
"""What the figures rest on: all outcomes, a backtest's view of blocked events, an estimate, or too little."""
Obstacle = Literal[
    "nothing_let_through", "no_blocked_outcomes", "flags_seem_to_block", "only_positives", "only_asks"
]
"""Why the money is unknown."""

_MUCH_RARER = 10
_ENOUGH_POSITIVES, _ENOUGH_BLOCKED = 5, 20
"""Margins against chance: with fewer positives or blocked events than these, none may have a label."""


class BlockedElsewhere(NamedTuple):
    """The events that another system blocked. They are in none of our own figures."""

    events: int
    flagged: int
    expected_positives: float
    estimated_saved: Estimate
    """What our decisions would have saved over passing those whose wait has ended."""


@dataclass(frozen=True)
class Money:
    """The figures of one ledger, and what they rest on."""

    basis: Basis
    """What the figures rest on. If it is "unknown", the accounts must not be shown."""
    obstacle: Obstacle | None
    ours: Account
    voters: dict[str, Account]
    """The blend and each voter, deciding alone and without a budget."""
    baselines: dict[str, Account]
    actions: dict[str, ActionAccount]
    rules: dict[str, RuleAccount | None]
    """Each rule's account; None for a rule whose events are blocked, and not let through."""
    estimated_saved: Estimate | None
    """The savings with their interval, if estimated. A blocking backtest gives what a live ledger would."""
    estimated_recall: Estimate | None
    """The recall with its interval, if misses are seen through audits."""
    blocked_elsewhere: BlockedElsewhere | None
    late_share: float
    """The share of reports that the figures allow for, since they come after the wait."""
    currency: str | None
    lacks_blocked_outcomes: bool
    """True if a backtest's input has no outcomes for blocked events, since they were blocked at the time."""
    tags: dict[str, "Money"] = field(default_factory=dict)
    """The figures of each tag. The others are then their sums."""
    classes: ClassFigures | None = None


def money_of(config: Config, books: Books, late_share: float = 0.0) -> Money:
    """Compute the figures of these books. `late_share` of all reports come too late to be booked."""
    money = _of_ledger(config, books, late_share)
    if config.tags:
        tags = {
            name: _of_ledger(config.of_tag(name), books.of_tag(tag_key(name)), late_share)
            for name in config.tags
        }
        return _of_tags(money, tags)
    return _of_classes(money, books.confusions, config.classes.costs) if config.classes else money


def _of_tags(empty: Money, tags: dict[str, Money]) -> Money:
    """The sums over the tags. They are unknown if those of any tag are."""
    each, ours = tags.values(), Account.total([money.ours for money in tags.values()])
    obstacle = next((money.obstacle for money in each if money.obstacle), None)
    estimates = [money.estimated_saved for money in each if money.estimated_saved and not obstacle]
    # The tags' errors come from the same events, so their margins add up.
    below, above = sum(e.value - e.low for e in estimates), sum(e.high - e.value for e in estimates)
    voters = dict.fromkeys(name for money in each for name in money.voters)
    return replace(
        empty,
        basis="unknown" if obstacle else "estimate" if estimates else "labels",
        obstacle=obstacle,
        ours=ours,
        voters={name: Account.total([m.voters[name] for m in each if name in m.voters]) for name in voters},
        actions={},
        estimated_saved=Estimate(ours.saved, ours.saved - below, ours.saved + above) if estimates else None,
        estimated_recall=None,
        tags=tags,
    )


def _of_classes(empty: Money, confusions: Confusions, table: CostTable | None) -> Money:
    figures = confusions.figures(table)
    ours = replace(confusions.account(figures), sees_misses=empty.ours.sees_misses)
    return replace(empty, ours=ours, voters={}, actions={}, estimated_recall=None, classes=figures)


def _of_ledger(config: Config, books: Books, late_share: float) -> Money:
    ledger, coverage = books.ledger, books.coverage
    offered = [_number(ledger.actions, name) for name in config.handlings]
    late = late_share / (1 - late_share)
    live = ledger.live.plus(ledger.reports, late) if late else ledger.live
    lacks_outcomes = ledger.hindsight is not None and _lacks_blocked_outcomes(config, books)
    # The late reports vary by chance, and so does the measure of their share.
    # A sample of the events often lacks the rare large gain, which the model's own variance allows for.
    variance = float(ledger.variances[:2].max() + 2 * late * ledger.variances[2])

    totals, estimated = live, None
    if config.is_measurable and (coverage.let_through or not coverage.blocked):
        estimated = live.estimated(live.account(0, offered).saved)
    estimated = estimated.widened(variance) if estimated and (config.blocks or variance > 0) else None
    basis: Basis = "estimate" if estimated else "unknown" if config.blocks else "labels"
    if ledger.hindsight and not lacks_outcomes:
        basis, totals = "hindsight", ledger.hindsight.plus(ledger.reports, late)
    obstacle = _obstacle(config, books, basis, lacks_outcomes)
    sees_misses = (
        config.labels.silence == "negative"
        or not coverage.favours_flags
        or bool(coverage.labelled[AUDITED].any())
    )

    def account(name: str) -> Account:
        return replace(totals.account(ledger.policies.find(name), offered), sees_misses=sees_misses)

    def baseline(name: str) -> Account:
        """A baseline's account. It includes blocked flags if most were, or it would look a pure loss."""
        seen, policy = account(name), ledger.policies.find(name)
        if policy is None or ledger.elsewhere.totals.account(policy, offered).flags <= seen.flags:
            return seen
        whole = totals.plus(ledger.elsewhere.totals).account(policy, offered)
        return replace(whole, estimated_saved=ledger.elsewhere.widened(Estimate(*[whole.saved] * 3), policy))

    def rule_account(name: str, action: str, lets_through: bool) -> RuleAccount | None:
        hidden = action in config.handlings and config.handlings[action].blocks and not lets_through
        return None if hidden and basis != "hindsight" else totals.rule_account(_number(ledger.rules, name))

    voters = {name: account(name) for name in ("blend", *VOTERS) if name in ("blend", *config.model.voters)}
    if "vectors" in voters and not (voters["vectors"].never or voters["vectors"].always):
        del voters["vectors"]  # The stream has none.
    return Money(
        basis="unknown" if obstacle else basis,
        obstacle=obstacle,
        ours=(ours := account(OURS)),
        voters=voters,
        baselines={name: baseline(name) for name in config.baselines}
        | ({WITHOUT_RULES: account(WITHOUT_RULES)} if config.rules else {}),
        actions={name: totals.action_account(_number(ledger.actions, name)) for name in config.action_names},
        rules={rule.name: rule_account(rule.name, rule.action, rule.let_through) for rule in config.rules},
        estimated_saved=None if obstacle else estimated,
        estimated_recall=_audited_recall(config, books, ours),
        blocked_elsewhere=_blocked_elsewhere(books),
        late_share=late_share,
        currency=config.output.currency,
        lacks_blocked_outcomes=lacks_outcomes,
    )


def obstacle_in_labels(coverage: Coverage, *, reads_silence: bool) -> Obstacle | None:
    """Why the labels that have come are no fair sample of the events, if they are not."""
    if coverage.has_only_positives and not reads_silence:
        return "only_positives"
    return "only_asks" if coverage.favours_asks else None


def _obstacle(config: Config, books: Books, basis: Basis, lacks_outcomes: bool) -> Obstacle | None:
    if obstacle := obstacle_in_labels(books.coverage, reads_silence=config.labels.silence == "negative"):
        return obstacle
    if 0 in books.blockers.blocking():
        return "flags_seem_to_block"
    if basis == "unknown":
        return "no_blocked_outcomes" if lacks_outcomes else "nothing_let_through"
    return None


def _blocked_elsewhere(books: Books) -> BlockedElsewhere | None:
    elsewhere = books.ledger.elsewhere
    events, flagged, positives = elsewhere.counts.tolist()
    ours = elsewhere.totals.account(0, ())
    saved = elsewhere.widened(Estimate(*[ours.never - ours.spent] * 3), 0)
    return BlockedElsewhere(round(events), round(flagged), positives, saved) if events > 0 else None


def _audited_recall(config: Config, books: Books, ours: Account) -> Estimate | None:
    """Recall with an interval. The misses that audits find are a Poisson count, and each stands for many."""
    rate, coverage = config.decision.audit_rate, books.coverage
    if not rate or ours.recall is None or not coverage.favours_flags:
        return None
    found, tail = int(coverage.labelled[AUDITED, 1]), (1 - CONFIDENCE) / 2
    counts = (gammaincinv(found + 1, 1 - tail), gammaincinv(found, tail) if found else 0.0)
    unseen = (1 / rate - 1) * float(coverage.unreported[1])
    misses = (max(0.0, ours.false_negatives + unseen * (float(count) - found)) for count in counts)
    caught = ours.true_positives
    return Estimate(ours.recall, *(caught / (caught + each) if caught else 0.0 for each in misses))


def _number(names: Names, name: str) -> int:
    """The ledger's number for a name. A name that no event has had yet gets one without any totals."""
    return len(names.names) if (number := names.find(name)) is None else number


def _lacks_blocked_outcomes(config: Config, books: Books) -> bool:
    """True if a backtest's blocked events have far fewer labels or positives than expected."""
    booked, expected, found = books.ledger.blocked.tolist()
    if config.labels.silence == "negative":
        return bool(found * _MUCH_RARER + _ENOUGH_POSITIVES < expected)
    usual = books.coverage.blocked * (books.coverage.share(PASSED) or 0.0)
    return bool(booked * _MUCH_RARER + _ENOUGH_BLOCKED < usual)
