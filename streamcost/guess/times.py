"""Guesses which columns make up a record's time, and the settings under which they can be read."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, pairwise

from streamcost.config.duration import Duration
from streamcost.config.settings import Config, EventSettings, InputSettings
from streamcost.config.zones import zone_of
from streamcost.events.joined_times import joined_time
from streamcost.events.times import SPREADSHEET_DAYS, time_reader
from streamcost.files.dates import SAMPLE_TIMES, infer_time_format, may_be_spreadsheet_days
from streamcost.guess import roles
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.zones import USUAL_OFFSETS, unstated_zones, without_zone

_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?(?: ?[-+a-z][a-z0-9:]*)?", re.I)
_TIME_WORDS = frozenset({"time", "clock", "hour", "uhrzeit", "zeit", "heure", "hora", "ora", "tijd"})
_LOCAL_TIME = re.compile(r"[ T]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?$")
_ZONE_NAMES = ("timezone", "tz", "zeitzone")
_ZONE = re.compile(r"[A-Z]{2,5}|(?:UTC|GMT)?[-+]\d\d:?\d\d", re.I)
# The last word of the name of a count of time, and its unit. In PaySim and its likes, a step is an hour.
_UNITS = {"step": "1h", "hour": "1h", "day": "1d", "minute": "1m", "week": "1w"}
_CALENDAR = {
    "year": "year yr yyyy jahr année annee año ano anno jaar",
    "month": "month mon mo mm monat mois mes mês mese maand",
    "day": "day dd dom tag jour día dia giorno dag",
    "hour": "hour hr hh stunde heure hora ora uur",
    "minute": "minute min minuto minuut",
    "second": "second sec ss sekunde seconde segundo",
}
_CALENDAR_WORDS = frozenset(" ".join(["date time of", *_CALENDAR.values()]).split())
_DAY = 86_400
_OTHER_DATES = frozenset({"birth", "dob", "born", "exp", "expiry", "expiration"})
_MIN_EPOCH_SECONDS = 1e7
_MIN_FILLED = 0.9
_DATES = "date at since created opened registered signup birth dob"
_DATES_COMPARED = 300
# A few dates may be later than their event, by a time zone or a clock. Many mean that the field is a leak.
_MIN_PAST_SHARE = 0.9
_EARLIEST_EPOCH_DATE = 1e8


class _JoinedSerialDates(ColumnProfile):
    """A time whose first part is a spreadsheet's count of days. Its values are spelled out already."""


class TimeParser:
    """Infers the format, unit and zones of some columns' times, and parses them.

    One config has to read the times of both events and labels.
    """

    def __init__(self, columns: Sequence[ColumnProfile]) -> None:
        """The first column is the events' time."""
        times = [text for column in columns for text in column.texts if text]
        self.unit = _unit_of(columns[0]) if columns else None
        self.zones = {name: USUAL_OFFSETS.get(name) for name in unstated_zones(times)}
        self.time_format: str | None = None
        self.doubt: str | None = None
        """Why the format could not be told."""
        known = {name: offset for name, offset in self.zones.items() if offset}
        if any(isinstance(column, _JoinedSerialDates) for column in columns):
            self.time_format = SPREADSHEET_DAYS
        elif not self.unit:
            starts = [text for c in columns for text in islice(filter(None, c.texts), SAMPLE_TIMES)]
            try:
                self.time_format = infer_time_format(
                    list(map(without_zone, starts)), map(without_zone, times)
                )
            except ValueError as error:
                self.doubt = str(error)
        unit = Duration.parse(self.unit) if self.unit else None
        event = EventSettings(time_format=self.time_format)
        self._read = time_reader(Config(event=event, input=InputSettings(time_unit=unit, time_zones=known)))

    def seconds(self, value: object) -> float:
        """A value in epoch seconds; NaN if it is no time."""
        with suppress(ValueError):
            if (seconds := self._read(value)) is not None:
                return seconds
        return math.nan


def guess_dates(
    columns: Sequence[ColumnProfile], time: ColumnProfile | None, clock: TimeParser
) -> list[ColumnProfile]:
    """The columns that hold dates from before the event, such as an account's first day."""
    return [c for c in columns if time and _may_hold_dates(c) and _is_past(c, time, clock)]


def _may_hold_dates(column: ColumnProfile) -> bool:
    is_named = not set(column.name_parts).isdisjoint(_DATES.split())
    return column.is_date or (is_named and column.is_numeric and min(column.finite) > _EARLIEST_EPOCH_DATE)


def _is_past(column: ColumnProfile, time: ColumnProfile, clock: TimeParser) -> bool:
    rows = [row for row, text in enumerate(column.texts) if text and time.texts[row]][:_DATES_COMPARED]
    past = sum(clock.seconds(column.values[row]) <= clock.seconds(time.values[row]) for row in rows)
    return past > _MIN_PAST_SHARE * len(rows)


def guess_event_time(columns: Sequence[ColumnProfile]) -> ColumnProfile | None:
    time, in_parts = roles.guess_time(columns), _date_from_parts(columns)
    if in_parts and not (time and time.is_date and _is_better_date(time, in_parts)):
        time = in_parts
    time = time or next(filter(_counts_time, columns), None)
    return time and completed(time, columns)


def _is_better_date(date: ColumnProfile, in_parts: ColumnProfile) -> bool:
    """Whether the parts were only made from this date, or are named after something else than the event."""
    if not set(in_parts.name_parts) <= _CALENDAR_WORDS and not roles.names_an_event(in_parts):
        return True
    one, other = (list(map(TimeParser([c]).seconds, c.values[:_DATES_COMPARED])) for c in (date, in_parts))
    same_days = sum(-_DAY < a - b < _DAY for a, b in zip(one, other, strict=True))
    return same_days > _MIN_PAST_SHARE * len(one)


def _date_from_parts(columns: Sequence[ColumnProfile]) -> ColumnProfile | None:
    """A date that is joined from a year, a month and a day, whose names are alike but for those words."""
    for year in columns:
        rest = _rest_of_name(year, "year")
        if rest is None or not rest.isdisjoint(_OTHER_DATES):
            continue
        month, day = (_calendar_part(columns, unit, rest) for unit in ("month", "day"))
        if month and day and (date := _joined([year, month, day])).is_date:
            return date
    return None


def _calendar_part(columns: Sequence[ColumnProfile], unit: str, rest: set[str]) -> ColumnProfile | None:
    """The column that is named after this unit, and otherwise with the words in `rest`."""
    filled = (column for column in columns if column.filled_share > _MIN_FILLED)
    return next((column for column in filled if _rest_of_name(column, unit) == rest), None)


def _rest_of_name(column: ColumnProfile, unit: str) -> set[str] | None:
    """A name's words besides the unit; None if it does not name that unit."""
    words = set(" ".join(column.name_parts).replace("of month", "").replace("of day", "").split())
    names = set(_CALENDAR[unit].split())
    return words - names - {"date", "time"} if words & names else None


def _clock(time: ColumnProfile, columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """The column of a date's time of day, or those of its hour, minute and second."""
    clocks = list(filter(_holds_times_of_day, columns))
    if clocks:  # Of "Order Time" and "Ship Time", the one that goes with "Order Date".
        return [max(clocks, key=lambda clock: len(set(clock.name_parts) & set(time.name_parts)))]
    rest = set(time.name_parts) - _CALENDAR_WORDS
    parts = []
    for unit, limit in (("hour", 24), ("minute", 60), ("second", 60)):
        part = _calendar_part(columns, unit, rest)
        if not (part and part.is_whole and min(part.finite) >= 0 and max(part.finite) < limit):
            break
        parts.append(part)
    return parts


def completed(time: ColumnProfile, columns: Sequence[ColumnProfile]) -> ColumnProfile:
    """The time, joined with its time of day and its zone where those have columns of their own."""
    is_serial = time.is_numeric and all(map(may_be_spreadsheet_days, time.counts))
    if not (is_serial or (time.is_date and isinstance(next(filter(None, time.values)), str))):
        return time
    parts = [next(c for c in columns if c.name == name) for name in time.joined_from] or [time]
    if time.is_whole if is_serial else not any(":" in text for text in _examples(time)):
        parts += _clock(time, columns)
    if is_serial or all(map(_LOCAL_TIME.search, _examples(_joined(parts)))):
        parts += list(filter(_holds_zones, columns))[:1]
    joined = _joined(parts, is_serial=is_serial)
    return joined if joined.is_date else time


def _joined(parts: list[ColumnProfile], *, is_serial: bool = False) -> ColumnProfile:
    if len(parts) == 1:
        return parts[0]
    kind, time_format = (_JoinedSerialDates, SPREADSHEET_DAYS) if is_serial else (ColumnProfile, None)
    names = tuple(part.name for part in parts)
    values = [joined_time(row, time_format) for row in zip(*(part.values for part in parts), strict=True)]
    return kind(" + ".join(names), values, names)


def _holds_zones(column: ColumnProfile) -> bool:
    """Whether a column holds the record's time zone. The name must be exact, to rule out a customer's."""
    if "".join(column.name_parts) not in _ZONE_NAMES or column.filled_share < _MIN_FILLED:
        return False
    return all(_ZONE.fullmatch(text) or ("/" in text and zone_of(text)) for text in _examples(column))


def _holds_times_of_day(column: ColumnProfile) -> bool:
    """Whether a column holds times of day. The name counts too, since a duration looks the same."""
    is_named = not _TIME_WORDS.isdisjoint(column.name_parts)
    return (
        is_named and column.filled_share > _MIN_FILLED and all(map(_TIME_OF_DAY.fullmatch, _examples(column)))
    )


def _examples(column: ColumnProfile) -> list[str]:
    return list(islice(column.counts, SAMPLE_TIMES))


def _counts_time(column: ColumnProfile) -> bool:
    """Whether a column counts time steps. Unlike an hour of the day, such a count never starts again."""
    if not _unit_of(column) or column.filled_share < _MIN_FILLED or len(column.counts) < 2:
        return False
    return len({first < second for first, second in pairwise(column.finite) if first != second}) == 1


def _unit_of(column: ColumnProfile) -> str | None:
    unit = _UNITS.get(column.name_parts[-1].removesuffix("s")) if column.name_parts else None
    return unit if unit and column.is_numeric and max(column.finite) < _MIN_EPOCH_SECONDS else None
