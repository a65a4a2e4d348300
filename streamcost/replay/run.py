"""A replay: the loop over a file of events, and perhaps some of labels."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from streamcost.config import Config
from streamcost.config.names import suggestion
from streamcost.config.settings import LabelSource
from streamcost.engine import Engine, Outputs
from streamcost.errors import ConfigError, InputError
from streamcost.events.batch import EMPTY, Batch
from streamcost.events.decoder import Decoder
from streamcost.events.records import DeadLetter
from streamcost.files import RecordFile, open_records
from streamcost.files.source import display_name
from streamcost.monitor.labels import ONLY_POSITIVES
from streamcost.replay.absent_source import AbsentSource
from streamcost.replay.delays import LabelDelays, described_delay, ending_in_events
from streamcost.replay.label_file import SortedLabels
from streamcost.replay.label_order import LabelOrder
from streamcost.replay.resume import unread
from streamcost.report.summary import RunRemarks
from streamcost.serve.loop import Loop
from streamcost.state.stored_engine import StoredEngine
from streamcost.transport import Transport

_HOPELESS_AFTER = 1_000
"""A replay stops after so many dead letters and no good record, which mean a wrong config."""

ReplayObserver = Callable[[Outputs, Engine, float | None], None]
"""A callback for each batch's outputs, the engine that made them, and the share of the file read."""


def replay(stored: StoredEngine, events: Path, labels: Sequence[Path], observe: ReplayObserver) -> RunRemarks:
    """Run the engine over the files. The state is saved at the end, and not at all after a failure."""
    config = stored.config
    run_remarks = RunRemarks(
        described_delay(config, " and ".join(path.name for path in labels)), stored.resumed
    )
    with contextlib.closing(_Files(stored, events, labels, run_remarks)) as transport:

        def note(outputs: Outputs) -> None:
            run_remarks.add(outputs)
            with stored.reading() as engine:
                observe(outputs, engine, transport.progress)
                _require_silence(engine, at_least=_HOPELESS_AFTER)

        Loop(stored, transport, note, live=False).run()
        with stored.reading() as engine:
            last = engine.finish()
        note(last)
    return run_remarks


def _require_silence(engine: Engine, at_least: int) -> None:
    """Stop a replay that has had so many labels, all of them 1, and has not been told what no label means."""
    coverage = engine.task.coverage
    if (
        engine.config.labels.silence is None
        and coverage.has_only_positives
        and coverage.labelled.sum() >= at_least
    ):
        raise ConfigError(ONLY_POSITIVES)


class _Files(Transport):
    """The records of a replay's files, in the order in which they would have arrived."""

    def __init__(
        self, stored: StoredEngine, events: Path, labels: Sequence[Path], run_remarks: RunRemarks
    ) -> None:
        self._stored, self._config, self._resumed = stored, stored.config, stored.resumed
        self._path, self._label_paths = events, labels
        self._sources = [_layout_of(path, self._config) for path in labels]
        # Without [kafka], nothing else says that a source is not among the events.
        apart = set() if self._config.kafka else {source.topic for source in self._sources}
        self._decoder_for = partial(Decoder, self._config, apart)
        self._has_label_rows = any(s.topic not in apart for s in self._config.sources_among_events)
        self._warnings, self._notes = run_remarks.warnings, run_remarks.notes
        self._opened = contextlib.ExitStack()

    @property
    def progress(self) -> float | None:
        return self._events.progress

    def start(self, positions: Mapping[str, Any]) -> None:
        config, enter = self._config, self._opened.enter_context
        self._events = enter(open_records(self._path, config))
        self._labels = [
            enter(open_records(path, config, labels=source))
            for path, source in zip(self._label_paths, self._sources, strict=True)
        ]
        self._sorted_labels = enter(contextlib.closing(SortedLabels(config)))
        self._positions = dict(positions)
        self._batches = self._read()

    def rewind(self, positions: Mapping[str, Any]) -> bool:
        if any(file.fingerprint is None for file in (self._events, *self._labels)):
            raise InputError(
                "a record made streamcost fail. To set it aside the input has to be read again, "
                "so replay it from a file and not from a pipe"
            )
        self.close()
        self._notes.clear()
        self.start(positions)
        return True

    def poll(self, timeout: float) -> Batch:
        batch = next(self._batches, None)
        self.ended = batch is None
        if self.ended:  # Before the state is saved.
            with self._stored.reading() as engine:
                _require_silence(engine, at_least=0)
        return EMPTY if batch is None else batch

    def send(self, outputs: Outputs) -> None:
        """Do nothing, since the observer gets the outputs."""

    def positions(self) -> dict[str, Any]:
        return self._positions

    def close(self) -> None:
        self._opened.close()

    def _read(self) -> Iterator[Batch]:
        for file in self._labels:
            for batch in self._decoded(file):
                yield self._sorted_labels.add(self._previewed(batch))
        delays = LabelDelays(self._config, self._sorted_labels, with_label_rows=self._has_label_rows)
        absent = AbsentSource(self._config, [*self._sources, *self._config.sources_among_events])
        start = _StartCheck(self._config, self._path, self._resumed)
        order = LabelOrder(is_blank_negative=self._config.labels.silence == "negative")
        batches = self._decoded(self._events)
        for batch in ending_in_events(batches) if self._has_label_rows else batches:
            if delays.takes_labels_off or self._has_label_rows:
                self._previewed(batch)
            yield from map(absent.credited, delays.merge(batch))
            start.observe(batch)
            order.observe(batch)
        start.finish()
        yield from map(absent.credited, delays.remaining())
        self._notes += [note for file in (self._events, *self._labels) for note in file.notes]
        self._notes += sorted(delays.notes | self._sorted_labels.notes)
        self._warnings += delays.warnings() + order.warnings(display_name(self._path))

    def _decoded(self, file: RecordFile) -> Iterator[Batch]:
        return map(self._decoder_for(file.traits).decode, unread(file, self._positions, self._notes))

    def _previewed(self, batch: Batch) -> Batch:
        with self._stored.reading():
            self._stored.monitors.preview(batch)
        return batch


class _StartCheck:
    """Stops a replay whose first records show that the config does not fit the file."""

    def __init__(self, config: Config, path: Path, resumed: bool) -> None:
        self._config, self._path, self._resumed = config, path, resumed
        self._records = 0
        self._has_events = self._has_usable = False
        self._reasons: Counter[str] = Counter()
        self._examples: dict[str, DeadLetter] = {}

    def observe(self, batch: Batch) -> None:
        self._records += len(batch)
        self._has_events |= bool(batch.scorable.any())
        if not (self._has_events or self._resumed):
            self._check_features(batch)
        if not self._has_usable:
            for letter in filter(None, batch.faults):
                self._reasons[letter.reason] += 1
                self._examples.setdefault(letter.reason, letter)
            self._has_usable = self._records > self._reasons.total()
            self._check_faults(at_least=_HOPELESS_AFTER)

    def finish(self) -> None:
        self._check_faults(at_least=1)
        if not (self._records or self._resumed):
            raise InputError(f"{self._path} holds no records")

    def _check_faults(self, at_least: int) -> None:
        if not self._has_usable and self._records >= at_least:
            first = self._examples[self._reasons.most_common(1)[0][0]]
            raise InputError(
                f"none of the first {self._records:,} records can be used. {first.source}: {first.detail}"
            )

    def _check_features(self, batch: Batch) -> None:
        """Raise if the records lack the first of event.features.

        With event.features misspelt, every labelled row would pass for the label of an unknown event.
        """
        row = len(batch) - 1
        is_bare_label = batch.faults[row] is None and batch.usable[row] and not batch.label_sources[row]
        if (wanted := self._config.event.features) and is_bare_label:
            hint = suggestion(wanted[0], batch.blocks[row].layout.names)
            raise InputError(f"event.features: {batch.position(row)} has no field {wanted[0]!r}{hint}")


def _layout_of(labels: Path, config: Config) -> LabelSource:
    """A label file's source: the one named like it, else the first, else the events' own field names.

    A source among the events comes last.
    """
    sources = config.labels.sources
    named = (source for source in sources if f"{labels.name}.".startswith(f"{source.topic}."))
    apart = (source for source in sources if source not in config.sources_among_events)
    return next(chain(named, apart, sources), LabelSource(topic=labels.name))
