"""Checkpoints: when one is taken, and the three steps that make it safe."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from streamcost.serve.vitals import Vitals
from streamcost.state.stored_engine import StoredEngine
from streamcost.trainer_process.process import TrainerProcess
from streamcost.transport import Transport

FLUSH_SECONDS, PATIENT_FLUSH_EVERY = 1.0, 10.0
"""A routine checkpoint waits so long for acknowledgements, and while they stay out, only so often."""
_BACKLOG = 10_000
"""The lag, in records, from which speed matters more than the length of a checkpoint's pause."""
_COPY_SECONDS = 2.0
"""The trainer is asked for a copy so long before a routine checkpoint, which does not wait for it."""
_MOST_UNSAVED = 100_000
"""So many lessons that the last copy lacks bring a checkpoint on, since they are held in memory."""
_PAGES_IN_A_TURN = 4


class Checkpoints:
    """Takes the loop's checkpoints, in three steps.

    1. Wait until every output is acknowledged.
    2. Write the state and the input positions in one atomic step.
    3. Once that is on the disk, commit the positions to Kafka.
    """

    def __init__(
        self,
        stored: StoredEngine,
        transport: Transport,
        vitals: Vitals,
        trainer: TrainerProcess | None,
        *,
        routine: bool,
    ) -> None:
        self._stored, self._transport, self._vitals = stored, transport, vitals
        self._trainer, self._routine = trainer, routine
        self._next_routine = self._next_copy = self._next_patient_flush = self._began = 0.0
        self._copies_saved = trainer.copies if trainer else 0
        self._disk = ThreadPoolExecutor(1, "disk")
        self._syncing: Future[float] | None = None
        """Gives the time at which the checkpoint was on the disk."""
        transport.amendments = stored.amendments

    def take(self, wait_for_acknowledgements: Callable[[], None]) -> None:
        self._wait_for_the_disk()
        self._began = time.monotonic()
        wait_for_acknowledgements()
        self._save(sync=True)
        self._commit(time.monotonic())

    def keep_routine(self) -> None:
        """Start or finish a periodic checkpoint. Scoring goes on while the disk works.

        Outputs for a partition without a leader put the checkpoint off.
        """
        if self._syncing:
            if not self._syncing.done():
                return
            self.finish_routine()
        now = time.monotonic()
        if self._trainer:
            self._prepare(self._trainer, now)
        if self._routine and now >= self._next_routine and self._flushed():
            self._began = now
            self._save(sync=False)
            self._syncing = self._disk.submit(self._sync)

    def finish_routine(self) -> None:
        """Wait for a routine checkpoint that is on its way to the disk, and commit it."""
        syncing, self._syncing = self._syncing, None
        if syncing:
            self._commit(syncing.result())

    def close(self) -> None:
        self._disk.shutdown()

    def _prepare(self, trainer: TrainerProcess, now: float) -> None:
        """Get a copy of the model ahead of a routine checkpoint, and write it a little at each turn."""
        if self._next_copy == math.inf:
            self._stored.store.add_pages(trainer.saved()["model"].pages, _PAGES_IN_A_TURN)
        elif now >= self._next_copy or sum(map(len, trainer.unsaved())) > _MOST_UNSAVED:
            trainer.refresh()
            self._next_copy, self._next_routine = math.inf, min(self._next_routine, now + _COPY_SECONDS)

    def _wait_for_the_disk(self) -> None:
        syncing, self._syncing = self._syncing, None
        if syncing:
            syncing.result()

    def _save(self, *, sync: bool) -> None:
        if self._trainer and self._trainer.copies != self._copies_saved:
            self._stored.changed, self._copies_saved = True, self._trainer.copies
        self._transport.amendments = self._stored.amendments
        self._stored.save(self._transport.positions(), sync=sync)

    def _sync(self) -> float:
        self._stored.store.sync()
        return time.monotonic()

    def _commit(self, synced_at: float) -> None:
        """Commit, and time the next checkpoint from `synced_at`, since a whole poll may have passed."""
        self._transport.commit()
        vitals = self._vitals
        vitals.checkpoint_time, vitals.checkpoint_bytes = time.time(), self._stored.store.size()
        vitals.checkpoint_seconds = synced_at - self._began
        if self._routine:
            self._stored.store.write_early(sum(vitals.lag.values()) < _BACKLOG)
        interval = self._stored.config.state.checkpoint_every
        self._next_routine, self._next_copy = (
            synced_at + interval,
            synced_at + max(interval - _COPY_SECONDS, 0),
        )

    def _flushed(self) -> bool:
        """Whether all outputs are acknowledged. While they are not, few calls wait, so scoring keeps pace."""
        patient = time.monotonic() >= self._next_patient_flush
        flushed = self._transport.flush(FLUSH_SECONDS if patient else 0)
        if patient and not flushed:
            self._next_patient_flush = time.monotonic() + PATIENT_FLUSH_EVERY
        return flushed
