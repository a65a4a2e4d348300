"""What the daemon needs from the outside world."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamcost.events.records import DeadLetter, Prediction, Record


class Transport:
    """Records in, predictions and dead letters out. No call blocks much longer than its timeout.

    A transport that keeps nothing across restarts needs only `poll` and `send`.
    """

    ended = False
    """No record will ever come again."""

    labels_behind = False
    """Labels that were written before the last poll may still be unread."""

    def start(self, positions: Mapping[str, Any]) -> None:
        """Go on from what `positions` gave at the last checkpoint. Entries of others are ignored."""

    def poll(self, timeout: float) -> list[Record]:
        """The records at hand, as soon as there is one."""
        raise NotImplementedError

    def send(self, predictions: Sequence[Prediction], dead_letters: Sequence[DeadLetter]) -> None:
        raise NotImplementedError

    def flush(self, timeout: float) -> bool:
        """Whether everything sent so far is safely stored."""
        return True

    def positions(self) -> dict[str, Any]:
        """For each source, the place after the last record polled, as plain data."""
        return {}

    def commit(self) -> None:
        """Tell outside observers that the current positions are in a checkpoint."""

    def obstacle(self) -> str | None:
        """Why records cannot flow at the moment."""
        return None

    def lag(self) -> dict[tuple[str, int], int]:
        return {}

    def close(self) -> None:
        pass
