"""Label coverage: the share of events that get a label, and the weights that correct for the rest."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamcost.engine.labels.scored import Scored, is_flagged
from streamcost.engine.ledger.entries import Entries
from streamcost.events.features import Floats, Indices
from streamcost.model.saved import Saved

PASSED, AUDITED, FLAGGED = range(3)
"""The groups of events: unflagged, unflagged but audited, and flagged. Part of the state format."""
_ENOUGH_POSITIVES, _ENOUGH_LABELS = 15, 30
"""How many positives, and how many labels, it takes to rule out chance."""
_AUDIT_MEMORY = 500
"""A label's recent counts are halved once they include more audits than this."""


class AuditWeights(NamedTuple):
    """Inverse propensity weights: an audited event also stands for those like it that get no label."""

    unreported: Floats
    """The share of passed events that get no label unless they are audited, by label. Any class is a 0."""
    of_tags: Mapping[int, Floats] = {}
    """The same for each tag, by its key."""

    def of(self, scored: Scored) -> Floats:
        weights = np.ones(len(scored))
        if len(rows := np.flatnonzero(scored["audit"] & ~scored["came_labelled"])):
            audited = scored.take(rows)
            shares = np.array([self.of_tags.get(tag, self.unreported) for tag in audited["tag"].tolist()])
            weights[rows] += (1 / audited["audit_rate"] - 1) * np.where(
                audited["label"] == 1, shares[:, 1], shares[:, 0]
            )
        return weights


class Coverage(Saved):
    """Counts of events and of their labels, for passed, audited and flagged events."""

    SAVED = ("events", "labelled", "recent", "unreported", "blocked", "let_through", "asks")

    def __init__(self, audit_rate: float | None) -> None:
        self.audit_rate = audit_rate
        self.events = np.zeros(3, np.int64)
        """The events of each group."""
        self.labelled = np.zeros((3, 2), np.int64)
        """The labelled events, by group and label."""
        self.recent = np.zeros((3, 2))
        """Decayed counts like `labelled`, of the events that came unlabelled while audits were on."""
        self.unreported = np.ones(2)
        self.blocked = self.let_through = 0
        self.asks = np.zeros((2, 2), np.int64)
        """The events whose label was asked for, unflagged and flagged; then those of them that have one."""

    def count_events(self, scored: Scored) -> None:
        self.events += np.bincount(_groups(scored), minlength=3)
        self.blocked += int(np.count_nonzero(scored["blocked"]))
        self.let_through += int(np.count_nonzero(scored["let_through"]))
        self.asks[0] += _asks(scored)

    def count_labels(self, entries: Entries) -> None:
        """Count labelled events. As in the ledger, negative weights take them out again."""
        scored, sign = entries.scored, -1 if (entries.weights < 0).any() else 1
        cells = 2 * _groups(scored) + (scored["label"] == 1)
        self.labelled += sign * np.bincount(cells, minlength=6).reshape(3, 2)
        self.asks[1] += sign * _asks(scored)
        if self.audit_rate:
            auditable = (scored["audit_rate"] > 0) & ~scored["came_labelled"]
            self.recent += sign * np.bincount(cells[auditable], minlength=6).reshape(3, 2)

    def copy(self) -> "Coverage":
        """The counts as they stand."""
        counts = Coverage(self.audit_rate)
        counts.events, counts.labelled = self.events.copy(), self.labelled.copy()
        counts.asks = self.asks.copy()
        return counts

    def close_step(self) -> None:
        """Estimate `unreported`, from the passed events that got each label and the number audits imply."""
        if rate := self.audit_rate:
            self.recent *= np.where(self.recent[AUDITED] > _AUDIT_MEMORY, 0.5, 1.0)
            passed = np.maximum(self.recent[AUDITED], rate) * (1 / rate - 1)
            self.unreported = (1 - self.recent[PASSED] / passed).clip(0, 1)

    @property
    def has_only_positives(self) -> bool:
        """True if many labels have come, all of them 1, while most events have none."""
        negatives, positives = self.labelled.sum(axis=0)
        return bool(not negatives and _ENOUGH_POSITIVES <= positives < self.events.sum() / 2)

    @property
    def favours_flags(self) -> bool:
        """True if passed events get labels less than half as often as flags, so that misses go unseen."""
        flagged, passed = self.share(FLAGGED), self.share(PASSED)
        is_clear = self.labelled[FLAGGED].sum() >= _ENOUGH_LABELS
        return bool(is_clear and flagged and passed is not None and passed < flagged / 2)

    @property
    def favours_asks(self) -> bool:
        """True if flags get labels less than half as often as asks. The closest calls are no fair sample."""
        (asked, answered), (asked_flags, answered_flags) = self.asks.sum(axis=1), self.asks[:, 1]
        flags, labelled = self.events[FLAGGED] - asked_flags, self.labelled[FLAGGED].sum() - answered_flags
        is_mostly_asks = 2 * answered > self.labelled.sum()
        return bool(answered and (2 * labelled * asked < flags * answered or (is_mostly_asks and not flags)))

    def share(self, *groups: int) -> float | None:
        """The share of these groups' events that have a label.

        It is capped at 1, since a worker also books labels for events that another has counted.
        """
        events = int(self.events[list(groups)].sum())
        return min(1.0, int(self.labelled[list(groups)].sum()) / events) if events else None


def _groups(scored: Scored) -> Indices:
    return np.where(is_flagged(scored), FLAGGED, scored["audit"])


def _asks(scored: Scored) -> Indices:
    return np.bincount(scored["flags"][scored["ask"]].astype(np.int64) & 1, minlength=2)
