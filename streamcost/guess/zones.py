"""Finds the abbreviated time zones, such as BST, that times cannot be read with until they are stated."""

import re
from collections.abc import Iterable

from streamcost.events.times import possible_times

# What each most often means in business data. Several mean something else in another country.
USUAL_OFFSETS = {
    "BST": "+01:00", "CST": "-06:00", "IST": "+05:30", "AST": "-04:00", "ADT": "-03:00", "AKST": "-09:00",
    "AKDT": "-08:00", "HST": "-10:00", "BRT": "-03:00", "MET": "+01:00", "MEST": "+02:00", "MEZ": "+01:00",
    "MESZ": "+02:00", "MSK": "+03:00", "SAST": "+02:00", "WAT": "+01:00", "EAT": "+03:00", "GST": "+04:00",
    "PKT": "+05:00", "SGT": "+08:00", "HKT": "+08:00", "KST": "+09:00", "AWST": "+08:00", "ACST": "+09:30",
    "AEST": "+10:00", "AEDT": "+11:00", "NZST": "+12:00", "NZDT": "+13:00",
}  # fmt: skip
_AFTER_THE_CLOCK = re.compile(r"(:\d\d(?:[.,]\d+)?(?: ?[AP]M)?) +(?![AP]M\b)([A-Z]{2,5})\b(?![-+/])")


def without_zone(time: str) -> str:
    return _AFTER_THE_CLOCK.sub(r"\1", time)


def unstated_zones(times: Iterable[str]) -> list[str]:
    names = dict.fromkeys(match[2] for match in map(_AFTER_THE_CLOCK.search, map(str.upper, times)) if match)
    return [name for name in names if not possible_times(f"1 Jan 2026 12:00 {name}")]
