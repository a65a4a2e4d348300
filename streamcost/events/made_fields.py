"""Adds columns to a block: those of `[fields]`, a time that is joined, and an amount's currency."""

import math
from collections.abc import Sequence

import numpy as np

from streamcost.config import Config
from streamcost.config.expression import Expression
from streamcost.config.lineage import Lineage
from streamcost.config.names import canonical
from streamcost.config.numbers import currency_of
from streamcost.config.syntax import Choice, Field, gives_text
from streamcost.events.blocks import Block
from streamcost.events.cost_currencies import currency_parts
from streamcost.events.evaluate import Evaluator
from streamcost.events.joined_times import in_calendar_order, joined_time
from streamcost.events.layout import ABSENT, Layouts
from streamcost.events.operands import Rows
from streamcost.events.records import DESK
from streamcost.events.table import Column


class MadeFields:
    """Computes the columns of `[fields]` and the joined times for a block.

    A record gets a field only if it has something to make it from, so that a bare label stays bare.
    """

    def __init__(self, config: Config, layouts: Layouts) -> None:
        self._layouts, self._evaluator = layouts, Evaluator(config)
        self._time_format = config.event.time_format
        spellings = {canonical(name): name for name in config.fields}
        self._formulas = {spellings[n]: config.fields[spellings[n]] for n in Lineage(config).in_order()}
        self._currency_parts = currency_parts(config)
        self._joined_times = {
            timed.time_name: timed.time_fields if self._time_format else in_calendar_order(timed.time_fields)
            for timed in (config.event, *config.labels.sources)
            if len(timed.time_fields) > 1
        }

    def __bool__(self) -> bool:
        return bool(self._formulas or self._joined_times or self._currency_parts)

    def added_to(self, block: Block) -> Block:
        if not block.layout.names:
            return block
        for name, amount in self._currency_parts.items():
            if (place := block.layout.find(amount)) != ABSENT and block.layout.find(name) == ABSENT:
                block = self._with_column(block, name, list(map(currency_of, block.values(place))))
        for name, formula in self._formulas.items():
            if block.layout.source is DESK and canonical(name) in (DESK.id, DESK.label):
                continue  # The desk writes these as they are after [fields].
            if not formula.fields or any(field in block.layout.places for field in formula.fields):
                block = self._with_column(block, name, self._column(block, name, formula))
        for name, fields in self._joined_times.items():
            places = [block.layout.find(field) for field in fields]
            if places[0] != ABSENT:
                rows = zip(*map(block.values, places), strict=True)
                block = self._with_column(block, name, [joined_time(row, self._time_format) for row in rows])
        return block

    def _column(self, block: Block, name: str, formula: Expression) -> Column:
        if isinstance(formula.root, Field):
            return _renamed(block, block.layout.places[formula.root.name], block.layout.find(name))
        if isinstance(formula.root, Choice) or gives_text(formula.root):
            return self._evaluator.values(formula, Rows.of_blocks([block]))
        numbers, _ = self._evaluator.numbers(formula, Rows.of_blocks([block]))
        if np.isfinite(numbers).all():
            return numbers
        return [number if math.isfinite(number) else None for number in numbers.tolist()]

    def _with_column(self, block: Block, name: str, column: Column) -> Block:
        """The block with this column added, in place of any field of the same name."""
        layout, columns = block.layout, list(block.columns)
        if (place := layout.find(name)) != ABSENT:
            columns[place] = column
            return Block(layout, columns, block.rows)
        return Block(self._layouts.extended(layout, [name]), [*columns, column], block.rows)


def _renamed(block: Block, old: int, new: int) -> Column:
    """The column of a renamed field.

    A null does not replace what the record has under the new name, such as the id from POST /events.
    """
    if new == ABSENT:
        return block.columns[old]
    values: Sequence[object] = block.values(old)
    return [own if value is None else value for value, own in zip(values, block.values(new), strict=True)]
