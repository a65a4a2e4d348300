"""The loop: poll, process, send, and now and then a checkpoint. Every command that reads a stream runs it."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np

from streamcost.config import Config
from streamcost.control import mailbox
from streamcost.control.service import serve
from streamcost.engine import Outputs
from streamcost.engine.learn.trainer import LearningFailed
from streamcost.engine.partition import CAUGHT_UP, LabelProgress
from streamcost.errors import GapError, StreamcostError, TransportError
from streamcost.events.batch import Batch
from streamcost.monitor.findings import log_findings
from streamcost.quarantine import StartOver
from streamcost.serve.checkpoints import Checkpoints
from streamcost.serve.reload import Reloader
from streamcost.serve.vitals import Vitals
from streamcost.state.stored_engine import StoredEngine
from streamcost.trainer_process.process import TrainerProcess
from streamcost.transport import Transport

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
TURN_SECONDS, LONG_TURN_SECONDS = 0.008, 0.2
"""How long the loop means to hold the engine at a time, which a scrape or an HTTP score has to wait. Short
turns cost speed, so they are taken only while someone asks for scores."""
_CALLERS_STAY_SECONDS = 60.0
STOP_SECONDS = 15.0
"""How long a stop waits for outputs to be acknowledged."""

_LAST_COPY_SECONDS = 5.0
"""How long a stop then waits for a copy of the model that has all its lessons."""

_FIRST_SLICE, _SMALLEST_SLICE = 32, 16
_SLICE_CHANGE = 8
"""A slice grows or shrinks by an eighth at a time, and faster while it is far off."""


def log_warnings(outputs: Outputs) -> None:
    log_findings(outputs, log)


class Loop:
    """Drives an engine from a transport: polls, processes, sends the outputs and takes checkpoints."""

    def __init__(
        self,
        stored: StoredEngine,
        transport: Transport,
        observe: Callable[[Outputs], None] = log_warnings,
        *,
        live: bool = True,
        reloader: Reloader | None = None,
        trainer: TrainerProcess | None = None,
    ) -> None:
        """A loop that is not `live` shares the engine with nobody, and takes a checkpoint only at its end.

        `trainer` is the engine's, if that has a process of its own.
        """
        self.stored, self.transport, self._observe = stored, transport, observe
        self.vitals = Vitals(is_occupied=lambda: stored.is_occupied)
        self.vitals.checkpoint_time = stored.store.saved_at
        self._live, self._reloader, self._trainer = live, reloader, trainer
        self.vitals.trainer = trainer
        if trainer:
            trainer.meanwhile = self._wait_for_the_trainer
        self._next_mail = 0.0 if live and not transport.brings_commands else math.inf
        self._checkpoints = Checkpoints(stored, transport, self.vitals, trainer, routine=live)
        self._slice_size, self._had_callers = _FIRST_SLICE, False
        self._idle_progress: LabelProgress | None = CAUGHT_UP
        """The labels' progress up to which no wait is being held."""
        self._processed = self._sent = self._records_in_engine()
        """Counts of records. After a start-over, those between the two have had their outputs sent."""
        self._stopped_at: float | None = None
        self._next_turn = 0.0
        """When a long job next pauses for a turn."""
        stored.note_config()
        transport.start(stored.positions)

    def run(self) -> None:
        """Run until `stop` is called or the input ends. After a failure, the last checkpoint stands."""
        transport = self.transport
        with closing(self._checkpoints):
            try:
                while not (self._stopping or transport.ended):
                    try:
                        self._turn(POLL_SECONDS)
                        self._attend_to_operators()
                    except StartOver:
                        self._start_over()
                    except LearningFailed as failure:
                        self._bar_lessons(failure)
                    if transport.checkpoint_due:
                        self._checkpoint()
                    if not self.stored.quarantine.is_in_doubt:
                        self._checkpoints.keep_routine()
                    self._beat()
            except GapError:
                self._checkpoint()  # The consent that is asked for names the position that was reached.
                raise
            self.vitals.beat("stopping")
            self._checkpoint()
            if self._trainer and self._trainer.unsaved():  # The next start would have to learn those again.
                self._trainer.save_exactly(_LAST_COPY_SECONDS)
                self._checkpoint()

    def stop(self) -> None:
        """Ask the loop to stop. Safe in a signal handler and from any thread."""
        self._stopped_at = self._stopped_at or time.monotonic()

    @property
    def _stopping(self) -> bool:
        return self._stopped_at is not None

    def _turn(self, timeout: float) -> None:
        if len(polled := self.transport.poll(timeout)):
            self._work_on(polled)
            self.transport.dispatch()
        else:
            self._end_held_waits()
        if self._trainer:
            with self.stored.reading() as engine:  # What is due is awaited only now that the outputs are out.
                self._trainer.tend()
                engine.task.training.catch_up(engine.counters.records)

    def _pause(self, seconds: float) -> None:
        """The `Pause` of a command. The stream gets up to half of the time, and takes no checkpoint."""
        with self.stored.lent():
            if seconds or time.monotonic() >= self._next_turn:
                began = time.monotonic()
                self._turn(seconds)
                self._beat()
                self._next_turn = time.monotonic() + max(time.monotonic() - began - seconds, TURN_SECONDS)

    def _wait_for_the_trainer(self, wait: Callable[[], object]) -> None:
        """Wait a little for a result that is due, while /score and /metrics are answered."""
        if self._stopped_at and time.monotonic() > self._stopped_at + STOP_SECONDS:
            raise StreamcostError(
                "stopped while the trainer was behind. Nothing is lost: "
                "the next start goes on from the last checkpoint"
            )
        with self.stored.lent():
            wait()
        self.vitals.beat(self.vitals.obstacle)

    def _work_on(self, polled: Batch) -> None:
        transport = self.transport
        self._idle_progress = None if transport.label_progress != CAUGHT_UP else self._idle_progress
        polled_at = time.time()
        for partition, records in transport.split(polled):
            trial, work = partial(self._process, partition), partial(self._process_and_send, partition)
            for batch in self._slices(records) if self._live else [records]:
                for outputs in self.stored.quarantine.guard(batch, work, trial):
                    if outputs:
                        self._observe(outputs)
                written_at = np.where(np.isnan(batch.timestamps), polled_at, batch.timestamps)
                self.vitals.latency.observe((time.time() - written_at).clip(0))
                self.vitals.beat(self.vitals.obstacle)

    def _process(self, partition: int, batch: Batch) -> Outputs:
        with self.stored.changing() as engine:
            return engine.process(batch, partition, self.transport.label_progress)

    def _process_and_send(self, partition: int, batch: Batch) -> Outputs | None:
        """Returns what was sent, which is nothing for records that were answered before a start-over."""
        if repeated := min(self._sent - self._processed, len(batch)):
            self._process(partition, batch.take(slice(repeated)))
            self._processed += repeated
            if not len(batch := batch.take(slice(repeated, None))):
                return None
        outputs = self._process(partition, batch)
        self.transport.send(outputs)
        if outputs.answers:
            self.transport.keep_answers(outputs.answers, self.stored.keep_answers)
        self._sent = self._processed = self._processed + len(batch)
        return outputs

    def _start_over(self) -> None:
        """Go back to the last checkpoint, since a record has left the engine half changed."""
        with self.stored.occupied():
            self._checkpoints.finish_routine()
            self.stored.roll_back()
        in_same_order = self.transport.rewind(self.stored.positions)
        self._processed = self._records_in_engine()
        self._sent = self._sent if in_same_order else self._processed

    def _bar_lessons(self, failure: LearningFailed) -> None:
        """Find the lessons that the model fails on, and go back to the last checkpoint without them."""
        with self.stored.occupied(), ThreadPoolExecutor(1, "refit") as refits:
            letters = self.stored.quarantine.bar_lessons(failure, self.stored.saved_model(refits))
        outputs = Outputs(dead_letters=letters)
        self._start_over()
        with self.stored.changing() as engine:
            engine.counters.count_dead_letters(outputs.dead_letters)
        self.transport.send(outputs)
        self._observe(outputs)

    def _records_in_engine(self) -> int:
        with self.stored.reading() as engine:
            return engine.counters.records

    def _attend_to_operators(self) -> None:
        """Apply reloads and commands, between polls, when every record read has been processed."""
        if self._reloader:
            self._reloader.poll(self._configure, self.vitals)
        if time.monotonic() >= self._next_mail and (directory := self.stored.store.directory):
            mailbox.answer_all(
                directory, lambda request: serve(request, self.stored, self._checkpoint, self._pause)
            )
            self._next_mail = time.monotonic() + POLL_SECONDS

    def _configure(self, config: Config) -> None:
        self.transport.check(config)
        self.stored.configure(config)
        self.transport.configure(config)

    def _end_held_waits(self) -> None:
        """End the waits that were held for labels which have now been read.

        Waits usually end with a step, but no step closes without records.
        """
        if (progress := self.transport.label_progress) != self._idle_progress:
            with self.stored.changing() as engine:
                ended = engine.end_held_waits(progress)
            for outputs in ended:
                self.transport.send(outputs)
                self._observe(outputs)
            self._idle_progress = None if ended else progress

    def _slices(self, records: Batch) -> Iterator[Batch]:
        """Split a batch into slices of about one turn each, so that HTTP requests get the lock in between."""
        has_callers = time.monotonic() < self.stored.scored_at + _CALLERS_STAY_SECONDS
        turn = TURN_SECONDS if has_callers else LONG_TURN_SECONDS
        if has_callers and not self._had_callers:
            self._slice_size = _FIRST_SLICE
        self._had_callers, start = has_callers, 0
        while start < len(records):
            part, began = records.take(slice(start, start + self._slice_size)), time.thread_time()
            yield part
            start += len(part)
            change = self._slice_size // _SLICE_CHANGE
            if (share := (time.thread_time() - began) / turn) > 1:
                self._slice_size = max(
                    _SMALLEST_SLICE, min(self._slice_size - change, int(2 * len(part) / share))
                )
            elif len(part) == self._slice_size:
                self._slice_size += self._slice_size if share < 1 / _SLICE_CHANGE else change

    def _checkpoint(self) -> None:
        self._checkpoints.take(self._wait_for_acknowledgements)

    def _wait_for_acknowledgements(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        while not self.transport.flush(POLL_SECONDS):
            self._beat()
            if not self._stopping:
                deadline = time.monotonic() + STOP_SECONDS
            elif time.monotonic() > deadline:
                raise TransportError(
                    "stopped before every output was acknowledged. Nothing is lost: "
                    "the next start goes on from the last checkpoint"
                )

    def _beat(self) -> None:
        if letters := self.transport.take_own_dead_letters():
            with self.stored.changing() as engine:
                engine.counters.count_dead_letters(letters)
        self.vitals.lag = self.transport.lag()
        self.vitals.can_score = not self._stopping and self.transport.can_score()
        self.vitals.beat("stopping" if self._stopping else self.transport.obstacle())
