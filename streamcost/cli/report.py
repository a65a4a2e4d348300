"""streamcost report: show the live ledger for a period, by month and by the fields of `ledger.by`."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console

from streamcost.cli.options import STANDARD, as_json, open_outputs, time_window
from streamcost.config import Config, load_config
from streamcost.config.names import canonical, suggestion
from streamcost.control.ledger import excerpt_of
from streamcost.engine.ledger.days import NO_DAY
from streamcost.engine.ledger.excerpt import Excerpt, LedgerQuery
from streamcost.engine.watermark import DAY
from streamcost.errors import ConfigError, StateError
from streamcost.events.times import shown_time
from streamcost.group.asking import connect_to_group
from streamcost.group.messages import MAX_ITEM_BYTES
from streamcost.opening import open_copy
from streamcost.report import period_wording
from streamcost.report.period_figures import PeriodFigures, cheapest_fixed
from streamcost.report.summary import Summary
from streamcost.report.terminal import say, show_table, table_of
from streamcost.state.store import FILE_NAME, Store

_VALUES_SHOWN = 30
_STOPPED_GROUP_SECONDS = 5.0
_Reader = Callable[[LedgerQuery], Excerpt]


def main(arguments: argparse.Namespace) -> None:
    config, paths = load_config(arguments.config), {"summary": arguments.summary, "report": arguments.report}
    query = _query(arguments, config)
    with open_outputs(paths, [arguments.config]) as files:
        with ExitStack() as stack:
            ledgers = _Ledgers(config, arguments, stack)
            query = replace(query, fixed=cheapest_fixed(ledgers.ask(query)))
            summary = PeriodFigures(config, query, ledgers.ask(query)).summary()
        summary["unreached"] = ledgers.unreached
        if "summary" in files:
            files["summary"].write(as_json(summary))
        if "report" in files:
            from streamcost.report.period_page import render_period  # Matplotlib is slow to load.

            files["report"].write(render_period(config.name, summary).encode())
    _show(summary, Console(stderr=STANDARD in paths.values(), highlight=False))


class _Ledgers:
    """The ledgers to add up: those of the states at hand, and in a group those of the workers that run."""

    def __init__(self, config: Config, arguments: argparse.Namespace, stack: ExitStack) -> None:
        is_group, directories = bool(config.kafka and config.kafka.lessons), arguments.state
        if not directories and (not is_group or (config.state.dir / FILE_NAME).exists()):
            directories = [config.state.dir]
        if len(directories) > 1 and not is_group:
            raise ConfigError("--state can be repeated only for the workers of a group")
        opened = [stack.enter_context(_reader(config, each, is_group=is_group)) for each in directories]
        self._readers = list(filter(None, opened))
        self._group = stack.enter_context(connect_to_group(config)) if is_group else None
        self._patience = min(arguments.wait, _STOPPED_GROUP_SECONDS) if self._readers else arguments.wait
        self.unreached: list[str] = []

    def ask(self, query: LedgerQuery) -> list[Excerpt]:
        """One excerpt of each ledger. A running worker's is later than that of its checkpoint."""
        excerpts = [read(query) for read in self._readers]
        if self._group:
            replies = self._group.ask(replace(query, most_bytes=MAX_ITEM_BYTES // 3), self._patience)
            excerpts += [reply.excerpt for reply in replies if reply.excerpt]
            unserved = ", ".join(map(str, self._group.unserved(replies)))
            self.unreached = [f"no running worker has replied for partitions {unserved}"] if unserved else []
            self._patience = self._patience if replies else 0
        if not excerpts:
            raise StateError("no worker has replied; start one, or name the workers' states with --state")
        return list({excerpt.ledger: excerpt for excerpt in excerpts}.values())


@contextmanager
def _reader(config: Config, directory: Path, *, is_group: bool) -> Iterator[_Reader | None]:
    """Read a state's last checkpoint, which is safe beside a daemon. A group has no use for a daemon's."""
    with Store.read(directory) as store:
        saved = store.load()
        if is_group and not (saved and saved.kind == "worker"):
            yield None
            return
        if saved is None:
            raise StateError(f"the state in {directory} has no checkpoint yet")
        with open_copy(config, saved) as (engine, monitors):
            yield lambda query: excerpt_of(query, engine, monitors, store.days())


def _query(arguments: argparse.Namespace, config: Config) -> LedgerQuery:
    start, end = time_window(arguments, config)
    for option, time in (("--from", start), ("--until", end)):
        if time is not None and time % DAY:
            raise ConfigError(
                f"{option}: the totals are for whole days in UTC, and none begins at {shown_time(time)}"
            )
    kept = list(map(canonical, config.ledger.by))
    for field in arguments.by:
        if canonical(field) not in kept:
            raise ConfigError(
                f"--by: {field!r} is not in ledger.by, so it has no totals{suggestion(field, kept)}"
            )
    query = LedgerQuery(fields=list(dict.fromkeys(map(canonical, arguments.by))) or kept)
    if start is not None or end is not None:
        query.first_day = NO_DAY + 1 if start is None else int(start // DAY)
    if end is not None:
        query.end_day = int(end // DAY)
    return query


def _show(summary: Summary, console: Console) -> None:
    say(console, period_wording.headline(summary), "bold")
    if summary["months"]:
        show_table(console, table_of(*period_wording.months(summary)))
        for field in summary["by"]:
            show_table(console, table_of(*period_wording.segments(summary, field, _VALUES_SHOWN)))
    for note in period_wording.notes(summary):
        say(console, note)
    for warning in (*period_wording.warnings(summary), *summary["unreached"]):
        say(console, f"Warning: {warning}", "yellow")
