"""Styling, axes and SVG output that all charts share.

No text from the user's data is drawn in a chart: names go into the page, as HTML.
"""

import base64
import datetime
import io
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from matplotlib import dates, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamcost.events.features import Floats
from streamcost.report.timeline import Timeline

BLUE, ORANGE, AMBER, GREY, INK = "#1f5fd1", "#d9730d", "#f2c14e", "#8a94a3", "#1b2433"
OTHERS = (ORANGE, "#12937a", "#9553c7", "#cf3f6b", "#8a7a1e", "#3aa3d1", "#5c6675", "#8f4b2b")

_DAY = 86_400
_CALENDAR = tuple(datetime.datetime(year, 1, 1, tzinfo=datetime.UTC).timestamp() for year in (1975, 3000))
"""Times outside this range are taken to be relative, and are drawn as time since the first event."""
_MIN_UNITS = 4
"""A relative time axis uses the largest unit of which it spans at least this many."""


def house_style() -> AbstractContextManager[None]:
    """A context in which the report's style overrides the user's matplotlibrc."""
    return style.context(["default", Path(__file__).parent / "templates" / "charts.mplstyle"])


def new_axes(width: float = 5.0, height: float = 2.9) -> Axes:
    return Figure((width, height), layout="constrained").add_subplot()


def picture(axes: Axes) -> str:
    """Render the figure as an SVG data URL."""
    svg = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def along_time(axes: Axes, timeline: Timeline) -> tuple[Floats, list[Floats]]:
    """Set up the x axis, and return the timeline's edges and drifts in its unit."""
    start, unit = 0.0, 1
    if timeline.timed and _CALENDAR[0] < timeline.edges[0] and timeline.edges[-1] < _CALENDAR[1]:
        unit = _DAY
        _date_axis(axes)
    elif timeline.timed:
        start, span = timeline.edges[0], np.ptp(timeline.edges)
        unit, name = unit_for(span)
        axes.set_xlabel(f"{name} since the first event")
    else:
        count_axis(axes, "records read")
    edges = (timeline.edges - start) / unit
    axes.set_xlim(edges[0], edges[-1])
    axes.grid(False, axis="x")
    if timeline.warm_up_bins:
        axes.axvspan(edges[0], edges[timeline.warm_up_bins], color=GREY, alpha=0.16, linewidth=0)
    return edges, [(drift - start) / unit for drift in timeline.drifts]


def unit_for(span: float) -> tuple[int, str]:
    """The seconds in a unit that suits so many, and its name."""
    units = ((_DAY, "days"), (3_600, "hours"), (60, "minutes"))
    return next((each for each in units if span >= _MIN_UNITS * each[0]), (1, "seconds"))


def _date_axis(axes: Axes) -> None:
    # One format for each distance between ticks, from years down to seconds.
    ticks = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
    corner = ["", "%Y", "%Y", *["%d %b %Y, UTC"] * 3]
    locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    formatter = dates.ConciseDateFormatter(locator, formats=ticks, offset_formats=corner)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)


def count_axis(axes: Axes, label: str) -> None:
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(amount)


def amount(number: float, _position: float = 0) -> str:
    """Format a number as a tick label.

    >>> amount(2_500), amount(-1_250_000), amount(0.1 + 0.2), amount(1e30)
    ('2,500', '−1,250,000', '0.3', '1e+30')
    """
    return f"{number:,.12g}".replace("-", "−")


def per_cent(share: float, _position: float = 0) -> str:
    return f"{100 * share:.4g}%"
