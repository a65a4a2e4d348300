"""Notices when a source's labels suddenly disagree with the model. It changes no prediction.

The test is Page's CUSUM, on whether each label disagrees, against the share that usually does for its source.
"""

import math
import shlex
from collections.abc import Iterator

import msgspec
import numpy as np

from streamcost.engine.amendments import Undo
from streamcost.engine.settlement import Joined
from streamcost.engine.waiting import Scored
from streamcost.engine.watermark import DAY
from streamcost.events.features import Floats, Mask, key_of
from streamcost.events.times import shown_time

DISAGREE = "disagree with the model far beyond chance"
_ALARM = 40.0
"""A log-likelihood ratio. It is far above chance, since real labels come in runs."""
_LEAST_USUAL_SHARE, _MOST_USUAL_SHARE = 0.05, 0.9
_ENOUGH_LABELS, _MEMORY = 100, 2_000
_SHOWN_FOR = 3 * DAY
"""A span is shown for so long after its end, and another alarm in that time extends it. A model that has
learned from wrong labels agrees with them, and is surprised again when they end."""
_NEW_NORMAL = 14 * DAY
_MOST_SOURCES = 100


class _Source(msgspec.Struct):
    """Part of the state format."""

    labels: int = 0
    usual: float = 0.0
    """The share of its labels that disagree, in calm times."""
    evidence: float = 0.0
    rising_since: float = math.nan
    is_alarmed: bool = False
    span: tuple[float, float] | None = None

    def hear(self, disagree: Mask, heard: Floats) -> None:
        if self.labels >= _ENOUGH_LABELS and (self.evidence or disagree.any()):
            self._weigh(disagree, heard)
        if not self.is_alarmed:
            self.labels += len(disagree)
            self.usual += (float(disagree.mean()) - self.usual) * min(
                1, len(disagree) / min(self.labels, _MEMORY)
            )

    def _weigh(self, disagree: Mask, heard: Floats) -> None:
        usual = min(max(self.usual, _LEAST_USUAL_SHARE), _MOST_USUAL_SHARE)
        # The alternative is that half of the labels which used to agree no longer do.
        sums = self.evidence + np.where(disagree, math.log((1 + usual) / 2 / usual), math.log(0.5)).cumsum()
        evidence = sums - np.minimum.accumulate(sums).clip(max=0)
        starts = np.flatnonzero(np.append(self.evidence, evidence[:-1]) == 0)
        if evidence[peak := int(evidence.argmax())] >= _ALARM and evidence[peak] > self.evidence:
            began = float(heard[starts[starts <= peak][-1]]) if (starts <= peak).any() else self.rising_since
            self.span = self.span[0] if self.span else began, float(heard[peak])
            self.is_alarmed = True
        self.rising_since = float(heard[starts[-1]]) if len(starts) else self.rising_since
        self.evidence = min(float(evidence[-1]), _ALARM)
        self.is_alarmed &= self.evidence > 0


class Dissent:
    def __init__(self) -> None:
        self._sources: dict[str, _Source] = {}
        self._labelled: list[Scored] = []

    @property
    def sources(self) -> list[str]:
        return list(self._sources)

    @property
    def spans(self) -> dict[str, tuple[float, float]]:
        return {name: source.span for name, source in self._sources.items() if source.span}

    def observe(self, joined: Joined) -> None:
        self._labelled += joined.labelled
        for name in sorted(joined.origins - self._sources.keys() - {""}):
            self._sources = dict([*self._sources.items(), (name, _Source())][-_MOST_SOURCES:])

    def close_step(self, base_rate: float, now: float | None) -> Iterator[str]:
        """Gives warnings. A 1 disagrees if the model found its event less risky than most, and a 0 if the
        model found it more likely a 1."""
        labelled, self._labelled = self._labelled, []
        if not labelled:
            return
        labels, chances, heard, origins = (
            np.concatenate([rows[name] for rows in labelled])
            for name in ("label", "probability", "heard", "origin")
        )
        disagree = np.where(labels == 1, chances < min(base_rate, 0.5), chances > max(base_rate, 0.5))
        for name, source in self._sources.items():
            was_alarmed, span = source.is_alarmed, source.span
            if (own := (origins == key_of(name)) & ~np.isnan(chances)).any():
                order = np.argsort(heard[own], kind="stable")
                source.hear(disagree[own][order], heard[own][order])
            if source.is_alarmed != was_alarmed or (not source.is_alarmed and source.span != span):
                yield _warning(name, source)
            if source.span and now is not None:
                if source.span[1] - source.span[0] > _NEW_NORMAL:
                    self._sources[name] = _Source()
                elif now - source.span[1] > _SHOWN_FOR:
                    source.span, source.is_alarmed = None, False

    def clear(self, undo: Undo) -> None:
        """What has been undone needs no more alarm."""
        self._labelled = []
        for name, source in self._sources.items():
            start, end = source.span or (math.nan, math.nan)
            if undo.source in (None, name) and undo.since <= end and start < undo.until:
                self._sources[name] = _Source(source.labels, source.usual)

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(self._sources)

    def restore(self, state: bytes | None) -> None:
        self._sources = msgspec.msgpack.decode(state, type=dict[str, _Source]) if state else {}


def _warning(name: str, source: _Source) -> str:
    start, end = source.span or (math.nan, math.nan)
    advice = "It may be an attack, so they are still learned"
    if math.isnan(start):
        return f"labels from {name} {DISAGREE}. {advice}"
    since, until = shown_time(math.floor(start)), shown_time(math.floor(end) + 1)
    span = f"since {since}" if source.is_alarmed else f"from {since} to {until}"
    options = f"--since {since}" + f" --until {until}" * (not source.is_alarmed)
    return (
        f"labels from {name} {DISAGREE}, {span}. {advice}; if they are wrong, run: "
        f"streamcost undo CONFIG {options} --source {shlex.quote(name)}"
    )
