"""The recall target: finds the highest probability threshold that catches a given share of positives."""

from collections.abc import Mapping

import numpy as np

from streamcost.engine.labels.scored import Scored
from streamcost.events.features import Floats
from streamcost.model.saved import Saved, Snapshot

_MISSES_IN_WINDOW = 15
"""The window of recent positives is sized to hold about this many below the threshold."""
_MAX_WINDOW = 50_000
_COUNT, _PROBABILITY, _WEIGHT, _IS_NEW = range(4)
"""The columns of `RecallTarget.positives`. Part of the state format."""


class RecallTarget(Saved):
    """A threshold that follows a weighted quantile of the probabilities given to recent positives."""

    SAVED = ("threshold", "positives")

    def __init__(self, recall: float) -> None:
        self._missed = 1 - recall
        self.threshold = 0.0
        self.positives = np.empty((0, 4))
        """The recent positives: sequence number, probability when scored, weight, 1 if new in this step."""

    def observe(self, scored: Scored, weights: Floats) -> None:
        if (counts := (scored["label"] == 1) & ~np.isnan(scored["probability"])).any():
            scored = scored[counts]
            rows = np.column_stack(
                [scored["latest_record"], scored["probability"], weights[counts], np.ones(len(scored))]
            )
            self.positives = np.concatenate([self.positives, rows])

    def withdraw(self, scored: Scored) -> None:
        self.positives = self.positives[~np.isin(self.positives[:, _COUNT], scored["latest_record"])]

    def close_step(self) -> None:
        if not (new := self.positives[:, _IS_NEW] == 1).any():
            return
        arrived = self.positives[new]
        rows = np.concatenate([self.positives[~new], arrived[np.argsort(arrived[:, _COUNT])]])
        rows[:, _IS_NEW] = 0
        # With audits, few of the misses are seen, so it takes a longer window to hold enough of them.
        window = min(_MISSES_IN_WINDOW / self._missed * rows[:, _WEIGHT].max(), _MAX_WINDOW)
        self.positives = rows[-int(window) :]
        order = np.argsort(self.positives[:, _PROBABILITY], kind="stable")
        _, probabilities, weights, _ = self.positives[order].T
        # As in conformal prediction, the next positive is equally likely in each of n + 1 gaps.
        if (misses := self._missed * (weights.sum() + 1)) >= 1:  # With fewer, the threshold stays.
            spared = np.searchsorted(np.cumsum(weights), misses, side="right")
            self.threshold = float(probabilities[spared - 1]) if spared else 0.0


class Recalls:
    """The recall targets of a task, by the key of their tag. That of a single flag has the key 0."""

    def __init__(self) -> None:
        self.targets: dict[int, RecallTarget] = {}

    def threshold(self, tag: int = 0) -> float | None:
        return self.targets[tag].threshold if tag in self.targets else None

    def configure(self, recalls: Mapping[int, float | None]) -> None:
        """Aim at these recalls. A target that there was before goes on from what it has seen."""
        saved, self.targets = (
            self.snapshot(),
            {tag: RecallTarget(each) for tag, each in recalls.items() if each},
        )
        self.restore(saved)

    def adopt(self, thresholds: Mapping[int, float]) -> None:
        """Take another worker's thresholds, where this one has not seen enough positives to have its own."""
        for tag, target in self.targets.items():
            target.threshold = target.threshold or thresholds.get(tag, 0.0)

    def observe(self, scored: Scored, weights: Floats) -> None:
        for tag, target in self.targets.items():
            own = scored["tag"] == tag
            target.observe(scored.compress(own), weights[own])

    def withdraw(self, scored: Scored) -> None:
        for tag, target in self.targets.items():
            target.withdraw(scored.compress(scored["tag"] == tag))

    def close_step(self) -> None:
        for target in self.targets.values():
            target.close_step()

    def snapshot(self) -> Snapshot:
        return {str(tag): target.snapshot() for tag, target in self.targets.items()}

    def restore(self, state: Snapshot) -> None:
        for tag, target in self.targets.items():
            if saved := state.get(str(tag)):
                target.restore(saved)
