"""Sentences for the figures of a summary that are estimated, each with its interval."""

from collections.abc import Iterator

from streamcost.report.summary import Summary
from streamcost.report.wording import labelled, money, percent


def sentences(summary: Summary) -> Iterator[str]:
    currency = summary["currency"]
    if labelled(summary):
        yield from _blocking(summary) if "let_through" in summary else _allowances(summary)
    if recall := summary.get("estimated_recall"):
        low, high = percent(recall["low"]), percent(recall["high"])
        yield f"By the audits, recall is between {low} and {high} (95% interval)."
    if expected := summary["expected_saved"]:
        yield _outlook(expected, currency)
    if blocked := summary["blocked_elsewhere"]:
        yield _blocked_elsewhere(blocked, currency)
    for name, figures in summary["baselines"].items():
        if estimate := figures.get("estimated_saved"):
            line = f"{name} blocks, so it is judged by estimate: {_amount(estimate, currency)} saved."
            if blocked and summary["saved"] is not None:
                ours = money(summary["saved"] + blocked["estimated_saved"]["value"], currency)
                line += f" On the same events, the blocked ones included, streamcost saves about {ours}."
            yield line
    if backtest := summary.get("backtest"):
        yield f"Apart from all this, the backtests on this state saved {money(backtest['saved'], currency)}."


def _blocking(summary: Summary) -> Iterator[str]:
    """What a live stream would know of the money saved, where our own actions block."""
    known = ""
    if summary["basis"] == "hindsight":
        known = "Blocked events are costed by their outcomes, which the model never saw. "
    if estimate := summary["estimated_saved"]:
        value, low, high = (money(estimate[bound]) for bound in ("value", "low", "high"))
        yield (
            f"{known}From the {summary['let_through']:,} let through, a live ledger estimates "
            f"{value} saved (95% interval: {low} to {high})."
        )
    else:
        yield f"{known}Live, the money saved would be unknown."


def _allowances(summary: Summary) -> Iterator[str]:
    if estimate := summary.get("estimated_saved"):
        late = f"the {percent(summary['late_share_allowed'])} of reports that come after the wait"
        counts = {late: summary["late_share_allowed"], "dropped events": summary["dropped_events"]}
        causes = " and ".join(cause for cause, count in counts.items() if count)
        yield f"The figures allow for {causes}: {_amount(estimate, summary['currency'])} saved."


def _outlook(expected: Summary, currency: str | None) -> str:
    line = (
        f"Estimate for the {expected['events']:,} events that still wait: {_amount(expected, currency)} more."
    )
    if (earlier := expected["earlier"])["events"]:
        foreseen, booked = money(earlier["expected"]), money(earlier["booked"])
        line += f" On those booked so far, {foreseen} was expected and {booked} came."
    return line


def _blocked_elsewhere(blocked: Summary, currency: str | None) -> str:
    events, flagged, positives = (blocked[key] for key in ("events", "flagged", "expected_positives"))
    line = (
        f"Somebody else blocked {events:,} events, which are in none of streamcost's figures. "
        f"It flagged {flagged:,} of them, and expects about {positives:,.0f} positives."
    )
    if (saved := blocked["estimated_saved"])["low"] < saved["high"]:
        line += f" On those whose wait is over, it would have saved an estimated {_amount(saved, currency)}."
    return line


def _amount(estimate: Summary, currency: str | None) -> str:
    low, high = money(estimate["low"]), money(estimate["high"])
    return f"{money(estimate['value'], currency)} (95% interval: {low} to {high})"
