"""The ledger's running sums. Policies, actions and rules are known here by their numbers in the ledger."""

from collections.abc import Iterable

import numpy as np

from streamcost.engine.labels.scored import is_flagged
from streamcost.engine.ledger.accounts import Account, ActionAccount, RuleAccount
from streamcost.engine.ledger.entries import LEADING, Entries
from streamcost.engine.ledger.estimate import SPREAD_COLUMNS, Estimate, estimate, spreads
from streamcost.events.features import Floats, Indices
from streamcost.model.saved import Saved

MAX_POLICIES = 64
"""Each policy has one bit of a waiting event's 64-bit masks. Part of the state format."""
_BY_LABEL = np.eye(2)


class Totals(Saved):
    """Weighted sums over booked events. Each policy's are over the events that it decided on."""

    SAVED = ("counts", "spent", "always", "by_action", "by_rule", "spread", "rule_spreads")

    def __init__(self) -> None:
        self.counts = np.zeros((MAX_POLICIES, 2, 2))
        """The weighted counts of events, by policy, passed or flagged, and label."""
        self.spent = np.zeros(MAX_POLICIES)
        self.always = np.zeros((2, MAX_POLICIES))
        """The cost of taking each action on all of a policy's events. The last row is LEADING."""
        self.by_action = np.zeros((0, 4))
        """The fields of `ActionAccount`."""
        self.by_rule = np.zeros((0, 4))
        """The first fields of `RuleAccount`."""
        self.spread, self.rule_spreads = np.zeros(SPREAD_COLUMNS), np.zeros((0, SPREAD_COLUMNS))
        """How uncertain our savings are, and each rule's."""

    def add(self, entries: Entries, policies: int, without_rules: int) -> None:
        """Add entries for the first `policies` policies. `without_rules` numbers that of the model alone."""
        scored, positive = entries.scored, entries.scored["label"] == 1
        bits = np.uint64(1) << np.arange(policies, dtype=np.uint64)[:, None]
        weights, flagged = (scored["policies"] & bits != 0) * entries.weights, scored["flags"] & bits != 0
        by_label = _BY_LABEL.take(positive, axis=0)
        self.counts[:policies, 0] += (weights * ~flagged) @ by_label
        self.counts[:policies, 1] += (weights * flagged) @ by_label

        # Both are summed in the same order, so a policy that always takes one action saves exactly 0 over it.
        spent = entries.spent_by(np.arange(policies))
        self.spent[:policies] += (weights * spent).sum(axis=1)
        self.always = _with_rows(self.always, entries.prices.shape[1])
        for action, row in enumerate(self.always):
            row[:policies] += (weights * entries.cost_of(action)).sum(axis=1)

        ours = np.array([np.ones(len(entries)), positive, spent[0], entries.cost_of_passing - spent[0]]).T
        ours *= entries.weights[:, None]
        self.by_action = _added(self.by_action, scored["action"] * is_flagged(scored), ours)
        if (ruled := scored["rule"] > 0).any():
            ours[:, -1] = spent[without_rules] * entries.weights
            self.by_rule = _added(self.by_rule, scored["rule"][ruled], ours[ruled])

    def add_uncertainty(self, at_risk: Entries, without_rules: int) -> None:
        """Add the variance of events that were blocked or let through."""
        self.spread += spreads(at_risk, lambda some: some.cost_of_passing - some.spent_by(0)).sum(axis=0)
        if len(ruled := at_risk.take(at_risk.scored["rule"] > 0)):
            added = spreads(ruled, lambda some: some.spent_by(without_rules) - some.spent_by(0))
            self.rule_spreads = _added(self.rule_spreads, ruled.scored["rule"], added)

    def plus(self, other: "Totals", factor: float = 1.0) -> "Totals":
        """These totals and a multiple of others. Their tables may have different numbers of rows."""
        summed, rows = Totals(), max(len(self.always), len(other.always))
        tables = [each.snapshot() | {"always": _with_rows(each.always, rows)} for each in (self, other)]
        for name in tables[0]:
            own, added = tables[0][name], factor * tables[1][name]
            longer, shorter = (own.copy(), added) if len(own) >= len(added) else (added, own)
            longer[: len(shorter)] += shorter
            setattr(summed, name, longer)
        return summed

    def account(self, policy: int | None, actions: Iterable[int]) -> Account:
        """One policy's account. `actions` are those on offer now, among which `always` is the cheapest."""
        if policy is None:
            return Account(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        always = self.always[:, policy].tolist()
        cheapest = min((always[min(action, len(always) - 1)] for action in actions), default=always[LEADING])
        counts = self.counts[policy][(1, 1, 0, 0), (1, 0, 1, 0)]
        # An estimate or rounding may take a small count below 0. So does a worker that withdraws what
        # another has booked, and that has to stay for the group's sum.
        counts[(counts < 0) & (self.spread.any() | (counts > -0.5))] = 0
        return Account(float(self.spent[policy]), always[0], cheapest, *counts.tolist())

    def estimated(self, saved: float) -> Estimate | None:
        return estimate(saved, self.spread)

    def action_account(self, action: int) -> ActionAccount:
        return ActionAccount(*_row(self.by_action, action).tolist())

    def rule_account(self, rule: int) -> RuleAccount | None:
        """One rule's account; None while too few of its events have been let through."""
        events, positives, spent, model_spent = _row(self.by_rule, rule).tolist()
        saved = estimate(model_spent - spent, _row(self.rule_spreads, rule))
        return saved and RuleAccount(events, max(0.0, positives), spent, model_spent, saved)


def _with_rows(always: Floats, rows: int) -> Floats:
    """Make room for new actions. On events that were not offered one, it costs as the leading one."""
    return always if rows <= len(always) else np.pad(always, ((0, rows - len(always)), (0, 0)), mode="edge")


def _added(table: Floats, rows: Indices, amounts: Floats) -> Floats:
    """The table, grown as needed, with each of the amounts added to its row."""
    if (missing := int(rows.max()) + 1 - len(table)) > 0:
        table = np.vstack([table, np.zeros((missing, table.shape[1]))])
    for row in np.bincount(rows).nonzero()[0].tolist():
        table[row] += amounts[rows == row].sum(axis=0)
    return table


def _row(table: Floats, row: int) -> Floats:
    return table[row] if row < len(table) else np.zeros(table.shape[1])
