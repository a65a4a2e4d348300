"""The group's ledger, which is the sum of its workers' ledgers, past and present.

1. After each checkpoint, a worker publishes a statement of its ledger, under that ledger's name.
2. The statement gives a home: one of the partitions that the worker serves, or else the last that it did.
3. Whoever serves the home reports that ledger in its metrics. So each is reported once, whoever has left.
4. Copies of a state have the same name. The first to publish keeps it, and the others start from zero.
"""

import logging
import math
import uuid
from collections.abc import Collection

import msgspec

from streamcost.engine.ledger.books import OWN, Books
from streamcost.engine.ledger.days import DailyTotals
from streamcost.engine.undo.journal import Journal
from streamcost.group.messages import LedgerStatement
from streamcost.group.snapshots import packed, unpacked
from streamcost.model.saved import Snapshot

log = logging.getLogger(__name__)

_INHERITED = "inherited"
"""The name of the ledger of a single daemon, in every copy of its state. Part of the state format."""


class _State(msgspec.Struct):
    """The saved form of `LedgerStatements`. Part of the state format."""

    name: str
    serial: int = 0
    home: int | None = None
    latest: list[LedgerStatement] = []


class LedgerStatements:
    """One worker's knowledge of the ledgers of its group."""

    def __init__(self, saved: Snapshot | None) -> None:
        is_inherited = saved is not None and saved["kind"] != "worker"
        own = saved.get("group", {}).get("ledgers") if saved else None
        state = msgspec.msgpack.decode(own, type=_State) if own else None
        state = state or _State(_INHERITED if is_inherited else _new_name())
        self._name, self._serial, self._home = state.name, state.serial, state.home
        self.latest = {statement.ledger: statement for statement in state.latest}
        """The latest statement of each ledger, by the ledger's name."""
        self._run, self._began_at = _new_name(), state.serial
        self._made: LedgerStatement | None = None
        self._confirmed: bytes | None = None
        """This worker's books as the group knows them. None until the worker joins, and so adds to them."""

    def begin(self, own: Books) -> None:
        """Note the books with which the worker joins."""
        self._confirmed = packed(own.snapshot())

    def make(self, own: Books, served: Collection[int]) -> LedgerStatement | None:
        """A statement, if there is anything new to say. Publish it once the coming checkpoint is saved."""
        self._home = min(served, default=self._home)
        if self._home is None or self._confirmed is None:
            return None
        books = packed(own.snapshot())
        if self._made and (self._made.books, self._made.home) == (books, self._home):
            return None
        self._serial += 1
        self._made = LedgerStatement(self._name, self._serial, self._run, self._began_at, self._home, books)
        return self._made

    def read(self, statement: LedgerStatement, own: Books, journal: Journal, days: DailyTotals) -> None:
        """Take in a statement from the log."""
        if (known := self.latest.get(statement.ledger)) and not statement.follows(known):
            return
        self.latest[statement.ledger] = statement
        if statement.ledger != self._name:
            return
        if statement.run == self._run:
            self._confirmed = statement.books
            days.set_apart(False)
        elif statement.serial > self._began_at:
            self._give_up_name(own, journal)
            days.drop_earlier()

    def reported(self, own: Books, served: Collection[int]) -> dict[str, Books]:
        """The books that a worker with these partitions has to report, by name."""
        others = {
            name: Books.of(unpacked(statement.books))
            for name, statement in self.latest.items()
            if statement.home in served and name != self._name
        }
        return ({OWN: own} if served else {}) | others

    def known(self, own: Books) -> tuple[str, dict[str, Books]]:
        """This worker's ledger's name, and the books of every ledger."""
        stated = {name: Books.of(unpacked(statement.books)) for name, statement in self.latest.items()}
        return self._name, stated | {self._name: own}

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(
            _State(self._name, self._serial, self._home, list(self.latest.values()))
        )

    def _give_up_name(self, own: Books, journal: Journal) -> None:
        """Start a new ledger, since another copy of this state has gone further.

        That is a worker that runs, or the one that this is a backup of.
        """
        log.info("the group already has the ledger that came with this state; this worker begins another")
        own.subtract(Books.of(unpacked(self._confirmed or packed(own.snapshot()))))
        # An undo would otherwise take the same bookings out of both ledgers.
        lost_until = journal.store.drop(math.inf, 0)
        if self._name != _INHERITED or self._began_at:
            journal.lost_until = max(journal.lost_until, lost_until)
        self._confirmed = self._confirmed and packed(Books().snapshot())
        self._name, self._serial, self._began_at, self._made = _new_name(), 0, 0, None


def _new_name() -> str:
    return uuid.uuid4().hex[:12]
