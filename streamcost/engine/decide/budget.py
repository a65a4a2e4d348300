"""A review budget: a limit on one action, spent on the events with the largest expected saving."""

import abc
import itertools
import math
from typing import ClassVar

import numpy as np

from streamcost.config.settings import Handling
from streamcost.model.saved import Saved

_MAX_WINDOW = 100_000
_PERIODS_KEPT = 10_000
"""Enough that a backfill of old events does not evict the current period's count."""
_LATEST_PERIODS = 3
_MIN_ELAPSED = 1e-3
"""Traffic is extrapolated from at least this share of a period."""

Periods = dict[str, list[float]]
"""Each period's events, flags and first event's time, by the period's number. Part of the state format."""


class Budget(Saved, abc.ABC):
    """A limit on flags.

    A threshold on the expected saving, a quantile of recent events, paces the spending, and a hard count
    enforces the limit. `forgone` sums the expected savings of the flags that were refused.

    To add a kind, subclass this and return it from `budget_of`.
    """

    STORED_AS: ClassVar[str]
    """The key of its snapshot. Part of the state format."""
    IS_PER_PARTITION: ClassVar[bool] = False
    """True if each partition of a group has its own share, and False if each worker has one whole."""
    FLAGS_IN_WINDOW: ClassVar[int] = 100
    """The window of recent savings is sized to hold about this many flags."""
    MIN_WINDOW: ClassVar[int] = 1_000

    def __init__(self) -> None:
        self.threshold = -math.inf
        self.window = np.empty(0)
        """The latest events' savings; -inf for one that would not be flagged anyway."""
        self.forgone = 0.0

    def close_step(self, now: float | None = None) -> None:
        """Set the threshold to the quantile of recent savings that spends at the rate now allowed."""
        usual, allowed = self._rates(now)
        length = min(max(self.FLAGS_IN_WINDOW / usual, self.MIN_WINDOW), _MAX_WINDOW)
        self.window = self.window[-int(length) :]
        rank = len(self.window) - 1 - int(allowed * len(self.window))
        self.threshold = float(np.partition(self.window, rank)[rank]) if rank >= 0 else -math.inf

    def take_share(self, number: int, shares: int) -> None:
        """Keep only the share of the limit that falls to partition `number` of so many."""

    def current(self, now: float | None) -> Periods:
        """What has been spent lately, for the partition's next owner to `adopt`."""
        return {}

    def adopt(self, periods: Periods) -> None:
        """Merge in what a previous owner has spent."""

    @abc.abstractmethod
    def _rates(self, now: float | None) -> tuple[float, float]:
        """The share of events that can be flagged in the long run, and the share to aim for now."""

    @abc.abstractmethod
    def arrive(self, time: float) -> None:
        """Count an event, whatever action it gets."""

    @abc.abstractmethod
    def has_room(self, time: float, *, arrived: bool) -> bool:
        """True if the hard limit allows a flag for an event. `arrived` says that it has been counted."""

    @abc.abstractmethod
    def take(self, time: float) -> None:
        """Count a flag for the event that has just arrived. A rule's may exceed the limit."""


class RateBudget(Budget):
    """A token bucket: each event adds `rate` to `credit`, and a flag takes 1. Saved credit absorbs bursts."""

    STORED_AS = "RateBudget"
    SAVED: ClassVar[tuple[str, ...]] = ("threshold", "window", "forgone", "credit")
    MAX_CREDIT: ClassVar[float] = 40.0
    """The most flags that it can save up."""
    PACE_WHEN_EMPTY: ClassVar[float] = 0.6
    PACE_RANGE: ClassVar[float] = 0.8
    """It aims at 0.6 of its rate with no credit and 1.4 with full credit, which steers it to half."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self._rate = rate
        self.credit = 0.0

    def _rates(self, now: float | None) -> tuple[float, float]:
        pace = self.PACE_WHEN_EMPTY + self.PACE_RANGE * max(self.credit, 0) / self.MAX_CREDIT
        return self._rate, self._rate * pace

    def arrive(self, time: float) -> None:
        self.credit = min(self.credit + self._rate, self.MAX_CREDIT)

    def has_room(self, time: float, *, arrived: bool) -> bool:
        return self.credit + (0.0 if arrived else self._rate) >= 1

    def take(self, time: float) -> None:
        self.credit = max(self.credit - 1, -self.MAX_CREDIT)


class PeriodBudget(Budget):
    """At most `flags` flags in each period of event time. Periods start at the epoch: a day is a UTC day."""

    STORED_AS, IS_PER_PARTITION = "PeriodBudget", True
    SAVED = ("threshold", "window", "forgone", "periods")

    def __init__(self, flags: int, seconds: float) -> None:
        super().__init__()
        self.flags, self._limit, self._seconds = flags, flags, seconds
        self.periods: Periods = {}
        """The most recently used periods, least recent first."""

    def take_share(self, number: int, shares: int) -> None:
        share, left_over = divmod(self._limit, shares)
        self.flags = share + (number < left_over)

    def current(self, now: float | None) -> Periods:
        """The periods around `now`, and the few that were seen last."""
        around = [] if now is None else [self._period(now + step * self._seconds) for step in (-1, 0, 1)]
        names = [*itertools.islice(reversed(self.periods), _LATEST_PERIODS), *around]
        return {name: list(self.periods[name]) for name in names if name in self.periods}

    def adopt(self, periods: Periods) -> None:
        """Merge in a previous owner's counts, for each period where they are ahead of ours."""
        for name, period in periods.items():
            self.periods[name] = max(period, self.periods.get(name, period))

    def _rates(self, now: float | None) -> tuple[float, float]:
        if now is None:
            return 1.0, 1.0
        events, flags, first = self.periods.get(self._period(now), (0, 0, now))
        before, _, began = self.periods.get(self._period(now - self._seconds), (0, 0, first))
        expected = max(
            1.0, (before + events) * self._seconds / max(now - began, _MIN_ELAPSED * self._seconds)
        )
        to_come = max(1.0, expected * (1 - now % self._seconds / self._seconds))
        return max(self.flags, 1) / expected, max(0.0, self.flags - flags) / to_come

    def arrive(self, time: float) -> None:
        name = self._period(time)
        period = self.periods[name] = self.periods.pop(name, [0, 0, time])
        period[0] += 1
        if len(self.periods) > _PERIODS_KEPT:
            del self.periods[next(iter(self.periods))]

    def has_room(self, time: float, *, arrived: bool) -> bool:
        return self.periods.get(self._period(time), (0, 0))[1] < self.flags

    def take(self, time: float) -> None:
        self.periods[self._period(time)][1] += 1

    def _period(self, time: float) -> str:
        return str(time // self._seconds)


def budget_of(handling: Handling) -> Budget | None:
    """The budget that an action's settings ask for, if any."""
    if handling.max_flag_rate:
        return RateBudget(handling.max_flag_rate)
    return PeriodBudget(handling.max_flags, handling.per) if handling.max_flags and handling.per else None
