"""`--from` and `--by`: a replay's figures from some time on, and split by a field."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical, suggestion
from streamcost.config.privacy import Privacy
from streamcost.engine import Engine, Outputs
from streamcost.engine.counters import Counters
from streamcost.engine.labels.scored import is_flagged
from streamcost.engine.ledger.books import Books
from streamcost.engine.ledger.entries import Entries
from streamcost.errors import ConfigError
from streamcost.events.batch import Batch
from streamcost.events.features import Floats, Indices, Mask
from streamcost.events.scalars import spelled_out
from streamcost.events.times import shown_time
from streamcost.monitor.status import Status, decision_figures

BLANK, OTHERS = "(blank)", "(others)"
_MOST_GROUPS, _NAME_CHARACTERS = 10_000, 100


def from_on(entries: Entries, start: float | None) -> Mask:
    return np.ones(len(entries), bool) if start is None else np.asarray(entries.scored["time"] >= start)


class Period:
    """A second ledger, and second counts, of the events from `start` on."""

    def __init__(self, start: float, engine: Engine) -> None:
        self.start, self._config = start, engine.config
        self._books, self._counters = (
            Books(with_hindsight=engine.task.ledger.hindsight is not None),
            Counters(),
        )
        self._keys: set[str] | None = set() if engine.counters.events else None
        """This replay's event keys, in a state with a past, whose earlier events may still be booked."""

    def observe(self, outputs: Outputs, engines: Books) -> None:
        """The engine's books have the names of the numbers in the outputs."""
        books = self._books
        books.share_names(engines)
        books.blockers = engines.blockers
        for _, entries in outputs.decided:
            books.count_events(entries := entries.take(from_on(entries, self.start)))
            self._counters.count_events(entries.scored, books.ledger)
        if self._keys is not None:
            self._keys.update(outputs.new_keys)
        for entries in outputs.booked:
            if len(entries := entries.take(self._are_counted(entries))):
                books.book(entries)
        for entries, chances in outputs.estimated:
            if (counted := self._are_counted(entries)).any():
                books.ledger.estimate(entries.take(counted), chances[counted])

    def narrow(self, whole: Status) -> Status:
        if not self._counters.events:
            last = (
                "they have no times"
                if whole.event_time is None
                else f"they end at {shown_time(whole.event_time)}"
            )
            raise ConfigError(f"--from: no event is from {shown_time(self.start)} or later; {last}")
        figures = decision_figures(self._config, self._books, self._counters, whole.money.late_share)
        return dataclasses.replace(whole, **figures)

    def _are_counted(self, entries: Entries) -> Mask:
        is_own = True if self._keys is None else np.array([key in self._keys for key in entries.keys], bool)
        return np.asarray(from_on(entries, self.start) & is_own)


class Groups:
    """Numbers the values of a field, and remembers that of each event of a file by its offset.

    Values that are the same once masked are one group, so addresses are grouped by their domains.
    """

    def __init__(self, field: str, config: Config) -> None:
        self._privacy = Privacy(config)
        if field in self._privacy:
            raise ConfigError(f"--by: {field!r} is in event.private, so its values cannot be shown")
        self.field, self._name = field, canonical(field)
        self._name_of = functools.lru_cache(_MOST_GROUPS)(self._shown)
        self._numbers = {OTHERS: 0}
        self._of_offsets = np.zeros(0, np.uint16)
        self._fields_seen: set[str] = set()

    @property
    def names(self) -> list[str]:
        return list(self._numbers)

    def note(self, events: Batch) -> Indices:
        if len(self._fields_seen) < _MOST_GROUPS:
            for block in set(events.blocks.tolist()):
                self._fields_seen.update(block.layout.places)
        numbers = np.array([self._number(events.field(row, self._name)) for row in range(len(events))])
        if (size := int(events.offsets.max()) + 1) > len(self._of_offsets):
            self._of_offsets = np.pad(self._of_offsets, (0, 2 * size - len(self._of_offsets)))
        self._of_offsets[events.offsets] = numbers
        return numbers

    def of(self, offsets: Indices) -> Indices:
        return np.append(self._of_offsets, 0).take(offsets.astype(np.int64), mode="clip").astype(np.int64)

    def check(self) -> None:
        if self._fields_seen and self._name not in self._fields_seen:
            raise ConfigError(f"--by: no event has {self.field!r}{suggestion(self.field, self._fields_seen)}")

    def _number(self, value: object) -> int:
        name = self._name_of(spelled_out(value)) or BLANK
        if len(self._numbers) < _MOST_GROUPS:
            return self._numbers.setdefault(name, len(self._numbers))
        return self._numbers.get(name, 0)

    def _shown(self, text: str) -> str:
        return str(self._privacy.shown(self.field, text))[:_NAME_CHARACTERS]


class Split:
    """A replay's main figures for each value of a field."""

    _SUMS = ("events", "flagged", "costed", "positives", "caught", "spent", "never")

    def __init__(self, groups: Groups, start: float | None) -> None:
        self.groups, self._start = groups, start
        self._sums = {name: np.zeros(_MOST_GROUPS) for name in self._SUMS}

    def observe(self, outputs: Outputs) -> None:
        for events, entries in outputs.decided:
            counted = from_on(entries, self._start)
            self._add(self.groups.note(events), counted, {"events": 1, "flagged": is_flagged(entries.scored)})
        if outputs.booked:
            entries = Entries.concatenate(outputs.booked)
            scored, weights = entries.scored, entries.weights * from_on(entries, self._start)
            positive = scored["label"] == 1
            sums = {"costed": 1, "positives": positive, "caught": positive & is_flagged(scored)}
            sums |= {"spent": entries.spent_by(0), "never": entries.cost_of_passing}
            self._add(self.groups.of(scored["offset"]), weights, sums)

    def summary(self, *, with_money: bool) -> dict[str, Any]:
        """The groups with the most events first. `saved` is against never flagging."""
        self.groups.check()
        sums = self._sums | {"saved": self._sums["never"] - self._sums["spent"]}
        shown = list(sums) if with_money else ["events", "flagged"]
        names, order = self.groups.names, np.argsort(-sums["events"], kind="stable")
        rows: Iterable[int] = order[(sums["events"] + abs(sums["costed"]))[order] > 0].tolist()
        groups = {names[row]: {name: float(sums[name][row]) for name in shown} for row in rows}
        return {"field": self.groups.field, "groups": groups}

    def _add(self, numbers: Indices, weights: Floats | Mask, amounts: dict[str, Any]) -> None:
        for name, amount in amounts.items():
            np.add.at(self._sums[name], numbers, weights * np.asarray(amount, float))
