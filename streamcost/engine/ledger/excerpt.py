"""An excerpt of one ledger: its daily totals over a period, by month and by segment.

The excerpts of a group's workers add up. All rows are measured against the same fixed action, so they do too.
"""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.config.classes import class_key
from streamcost.config.settings import PASS
from streamcost.engine.ledger import terms
from streamcost.engine.ledger.books import Books
from streamcost.engine.ledger.confusions import prices
from streamcost.engine.ledger.days import NO_DAY, DayStore, Segment, TermSums, months_of, summed
from streamcost.engine.ledger.money import Obstacle, money_of
from streamcost.events.features import Floats, Indices

COUNTS, SPENT, REFERENCE, OUTCOMES, ELSEWHERE = slice(0, 5), 5, 6, slice(7, 11), slice(11, 15)
ERRORS = {
    name: slice(15 + place * terms.WIDTH, 15 + (place + 1) * terms.WIDTH)
    for place, name in enumerate(("saved", "spent", "false_positives", "negatives"))
}
COLUMNS = ERRORS["negatives"].stop
"""The columns of an excerpt's rows, which are as in terms.py. Part of the format of a group's log."""
ALL_DAYS = range(NO_DAY, 2**31)


class LedgerQuery(msgspec.Struct, tag=True):
    """A request for an excerpt of the ledger."""

    first_day: int = ALL_DAYS.start
    end_day: int = ALL_DAYS.stop
    fields: list[str] = []
    fixed: dict[int, str] | None = None
    """The action to measure each tag against, or under 0 the only one. Without it, there are no rows."""
    most_bytes: int | None = None
    """The smallest segments are left out as far as it takes to stay below this."""


class Booked(NamedTuple):
    """The size of a ledger, or of a part of one."""

    costed: float
    spent: float


class Excerpt(msgspec.Struct):
    """One ledger's answer to a `LedgerQuery`."""

    ledger: str
    """Its name in its group."""
    ledgers: dict[str, Booked]
    """The size of every ledger that this engine knows of, by name."""
    is_backtest: bool
    obstacle: Obstacle | None
    sees_misses: bool
    late_share: float
    dated: Booked = Booked(0.0, 0.0)
    """How much of it is in the daily totals, of any day."""
    first_day: int | None = None
    fixed_costs: dict[int, dict[str, float]] = {}
    """By tag, the cost of taking each action on all of the period's events."""
    months: list[int] = []
    segments: list[int] = []
    names: list[Segment] = []
    """The segments that this engine can name. It may have booked events that another has named."""
    packed_rows: bytes = b""

    def rows(self) -> Floats:
        """A row for each month, and then one for each segment."""
        return np.frombuffer(self.packed_rows and zlib.decompress(self.packed_rows), "<f8").reshape(
            -1, COLUMNS
        )


class ExcerptMaker:
    """Makes excerpts of one set of books. `late_share` of all reports come too late to be booked."""

    def __init__(self, config: Config, books: Books, number: int, late_share: float) -> None:
        self._config, self._books, self._number, self._late_share = config, books, number, late_share
        self._late = late_share / (1 - late_share)

    def blank(self, name: str, ledgers: Mapping[str, Books], *, is_backtest: bool) -> Excerpt:
        """What can be said without daily totals."""
        money = money_of(self._config, self._books, self._late_share)
        is_unmeasured = self._config.blocks and not money.estimated_saved
        return Excerpt(
            name,
            {name: _size_of(books) for name, books in ledgers.items()},
            is_backtest,
            money.obstacle or ("nothing_let_through" if is_unmeasured else None),
            money.ours.sees_misses,
            self._late_share,
        )

    def filled(self, excerpt: Excerpt, store: DayStore, query: LedgerQuery) -> Excerpt:
        keys, amounts = store.by_day(self._number)
        days, booked = keys[:, 0], amounts[keys[:, 1] == terms.BOOKED].sum(axis=0)
        excerpt.dated = Booked(float(booked[3:].sum()), float(booked[0]))
        excerpt.first_day = min(days[(keys[:, 1] == terms.DECIDED) & (days != NO_DAY)].tolist(), default=None)
        within = (query.first_day <= days) & (days < query.end_day)
        by_month = summed(
            [TermSums(np.column_stack([months_of(days), keys[:, 1:]])[within], amounts[within])]
        )
        if query.fixed is None:
            excerpt.fixed_costs = self._fixed_costs(
                summed([TermSums(by_month.keys * (0, 1, 1), by_month.amounts)])
            )
            return excerpt

        months, month_rows = self._rows(by_month, query.fixed)
        period = range(query.first_day, query.end_day if query.fields else query.first_day)
        segments, rows = self._rows(store.by_segment(self._number, period), query.fixed)
        names = {each.key: each for each in store.segments()}
        sizes = rows[:, 0] + abs(rows[:, OUTCOMES]).sum(axis=1)
        order = [
            row
            for row in np.argsort(-sizes, kind="stable").tolist()
            if segments[row] not in names or names[segments[row]].field in query.fields
        ]
        while True:
            excerpt.months, excerpt.segments = months.tolist(), segments[order].tolist()
            excerpt.names = [names[key] for key in excerpt.segments if key in names]
            excerpt.packed_rows = zlib.compress(np.vstack([month_rows, rows[order]]).astype("<f8").tobytes())
            if not (order and query.most_bytes and len(msgspec.msgpack.encode(excerpt)) > query.most_bytes):
                return excerpt
            order = order[: len(order) * 3 // 4]

    def _fixed_costs(self, cells: TermSums) -> dict[int, dict[str, float]]:
        config, (_, term, part) = self._config, cells.keys.T
        actions = config.action_names
        if config.classes:
            table = config.classes.costs
            actions = list(table.actions if table else set(self._books.confusions.names.values()) - {PASS})
        costs = {}
        for tag in set(part[term == terms.BOOKED].tolist()):
            own = TermSums(*(column[part == tag] for column in cells)) if config.tags else cells
            costs[tag] = {action: float(self._reference(own, {tag: action}).sum()) for action in actions}
        return costs

    def _reference(self, cells: TermSums, fixed: Mapping[int, str]) -> Floats:
        """What each cell adds to the cost of the fixed actions."""
        (_, term, part), amounts, costs = cells.keys.T, cells.amounts, np.zeros(len(cells.keys))
        if self._config.classes:
            tables, classes = np.divmod(part, 1 << terms.CLASS_BITS)
            for digest in np.unique(tables[term == terms.STAKES]).tolist():
                own, action = (term == terms.STAKES) & (tables == digest), class_key(fixed.get(0, PASS))
                table = self._books.confusions.table_of(digest)
                costs[own] = amounts[own, 0] * prices(table, classes[own].tolist(), [action])[:, 0]
            return costs
        acts = np.isin(part, [tag for tag, action in fixed.items() if action != PASS])
        costs += np.where(acts, amounts[:, 2], amounts[:, 1]) * self._weights(term)
        own = (term == terms.SURCHARGES) & (part == self._books.ledger.actions.find(fixed.get(0, PASS)))
        costs[own] = amounts[own, :2] @ (1, self._late)
        return costs

    def _rows(self, cells: TermSums, fixed: Mapping[int, str]) -> tuple[Indices, Floats]:
        """The distinct months or segments of the cells, and a row for each."""
        (group, term, part), amounts = cells.keys.T, cells.amounts
        groups, places = np.unique(group, return_inverse=True)
        rows, booked = np.zeros((len(groups), COLUMNS)), amounts * self._weights(term)[:, None]
        np.add.at(rows[:, SPENT], places, booked[:, 0])
        np.add.at(rows[:, REFERENCE], places, self._reference(cells, fixed))
        np.add.at(rows[:, OUTCOMES], places, booked[:, 3:])
        for columns, own in ((COUNTS, term == terms.DECIDED), (ELSEWHERE, term == terms.ELSEWHERE)):
            np.add.at(rows[:, columns], places[own], amounts[own, : columns.stop - columns.start])
        acts = np.isin(part, [tag for tag, action in fixed.items() if action != PASS])
        measures = np.where(acts, terms.OVER_LEADING, terms.OVER_PASSING), terms.SPENT
        # The late reports vary by chance, and so does the measure of their share.
        factors = np.append(np.ones(terms.WIDTH - 1), 2 * self._late)
        for columns, measure in zip(
            ERRORS.values(), (*measures, terms.FALSE_POSITIVES, terms.NEGATIVES), strict=True
        ):
            np.add.at(rows[:, columns], places[term == measure], amounts[term == measure] * factors)
        return groups, rows

    def _weights(self, term: Indices) -> Floats:
        return np.asarray((term == terms.BOOKED) + self._late * (term == terms.REPORTED))


def _size_of(books: Books) -> Booked:
    ledgers = [each.ledger.live for each in (books, *books.tags.values())]
    classes = books.confusions.figures(books.confusions.latest_table)
    costed = sum(float(totals.counts[0].sum()) for totals in ledgers) + classes.events
    return Booked(float(costed), float(sum(totals.spent[0] for totals in ledgers) + classes.spent))
