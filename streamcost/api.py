"""`Stream`, the engine for Python programs."""

import copy
import heapq
import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import msgspec

from streamcost.config import Config, config_of, load_config
from streamcost.engine import Outputs
from streamcost.errors import ConfigError, StateError
from streamcost.events.batch import Batch
from streamcost.files.frames import numbered, read_chunks
from streamcost.files.traits import ChunkDecoders
from streamcost.monitor.findings import log_findings
from streamcost.monitor.status import status_of
from streamcost.opening import open_engine
from streamcost.replay.absent_source import AbsentSource
from streamcost.replay.delays import LabelDelays, described_delay
from streamcost.report.summary import RunRemarks, summarize

log = logging.getLogger(__name__)


class Stream:
    """The model that `streamcost run` serves, inside a Python program. See docs/python.md.

    `settings` is the path of a config, or its tables as a dict. With `state`, a directory, the stream goes on
    from what is saved there, and saves to it. Threads may share a stream.

    With `backtest=False` it is the live engine. With True it is `streamcost replay`, which holds labels back
    as the config says, and hides those of blocked events from the model. Where an action blocks, state which.

    >>> with Stream({"costs": {"false_negative": "amount", "false_positive": 5}}) as stream:
    ...     [prediction] = stream.process([{"id": "t1", "amount": 120.5}, {"id": "t1", "label": 1}])
    ...     prediction["id"], prediction["flag"], stream.summary()["spent"]
    ('t1', False, 120.5)
    """

    def __init__(
        self,
        settings: str | os.PathLike[str] | Mapping[str, Any],
        state: str | os.PathLike[str] | None = None,
        backtest: bool | None = None,
    ) -> None:
        if not isinstance(settings, str | os.PathLike | Mapping):
            raise TypeError(f"settings must be the path of a config or a dict, not {type(settings).__name__}")
        config = config_of(settings) if isinstance(settings, Mapping) else load_config(Path(settings))
        if backtest is None and config.blocks:
            raise ConfigError(
                "an action of this config blocks, so say what the records are: backtest=False for a live "
                "stream, or backtest=True for a history that has the labels of blocked events too"
            )
        is_backtest = backtest is None or backtest
        timing = config if is_backtest else _without_label_delays(config)
        self._decoders, self._delays = ChunkDecoders(config, is_backtest=is_backtest), LabelDelays(timing)
        self._absent_source = AbsentSource(config, config.sources_among_events)
        self._resources = ExitStack()
        self._stored = self._resources.enter_context(
            open_engine(config, None if state is None else Path(state), is_backtest=backtest)
        )
        self._stored.note_config()
        self._run_remarks = RunRemarks(described_delay(timing), self._stored.resumed)
        self._next_offset = self._stored.status().records
        self._next_checkpoint = time.monotonic() + config.state.checkpoint_every
        self._one_caller = threading.Lock()
        self._closed = False

    def process(self, records: Any) -> list[dict[str, Any]]:
        """Score the events among the records, and learn from the labels.

        `records` are dicts, a pandas or Polars frame, or an Arrow table. Each event gives its prediction, a
        record that cannot be used gives its dead letter, and a label gives nothing.

        If `records` cannot be read, the stream is unchanged. Any later failure closes it without saving.
        """
        chunks, answers = read_chunks(records), []
        decoder = self._decoders.for_chunks(chunks)
        with self._one_caller, self._closing_on_failure():
            self._check_open()
            for chunk in chunks:
                batch = decoder.decode(numbered(chunk, self._next_offset))
                if self._delays.takes_labels_off:
                    with self._stored.reading():
                        self._stored.monitors.preview(batch)
                answers += self._process(self._delays.merge(batch))
                self._next_offset += len(chunk)
            # Labels that a backtest holds back are in no checkpoint, so none is taken while there are any.
            if time.monotonic() >= self._next_checkpoint and not self._delays.holds_labels:
                self._stored.save({})
                self._next_checkpoint = time.monotonic() + self._stored.config.state.checkpoint_every
        return answers

    def score(self, records: Any) -> list[dict[str, Any]]:
        """The prediction or dead letter that each record would get as the next event. Changes nothing."""
        self._check_open()
        answers: list[dict[str, Any]] = []
        decoder = self._decoders.for_chunks(chunks := read_chunks(records))
        for chunk in chunks:
            batch = decoder.decode_events(numbered(chunk, len(answers)))
            with self._stored.reading() as engine:
                answers += _as_dicts(self._stored.quarantine.score(engine, batch))
        return answers

    def summary(self) -> dict[str, Any]:
        """What `streamcost replay --summary` writes. Changes nothing, and works after `close` too."""
        with self._one_caller, self._stored.reading() as engine:
            # A copy of the monitors reviews the latest events as if no more would come.
            monitors = copy.deepcopy(self._stored.monitors, {id(engine.config): engine.config})
            monitors.observe(ending := Outputs(observations=[engine.progress(is_final=True)]))
            warnings = self._run_remarks.warnings + ending.warnings
            run_remarks = replace(self._run_remarks, notes=sorted(self._delays.notes), warnings=warnings)
            summary: dict[str, Any] = _as_dicts(summarize(status_of(engine, monitors), run_remarks))
        return summary

    def close(self) -> None:
        """Deliver the labels that are still held back, save the state, and unlock its directory."""
        with self._one_caller, self._resources:
            if not self._closed:
                self._closed = True
                self._process(self._delays.remaining())
                self._stored.save({})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _process(self, batches: Iterable[Batch]) -> list[dict[str, Any]]:
        answers = []
        for batch in map(self._absent_source.credited, batches):
            with self._stored.changing() as engine:
                outputs = engine.process(batch)
            self._run_remarks.add(outputs)
            log_findings(outputs, log)
            answers += _as_dicts(_in_order_of_records(outputs))
        return answers

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        """Close the stream without saving if the block raises.

        Even Ctrl-C leaves a step half done and its predictions undelivered, which must not be saved.
        """
        try:
            yield
        except BaseException:
            self._closed = True
            with self._resources:  # The store turns SQLite's errors into a StateError.
                raise

    def _check_open(self) -> None:
        if self._closed:
            raise StateError(
                "this stream is closed, or was interrupted; open another to go on from its state"
            )


def _without_label_delays(config: Config) -> Config:
    """The config without simulated delays, since a live stream takes each label when it comes."""
    change = msgspec.structs.replace
    return change(
        config, labels=change(config.labels, delay=None), event=change(config.event, label_time=None)
    )


def _in_order_of_records(outputs: Outputs) -> list[object]:
    """The predictions and dead letters, merged by the offsets of their records."""
    letters = sorted(
        (int(letter.source.rpartition("@")[2]), n) for n, letter in enumerate(outputs.dead_letters)
    )
    placed = heapq.merge(
        zip(outputs.offsets, outputs.predictions, strict=True),
        ((offset, outputs.dead_letters[n]) for offset, n in letters),
        key=lambda pair: pair[0],
    )
    return [answer for _, answer in placed]


def _as_dicts(answers: object) -> Any:
    """Plain dicts and lists, exactly as their JSON would be read."""
    return msgspec.json.decode(msgspec.json.encode(answers))
