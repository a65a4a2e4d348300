"""Who has which case open, so that two reviewers are not handed the same one. It is kept in memory."""

import threading
import time
from collections.abc import Callable

from streamcost.desk.cases import DeskCase

CLAIM_SECONDS = 180.0
"""An open page renews its claim well within this, even from a tab in the background."""
SKIP_SECONDS = 3_600.0


class Claims:
    """Gives each reviewer at most one case at a time, and remembers those that they have skipped."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.RLock()
        self._held: dict[str, tuple[int, float]] = {}
        """Each reviewer's case, by its place, and until when."""
        self._skipped: dict[tuple[str, int], float] = {}

    def holders(self, but: str) -> dict[int, str]:
        """The other reviewers, by the place of the case that each has."""
        with self._lock:
            now = self._clock()
            self._held = {name: held for name, held in self._held.items() if held[1] > now}
            return {place: name for name, (place, _) in self._held.items() if name != but}

    def claim(self, reviewer: str, place: int) -> str | None:
        """Claim a case, or keep it. If another reviewer has it, returns that one's name instead."""
        with self._lock:
            if (holder := self.holders(but=reviewer).get(place)) is None:
                self._held[reviewer] = place, self._clock() + CLAIM_SECONDS
            return holder

    def release(self, reviewer: str) -> None:
        with self._lock:
            self._held.pop(reviewer, None)

    def skip(self, reviewer: str, place: int) -> None:
        with self._lock:
            self._skipped[reviewer, place] = self._clock() + SKIP_SECONDS

    def hand_out(
        self, reviewer: str, first_without: Callable[[set[int]], DeskCase | None]
    ) -> DeskCase | None:
        """Claim the first case that nobody else has, and that this reviewer has not skipped."""
        with self._lock:
            now = self._clock()
            self._skipped = {skip: until for skip, until in self._skipped.items() if until > now}
            skipped = {place for name, place in self._skipped if name == reviewer}
            self.release(reviewer)
            if case := first_without(skipped | self.holders(but=reviewer).keys()):
                self.claim(reviewer, case.place)
            return case
