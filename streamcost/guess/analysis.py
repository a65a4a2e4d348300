"""Works out what a file's events are, and how their labels reach them."""

import math
from collections.abc import Sequence
from functools import cached_property

from streamcost.guess import roles
from streamcost.guess.blocked import BlockedGuess, SampledOutcomes, guess_blocked
from streamcost.guess.envelope import find_envelope, with_decimals_read
from streamcost.guess.evidence import mask_of
from streamcost.guess.join import find_join
from streamcost.guess.label import LabelGuess, comes_with_the_outcome, guess_label
from streamcost.guess.later_rows import split_rows
from streamcost.guess.line_items import orders_in_every_row, orders_in_first_rows
from streamcost.guess.other_answers import texts_of_documents
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.questions import QuestionGuess, guess_question
from streamcost.guess.reports import (
    LabelSourceGuess,
    arrival_time,
    reports_in_file,
    reports_in_later_rows,
    time_candidates,
)
from streamcost.guess.sample import FileSample
from streamcost.guess.sources import LateLabels, tell_kinds
from streamcost.guess.times import TimeParser, guess_event_time
from streamcost.guess.toml_text import toml
from streamcost.guess.waits import WaitGuess, enough_wait, usual_wait

# A join that fewer of the labels meet may be chance.
_MIN_MATCHED_SHARE = 0.5
# A snapshot's rows bring their labels along. Fewer than this, for each later one, are not worth reading.
_MIN_OWN_POSITIVES = 0.1
# Enough to tell how long the events span.
_TIMES_READ = 1_000


class SampleAnalysis:
    """The guessed id, time and labels of a sample's events. `warnings` say where the guess is unsure."""

    def __init__(self, sample: FileSample, label_files: Sequence[FileSample]) -> None:
        self.warnings: list[str] = []
        self.envelope = envelope = find_envelope(sample)
        sample, self.decimals = with_decimals_read(sample, envelope)
        orders = None if envelope.operation else orders_in_first_rows(sample)
        self.mixed = mixed = None if orders else split_rows(sample, envelope)
        self.orders = orders = None if mixed else orders or orders_in_every_row(sample)
        self.events = split.events if (split := mixed or orders) else sample
        self.columns = [column for column in self.events.columns if not envelope.wraps(column)]
        """The events' columns, without their envelope."""
        self.id = self.events.column(mixed.key[0]) if mixed and mixed.key else None
        if orders and not (orders.condition and label_files):  # Labels may name an order by another id.
            self.id = self.events.column(orders.key)
        in_rows = reports_in_later_rows(mixed, envelope) if mixed else None
        reports = [*filter(None, [in_rows]), *map(self._reports_in, label_files)]
        self.id = self.id or roles.guess_id(self.columns)

        early = [
            column for column in self.columns if column is not self.id and not comes_with_the_outcome(column)
        ]
        self.time = guess_event_time(early) or roles.guess_time(
            list(filter(envelope.wraps, self.events.columns))
        )
        taken = {self.id and self.id.name, *(self.time.joined_from or [self.time.name] if self.time else [])}
        free = [column for column in self.columns if column.name not in taken]
        self.question = None if in_rows else self._question(free, reports)
        """The classes or tags, where the label is no yes or no."""
        if self.question:
            why = "each says what is true"
            reports = [
                LabelSourceGuess(s.rows, s.key, None, None, tells_both=False, why=why) for s in reports
            ]
            self.label = None
        else:
            self.label = self._own_label(in_rows) if reports else guess_label(free)

        own_times = (
            time_candidates(list(filter(comes_with_the_outcome, free))) if self.label and self.time else []
        )
        candidates = [time_candidates(source.rows.columns) for source in reports]
        times = [*filter(None, [self.time]), *own_times, *(c for each in candidates for c in each)]
        self.clock = TimeParser(times)
        self.late = [
            LateLabels(source, each, self.id, self.time, self.clock)
            for source, each in zip(reports, candidates, strict=True)
        ]
        if not self.question:
            tell_kinds(self.late, free, self.events.size, self.warnings)
        self.label_time = arrival_time(own_times, self._own_positives(), self.clock)
        self.blocked = self._blocked(free) if self.is_silence_negative else None

    def labels(self) -> list[int | None]:
        """Each event's label, with a 0 for one that no later label names."""
        if self.question:
            return [None] * self.events.size
        labels = self.stated_labels()
        return [label or 0 for label in labels] if self.late or self.is_silence_negative else labels

    def stated_labels(self) -> list[int | None]:
        """Each event's label, as far as the sample has it."""
        labels: list[int | None] = [None] * self.events.size
        labels = self.label.values() if self.label else labels
        # A report outranks a verdict.
        for late in sorted(self.late, key=lambda late: late.source.kind == "report"):
            for row, label in late.last_labels().items():
                labels[row] = label
        return labels

    @property
    def is_silence_negative(self) -> bool:
        if self.late and not self.question:
            return any(late.source.is_silent_on_negatives for late in self.late)
        return bool(self.label and self.label.marks_only_cases)

    @cached_property
    def time_range(self) -> tuple[float, float]:
        """The first and the last time of the sampled events, in seconds; 0 where they have none."""
        values = self.time.values if self.time else []
        some = [*values[:: math.ceil(len(values) / _TIMES_READ) or 1], *values[-1:]]
        times = list(filter(math.isfinite, map(self.clock.seconds, some)))
        return min(times, default=0), max(times, default=0)

    def wait(self) -> WaitGuess | None:
        """The longest wait that any source needs, for its positives or for their reversals."""
        guesses = []
        for late in self.late:
            end = max([self.time_range[1], *filter(math.isfinite, late.seconds)])
            guesses.append(enough_wait(late.delays(late.first_positives()), end))
            if late.source.reverses:
                reversals = [row for row, label in enumerate(late.source.labels()) if label == 0]
                guesses.append(usual_wait(late.delays(reversals)))
        if self.time and self.label_time:
            times = [
                (self.clock.seconds(self.time.values[row]), self.clock.seconds(self.label_time.values[row]))
                for row in self._own_positives()
            ]
            end = max([self.time_range[1], *(came for _, came in times if math.isfinite(came))])
            guesses.append(enough_wait([(time, came - time) for time, came in times], end))
        return max(filter(None, guesses), default=None)

    def _question(
        self, columns: Sequence[ColumnProfile], sources: Sequence[LabelSourceGuess]
    ) -> QuestionGuess | None:
        if not sources:
            return guess_question(columns)
        if self.id is None or not all(source.key for source in sources):
            return None
        return guess_question(_joined(self.id, sources), texts_of_documents(columns))

    def _blocked(self, columns: Sequence[ColumnProfile]) -> BlockedGuess | None:
        rows = {"report": self._own_positives(), "verdict": []}
        for late in self.late:
            rows[late.source.kind] += late.last_labels()
        size = self.events.size
        positives = (row for row, label in enumerate(self.labels()) if label)
        outcomes = SampledOutcomes(*(mask_of(each, size) for each in (*rows.values(), positives)))
        return guess_blocked([c for c in columns if not (self.label and c is self.label.column)], outcomes)

    def _own_positives(self) -> list[int]:
        return [row for row, value in enumerate(self.label.values()) if value == 1] if self.label else []

    def _own_label(self, in_rows: LabelSourceGuess | None) -> LabelGuess | None:
        """The events' own label column where labels also come later. It counts only if it marks positives."""
        column = in_rows and in_rows.label and self.events.column(in_rows.label.column.name)
        label = guess_label([column]) if column else None
        if not (in_rows and in_rows.label and label and label.positive == in_rows.label.positive):
            return None
        own = label.values().count(1)
        if own > _MIN_OWN_POSITIVES * len(in_rows.positive_rows()):
            return label
        if own:
            self.warnings.append(
                f"{toml(label.column.name)} marks {own:,} events from the start, which get no label"
            )
        return None

    def _reports_in(self, file: FileSample) -> LabelSourceGuess:
        join = find_join([self.id] if self.id else self.columns, file.columns)
        if join is None:
            self.warnings.append(
                f"no column of {file.name} holds the ids of the sampled events; "
                "set event.id and labels.sources.id to the fields that match"
            )
            return reports_in_file(file, None, find_envelope(file))
        self.id = join.event_key
        if self.events.is_whole_file and join.matched_share < _MIN_MATCHED_SHARE:
            self.warnings.append(
                f"only {join.matched_share:.0%} of the values of {toml(join.label_key.name)} in {file.name} "
                f"are in {toml(join.event_key.name)}; check that these are the fields to join"
            )
        return reports_in_file(file, join.label_key, find_envelope(file))


def _joined(ids: ColumnProfile, sources: Sequence[LabelSourceGuess]) -> list[ColumnProfile]:
    """The columns that all the files of labels have, with the last value for each event."""
    names = [c.name for c in sources[0].columns if all(source.rows.column(c.name) for source in sources)]
    by_id: dict[str, dict[str, object]] = {name: {} for name in names}
    for source in sources:
        for column in source.columns:
            if source.key and column.name in by_id:
                by_id[column.name].update(zip(source.key.texts, column.values, strict=True))
    columns = [ColumnProfile(name, list(map(values.get, ids.texts))) for name, values in by_id.items()]
    return [column for column in columns if column.counts]
