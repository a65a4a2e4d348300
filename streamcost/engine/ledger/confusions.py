"""The ledger of a stream with classes: how often each class got each action, and what that cost."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamcost.config.classes import MOST_CLASSES, CostTable
from streamcost.engine.labels.scored import Scored, is_flagged, is_positive
from streamcost.engine.ledger.accounts import Account
from streamcost.events.features import Floats, Indices
from streamcost.model.saved import Snapshot

OTHERS, NO_TABLE = 1, 0
"""The key of all classes beyond MOST_CLASSES, and the digest of no table. Part of the state format."""
OTHERS_NAME = "(others)"
_CONFUSIONS_SHOWN = 50
_ROUNDING = 1e-6


@dataclass(frozen=True)
class ClassAccount:
    """The totals of the labelled events of one class. Weights make the counts fractional."""

    events: float
    right: float
    """How many were assigned to it."""
    spent: float


@dataclass(frozen=True)
class Confusion:
    """The labelled events of one class that got one other action."""

    label: str
    action: str
    events: float
    spent: float


@dataclass(frozen=True)
class ClassFigures:
    """What the decisions among classes have cost."""

    events: float
    spent: float
    fixed_action: str | None
    """The action that would have been cheapest to take on every event; None while nothing is booked."""
    fixed_spent: float
    classes: dict[str, ClassAccount]
    """By name, the dearest first."""
    confusions: list[Confusion]
    """The dearest ones, in order."""
    decided: dict[str, int]
    """How many events got each action, labelled or not."""
    names: list[str]
    """Those of all classes and actions, in the order in which they became known."""


class _Cells(NamedTuple):
    """The cells that were decided under one table, as columns."""

    table: CostTable | None
    classes: list[int]
    actions: list[int]
    events: Floats
    stakes: Floats


class Confusions:
    """A sparse confusion matrix. An event is priced by the table of costs under which it was decided."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        """The names of classes and actions, by key."""
        self.tables: dict[int, CostTable] = {}
        """Every table that has been in force, by digest, the present one last."""
        self.decided = Counter[int]()
        self.outcomes = np.zeros((2, 2))
        """The weighted events, by whether they got a further action, and whether the likeliest was wrong."""
        self._cells: dict[tuple[int, int, int], tuple[float, float]] = {}
        """By table, class and action: the weighted count of events, and the sum of their scales."""

    @property
    def latest_table(self) -> CostTable | None:
        return next(reversed(self.tables.values()), None)

    def use(self, table: CostTable) -> None:
        self.tables.pop(table.digest, None)
        self.tables[table.digest] = table
        self.names.update(zip([*table.columns, *table.rows], [*table.actions, *table.classes], strict=True))

    def note_names(self, names: Mapping[int, str]) -> None:
        for key in names:
            if key not in self.names and len(self.names) <= MOST_CLASSES:
                self.names[key] = names[key]

    def count_decisions(self, scored: Scored) -> None:
        self.decided.update(map(self._known, scored["chosen"].tolist()))

    def book(self, scored: Scored, weights: Floats) -> None:
        """Add labelled events. As in the ledger, negative weights take them out again."""
        np.add.at(self.outcomes, (is_flagged(scored).astype(int), is_positive(scored).astype(int)), weights)
        classes, actions = (map(self._known, scored[name].tolist()) for name in ("label", "chosen"))
        cells = zip(scored["table"].tolist(), classes, actions, strict=True)
        for cell, weight, stake in zip(
            cells, weights.tolist(), (weights * scales_of(scored)).tolist(), strict=True
        ):
            self._add(cell, weight, stake)

    def spent_on(self, scored: Scored) -> Floats:
        """What the decision on each labelled event cost, unweighted."""
        spent = np.zeros(len(scored))
        for digest in np.unique(scored["table"]).tolist():
            own = scored.compress(rows := scored["table"] == digest)
            spent[rows] = _paired(self.table_of(digest), own["label"].tolist(), own["chosen"].tolist())
        return spent * scales_of(scored)

    def figures(self, table: CostTable | None) -> ClassFigures:
        """The figures so far. The actions of `table`, or else the classes, are those that could be fixed."""
        offered = list(table.columns) if table else sorted({label for _, label, _ in self._cells} - {OTHERS})
        fixed, by_pair = np.zeros(len(offered)), dict[tuple[int, int], Floats]()
        for cells in self._by_table():
            classes, which = np.unique(cells.classes, return_inverse=True)
            fixed += np.bincount(which, cells.stakes) @ prices(cells.table, classes.tolist(), offered)
            spent = cells.stakes * _paired(cells.table, cells.classes, cells.actions)
            for *pair, events, cost in zip(cells.classes, cells.actions, cells.events, spent, strict=True):
                by_pair[pair[0], pair[1]] = by_pair.get((pair[0], pair[1]), 0) + np.array([events, cost])

        by_class, confusions = dict[int, Floats](), []
        for (label, action), (events, cost) in by_pair.items():
            by_class[label] = by_class.get(label, 0) + np.array([events, events * (label == action), cost])
            if label != action:
                confusions.append(
                    Confusion(self.name_of(label), self.name_of(action), float(events), float(cost))
                )
        accounts = {self.name_of(label): ClassAccount(*sums.tolist()) for label, sums in by_class.items()}
        return ClassFigures(
            events=sum(account.events for account in accounts.values()),
            spent=sum(account.spent for account in accounts.values()),
            fixed_action=self.name_of(offered[fixed.argmin()]) if by_pair and offered else None,
            fixed_spent=float(fixed.min()) if offered else 0.0,
            classes=dict(sorted(accounts.items(), key=lambda item: (-item[1].spent, item[0]))),
            confusions=sorted(confusions, key=lambda c: (-c.spent, c.label, c.action))[:_CONFUSIONS_SHOWN],
            decided={self.name_of(action): count for action, count in self.decided.most_common() if count},
            names=list(self.names.values()),
        )

    def account(self, figures: ClassFigures) -> Account:
        """The figures as an account. A flag is a further action, and a positive a wrong likeliest class."""
        (kept_right, kept_wrong), (handed_right, handed_wrong) = self.outcomes.tolist()
        fixed = figures.fixed_spent
        return Account(figures.spent, fixed, fixed, handed_wrong, handed_right, kept_wrong, kept_right)

    def name_of(self, key: int) -> str:
        return self.names.get(key, OTHERS_NAME)

    def subtract(self, earlier: "Confusions") -> None:
        self.decided.subtract(earlier.decided)
        self.outcomes = self.outcomes - earlier.outcomes
        for cell, (events, stakes) in earlier._cells.items():
            self._add(cell, -events, -stakes)

    def snapshot(self) -> Snapshot:
        return {
            "names": [[key, name] for key, name in self.names.items()],
            "tables": [[[*t.classes], [*t.actions], t.costs] for t in self.tables.values()],
            "decided": np.array(list(self.decided.items()), np.int64).reshape(-1, 2),
            "outcomes": self.outcomes,
            "cells": np.array(list(self._cells), np.int64).reshape(-1, 3),
            "sums": np.array(list(self._cells.values())).reshape(-1, 2),
        }

    def restore(self, state: Snapshot) -> None:
        self.names, self.outcomes = dict(state["names"]), state["outcomes"]
        self.tables = {table.digest: table for table in (CostTable(*saved) for saved in state["tables"])}
        self.decided = Counter(dict(state["decided"].tolist()))
        self._cells = dict(
            zip(map(tuple, state["cells"].tolist()), map(tuple, state["sums"].tolist()), strict=True)
        )

    def _known(self, key: int) -> int:
        return key if key in self.names or len(self.names) <= MOST_CLASSES else OTHERS

    def _add(self, cell: tuple[int, int, int], events: float, stakes: float) -> None:
        earlier_events, earlier_stakes = self._cells.get(cell, (0.0, 0.0))
        self._cells[cell] = earlier_events + events, earlier_stakes + stakes
        if max(map(abs, self._cells[cell])) < _ROUNDING:
            del self._cells[cell]

    def table_of(self, digest: int) -> CostTable | None:
        """The table with this digest. One that only another worker has had is taken for the present one."""
        return None if digest == NO_TABLE else self.tables.get(digest) or self.latest_table

    def _by_table(self) -> Iterator[_Cells]:
        for digest in sorted({digest for digest, _, _ in self._cells}):
            own = sorted((*cell[1:], *sums) for cell, sums in self._cells.items() if cell[0] == digest)
            classes, actions, events, stakes = map(list, zip(*own, strict=True))
            yield _Cells(self.table_of(digest), classes, actions, np.array(events), np.array(stakes))


def scales_of(scored: Scored) -> Floats:
    """Each event's `classes.scale`, which its row has as the cost of a miss."""
    return np.asarray(scored["cost_matrix"][:, 0, 1])


def prices(table: CostTable | None, classes: Sequence[int], actions: Sequence[int]) -> Floats:
    """The costs by class and action, for these keys. Without a table, a wrong class costs 1."""
    if table:
        return table.prices(classes, actions)
    labels: Indices = np.array(classes, np.int64)[:, None]
    return np.asarray((labels != np.array(actions, np.int64)) | (labels == OTHERS), float)


def _paired(table: CostTable | None, classes: Sequence[int], actions: Sequence[int]) -> Floats:
    """The cost of each action on the class beside it."""
    (rows, of_rows), (columns, of_columns) = (
        np.unique(keys, return_inverse=True) for keys in (classes, actions)
    )
    return np.asarray(prices(table, rows.tolist(), columns.tolist())[of_rows, of_columns])
