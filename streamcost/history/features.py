"""The features that are made from an entity's past."""

import enum
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from streamcost.config.names import canonical
from streamcost.events.features import Bag, Floats, key_of
from streamcost.events.places import km_between
from streamcost.history.last_places import points_in
from streamcost.history.plan import FOREVER, EntityKind, Plan, Role
from streamcost.history.scan import Past
from streamcost.history.sums import Sums, logs

_HOUR, _DAY = 3_600, 86_400
LEAST_HOURS = 1 / 60
"""A speed is taken over at least this long, so that two events at one moment have one."""
_SHARE_SCALE = 10
"""The factor on a share. The model takes each number's asinh, which then spreads those above 0.1 less."""
_PRIOR_VARIANCE = 0.25
"""The prior variance of a value's log. It counts as one event, so that a first few give no wild z-score."""
_ROUNDING = 1e-3
"""What is left of a sum when its positives are taken out is rounding error below this share."""


class FeatureGroup(enum.Enum):
    """Features that say much the same, and so make one reason for a flag."""

    PACE = enum.auto()
    REPORTS = enum.auto()
    VALUE = enum.auto()
    TREND = enum.auto()
    FLOW = enum.auto()
    TRAVEL = enum.auto()
    APART = enum.auto()


class Feature(NamedTuple):
    """The description of one history feature: its kind of entity, group, name, half-life and value field."""

    kind: EntityKind
    group: FeatureGroup
    name: str
    half_life: float = 0.0
    value: str = ""

    @property
    def key(self) -> int:
        """The feature's hashed key. Part of the state format."""
        return key_of(f"{self.kind.key}\0{self.name}\0{self.half_life:g}\0{canonical(self.value)}")


class _Column(msgspec.Struct):
    """One feature, for every kind of entity at once."""

    numbers: Sums | Floats
    """The feature's values, by event and kind of entity."""
    group: FeatureGroup
    name: str
    half_life: float = 0.0
    value: str = ""
    roles: tuple[Role, ...] = (Role.KEY,)
    """The kinds that have this feature."""
    needs_roles: bool = False
    """Whether only the keys of `history.same` have it."""


_EVERY_ROLE = tuple(Role)
_TIMED = (Role.KEY, Role.PAIR, Role.OTHER, Role.REVERSE)
_REPORTED = (Role.KEY, Role.OTHER)


class FeatureMaker:
    """Turns what is known of an event's entities, and its places, into the model's history features."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._half_lives = plan, plan.half_lives.tolist()
        keys = (kind.fields[0] for kind in plan.kinds if kind.role is Role.KEY)
        self._roles = {roles[0]: roles for roles in map(plan.roles_of, keys) if len(roles) > 1}
        """For the kind of each key in `history.same`: the kinds for its value in every role."""
        kinds = len(plan.kinds)
        found = {
            "sums": np.empty((0, kinds, len(plan.sums))),
            "places": np.empty((0, kinds, len(plan.places), 2)),
        }
        columns = list(self._columns(Past(found, *np.empty((3, 0, kinds))), np.empty((0, len(plan.values)))))
        wanted = [
            (c, k)
            for k, kind in enumerate(plan.kinds[: plan.modelled])
            for c, column in enumerate(columns)
            if kind.role in column.roles and (k in self._roles or not column.needs_roles)
        ]
        self._wanted = np.array(wanted, np.int64).reshape(-1, 2).T
        self.features = [Feature(plan.kinds[k], *msgspec.structs.astuple(columns[c])[1:5]) for c, k in wanted]
        """The features, in the order of each event's entries."""
        pairs = list(itertools.combinations(range(len(plan.places)), 2))
        self._place_pairs = np.array(pairs, np.int64).reshape(-1, 2).T
        for first, (second, _) in itertools.combinations(plan.places, 2):
            self.features.append(Feature(EntityKind(Role.KEY, first), FeatureGroup.APART, "km", value=second))
        self.report_keys = [feature.key for feature in self.features if feature.group is FeatureGroup.REPORTS]
        self._keys = np.array([feature.key for feature in self.features], np.uint32)

    def make(self, past: Past, values: Floats) -> Bag:
        """The events' features. Every event has every feature, as NaN where its past cannot tell."""
        table, (columns, kinds) = np.empty((len(values), len(self._keys)), np.float32), self._wanted
        if len(columns):
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                every = np.array([column.numbers for column in self._columns(past, values)], np.float32)
            table[:, : len(columns)] = every[columns, :, kinds].T
        if self._place_pairs.size:
            points, (first, second) = points_in(self._plan, values), self._place_pairs
            table[:, len(columns) :] = km_between(points[:, first], points[:, second])
        table[np.isinf(table)] = np.nan
        return Bag.of_table(self._keys, table)

    def _columns(self, past: Past, values: Floats) -> Iterator[_Column]:
        plan, sums = self._plan, past.found["sums"].transpose(2, 0, 1).copy()  # By sum, event and kind.
        events = sums[plan.columns("events", "one")]
        for half_life, count in zip(self._half_lives, events, strict=True):
            roles = _EVERY_ROLE if half_life == FOREVER else (Role.KEY, Role.PAIR, Role.PARTNERS, Role.OTHER)
            yield _Column(count, FeatureGroup.PACE, "events", half_life, roles=roles)
        yield _Column(past.since_last, FeatureGroup.PACE, "since last", roles=_TIMED)
        yield _Column(past.since_first, FeatureGroup.PACE, "since first")
        # Once every report has been taken out again, rounding must leave nothing behind.
        is_reported = sums[plan.columns("positives", "one")][-1] > 0
        np.copyto(sums, 0, where=plan.is_over_positives[:, None, None] & ~is_reported)
        yield from self._reports(sums, events)
        if self._roles:
            yield from self._reports_in_any_role(sums, events)
        for value, log in zip(plan.values, logs(values[:, : len(plan.values)]).T, strict=True):
            yield from self._against_its_past(sums, value, log[:, None])
            if plan.only_read:
                yield from self._against_its_other_role(sums, value, log[:, None])
        for number, (place, _) in enumerate(plan.places):
            km, seconds = past.found["places"][:, :, number].transpose(2, 0, 1)
            yield _Column(km, FeatureGroup.TRAVEL, "km", value=place)
            speed = km / np.maximum(seconds / _HOUR, LEAST_HOURS)
            yield _Column(speed, FeatureGroup.TRAVEL, "speed", value=place)

    def _against_its_other_role(self, sums: Sums, value: str, log: Sums) -> Iterator[_Column]:
        """Features that compare a value with the entity's recent sum in another role, as out against in."""
        plan = self._plan
        for half_life, total in zip(plan.spans, sums[plan.columns("events", "size", value)], strict=True):
            yield _Column(
                log - logs(total), FeatureGroup.FLOW, "against sum", half_life, value, (Role.OTHER,)
            )

    def _reports(self, sums: Sums, events: Sums) -> Iterator[_Column]:
        half_lives = self._half_lives
        positives = np.maximum(sums[self._plan.columns("positives", "one")], 0)
        shares = _SHARE_SCALE * positives / (events + 1)
        for half_life, reported, share in zip(half_lives, positives, shares, strict=True):
            roles = (*_REPORTED, Role.REVERSE) if half_life == FOREVER else _REPORTED
            yield _Column(reported, FeatureGroup.REPORTS, "positives", half_life, roles=roles)
            yield _Column(share, FeatureGroup.REPORTS, "share", half_life, roles=_REPORTED)
        # How much more a sum has decayed than the next tells the age of its positives: a short half-life
        # that of the newest, and a long one the mean. Unlike a stored time, it can be taken out again.
        for span in range(min(1, len(half_lives) - 2), len(half_lives) - 1):
            halvings = np.maximum(np.log2(positives[span + 1] / positives[span]), 0)
            age = halvings / (1 / half_lives[span] - 1 / half_lives[span + 1])
            yield _Column(age / _DAY, FeatureGroup.REPORTS, "age", half_lives[span])

    def _reports_in_any_role(self, sums: Sums, events: Sums) -> Iterator[_Column]:
        counts = np.array([sums[self._plan.columns("positives", "one")].clip(0), events])
        positives, events = together = np.zeros_like(counts)
        for kind, roles in self._roles.items():
            together[..., kind] = sum(counts[..., role] for role in roles)
        shares = _SHARE_SCALE * positives / (events + 1)
        for half_life, reported, share in zip(self._plan.half_lives, positives, shares, strict=True):
            yield _Column(
                reported, FeatureGroup.REPORTS, "positives in any role", half_life, needs_roles=True
            )
            yield _Column(share, FeatureGroup.REPORTS, "share in any role", half_life, needs_roles=True)

    def _against_its_past(self, sums: Sums, value: str, log: Sums) -> Iterator[_Column]:
        """Features that compare a value with the entity's usual one, which leaves out reported events."""
        plan, parts = self._plan, ("presence", "log", "squared")
        counts, totals, squares = (sums[plan.columns("events", of, value)] for of in parts)
        bad_count, bad_total, bad_squares = (sums[plan.columns("positives", of, value).start] for of in parts)
        count = counts[-1] - bad_count
        count = np.where(count > _ROUNDING * counts[-1], count, np.nan)
        usual = (totals[-1] - bad_total) / count
        variance = np.maximum((squares[-1] - bad_squares) / count - usual * usual, 0)
        deviation = np.sqrt((count * variance + _PRIOR_VARIANCE) / (count + 1))
        log_ratio, reported = log - usual, bad_total / bad_count
        yield _Column(log_ratio, FeatureGroup.VALUE, "log ratio", value=value)
        yield _Column(abs(log_ratio), FeatureGroup.VALUE, "distance", value=value)
        yield _Column(log_ratio / deviation, FeatureGroup.VALUE, "z-score", value=value)
        yield _Column(usual, FeatureGroup.VALUE, "usual", value=value)
        for half_life, trend in zip(plan.spans[:-1], (totals - counts * usual) / (counts + 1), strict=False):
            yield _Column(trend, FeatureGroup.TREND, "recent", half_life, value)
        yield _Column(reported - usual, FeatureGroup.REPORTS, "reported", value=value)
        yield _Column(log - reported, FeatureGroup.REPORTS, "against reported", value=value)
