"""The distribution of the delays after which positives are reported, estimated from the reports so far."""

import math

import numpy as np
from numpy.typing import ArrayLike

from streamcost.events.features import Floats
from streamcost.methods.sampling import uniforms
from streamcost.model.saved import Saved, Snapshot

_BEGAN, _DELAY, _WEIGHT, _DRAW, _DELIVERED = range(5)
"""The columns of `ReportDelays.reports`. Part of the state format."""
_FEWEST_KEPT, _MOST_KEPT = 500, 4_000
_WAITS_KEPT = 2
"""The age of an event, in waits, up to which its report is kept. By reports' own age, slow ones would win."""
_LATEST_REPORTS = 64
"""How many last reports define the present, by their latest arrival. A group's partitions differ in time."""
_KNOTS, _MARGIN = 128, 1.1
_BINS, _ITERATIONS, _TINY = 32, 30, 1e-300


class ReportDelays(Saved):
    """One source's delays, by reverse-time Kaplan-Meier (Lagakos, Barraj and De Gruttola, 1988).

    A young event can only have had a quick report. So each delay is compared only with the reports of events
    that are old enough to have had it. No delay longer than `max_delay` is ever seen.
    """

    SAVED = ("reports", "first_arrival", "count")

    def __init__(self, max_delay: float) -> None:
        self._max_delay = max_delay
        self.reports = np.empty((0, 5))
        self.first_arrival = math.inf
        self.count = 0
        self._estimate: tuple[Floats, Floats] | None = None
        self._knots: tuple[Floats, float] | None = None

    def add(self, began: Floats, delays: Floats, weights: Floats, delivered: Floats | None = None) -> None:
        """Add reports. `began` is when each event began to wait. A delay of NaN is no report.

        `delivered` is when they reached us, if that was later than they were made.
        """
        if not (known := ~np.isnan(delays)).any():
            return
        delivered = began + delays if delivered is None else delivered
        new = np.column_stack([began, delays.clip(0, self._max_delay), weights, weights, delivered])[known]
        new[:, _DRAW] = uniforms(self.count + np.arange(len(new)), 0)
        self.count += len(new)
        self.first_arrival = min(self.first_arrival, float((new[:, _BEGAN] + new[:, _DELAY]).min()))
        self.reports, self._estimate, self._knots = np.concatenate([self.reports, new]), None, None

        if len(self.reports) > _FEWEST_KEPT:
            ages = abs(self._present() - self.reports[:, _BEGAN])
            youngest = np.partition(ages, _FEWEST_KEPT)[_FEWEST_KEPT]
            self.reports = self.reports[ages <= max(_WAITS_KEPT * self._max_delay, youngest)]
        if len(self.reports) > _MOST_KEPT:
            draws = self.reports[:, _DRAW]
            self.reports = self.reports[draws < np.partition(draws, _MOST_KEPT)[_MOST_KEPT]]

    @property
    def longest_observable(self) -> float:
        """The age of the oldest event that has a report."""
        return min(self._present() - float(self._usable()[:, _BEGAN].min()), self._max_delay)

    @property
    def spare(self) -> float:
        """The seconds by which the wait exceeds the longest delay seen; 0 while that is uncertain."""
        longest = _MARGIN * float(self.reports[:, _DELAY].max(initial=0))
        is_known = len(self.reports) and self.longest_observable >= min(2 * longest, self._max_delay)
        return max(0.0, self._max_delay - longest) if is_known else 0.0

    def shares(self, within: ArrayLike) -> Floats:
        """The CDF at these delays, among the reports that come within `longest_observable`."""
        delays, cumulative = self._distribution()
        return np.asarray(np.append(0, cumulative)[delays.searchsorted(within, "right")])

    def quantiles(self, shares: Floats) -> Floats:
        """The inverse of `shares`. It is infinite for a share above 1."""
        delays, cumulative = self._distribution()
        return np.append(delays, math.inf)[cumulative.searchsorted(shares)]

    def expected_shares(self, within: Floats) -> Floats:
        """The shares of all reports that come within these delays, extrapolated in a young stream."""
        return self.shares(within) * self._share_observable()

    def expected_quantiles(self, shares: Floats) -> Floats:
        return self.quantiles(shares / self._share_observable())

    def knots(self) -> tuple[Floats, float]:
        """A summary of the distribution: evenly spaced quantiles, and the share of reports that each has."""
        if self._knots is None:
            self._knots = (
                self.quantiles((np.arange(_KNOTS) + 0.5) / _KNOTS),
                self._share_observable() / _KNOTS,
            )
        return self._knots

    def discard(self, since: float, until: float) -> None:
        """Take out the reports that arrived in this span, unless no others would be left."""
        arrivals = self.reports[:, _DELIVERED]
        if (keep := (arrivals < since) | (arrivals >= until)).any():
            self.reports, self._estimate, self._knots = self.reports[keep], None, None

    def add_delivery(self, began: Floats, not_before: Floats, arrivals: Floats) -> Floats:
        """Add reports that came together, each made at some time from `not_before` on. Returns their delays.

        The delays are drawn from a histogram that is fitted to those intervals by expectation-maximisation
        (Turnbull, 1976), on the assumption that positives occurred at a steady rate.
        """
        longest = (arrivals - began).clip(0)
        shortest = (not_before - began).clip(0, longest)
        edges = np.linspace(0, math.sqrt(longest.max() or 1.0), _BINS + 1) ** 2
        lower, upper = np.maximum(edges[:-1], shortest[:, None]), np.minimum(edges[1:], longest[:, None])
        overlaps = (upper - lower).clip(0)
        # A bin's exposure: for how long reports with its delay could be made, on events since the first.
        first = min(began.min(), self.reports[:, _BEGAN].min(initial=math.inf))
        start = np.maximum(np.median(not_before), first + (edges[:-1] + edges[1:]) / 2)
        exposures, densities = (arrivals.max() - start).clip(0) * np.diff(edges) + 1.0, np.ones(_BINS)
        for _ in range(_ITERATIONS):
            chances = overlaps * densities
            chances /= chances.sum(axis=1, keepdims=True) + _TINY
            densities = chances.sum(axis=0) / exposures
        draws = uniforms(self.count + np.arange(len(began)), 1)
        bins = (
            np.arange(len(began)),
            (chances.cumsum(axis=1) < draws[:, None]).sum(axis=1).clip(max=_BINS - 1),
        )
        delays = np.where(overlaps[bins] > 0, (lower[bins] + upper[bins]) / 2, longest)
        order = np.argsort(began + delays, kind="stable")
        self.add(began[order], delays[order], np.ones(len(began)), arrivals[order])
        return delays

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        self._estimate = self._knots = None

    def _share_observable(self) -> float:
        """The share of all reports that come within `longest_observable`.

        No data can tell this. The guess is that each doubling of the delay brings evenly fewer reports,
        from as many as the last doubling did to none at `max_delay`.
        """
        if (seen := self.longest_observable) <= 0:  # Below 0 if the latest reports' partition lags.
            return 1.0
        return 1 / (1 + (1 - float(self.shares(seen / 2))) * math.log2(self._max_delay / seen) / 2)

    def _present(self) -> float:
        latest = self.reports[-_LATEST_REPORTS:]
        return float((latest[:, _BEGAN] + latest[:, _DELAY]).max())

    def _usable(self) -> Floats:
        """The reports, without those on events so early that a quick report may have been missed."""
        began, delays = self.reports[:, _BEGAN], self.reports[:, _DELAY]
        heard_in_full = began + delays.min() >= min(self.first_arrival, began.max() + delays.min())
        return np.asarray(self.reports[heard_in_full])

    def _distribution(self) -> tuple[Floats, Floats]:
        """The delays in rising order, and the share of reports that come within each."""
        if self._estimate is None:
            usable = self._usable()
            began, delays, weights, *_ = usable[np.argsort(usable[:, _DELAY], kind="stable")].T
            ages = np.maximum(self._present() - began, delays)
            by_age = np.argsort(ages)
            too_young = np.append(0, weights[by_age].cumsum())[ages[by_age].searchsorted(delays)]
            # One report more in each risk set keeps a lone slow report from taking all the mass.
            hazards = weights / (weights.cumsum() - too_young + weights.mean())
            self._estimate = delays, np.append(np.cumprod(1 - hazards[:0:-1])[::-1], 1.0)
        return self._estimate
