"""A progress bar for the commands that read a whole file."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.console import Console


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float | None, int], None]]:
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
