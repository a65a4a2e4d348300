"""Joins each source of labels to the sampled events, and tells sources of reports from those of verdicts."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from streamcost.events.features import Mask
from streamcost.guess.evidence import mask_of, rows_by_value
from streamcost.guess.label import Evidence, LabelGuess
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.reports import LabelSourceGuess, arrival_time
from streamcost.guess.reversals import Reversal, find_reversal
from streamcost.guess.times import TimeParser
from streamcost.guess.toml_text import listed, one_of, toml
from streamcost.guess.verdicts import VerdictGuess, unworded_verdicts, worded_verdicts

# Reviewers answer within this many seconds, and so many times sooner than reports come.
_PROMPT_SECONDS, _TIMES_SOONER = 2 * 86_400, 4
# A value sends events to review if it is this rare, and holds this share of a source's events.
_MAX_QUEUE_SHARE, _MIN_FROM_QUEUE = 0.3, 0.7
_MIN_QUEUE_LABELS = 5
_MOST = 0.5


class LateLabels:
    """A source of labels that come after their events, joined to the sampled events."""

    def __init__(
        self,
        source: LabelSourceGuess,
        times: Sequence[ColumnProfile],
        event_id: ColumnProfile | None,
        event_time: ColumnProfile | None,
        clock: TimeParser,
    ) -> None:
        self.source, self._event_time, self._clock = source, event_time, clock
        self._ids = source.key.texts if source.key else []
        known = {text: row for row, text in enumerate(event_id.texts) if text} if event_id else {}
        self.event_rows = {row: known[text] for row, text in enumerate(self._ids) if text in known}
        """The row of each label's event, by the label's row, where the sample has that event."""
        # Of "opened_at" and "updated_at", only the second tells when a case's later rows came.
        moving = [
            time for time in times if len(set(zip(self._ids, time.texts, strict=False))) > len(set(self._ids))
        ]
        rows = source.positive_rows()
        self.time = arrival_time(moving, rows, clock) or arrival_time(times, rows, clock)

    @cached_property
    def seconds(self) -> list[float]:
        """When each label came; NaN where that is unknown."""
        if self.time is None:
            return [math.nan] * self.source.rows.size
        return list(map(self._clock.seconds, self.time.values))

    @cached_property
    def cases(self) -> list[list[int]]:
        """The rows of each id, in order of time."""
        rows = defaultdict(list)
        for row in np.argsort(self.seconds, kind="stable").tolist() if self._ids else []:
            rows[self._ids[row]].append(row)
        return [case for text, case in rows.items() if text]

    def delays(self, rows: Sequence[int]) -> list[tuple[float, float]]:
        """The time of the event and the seconds from it to the label, for those rows that have both."""
        if self._event_time is None:
            return []
        times = self._event_time.values
        starts = {r: self._clock.seconds(times[self.event_rows[r]]) for r in rows if r in self.event_rows}
        pairs = ((start, self.seconds[row] - start) for row, start in starts.items())
        return [pair for pair in pairs if math.isfinite(pair[1])]

    @cached_property
    def usual_delay(self) -> float:
        """The median seconds from an event to its first row; NaN if that is unknown."""
        delays = [delay for _, delay in self.delays([case[0] for case in self.cases])]
        return statistics.median(delays) if delays else math.nan

    def first_positives(self) -> list[int]:
        """The row that first says 1, for each id that has one."""
        positives = set(self.source.positive_rows())
        return [rows[0] for case in self.cases if (rows := [row for row in case if row in positives])]

    def last_labels(self) -> dict[int, int]:
        """The label that stands in the end, by the row of its event."""
        labels, events = self.source.labels(), self.event_rows
        rows = (row for case in self.cases for row in case if row in events)
        return {events[row]: label for row in rows if (label := labels[row]) is not None}

    def named_events(self, size: int) -> Mask:
        return mask_of(self.event_rows.values(), size)


def tell_kinds(
    sources: Sequence[LateLabels], events: Sequence[ColumnProfile], size: int, warnings: list[str]
) -> None:
    """Settle each source's kind and classes, by which events it labels, how soon, and in what order."""
    for late in sources:
        others = [other for other in sources if other is not late]
        late.source = _KindGuess(late, others, events, size, warnings).source()


class _KindGuess:
    """The evidence on one source."""

    def __init__(
        self,
        late: LateLabels,
        others: Sequence[LateLabels],
        events: Sequence[ColumnProfile],
        size: int,
        warnings: list[str],
    ) -> None:
        self._late, self._events, self._warnings = late, events, warnings
        self._draft, self._name = late.source, late.source.rows.name
        self._named = late.named_events(size)
        self._reported = mask_of((row for other in others for row in other.event_rows.values()), size)
        self._is_prompt = late.usual_delay <= _PROMPT_SECONDS
        self._is_soonest = self._is_prompt and any(
            other.usual_delay > _TIMES_SOONER * max(late.usual_delay, 0) for other in others
        )
        self._is_untimed = bool(others) and math.isnan(late.usual_delay)
        self._origin, self._is_picked = _queue_of(self._named, events)

    def source(self) -> LabelSourceGuess:
        draft = self._draft
        if not self._named.any():
            return replace(draft, why="none of its labels names a sampled event")
        if self._named.sum() > _MOST * len(self._named):
            return replace(draft, why="most events get a label")
        if draft.columns:
            reversal = find_reversal(draft.columns, self._late.cases)
            verdicts = self._verdicts(reversal)
            if verdicts:
                return self._as_verdicts(verdicts)
            if reversal:
                return self._as_reversible(reversal)
        if draft.tells_both:
            return replace(draft, kind="verdict", why="some events get a label, of either class")
        if self._is_soonest and self._origin:
            return replace(draft, kind="verdict", why=self._why_verdicts())
        if self._is_soonest:
            self._warnings.append(
                f"{self._name} was taken for reports, although its labels come soon after their events; "
                'if they are the opinions of reviewers, set its kind to "verdict"'
            )
        return draft

    def _verdicts(self, reversal: Reversal | None) -> VerdictGuess | None:
        is_likely = self._is_picked or self._is_soonest
        # A review may be "queued" first, but then it has two outcomes.
        if reversal and not (is_likely and len(reversal.outcomes) > 1):
            return None
        if not (is_likely or self._is_prompt or self._is_untimed):
            return None
        columns = self._draft.columns
        # Slow labels whose events a column marks may be reports, which that column leaks.
        is_slow = self._late.usual_delay > _PROMPT_SECONDS
        if (verdicts := worded_verdicts(columns, needs_both=is_slow)) or is_slow or not is_likely:
            return verdicts
        if verdicts := unworded_verdicts(columns, self._late.event_rows, self._events, self._reported):
            self._warnings.append(
                f"in {self._name}, {toml(verdicts.positive[0])} was taken for a verdict of fraud, and "
                f"{toml(verdicts.negative[0])} for the opposite; check which is which"
            )
        return verdicts

    def _as_verdicts(self, verdicts: VerdictGuess) -> LabelSourceGuess:
        if verdicts.rivals:
            self._warnings.append(
                f"{toml(verdicts.column.name)} was taken for the verdict in {self._name}. "
                f"Other candidates: {listed(verdicts.rivals)}"
            )
        source = self._with_classes(verdicts.column, verdicts.positive, verdicts.negative)
        return replace(source, kind="verdict", why=self._why_verdicts())

    def _as_reversible(self, reversal: Reversal) -> LabelSourceGuess:
        if not reversal.is_worded:
            rivals = [text for text in reversal.outcomes if text not in reversal.negative]
            self._warnings.append(
                f"in {self._name}, {toml(reversal.negative[0])} was taken to reverse a report, since it ends "
                "a few cases; check that it does" + (f". Other candidates: {toml(rivals)}" if rivals else "")
            )
        source = self._with_classes(reversal.column, reversal.positive, reversal.negative)
        # A reason such as "not received" still tells which rows are no fraud at all.
        if self._draft.where and self._draft.label and self._draft.label.column is not reversal.column:
            source = replace(source, where=" and ".join(filter(None, [self._draft.where, source.where])))
        why = f"a case begins as a positive, and {' or '.join(map(toml, reversal.negative))} takes it back"
        return replace(source, reverses=True, why=why)

    def _with_classes(
        self, column: ColumnProfile, positive: list[str], negative: list[str]
    ) -> LabelSourceGuess:
        known = [*positive, *negative]
        texts = [text if text in known else None for text in column.texts]
        label = LabelGuess(replace(column, values=texts), Evidence.PLAIN_NAME, positive, negative)
        where = one_of(column.name, known) if None in texts else None
        return replace(self._draft, label=label, where=where, tells_both=True)

    def _why_verdicts(self) -> str:
        if self._origin:
            return f"its labels are for the events where {self._origin}"
        return "both classes occur" + (", soon after the event" if self._is_prompt else "")


def _queue_of(named: Mask, events: Sequence[ColumnProfile]) -> tuple[str | None, bool]:
    """A rare condition that most labelled events meet, and whether most that meet it get a label."""
    queues = [
        (float(named[rows].mean()), one_of(column.name, [text]))
        for column in events
        for text, rows in rows_by_value(column).items()
        if rows.mean() <= _MAX_QUEUE_SHARE
        if named[rows].sum() >= max(_MIN_FROM_QUEUE * named.sum(), _MIN_QUEUE_LABELS)
    ]
    coverage, condition = max(queues, default=(0.0, None))
    return condition, coverage > _MOST
