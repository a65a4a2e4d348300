"""Keeps amounts in different currencies from being added up at face value."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from streamcost.config import Config
from streamcost.config.currencies import currency_named, may_be_same
from streamcost.config.expression import Expression
from streamcost.config.lineage import Lineage
from streamcost.config.numbers import currency_of
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.errors import ConfigError
from streamcost.events.operands import Rows
from streamcost.events.parse import BadRecord, Faults

CURRENCY_PART = ".currency"
"""As `amount.currency`, the config can name the currency that is written in the field `amount`."""
MIXED_SHARE = 0.1
"""With this share in other currencies, a column holds several. Fewer are strays."""
_NAMES_A_CONVERSION = re.compile(r"curr|ccy|währung|devise|moneda|exchange|(?<![a-z])(?:fx|rates?)(?![a-z])")


def currency_parts(config: Config) -> dict[str, str]:
    """Each name such as `amount.currency` that the config uses, with the field that it is a part of."""
    formulas = [*_cost_formulas(config), *config.fields.values(), *config.expressions().values()]
    names = {name for formula in (*formulas, config.event.where) if formula for name in formula.fields}
    return {name: name.removesuffix(CURRENCY_PART) for name in sorted(names) if name.endswith(CURRENCY_PART)}


def unconverted_fields(config: Config) -> frozenset[str]:
    """The fields that go into a cost whose formula takes no account of currencies."""
    lineage, where, tables = Lineage(config), config.event.where, config.costs.tables
    if where and any(map(_NAMES_A_CONVERSION.search, where.fields)):
        return frozenset()
    fields = set(DEFAULT_COST_FIELDS)
    for formula in _cost_formulas(config):
        inputs = lineage.with_inputs(formula.fields)
        used = formula.tables.union(
            *(lineage.formulas[name].tables for name in inputs & lineage.formulas.keys())
        )
        has_rates = any(currency_named(key) for table in used for key in tables[table])
        if not has_rates and not any(map(_NAMES_A_CONVERSION.search, inputs | used)):
            fields |= inputs
    return frozenset(fields)


def usual_currency(field: str, counts: Counter[str]) -> str:
    """The currency of a cost's field, from a sample's counts. Raises ConfigError if it holds several."""
    [(usual, _)] = counts.most_common(1)
    strays = sum(count for currency, count in counts.items() if not may_be_same(currency, usual))
    if strays >= min(2, counts[usual]) and strays >= MIXED_SHARE * counts.total():
        currencies = [currency for currency, _ in counts.most_common()]
        raise ConfigError(
            f"the cost field {field!r} holds several currencies: {', '.join(currencies)}; "
            f"{how_to_convert(field, currencies)}"
        )
    return usual


def how_to_convert(field: str, currencies: Iterable[str]) -> str:
    rates = ", ".join(f'"{currency}" = {"..." if n else 1}' for n, currency in enumerate(currencies))
    name, part = (n if re.fullmatch(r"[\w.]+", n) else f"`{n}`" for n in (field, field + CURRENCY_PART))
    return f"give their rates in the table [costs.tables.rate], as {rates}, and write {name} * rate[{part}]"


def foreign_amounts(rows: Rows, currencies: Mapping[str, str]) -> Faults:
    """A fault for each row in which one of these fields is written in another currency than its own."""
    faults = Faults()
    for field, usual in currencies.items():
        for row, value in enumerate(rows.column(field)):
            if (currency := currency_of(value)) and not may_be_same(currency, usual):
                detail = f"the cost field {field!r} holds {value!r} among amounts in {usual}"
                faults[row] = BadRecord("bad_cost", f"{detail}; {how_to_convert(field, [usual, currency])}")
    return faults


def _cost_formulas(config: Config) -> list[Expression]:
    of_actions = (
        cost for action in config.actions.values() for cost in (action.if_positive, action.if_negative)
    )
    of_tags = (cost for tag in config.tags.values() for cost in tag.stated().values())
    scale = [config.classes.scale] if config.classes and config.classes.scale else []
    return [*config.costs.stated().values(), *of_actions, *of_tags, *scale]
