"""Gathers why an event got its decision, as plain data. docs/reference/commands.md lists the keys."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streamcost.config.classes import class_key
from streamcost.config.settings import FLAG, PASS, VOTERS
from streamcost.engine import Engine
from streamcost.engine.labels.change import questions_of
from streamcost.engine.labels.join import Join
from streamcost.engine.labels.scored import Options
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.engine.ledger.confusions import Confusions, scales_of
from streamcost.engine.tasks import Task
from streamcost.events.batch import NO_LABEL
from streamcost.events.features import key_of
from streamcost.events.labels import tag_key
from streamcost.events.records import Prediction, TagPrediction
from streamcost.model.regression import sigmoid
from streamcost.monitor.label_anomalies import LabelAnomalyDetector
from streamcost.state.stored_engine import StoredEngine


def explanation(
    key: str, stored: StoredEngine, engine: Engine, joins: Sequence[Join]
) -> dict[str, Any] | None:
    """The explanation of the latest decision on this key, if its event waits in `joins` or has been kept."""
    event, kept = next(filter(None, (join.waiting_for([key]) for join in joins)), None), engine.kept.find(key)
    if event is None:
        if kept is None:
            return None
        found = _described(kept.event, kept.evidence.answer.prediction, stored, engine)
        return found | {
            "wait": "ended" if kept.has_ended else "dropped",
            "as_published": kept.evidence.is_published,
        }
    [row], answer = event.rows, stored.answers.find([key]).get(key) if stored.answers else None
    if answer and answer.offset == row["offset"]:
        prediction, is_published = answer.prediction, True
    elif kept and kept.event.counts == event.counts:  # It is a stub, which has lost its reasons.
        prediction, is_published = kept.evidence.answer.prediction, kept.evidence.is_published
    else:
        prediction, is_published = engine.task.as_decided(event)[0], not row["rebuilt"]
    return _described(event, prediction, stored, engine) | {"wait": "waiting", "as_published": is_published}


def _described(
    event: WaitingEvents, prediction: Prediction, stored: StoredEngine, engine: Engine
) -> dict[str, Any]:
    [row], task = event.rows, engine.task
    prediction = _masked_again(prediction, task)
    origins = {key_of(name): name for name in stored.monitors[LabelAnomalyDetector].sources}
    use = next((use for use in reversed(stored.configs) if use.digest == prediction.config), None)
    found = msgspec.to_builtins(prediction) | {
        "config_since": use and use.began,
        "is_current_config": prediction.config == task.digest,
        "label_source": origins.get(row["origin"]),
        "label_time": row["heard"] if row["origin"] else None,
        "rebuilt": row["rebuilt"],
    }
    if engine.config.classes:
        found |= _of_classes(event, prediction, task.books.confusions)
    elif prediction.tags:
        rows = {own["tag"]: own for own in questions_of(event)[0].rows}
        for name, tag in prediction.tags.items():
            if (own := rows.get(tag_key(name))) is not None:
                found["tags"][name] |= _of_flag(own, event.options()[0], tag, task)
        found["threshold"] = row["threshold"]
        found["label"] = (
            None if row["label"] == NO_LABEL else [n for n, t in found["tags"].items() if t.get("label")]
        )
    else:
        found |= _of_flag(row, event.options()[0], prediction, task)
    # Through JSON, since that turns NaN into null.
    plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(found, enc_hook=np.generic.item))
    return plain


def _masked_again(prediction: Prediction, task: Task) -> Prediction:
    """An earlier release, or an earlier config, may have stored what is not to be shown now."""
    masked = task.describer.masked_again
    prediction = replace(prediction, reasons=tuple(map(masked, prediction.reasons)))
    if prediction.tags:
        prediction.tags = {
            n: replace(t, reasons=tuple(map(masked, t.reasons))) for n, t in prediction.tags.items()
        }
    return prediction


def _of_flag(
    row: np.void, options: Options, decided: Prediction | TagPrediction, task: Task
) -> dict[str, Any]:
    names, costs = task.ledger.actions.names, row["cost_matrix"]
    offered = {names[o["action"]]: (o["if_negative"], o["if_positive"]) for o in options}
    offered = {PASS: costs[0]} | (offered or {FLAG: costs[1]})
    chance = decided.probability if decided.ready else math.nan
    # A blocked event's silence is stored as a 0, but says nothing.
    is_unknown = row["label"] == NO_LABEL or (row["blocked"] and not row["origin"])
    false_alarm, miss = row["class_importances"].tolist()
    return {
        "costs": {
            name: {"if_negative": no, "if_positive": yes, "expected": (1 - chance) * no + chance * yes}
            for name, (no, yes) in offered.items()
        },
        "break_even_probability": false_alarm / (false_alarm + miss) if miss > 0 <= false_alarm else None,
        "threshold": row["threshold"],
        "instead_of": names[row["action"]] if row["let_through"] else None,
        "votes": {v: p for v, p in zip(VOTERS, sigmoid(row["votes"]), strict=True) if not np.isnan(p)},
        "label": None if is_unknown else row["label"],
    }


def _of_classes(event: WaitingEvents, prediction: Prediction, confusions: Confusions) -> dict[str, Any]:
    """The label, what it made the action cost, and what that would have cost on each of the likeliest."""
    [row], names = event.rows, [*(prediction.probabilities or ())]
    supposed = event.rows.repeat(len(names))
    supposed["label"] = list(map(class_key, names))
    is_labelled = row["label"] != NO_LABEL
    return {
        "scale": scales_of(event.rows)[0],
        "cost_by_class": dict(zip(names, confusions.spent_on(supposed), strict=True)),
        "threshold": row["threshold"],
        "label": confusions.name_of(row["label"]) if is_labelled else None,
        "spent": confusions.spent_on(event.rows)[0] if is_labelled else None,
    }
