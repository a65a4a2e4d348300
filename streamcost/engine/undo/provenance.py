"""When and from where each event's label came, which is what `undo` goes by."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamcost.engine.labels.settlement import Arrivals
from streamcost.engine.labels.waiting import Label
from streamcost.engine.undo.amendments import Undo
from streamcost.events.batch import NO_LABEL
from streamcost.events.costs import cost_matrices
from streamcost.events.features import Keys, Mask, key_of


def origin_keys(origins: Sequence[str]) -> Keys:
    """Hash the names of labels' sources. A label that an earlier release stored gets 0."""
    keys = {origin: key_of(origin) for origin in set(origins)}
    return np.fromiter(map(keys.__getitem__, origins), np.uint32, len(origins))


def covered(labels: Sequence[Label], undo: Undo) -> Mask:
    return undo.covers(
        np.array([each.heard for each in labels]), origin_keys([each.origin for each in labels])
    )


def were_undone(labels: Sequence[Label], undos: Sequence[Undo]) -> Mask:
    """Mask of the labels that an undo covers, though a worker reads them again or only after it."""
    undone = np.zeros(len(labels), bool)
    sources, offsets = [label.source for label in labels], np.array([label.offset for label in labels])
    for undo in undos:
        undone |= covered(labels, undo) & undo.came_before(sources, offsets)
    return undone


def without_undone(arrivals: Arrivals, undos: Sequence[Undo]) -> Arrivals:
    """Remove the undone labels from a batch, including those that events brought."""
    events, undone = arrivals.events, were_undone(arrivals.labels, undos)
    labels = [label for label, is_undone in zip(arrivals.labels, undone, strict=True) if not is_undone]
    origins, stripped = origin_keys(events.origins()), np.zeros(len(events), bool)
    for undo in undos:
        stripped |= undo.covers(events.heard, origins) & undo.came_before(events.sources, events.offsets)
    stripped &= events.labels != NO_LABEL
    arrivals.tally.update(labels=int(stripped.sum()), undone_labels=int(stripped.sum() + undone.sum()))
    events = events.with_columns(
        labels=np.where(stripped, np.int32(NO_LABEL), events.labels),
        labelled_costs=np.where(stripped[:, None, None], cost_matrices(events.costs), events.labelled_costs),
    )
    return replace(arrivals, events=events, labels=labels)
