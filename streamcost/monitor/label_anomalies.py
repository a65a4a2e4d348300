"""Notices when a source's labels suddenly disagree with the model.

There are two tests, both against the source's own past: of the share of its labels that disagree, and of how
fast it sends positives. A source that only reports frauds may disagree most of the time anyway.
"""

import math
import shlex
from typing import Any

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.engine.labels.scored import Scored, is_positive
from streamcost.engine.labels.settlement import Settlement
from streamcost.engine.outputs import LabelsSettled, Progress, StreamPoint
from streamcost.engine.undo.amendments import Removal, Undo
from streamcost.engine.watermark import DAY
from streamcost.events.features import Floats, Mask, key_of
from streamcost.events.times import shown_time
from streamcost.monitor.base import Monitor, Seen
from streamcost.monitor.findings import Findings, Problem

DISAGREE = "disagree with the model far beyond chance"
_ALARM = 40.0
"""A log-likelihood ratio. It is far above chance, since real labels come in runs."""
_LEAST_USUAL_SHARE, _MOST_USUAL_SHARE = 0.05, 0.9
_ENOUGH_LABELS, _MEMORY = 100, 2_000
_FLOOD, _LEAST_FLOOD, _DRAINED, _LEAST_SURPRISES = 4, 50, 2, 30
"""Positives are a flood once they exceed twice the busiest day's pace by four such days."""
_ENOUGH_DAYS, _DAYS_KEPT = 3, 35
_OVER_AFTER = DAY / 4
_SHOWN_FOR = 3 * DAY
"""A span is shown for so long after its end, and another alarm in that time extends it. A model that has
learned from wrong labels agrees with them, and is surprised again when they end."""
_NEW_NORMAL = 14 * DAY
_MOST_SOURCES = 100

Span = tuple[float, float]


class _Cusum(msgspec.Struct):
    """Page's cumulative sum, which never falls below 0. Part of the state format."""

    evidence: float = 0.0
    rising_since: float = math.nan
    is_alarmed: bool = False

    def add(self, increments: Floats, times: Floats, limit: float) -> Span | None:
        """If it rises past the limit: when it left 0, and when it was highest."""
        sums = self.evidence + increments.cumsum()
        evidence = sums - np.minimum.accumulate(sums).clip(max=0)
        starts, span = np.flatnonzero(np.append(self.evidence, evidence[:-1]) == 0), None
        if evidence[peak := int(evidence.argmax())] > limit:
            began = float(times[starts[starts <= peak][-1]]) if (starts <= peak).any() else self.rising_since
            span, self.is_alarmed = (began, float(times[peak])), True
        self.rising_since = float(times[starts[-1]]) if len(starts) else self.rising_since
        self.evidence = min(float(evidence[-1]), limit)
        self.is_alarmed &= self.evidence > 0
        return span


class _Source(msgspec.Struct):
    """Part of the state format."""

    labels: int = 0
    usual: float = 0.0
    """The share of its labels that disagree, in calm times."""
    positives_by_day: dict[int, int] = {}
    last_positive: float = math.nan
    surprises: int = 0
    """Among the positives since they began to pile up. A model soon comes to expect a flood."""
    share: _Cusum = msgspec.field(default_factory=_Cusum)
    flood: _Cusum = msgspec.field(default_factory=_Cusum)
    span: Span | None = None
    owed: float = 0.0
    owed_until: float = math.nan
    """After a long pause, so many positives may be its backlog, if they come before that time."""

    @property
    def is_alarmed(self) -> bool:
        return self.share.is_alarmed or self.flood.is_alarmed

    def hear(self, positive: Mask, chances: Floats, heard: Floats, base_rate: float) -> None:
        if (scored := ~np.isnan(chances)).any():
            disagree = np.where(positive, chances < min(base_rate, 0.5), chances > max(base_rate, 0.5))
            self._count_disagreements(disagree[scored], heard[scored])
        if len(times := heard[positive & ~np.isnan(heard)]):
            self.surprises += int(np.count_nonzero(positive & (chances < 0.5)))
            self._count_positives(times)
            self.surprises *= self.flood.evidence > 0

    def _count_disagreements(self, disagree: Mask, times: Floats) -> None:
        if self.labels >= _ENOUGH_LABELS and (self.share.evidence or disagree.any()):
            usual = min(max(self.usual, _LEAST_USUAL_SHARE), _MOST_USUAL_SHARE)
            # The alternative is that half of the labels which used to agree no longer do.
            log_ratios = np.where(disagree, math.log((1 + usual) / 2 / usual), math.log(0.5))
            self._extend(self.share.add(log_ratios, times, _ALARM))
        if not self.is_alarmed:
            self.labels += len(times)
            self.usual += (float(disagree.mean()) - self.usual) * min(
                1, len(times) / min(self.labels, _MEMORY)
            )

    def _count_positives(self, times: Floats) -> None:
        """It goes by the busiest day, since some sources send a week's reports at once."""
        today, days = int(times[-1] // DAY), self.positives_by_day
        earlier = [count for day, count in days.items() if day < today]
        if earlier and today - min(days) >= _ENOUGH_DAYS:
            drained = np.diff(times, prepend=self.last_positive).clip(0) / DAY * _DRAINED * max(earlier)
            backlog = self._backlog(times, _DRAINED * max(earlier))
            limit = _FLOOD * max(earlier) + _LEAST_FLOOD if self.surprises >= _LEAST_SURPRISES else math.inf
            self._extend(self.flood.add(~backlog - drained, times, limit))
        self.last_positive = float(times[-1])
        if not self.is_alarmed:
            days[today] = days.get(today, 0) + len(times)
            self.positives_by_day = dict(sorted(days.items())[-_DAYS_KEPT:])

    def _backlog(self, times: Floats, most_a_day: int) -> Mask:
        """Mask of the positives that the source may have owed since a pause of more than a day."""
        if (pause := times[0] - self.last_positive) > DAY:
            self.owed, self.owed_until = float(most_a_day * pause / DAY), float(times[0] + pause / 2)
        backlog = (np.arange(len(times)) < self.owed) & (times < self.owed_until)
        self.owed = self.owed - int(backlog.sum()) if times[-1] < self.owed_until else 0.0
        return np.asarray(backlog)

    def _extend(self, span: Span | None) -> None:
        if span:
            self.span = (self.span[0], max(self.span[1], span[1])) if self.span else span

    def calmed(self) -> "_Source":
        return _Source(self.labels, self.usual, self.positives_by_day, self.last_positive)


class LabelAnomalyDetector(Monitor):
    """A finding lasts while a source is alarmed. Its last message has the command that undoes the span."""

    READS = (LabelsSettled, Progress)
    KINDS = ("labels_disagree",)
    STORED_AS = "label_anomalies"

    def __init__(self, config: Config, findings: Findings) -> None:
        super().__init__(config, findings)
        self._sources: dict[str, _Source] = {}
        self._labelled: list[Scored] = []

    @property
    def sources(self) -> list[str]:
        return list(self._sources)

    @property
    def spans(self) -> dict[str, Span]:
        return {name: source.span for name, source in self._sources.items() if source.span}

    def observe(self, seen: Seen) -> None:
        if isinstance(seen, LabelsSettled):
            self._collect(seen.settlement)
        elif isinstance(seen, Progress) and not seen.is_final:
            self._close_step(seen.base_rate, seen.now)

    def _collect(self, settlement: Settlement) -> None:
        self._labelled += settlement.labelled
        for name in sorted(settlement.origins - self._sources.keys() - {""}):
            self._sources[name] = _Source()
            if len(self._sources) > _MOST_SOURCES:
                del self._sources[oldest := next(iter(self._sources))]
                self.findings.end("labels_disagree", oldest)

    def _close_step(self, base_rate: float, now: float | None) -> None:
        """Test the step's labels. A 1 disagrees if the model found its event less risky than most, and a 0
        if the model found it more likely a 1. Among classes, a 1 is any but the likeliest."""
        labelled, self._labelled = self._labelled, []
        if not labelled:
            return
        positive = np.concatenate(list(map(is_positive, labelled)))
        chances, heard, origins = (
            np.concatenate([rows[name] for rows in labelled]) for name in ("probability", "heard", "origin")
        )
        chances = 1 - chances if self.config.classes else chances
        for name, source in self._sources.items():
            was_alarmed, span = source.is_alarmed, source.span
            if len(own := np.flatnonzero(origins == key_of(name))):
                own = own[np.argsort(heard[own], kind="stable")]
                source.hear(positive[own], chances[own], heard[own], base_rate)
            if source.span and now is not None and now - source.span[1] > _OVER_AFTER:
                source.share, source.flood = (
                    _Cusum() if c.is_alarmed else c for c in (source.share, source.flood)
                )
            if source.is_alarmed != was_alarmed or (not source.is_alarmed and source.span != span):
                self._report(name, source)
            if source.span and now is not None:
                if source.span[1] - source.span[0] > _NEW_NORMAL:
                    self._sources[name] = _Source()
                    self.findings.end("labels_disagree", name)
                elif now - source.span[1] > _SHOWN_FOR:
                    source.span = None

    def _report(self, name: str, source: _Source) -> None:
        message, events = _warning(name, source), self.findings.now.events
        start, end = (
            StreamPoint(events, None if math.isnan(t) else t) for t in source.span or [math.nan] * 2
        )
        self.findings.start(Problem("labels_disagree", name, message), start)
        if not source.is_alarmed:
            self.findings.end("labels_disagree", name, end, message=message)

    def undo(self, undo: Undo, removal: Removal) -> None:
        """What has been undone needs no more alarm."""
        self._labelled = []
        for name, source in self._sources.items():
            start, end = source.span or (math.nan, math.nan)
            if name in (undo.sources or self._sources) and undo.since <= end and start < undo.until:
                self._sources[name] = source.calmed()
                self.findings.end("labels_disagree", name)

    def snapshot(self) -> Any:
        return msgspec.msgpack.encode(self._sources)

    def restore(self, state: Any) -> None:
        self._sources = msgspec.msgpack.decode(state, type=dict[str, _Source])


def _warning(name: str, source: _Source) -> str:
    start, end = source.span or (math.nan, math.nan)
    advice = "It may be an attack, so they are still learned"
    if math.isnan(start):
        return f"labels from {name} {DISAGREE}. {advice}"
    since, until = shown_time(math.floor(start)), shown_time(math.floor(end) + 1)
    span = f"since {since}" if source.is_alarmed else f"from {since} to {until}"
    options = f"--since {since}" if source.is_alarmed else f"--since {since} --until {until}"
    return (
        f"labels from {name} {DISAGREE}, {span}. {advice}; if they are wrong, run: "
        f"streamcost undo CONFIG {options} --source {shlex.quote(name)}"
    )
