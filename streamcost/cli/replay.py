"""streamcost replay: run the engine over a file, and write its predictions, summary and report."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from rich.console import Console

from streamcost.api import open_engine
from streamcost.config import load_config
from streamcost.engine import Outputs
from streamcost.errors import ConfigError
from streamcost.replay.run import replay
from streamcost.report.summary import summarize
from streamcost.report.terminal import show
from streamcost.report.timeline import ReplayTotals

_STANDARD = Path("-")
_OUTPUTS = ("predictions", "dead_letters", "summary", "report")


def main(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.config)
    paths: dict[str, Path] = {name: path for name in _OUTPUTS if (path := getattr(arguments, name))}
    _check_paths([arguments.config, arguments.file, arguments.labels], paths)
    encode_lines = msgspec.json.Encoder().encode_lines
    totals = ReplayTotals()

    with contextlib.ExitStack() as stack:
        files = {name: stack.enter_context(_opened(path)) for name, path in paths.items()}
        with open_engine(config, arguments.state, is_backtest=True) as stored, _progress_bar() as advance:

            def observe(outputs: Outputs, share: float | None) -> None:
                for name in files.keys() & {"predictions", "dead_letters"}:
                    files[name].write(encode_lines(getattr(outputs, name)))
                    files[name].flush()
                with stored.reading() as engine:
                    if "report" in files:
                        totals.observe(outputs, engine)
                    advance(share, engine.counters.events)

            findings = replay(stored, arguments.file, arguments.labels, observe)
        summary = summarize(status := stored.status(), findings)
        if "summary" in files:
            files["summary"].write(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
        if "report" in files:
            from streamcost.report.page import render  # Matplotlib is slow to load.

            source = "standard input" if arguments.file == _STANDARD else arguments.file.name
            files["report"].write(render(source, summary, status, totals).encode())
    show(summary, Console(stderr=_STANDARD in paths.values(), highlight=False))


def _check_paths(inputs: list[Path | None], outputs: dict[str, Path]) -> None:
    if inputs.count(_STANDARD) > 1:
        raise ConfigError("only one file can come from standard input")
    for path in inputs:
        if path and path != _STANDARD and not path.exists():
            raise ConfigError(f"there is no file {path}")
    taken = {path.resolve() for path in inputs if path and path != _STANDARD}
    for name, path in outputs.items():
        if path.resolve() in taken and not path.is_char_device():
            raise ConfigError(f"--{name.replace('_', '-')} {path} would overwrite an input or another output")
        taken.add(path.resolve())


def _opened(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    return contextlib.nullcontext(sys.stdout.buffer) if path == _STANDARD else path.open("wb")


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[float | None, int], None]]:
    if not sys.stderr.isatty():
        yield lambda share, events: None
        return
    from rich import progress

    columns = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        "{task.description}",
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda share, events: bar.update(
            task, total=None if share is None else 1, completed=share or 0, description=f"{events:,} events"
        )
