"""Turns a date among an event's fields, such as when the account was opened, into its age at the event."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamcost.events.features import Floats
from streamcost.events.times import TimeReader

_DAY = 86_400
_DATE = re.compile(
    r"""(?:\w{3,9},?\ )?
        (?: (?:19|20)\d\d [-/.] \d\d? [-/.] \d\d?
          | (?: \d\d? [-/.\ ] (?:\d\d?|[a-z]{3,9}) | [a-z]{3,9} \ \d\d?,? ) [-/.\ ] (?:19|20)\d\d
        ) (?!\d)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def looks_like_date(text: str) -> bool:
    """Whether a text starts like a date. The year needs four digits, so that 1.2.30 stays a category.

    >>> [looks_like_date(text) for text in ("2026-01-05T10:00Z", "5 Jan 2026", "1.2.30", "T-2026-01-05")]
    [True, True, False, False]
    """
    return _DATE.match(text) is not None


class Ages(NamedTuple):
    """Computes a date's age at its event, in days. NaN if the date is unreadable or the event undated."""

    times: Floats
    read_time: TimeReader

    def at(self, row: int, date: object) -> float:
        try:
            seconds = self.read_time(date)
        except ValueError:
            return math.nan
        return math.nan if seconds is None else (self.times.item(row) - seconds) / _DAY

    def of(self, dates: Sequence[object], first_row: int) -> Floats:
        return np.array([self.at(row, date) for row, date in enumerate(dates, first_row)], float)
