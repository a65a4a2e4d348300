"""Says in an analyst's words what some features of an event's history hold."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from streamcost.config.duration import Duration
from streamcost.history.features import LEAST_HOURS, Feature, FeatureGroup
from streamcost.history.plan import FOREVER, SECONDS_PER_EVENT, EntityKind, Role

_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_SEVERAL = 1.5
"""A decayed count from this on is worth telling."""
_LARGEST_LOG_RATIO = 30.0
_FAR_MORE = math.log(100)
_ID_ENDING = re.compile(r"(?<=\w)[_. ]id$", re.IGNORECASE)
_LATITUDE = re.compile(r"[_. ]*lat(?:itude)?[_. ]*", re.IGNORECASE)


class Wording(NamedTuple):
    """Writes the sentences about history features that go into a flag's reasons."""

    positive: str
    """What a reported event is called."""
    in_events: bool
    """Whether the history goes by counts of events, and not by time."""

    def of(self, numbers: Mapping[Feature, float]) -> tuple[str, str]:
        """The field and the sentence for the features of one kind of entity and one group."""
        kind, group, _, _, value = next(iter(numbers))
        entity = kind.fields[0]
        by_name: dict[str, dict[float, float]] = {}
        for feature, number in numbers.items():
            by_name.setdefault(feature.name, {})[feature.half_life] = number
        match group:
            case FeatureGroup.VALUE:
                return value, f"{value}: {_times_usual(by_name['log ratio'][0], entity)}"
            case FeatureGroup.TREND:
                trend = max(by_name["recent"].values(), key=abs)
                return value, f"{value}: lately {_times_usual(trend, entity)}"
            case FeatureGroup.FLOW:
                return value, f"{value}: {self._flow(by_name['against sum'], *kind.fields)}"
            case FeatureGroup.TRAVEL:
                return (
                    entity,
                    f"{_place(value)}: {self._travel(by_name['km'][0], by_name['speed'][0], entity)}",
                )
            case FeatureGroup.APART:
                km = by_name["km"][0]
                apart = "no known distance" if math.isnan(km) else _kilometres(km)
                return entity, f"{_place(entity)}: {apart} from {_place(value)}"
            case FeatureGroup.REPORTS:
                return entity, f"{_subject(kind)}: {self._reports(by_name)}"
            case _:
                return entity, f"{_subject(kind)}: {self._pace(kind, by_name)}"

    def _pace(self, kind: EntityKind, by_name: Mapping[str, Mapping[float, float]]) -> str:
        counts = by_name["events"]
        if kind.role is Role.PARTNERS:
            return f"seen with {self._lately(counts, f'different {kind.fields[1]} value')}"
        if math.isnan(counts[FOREVER]):
            return "missing"
        if not counts[FOREVER]:
            return "never seen before"
        return f"{self._lately(counts, 'event')}, the last {self._span(by_name['since last'][0])} ago"

    def _travel(self, km: float, speed: float, entity: str) -> str:
        if math.isnan(km):
            return f"no distance is known from this {_noun(entity)}'s last place"
        if km < 1:
            return f"at this {_noun(entity)}'s last place"
        hours = km / speed
        is_at_once = hours < _SEVERAL * LEAST_HOURS and not self.in_events
        when = "moments" if is_at_once else self._span(hours * _UNITS["hour"])
        return f"{_kilometres(km)} from this {_noun(entity)}'s last place, {when} ago"

    def _flow(self, log_ratios: Mapping[float, float], entity: str, role: str) -> str:
        """The span whose sum in the other role is nearest to this value."""
        half_life, log_ratio = min(log_ratios.items(), key=lambda item: abs(item[1]))
        if math.isnan(log_ratio):
            return f"nothing is known of this {_noun(entity)} as {_noun(role)}"
        total = f"this {_noun(entity)}'s total as {_noun(role)} in about {self._half_life(half_life)}"
        return f"far more than {total}" if log_ratio > _FAR_MORE else f"{_ratio(log_ratio)} times {total}"

    def _reports(self, by_name: Mapping[str, Mapping[float, float]]) -> str:
        counts, ages = by_name["positives"], by_name.get("age", {})
        if (in_any_role := by_name.get("positives in any role", counts)[FOREVER]) > counts[FOREVER]:
            return f"{_counted(in_any_role, self.positive)} reported in any role"
        if not counts[FOREVER] > 0:
            return f"no {self.positive} reported"
        said = f"{_counted(counts[FOREVER], self.positive)} reported"
        days = next((age for age in ages.values() if not math.isnan(age)), None)
        return (
            said if days is None else f"{said}, the latest from about {self._span(days * _UNITS['day'])} ago"
        )

    def _lately(self, counts: Mapping[float, float], noun: str) -> str:
        """The count of the shortest span that has several, or else the total."""
        for half_life, count in counts.items():
            if count >= _SEVERAL and half_life < FOREVER:
                return f"about {_counted(count, noun)} in {self._half_life(half_life)}"
        return f"{_counted(0 if math.isnan(counts[FOREVER]) else counts[FOREVER], noun)} so far"

    def _half_life(self, seconds: float) -> str:
        return self._span(seconds) if self.in_events else str(Duration(seconds))

    def _span(self, seconds: float) -> str:
        if self.in_events:
            return _counted(seconds / SECONDS_PER_EVENT, "event")
        unit = next((unit for unit, length in _UNITS.items() if seconds >= _SEVERAL * length), "second")
        return _counted(seconds / _UNITS[unit], unit)


def _counted(count: float, noun: str) -> str:
    return f"{round(count):,} {noun}{'' if round(count) == 1 else 's'}"


def _subject(kind: EntityKind) -> str:
    first, last = kind.fields[0], kind.fields[-1]
    return {
        Role.PAIR: f"{first} with this {last}",
        Role.OTHER: f"{first} as {last}",
        Role.REVERSE: f"{first} and {last} the other way round",
    }.get(kind.role, first)


def _noun(field: str) -> str:
    """What a key field names, as "account" for account_id."""
    return _ID_ENDING.sub("", field)


def _place(latitude: str) -> str:
    """What a place is called, by the field of its latitude: "shipping" for shipping_lat."""
    parts = _LATITUDE.split(latitude)
    return "_".join(filter(None, parts)) or "place" if len(parts) == 2 and "" in parts else latitude


def _kilometres(km: float) -> str:
    """A distance to two digits, which is too rough to find anybody by."""
    return "under 1 km" if km < 1 else f"{float(f'{km:.2g}'):,.0f} km"


def _times_usual(log_ratio: float, entity: str) -> str:
    if math.isnan(log_ratio):
        return f"nothing usual is known for this {_noun(entity)}"
    return f"{_ratio(log_ratio)} times this {_noun(entity)}'s usual"


def _ratio(log_ratio: float) -> str:
    ratio = math.exp(min(log_ratio, _LARGEST_LOG_RATIO))
    return f"{ratio:,.1f}" if ratio >= 1 else f"{ratio:.2g}"
