"""`--from`, `--until` and `--by`: a replay's figures for a period, and split by fields."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical, suggestion
from streamcost.config.privacy import Privacy
from streamcost.engine import Engine, Outputs
from streamcost.engine.counters import Counters
from streamcost.engine.labels.scored import is_flagged
from streamcost.engine.ledger.books import Books
from streamcost.engine.ledger.confusions import Confusions
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.segments import OTHERS, SegmentNamer
from streamcost.errors import ConfigError
from streamcost.events.batch import Batch
from streamcost.events.features import Floats, Indices, Mask
from streamcost.events.times import shown_time
from streamcost.monitor.status import Status, decision_figures

_MOST_GROUPS = 10_000


def from_on(entries: Entries, start: float | None) -> Mask:
    return np.ones(len(entries), bool) if start is None else np.asarray(entries.scored["time"] >= start)


def before(outputs: Outputs, end: float | None) -> Outputs:
    """The outputs without the decisions and bookings of the events from `end` on."""
    if end is None:
        return outputs

    def are_early(entries: Entries) -> Mask:
        return np.asarray(entries.scored["time"] < end)

    decided = [(events, entries, are_early(entries)) for events, entries in outputs.decided]
    marks = itertools.chain.from_iterable(early for *_, early in decided)
    return dataclasses.replace(
        outputs,
        predictions=list(itertools.compress(outputs.predictions, marks)),
        decided=[(events.where(early), own.take(early)) for events, own, early in decided if early.any()],
        booked=[own for each in outputs.booked if len(own := each.take(are_early(each)))],
        estimated=[(own.take(are_early(own)), chances[are_early(own)]) for own, chances in outputs.estimated],
    )


def bounds_of(start: float | None, end: float | None) -> dict[str, Any]:
    """A summary's entries for `--from` and `--until`."""
    return {key: time for key, time in (("from", start), ("until", end)) if time is not None}


class Period:
    """A second ledger, and second counts, of a period's events. Give it the outputs `before` the end."""

    def __init__(self, start: float | None, end: float | None, engine: Engine) -> None:
        self.start, self._end, self._config = start, end, engine.config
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
            bounds = (f"--{key} {shown_time(time)}" for key, time in bounds_of(self.start, self._end).items())
            raise ConfigError(f"{' '.join(bounds)}: no event is from that period; {last}")
        figures = decision_figures(self._config, self._books, self._counters, whole.money.late_share)
        # The forecast is for all the events that wait, which may be later ones.
        return dataclasses.replace(whole, **figures, expected=whole.expected if self._end is None else None)

    def _are_counted(self, entries: Entries) -> Mask:
        is_own = True if self._keys is None else np.array([key in self._keys for key in entries.keys], bool)
        return np.asarray(from_on(entries, self.start) & is_own)


class Groups:
    """Numbers the values of a field, and remembers that of each event of a file by its offset."""

    def __init__(self, field: str, config: Config) -> None:
        if field in Privacy(config):
            raise ConfigError(f"--by: {field!r} is in event.private, so its values cannot be shown")
        self.field, self._namer = field, SegmentNamer(field, config)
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
        numbers = np.array(list(map(self._number, self._namer.names(events))))
        if (size := int(events.offsets.max()) + 1) > len(self._of_offsets):
            self._of_offsets = np.pad(self._of_offsets, (0, 2 * size - len(self._of_offsets)))
        self._of_offsets[events.offsets] = numbers
        return numbers

    def of(self, offsets: Indices) -> Indices:
        return np.append(self._of_offsets, 0).take(offsets.astype(np.int64), mode="clip").astype(np.int64)

    def check(self) -> None:
        if self._fields_seen and self._namer.field not in self._fields_seen:
            raise ConfigError(f"--by: no event has {self.field!r}{suggestion(self.field, self._fields_seen)}")

    def _number(self, name: str) -> int:
        if len(self._numbers) < _MOST_GROUPS:
            return self._numbers.setdefault(name, len(self._numbers))
        return self._numbers.get(name, 0)


def groups_of(fields: Sequence[str], config: Config) -> list[Groups]:
    return [Groups(field, config) for field in {canonical(field): field for field in fields}.values()]


def splits_of(splits: list[dict[str, Any]]) -> dict[str, Any]:
    """A summary's entries for `--by`: the first field's figures, and those of all."""
    return {"by": splits[0], "splits": splits} if splits else {}


class Split:
    """A replay's main figures for each value of a field. With tags, each answer is costed."""

    def __init__(self, groups: Groups, start: float | None, config: Config) -> None:
        self.groups, self._start = groups, start
        self._booked = (
            ["right", "spent"] if config.classes else ["positives", "caught", "spent", "never", "saved"]
        )
        self._sums = defaultdict[str, Floats](lambda: np.zeros(_MOST_GROUPS))

    def observe(self, outputs: Outputs, confusions: Confusions) -> None:
        for events, entries in outputs.decided:
            counted = from_on(entries, self._start)
            self._add(self.groups.note(events), counted, {"events": 1, "flagged": is_flagged(entries.scored)})
        if outputs.booked:
            entries = Entries.concatenate(outputs.booked)
            scored, weights = entries.scored, entries.weights * from_on(entries, self._start)
            sums: dict[str, Floats | Mask]
            if scored["chosen"].any():
                sums = {"right": scored["label"] == scored["chosen"], "spent": confusions.spent_on(scored)}
            else:
                positive, spent, never = scored["label"] == 1, entries.spent_by(0), entries.cost_of_passing
                sums = {"positives": positive, "caught": positive & is_flagged(scored)}
                sums |= {"spent": spent, "never": never, "saved": never - spent}
            self._add(self.groups.of(scored["offset"]), weights, {"costed": 1, **sums})

    def summary(self, *, with_money: bool) -> dict[str, Any]:
        """The groups with the most events first. `saved` is against never flagging."""
        self.groups.check()
        sums, names = self._sums, self.groups.names
        shown = ["events", "flagged", *(["costed", *self._booked] if with_money else [])]
        order = np.argsort(-sums["events"], kind="stable")
        rows: Iterable[int] = order[(sums["events"] + abs(sums["costed"]))[order] > 0].tolist()
        groups = {names[row]: {name: float(sums[name][row]) for name in shown} for row in rows}
        return {"field": self.groups.field, "groups": groups}

    def _add(self, numbers: Indices, weights: Floats | Mask, amounts: dict[str, Any]) -> None:
        for name, amount in amounts.items():
            np.add.at(self._sums[name], numbers, weights * np.asarray(amount, float))
