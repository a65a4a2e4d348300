"""streamcost replay: run the engine over a file, and write its predictions, summary and report."""

import argparse
import contextlib

import msgspec
from rich.console import Console

from streamcost.cli.options import STANDARD, as_json, file_name, open_outputs, time_window
from streamcost.cli.progress import progress_bar
from streamcost.config import load_config
from streamcost.engine import Engine, Outputs
from streamcost.opening import open_engine
from streamcost.replay.run import replay
from streamcost.report.scope import Period, Split, before, bounds_of, groups_of, splits_of
from streamcost.report.summary import summarize
from streamcost.report.terminal import show
from streamcost.report.timeline import ReplayTotals

_OUTPUTS = ("predictions", "dead_letters", "summary", "report")
_encode_lines = msgspec.json.Encoder().encode_lines


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    start, end = time_window(arguments, config)
    splits = [Split(groups, start, config) for groups in groups_of(arguments.by, config)]
    totals, paths = ReplayTotals(config, start), {name: getattr(arguments, name) for name in _OUTPUTS}

    with contextlib.ExitStack() as stack:
        files = stack.enter_context(
            open_outputs(paths, [arguments.config, arguments.file, *arguments.labels])
        )
        with open_engine(config, arguments.state, is_backtest=True) as stored, progress_bar() as advance:
            with stored.reading() as engine:
                period = Period(start, end, engine) if bounds_of(start, end) else None

            def observe(outputs: Outputs, engine: Engine, share: float | None) -> None:
                for name in files.keys() & {"predictions", "dead_letters"}:
                    files[name].write(_encode_lines(getattr(outputs, name)))
                    files[name].flush()
                outputs = before(outputs, end)
                if period:
                    period.observe(outputs, engine.task.books)
                for split in splits:
                    split.observe(outputs, engine.task.books.confusions)
                if "report" in files:
                    totals.observe(outputs, engine)
                advance(share, engine.counters.events)

            run_remarks = replay(stored, arguments.file, arguments.labels, observe)
        summary = summarize(status := stored.status(), run_remarks)
        if period:
            remarks = bounds_of(start, end) | {key: summary[key] for key in ("notes", "warnings")}
            summary = summarize(period.narrow(status), run_remarks) | remarks
        is_exact = summary["basis"] == "hindsight" or not (config.blocks or summary["basis"] == "unknown")
        summary |= splits_of([split.summary(with_money=is_exact) for split in splits])
        if "summary" in files:
            files["summary"].write(as_json(summary))
        if "report" in files:
            from streamcost.report.page import render  # Matplotlib is slow to load.

            files["report"].write(render(file_name(arguments.file), summary, status, totals).encode())
    show(summary, Console(stderr=STANDARD in paths.values(), highlight=False))
