"""Tracks which fields the model has relied on lately, going by the reasons of its flags."""

import heapq
from collections.abc import Mapping, Sequence

from streamcost.config import Config
from streamcost.engine.undo.amendments import Removal, Undo
from streamcost.events.records import Cause
from streamcost.monitor.base import Monitor, Published, Seen
from streamcost.monitor.findings import Findings

_FLAGS_REMEMBERED, _FIELDS_KEPT = 1_000, 100


class FeatureUsage(Monitor):
    """Sums the effects in the flags' reasons by field, for `streamcost inspect`. It has no findings."""

    READS = (Published,)
    STORED_AS = "feature_usage"
    SAVED = ("effects", "flags")

    def __init__(self, config: Config, findings: Findings) -> None:
        super().__init__(config, findings)
        self.effects: dict[str, float] = {}
        """Summed by field, and halved every so many flags."""
        self.flags = 0

    def observe(self, seen: Seen) -> None:
        if isinstance(seen, Published):
            for prediction in seen.predictions:
                if prediction.flag:
                    self._count(prediction.causes)

    def undo(self, undo: Undo, removal: Removal) -> None:
        if removal.lessons:
            self.effects = {}

    def _count(self, causes: Sequence[Cause]) -> None:
        for cause in causes:
            self.effects[cause.field] = self.effects.get(cause.field, 0.0) + cause.effect
        self.flags += 1
        if not self.flags % _FLAGS_REMEMBERED:
            kept = heapq.nlargest(_FIELDS_KEPT, self.effects, key=self.effects.__getitem__)
            self.effects = {field: self.effects[field] / 2 for field in kept}


def shares_of(effects: Mapping[str, float]) -> dict[str, float]:
    """Each field's share of the summed effects, the largest first."""
    total = sum(effects.values())
    ranked = sorted(effects.items(), key=lambda item: -item[1])
    return {field: effect / total for field, effect in ranked if effect > 0}
