"""Looks at the values of the first events, for fields that were meant as numbers and do not come as such."""

import collections
from collections.abc import Iterator

from streamcost.config import Config
from streamcost.config.currencies import may_be_same
from streamcost.config.lineage import Lineage
from streamcost.config.names import canonical
from streamcost.config.numbers import currency_of
from streamcost.engine.outputs import EventsScored
from streamcost.events.batch import Batch
from streamcost.events.cost_currencies import currency_parts, how_to_convert
from streamcost.events.decimals import how_to_decode, is_base64_decimal
from streamcost.monitor.base import Monitor, Review, Seen
from streamcost.monitor.findings import Findings, Problem

_EVENTS, _FIELDS = 200, 200
"""How many events, and how many of their fields, are looked at."""
_ENOUGH_VALUES = 20
_LONGEST_AMOUNT, _LONGEST_IN_BASE64 = 60, 12
"""In characters. A hash or a token is longer."""
_PADDED_SHARE = 0.1
"""A word of four letters is valid base64 too, but never ends in "="."""


class FirstValuesCheck(Monitor):
    """Judges the first events of a process once. Its findings last until the process ends."""

    READS = (EventsScored, Review)
    KINDS = ("misread_field",)

    def __init__(self, config: Config, findings: Findings) -> None:
        super().__init__(config, findings)
        lineage = Lineage(config)
        self._never_made = lineage.formulas.keys() - lineage.known_only_with_the_label()
        self._converted = set(currency_parts(config).values())
        self._tried: set[str] = set()
        self._left = _EVENTS
        self._strings: dict[str, list[str]] = collections.defaultdict(list)

    def observe(self, seen: Seen) -> None:
        if isinstance(seen, EventsScored):
            self._collect(seen.events)
        else:
            for problem in self._problems():
                self.findings.start(problem)

    def _collect(self, events: Batch) -> None:
        for row in range(min(self._left, len(events))):
            layout = events.blocks[row].layout
            for place in layout.plain[:_FIELDS]:
                value, name = events.value(row, place), layout.names[place]
                if isinstance(value, str) and (name in self._strings or len(self._strings) < _FIELDS):
                    self._strings[name].append(value if len(value) <= _LONGEST_AMOUNT else "")
            self._tried |= self._never_made & layout.places.keys()
            self._never_made = {name for name in self._never_made if events.field(row, name) is None}
            self._left -= 1

    def _problems(self) -> Iterator[Problem]:
        for name, strings in self._strings.items():
            if _are_base64(strings):
                yield _holds(name, f"base64, which counts as a category; {how_to_decode(name)}")
            found = list(dict.fromkeys(filter(None, map(currency_of, strings))))
            if canonical(name) not in self._converted and not all(may_be_same(found[0], c) for c in found):
                advice = f"for a cost, {how_to_convert(name, found)}"
                yield _holds(name, f"amounts in several currencies, and each counts at face value; {advice}")
        for name in sorted(self._never_made & self._tried):
            message = f"fields.{name}: none of the first events gives it a value; check what it is made from"
            yield Problem("misread_field", name, message)
        if not self._left:
            self._strings.clear()
            self._tried.clear()


def _holds(name: str, what: str) -> Problem:
    return Problem("misread_field", name, f"the field {name!r} holds {what}")


def _are_base64(strings: list[str]) -> bool:
    return (
        len(strings) >= _ENOUGH_VALUES
        and sum(text.endswith("=") for text in strings) >= _PADDED_SHARE * len(strings)
        and all(len(text) <= _LONGEST_IN_BASE64 and is_base64_decimal(text) for text in strings)
    )
