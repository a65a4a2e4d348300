"""What a decision leaves behind: the prediction that goes out, and the row that waits for the label."""

import itertools

import numpy as np

from streamcost.config import Config
from streamcost.engine.decide.decision import Decisions
from streamcost.engine.ledger import OURS, Ledger
from streamcost.engine.waiting import SCORED, Scored
from streamcost.events.batch import Batch
from streamcost.events.records import Prediction
from streamcost.model.model import Model
from streamcost.model.regression import sigmoid


def predictions_of(events: Batch, decisions: Decisions, model: Model, name: str) -> list[Prediction]:
    """Without their reasons."""
    ready = ~np.isnan(decisions.probabilities)
    base_rate = sigmoid(np.array(model.balance.log_odds))
    return list(
        map(
            Prediction,
            events.ids.tolist(),
            decisions.flags.tolist(),
            np.where(ready, decisions.probabilities, base_rate).tolist(),
            np.where(ready, decisions.savings, 0.0).tolist(),
            ready.tolist(),
            decisions.decided_by,
            itertools.repeat(model.version),
            decisions.audits.tolist(),
            itertools.repeat(name),
        )
    )


def scored_rows(events: Batch, decisions: Decisions, model: Model, ledger: Ledger, config: Config) -> Scored:
    """What the ledger and the model will need to know once the labels come."""
    baselines = dict(zip(config.baselines, events.baselines.T == 1, strict=True))
    scored = np.zeros(len(events), SCORED)
    scored["latest_record"], scored["offset"], scored["time"] = events.counts, events.offsets, events.times
    scored["costs"], scored["class_importances"] = events.costs, events.importances
    scored["votes"], scored["surge"], scored["version"] = (
        decisions.scores.votes,
        model.blend.surge,
        model.version,
    )
    scored["probability"], scored["saving"] = decisions.probabilities, decisions.savings
    scored["policies"], scored["flags"] = ledger.bits(
        {OURS: decisions.flags} | decisions.alternatives | baselines
    )
    scored["audit"], scored["audit_rate"] = decisions.audits, config.decision.audit_rate or 0.0
    return scored
