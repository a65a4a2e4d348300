"""streamcost inspect: show what a state directory holds."""

import argparse
import json

import msgspec
import numpy as np

from streamcost.engine.labels.scored import BACKTEST
from streamcost.engine.ledger.books import Books
from streamcost.errors import StateError
from streamcost.escaping import printable
from streamcost.events.times import shown_time
from streamcost.masking.text import masked
from streamcost.model.blend import Blend
from streamcost.model.saved import Snapshot
from streamcost.monitor.feature_usage import shares_of
from streamcost.report.wording import money, percent
from streamcost.state.configs import ConfigUse
from streamcost.state.store import Store

_FIELDS_SHOWN, _LEADING_FIELDS = 100, 10


def main(arguments: argparse.Namespace) -> None:
    with Store.read(arguments.dir) as store:
        if (checkpoint := store.load()) is None:
            raise StateError(f"the state in {arguments.dir} has no checkpoint yet")
        version, saved_at, size = store.format, store.saved_at, store.size()
    engine = checkpoint.engine
    counters, join, task = engine["counters"], engine["join"], engine["tasks"][0]
    model = task["model"]
    negatives, positives = model["balance"]["lessons"].tolist()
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
        "model version": f"{negatives + positives:,} lessons, of which {positives:,} positive",
        "drifts": model["drifts"],
        **_model(model, checkpoint.monitors),
        **_money(task["books"]),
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


def _model(model: Snapshot, monitors: Snapshot) -> dict[str, str]:
    effects = monitors.get("feature_usage", {}).get("effects", {})
    (blend := Blend({})).restore(model["blend"])
    leading = list(shares_of(effects).items())[:_LEADING_FIELDS]
    return {
        "relies on": ", ".join(f"{field} {share:.0%}" for field, share in leading)
        or "no recent flag has reasons",
        "voters' weights": ", ".join(f"{n} {w:.2f}" for n, w in blend.weights.items()),
    }


def _configs(uses: list[ConfigUse]) -> dict[str, str]:
    return {
        f"config {number}": f"{use.digest} from {shown_time(use.began)}, after {use.events:,} events"
        + ("" if use.stream_time is None else f", at event time {shown_time(use.stream_time)}")
        + (f"; changed {', '.join(use.changed)}" if use.changed else "")
        for number, use in enumerate(uses, 1)
    }


def _money(books: Snapshot) -> dict[str, str]:
    """The live money, and apart from it that of backtests."""
    lines: dict[str, str] = {}
    for number, saved in sorted(books.items()):
        prefix = "backtest " if int(number) == BACKTEST else ""
        lines |= {prefix + name: value for name, value in _figures(Books.of(saved)).items()}
    return lines


def _figures(books: Books) -> dict[str, str]:
    totals, coverage = books.ledger.live, books.coverage
    ours = totals.account(0, np.flatnonzero(totals.by_action[1:, 0]) + 1)
    saved = totals.estimated(ours.saved)
    if saved is None or (coverage.blocked and not coverage.let_through):
        return {"saved": "unknown, since too few blocked events were let through"}
    if coverage.has_only_positives:
        return {"saved": "unknown, since only labels 1 have come"}
    saved = saved.widened(float(books.ledger.variances[:2].max()))
    interval = f", between {money(saved.low)} and {money(saved.high)}" if saved.low < saved.high else ""
    return {"spent": money(ours.spent), "saved": f"{money(ours.saved)} ({percent(ours.savings)}){interval}"}
