"""Opens engines: `Stream` for Python programs, and the functions behind it for the commands."""

import copy
import heapq
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import msgspec

from streamcost.config import Config, config_of, load_config
from streamcost.engine import Engine, Outputs
from streamcost.engine.assignment import Assignment, EngineKind, WholeStream
from streamcost.engine.engine import Collaborators
from streamcost.engine.learn.lesson_route import DirectRoute, LessonRoute
from streamcost.engine.learn.runner import InlineRunner, Runner
from streamcost.errors import ConfigError, StateError
from streamcost.events.batch import Batch
from streamcost.events.embeddings import load_embedder
from streamcost.files.frames import numbered, read_chunks
from streamcost.files.traits import ChunkDecoders
from streamcost.group.core import WorkerCore
from streamcost.group.holdings import Holdings
from streamcost.group.lesson_log import LessonLog
from streamcost.monitor.findings import log_findings
from streamcost.monitor.monitors import Monitors
from streamcost.monitor.status import status_of
from streamcost.replay.delays import LabelDelays, described_delay
from streamcost.report.summary import RunRemarks, summarize
from streamcost.state.answers import AnswerBook
from streamcost.state.store import Checkpoint, Store, require_state
from streamcost.state.stored_engine import StoredEngine, monitors_of
from streamcost.trainer_process.process import TrainerProcess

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
        for batch in batches:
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


@contextmanager
def open_engine(
    config: Config,
    directory: Path | None,
    *,
    is_backtest: bool | None = False,
    trainer: TrainerProcess | None = None,
) -> Iterator[StoredEngine]:
    """An engine for the whole stream. Without a directory, its state is temporary.

    If `is_backtest` is None, a state goes on as what it was, and a new one is a backtest. Without a
    `trainer`, the model learns in the caller's thread.
    """
    with Store.open(directory) if directory else Store.temporary() as store:
        saved = store.load()
        refuse_workers_state(saved, directory)
        if is_backtest is None:
            is_backtest = saved is None or saved.kind == "backtest"
        with _whole(config, store, saved, "backtest" if is_backtest else "daemon", trainer) as stored:
            yield stored


@contextmanager
def open_at_rest(config: Config, directory: Path) -> Iterator[tuple[StoredEngine, WorkerCore | None]]:
    """Open an existing state, a daemon's or a worker's, for a command that reads no records."""
    require_state(directory)
    with Store.open(directory) as store:
        saved = store.load()
        if saved and saved.kind == "worker":
            with _worker(config, store, saved) as opened:
                yield opened
        else:
            with _whole(config, store, saved, saved.kind if saved else "daemon") as stored:
                yield stored, None


@contextmanager
def open_worker(
    config: Config, directory: Path | None, trainer: TrainerProcess | None = None
) -> Iterator[tuple[StoredEngine, WorkerCore]]:
    """An engine for the partitions that a group assigns to it, which learns from the group's log."""
    with Store.open(directory) if directory else Store.temporary() as store:
        saved = store.load()
        if saved and saved.kind != "worker":
            log.info(
                "this state was not made by a worker. Its model is kept, so give every worker a copy, "
                "or they will differ"
            )
        with _worker(config, store, saved, trainer) as opened:
            yield opened


@contextmanager
def open_copy(config: Config, saved: Checkpoint | None) -> Iterator[tuple[Engine, Monitors]]:
    """A copy of a checkpoint's engine and monitors. Safe beside a running daemon.

    It has no waiting events, and its model is as the trainer last saved it.
    """
    with Store.temporary() as store, _runners(store, None) as new_runner:
        snapshot = saved.engine if saved else None
        snapshot = snapshot and snapshot | {"task": snapshot["task"] | {"learned": [], "jobs": []}}
        assignment: Assignment = (
            Holdings(config, store, snapshot)
            if saved and saved.kind == "worker"
            else WholeStream(config, store.waiting, snapshot, saved.kind if saved else "daemon")
        )
        monitors = monitors_of(config, saved)
        route = DirectRoute(snapshot, has_text=bool(config.event.text))
        engine = _engine(config, assignment, route, store, monitors, new_runner())
        engine.start(snapshot)
        yield engine, monitors


def refuse_workers_state(saved: Checkpoint | None, directory: Path | None) -> None:
    """Raise a ConfigError for a worker's state.

    An engine that reads the whole stream would save it without its partitions' waiting events.
    """
    if saved is not None and saved.kind == "worker":
        raise ConfigError(
            f"the state in {directory} is a worker's, and holds only some partitions; "
            "only `run` with kafka.lessons set can use it. For anything else, take another state directory"
        )


@contextmanager
def _whole(
    config: Config,
    store: Store,
    saved: Checkpoint | None,
    kind: EngineKind,
    trainer: TrainerProcess | None = None,
) -> Iterator[StoredEngine]:
    takes_requests = config.http.ingest and kind != "backtest"
    with ExitStack() as stack:
        # Those that an earlier config left are opened too, so that they expire and `forget` finds them.
        has_answers = takes_requests or store.has_answers
        answers = stack.enter_context(store.open_answers(sync_each=True)) if has_answers else None
        new_runner = stack.enter_context(_runners(store, trainer))

        def build(config: Config, saved: Checkpoint | None, monitors: Monitors) -> Engine:
            snapshot = saved.engine if saved else None
            stream = WholeStream(config, store.waiting, snapshot, kind)
            given = answers if takes_requests else None
            route = DirectRoute(snapshot, has_text=bool(config.event.text))
            return _engine(config, stream, route, store, monitors, new_runner(), given)

        yield StoredEngine(config, build, store, saved, answers)


@contextmanager
def _worker(
    config: Config, store: Store, saved: Checkpoint | None, trainer: TrainerProcess | None = None
) -> Iterator[tuple[StoredEngine, WorkerCore]]:
    with store.open_answers(sync_each=False) as answers, _runners(store, trainer) as new_runner:

        def build(config: Config, saved: Checkpoint | None, monitors: Monitors) -> Engine:
            snapshot = saved.engine if saved else None
            holdings, lesson_log = Holdings(config, store, snapshot), LessonLog(config, snapshot)
            return _engine(config, holdings, lesson_log, store, monitors, new_runner(), answers)

        stored = StoredEngine(config, build, store, saved, answers)
        yield stored, WorkerCore.of(stored)


@contextmanager
def _runners(store: Store, trainer: TrainerProcess | None) -> Iterator[Callable[[], Runner]]:
    """Gives the runner for each engine that is built on a store. A `trainer` ends before the store closes."""

    def new_runner() -> Runner:
        if trainer is None:
            return InlineRunner(store.archive(), refits, time.perf_counter)
        trainer.archive = store.archive()
        return trainer

    with ThreadPoolExecutor(1, "refit") as refits, closing(trainer) if trainer else nullcontext():
        yield new_runner


def _engine(
    config: Config,
    assignment: Assignment,
    route: LessonRoute,
    store: Store,
    monitors: Monitors,
    runner: Runner,
    answers: AnswerBook | None = None,
) -> Engine:
    embedder = load_embedder(config.model.embeddings) if config.model.embeddings else None
    stores = store.journal(), answers, embedder, store.decisions(), store.days()
    return Engine(config, Collaborators(assignment, route, monitors, runner, *stores))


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
