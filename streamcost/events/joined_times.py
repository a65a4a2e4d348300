"""Joins a time whose parts stand in separate fields: a date or its year, month and day; a clock; a zone."""

import re
from collections.abc import Sequence
from datetime import timedelta
from itertools import takewhile

from streamcost.config.numbers import parse_number
from streamcost.events.scalars import spelled_out
from streamcost.events.times import (
    EPOCH,
    MAX_SECONDS,
    MAX_SPREADSHEET_DAYS,
    SPREADSHEET_DAYS,
    as_stated,
    from_spreadsheet,
)

_LEAST_EPOCH_DATE = 1e8
"""From here on, a number in a column of dates counts from the epoch. 20260105 is below it."""
_DAY_FRACTION = re.compile(r"0(?:[.,][0-9]+)?")
_DATE_PARTS = ("year", "month", "day")
_IS_DATE_PART = re.compile(r"[0-9]{1,4}|[^\W\d_]+\.?").fullmatch
_IS_CLOCK_PART = re.compile(r"[0-9]{1,2}").fullmatch
_COMPACT_DATE = re.compile(r"((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])")
_MIDNIGHT = re.compile(r"[ T]0?0:00(?::00(?:\.0+)?)?(?:Z|\+00:00)?$")
"""The end of a date that was stored as a timestamp."""
_DAY_ZERO = re.compile(r"^(?:1899-12-3[01]|1900-01-01|1970-01-01)[ T]")
"""The start of a time of day that was stored as a timestamp."""
_DIGITS_OF_CLOCKS = {"%H%M": 4, "%H%M%S": 6}


def in_calendar_order(fields: Sequence[str]) -> list[str]:
    """The fields, with the first three as year, month and day if their names say which is which.

    >>> in_calendar_order(["tx_day", "tx_month", "tx_year", "time"])
    ['tx_year', 'tx_month', 'tx_day', 'time']
    """
    # "DayOfMonth" is a day, and "MonthOfYear" a month.
    named = {
        next((part for part in reversed(_DATE_PARTS) if part in field.casefold()), None): field
        for field in fields[:3]
    }
    if named.keys() != set(_DATE_PARTS):
        return list(fields)
    return [*(named[part] for part in _DATE_PARTS), *fields[3:]]


def joined_time(parts: Sequence[object], time_format: str | None) -> str | None:
    """One value for `read_time`, from fields such as a date, a time of day and a zone.

    >>> joined_time(["05/01/2026", "09:28", "PST"], None), joined_time([2026, 1, 5, 9, 28], None)
    ('05/01/2026 09:28 PST', '2026-01-05 09:28')
    """
    first, words = parts[0], list(map(spelled_out, parts))
    if not words[0]:
        return None
    if time_format == SPREADSHEET_DAYS and (days := _day_count(words[0])):
        words = _spelled_serial(days, words[1:])
    # A file's reader gives epoch seconds for a column of dates that it has made out.
    elif isinstance(first, float) and _LEAST_EPOCH_DATE <= abs(first) < MAX_SECONDS / 2:
        words[0] = (EPOCH + timedelta(seconds=first)).isoformat(" ")
    elif time_format and as_stated(text := _padded(words, time_format), time_format):
        return text
    date, rest = _date_and_rest(words)
    if any(rest):
        date = _MIDNIGHT.sub("", date)
    return " ".join(filter(None, [date, *_with_clock(rest)]))


def _padded(words: list[str], time_format: str) -> str:
    """The words joined, with the zeros that a clock loses as a number: strptime would take 115 for 11:05."""
    widths = [_DIGITS_OF_CLOCKS.get(directives, 0) for directives in time_format.split()]
    if len(widths) == len(words):
        words = [word and word.zfill(width) for word, width in zip(words, widths, strict=True)]
    return " ".join(filter(None, words))


def _date_and_rest(words: list[str]) -> tuple[str, list[str]]:
    """The date, which takes up to three words, and the words after it. Without a day, it is the first."""
    if not _IS_DATE_PART(words[0]):
        compact = _COMPACT_DATE.fullmatch(words[0])
        return "-".join(compact.groups()) if compact else words[0], words[1:]
    first, second, third, *rest = words if len(words) > 2 else [*words, "1"]
    if len(first) == 4 and second.isdecimal() and third.isdecimal():
        return f"{first}-{second:0>2}-{third:0>2}", rest
    # A gap is marked, or the hour would move up into it.
    return f"{first} {second or '?'} {third or '?'}", rest


def _with_clock(words: list[str]) -> list[str]:
    """The words after a date, with an hour, a minute and a second that stand apart made one clock."""
    if numbers := list(takewhile(_IS_CLOCK_PART, words[:3])):
        clock = numbers if len(numbers) > 1 else [*numbers, "0"]
        return [":".join(number.zfill(2) for number in clock), *words[len(numbers) :]]
    if words and not words[0]:  # Without the hour, minutes and seconds say nothing.
        return [word for word in words if not word.isdecimal()]
    return [_DAY_ZERO.sub("", word) for word in words]


def _day_count(text: str) -> float | None:
    """A spreadsheet's day number. Of the two readings of "46.115", only the larger is a likely date."""
    readings = number.values.values() if (number := parse_number(text)) and not number.unit else ()
    return max((days for days in readings if 0 < days < MAX_SPREADSHEET_DAYS), default=None)


def _spelled_serial(days: float, rest: list[str]) -> list[str]:
    """A day number in ISO 8601, and the words after it. The first of those may be a fraction of a day."""
    if rest and _DAY_FRACTION.fullmatch(rest[0]):
        days, rest = days + float(rest[0].replace(",", ".")), rest[1:]
    local = EPOCH + timedelta(seconds=from_spreadsheet(days))
    has_clock = bool(rest) and rest[0][:1].isdecimal()
    return [local.date().isoformat() if has_clock else local.isoformat(" "), *rest]
