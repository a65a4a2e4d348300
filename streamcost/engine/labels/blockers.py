"""Detection of flags that block their events although the config does not say so.

A blocked payment is never charged back. So if our flags, or a baseline's, never draw a report where the model
expects many, they are taken to block. Until they have drawn one, their silence is not learned: the model
would otherwise stop expecting any.
"""

import math

import numpy as np

from streamcost.engine.labels.scored import Scored
from streamcost.events.batch import NO_LABEL
from streamcost.events.features import Floats, Indices
from streamcost.model.balance import Balance
from streamcost.model.saved import Saved

_POLICIES = 64
_BITS = np.uint64(1) << np.arange(_POLICIES, dtype=np.uint64)
_FAR_BEYOND_CHANCE = 12.0
"""The expected reports that prove blocking if none comes: a chance of 6 in a million (at half, 1 in 400)."""
_SUSPICIOUS = 4.0
_EXPECTED_FOR_AN_EXCEPTION = 50.0
"""The expected reports that one real report offsets. Now and then a blocked event is let through by hand."""
_LESSONS_TO_TRUST = 30
"""The lessons of the rarer class before which a model's probabilities prove nothing."""


class Blockers(Saved):
    """Counts how many reports each policy's flags were expected to draw, and how many they drew."""

    SAVED = ("expected", "reported", "trusted_from")

    def __init__(self) -> None:
        self.expected, self.reported = np.zeros(_POLICIES + 1), np.zeros(_POLICIES + 1)
        """The two counts by policy number. The last entry is for all events."""
        self.trusted_from = math.inf
        """The first version of the model whose probabilities count."""
        self.watched: Indices = np.empty(0, np.int64)
        """The numbers of the policies that could be blocking unannounced."""

    def follow(self, balance: Balance) -> None:
        """Note when the model has learned enough to be trusted."""
        if balance.age >= _LESSONS_TO_TRUST:
            self.trusted_from = min(self.trusted_from, float(balance.lessons.sum()))

    def inherit(self, earlier: "Blockers") -> None:
        """Start from another run's evidence on the baselines. Our own flags may block in one run alone."""
        self.expected[1:], self.reported[1:] = earlier.expected[1:], earlier.reported[1:]

    def count_due(self, scored: Scored) -> None:
        """Count events whose silence has become due, and so would be learned as 0."""
        is_open = (scored["label"] == NO_LABEL) & ~scored["blocked"] & ~scored["blocked_elsewhere"]
        chances = np.nan_to_num(scored["probability"]) * (is_open & (scored["version"] >= self.trusted_from))
        self.expected[self.watched] += self._flags(scored) @ chances
        self.expected[-1] += chances.sum()

    def count_reports(self, scored: Scored) -> None:
        self.reported[self.watched] += self._flags(scored).sum(axis=1)
        self.reported[-1] += len(scored)

    def blocking(self) -> Indices:
        """The numbers of the policies whose flags are taken to block."""
        return self.watched[self._evidence() >= _FAR_BEYOND_CHANCE]

    def masks(self) -> tuple[int, int]:
        """The bits of the policies that are taken to block, and of those that are suspected of it."""
        bits, evidence = _BITS[self.watched], self._evidence()
        # Our own flags are where the model learns most, so it takes some evidence to go without them.
        is_suspect = (self.reported[self.watched] == 0) & ((self.watched != 0) | (evidence >= _SUSPICIOUS))
        return int(bits[evidence >= _FAR_BEYOND_CHANCE].sum()), int(bits[is_suspect].sum())

    def _evidence(self) -> Floats:
        """The evidence that each watched policy blocks, in reports that were expected and did not come."""
        expected, reported = self.expected[self.watched], self.reported[self.watched]
        # A young model may expect far too many everywhere, which the events that were not flagged show.
        fared = ((self.reported[-1] - reported) / (self.expected[-1] - expected + 1)).clip(max=1)
        return np.asarray(fared * expected - _EXPECTED_FOR_AN_EXCEPTION * reported)

    def _flags(self, scored: Scored) -> Floats:
        return np.asarray(scored["flags"] & _BITS[self.watched, None] != 0, float)
