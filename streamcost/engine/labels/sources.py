"""The sources of reports, and whether each is *current*: has sent all the reports that it has.

A live topic usually is. A weekly file is *behind* between its deliveries, and so is a source that is down.
One test tells: whether the source's pause is long for its usual number of labels per event. Pauses are
counted in events, so a night with few events and no reports is no outage.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.engine.labels.delays import ReportDelays
from streamcost.engine.labels.scored import COHORTS, NO_COHORT
from streamcost.engine.undo.amendments import Undo
from streamcost.engine.watermark import DAY
from streamcost.events.features import Floats
from streamcost.events.records import DESK
from streamcost.model.saved import Saved, Snapshot

UNNAMED, WITH_EVENTS = "", "\0"
"""The names of the sources of unlisted labels, and of those that events bring. Part of the state format."""

_USUAL_SHORTFALL = 3.0
"""A source is behind once its pause would usually have brought more labels than this."""
_BURST, _MOST_BURST = 6.0, 12.0
"""The labels beyond twice its usual pace at which a source counts as catching up, and the cap on that."""
_GRACE, _LONGEST_DELIVERY = 0.25, 0.5
"""How long a source has to begin sending its backlog, and to finish, as shares of its pause."""
_TRICKLE = 3_600.0
"""The seconds after which a delivery is no file, if it is a source's first or no events come meanwhile."""
_LABELS_REMEMBERED, _ENOUGH_LABELS = 500, 20
_BEYOND_CHANCE, _PAUSES_REMEMBERED = 4, 50
"""A source has dried up after so many times its second longest pause, of about so many."""
_LEAST_PATIENCE, _PAUSES_OF_PATIENCE = 30 * DAY, 3
_ROUNDING = 1e-3
_MOST_UNTIMED = 20_000
_MOST_QUEUES = 100


class NewReports(NamedTuple):
    """Reports that have met their events, for the estimate of their sources' delays."""

    sources: Sequence[str]
    began: Floats
    not_before: Floats
    """The earliest that each can have been made: its source's horizon, or minus infinity if it has none."""
    heard: Floats


class _Delivery(msgspec.Struct, array_like=True):
    """A batch of labels that a source sends after having been behind. Part of the state format."""

    began_at: int
    time: float
    pause: int
    owed: float
    """The labels still expected, to make up for the pause."""
    has_burst: bool = False
    is_first: bool = False


class _Pace(msgspec.Struct, array_like=True):
    """When and how fast a source sends. Counts of events stand for time. Part of the state format."""

    labels: int = 0
    recent_labels: float = 0.0
    recent_events: float = 0.0
    last_heard: int = 0
    last_time: float = math.nan
    first_time: float = math.nan
    longest_pause: float = 1.0
    long_pause: float = 1.0
    """The second longest pause, so that one outage does not make the next look usual."""
    longest_silence: float = 0.0
    """The longest pause in seconds, rather than events."""
    arrived: int = 0
    """The labels read in the open step."""
    burst: float = 0.0
    delivery: _Delivery | None = None


class Source(Saved):
    """One source of reports: its pace, and the distribution of its delays."""

    SAVED = ("delays", "untimed", "is_current")

    def __init__(self, wait: float) -> None:
        self.pace, self.delays = _Pace(), ReportDelays(wait)
        self.untimed = np.empty((0, 3))
        """The reports whose delay is measured once their delivery is over, in the columns of `NewReports`."""
        self.is_current = False
        """True if the source had sent all its reports by the end of the last step."""

    @property
    def rate(self) -> float:
        """The source's recent labels per event."""
        return self.pace.recent_labels / max(self.pace.recent_events, 1.0)

    @property
    def report_rate(self) -> float:
        """The part of `rate` that is first reports on waiting events."""
        return self.rate * min(1.0, self.delays.count / max(self.pace.labels, 1))

    @property
    def holds_waits(self) -> bool:
        """True once the source has sent enough labels for waits to be extended while it is behind."""
        return self.pace.labels >= _ENOUGH_LABELS

    @property
    def is_regular(self) -> bool:
        """True if the source's labels have come over half a day or more, unlike a one-off batch."""
        return self.holds_waits and self.pace.last_time - self.pace.first_time >= DAY / 2

    def is_behind(self, events: int) -> bool:
        return (events - self.pace.last_heard) * self.rate > _USUAL_SHORTFALL

    def has_dried_up(self, events: int) -> bool:
        pace = self.pace
        usual = pace.long_pause if pace.long_pause > 1 else pace.longest_pause
        return self.is_regular and events - pace.last_heard > _BEYOND_CHANCE * max(usual, 3 / self.rate)

    def close_step(self, start: int, events: int, time: float) -> Floats:
        """Judge whether the source is current, after the step that began at `start` events.

        Returns a row for each newly timed report: its wait's start and its delay.
        """
        pace, is_new = self.pace, not self.pace.labels
        pause = start - pace.last_heard
        usual = (events - start) * (pace.arrived / max(events, 1) if is_new else self.rate)
        if pace.arrived and not pace.delivery and (is_new or self.is_behind(start)):
            pace.delivery = _Delivery(start, time, pause, pause * self.rate, is_first=is_new)
        pace.burst = min(max(pace.burst + pace.arrived - 2 * usual, 0.0), _MOST_BURST)
        if delivery := pace.delivery:
            delivery.owed -= pace.arrived
            delivery.has_burst |= pace.burst >= _BURST
        if pace.arrived:
            self._hear(events, time)

        self.is_current = not self.is_behind(events)
        if delivery and self._is_over(delivery, start, events):
            pace.delivery, self.is_current = None, True
        elif delivery and (self.is_current or pace.burst >= _BURST):
            self.is_current = False
            return np.empty((0, 2))
        else:
            # If there was one, it was a stray label or two, and the source is still down.
            pace.delivery = None
        return self._time_reports(time, came_together=bool(delivery and delivery.has_burst))

    def _time_reports(self, time: float, *, came_together: bool) -> Floats:
        """Add the untimed reports to the delays. Those that came together have only bounds on theirs."""
        untimed, self.untimed = self.untimed, np.empty((0, 3))
        untimed[:, 2] = np.fmin(untimed[:, 2], time)  # A report may be dated ahead of the stream.
        if not len(untimed := untimed[~np.isnan(untimed[:, 2])]):
            return np.empty((0, 2))
        began, not_before, arrivals = untimed[np.lexsort(untimed.T)].T
        if came_together:
            return np.column_stack([began, self.delays.add_delivery(began, not_before, arrivals)])
        self.delays.add(began, arrivals - began, np.ones(len(began)))
        return np.column_stack([began, arrivals - began])

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {"pace": msgspec.msgpack.encode(self.pace)}

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        self.pace = msgspec.msgpack.decode(state["pace"], type=_Pace)

    def _is_over(self, delivery: _Delivery, start: int, events: int) -> bool:
        """True if the delivery is complete."""
        lasted = events - delivery.began_at
        if (delivery.is_first or events == start) and self.pace.last_time - delivery.time > _TRICKLE:
            delivery.has_burst = False
            return True
        if delivery.is_first and start == delivery.began_at:
            return False  # The step may have ended within a file, and nothing is known yet of what it owes.
        if self.pace.burst >= _BURST:
            return lasted > _LONGEST_DELIVERY * delivery.pause and events > start
        has_paid = delivery.owed <= delivery.pause * self.rate / 2
        return (
            delivery.has_burst
            or delivery.is_first
            or (self.is_current and (has_paid or lasted > _GRACE * delivery.pause))
        )

    def _hear(self, events: int, time: float) -> None:
        """Add the open step's labels to the source's rate and pauses."""
        pace = self.pace
        pause, arrived, pace.arrived = events - pace.last_heard, pace.arrived, 0
        # Nothing fades within a delivery, or its labels would lose the pause that they make up for.
        kept = 1.0 if pace.delivery else math.exp(-arrived / _LABELS_REMEMBERED)
        pace.recent_labels, pace.recent_events = (
            kept * pace.recent_labels + arrived,
            kept * pace.recent_events + pause,
        )
        if pace.recent_labels > 100 * _LABELS_REMEMBERED:
            pace.recent_labels, pace.recent_events = pace.recent_labels / 2, pace.recent_events / 2
        pauses = pace.long_pause, pace.longest_pause
        faded = (max(p * math.exp(-pause / (_PAUSES_REMEMBERED * p)), 1.0) for p in pauses)
        _, pace.long_pause, pace.longest_pause = sorted([*faded, max(pause, 1)])
        pace.longest_silence = float(np.fmax(pace.longest_silence, time - pace.last_time))
        pace.labels, pace.last_heard, pace.last_time = pace.labels + arrived, events, time
        pace.first_time = float(np.fmin(pace.first_time, time))


class Sources:
    """All sources of reports, by name. They matter only where silence can mean 0."""

    def __init__(self, config: Config) -> None:
        labels = config.labels
        self._wait, self._has_verdicts = labels.wait, bool(labels.report_names)
        self._listed = labels.report_names or list(map(labels.name_of, labels.sources))
        self._are_needed = labels.has_silent_negatives
        self.by_name: dict[str, Source] = {}
        self._events, self._first_time = 0, math.nan
        self.unnamed_topic = ""
        """Where labels of no listed source were last read."""

    def name_of(self, origin: str) -> str | None:
        """The source of a label with that origin; None if it is a verdict."""
        if origin in self._listed:
            return origin
        return None if self._has_verdicts or origin == DESK.topic else UNNAMED

    def queues_of(self, origins: Iterable[str]) -> NDArray[np.int8]:
        """The queue in which a report from each origin has to wait, or NO_COHORT if its source is current."""

        def queue(name: str | None) -> int:
            is_current = name is None or (name in self.by_name and self.by_name[name].is_current)
            return NO_COHORT if is_current else self._queue(name)

        return np.array([queue(self.name_of(origin)) for origin in origins], np.int8)

    @property
    def closed_queues(self) -> set[int]:
        """The queues of the sources that are in the middle of a batch. A lone report is not held back."""
        deliveries = {name: source.pace.delivery for name, source in self.by_name.items()}
        return {self._queue(name) for name, each in deliveries.items() if each and each.has_burst}

    @property
    def untimed_reports(self) -> int:
        return sum(len(source.untimed) for source in self.by_name.values())

    def hear(self, origins: Iterable[str]) -> None:
        """Count labels as they are read, whether or not they meet an event."""
        if not self._are_needed:
            return
        for origin in origins:
            if (name := self.name_of(origin)) is not None:
                self._source(name).pace.arrived += 1
                self.unnamed_topic = origin if name == UNNAMED else self.unnamed_topic

    def add(self, reports: NewReports) -> None:
        """Keep first reports until `close_step` measures their delays."""
        rows = np.column_stack([reports.began, reports.not_before, reports.heard])
        for name in set(reports.sources):
            source, own = self._source(name), rows[[each == name for each in reports.sources]]
            source.untimed = np.concatenate([source.untimed, own])[-_MOST_UNTIMED:]
            source.pace.arrived += len(own) if name == WITH_EVENTS else 0

    def note_time(self, time: float) -> None:
        """Note that the stream was running at this time, which for a worker may be before its own start."""
        self._first_time = float(np.fmin(self._first_time, time))

    def close_step(self, events: int, time: float | None) -> Floats:
        """Judge each source. Returns a row for each newly timed report: its wait's start and its delay."""
        now, start, self._events = math.nan if time is None else time, self._events, events
        self.note_time(now)
        timed = [np.empty((0, 2))]
        for name, source in sorted(self.by_name.items()):
            timed.append(source.close_step(start, events, now))
            if name == WITH_EVENTS:  # These are never late, so a pause only lowers their share.
                source.pace.recent_events += events - source.pace.last_heard
                source.pace.last_heard, source.pace.delivery, source.is_current = events, None, True
            elif now - source.pace.last_time > self._patience(source, events):
                del self.by_name[name]
        return np.concatenate(timed)

    def dried_up(self) -> list[str]:
        """The names, for people, of the sources whose pause is far longer than usual."""
        dry = (name for name, source in self.by_name.items() if source.has_dried_up(self._events))
        return sorted(name or self.unnamed_topic for name in dry)

    def typical_delay(self) -> float:
        """The median delay of the source that sends most reports; 0 if there is none."""
        main = max(self.by_name.values(), key=lambda source: source.report_rate, default=None)
        return float(np.median(main.delays.knots()[0])) if main and main.delays.count else 0.0

    def unseen_share(self) -> float:
        """The share of reports that are guessed to take longer than the stream has run."""
        timed = [source.delays for source in self.by_name.values() if source.delays.count]
        return max((1 - len(delays.knots()[0]) * delays.knots()[1] for delays in timed), default=0.0)

    def undo(self, undo: Undo) -> None:
        """Discard the delays of undone reports, which say nothing about those of true ones."""
        names = set(map(self.name_of, undo.sources)) if undo.sources else self.by_name.keys()
        for name in self.by_name.keys() & names:
            self.by_name[name].delays.discard(undo.since - _ROUNDING, undo.until)

    def snapshot(self) -> Snapshot:
        sources = {name: source.snapshot() for name, source in self.by_name.items()}
        own = {"events": self._events, "first_time": self._first_time, "unnamed_topic": self.unnamed_topic}
        return own | {"sources": sources}

    def restore(self, state: Snapshot) -> None:
        """Restore the sources that are still in the config. Format 2 had one estimate of delays for all."""
        self._events, self._first_time = state["events"], state["first_time"]
        self.unnamed_topic, self.by_name = state["unnamed_topic"], {}
        for name, saved in state["sources"].items():
            if name == WITH_EVENTS or self.name_of(name) == name:
                self._source(name).restore(saved)
        if (pooled := state.get("pooled_delays")) and pooled["count"]:
            source = self._source(next(iter(self._listed), UNNAMED))
            source.delays.restore(pooled)
            source.pace.last_heard = self._events

    def _source(self, name: str) -> Source:
        if name not in self.by_name:
            self.by_name[name] = Source(self._wait)
        return self.by_name[name]

    def _queue(self, name: str | None) -> int:
        return COHORTS + (1 + self._listed.index(name) if name in self._listed else 0) % _MOST_QUEUES

    def _patience(self, source: Source, events: int) -> float:
        """The seconds of silence after which a source is forgotten. The last regular one never is."""
        pace = source.pace
        if source.holds_waits and not source.is_regular:
            # It may be the first of some files, which covered all until then.
            return 1.5 * min(max(pace.last_time - self._first_time, DAY), _LEAST_PATIENCE)
        others = (each for each in self.by_name.values() if each is not source)
        if not any(each.is_regular and not each.has_dried_up(events) for each in others):
            return math.inf
        return max(_LEAST_PATIENCE, _PAUSES_OF_PATIENCE * pace.longest_silence)
