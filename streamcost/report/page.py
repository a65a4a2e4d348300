"""Renders the report as one self-contained HTML page."""

import itertools
from collections.abc import Iterable

import jinja2

import streamcost
from streamcost.engine.ledger.ledger import OURS
from streamcost.escaping import printable
from streamcost.events.labels import tag_key
from streamcost.monitor.episodes import TAKEN_AS_NORMAL
from streamcost.monitor.status import Status
from streamcost.report import canvas, charts, class_wording, curves, estimates, wording
from streamcost.report.summary import Summary
from streamcost.report.timeline import ReplayTotals, Timeline

_RANKING_REACH = 3
"""The ranking is drawn up to this multiple of our flags, the positives or the best number of flags."""


def render(source: str, summary: Summary, status: Status, totals: ReplayTotals) -> str:
    """`status` is that of the whole replay, even where the summary is from some time on."""
    # The charts are drawn from the labels as they are, which blocked events lack unless it is in hindsight.
    is_exact = summary["basis"] == "hindsight" or not (status.blocks or summary["basis"] == "unknown")
    timeline = totals.timeline() if is_exact else None
    has_warm_up = timeline is not None and 0 < timeline.warm_up_bins < len(timeline.edges) - 1
    name, own_part = ("classes.html", _of_classes) if "classes" in summary else ("report.html", _of_flags)
    with canvas.house_style():
        own = own_part(summary, status, totals, timeline)
        own["pictures"]["delays"] = charts.delays(status.delays)
    return template(name).render(
        summary | own,
        summary=summary,
        source=source,
        version=streamcost.__version__,
        labelled=wording.labelled(summary),
        wording=wording,
        estimates=list(estimates.sentences(summary)),
        caveat=wording.caveat(summary),
        why_unknown=wording.WHY_UNKNOWN.get(summary["unknown_because"]),
        has_reports=wording.has_reports(summary),
        report_delays=wording.report_delays(summary),
        start=summary.get("from"),
        whole=status.ours,
        warm_up_ends=_end_of_warm_up(timeline, totals.start) if timeline and has_warm_up else None,
        totals=totals,
        is_exact=is_exact,
        splits={split["field"]: wording.split_table(split) for split in summary.get("splits", ())},
        missing_values=status.missing_values,
        other_warnings=_other_warnings(summary),
    )


def _of_flags(summary: Summary, status: Status, totals: ReplayTotals, timeline: Timeline | None) -> Summary:
    """What only the page for a flag, for actions or for tags has."""
    baselines, voters = (
        _colours(name for name, figures in summary["baselines"].items() if "estimated_saved" not in figures),
        _colours(wording.distinct_voters(summary)),
    )
    pictures, steady = {"frontier": charts.frontier(status.bmpm)}, None
    if timeline:
        questions = {tag_key(name): own for name, own in summary.get("tags", {}).items()} or {0: summary}
        rival = [tag for tag, own in questions.items() if wording.rival(own) == "always"]
        pictures["calibration"] = charts.calibration(totals.by_probability, "a positive", "positive")
        pictures |= _over_time(timeline, rival, baselines, voters)
        if not wording.action_rows(summary):
            pictures |= _by_flags(timeline.after_warm_up() if "from" in summary else timeline, totals, rival)
        steady = curves.steady(timeline, questions) if status.ours.sees_misses else None
    return {
        "pictures": pictures,
        "rows": list(wording.policy_rows(summary)) if wording.labelled(summary) else [],
        "action_rows": wording.action_rows(summary),
        "rule_rows": wording.rule_rows(summary),
        "tag_rows": wording.tag_rows(summary) if wording.labelled(summary) else [],
        "costs_in_words": wording.typical_costs(summary),
        "baseline_colours": baselines,
        "voter_colours": voters,
        "steady": steady,
        "bmpm": status.bmpm,
    }


def _of_classes(summary: Summary, _: Status, totals: ReplayTotals, timeline: Timeline | None) -> Summary:
    """What only the page for classes has."""
    pictures = {}
    if timeline and wording.labelled(summary):
        pictures = {
            "cost": charts.cost_over_time(timeline, summary["reference"] / summary["classes"]["events"]),
            "accuracy": charts.accuracy(timeline),
            "calibration": charts.calibration(totals.by_probability, "the likeliest class", "that class"),
        }
    return {"pictures": pictures, "class_wording": class_wording}


def _other_warnings(summary: Summary) -> list[str]:
    """The warnings that the table of findings does not show."""
    shown = {finding["message"].removesuffix(TAKEN_AS_NORMAL) for finding in summary["findings"]}
    return [warning for warning in summary["warnings"] if warning not in shown]


def _over_time(
    timeline: Timeline, rival: curves.Rival, baselines: dict[str, str], voters: dict[str, str]
) -> dict[str, str | None]:
    ours = {OURS: canvas.BLUE}
    return {
        "saved": charts.saved_over_time(timeline, ours | baselines, rival, height=3.0),
        "voters": charts.saved_over_time(timeline, ours | voters, rival, height=3.4) if voters else None,
        "flag_rate": charts.flag_rate(timeline),
        "precision_and_recall": charts.precision_and_recall(timeline),
        "drift": charts.drift(timeline),
    }


def _by_flags(timeline: Timeline, totals: ReplayTotals, rival: curves.Rival) -> dict[str, str | None]:
    if (ranking := curves.ranking(totals.by_saving, timeline, rival)) is None:
        return {}
    # Not the summary's figures, which may include earlier replays into the same state.
    flags, caught, positives = (timeline.sums[name].sum() for name in ("flags", "caught", "positives"))
    saved = curves.saved_over_time(timeline, OURS, rival)[-1]
    # Where positives are rare, only the top of the ranking is of interest.
    ranking = ranking.up_to(_RANKING_REACH * max(flags, positives, ranking.flags[ranking.saved.argmax()]))
    return {
        "saved_by_flags": charts.saved_by_flags(ranking, flags, saved),
        "recall_by_flags": charts.recall_by_flags(ranking, flags, caught / positives),
    }


def _end_of_warm_up(timeline: Timeline, start: float | None) -> str:
    if start is not None:
        return wording.moment(start)
    edge = float(timeline.edges[timeline.warm_up_bins])
    return wording.moment(edge) if timeline.timed else f"record {edge:,.0f}"


def render_comparison(source: str, summary: Summary, timeline: Timeline | None) -> str:
    with canvas.house_style():
        picture = charts.difference_over_time(timeline) if timeline else None
    return template("comparison.html").render(
        summary=summary, source=source, picture=picture, version=streamcost.__version__, wording=wording
    )


def _colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, itertools.cycle(canvas.OTHERS)))


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"money": wording.money, "percent": wording.percent, "whole": "{:,.0f}".format}
    environment.filters["moment"] = wording.moment
    return environment.get_template(name)
