"""Shows a summary in the terminal."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from streamcost.escaping import printable
from streamcost.report import class_wording, estimates, wording
from streamcost.report.summary import Summary

_WIDEST = 10_000
_CONFUSIONS_SHOWN = 5


def show(summary: Summary, console: Console) -> None:
    say(console, wording.headline(summary), "bold")
    if wording.labelled(summary):
        for table in _money_tables(summary):
            show_table(console, table)
    if rows := wording.rule_rows(summary):
        show_table(console, table_of(wording.RULE_HEADINGS, rows))
    for split in summary.get("splits", ()):
        show_table(console, table_of(*wording.split_table(split)))
    say(console, wording.counts(summary))
    unlabelled = wording.percent(summary["unlabelled_share"])
    are_held = summary["report_delays"] or (wording.has_reports(summary) and not wording.labelled(summary))
    lack = "are not costed yet" if are_held else "have none yet"
    say(console, f"Labels arrived {summary['label_delay']}; {unlabelled} of events {lack}.")
    for line in filter(
        None, [*estimates.sentences(summary), wording.report_delays(summary), wording.typical_costs(summary)]
    ):
        say(console, line)
    show_remarks(console, summary)


def show_comparison(comparison: Summary, console: Console) -> None:
    say(console, wording.verdict(comparison), "bold")
    if comparison["difference"]:
        show_table(console, table_of(*wording.side_table(comparison)))
        for split in comparison.get("splits", ()):
            show_table(console, table_of(*wording.difference_table(split)))
        say(console, wording.compared_events(comparison))
    show_remarks(console, comparison)


def show_remarks(console: Console, summary: Summary) -> None:
    for note in summary["notes"]:
        say(console, f"Note: {note}")
    # A finding that lasts comes last, and so overrides an earlier one with its message.
    findings = sorted(summary.get("findings", ()), key=lambda finding: finding["end"] is None)
    ends = {finding["message"]: finding["end"] for finding in findings}
    for warning in summary["warnings"]:
        ended = f" (ended at event {end['events']:,})" if (end := ends.get(warning)) else ""
        say(console, f"Warning: {warning}{ended}", "yellow")


def say(console: Console, line: str, style: str = "") -> None:
    console.print(Text(printable(line), style), soft_wrap=not console.is_terminal)


def table_of(headings: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(Text(printable(headings[0])), overflow="fold")
    for heading in headings[1:]:
        table.add_column(Text(printable(heading)), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def show_table(console: Console, table: Table) -> None:
    """Print a table. A pipe has no width, so there nothing is cut to fit one."""
    if not console.is_terminal:
        needed = Measurement.get(console, console.options.update_width(_WIDEST), table).maximum
        console.width = max(console.width, needed)
    console.print(table)


def _money_tables(summary: Summary) -> Iterator[Table]:
    if "classes" in summary:
        yield table_of(class_wording.POLICY_HEADINGS, class_wording.policy_rows(summary))
        if rows := class_wording.confusion_rows(summary, _CONFUSIONS_SHOWN):
            yield table_of(class_wording.CONFUSION_HEADINGS, rows)
        return
    yield _policies(summary)
    if rows := wording.tag_rows(summary):
        yield table_of(wording.TAG_HEADINGS, rows)
    if rows := wording.action_rows(summary):
        yield table_of(wording.ACTION_HEADINGS, rows)


def _policies(summary: Summary) -> Table:
    table = table_of(wording.POLICY_HEADINGS)
    styles = {"ours": "bold", "baseline": "", "voter": "dim"}
    for kind, rows in itertools.groupby(wording.policy_rows(summary), lambda row: row.kind):
        if kind == "voter":
            table.add_section()
        for row in rows:
            table.add_row(Text(printable(row.name)), *row.cells, style=styles[kind])
    return table
