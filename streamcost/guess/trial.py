"""Tries a drafted config on the sample, with the real decoder and engine, and says what goes wrong."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from streamcost.config import Config, parse_config
from streamcost.config.settings import HistorySettings, LabelSettings, LabelSource
from streamcost.errors import ConfigError
from streamcost.events.batch import NO_LABEL, Batch
from streamcost.events.decoder import Decoder
from streamcost.guess.analysis import SampleAnalysis
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.sample import FileSample
from streamcost.guess.toml_text import toml

_RECORDS_DECODED, _EVENTS_SCORED = 2_000, 1_000
_MOST, _NEARLY_ALL = 0.5, 0.8
_MAX_UNUSABLE_SHARE = 0.02
# Costs that weigh both classes the same are rounded, so a flag clearly pays only from this ratio on.
_CLEAR_GAIN = 1.5


class DraftTrial:
    """A trial of a config on some of the sampled records."""

    def __init__(
        self,
        sample: FileSample,
        label_files: Sequence[FileSample],
        found: SampleAnalysis,
        amount: ColumnProfile | None,
    ) -> None:
        self._sample, self._label_files, self._found = sample, label_files, found
        self._amount = amount and sample.column(amount.name)

    def warnings(self, text: str) -> list[str]:
        try:
            # The history would need every event.
            config = replace(parse_config(text), history=HistorySettings())
            return [f"tried on the sample, this config {fault}" for fault in self._faults(config)]
        except ConfigError as error:
            return [f"this config needs mending before it can run: {error}"]

    def _faults(self, config: Config) -> Iterator[str]:
        batch = self._decoded(config, self._sample)
        yield from _unusable(batch, self._sample)
        if (skipped := batch.skipped.mean()) > _MOST:
            yield f"skips {skipped:.0%} of the rows; check event.where"
        if self._amount:
            money = np.abs(np.nan_to_num(self._amount.numbers))[_some_rows(self._sample)] / len(batch)
            if (lost := money[~batch.usable].sum()) > _MOST * money.sum():
                yield f"skips {lost / money.sum():.0%} of the money in {toml(self._amount.name)}"
        for file in self._label_files:
            source = next(each for each in config.labels.sources if each.topic == file.topic)
            yield from _unusable(self._decoded(config, file, source), file)
        if not self._found.question:
            yield from _too_many_flags(config, self._with_final_labels(batch.where(batch.scorable)))

    def _decoded(self, config: Config, file: FileSample, source: LabelSource | None = None) -> Batch:
        decoder = Decoder(config, read_apart={each.topic for each in self._label_files})
        return decoder.decode([replace(file.records[row], labels=source) for row in _some_rows(file)])

    def _with_final_labels(self, events: Batch) -> Batch:
        """The events, each with the label that the engine would learn in the end."""
        found, labels = self._found, events.labels.copy()
        if found.late and found.id:
            by_id = dict(zip(found.id.texts, found.stated_labels(), strict=True))
            labels[:] = [NO_LABEL if (label := by_id.get(key)) is None else label for key in events.keys]
        if found.is_silence_negative:
            labels[(labels == NO_LABEL) & ~events.blocked_elsewhere] = 0
        return events.with_columns(labels=labels)


def _some_rows(file: FileSample) -> list[int]:
    """Rows at random, since every tenth might always be of one kind. They are the same each time."""
    return sorted(np.random.default_rng(0).permutation(file.size)[:_RECORDS_DECODED].tolist())


def _unusable(batch: Batch, file: FileSample) -> Iterator[str]:
    letters = list(filter(None, batch.faults))
    if len(letters) > _MAX_UNUSABLE_SHARE * len(batch):
        reason = Counter(letter.reason for letter in letters).most_common(1)[0][0]
        first = next(letter for letter in letters if letter.reason == reason)
        yield (
            f"skips {len(letters) / len(batch):.0%} of the rows of {file.name} as dead letters. "
            f"{first.source}: {first.detail}"
        )


def _too_many_flags(config: Config, events: Batch) -> Iterator[str]:
    known = events.labels[events.labels != NO_LABEL]
    if not len(known):
        return
    if (positives := float(known.mean())) >= _NEARLY_ALL:
        yield (
            f"is taught to flag nearly all events: {positives:.0%} of the labels are positive; "
            "check event.positive and labels.silence"
        )
    elif _flags_pay_blindly(events, positives) and (share := _flagged_share(config, events)) >= _NEARLY_ALL:
        yield (
            f"flags nearly all events: {share:.0%}, where {positives:.0%} of the labels are positive; "
            "check the costs and labels.silence"
        )


def _flags_pay_blindly(events: Batch, positives: float) -> bool:
    """Whether most events are worth a flag on the share of positives alone. If not, no model is needed."""
    passing, flagging = events.costs[:, 0], events.costs[:, 1]
    waste, gain = flagging[:, 0] - passing[:, 0], passing[:, 1] - flagging[:, 1]
    return bool(np.mean(positives * gain > _CLEAR_GAIN * (1 - positives) * waste) > _MOST)


def _flagged_share(config: Config, events: Batch) -> float:
    """The share that the engine flags in the later half of some events."""
    from streamcost.opening import open_engine  # The model is slow to load, and seldom needed.

    # Shuffled, untimed and labelled at once, a few events teach as much as they can.
    events = events.take(np.random.default_rng(0).permutation(len(events))[:_EVENTS_SCORED])
    events = events.with_columns(own_times=np.full(len(events), math.nan), offsets=np.arange(len(events)))
    at_once = replace(config, labels=LabelSettings())
    with open_engine(at_once, None, is_backtest=True) as stored, stored.changing() as engine:
        flags = [prediction.flag for prediction in engine.process(events).predictions]
    return float(np.mean(flags[len(flags) // 2 :]))
