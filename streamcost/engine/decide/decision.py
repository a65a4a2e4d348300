"""The decision rule: which events are worth flagging, before any budget has its say."""

from dataclasses import dataclass, replace

import numpy as np

from streamcost.config import Config
from streamcost.config.settings import VOTERS
from streamcost.engine.decide.recall import RecallTarget
from streamcost.events.batch import Batch
from streamcost.events.features import Floats, Mask, key_of
from streamcost.methods.sampling import uniforms
from streamcost.model.model import Model, Scores
from streamcost.model.regression import sigmoid
from streamcost.model.voters.bmpm import BmpmVoter

_AUDIT_DRAW = (0, 1)
"""Extra seeds that make the audit sample independent of the other draws."""


@dataclass(frozen=True)
class Decisions:
    scores: Scores
    probabilities: Floats
    """NaN while the model is not ready."""
    savings: Floats
    """What flagging is expected to save over letting pass."""
    rule: str
    wanted: Mask
    """What the rule would flag."""
    flags: Mask
    """What is flagged: the same, less what a budget has refused."""
    drawn_for_audit: Mask
    alternatives: dict[str, Mask]
    """What the blend and each voter would have flagged, alone and with no budget."""

    def limited_to(self, granted: Mask) -> "Decisions":
        return replace(self, flags=granted)

    @property
    def audits(self) -> Mask:
        return self.drawn_for_audit & ~self.flags

    @property
    def refused(self) -> Mask:
        return self.wanted & ~self.flags

    @property
    def decided_by(self) -> list[str]:
        names = (self.rule, "budget", "not_ready")
        return [names[code] for code in np.where(np.isnan(self.probabilities), 2, self.refused).tolist()]


class Decider:
    def __init__(self, config: Config, model: Model) -> None:
        self._seed, self._settings, self._model = config.seed, config.decision, model
        self.recall = RecallTarget(config.decision.min_recall) if config.decision.min_recall else None

    def log_odds(self, scores: Scores) -> Floats:
        """Those of the model that decides."""
        policy = self._settings.policy
        return scores.log_odds if policy == "blend" else scores.votes[:, VOTERS.index(policy)]

    def decide(self, events: Batch, scores: Scores) -> Decisions:
        """Changes nothing."""
        policy = self._settings.policy
        probabilities = sigmoid(self.log_odds(scores))
        alternatives = _alternatives(scores, self._model)
        wanted, rule = alternatives[policy], "hyperplane" if policy == "bmpm" else "cost"
        if self.recall:
            wanted, rule = probabilities >= self.recall.threshold, "recall"
        savings = _savings(probabilities, scores.importances)
        return Decisions(
            scores, probabilities, savings, rule, wanted, wanted, self._draw(events), alternatives
        )

    def _draw(self, events: Batch) -> Mask:
        if not self._settings.audit_rate:
            return np.zeros(len(events), bool)
        # By id where there is one, so that an event gets the same answer whenever and however it is asked.
        draws = np.where(events.has_id, list(map(key_of, events.keys)), events.counts)
        return uniforms(draws.tolist(), self._seed, *_AUDIT_DRAW) < self._settings.audit_rate


def _savings(probabilities: Floats, importances: Floats) -> Floats:
    loss, gain = importances.T
    return np.asarray(probabilities * gain - (1 - probabilities) * loss)


def _alternatives(scores: Scores, model: Model) -> dict[str, Mask]:
    by_cost = _savings(sigmoid(np.vstack([scores.log_odds, scores.votes.T])), scores.importances) > 0
    flags = {"blend": by_cost[0]} | {str(name): by_cost[1 + VOTERS.index(name)] for name in model.voters}
    if isinstance(bmpm := model.voters.get("bmpm"), BmpmVoter):
        flags["bmpm"] = scores.votes[:, VOTERS.index("bmpm")] > bmpm.threshold
    return flags
