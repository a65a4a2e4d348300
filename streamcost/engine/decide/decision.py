"""The decision: which action each event gets, before any budget has its say.

An action is known by its index in `Config.action_names`, so passing is 0. Arrays with a column for each
action leave passing out.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamcost.config import Config
from streamcost.config.settings import VOTERS
from streamcost.events.batch import NO_RULE, Batch
from streamcost.events.costs import cost_matrices
from streamcost.events.features import Floats, Indices, Mask, key_of, or_zero
from streamcost.methods.sampling import uniforms
from streamcost.model.frozen import FrozenModel, Scores
from streamcost.model.regression import sigmoid

DECIDERS = ("cost", "hyperplane", "recall", "budget", "not_ready", "rule", "let_through")
"""What `decided_by` can be. The order is part of the state format."""
OPEN = -1
"""A stand-in for an action that leaves the choice to the model."""

_BUDGET, _NOT_READY, _RULE, _LET_THROUGH = map(DECIDERS.index, ("budget", "not_ready", "rule", "let_through"))
_SIGNS = np.array([-1.0, 1.0])
_AUDIT_DRAW, _LET_THROUGH_DRAW = (0, 1), (0, 3)
"""Extra seeds that make these samples independent of the other draws."""


@dataclass(frozen=True)
class Choices:
    """The actions that the events of a batch could get, and those that they do. Budgets go by these alone."""

    savings: Floats
    """What each action is expected to save over passing."""
    wanted: Mask
    """The actions that the model prefers to passing."""
    first_choice: Indices
    by_model: Indices
    """The model's first choice, or the next best where a budget has refused that."""
    fixed: Indices
    """The action of a rule, or of an answer that has been given already. Otherwise OPEN."""
    threshold: Floats | float
    """The threshold of the recall target, or of the budget that had a say. Otherwise NaN."""

    @cached_property
    def intended(self) -> Indices:
        """The action that each event would get if none were let through."""
        return np.where(self.fixed == OPEN, self.by_model, self.fixed)

    @cached_property
    def refused(self) -> Mask:
        return np.asarray((self.fixed == OPEN) & (self.by_model != self.first_choice))

    def saving_of(self, actions: Indices) -> Floats:
        return np.where(actions > 0, self.savings[np.arange(len(actions)), actions - 1], 0.0)


@dataclass(frozen=True)
class Decisions(Choices):
    """The answer to one question of yes or no for each event of a batch, and how it came about."""

    scores: Scores
    probabilities: Floats
    """The probability of each event; NaN while the model is not ready."""
    gains: Floats
    """What each action saves over passing, by event, action and label."""
    method: str
    """How the model decides: by "cost", "hyperplane" or "recall"."""
    rules: Indices
    """See `Batch.rules`."""
    let_through_rates: Floats
    """The chance of being let through, under each action and under passing."""
    let_through_draws: Floats
    drawn_for_audit: Mask
    asks: Mask
    """The events whose label is asked for; see asks.py."""

    @cached_property
    def let_through_rate(self) -> Floats:
        return self.let_through_rates[np.arange(len(self.fixed)), self.intended]

    @cached_property
    def let_through(self) -> Mask:
        return np.asarray(self.let_through_draws < self.let_through_rate)

    @cached_property
    def actions(self) -> Indices:
        return np.where(self.let_through, 0, self.intended)

    @cached_property
    def flags(self) -> Mask:
        return self.actions > 0

    @cached_property
    def audits(self) -> Mask:
        return np.asarray(self.drawn_for_audit & (self.intended == 0))

    @cached_property
    def expected_savings(self) -> Floats:
        """The expected saving of the intended action, or of the best other one where that is to pass."""
        return np.where(self.intended > 0, self.saving_of(self.intended), self.savings.max(axis=1))

    @cached_property
    def decided_by(self) -> Indices:
        """What settled each event's action, as an index of DECIDERS."""
        codes = np.where(self.refused, _BUDGET, DECIDERS.index(self.method))
        codes[np.isnan(self.probabilities)] = _NOT_READY
        codes[self.rules != NO_RULE] = _RULE
        codes[self.let_through] = _LET_THROUGH
        return codes


class Decider:
    """Turns scores into actions, by a config's costs and rules."""

    def __init__(self, config: Config) -> None:
        self._seed, self._settings = config.seed, config.decision
        self._let_through = np.array([0.0, *(each.let_through for each in config.handlings.values())])
        self._lets_through = self._let_through.any()
        # NO_RULE is -1, and so finds the last entry of these.
        self._rule_actions = np.array([*(config.action_names.index(r.action) for r in config.rules), OPEN])
        self._rule_lets_through = np.array([*(rule.let_through for rule in config.rules), True])
        self._engine_rules = {r.name: n for n, r in enumerate(config.rules) if r.when.needs_engine}

    def log_odds(self, scores: Scores) -> Floats:
        """The log-odds that decide: the blend's, or those of the voter that `decision.policy` names."""
        policy = self._settings.policy
        return scores.log_odds if policy == "blend" else scores.votes[:, VOTERS.index(policy)]

    def decide(self, events: Batch, scores: Scores, model: FrozenModel, threshold: float | None) -> Decisions:
        """Take the action with the lowest expected cost, or flag from a recall target's `threshold` up."""
        policy, gains = self._settings.policy, _gains(events, scores)
        probabilities = sigmoid(self.log_odds(scores))
        savings = _savings(probabilities, gains)
        wanted, method = savings > 0, "cost"
        if threshold is not None:
            wanted[:], method = (probabilities >= threshold)[:, None], "recall"
        elif policy == "bmpm":
            wanted[:], method = (alternatives(scores, gains, model)[policy] > 0)[:, None], "hyperplane"
        choice = _best(savings, np.logical_or.reduce(wanted, axis=1))
        return Decisions(
            scores=scores,
            probabilities=probabilities,
            gains=gains,
            savings=savings,
            method=method,
            wanted=wanted,
            first_choice=choice,
            by_model=choice,
            rules=events.rules,
            fixed=self._rule_actions[events.rules],
            let_through_rates=self._rule_lets_through[events.rules, None] * self._let_through,
            let_through_draws=_draws(events, self._seed, _LET_THROUGH_DRAW, needed=self._lets_through),
            drawn_for_audit=drawn_for_audit(events, self._seed, self._settings.audit_rate),
            asks=np.zeros(len(events), bool),
            threshold=math.nan if threshold is None else threshold,
        )

    def with_rules(self, decisions: Decisions, names: Mapping[int, Any]) -> Decisions:
        """Give rows the rules that their answers name, since the history and the model have moved on."""
        if not (names and self._engine_rules):
            return decisions
        rules = decisions.rules.copy()
        for row, name in names.items():
            if name in self._engine_rules or rules[row] in self._engine_rules.values():
                rules[row] = self._engine_rules.get(name, NO_RULE)
        rates = self._rule_lets_through[rules, None] * self._let_through
        return replace(decisions, rules=rules, fixed=self._rule_actions[rules], let_through_rates=rates)


def drawn_for_audit(events: Batch, seed: int, rate: float | None) -> Mask:
    return np.asarray(_draws(events, seed, _AUDIT_DRAW, needed=rate) < (rate or 0.0))


def _draws(events: Batch, seed: int, seeds: tuple[int, int], *, needed: object) -> Floats:
    if not needed:
        return np.ones(len(events))
    # By id where there is one, so that an event gets the same answer whenever and however it is asked.
    draws = np.where(events.has_id, list(map(key_of, events.keys)), events.counts)
    return uniforms(draws.tolist(), seed, *seeds)


def _gains(events: Batch, scores: Scores) -> Floats:
    """What each action saves over passing, by event, action and label.

    It goes by way of the leading action, whose importances the model estimates if they come with the label.
    """
    gains: Floats = scores.importances[:, None] * _SIGNS + 0.0  # The 0 turns -0 into it.
    if events.costs.shape[1] == 2:
        return gains
    return gains + or_zero(cost_matrices(events.costs)[:, 1:] - events.costs[:, 1:])


def _savings(probabilities: Floats, gains: Floats) -> Floats:
    """The expected gains. It is spelled out, since an einsum may round a batch and one event differently."""
    chances = probabilities[..., None]
    return np.asarray((1 - chances) * gains[..., 0] + chances * gains[..., 1])


def _best(savings: Floats, flagged: Mask | np.bool_) -> Indices:
    return np.asarray((1 + savings.argmax(axis=-1)) * flagged)


def alternatives(scores: Scores, gains: Floats, model: FrozenModel) -> dict[str, Indices]:
    """What the blend and each voter would have done, alone and with no budget."""
    savings = _savings(sigmoid(np.vstack([scores.log_odds, scores.votes.T])), gains)
    by_cost = _best(savings, (savings > 0).any(axis=-1))
    actions = {"blend": by_cost[0]}
    for name, voter in model.voters.items():
        column = VOTERS.index(name)
        actions[name] = by_cost[1 + column]
        if voter and voter.threshold is not None:
            actions[name] = _best(savings[1 + column], scores.votes[:, column] > voter.threshold)
    return actions
