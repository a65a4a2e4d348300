"""Parses timestamps in many formats to epoch seconds. A time without a zone is in UTC."""

import math
import re
import reprlib
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

from streamcost.config import Config
from streamcost.config.zones import zone_of
from streamcost.events.values import read_number

DateOrder = Literal["dmy", "mdy", "ymd"]
TimeReader = Callable[[object], float | None]

SPREADSHEET_DAYS = "excel"
"""The time format of a spreadsheet's bare dates, which count the days since 1899-12-30."""

EPOCH = datetime(1970, 1, 1)
_LONGEST_TIME = 80
"""The most characters that a string may have to be tried as a time."""
MAX_SECONDS = 1e11
_UNITS = ((MAX_SECONDS, 1.0), (1e14, 1e3), (1e17, 1e6), (1e20, 1e9))
"""The limit below which a number is in each unit, and that unit's ticks per second.

1e11 seconds is the year 5138, and 1e11 milliseconds is 1973; the same holds for the finer units."""
_COMPACT_FROM, _COMPACT_TO = 1.9e13, 2.1e13
"""A number in this range may be a date such as 20260105103000; as milliseconds that is the year 2612."""
_SPREADSHEET_EPOCH = 25_569
"""1970-01-01 as a spreadsheet's day number."""
MAX_SPREADSHEET_DAYS = 1e6
_SECONDS_PER_DAY = 86_400
_CENTURY_PIVOT = 69
"""A two-digit year from this on is in the 1900s, as in strptime."""

_MONTH_NAMES = """january february march april may june july august september october november december"""
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}
# CST, IST and BST are left out: each names several zones.
_ZONE_HOURS = {
    "z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3,
    "jst": 9, "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7,
}  # fmt: skip
_USUAL_OFFSETS = {"bst": "+01:00", "cst": "-06:00", "ist": "+05:30", "ast": "-04:00"}
"""Offsets of ambiguous zones, used only for the example in an error."""

_CLOCK = re.compile(
    r"""(?:(?<=\d)t|\bat\s|(?<![\d+]))
        (?P<hour>\d\d?) (?: : (?P<minute>\d\d) (?: : (?P<second>\d\d) (?:[.,](?P<fraction>\d+))? )?
                          | (?=\s*[ap]\.?m\b) )
        \s* (?: (?P<half>[ap]) \.?m\b\.? )?
        \s* (?P<zone>[a-z]{1,4}\b)?
        \s* (?: (?P<sign>[-+]) (?P<hours>\d\d?) :? (?P<minutes>\d\d)? (?!\d) )?
        \s* (?: \(.*\) | \[.*\] )?""",
    re.VERBOSE | re.ASCII,
)
_NAMED_ZONE = re.compile(
    r"(?<=[\d\s])(?:[A-Za-z]+(?:/[A-Za-z][\w+-]*)+|[A-Za-z]{2,5})(?=(?:\s+\d{4})?\s*(?:\(.*\))?\s*$)",
    re.ASCII,
)
"""The last word of a time, or the last before its year or a comment."""
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_DATE_FILLER = re.compile(r"[-/.,\s年月日]+|(?<=\d)(?:st|nd|rd|th)\b(?: of)?")
_DATE_PART = re.compile(r"[0-9]+|[^\s0-9]+")


class AmbiguousDate(ValueError):
    """Raised for a date such as 01/02/03, whose order of day, month and year is not known."""


def time_reader(config: Config) -> TimeReader:
    """`read_time`, under the config's format, unit and zones."""
    time_format, unit = config.event.time_format, config.input.time_unit
    zones = {name.casefold(): zone_of(meaning) for name, meaning in config.input.time_zones.items()}
    if not (unit or zones):
        return lambda value: read_time(value, time_format)

    def read(value: object) -> float | None:
        count = read_number(value) if isinstance(value, str) else value
        if unit and (type(count) is int or type(count) is float) and count == count:
            if not abs(count) < MAX_SECONDS / unit:
                raise ValueError(f"{reprlib.repr(value)} is too large for a count of input.time_unit")
            return count * float(unit)
        in_zone = _in_named_zone(value, time_format, zones) if zones and isinstance(value, str) else None
        return read_time(value, time_format) if in_zone is None else in_zone

    return read


def read_time(value: object, time_format: str | None) -> float | None:
    """Finite epoch seconds, or None for a blank. `time_format` is tried first, then the built-in formats.

    >>> read_time("1970-01-02T01:00:00+01:00", None), read_time(1_767_225_600_000, None)
    (86400.0, 1767225600.0)
    >>> read_time("2 Jan 1970", None), read_time("02/01/1970", "%d/%m/%Y")
    (86400.0, 86400.0)
    """
    if type(value) is float or type(value) is int:
        if time_format is None and -MAX_SECONDS < value < MAX_SECONDS:
            return float(value)
        if time_format and type(value) is int and (stated := as_stated(str(value), time_format)):
            return _seconds(stated)
        return _from_number(value, time_format)
    if value is None:
        return None
    if not isinstance(value, str) or len(value) > _LONGEST_TIME:
        return _from_list(value)
    if time_format and (stated := as_stated(value, time_format)):
        return _seconds(stated)
    if value[4:5] == "-" or value[8:9] == "T":
        try:
            return _seconds(datetime.fromisoformat(value))
        except ValueError:
            pass
    number = read_number(value)
    if number is None or value.strip().lower() in ("true", "false"):
        in_zone = _in_named_zone(value, time_format, {}) if "/" in value else None
        return read_spelled_time(value, date_order(time_format)) if in_zone is None else in_zone
    return _from_number(number, time_format)


def read_spelled_time(text: str, order: DateOrder | None) -> float:
    """Parse a time such as "Mon, 5 Jan 2026 10:00 PM +0100" or "05.01.26". `order` settles ambiguity."""
    readings = possible_times(text)
    if len(readings) > 1 and order not in readings and len(set(readings.values())) > 1:
        raise AmbiguousDate(
            f"{text!r} does not say which number is the day; "
            'state event.time_format, such as "%d/%m/%Y" or "%m/%d/%Y"'
        )
    if order in readings:
        return readings[order]
    if not readings or (order and None not in readings):
        raise _unknown_zone(text) or _not_a_time(text)
    return next(iter(readings.values()))


def possible_times(text: str) -> dict[DateOrder | None, float]:
    """Epoch seconds under each valid order of day, month and year; keyed by None if only one can apply."""
    date, clock = " ".join(text.lower().split()), timedelta()
    if len(date) > _LONGEST_TIME:
        return {}
    if match := _CLOCK.search(date):
        date = f"{date[: match.start()]} {date[match.end() :]}".rstrip(": ")
        try:
            clock = _since_midnight(match)
        except (KeyError, ValueError):
            return {}
    parts = _DATE_PART.findall(_DATE_FILLER.sub(" ", _WEEKDAY.sub("", date)))
    readings = {}
    for order, (year, month, day) in _arrangements(parts, dotted="." in date).items():
        try:
            midnight = datetime(_full_year(year), _MONTHS.get(month) or int(month), int(day))
        except (ValueError, OverflowError):
            continue
        readings[order] = (midnight - EPOCH + clock).total_seconds()
    return readings


def date_order(time_format: str | None) -> DateOrder | None:
    """The order of day, month and year in a strptime format."""
    orders: dict[str, DateOrder] = {"dmy": "dmy", "mdy": "mdy", "ymd": "ymd"}
    return orders.get("".join(re.findall(r"%([dmyY])", time_format or "")).lower())


def _arrangements(parts: list[str], *, dotted: bool) -> dict[DateOrder | None, tuple[str, str, str]]:
    """The ways to take three parts as year, month and day."""
    if len(parts) != 3:
        return {}
    first, second, third = parts
    if first in _MONTHS:
        return {None: (third, first, second)}
    if len(first) == 4:
        return {None: (first, second, third)}
    if second in _MONTHS or (dotted and len(third) == 4):
        return {None: (third, second, first)}
    either: dict[DateOrder | None, tuple[str, str, str]]
    either = {"dmy": (third, second, first), "mdy": (third, first, second)}
    return either | {"ymd": (first, second, third)} if len(third) <= 2 else either


def _full_year(digits: str) -> int:
    if len(digits) == 2:
        return int(digits) + (1900 if int(digits) >= _CENTURY_PIVOT else 2000)
    if len(digits) != 4:
        raise ValueError(digits)
    return int(digits)


def _since_midnight(clock: re.Match[str]) -> timedelta:
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    if hour > (12 if clock["half"] else 24) or minute > 59 or second > 60:
        raise ValueError(clock[0])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    if clock["sign"]:
        offset = int(clock["sign"] + "1") * (int(clock["hours"]) * 60 + int(clock["minutes"] or 0))
    else:
        offset = 60 * _ZONE_HOURS[clock["zone"] or "utc"]
    microseconds = int((clock["fraction"] or "").ljust(6, "0")[:6])
    return timedelta(hours=hour, minutes=minute - offset, seconds=second, microseconds=microseconds)


def _in_named_zone(text: str, time_format: str | None, zones: Mapping[str, tzinfo | None]) -> float | None:
    """Parse a time in one of these zones, or in one such as Europe/London. None for any other."""
    if len(text) > _LONGEST_TIME or not (name := _NAMED_ZONE.search(text)):
        return None
    zone = zones.get(name[0].casefold()) or (zone_of(name[0]) if "/" in name[0] else None)
    rest = f"{text[: name.start()]}{text[name.end() :]}".strip()
    clock = _CLOCK.search(rest.lower())
    if zone is None or (clock and (clock["sign"] or clock["zone"])):
        return None
    if (local := read_time(rest, time_format)) is None:
        return None
    try:
        return (EPOCH + timedelta(seconds=local)).replace(tzinfo=zone).timestamp()
    except OverflowError:
        raise _not_a_time(text) from None


def _unknown_zone(text: str) -> ValueError | None:
    """The error for a time that could be read, but for its zone."""
    name = _NAMED_ZONE.search(text)
    if name is None or not possible_times(f"{text[: name.start()]}{text[name.end() :]}"):
        return None
    if name[0].lower() in _ZONE_HOURS or not _CLOCK.search(text.lower()):
        return None
    example = _USUAL_OFFSETS.get(name[0].lower(), "+01:00")
    return ValueError(
        f"{text!r} is not a time until its zone is settled: {name[0]!r} is ambiguous or unknown; "
        f'give its offset from UTC, as in input.time_zones = {{ "{name[0]}" = "{example}" }}'
    )


def _from_list(value: object) -> float:
    """Parse a time that is written as a list of integers.

    Jackson writes year, month and day, then as many of hour, minute, second and nanosecond as it needs.
    """
    if not (isinstance(value, list) and 3 <= len(value) <= 7 and all(type(part) is int for part in value)):
        raise _not_a_time(value)
    year, month, day, hour, minute, second, nanoseconds = value + [0] * (7 - len(value))
    try:
        time = datetime(_full_year(str(year)), month, day, hour, minute, second, nanoseconds // 1_000)
    except (ValueError, OverflowError):
        raise _not_a_time(value) from None
    if time.year != year:  # With two digits, it may as well be the day.
        raise _not_a_time(value)
    return _seconds(time)


def _from_number(number: float, time_format: str | None) -> float | None:
    if isinstance(number, float) and math.isnan(number):
        return None
    if time_format == SPREADSHEET_DAYS and abs(number) < MAX_SPREADSHEET_DAYS:
        return from_spreadsheet(number)
    if _COMPACT_FROM < number < _COMPACT_TO and (compact := as_stated(f"{number:.0f}", "%Y%m%d%H%M%S")):
        return _seconds(compact)
    for limit, per_second in _UNITS:
        if abs(number) < limit:
            return number / per_second
    raise _not_a_time(number)


def from_spreadsheet(days: float) -> float:
    """Epoch seconds for a spreadsheet's day number, to the second."""
    return float(round((days - _SPREADSHEET_EPOCH) * _SECONDS_PER_DAY))


def as_stated(text: str, time_format: str) -> datetime | None:
    try:
        return datetime.strptime(text.strip(), time_format)
    except (ValueError, re.error):
        return None


def _seconds(time: datetime) -> float:
    return time.timestamp() if time.tzinfo else (time - EPOCH).total_seconds()


def _not_a_time(value: object) -> ValueError:
    return ValueError(
        f"{reprlib.repr(value)} is not a time in ISO 8601, in epoch seconds, or as event.time_format states"
    )


def shown_time(seconds: float | None) -> str:
    if seconds is None:
        return "none"
    try:
        return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
    except (ValueError, OverflowError):
        return f"{seconds:.0f} s"
