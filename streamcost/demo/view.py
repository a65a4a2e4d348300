"""Shows the demo's progress: a view that is redrawn in a terminal, and a plain line for anywhere else."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from streamcost.demo.scenarios import Scenario
from streamcost.demo.simulator import drift_at
from streamcost.engine.ledger.confusions import ClassFigures
from streamcost.engine.ledger.ledger import OURS
from streamcost.events.records import Prediction
from streamcost.monitor.status import Status
from streamcost.report.wording import money, percent

_BAR_CHARACTERS = 23


@dataclass(frozen=True)
class DemoView:
    """The progress of a scenario that has so many events in all."""

    scenario: Scenario
    events: int

    def line(self, status: Status) -> str:
        saved = f"saved {money(status.ours.saved)}"
        if vendor := status.money.baselines.get("vendor"):
            saved += f" on top of the vendor's estimated {money(vendor.saved)}"
        return f"{self._progress(status)}, {saved}; {self._phase(status)}"

    def live(self, status: Status, flags: Sequence[Prediction]) -> RenderableType:
        progress = Table.grid(padding=(0, 2))
        progress.add_row(ProgressBar(self.events, status.events, width=36), self._progress(status))
        counts = f"{status.tally['labels']:,} labels, {sum(status.lessons):,} lessons, {status.flags:,} flags"
        classes = status.money.classes
        tables = (_classes(classes), _handovers(flags)) if classes else (_savings(status), _flags(flags))
        return Group(
            "", progress, Text.assemble(f"{counts}; ", self._phase(status)), "", tables[0], "", tables[1]
        )

    def _progress(self, status: Status) -> str:
        return f"{status.events:,} of {self.events:,} {self.scenario.noun}"

    def _phase(self, status: Status) -> Text:
        has_changed = status.events > drift_at(self.events)
        return Text(self.scenario.phases[has_changed], "bold yellow" if has_changed else "cyan")


def _classes(figures: ClassFigures) -> Table:
    saved = f"saved {money(figures.fixed_spent - figures.spent)} against always {figures.fixed_action}"
    table = Table(box=None, pad_edge=False, header_style="dim", caption_style="bold", caption_justify="left")
    table.caption = saved if figures.fixed_action else None
    table.add_column("queue", min_width=8)
    table.add_column("sent straight there", width=_BAR_CHARACTERS)
    for heading in ("", "closed", "spent"):
        table.add_column(heading, justify="right", min_width=6)
    for name, account in sorted(figures.classes.items()):
        share = account.right / account.events if account.events else 0
        bar = ProgressBar(1, share, _BAR_CHARACTERS, complete_style="green", finished_style="green")
        table.add_row(name, bar, percent(share), f"{account.events:,.0f}", money(account.spent))
    return table


def _handovers(flags: Sequence[Prediction]) -> Table:
    table = Table("to a person", "since it may be", box=None, pad_edge=False, header_style="dim")
    for flag in reversed(flags):
        likeliest = list((flag.probabilities or {}).items())[:3]
        table.add_row(str(flag.id), ", ".join(f"{name} {percent(chance)}" for name, chance in likeliest))
    return table


def _savings(status: Status) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("policy")
    table.add_column("share of the loss saved", width=_BAR_CHARACTERS)
    for heading in ("", "saved", "precision", "recall"):
        table.add_column(heading, justify="right", min_width=6)
    voters = {
        f"{name} alone": own for name, own in status.money.voters.items() if own.flags and name != "blend"
    }
    for name, account in ({OURS: status.ours} | status.money.baselines | voters).items():
        colour = "green" if name == OURS else "yellow" if name in status.money.baselines else "blue"
        table.add_row(
            f"{name} (estimate)" if account.estimated_saved else name,
            ProgressBar(
                1, max(account.savings or 0, 0), _BAR_CHARACTERS, complete_style=colour, finished_style=colour
            ),
            percent(account.savings),
            money(account.saved),
            percent(account.precision),
            percent(account.recall),
            style="bold" if name == OURS else "",
        )
    return table


def _flags(flags: Sequence[Prediction]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("flagged", min_width=7)
    table.add_column("chance", justify="right", min_width=6)
    table.add_column("because", no_wrap=True, max_width=61)
    for flag in reversed(flags):
        reasons = ", ".join(cause.text or f"{cause.field} {cause.value}" for cause in flag.reasons[:2])
        table.add_row(str(flag.id), percent(flag.probability), reasons)
    return table
