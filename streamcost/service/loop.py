"""The rhythm that every long-lived process keeps: poll, work, send, and now and then a checkpoint."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from streamcost.config import Config
from streamcost.engine import Engine, Outputs
from streamcost.errors import GapError, TransportError
from streamcost.events.records import Record
from streamcost.service.vitals import EngineAccess, Vitals
from streamcost.transport import Transport

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
TURN_SECONDS = 0.008
"""How long the loop means to hold the engine at a time. A scrape or an HTTP score waits that long."""
FLUSH_SECONDS = 1.0
"""How long a routine checkpoint waits for outputs to be acknowledged before scoring goes on."""
PATIENT_FLUSH_EVERY = 10.0
STOP_SECONDS = 15.0
"""How long a stop waits for outputs to be acknowledged."""

Process = Callable[[list[Record]], Outputs]


class Loop(ABC):
    def __init__(self, config: Config, transport: Transport, engine: Engine) -> None:
        self.engine_access = EngineAccess(engine)
        self.vitals = Vitals()
        self._transport = transport
        self._checkpoint_every = config.state.checkpoint_every
        self._next_checkpoint = 0.0
        self._slice_size = 32
        self._changed = False
        """Whether the engine may differ from the last checkpoint."""
        self._next_patient_flush = 0.0
        self._stopping = False

    def run(self) -> None:
        """Until `stop` is called or the input ends. After a failure, the last checkpoint stands."""
        try:
            while not (self._stopping or self._transport.ended):
                self._turn()
                # Outputs for a partition without a leader put off the checkpoint, but not the scoring.
                if time.monotonic() >= self._next_checkpoint and self._flushed():
                    self._checkpoint()
                self._beat()
        except GapError:
            self._checkpoint()  # The consent that is asked for names the position that was reached.
            raise
        self.vitals.beat("stopping")
        self._checkpoint()

    def stop(self) -> None:
        """Safe in a signal handler and from any thread."""
        self._stopping = True

    @abstractmethod
    def _turn(self) -> None:
        """Poll once, and deal with what came."""

    @abstractmethod
    def _save(self) -> int:
        """Store state and positions, and return the state's size. Every output has been acknowledged."""

    def _work(self, process: Process, records: list[Record]) -> None:
        polled_at = time.time()
        for part in self._slices(records):
            self._hand_in(process, part)
            now = time.time()
            self.vitals.latency.observe([max(0.0, now - (r.timestamp or polled_at)) for r in part])

    def _hand_in(self, process: Process, records: list[Record]) -> None:
        """One turn at the engine."""
        with self.engine_access:
            outputs, self._changed = process(records), True
        self._transport.send(outputs.predictions, outputs.dead_letters)
        for warning in outputs.warnings:
            log.warning("%s", warning)
        self.vitals.beat(self.vitals.obstacle)

    def _slices(self, records: list[Record]) -> Iterator[list[Record]]:
        """Parts that each take about TURN_SECONDS of this thread's time, be they payments or books."""
        start = 0
        while start < len(records):
            part, began = records[start : start + self._slice_size], time.thread_time()
            yield part
            start += len(part)
            if time.thread_time() - began > TURN_SECONDS:
                self._slice_size = max(16, self._slice_size * 7 // 8)
            elif len(part) == self._slice_size:
                self._slice_size += self._slice_size // 8

    def _flushed(self) -> bool:
        """While acknowledgements stay out, most calls only look, so that scoring keeps its pace."""
        patient = time.monotonic() >= self._next_patient_flush
        flushed = self._transport.flush(FLUSH_SECONDS if patient else 0)
        if patient and not flushed:
            self._next_patient_flush = time.monotonic() + PATIENT_FLUSH_EVERY
        return flushed

    def _checkpoint(self) -> None:
        began = time.monotonic()
        # 1. Wait until every output is acknowledged.
        self._wait_until(self._transport.flush)
        # 2. Write the state and the input positions in one atomic step.
        self.vitals.checkpoint_bytes, self._changed = self._save(), False
        # 3. Commit the positions to Kafka.
        self._transport.commit()
        self.vitals.checkpoint_time = time.time()
        self.vitals.checkpoint_seconds = time.monotonic() - began
        self._next_checkpoint = time.monotonic() + self._checkpoint_every

    def _wait_until(self, done: Callable[[float], bool]) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        while not done(POLL_SECONDS):
            self._beat()
            if not self._stopping:
                deadline = time.monotonic() + STOP_SECONDS
            elif time.monotonic() > deadline:
                raise TransportError(
                    "stopped before every output was acknowledged. Nothing is lost: "
                    "the next start goes on from the last checkpoint"
                )

    def _beat(self) -> None:
        self.vitals.lag = self._transport.lag()
        self.vitals.beat("stopping" if self._stopping else self._transport.obstacle())
