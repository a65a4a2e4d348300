"""Opens engines: puts a store, a trainer and the collaborators of a daemon or a worker together."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from streamcost.config import Config
from streamcost.engine import Engine
from streamcost.engine.assignment import Assignment, EngineKind, WholeStream
from streamcost.engine.engine import Collaborators
from streamcost.engine.learn.lesson_route import DirectRoute, LessonRoute
from streamcost.engine.learn.runner import InlineRunner, Runner
from streamcost.errors import ConfigError
from streamcost.events.embeddings import load_embedder
from streamcost.group.core import WorkerCore
from streamcost.group.holdings import Holdings
from streamcost.group.lesson_log import LessonLog
from streamcost.monitor.monitors import Monitors
from streamcost.state.answers import AnswerBook
from streamcost.state.store import Checkpoint, Store, require_state
from streamcost.state.stored_engine import StoredEngine, monitors_of
from streamcost.trainer_process.process import TrainerProcess

log = logging.getLogger(__name__)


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
