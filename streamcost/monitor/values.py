"""Notices a field that events used to have a usable value in, and that is now null, absent or renamed."""

import difflib

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.events.layout import Roles
from streamcost.model.saved import Snapshot
from streamcost.monitor.base import Monitor, Seen
from streamcost.monitor.episodes import Episodes
from streamcost.monitor.findings import Findings, Problem
from streamcost.monitor.windows import MOST_FIELDS, NO_VALUES, PERIOD, EventWindow

NUMBERS, VALUES = "numbers", "values"
"""What a field is known to hold. Part of the state format."""
NULL, STRINGS, ABSENT = "null", "strings", "absent"
"""What has become of a field that is lost."""
_HARDLY_ANY, _SOME = 0.01, 0.1
"""Shares of a window's events."""
_STREAK = 10
"""A field that only some events have a value in is known once it has had them in this many windows."""
_ENOUGH_EVENTS = 50
_AT_THE_SAME_TIME = 2 * PERIOD
"""A new field may be an old one renamed if it came within this many events of the old one's loss."""
_SIMILAR_NAMES, _NAMES_SHOWN = 0.5, 20


class ValueCheck(Monitor):
    """Learns which fields events have, and reports those that hardly any event has a usable value in."""

    READS = (EventWindow,)
    KINDS = ("field_empty", "field_not_numeric", "field_absent", "field_renamed")
    STORED_AS = "values"
    SAVED = ("known", "usual_fields", "streaks", "arrivals", "successors", "lost", "episodes")

    def __init__(self, config: Config, findings: Findings) -> None:
        super().__init__(config, findings)
        self.episodes = Episodes(findings)
        self.known: dict[str, str] = {}
        """The fields that are read and usually have a value, by canonical name: NUMBERS or VALUES."""
        self.usual_fields: list[str] = []
        """The fields that most events have, read or not."""
        self.streaks: dict[str, int] = {}
        """For a field that is not known yet, the number of consecutive windows in which it had values."""
        self.arrivals: dict[str, int] = {}
        """For a field that has appeared lately, the count of events at which it did."""
        self.successors: dict[str, int] = {}
        """For the new name of a renamed field, the count of events at which the old one was last missed."""
        self.lost: dict[str, str] = {}
        """The fields that now are NULL, STRINGS or ABSENT."""
        self.configure(config)

    @property
    def unusable(self) -> dict[str, str]:
        """The known fields that have a finding, and what they hold now: NULL or STRINGS."""
        reported = (name for name in self.lost if name in self.known and self.episodes.is_reported(name))
        return {name: STRINGS if self.lost[name] == STRINGS else NULL for name in reported}

    def configure(self, config: Config) -> None:
        super().configure(config)
        event, self._roles = config.event, Roles(config)
        self._read = {canonical(event.id), canonical(event.time_name), *config.history.key_fields}
        self._optional = set(
            map(canonical, [*self.config.label_fields, event.label_time or "", *event.outcome, *event.ignore])
        )

    def restore(self, state: Snapshot) -> None:
        super().restore(self.snapshot() | state)  # Earlier formats had only the first two entries.

    def observe(self, seen: Seen) -> None:
        if isinstance(seen, EventWindow):
            self._note_arrivals(seen)
            before, self.lost = self.lost, self._lost_in(seen)
            if self.successors:
                self._let_successors_go(seen)
            for name in before.keys() - self.lost.keys():
                self.episodes.end(name, seen)
            self._learn(seen)
            if self.lost:
                self._report(seen)

    def _lost_in(self, window: EventWindow) -> dict[str, str]:
        few, lost, is_short = _HARDLY_ANY * window.size, {}, window.size < _ENOUGH_EVENTS
        for name in self.usual_fields:
            if window.names.get(name, 0) <= few and name not in self._optional:
                lost[name] = ABSENT
        for name, held in list(self.known.items()):
            stats = window.fields.get(name, NO_VALUES)
            if (stats.numbers if held == NUMBERS else stats.values) > few or is_short:
                continue
            if not (name in self._read or self._roles.is_feature(name)):
                del self.known[name]
            elif name not in lost:
                lost[name] = STRINGS if stats.values > few else NULL if name in window.names else ABSENT
        return lost

    def _let_successors_go(self, window: EventWindow) -> None:
        """When a rename is taken back, the new name goes away, and that is no loss."""
        now = window.start.events
        self.successors = {name: at for name, at in self.successors.items() if now - at <= _AT_THE_SAME_TIME}
        self._forget(self.successors.keys() & self.lost.keys())

    def _forget(self, names: set[str]) -> None:
        self.usual_fields = [name for name in self.usual_fields if name not in names]
        for name in names:
            del self.lost[name]
            self.known.pop(name, None)

    def _note_arrivals(self, window: EventWindow) -> None:
        now, some = window.start.events, _SOME * window.size
        if not self.lost:
            self.arrivals = {name: at for name, at in self.arrivals.items() if now - at <= _AT_THE_SAME_TIME}
        if usual := set(self.usual_fields):
            for name in sorted(window.names.keys() - self.known.keys() - self.streaks.keys()):
                is_new = name not in usual and window.names[name] >= some
                has_values = window.fields.get(name, NO_VALUES).values >= some
                if (is_new or has_values) and len(self.arrivals) < MOST_FIELDS:
                    self.arrivals.setdefault(name, now)

    def _learn(self, window: EventWindow) -> None:
        size, streaks = window.size, dict[str, int]()
        usual = [name for name, count in window.names.items() if 2 * count > size]
        gone = [name for name in self.usual_fields if name in self.lost]
        self.usual_fields = list(dict.fromkeys([*gone, *usual]) if gone else usual)[:MOST_FIELDS]
        if size < _ENOUGH_EVENTS:
            return
        for name, stats in window.fields.items():
            if self.known.get(name) == NUMBERS or stats.values < _SOME * size:
                continue
            streak = self.streaks.get(name, 0) + 1
            if name in self.known or 2 * stats.values > size or streak >= _STREAK:
                if name in self.known or len(self.known) < MOST_FIELDS:
                    is_numeric = 2 * stats.numbers > size or stats.numbers == stats.values
                    self.known[name] = NUMBERS if is_numeric else VALUES
            elif len(streaks) < MOST_FIELDS:
                streaks[name] = streak
        self.streaks = streaks

    def _report(self, window: EventWindow) -> None:
        names, usual = sorted(self.lost), set(self.usual_fields)
        new = {name: self._new_beside(name, window) for name in names[:_NAMES_SHOWN]}
        renamed = _pairs({name: each for name, each in new.items() if self.lost[name] != STRINGS})
        self.successors |= dict.fromkeys(renamed.values(), window.start.events)
        now_normal = set()
        for name in names:
            problem = self._problem(name, new.get(name, []), renamed.get(name))
            # What is wrong from the start of a process has come with its deployment.
            at_once = window.is_early and name in usual
            if not self.episodes.go_on(problem, window, at_once=at_once):
                now_normal.add(name)
        self._forget(now_normal)

    def _new_beside(self, name: str, window: EventWindow) -> list[str]:
        """The fields that appeared when this one was lost, and that could hold its values."""
        episode = self.episodes.open.get(name)
        lost_at = (episode.start if episode else window.start).events
        new = []
        for other, at in self.arrivals.items():
            stats = window.fields.get(other, NO_VALUES)
            fits = self.known.get(name) != NUMBERS or 2 * stats.numbers >= stats.values
            if fits and abs(at - lost_at) <= _AT_THE_SAME_TIME and other not in self.lost:
                new.append(other)
                if len(new) == _NAMES_SHOWN:
                    break
        return new

    def _problem(self, name: str, new: list[str], new_name: str | None) -> Problem:
        if self.lost[name] == STRINGS:
            message = (
                f"the field {name!r} used to hold numbers, but now holds strings that are none, "
                "so what the model learned from it is of no use; check its producer, or input.decimal"
            )
            return Problem("field_not_numeric", name, message)
        if self.lost[name] == NULL:
            kind, held = "field_empty", self.known[name]
            message = f"the field {name!r} used to hold {held}, but is now null; check its producer"
        else:
            kind, shown = "field_absent", [new_name] if new_name else new
            message = f"the model knows fields that events no longer have: {[name]}; new fields: {shown}"
        if new_name:
            kind = "field_renamed"
            message += f". If {name!r} was renamed to {new_name!r}, make it from that in [fields]"
        return Problem(kind, name, message)


def _pairs(candidates: dict[str, list[str]]) -> dict[str, str]:
    """The new name of each lost field: the most similar of its candidates, or the only one left."""
    scored = [
        (difflib.SequenceMatcher(None, old[:100], new[:100]).ratio(), old, new)
        for old, news in candidates.items()
        for new in news
    ]
    pairs: dict[str, str] = {}
    for similarity, old, new in sorted(scored, reverse=True):
        if similarity >= _SIMILAR_NAMES and old not in pairs and new not in pairs.values():
            pairs[old] = new
    left = [(old, new) for _, old, new in scored if old not in pairs and new not in pairs.values()]
    return pairs | dict(left) if len(left) == 1 else pairs
