"""Surprises: labels that the model does not expect, whether they come inline or apart."""

import numpy as np

from streamcost.engine.labels.join import Join
from streamcost.engine.labels.scored import STUB
from streamcost.events.batch import NO_LABEL, TAKEN_BACK, Batch
from streamcost.events.features import Bag, Features
from streamcost.model.frozen import FrozenModel
from streamcost.model.regression import sigmoid

_SURPRISING_ERROR = 0.1
_SCORED_AT_ONCE = 32


def first_surprise(batch: Batch, join: Join, model: FrozenModel) -> int | None:
    """The first row at which an event and its label have both come, and the model expects the other label.

    An event is scored without its history, which those in the batch do not have yet. So it is scored alike
    whether it is in the batch or already waits, and polls do not matter.
    """
    keys = batch.keys.tolist()
    waiting = join.waiting_for(keys)
    # The waiting events are numbered after the batch's rows.
    places = {key: place for place, key in enumerate(waiting.keys, len(batch))}
    pairs = _pairs(batch, places, join.early_labels(keys))
    has_features = np.append(np.ones(len(batch), bool), waiting.rows["room"] != STUB)
    if not (pairs := [pair for pair in pairs if has_features[pair[1]]]):
        return None

    features, importances = batch.features, batch.importances
    if waiting:
        features = Features.concatenate([features, waiting.features()])
        importances = np.concatenate([importances, waiting.rows["class_importances"]])
    features = features._replace(history=Bag.empty(len(importances)))
    for start in range(0, len(pairs), _SCORED_AT_ONCE):
        rows, events, labels = np.array(pairs[start : start + _SCORED_AT_ONCE]).T
        scores = model.score(model.encoder.with_category_stats(features.take(events)), importances[events])
        surprises = abs(labels - sigmoid(scores.log_odds)) > _SURPRISING_ERROR
        if surprises.any():
            return int(rows[surprises.argmax()])
    return None


def _pairs(batch: Batch, places: dict[str, int], early: dict[str, int]) -> list[tuple[int, int, int]]:
    """Each row that brings an event and a label together, with the place of that event and the label."""
    pairs = []
    records = zip(batch.keys.tolist(), batch.labels.tolist(), batch.scorable, batch.faults, strict=True)
    for row, (key, own_label, is_event, fault) in enumerate(records):
        label = own_label
        if is_event and not fault and key not in places:
            places[key] = row
            label = early.get(key, NO_LABEL) if label == NO_LABEL else label
        if label in (NO_LABEL, TAKEN_BACK):
            continue
        if key in places:
            pairs.append((row, row if is_event else places[key], label))
        elif not fault:
            early[key] = label
    return pairs
