"""streamcost compare: replay a file under two configs, and say which saved more."""

import argparse
from functools import partial

from rich.console import Console

from streamcost.cli.options import STANDARD, as_json, open_outputs, time_window
from streamcost.cli.progress import progress_bar
from streamcost.config import Config, load_config
from streamcost.engine import Engine, Outputs
from streamcost.engine.compatibility import QUESTION, binding_settings
from streamcost.errors import ConfigError, InputError
from streamcost.opening import open_engine
from streamcost.replay.compare import Comparison
from streamcost.replay.decisions import DecisionLog
from streamcost.replay.run import replay
from streamcost.report.scope import Groups, bounds_of, groups_of
from streamcost.report.summary import Summary, summarize
from streamcost.report.terminal import show_comparison


def main(arguments: argparse.Namespace) -> None:
    configs, names = (
        [load_config(arguments.a), load_config(arguments.b)],
        [str(arguments.a), str(arguments.b)],
    )
    inputs, paths = (
        [arguments.file, *arguments.labels],
        {"summary": arguments.summary, "report": arguments.report},
    )
    if any(path == STANDARD or path.is_fifo() for path in inputs):
        raise ConfigError("compare reads its input twice, so it needs files and not pipes")
    questions = [binding_settings(config)[QUESTION] for config in configs]
    if questions[0] != questions[1]:
        raise ConfigError(f"A's question is {questions[0]} and B's is {questions[1]}, so no label suits both")
    start, end = time_window(arguments, configs[0])
    groups = [groups_of(arguments.by, config) for config in configs]

    with open_outputs(paths, [arguments.a, arguments.b, *inputs]) as files:
        (a, of_a), (b, of_b) = map(partial(_replay, arguments), configs, groups)
        comparison = Comparison(a, b, start, end)
        summary = comparison.summary(names, groups[0]) | {"currency": of_a["currency"] or of_b["currency"]}
        summary |= bounds_of(start, end)
        summary |= {key: _merged(of_a[key], of_b[key]) for key in ("notes", "warnings")}
        if comparison.left_out:
            what = "answers to tags" if configs[0].tags else "events"
            summary["notes"].append(
                f"{comparison.left_out:,} {what} were costed under only one config, and are left out"
            )
        if comparison.is_repriced:
            summary["warnings"].append(
                "the configs state different costs. B decided by its own, but is costed by A's; "
                "swap them to go by B's"
            )
        if "summary" in files:
            files["summary"].write(as_json(summary))
        if "report" in files:
            from streamcost.report.page import render_comparison  # Matplotlib is slow to load.

            files["report"].write(
                render_comparison(arguments.file.name, summary, comparison.timeline()).encode()
            )
    show_comparison(summary, Console(stderr=STANDARD in paths.values(), highlight=False))


def _replay(
    arguments: argparse.Namespace, config: Config, groups: list[Groups]
) -> tuple[DecisionLog, Summary]:
    with open_engine(config, None, is_backtest=True) as stored, progress_bar() as advance:
        log = DecisionLog(config, groups)

        def observe(outputs: Outputs, engine: Engine, share: float | None) -> None:
            log.observe(outputs, engine.task.ledger)
            advance(share, engine.counters.events)

        run_remarks = replay(stored, arguments.file, arguments.labels, observe)
        if (status := stored.status()).money.lacks_blocked_outcomes:
            raise InputError(
                "the events that get blocked have hardly any labels, so their cost is unknown; "
                "compare on a time in which nothing was blocked"
            )
    return log, summarize(status, run_remarks)


def _merged(of_a: list[str], of_b: list[str]) -> list[str]:
    both = [line for line in of_a if line in of_b]
    return both + [
        f"{side}: {line}" for side, own in (("A", of_a), ("B", of_b)) for line in own if line not in both
    ]
