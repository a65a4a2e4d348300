"""Assignments: which partitions an engine serves. A daemon has the whole stream, and a worker a part."""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from streamcost.config import Config
from streamcost.engine.decide.budgets import Budgets
from streamcost.engine.labels.join import Join
from streamcost.engine.labels.waiting import WaitingStore
from streamcost.engine.ledger.books import OWN, Books
from streamcost.engine.partition import WHOLE_STREAM, Partition
from streamcost.model.saved import Snapshot

EngineKind = Literal["daemon", "backtest", "worker"]
"""What runs an engine. A backtest's input also has the labels of blocked events. Part of the state format."""


class Assignment(Protocol):
    """The partitions that an engine serves."""

    @property
    def kind(self) -> EngineKind: ...

    @property
    def partitions(self) -> Mapping[int, Partition]: ...

    @property
    def budgets(self) -> Budgets:
        """The budgets that the partitions share."""

    @property
    def reread(self) -> int:
        """How many records have been read again, to rebuild partitions that came from another worker."""

    def joins(self) -> Sequence[Join]:
        """The joins of all waiting events on this disk, whether their partitions are served or not."""

    def reported(self, own: Books) -> Mapping[str, Books]:
        """The books that the metrics show, by name. Summed over a group's workers, each counts once."""

    def known_ledgers(self, own: Books) -> tuple[str, Mapping[str, Books]]:
        """The name of its own ledger, and the latest that it knows of every ledger, by name."""

    def configure(self, config: Config) -> None:
        """Take on other costs and budgets."""

    def snapshot(self) -> Snapshot:
        """The assignment's entries in the engine's snapshot."""


class WholeStream:
    """The assignment of a single daemon, a replay or a Stream: everything, as one partition."""

    reread = 0

    def __init__(
        self, config: Config, store: WaitingStore, saved: Snapshot | None, kind: EngineKind = "daemon"
    ) -> None:
        self.kind, self.budgets = kind, Budgets(config)
        self._partition = Partition(WHOLE_STREAM, config, Join(config, store), self.budgets)
        self.partitions = {WHOLE_STREAM: self._partition}
        if saved:
            self.budgets.restore(saved["budgets"])
            self._partition.restore(saved["join"])

    def joins(self) -> list[Join]:
        return [self._partition.join]

    def reported(self, own: Books) -> Mapping[str, Books]:
        return {OWN: own}

    def known_ledgers(self, own: Books) -> tuple[str, Mapping[str, Books]]:
        return OWN, {OWN: own}

    def configure(self, config: Config) -> None:
        self.budgets = Budgets(config)
        self._partition.configure(config, self.budgets)

    def snapshot(self) -> Snapshot:
        return {"join": self._partition.snapshot()}
