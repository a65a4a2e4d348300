"""The figures of `streamcost report` in words and in rows of text, for the terminal and the page alike."""

from collections.abc import Iterator

from streamcost.config.settings import FLAG, PASS
from streamcost.engine.ledger.segments import OTHERS
from streamcost.engine.watermark import DAY
from streamcost.report.summary import Summary, counted
from streamcost.report.wording import WHY_UNKNOWN, moment, money, percent

TextTable = tuple[list[str], list[list[str]]]
_WHY_UNKNOWN = WHY_UNKNOWN | {"nothing_let_through": "too few blocked events were let through"}


def period(summary: Summary) -> str:
    start, end = summary["from"], summary["until"]
    if end is None:
        return "so far" if start is None else f"from {day(start)} on"
    return f"up to {day(end - DAY)}" if start is None else f"from {day(start)} to {day(end - DAY)}"


def day(seconds: float) -> str:
    return moment(seconds).removesuffix(" 00:00 UTC")


def headline(summary: Summary) -> str:
    total, when = summary["total"], period(summary)
    if not summary["months"]:
        return f"There are no daily totals {when}."
    if total["saved"] is None:
        cause = _WHY_UNKNOWN[summary["unknown_because"] or "nothing_let_through"]
        return f"The money saved is unknown: {cause}."
    if round(total["costed"]) == 0:
        return f"No event is costed {when}."
    share = "" if total["savings"] is None else f" ({percent(abs(total['savings']))})"
    verb, amount = "Saved" if total["saved"] >= 0 else "Lost", money(abs(total["saved"]), summary["currency"])
    about = "about " if "saved" in total["intervals"] else ""
    return f"{verb} {about}{amount}{share} {when}, against {rival(summary)}."


def rival(summary: Summary) -> str:
    if summary["question"] == "tags":
        return "the cheaper fixed answer to each tag"
    usual = {} if summary["question"] == "classes" else {PASS: "never flagging", FLAG: "always flagging"}
    return usual.get(summary["against"], f"always choosing {summary['against']!r}")


def months(summary: Summary) -> TextTable:
    return _table(summary, "month", [*summary["months"].items(), ("total", summary["total"])])


def segments(summary: Summary, field: str, most: int) -> TextTable:
    """The table of a field's largest values. It says how many are left out."""
    groups = dict(summary["by"][field])
    others = [(OTHERS, groups.pop(OTHERS))] if OTHERS in groups else []
    headings, rows = _table(summary, field, [*[*groups.items()][:most], *others])
    if len(groups) > most:
        rows.append([f"({len(groups) - most:,} more are in --summary)", *[""] * (len(headings) - 1)])
    return headings, rows


def notes(summary: Summary) -> Iterator[str]:
    total, rows = summary["total"], [*summary["months"].values()]
    rows += [figures for groups in summary["by"].values() for figures in groups.values()]
    if summary["books"] == "backtest":
        yield "These are the figures of backtests, which may have had their labels sooner than a live stream."
    if rows:
        yield "Events count on their own day, in UTC. Those that await their outcome are not costed yet."
    if any(figures["intervals"] for figures in rows):
        yield "A figure with ± is an estimate, with its 95% interval."
    if late := summary["late_share_allowed"]:
        yield f"The figures allow for the {percent(late)} of reports that come after the wait."
    if total["saved"] is not None and any(figures["saved"] is None for figures in rows):
        yield "A row's money is unknown until two of its blocked events have been let through and costed."
    if total["unmeasured"]:
        yield f"{counted(total['unmeasured'], 'event')} cannot be costed, since none was let through."
    if blocked := total["blocked_elsewhere"]:
        yield _blocked_elsewhere(blocked, summary["currency"])
    if any(OTHERS in groups for groups in summary["by"].values()):
        yield (
            f"{OTHERS} has a month's values beyond ledger.max_values, forgotten ones, and the time "
            "outside ledger.keep or before a field was in ledger.by. A named value may have events there."
        )


def warnings(summary: Summary) -> Iterator[str]:
    if not (lacking := summary["without_detail"]):
        return
    spent = "" if lacking["spent"] is None else f", which cost {money(lacking['spent'], summary['currency'])}"
    line = f"the ledger has {lacking['costed']:,.0f} more costed events{spent}, with no daily totals here."
    if lacking["absent"]:
        line += (
            f" {counted(lacking['absent'], 'worker')} did not reply; add a stopped one's state with --state."
        )
    if summary["detail_from"] is None:
        yield f"{line} Daily totals begin with the next event."
    else:
        yield f"{line} Daily totals begin in the course of {day(summary['detail_from'])}."


def _table(summary: Summary, heading: str, groups: list[tuple[str, Summary]]) -> TextTable:
    has_classes, costed = (
        summary["question"] == "classes",
        "costed answers" if summary["question"] == "tags" else "costed",
    )
    rates = {"error_rate": "likeliest was wrong"}
    if not has_classes:
        rates = {"false_positive_rate": "false positive rate", "precision": "precision", "recall": "recall"}
    headings = [
        heading,
        "events",
        "further actions" if has_classes else "flagged",
        costed,
        "spent",
        "saved",
        "savings",
    ]
    rows = [
        [
            name,
            *(f"{own[key]:,.0f}" for key in ("events", "flagged", "costed")),
            *(_cell(own, key) for key in ("spent", "saved", "savings", *rates)),
        ]
        for name, own in groups
    ]
    return [*headings, *rates.values()], rows


def _cell(figures: Summary, key: str) -> str:
    if round(figures["costed"]) == 0:
        return "-"
    if figures["saved"] is None:
        return "unknown" if key in ("spent", "saved") else "-"
    if (value := figures[key]) is None:
        return "-"
    shown = {"spent": _amount, "saved": _amount, "false_positive_rate": "{:.2%}".format}.get(key, percent)
    if interval := figures["intervals"].get(key):
        return f"{shown(value)} ± {shown(max(interval['high'] - value, value - interval['low']))}"
    return shown(value)


def _amount(amount: float) -> str:
    """An amount, without what rounding leaves of a booking that has been taken out."""
    return money(round(amount, 8) + 0.0)


def _blocked_elsewhere(blocked: Summary, currency: str | None) -> str:
    line, saved = (
        f"Somebody else blocked {counted(blocked['events'], 'event')}, which are not costed.",
        blocked["estimated_saved"],
    )
    if saved["low"] < saved["high"]:
        line += (
            f" On those whose wait is over, streamcost would have saved an estimated "
            f"{money(saved['value'], currency)} "
            f"(95% interval: {money(saved['low'])} to {money(saved['high'])})."
        )
    return line
