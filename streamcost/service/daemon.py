"""One process that reads the whole stream. Its checkpoint is the truth about how far it has come."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from streamcost.config import Config
from streamcost.engine import Engine, Outputs
from streamcost.errors import ConfigError
from streamcost.events.records import Record
from streamcost.service.loop import POLL_SECONDS, Loop
from streamcost.state.store import Checkpoint, Store
from streamcost.transport import Transport


class Daemon(Loop):
    def __init__(
        self, config: Config, transport: Transport, engine: Engine, store: Store, positions: dict[str, Any]
    ) -> None:
        super().__init__(config, transport, engine)
        self._engine, self._store = engine, store
        self._saved = positions
        self.vitals.checkpoint_time = store.saved_at

    def _turn(self) -> None:
        records = self._transport.poll(POLL_SECONDS)
        self._work(self._process, records)
        if not records and not self._transport.positions().keys() <= self._saved.keys():
            self._next_checkpoint = 0.0  # Or "latest" would mean something else after a crash.

    def _process(self, records: list[Record]) -> Outputs:
        self._engine.labels_behind = self._transport.labels_behind
        return self._engine.process(records)

    def _save(self) -> int:
        positions = self._saved | self._transport.positions()
        if self._changed or positions != self._saved:
            with self.engine_access as engine:
                snapshot = engine.snapshot()
            self._store.save(Checkpoint(engine=snapshot, positions=positions))
            self._saved = positions
        return self._store.size()


def refuse_workers_state(checkpoint: Checkpoint | None, directory: Path) -> None:
    """An engine that reads the whole stream would save it without its partitions' waiting events."""
    if checkpoint is not None and "group" in checkpoint.engine:
        raise ConfigError(
            f"the state in {directory} is a worker's, and holds only some partitions; "
            "only `run` with kafka.lessons set can use it. For anything else, take another state directory"
        )


@contextmanager
def open_daemon(config: Config, transport: Transport) -> Iterator[Daemon]:
    """A daemon that goes on from the state in config.state.dir. The transport is closed with it."""
    with (
        closing(transport),
        Store.open(config.state.dir) as store,
        ThreadPoolExecutor(1, "refit") as executor,
    ):
        checkpoint = store.load()
        snapshot = checkpoint.engine if checkpoint else None
        refuse_workers_state(checkpoint, config.state.dir)
        engine = Engine(config, store.waiting, executor, snapshot, timer=time.perf_counter)
        positions = checkpoint.positions if checkpoint else {}
        transport.start(positions)
        yield Daemon(config, transport, engine, store, positions)
