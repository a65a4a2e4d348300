"""streamcost inspect: show what a state directory holds."""

import argparse
import json

import msgspec
import numpy as np

from streamcost.engine.compatibility import QUESTION
from streamcost.engine.labels.scored import BACKTEST
from streamcost.engine.ledger.accounts import Account
from streamcost.engine.ledger.books import Books
from streamcost.engine.ledger.money import obstacle_in_labels
from streamcost.errors import StateError
from streamcost.escaping import printable
from streamcost.events.times import shown_time
from streamcost.masking.text import masked
from streamcost.model.blend import Blend
from streamcost.model.classes.census import Census
from streamcost.model.saved import Snapshot
from streamcost.monitor.feature_usage import shares_of
from streamcost.report.wording import money, percent
from streamcost.state.configs import ConfigUse
from streamcost.state.store import Store

_FIELDS_SHOWN, _LEADING_FIELDS = 100, 10
_UNFAIR = {
    "only_positives": "only labels 1 have come",
    "only_asks": "mostly the labels that it asked for have come",
}


def main(arguments: argparse.Namespace) -> None:
    with Store.read(arguments.dir) as store:
        if (checkpoint := store.load()) is None:
            raise StateError(f"the state in {arguments.dir} has no checkpoint yet")
        version, saved_at, size = store.format, store.saved_at, store.size()
    engine = checkpoint.engine
    counters, join, task = engine["counters"], engine["join"], engine["task"]
    lines = {
        "format": version,
        "saved at": shown_time(saved_at),
        "size": f"{size / 1e6:,.1f} MB",
        "event time": shown_time(join["watermark"]["now"]),
        "events": f"{counters['events']:,}, of which {counters['flags']:,} flagged",
        "labels": f"{counters['tally']['labels']:,}",
        "dead letters": f"{sum(counters['dead_letters'].values()):,}",
        "waiting": f"{join['events_waiting']:,} events, {join['labels_waiting']:,} labels",
        "history": f"{engine['history']['entities']:,} entities",
        **_model(task["model"], engine["settings"].get(QUESTION)),
        "relies on": _leading_fields(checkpoint.monitors),
        **_money(task["books"], seem_to_block=bool(task["masks"][0] & 1)),
        **_configs(msgspec.convert(checkpoint.configs, list[ConfigUse])),
        "fields": ", ".join(map(masked, checkpoint.monitors["values"]["usual_fields"][:_FIELDS_SHOWN])),
        **{key: json.dumps(value, ensure_ascii=False) for key, value in engine["settings"].items()},
        **{
            f"position {source}": json.dumps(position)
            for source, position in checkpoint.positions.items()
            # Leave out what only the daemon needs: leader epochs, topic ids and the claim to its group.
            if not source.endswith(("] log", ".claim"))
        },
    }
    for name, value in lines.items():
        print(printable(f"{name:<19} {value}"))


def _model(model: Snapshot, question: str | None) -> dict[str, object]:
    if question == "[classes]":
        (census := Census()).restore(model["census"])
        return {
            "model version": f"{census.version:,} lessons of {len(census):,} classes",
            "drifts": model["drifts"],
        }
    models = list(model.values()) if question == "[tags]" else [model]
    negatives, positives = sum((each["balance"]["lessons"] for each in models), np.zeros(2, int)).tolist()
    version = f"{negatives + positives:,} lessons, of which {positives:,} positive"
    drifts = sum(each["drifts"] for each in models)
    if question == "[tags]":
        return {"model version": f"{version}, for {len(models):,} tags", "drifts": drifts}
    (blend := Blend({})).restore(model["blend"])
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in blend.weights.items())
    return {"model version": version, "drifts": drifts, "voters' weights": weights}


def _leading_fields(monitors: Snapshot) -> str:
    shares = list(shares_of(monitors.get("feature_usage", {}).get("effects", {})).items())
    return (
        ", ".join(f"{field} {share:.0%}" for field, share in shares[:_LEADING_FIELDS])
        or "no recent flag has reasons"
    )


def _configs(uses: list[ConfigUse]) -> dict[str, str]:
    return {
        f"config {number}": f"{use.digest} from {shown_time(use.began)}, after {use.events:,} events"
        + ("" if use.stream_time is None else f", at event time {shown_time(use.stream_time)}")
        + (f"; changed {', '.join(use.changed)}" if use.changed else "")
        for number, use in enumerate(uses, 1)
    }


def _money(books: Snapshot, *, seem_to_block: bool) -> dict[str, str]:
    """The live money, and apart from it that of backtests."""
    lines: dict[str, str] = {}
    for number, saved in sorted(books.items()):
        figures = (
            {"saved": "unknown, since the flags seem to block"}
            if seem_to_block
            else _figures(Books.of(saved))
        )
        lines |= {
            ("backtest " if int(number) == BACKTEST else "") + name: text for name, text in figures.items()
        }
    return lines


def _figures(books: Books) -> dict[str, str]:
    totals, coverage = books.ledger.live, books.coverage
    saved = totals.estimated((ours := _ours(books)).saved)
    if saved is None or (coverage.blocked and not coverage.let_through):
        return {"saved": "unknown, since too few blocked events were let through"}
    if obstacle := obstacle_in_labels(coverage, reads_silence=False):
        return {"saved": f"unknown, since {_UNFAIR[obstacle]}"}
    saved = saved.widened(float(books.ledger.variances[:2].max()))
    interval = f", between {money(saved.low)} and {money(saved.high)}" if saved.low < saved.high else ""
    return {"spent": money(ours.spent), "saved": f"{money(ours.saved)} ({percent(ours.savings)}){interval}"}


def _ours(books: Books) -> Account:
    """Our own account, against the actions that have been taken, since there is no config to name them."""
    if books.tags:
        return Account.total(list(map(_ours, books.tags.values())))
    if (confusions := books.confusions).names:
        return confusions.account(confusions.figures(confusions.latest_table))
    totals = books.ledger.live
    return totals.account(0, np.flatnonzero(totals.by_action[1:, 0]) + 1)
