"""Review budgets: limits on the number of flags, spent on the events with the largest expected saving."""

import abc
import itertools
import math

import numpy as np

from streamcost.config import Config
from streamcost.engine.decide.decision import Decisions
from streamcost.events.features import Floats, Mask
from streamcost.model.saved import Saved, Snapshot

_FLAGS_IN_WINDOW = 100
"""The window of recent savings is sized to hold about this many flags, within the bounds below."""
_MIN_WINDOW, _MAX_WINDOW = 1_000, 100_000
_MAX_CREDIT = 40.0
"""The most flags that a rate budget can save up."""
_PACE_WHEN_EMPTY, _PACE_RANGE = 0.6, 0.8
"""A rate budget aims at 0.6 of its rate with no credit and 1.4 with full credit, which steers it to half."""
_PERIODS_KEPT = 10_000
"""Enough that a backfill of old events does not evict the current period's count."""
_LATEST_PERIODS = 3
_MIN_ELAPSED = 1e-3
"""Traffic is extrapolated from at least this share of a period."""

Periods = dict[str, list[float]]
"""By period number: its events, its flags, and its first event's time. Part of the state format."""


class Budget(Saved, abc.ABC):
    """A limit on flags.

    A threshold on the expected saving, a quantile of recent events, paces the spending, and a hard count
    enforces the limit. `forgone` sums the expected savings of the flags that were refused.

    A subclass's name is the key of its snapshot. Part of the state format.
    """

    def __init__(self) -> None:
        self.threshold = -math.inf
        self.window = np.empty(0)
        """The latest events' savings; -inf for one that would not be flagged anyway."""
        self.forgone = 0.0

    def spend(self, decisions: Decisions, times: Floats, now: float | None) -> Decisions:
        """Grant, in order, the flags that the budget allows. An event without a time counts as `now`."""
        granted = self._worthwhile(decisions)
        self._spend(granted, np.nan_to_num(times, nan=now or 0.0))
        self.window = np.append(self.window, np.where(decisions.wanted, decisions.savings, -math.inf))
        return decisions.limited_to(granted)

    def preview(self, decisions: Decisions, times: Floats, now: float | None) -> Decisions:
        """What `spend` would grant to each event if it came next, alone. Changes nothing."""
        affordable = self._affordable(np.nan_to_num(times, nan=now or 0.0))
        return decisions.limited_to(self._worthwhile(decisions) & affordable)

    def count_forgone(self, decisions: Decisions) -> None:
        self.forgone += float(decisions.savings[decisions.refused].clip(0).sum())

    def _worthwhile(self, decisions: Decisions) -> Mask:
        return decisions.wanted & (decisions.savings >= self.threshold)

    def close_step(self, now: float | None) -> None:
        """Set the threshold to the quantile of recent savings that spends at the rate now allowed."""
        usual, allowed = self._rates(now)
        self.window = self.window[-int(min(max(_FLAGS_IN_WINDOW / usual, _MIN_WINDOW), _MAX_WINDOW)) :]
        rank = len(self.window) - 1 - int(allowed * len(self.window))
        self.threshold = float(np.partition(self.window, rank)[rank]) if rank >= 0 else -math.inf

    @abc.abstractmethod
    def _rates(self, now: float | None) -> tuple[float, float]:
        """The share of events that can be flagged in the long run, and the share to aim for now."""

    @abc.abstractmethod
    def _affordable(self, times: Floats) -> Mask:
        """Whether the hard limit would allow a flag at each time, without spending anything."""

    @abc.abstractmethod
    def _spend(self, granted: Mask, times: Floats) -> None:
        """Count events and flags in order, and clear in `granted` the flags that exceed the hard limit."""


class RateBudget(Budget):
    """A token bucket: each event adds `rate` to `credit`, and a flag takes 1. Saved credit absorbs bursts."""

    SAVED = ("threshold", "window", "forgone", "credit")

    def __init__(self, rate: float) -> None:
        super().__init__()
        self._rate = rate
        self.credit = 0.0

    def _rates(self, now: float | None) -> tuple[float, float]:
        return self._rate, self._rate * (_PACE_WHEN_EMPTY + _PACE_RANGE * self.credit / _MAX_CREDIT)

    def _affordable(self, times: Floats) -> Mask:
        return np.full(len(times), self.credit + self._rate >= 1)

    def _spend(self, granted: Mask, times: Floats) -> None:
        for row, asks in enumerate(granted.tolist()):
            self.credit = min(self.credit + self._rate, _MAX_CREDIT)
            if asks and self.credit >= 1:
                self.credit -= 1
            elif asks:
                granted[row] = False


class PeriodBudget(Budget):
    """At most `flags` flags in each period of event time. Periods start at the epoch: a day is a UTC day."""

    SAVED = ("threshold", "window", "forgone", "periods")

    def __init__(self, flags: int, seconds: float) -> None:
        super().__init__()
        self.flags, self._seconds = flags, seconds
        self.periods: Periods = {}
        """The most recently used periods, least recent first."""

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


def budget_of(config: Config, saved: Snapshot | None = None) -> Budget | None:
    """The config's budget, going on from an engine's snapshot. A new kind of budget starts afresh."""
    settings = config.decision
    budget: Budget
    if settings.max_flag_rate:
        budget = RateBudget(settings.max_flag_rate)
    elif settings.max_flags and settings.per:
        budget = PeriodBudget(settings.max_flags, settings.per)
    else:
        return None
    if saved and (state := saved["decider"].get(type(budget).__name__)):
        budget.restore(state)
    return budget
