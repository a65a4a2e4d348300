"""Checks that refuse a new stream whose times would never end a wait or renew a budget.

Counts of days or hours, read as seconds since 1970, hardly move. A count of seconds from 0 passes.
"""

import numpy as np

from streamcost.config import Config
from streamcost.errors import ConfigError
from streamcost.events.batch import Batch
from streamcost.events.features import Floats

_FIRST_EVENTS = 2_000
"""How many events are judged. Later on, a busy stream of seconds from 0 would look like counts of days."""
_END_OF_1970 = 365 * 86_400
_DATES = (
    (7_305, 29_220, 'days since 1970, as in Debezium\'s DATE, set input.time_unit = "1d"'),
    (32_874, 55_153, 'a spreadsheet\'s days, set event.time_format = "excel"'),
    (19_900_101, 20_500_101, 'dates such as 20260105, set event.time_format = "%Y%m%d"'),
)
"""The years 1990 to 2050 in each way to write a date as a number, and the setting that reads it."""
_OTHER_COUNTS = 'a count of hours or days, set input.time_unit = "1h" or "1d"'
_DATE_EVENTS, _COUNT_EVENTS, _LEAST_SECONDS = 50, 1_000, 10
"""So many events have to span more than so many seconds. Numbers that look like dates need less proof."""
_EVENTS_WITHOUT_TIME, _AT_THE_END = 200, 10
"""How many events without a watermark prove that there are no times: midway, and at the input's end."""


def require_times(config: Config, events: int, now: float | None, *, is_final: bool) -> None:
    """Raises ConfigError if a budget goes by the period, and the events have turned out to have no times."""
    is_certain = now is None and events > (_AT_THE_END if is_final else _EVENTS_WITHOUT_TIME)
    periods = {"actions.NAME" if config.actions else "decision": [h.per for h in config.handlings.values()]}
    periods["tags.NAME"] = [tag.per for tag in config.tags.values()]
    if is_certain and (table := next((table for table in periods if any(periods[table])), None)):
        raise ConfigError(
            f"{table}.per needs event times, or the budget would never be renewed, and the events have "
            "none; set event.time, or use max_flag_rate"
        )


class ClockCheck:
    """Watches the times of a stream's first events."""

    def __init__(self, config: Config) -> None:
        self._field = config.event.time_name
        self._is_settled = bool(config.input.time_unit or config.event.time_format)
        self._times: Floats = np.empty(0)

    def observe(self, events: Batch) -> None:
        """Raises ConfigError once the times are known to be in 1970, and to hardly move."""
        if self._is_settled or not len(events):
            return
        new = events.own_times[(events.counts < _FIRST_EVENTS) & ~np.isnan(events.own_times)]
        times = self._times = np.append(self._times, new)[:_COUNT_EVENTS]
        if _hardly_move(times, _DATE_EVENTS):
            for first, end, remedy in _DATES:
                if first <= times[0] < end:
                    raise self._refusal(remedy)
        if _hardly_move(times, _COUNT_EVENTS) and 0 <= times[0] < _END_OF_1970:
            raise self._refusal(_OTHER_COUNTS)
        self._is_settled = len(times) == _COUNT_EVENTS or bool(events.counts[-1] >= _FIRST_EVENTS)

    def _refusal(self, remedy: str) -> ConfigError:
        return ConfigError(
            f"the times in {self._field!r} are in 1970 and hardly move, so no wait would end. "
            f'If they are {remedy}. If they are seconds, set input.time_unit = "1s"'
        )


def _hardly_move(times: Floats, count: int) -> bool:
    """True if the first `count` times are whole numbers close together."""
    first = times[:count]
    return len(first) == count and bool(np.ptp(first) <= _LEAST_SECONDS and (first == np.rint(first)).all())
