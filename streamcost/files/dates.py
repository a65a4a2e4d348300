"""Dates that one record leaves open, such as 03/04/2026, settled by the rest of the file."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import msgspec

from streamcost.config.names import canonical
from streamcost.events.records import Fields
from streamcost.events.scalars import read_amount
from streamcost.events.times import SPREADSHEET_DAYS, DateOrder, possible_times, read_time
from streamcost.files.context import RawRecord, RawRecords, ReadContext

_FORMATS: dict[DateOrder | None, str] = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%y/%m/%d"}
_COMPACT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M"}
_COMPACT = re.compile(r"(?:19[7-9]|20[0-9])[0-9](?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])(?:[0-9]{4})?")
_SAMPLE_RECORDS = 200


def resolve_dates(
    batches: Iterator[RawRecords], preview: Callable[[], Iterator[RawRecords]], context: ReadContext
) -> Iterator[RawRecords]:
    """The same batches; where the file had to settle its times, with those in epoch seconds."""
    first = list(islice(batches, 1))
    batches = chain(first, batches)
    if context.config.event.time_format or not first:
        return batches
    names = context.time_fields()
    sample = list(_times([first[0][:_SAMPLE_RECORDS]], names))
    try:
        time_format = infer_time_format(sample, _times(preview(), names))
    except ValueError as error:
        raise context.error(str(error)) from error
    if time_format is None:
        if sample and all(map(_may_be_days, sample)):
            context.note(
                "dates",
                f"times such as {sample[0]} read as seconds; if they are a spreadsheet's days, "
                f'state event.time_format = "{SPREADSHEET_DAYS}"',
            )
        return batches
    context.note("dates", f"dates read as {time_format}; event.time_format can say otherwise")
    return ([_with_seconds(value, names, time_format) for value in batch] for batch in batches)


def infer_time_format(sample: list[str], everything: Iterable[str]) -> str | None:
    """The time format that a sample needs, if any. `everything` is read only as far as it takes."""
    if sample and all(map(_COMPACT.fullmatch, sample)):
        return _COMPACT_FORMATS[len(sample[0])]
    if any(read_amount(text) % 1 > 0 for text in sample) and all(map(_may_be_days, sample)):
        # A count of seconds would soon leave that range, and seldom has a fraction.
        return SPREADSHEET_DAYS if all(map(_may_be_days, everything)) else None
    example = next((text for text in sample if possible_times(text).keys() & _FORMATS), None)
    if example is None:
        return None
    spans: dict[DateOrder | None, tuple[float, float]] = {}
    for text in everything:
        readings = possible_times(text)
        orders = readings.keys() & (spans or _FORMATS)
        if orders:
            spans = {order: _widened(spans.get(order), readings[order]) for order in orders}
        # Of 15/01/26 either end may be the year. It is the one that does not change from day to day.
        if spans.keys() == {"dmy", "ymd"}:
            short, long = sorted(spans, key=lambda order: spans[order][1] - spans[order][0])
            if spans[long][1] - spans[long][0] > 100 * (spans[short][1] - spans[short][0] + 86_400):
                return _FORMATS[short]
        if len(spans) == 1:
            return _FORMATS[next(iter(spans))]
    if len(set(spans.values())) == 1:
        return _FORMATS["dmy"]  # as in 01/01/2026
    choices = " or ".join(f'"{spelling}"' for order, spelling in _FORMATS.items() if order in spans)
    raise ValueError(
        f"nothing says which number is the day in dates such as {example!r}; "
        f"state event.time_format = {choices}"
    )


def _may_be_days(text: str) -> bool:
    """Whether a spreadsheet would show the number as a date from 1990 to 2050."""
    return 32_874 <= read_amount(text) < 55_153


def _widened(span: tuple[float, float] | None, time: float) -> tuple[float, float]:
    return (min(span[0], time), max(span[1], time)) if span else (time, time)


def _times(batches: Iterable[RawRecords], names: set[str]) -> Iterator[str]:
    for value in chain.from_iterable(batches):
        fields = _fields(value)
        for name in _spellings(fields, names):
            if isinstance(fields[name], str | int | float) and fields[name] != "":
                yield str(fields[name])


def _with_seconds(value: RawRecord, names: set[str], time_format: str) -> RawRecord:
    fields = _fields(value)
    for name in _spellings(fields, names):
        # What is no time stays as it is, for the dead letter.
        with suppress(ValueError):
            fields[name] = read_time(fields[name], time_format)
    return fields or value


def _spellings(fields: Fields, names: set[str]) -> list[str]:
    return [name for name in fields if canonical(name) in names]


def _fields(value: RawRecord) -> Fields:
    if isinstance(value, bytes):
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            return msgspec.json.decode(value, type=Fields)
    return value if isinstance(value, dict) else {}
