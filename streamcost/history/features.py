"""The features that are made from an entity's past."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamcost.config.names import canonical
from streamcost.events.features import Bag, Floats, key_of
from streamcost.history.plan import Kind, Plan, Role
from streamcost.history.scan import Past, Sums, logs

_DAY = 86_400
_SHARE_SCALE = 10
"""The model takes the asinh of each number, which then spreads the shares above a tenth less."""
_PRIOR_VARIANCE = 0.25
"""Of a value's log. It counts as one event, so that an entity's first few give no wild z-score."""
_ROUNDING = 1e-3
"""What is left of a sum when its positives are taken out is rounding error below this share."""


class Topic(enum.Enum):
    """Features that say much the same, and so make one reason for a flag."""

    PACE = enum.auto()
    REPORTS = enum.auto()
    VALUE = enum.auto()
    TREND = enum.auto()


class Feature(NamedTuple):
    kind: Kind
    topic: Topic
    name: str
    half_life: float = 0.0
    value: str = ""

    @property
    def key(self) -> int:
        """Part of the state format."""
        return key_of(f"{self.kind.key}\0{self.name}\0{self.half_life:g}\0{canonical(self.value)}")


Columns = Iterator[tuple[Feature, Sums | Floats]]


class FeatureMaker:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        kinds = len(plan.kinds)
        nothing = Past(np.empty((0, kinds, len(plan.sums)), np.float32), *np.empty((2, 0, kinds)))
        self.features = [feature for feature, _ in self._columns(nothing, np.empty((0, len(plan.values))))]
        """In the order of each event's entries."""
        self.report_keys = [feature.key for feature in self.features if feature.topic is Topic.REPORTS]
        self._keys = np.array([feature.key for feature in self.features], np.uint32)

    def make(self, past: Past, values: Floats) -> Bag:
        """Every event has an entry for every feature, which is NaN where its past cannot tell."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            table = np.array([column for _, column in self._columns(past, values)], np.float32).T.ravel()
        table[np.isinf(table)] = np.nan
        return Bag(np.arange(len(values) + 1) * len(self._keys), np.tile(self._keys, len(values)), table)

    def _columns(self, past: Past, values: Floats) -> Columns:
        plan = self._plan
        for place, kind in enumerate(plan.kinds):
            sums = past.sums[:, place]
            events = sums[:, plan.columns("events", "one")].T
            for half_life, count in zip(plan.half_lives, events, strict=True):
                yield Feature(kind, Topic.PACE, "events", half_life), count
            if kind.role is not Role.PARTNERS:
                yield Feature(kind, Topic.PACE, "since last"), past.since_last[:, place]
            if kind.role is Role.KEY:
                yield Feature(kind, Topic.PACE, "since first"), past.since_first[:, place]
                # Once every report has been taken out again, rounding must leave nothing behind.
                is_reported = sums[:, plan.columns("positives", "one")][:, -1] > 0
                sums = np.where(plan.is_over_positives & ~is_reported[:, None], np.float32(0), sums)
                yield from self._reports(kind, sums, events)
                for value, log in zip(plan.values, logs(values).T, strict=True):
                    yield from self._against_its_past(kind, sums, value, log)

    def _reports(self, kind: Kind, sums: Sums, events: Sums) -> Columns:
        half_lives = self._plan.half_lives
        positives = sums[:, self._plan.columns("positives", "one")].T.clip(0)
        for half_life, reported, count in zip(half_lives, positives, events, strict=True):
            yield Feature(kind, Topic.REPORTS, "positives", half_life), reported
            yield Feature(kind, Topic.REPORTS, "share", half_life), _SHARE_SCALE * reported / (count + 1)
        # How much more a sum has decayed than the next tells the age of its positives: a short half-life
        # that of the newest, and a long one the mean. Unlike a stored time, it can be taken out again.
        for span in range(min(1, len(half_lives) - 2), len(half_lives) - 1):
            halvings = np.log2(positives[span + 1] / positives[span]).clip(0)
            age = halvings / (1 / half_lives[span] - 1 / half_lives[span + 1])
            yield Feature(kind, Topic.REPORTS, "age", half_lives[span]), age / _DAY

    def _against_its_past(self, kind: Kind, sums: Sums, value: str, log: Sums) -> Columns:
        """What is usual leaves out the events that were reported."""
        plan, parts = self._plan, ("presence", "log", "squared")
        counts, totals, squares = (sums[:, plan.columns("events", of, value)].T for of in parts)
        bad_count, bad_total, bad_squares = (
            sums[:, plan.columns("positives", of, value).start] for of in parts
        )
        count = counts[-1] - bad_count
        count = np.where(count > _ROUNDING * counts[-1], count, np.nan)
        usual = (totals[-1] - bad_total) / count
        variance = ((squares[-1] - bad_squares) / count - usual**2).clip(0)
        deviation = np.sqrt((count * variance + _PRIOR_VARIANCE) / (count + 1))
        yield Feature(kind, Topic.VALUE, "log ratio", value=value), log - usual
        yield Feature(kind, Topic.VALUE, "distance", value=value), abs(log - usual)
        yield Feature(kind, Topic.VALUE, "z-score", value=value), (log - usual) / deviation
        yield Feature(kind, Topic.VALUE, "usual", value=value), usual
        for half_life, recent, total in zip(plan.spans[:-1], counts, totals, strict=False):
            yield (
                Feature(kind, Topic.TREND, "recent", half_life, value),
                (total - recent * usual) / (recent + 1),
            )
        yield Feature(kind, Topic.REPORTS, "reported", value=value), bad_total / bad_count - usual
        yield Feature(kind, Topic.REPORTS, "against reported", value=value), log - bad_total / bad_count
