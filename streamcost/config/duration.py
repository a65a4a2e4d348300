"""Parses and prints durations such as "30d" or "1h30m"."""

import math
import re

_SECONDS = {"w": 604_800.0, "d": 86_400.0, "h": 3_600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_PART = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,15})?) ?(ms|[wdhms]) ?")
_MOST_EVENTS = 2**53


class Duration(float):
    """A number of seconds.

    >>> Duration.parse("1h30m") == 5400
    True
    >>> str(Duration(604_800))
    '7d'
    """

    @classmethod
    def parse(cls, text: object) -> "Duration":
        if not isinstance(text, str) or not text.strip() or _PART.sub("", text.strip()):
            raise ValueError(f'{text!r} is not a duration such as "30d", "12h", "5m", "10s" or "250ms"')
        return cls(math.fsum(float(count) * _SECONDS[unit] for count, unit in _PART.findall(text)))

    @classmethod
    def rounded_up(cls, seconds: float, fewest: int = 2) -> "Duration":
        """To whole units, of which it has at least `fewest`.

        >>> [str(Duration.rounded_up(seconds)) for seconds in (0, 100, 5_000, 100_000, 200_000)]
        ['0s', '100s', '84m', '28h', '3d']
        >>> str(Duration.rounded_up(200_000, fewest=5))
        '56h'
        """
        unit = next((_SECONDS[unit] for unit in "dhm" if seconds >= fewest * _SECONDS[unit]), 1.0)
        return cls(math.ceil(seconds / unit) * unit)

    def __str__(self) -> str:
        unit = next((unit for unit in "dhm" if self and self % _SECONDS[unit] == 0), "s")
        count = f"{self / _SECONDS[unit]:f}"  # Never with an exponent, which `parse` does not read.
        return count.rstrip("0").rstrip(".") + unit


class Span(float):
    """A half-life of the history: seconds, or a count of events.

    >>> [(float(span), span.counts_events) for span in map(Span.parse, ("1m", 500))]
    [(60.0, False), (500.0, True)]
    """

    counts_events: bool

    @classmethod
    def parse(cls, value: object) -> "Span":
        is_count = isinstance(value, int) and not isinstance(value, bool)
        span = cls(min(value, _MOST_EVENTS) if isinstance(value, int) and is_count else Duration.parse(value))
        if span <= 0:
            raise ValueError(f"{value!r} is no half-life; it has to be above 0")
        span.counts_events = is_count
        return span
