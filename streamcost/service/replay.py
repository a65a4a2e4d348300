"""The engine over a file."""

import collections
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from streamcost.config import Config
from streamcost.config.names import suggestion
from streamcost.config.settings import LabelSource
from streamcost.engine import Engine, Outputs
from streamcost.engine.status import Status
from streamcost.errors import InputError
from streamcost.events.decoder import Decoder
from streamcost.events.parse import BadRecord
from streamcost.events.records import DeadLetter, Record
from streamcost.files import open_records
from streamcost.service.backtest import Backtest
from streamcost.service.daemon import refuse_workers_state
from streamcost.service.resume import unread
from streamcost.state.store import Checkpoint, Store

_HOPELESS_AFTER = 1_000
"""So many dead letters and not one good record mean a wrong config, not bad luck."""


@dataclass
class Replayed:
    status: Status
    label_delay: str
    """When labels were taken to arrive, in words."""
    resumed: bool
    """Whether the figures include what the state held before."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    examples: dict[str, DeadLetter] = field(default_factory=dict)
    """The first dead letter of each reason."""


Observer = Callable[[Outputs, Engine, float | None], None]
"""Is given each batch's outputs, the engine, and the share of the file that has been read."""


def replay(
    config: Config, events: Path, labels: Path | None, state: Path | None, observe: Observer
) -> Replayed:
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(open_records(events, config))]
        if labels:
            files.append(stack.enter_context(open_records(labels, config, labels=_layout_of(labels, config))))
        store = stack.enter_context(Store.open(state) if state else Store.temporary())
        saved = store.load()
        if state:
            refuse_workers_state(saved, state)
        executor = stack.enter_context(ThreadPoolExecutor(1, "refit"))
        engine = Engine(config, store.waiting, executor, saved.engine if saved else None, time.perf_counter)
        result = Replayed(engine.status(), _label_delay(config, labels), resumed=saved is not None)

        positions = dict(saved.positions) if saved else {}
        fresh = [unread(file, positions, result.notes) for file in files]
        backtest, faults = Backtest(config), _Faults(result.examples)
        for batch in backtest.merge(fresh[0], fresh[1] if labels else None):
            outputs = engine.process(batch)
            result.warnings += outputs.warnings
            observe(outputs, engine, files[0].progress)
            if batch and not saved and not engine.counters.events:
                _check_features(config, batch)
            faults.count(batch, outputs.dead_letters)
        faults.check(at_least=1)
        if not faults.records and not saved:
            raise InputError(f"{events} holds no records")

        last = engine.finish()
        result.warnings += last.warnings
        observe(last, engine, 1.0)
        if state:
            store.save(Checkpoint(engine.snapshot(), positions))
        result.notes += [note for file in files for note in file.notes] + sorted(backtest.notes)
        result.status = engine.status()
        return result


class _Faults:
    def __init__(self, examples: dict[str, DeadLetter]) -> None:
        self._examples = examples
        self._reasons: collections.Counter[str] = collections.Counter()
        self.records = 0

    def count(self, batch: list[Record], dead_letters: list[DeadLetter]) -> None:
        for letter in dead_letters:
            self._examples.setdefault(letter.reason, letter)
        if self.records > self._reasons.total():
            return  # One good record is enough.
        events = [record for record in batch if record.labels is None]
        if dead_letters:  # Bad labels do not make the events unusable.
            positions = {record.position for record in events}
            self._reasons.update(letter.reason for letter in dead_letters if letter.source in positions)
        self.records += len(events)
        self.check(at_least=_HOPELESS_AFTER)

    def check(self, at_least: int) -> None:
        if self._reasons.total() >= self.records >= at_least:
            first = self._examples[self._reasons.most_common(1)[0][0]]
            raise InputError(
                f"none of the first {self.records:,} records can be used. {first.source}: {first.detail}"
            )


def _check_features(config: Config, batch: list[Record]) -> None:
    """With event.features misspelt, every labelled row would pass for the label of an unknown event."""
    with contextlib.suppress(BadRecord):
        message = Decoder(config).decode(batch[-1], 0)
        if config.event.features and message.costs is None and message.record.labels is None:
            name = config.event.features[0]
            hint = suggestion(name, message.layout.names[:200])
            raise InputError(f"event.features: {message.record.position} has no field {name!r}{hint}")


def _layout_of(labels: Path, config: Config) -> LabelSource:
    """That of the labels source named like the file, else of the first, else the events' own field names."""
    sources = config.labels.sources
    named = (source for source in sources if labels.name.startswith(f"{source.topic}."))
    return next(named, sources[0] if sources else LabelSource(topic=labels.name))


def _label_delay(config: Config, labels: Path | None) -> str:
    if config.labels.delay is not None:
        return f"{config.labels.delay} after {'their own time' if labels else 'their event'}"
    if labels:
        return f"at their times in {labels.name}"
    if config.event.label_time:
        return f"at the time in {config.event.label_time!r}"
    return "where they stand in the file, with no delay added"
