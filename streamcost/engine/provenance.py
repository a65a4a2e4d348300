"""When and from where each event's label came, which is what `undo` goes by."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamcost.engine.amendments import Undo
from streamcost.engine.settlement import Arrivals
from streamcost.engine.waiting import Label, Scored
from streamcost.events.batch import NO_LABEL
from streamcost.events.features import Keys, Mask, key_of

_PARTS = ("label", "heard", "origin")


def origin_keys(origins: Sequence[str]) -> Keys:
    """0 for a label that an earlier release stored."""
    keys = {origin: key_of(origin) for origin in set(origins)}
    return np.fromiter(map(keys.__getitem__, origins), np.uint32, len(origins))


def relabelled(before: Scored, labels: Sequence[Label]) -> tuple[Scored, Mask]:
    """The rows with these labels, and which of them differ. The last label is kept as the earlier one.

    A repeat is noted too while there is room, so that the label stands if only one of the two is undone.
    """
    scored, values = before.copy(), np.array([label.value for label in labels])
    noted = (values != before["label"]) | (before["earlier_label"] == NO_LABEL)
    new = values, np.array([label.heard for label in labels]), origin_keys([each.origin for each in labels])
    for part, column in zip(_PARTS, new, strict=True):
        scored[f"earlier_{part}"][noted], scored[part][noted] = before[part][noted], column[noted]
    return scored, noted


def reverted(before: Scored, undo: Undo) -> tuple[Scored, Mask, Mask]:
    """The rows as if those labels had never come; which lost their last label, and which the one before."""
    scored = before.copy()
    last = undo.covers(before["heard"], before["origin"])
    earlier = undo.covers(before["earlier_heard"], before["earlier_origin"])
    scored["earlier_label"][earlier], scored["earlier_origin"][earlier] = NO_LABEL, 0
    for part in _PARTS:
        scored[part][last] = scored[f"earlier_{part}"][last]
    scored["earlier_label"][last], scored["earlier_origin"][last] = NO_LABEL, 0
    return scored, last, earlier


def covered(labels: Sequence[Label], undo: Undo) -> Mask:
    return undo.covers(
        np.array([each.heard for each in labels]), origin_keys([each.origin for each in labels])
    )


def were_undone(labels: Sequence[Label], undos: Sequence[Undo]) -> Mask:
    """For labels that a worker reads again, or reads only after the undo."""
    undone = np.zeros(len(labels), bool)
    sources, offsets = [label.source for label in labels], np.array([label.offset for label in labels])
    for undo in undos:
        undone |= covered(labels, undo) & undo.came_before(sources, offsets)
    return undone


def without_undone(arrivals: Arrivals, undos: Sequence[Undo]) -> Arrivals:
    events, undone = arrivals.events, were_undone(arrivals.labels, undos)
    labels = [label for label, is_undone in zip(arrivals.labels, undone, strict=True) if not is_undone]
    origins, stripped = origin_keys(events.origins()), np.zeros(len(events), bool)
    for undo in undos:
        stripped |= undo.covers(events.heard, origins) & undo.came_before(events.sources, events.offsets)
    stripped &= events.labels != NO_LABEL
    arrivals.tally.update(labels=int(stripped.sum()), undone_labels=int(stripped.sum() + undone.sum()))
    events = events.with_columns(
        labels=np.where(stripped, np.int8(NO_LABEL), events.labels),
        labelled_costs=np.where(stripped[:, None], events.costs, events.labelled_costs),
    )
    return replace(arrivals, events=events, labels=labels)
