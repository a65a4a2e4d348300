"""From scores to flags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamcost.config import Config
from streamcost.config.settings import VOTERS
from streamcost.engine.budget import Budget, PeriodBudget, RateBudget
from streamcost.engine.recall import RecallTarget
from streamcost.events.decoder import Message
from streamcost.events.features import Floats, Mask, key_of
from streamcost.methods.sampling import uniforms
from streamcost.model.model import Model, Scores
from streamcost.model.regression import sigmoid
from streamcost.model.saved import Snapshot
from streamcost.model.voters.bmpm import BmpmVoter


@dataclass(frozen=True)
class Decisions:
    flags: Mask
    probabilities: Floats
    """NaN while the model is not ready."""
    savings: Floats
    decided_by: list[str]
    audits: Mask
    alternatives: dict[str, Mask]
    """What the blend and each voter would have flagged, alone and with no budget."""


class Decider:
    def __init__(self, config: Config) -> None:
        self._seed = config.seed
        settings = self._settings = config.decision
        self.recall = RecallTarget(settings.min_recall) if settings.min_recall else None
        self.budget: Budget | None = None
        if settings.max_flag_rate:
            self.budget = RateBudget(settings.max_flag_rate)
        elif settings.max_flags and settings.per:
            self.budget = PeriodBudget(settings.max_flags, settings.per)

    def log_odds(self, scores: Scores) -> Floats:
        """Those of the model that decides."""
        policy = self._settings.policy
        return scores.log_odds if policy == "blend" else scores.votes[:, VOTERS.index(policy)]

    def decide(
        self, events: Sequence[Message], scores: Scores, model: Model, times: Floats, *, spend: bool
    ) -> Decisions:
        policy = self._settings.policy
        probabilities = sigmoid(self.log_odds(scores))
        savings = _savings(probabilities, scores.importances)
        alternatives = _alternatives(scores, model)
        wanted, rule = alternatives[policy], "hyperplane" if policy == "bmpm" else "cost"
        if self.recall:
            wanted, rule = probabilities >= self.recall.threshold, "recall"
        flags = self.budget.grant(wanted, savings, times, spend=spend) if self.budget else wanted

        rules = (rule, "budget", "not_ready")
        decided_by = [rules[code] for code in ((wanted & ~flags) + 2 * np.isnan(probabilities)).tolist()]
        return Decisions(
            flags, probabilities, savings, decided_by, self._audits(events) & ~flags, alternatives
        )

    def close_step(self, now: float | None) -> None:
        if self.recall:
            self.recall.close_step()
        if self.budget:
            self.budget.close_step(now)

    def snapshot(self) -> Snapshot:
        return {type(part).__name__: part.snapshot() for part in (self.recall, self.budget) if part}

    def restore(self, state: Snapshot) -> None:
        """A limit that is new in the config starts afresh."""
        for part in (self.recall, self.budget):
            if part and type(part).__name__ in state:
                part.restore(state[type(part).__name__])

    def _audits(self, events: Sequence[Message]) -> Mask:
        if not self._settings.audit_rate:
            return np.zeros(len(events), bool)
        # By id where there is one, so that an event gets the same answer whenever and however it is asked.
        draws = [event.count if event.id is None else key_of(event.key) for event in events]
        return uniforms(draws, self._seed, 0, 1) < self._settings.audit_rate


def _savings(probabilities: Floats, importances: Floats) -> Floats:
    loss, gain = importances.T
    return np.asarray(probabilities * gain - (1 - probabilities) * loss)


def _alternatives(scores: Scores, model: Model) -> dict[str, Mask]:
    by_cost = _savings(sigmoid(np.vstack([scores.log_odds, scores.votes.T])), scores.importances) > 0
    flags = {"blend": by_cost[0]} | {str(name): by_cost[1 + VOTERS.index(name)] for name in model.voters}
    if isinstance(bmpm := model.voters.get("bmpm"), BmpmVoter):
        flags["bmpm"] = scores.votes[:, VOTERS.index("bmpm")] > bmpm.threshold
    return flags
