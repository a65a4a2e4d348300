"""The report's charts, each as a data URL, or None where there is nothing to show."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from streamcost.engine.ledger.ledger import OURS
from streamcost.events.features import Floats
from streamcost.model.status import BmpmStatus
from streamcost.monitor.lateness import DelayStatus
from streamcost.report import curves
from streamcost.report.bins import Bins
from streamcost.report.canvas import (
    AMBER,
    BLUE,
    GREY,
    INK,
    ORANGE,
    along_time,
    amount,
    count_axis,
    new_axes,
    per_cent,
    picture,
    unit_for,
)
from streamcost.report.timeline import Timeline

_FULL_WIDTH = 10.6
"""The width, in inches, of a chart that spans the page."""
_SHARE_AXIS_TOP = 1.03
"""A little over 100%, so that a line at 100% is not cut off."""


def saved_over_time(
    timeline: Timeline, colours: Mapping[str, str], rival: curves.Rival, height: float
) -> str:
    axes = new_axes(_FULL_WIDTH, height)
    edges, _ = along_time(axes, timeline)
    saved = {name: curves.saved_over_time(timeline, name, rival) for name in colours}
    for name, colour in reversed(list(colours.items())):
        axes.plot(edges, saved[name], color=colour, linewidth=2.4 if name == OURS else 1.4)
    axes.fill_between(edges, saved[OURS], color=BLUE, alpha=0.07, linewidth=0)
    _money_axis(axes, np.concatenate(list(saved.values())), keep=saved[OURS])
    return picture(axes)


def difference_over_time(timeline: Timeline) -> str:
    axes = new_axes(_FULL_WIDTH, 3.0)
    edges, sums = along_time(axes, timeline)[0], np.append(0, timeline.sums["difference"].cumsum())
    axes.plot(edges, sums, color=BLUE, linewidth=2.4)
    axes.fill_between(edges, sums, color=BLUE, alpha=0.07, linewidth=0)
    _money_axis(axes, sums, keep=sums)
    return picture(axes)


def flag_rate(timeline: Timeline) -> str:
    axes = new_axes()
    firsts, sums = curves.periods(timeline)
    edges = along_time(axes, timeline)[0][[*firsts, -1]]
    shares = curves.ratio(sums["flags"], sums["events"])
    axes.stairs(shares, edges, color=BLUE, alpha=0.1, fill=True)
    axes.stairs(shares, edges, color=BLUE, linewidth=1.8, baseline=None)
    _share_axis(axes)
    return picture(axes)


def precision_and_recall(timeline: Timeline) -> str | None:
    firsts, sums = curves.periods(timeline)
    if not sums["positives"].any():
        return None
    axes = new_axes()
    edges = along_time(axes, timeline)[0][[*firsts, -1]]
    for whole, colour in (("flags", ORANGE), ("positives", BLUE)):
        _per_period(axes, edges, curves.ratio(sums["caught"], sums[whole]), colour)
    _share_axis(axes, top=_SHARE_AXIS_TOP)
    return picture(axes)


def drift(timeline: Timeline) -> str:
    axes = new_axes(_FULL_WIDTH, 2.6)
    firsts, sums = curves.periods(timeline)
    edges, drifts = along_time(axes, timeline)
    for start, end in drifts:
        axes.axvspan(start, end, ymin=0.96, color=AMBER, linewidth=0)
    _per_period(axes, edges[[*firsts, -1]], curves.ratio(sums["positives"], sums["events"]), INK)
    _per_period(axes, edges[[*firsts, -1]], curves.ratio(sums["expected"], sums["ready"]), BLUE)
    axes.margins(y=0.2)
    _share_axis(axes)
    return picture(axes)


def saved_by_flags(ranking: curves.Ranking, flags: float, saved: float) -> str:
    axes = _by_flags(ranking.flags, ranking.saved, flags, saved)
    _money_axis(axes, np.append(ranking.saved, saved), keep=np.array([ranking.saved.max(), saved]))
    return picture(axes)


def recall_by_flags(ranking: curves.Ranking, flags: float, recall: float) -> str:
    axes = _by_flags(ranking.flags, ranking.recall, flags, recall)
    _share_axis(axes, top=_SHARE_AXIS_TOP)
    return picture(axes)


def cost_over_time(timeline: Timeline, fixed_cost: float) -> str:
    """The cost for each event in each period, under a line for that of the fixed action."""
    axes = new_axes(_FULL_WIDTH, 3.0)
    firsts, sums = curves.periods(timeline)
    edges, drifts = along_time(axes, timeline)
    for start, end in drifts:
        axes.axvspan(start, end, ymin=0.96, color=AMBER, linewidth=0)
    costs = curves.ratio(sums["spent"], sums["events"])
    axes.axhline(fixed_cost, color=ORANGE, linewidth=1.4)
    _per_period(axes, edges[[*firsts, -1]], costs, BLUE)
    amounts = np.append(np.nan_to_num(costs), 1.05 * fixed_cost)
    _money_axis(axes, amounts, keep=amounts)
    return picture(axes)


def accuracy(timeline: Timeline) -> str:
    axes = new_axes(height=3.3)
    firsts, sums = curves.periods(timeline)
    edges = along_time(axes, timeline)[0][[*firsts, -1]]
    _per_period(axes, edges, curves.ratio(sums["positives"], sums["events"]), BLUE)
    if sums["flags"].any():
        _per_period(axes, edges, curves.ratio(sums["flags"], sums["events"]), ORANGE)
    _share_axis(axes, top=_SHARE_AXIS_TOP)
    return picture(axes)


def calibration(by_probability: Bins, of: str, outcome: str) -> str | None:
    if (points := curves.calibration(by_probability)) is None:
        return None
    axes = new_axes(height=3.3)
    top = min(1.0, 1.15 * float(np.max(points)))
    axes.plot([0, top], [0, top], color=GREY, linewidth=1, linestyle="--")
    axes.plot(*points, "o-", color=BLUE, linewidth=1.4, markersize=5.5, clip_on=False)
    axes.set(xlim=(0, top), xlabel=f"predicted chance of {of}", ylabel=f"share that were {outcome}")
    axes.xaxis.set_major_formatter(per_cent)
    _share_axis(axes, top)
    return picture(axes)


def delays(learned: DelayStatus | None) -> str | None:
    if learned is None or not learned.within(99):
        return None
    axes, end = new_axes(_FULL_WIDTH, 2.6), _SHARE_AXIS_TOP * max(learned.within(99), learned.wait)
    unit, name = unit_for(end)
    seconds = np.array([0, *learned.percentiles, max(end, learned.within(100))])
    axes.step(seconds / unit, [*np.arange(101) / 100, 1], where="post", color=BLUE, linewidth=1.8)
    axes.axvline(learned.wait / unit, color=ORANGE, linewidth=1.4)
    axes.set(xlim=(0, end / unit), xlabel=f"{name} after the event")
    _share_axis(axes, top=_SHARE_AXIS_TOP)
    return picture(axes)


def frontier(bmpm: BmpmStatus | None) -> str | None:
    if bmpm is None or not bmpm.frontier[0]:
        return None
    axes = new_axes(height=3.3)
    alphas, betas = bmpm.frontier
    axes.plot(betas, alphas, color=BLUE, linewidth=2)
    _mark(axes, bmpm.beta, bmpm.alpha)
    axes.set(xlim=(0, 1), xlabel="negatives let pass, at worst", ylabel="positives caught, at worst")
    axes.xaxis.set_major_formatter(per_cent)
    _share_axis(axes, top=_SHARE_AXIS_TOP)
    return picture(axes)


def _by_flags(flags: Floats, values: Floats, our_flags: float, our_value: float) -> Axes:
    axes = new_axes()
    axes.plot(flags, values, color=BLUE, linewidth=2)
    _mark(axes, our_flags, our_value)
    count_axis(axes, "number of flags")
    axes.set_xlim(left=0)
    return axes


def _per_period(axes: Axes, edges: Floats, shares: Floats, colour: str) -> None:
    axes.plot(
        (edges[:-1] + edges[1:]) / 2, shares, "o-", color=colour, linewidth=1.6, markersize=3.5, clip_on=False
    )


def _mark(axes: Axes, x: float, y: float) -> None:
    axes.plot(
        x, y, "o", color=ORANGE, markersize=10, markeredgecolor="white", markeredgewidth=1.5, clip_on=False
    )


def _money_axis(axes: Axes, amounts: Floats, keep: Floats) -> None:
    """Set up a y axis of money. A deep loss is cut off, so as not to flatten the rest; `keep` never is."""
    top, lowest = max(amounts.max(), 0), min(keep.min(), 0)
    bottom = min(max(amounts.min(), 1.5 * lowest - top / 3), 0)
    margin = (top - bottom) / 20 or 1
    axes.set_ylim(bottom - margin, top + margin)
    axes.axhline(0, color=GREY, linewidth=1, zorder=1)
    axes.spines["bottom"].set_visible(False)
    axes.yaxis.set_major_formatter(amount)


def _share_axis(axes: Axes, top: float | None = None) -> None:
    axes.set_ylim(0, top or min(axes.get_ylim()[1], 1.1))
    axes.yaxis.set_major_formatter(per_cent)
