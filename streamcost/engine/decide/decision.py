"""The decision: which action each event gets, before any budget has its say.

An action is known by its index in `Config.action_names`, so passing is 0. Arrays with a column for each
action leave passing out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamcost.config import Config
from streamcost.config.settings import VOTERS
from streamcost.engine.decide.recall import RecallTarget
from streamcost.events.batch import NO_RULE, Batch
from streamcost.events.costs import FP, TP
from streamcost.events.features import Floats, Indices, Mask, key_of
from streamcost.methods.sampling import uniforms
from streamcost.model.model import Model, Scores
from streamcost.model.regression import sigmoid
from streamcost.model.voters.bmpm import BmpmVoter

DECIDERS = ("cost", "hyperplane", "recall", "budget", "not_ready", "rule", "let_through")
"""What `decided_by` can be. The order is part of the state format."""
OPEN = -1
"""Not an action: the choice is left to the model."""

_BUDGET, _NOT_READY, _RULE, _LET_THROUGH = map(DECIDERS.index, ("budget", "not_ready", "rule", "let_through"))
_AUDIT_DRAW, _LET_THROUGH_DRAW = (0, 1), (0, 3)
"""Extra seeds that make these samples independent of the other draws."""


@dataclass(frozen=True)
class Decisions:
    scores: Scores
    probabilities: Floats
    """NaN while the model is not ready."""
    savings: Floats
    """What each action is expected to save over passing."""
    method: str
    """How the model decides: by "cost", "hyperplane" or "recall"."""
    wanted: Mask
    """The actions that the model prefers to passing."""
    first_choice: Indices
    by_model: Indices
    """Its first choice, or the next best where a budget has refused that."""
    rules: Indices
    """See `Batch.rules`."""
    fixed: Indices
    """The action of a rule, or of an answer that has been given already. Otherwise OPEN."""
    let_through_rates: Floats
    """The chance of being let through, under each action and under passing."""
    let_through_draws: Floats
    drawn_for_audit: Mask
    alternatives: dict[str, Indices]
    """What the blend and each voter would have done, alone and with no budget."""

    @cached_property
    def intended(self) -> Indices:
        """The action, were nothing let through."""
        return np.where(self.fixed == OPEN, self.by_model, self.fixed)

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
    def refused(self) -> Mask:
        return np.asarray((self.fixed == OPEN) & (self.by_model != self.first_choice))

    @cached_property
    def expected_savings(self) -> Floats:
        """Of the intended action. For an event that passes, of the action that came closest."""
        return np.where(self.intended > 0, self.saving_of(self.intended), self.savings.max(axis=1))

    def saving_of(self, actions: Indices) -> Floats:
        return np.where(actions > 0, self.savings[np.arange(len(actions)), actions - 1], 0.0)

    @cached_property
    def decided_by(self) -> Indices:
        """As indices of DECIDERS."""
        codes = np.where(self.refused, _BUDGET, DECIDERS.index(self.method))
        codes[np.isnan(self.probabilities)] = _NOT_READY
        codes[self.rules != NO_RULE] = _RULE
        codes[self.let_through] = _LET_THROUGH
        return codes


class Decider:
    def __init__(self, config: Config, model: Model) -> None:
        self._seed, self._settings, self._model = config.seed, config.decision, model
        self.recall = RecallTarget(config.decision.min_recall) if config.decision.min_recall else None
        self._let_through = np.array([0.0, *(each.let_through for each in config.handlings.values())])
        # NO_RULE is -1, and so finds the last entry of these.
        self._rule_actions = np.array([*(config.action_names.index(r.action) for r in config.rules), OPEN])
        self._rule_lets_through = np.array([*(rule.let_through for rule in config.rules), True])

    def log_odds(self, scores: Scores) -> Floats:
        """Those of the model that decides."""
        policy = self._settings.policy
        return scores.log_odds if policy == "blend" else scores.votes[:, VOTERS.index(policy)]

    def decide(self, events: Batch, scores: Scores) -> Decisions:
        """Changes nothing."""
        policy, stakes = self._settings.policy, _stakes(events, scores)
        probabilities = sigmoid(self.log_odds(scores))
        savings, alternatives = _savings(probabilities, stakes), _alternatives(scores, stakes, self._model)
        wanted, method = savings > 0, "cost"
        if self.recall:
            wanted[:], method = (probabilities >= self.recall.threshold)[:, None], "recall"
        elif policy == "bmpm":
            wanted[:], method = (alternatives[policy] > 0)[:, None], "hyperplane"
        choice = _best(savings, wanted.any(axis=1))
        audit_rate = self._settings.audit_rate or 0.0
        return Decisions(
            scores=scores,
            probabilities=probabilities,
            savings=savings,
            method=method,
            wanted=wanted,
            first_choice=choice,
            by_model=choice,
            rules=events.rules,
            fixed=self._rule_actions[events.rules],
            let_through_rates=self._rule_lets_through[events.rules, None] * self._let_through,
            let_through_draws=self._draws(events, _LET_THROUGH_DRAW, needed=self._let_through.any()),
            drawn_for_audit=self._draws(events, _AUDIT_DRAW, needed=audit_rate) < audit_rate,
            alternatives=alternatives,
        )

    def _draws(self, events: Batch, seeds: tuple[int, int], *, needed: object) -> Floats:
        if not needed:
            return np.ones(len(events))
        # By id where there is one, so that an event gets the same answer whenever and however it is asked.
        draws = np.where(events.has_id, list(map(key_of, events.keys)), events.counts)
        return uniforms(draws.tolist(), self._seed, *seeds)


def _stakes(events: Batch, scores: Scores) -> Floats:
    """By event and action: what it loses against passing under label 0, and what it gains under label 1."""
    stakes = scores.importances[:, None, :]
    if not events.action_costs.shape[1]:
        return stakes
    return np.asarray(stakes + (events.action_costs - events.costs[:, None, (FP, TP)]) * (1, -1))


def _savings(probabilities: Floats, stakes: Floats) -> Floats:
    chances = probabilities[..., None]
    return np.asarray(chances * stakes[..., 1] - (1 - chances) * stakes[..., 0])


def _best(savings: Floats, flagged: Mask | np.bool_) -> Indices:
    return np.asarray((1 + savings.argmax(axis=-1)) * flagged)


def _alternatives(scores: Scores, stakes: Floats, model: Model) -> dict[str, Indices]:
    savings = _savings(sigmoid(np.vstack([scores.log_odds, scores.votes.T])), stakes)
    by_cost = _best(savings, (savings > 0).any(axis=-1))
    actions = {"blend": by_cost[0]} | {str(name): by_cost[1 + VOTERS.index(name)] for name in model.voters}
    if isinstance(bmpm := model.voters.get("bmpm"), BmpmVoter):
        column = VOTERS.index("bmpm")
        actions["bmpm"] = _best(savings[1 + column], scores.votes[:, column] > bmpm.threshold)
    return actions
