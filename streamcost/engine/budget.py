"""A limit on flags, spent on the events with the largest expected saving."""

import abc
import itertools
import math

import numpy as np

from streamcost.events.features import Floats, Mask
from streamcost.model.saved import Saved

_FLAGS_IN_VIEW = 100
_LONGEST_WINDOW = 100_000
_PERIODS_KEPT = 10_000
"""So many that a backfill of old events does not push out the present one's count."""

Periods = dict[str, list[float]]
"""For each, the events, the flags, and the first event's time."""


class Budget(Saved, abc.ABC):
    """A threshold on the saving paces the spending, and a hard count keeps the limit whatever comes."""

    def __init__(self) -> None:
        self.threshold = -math.inf
        self.window = np.empty(0)
        """The latest events' savings; -inf for one that would not be flagged anyway."""
        self.forgone = 0.0

    def grant(self, wanted: Mask, savings: Floats, times: Floats, *, spend: bool) -> Mask:
        """Which of the wanted flags are raised. Without `spend`, each is asked as if it were the next."""
        granted = wanted & (savings >= self.threshold)
        if not spend:
            return granted & self._affordable(times)
        self._spend(granted, times)
        self.window = np.append(self.window, np.where(wanted, savings, -math.inf))
        self.forgone += float(savings[wanted & ~granted].clip(0).sum())
        return granted

    def close_step(self, now: float | None) -> None:
        usual, allowed = self._rates(now)
        self.window = self.window[-int(min(max(_FLAGS_IN_VIEW / usual, 1_000), _LONGEST_WINDOW)) :]
        rank = len(self.window) - 1 - int(allowed * len(self.window))
        self.threshold = float(np.partition(self.window, rank)[rank]) if rank >= 0 else -math.inf

    @abc.abstractmethod
    def _rates(self, now: float | None) -> tuple[float, float]:
        """The share of events that can be flagged in the long run, and the share to aim for now."""

    @abc.abstractmethod
    def _affordable(self, times: Floats) -> Mask: ...

    @abc.abstractmethod
    def _spend(self, granted: Mask, times: Floats) -> None:
        """Pay for flags in order, and clear those that cannot be paid for."""


class RateBudget(Budget):
    """Each event earns `rate` of a flag. A little may be saved up, so a burst is not cut off at once."""

    SAVED = ("threshold", "window", "forgone", "credit")
    _SAVINGS_CAP = 40.0

    def __init__(self, rate: float) -> None:
        super().__init__()
        self._rate = rate
        self.credit = 0.0

    def _rates(self, now: float | None) -> tuple[float, float]:
        return self._rate, self._rate * (0.6 + 0.8 * self.credit / self._SAVINGS_CAP)

    def _affordable(self, times: Floats) -> Mask:
        return np.full(len(times), self.credit + self._rate >= 1)

    def _spend(self, granted: Mask, times: Floats) -> None:
        for row, asks in enumerate(granted.tolist()):
            self.credit = min(self.credit + self._rate, self._SAVINGS_CAP)
            if asks and self.credit >= 1:
                self.credit -= 1
            elif asks:
                granted[row] = False


class PeriodBudget(Budget):
    """So many flags in each period of event time. Periods start at the epoch, so a day is a UTC day."""

    SAVED = ("threshold", "window", "forgone", "periods")

    def __init__(self, flags: int, seconds: float) -> None:
        super().__init__()
        self.flags, self._seconds = flags, seconds
        self.periods: Periods = {}
        """Those most lately seen."""

    def current(self, now: float | None) -> Periods:
        """The periods around `now`, and the few that were seen last."""
        around = [] if now is None else [self._period(now + step * self._seconds) for step in (-1, 0, 1)]
        names = [*itertools.islice(reversed(self.periods), 3), *around]
        return {name: list(self.periods[name]) for name in names if name in self.periods}

    def adopt(self, periods: Periods) -> None:
        """Take over another's counts, where they are ahead."""
        for name, period in periods.items():
            self.periods[name] = max(period, self.periods.get(name, period))

    def _rates(self, now: float | None) -> tuple[float, float]:
        if now is None:
            return 1.0, 1.0
        events, flags, first = self.periods.get(self._period(now), (0, 0, now))
        before, _, began = self.periods.get(self._period(now - self._seconds), (0, 0, first))
        expected = max(1.0, (before + events) * self._seconds / max(now - began, 1e-3 * self._seconds))
        to_come = max(1.0, expected * (1 - now % self._seconds / self._seconds))
        return max(self.flags, 1) / expected, max(0.0, self.flags - flags) / to_come

    def _affordable(self, times: Floats) -> Mask:
        return np.array([self.periods.get(self._period(time), (0, 0))[1] < self.flags for time in times])

    def _spend(self, granted: Mask, times: Floats) -> None:
        for row, time in enumerate(times.tolist()):
            name = self._period(time)
            period = self.periods[name] = self.periods.pop(name, [0, 0, time])
            period[0] += 1
            if granted[row]:
                granted[row] = period[1] < self.flags
                period[1] += bool(granted[row])
            if len(self.periods) > _PERIODS_KEPT:
                del self.periods[next(iter(self.periods))]

    def _period(self, time: float) -> str:
        return str(time // self._seconds)
