"""Renders the figures of `streamcost report` as one self-contained HTML page."""

import numpy as np

import streamcost
from streamcost.report import canvas, period_wording
from streamcost.report.page import template
from streamcost.report.summary import Summary

_VALUES_SHOWN, _MONTHS_DRAWN, _MONTHS_NAMED = 200, 60, 8


def render_period(name: str, summary: Summary) -> str:
    with canvas.house_style():
        pictures = {
            key: _by_month(summary["months"], key) for key in ("saved", "false_positive_rate", "error_rate")
        }
    return template("period.html").render(
        summary=summary,
        total=summary["total"],
        name=name,
        pictures=pictures,
        splits={field: period_wording.segments(summary, field, _VALUES_SHOWN) for field in summary["by"]},
        wording=period_wording,
        version=streamcost.__version__,
    )


def _by_month(months: Summary, key: str) -> str | None:
    """A bar for each month that has the figure, with its interval."""
    known = {name: own for name, own in months.items() if own[key] is not None and round(own["costed"])}
    if len(known := dict([*known.items()][-_MONTHS_DRAWN:])) < 2:
        return None
    axes, values = canvas.new_axes(), np.array([own[key] for own in known.values()])
    axes.bar(range(len(known)), values, 0.65, color=[canvas.ORANGE if v < 0 else canvas.BLUE for v in values])
    for place, own in enumerate(known.values()):
        if interval := own["intervals"].get(key):
            axes.vlines(place, interval["low"], interval["high"], color=canvas.INK)
    step = -(-len(known) // _MONTHS_NAMED)
    axes.set_xticks(range(0, len(known), step), list(known)[::step])
    axes.grid(False, axis="x")
    axes.yaxis.set_major_formatter(canvas.amount if key == "saved" else canvas.per_cent)
    return canvas.picture(axes)
