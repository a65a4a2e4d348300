"""The interface between the daemon's loop and the outside world, be that Kafka, files or a simulator."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from streamcost.config import Config
from streamcost.engine import Outputs
from streamcost.engine.decide.answers import Answer
from streamcost.engine.partition import CAUGHT_UP, WHOLE_STREAM
from streamcost.errors import TransportError
from streamcost.events.batch import Batch
from streamcost.events.records import DeadLetter
from streamcost.inlet import Inlet

if TYPE_CHECKING:
    from streamcost.state.amendments import AmendmentRecord


class Transport:
    """The base class of transports, which deliver batches and take predictions and dead letters.

    No call blocks much longer than its timeout.

    A transport that keeps nothing across restarts needs only `poll` and `send`.
    """

    ended = False
    """True once no record will ever come again."""

    label_progress = CAUGHT_UP
    """How far the labels have been read, valid for every record of the last poll."""

    checkpoint_due = False
    """True if the transport cannot go on before a checkpoint. `commit` clears this."""

    brings_commands = False
    """Whether undo, explain and forget come through the transport, and not through the state directory."""

    amendments: "Sequence[AmendmentRecord]" = ()
    """The undos and forgets that the state has had. Set before `start`, and before each `positions`."""

    def start(self, positions: Mapping[str, Any]) -> None:
        """Resume from what `positions` gave at the last checkpoint. Other transports' entries are ignored."""

    def rewind(self, positions: Mapping[str, Any]) -> bool:
        """Go back to these positions, after the engine has been rolled back to them.

        Returns whether the records will come again in the same order, so that the outputs which were sent
        need not be sent again.
        """
        raise TransportError("a record made streamcost fail, and this input cannot be read a second time")

    def poll(self, timeout: float) -> Batch:
        """The records at hand, decoded, as soon as there is one."""
        raise NotImplementedError

    def check(self, config: Config) -> None:
        """Raise a ConfigError if the transport could not go on under this config."""

    def configure(self, config: Config) -> None:
        """Decode under another config from the next poll on."""

    def split(self, batch: Batch) -> Iterable[tuple[int, Batch]]:
        """The records of each of the engine's partitions, by its number."""
        return [(WHOLE_STREAM, batch)]

    def send(self, outputs: Outputs) -> None:
        raise NotImplementedError

    def take_own_dead_letters(self) -> list[DeadLetter]:
        """The dead letters that the transport itself wrote since the last call, for the engine to count."""
        return []

    def keep_answers(self, answers: list[Answer], keep: Callable[[list[Answer]], None]) -> None:
        """Store the answers to HTTP callers, after `send`. `keep` puts them in this process's state."""
        keep(answers)

    def inlet(self) -> Inlet:
        """Open a writer into the input stream, after `start`. The caller closes it."""
        raise NotImplementedError

    def dispatch(self) -> None:
        """Put what has been sent on its way, before the loop turns to something slow."""

    def flush(self, timeout: float) -> bool:
        """Whether everything sent so far is safely stored."""
        return True

    def positions(self) -> dict[str, Any]:
        """The position after the last record polled from each source, as plain data for a checkpoint."""
        return {}

    def commit(self) -> None:
        """Note that the last `positions` were saved. Unless a checkpoint is due, polls may have followed."""

    def obstacle(self) -> str | None:
        """Why records cannot flow at the moment, or None if they can."""
        return None

    def can_score(self) -> bool:
        """True if callers of /score should be sent here even while there is an obstacle."""
        return True

    def lag(self) -> dict[tuple[str, int], int]:
        return {}

    def close(self) -> None:
        pass
