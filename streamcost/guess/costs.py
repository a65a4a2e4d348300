"""Writes the placeholders in [costs], from the amount if there is one."""

from collections import Counter
from collections.abc import Sequence

from streamcost.config.names import canonical
from streamcost.guess.amounts import AmountGuess, typical_size
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.toml_text import TomlSection, in_formula, listed, toml

_CENTS_PER_UNIT = 100
# A placeholder: looking into an alert costs this part of the typical amount. The comment says "a fifth".
_ALERTS_PER_AMOUNT = 5
# A larger cost is written with an exponent, well before it could overflow TOML's integers.
_MAX_WHOLE_COST = 1e15


class CostsGuess:
    """The placeholders in `section`, with what they need in [fields]."""

    def __init__(
        self,
        columns: Sequence[ColumnProfile],
        amount: AmountGuess | None,
        labels: Sequence[int | None],
        warnings: list[str],
    ) -> None:
        self.section = TomlSection("[costs]")
        self.amount_field = amount.column.name if amount else None
        """The field that holds the amount in one currency."""
        self.conversion: str | None = None
        """The formula that makes that field, if the amounts are in several currencies."""
        self._warnings = warnings
        if has_own_costs(columns):
            self.section.lines.append("# Each event carries its own, in cost_fn and cost_fp.")
            return
        self.section.lines.append("# The savings are only as true as these. Put in your own.")
        if amount is None:
            self._by_classes(Counter(labels))
        else:
            self._by_amount(amount, labels, {canonical(column.name) for column in columns})

    def _by_classes(self, classes: Counter[int | None]) -> None:
        miss = balancing_cost(classes[0], classes[1])
        self.section.set("false_negative", miss, "guess: a miss, so that both classes weigh the same")
        self.section.set("false_positive", 1, "guess: a false alarm")

    def _by_amount(self, amount: AmountGuess, labels: Sequence[int | None], names: set[str]) -> None:
        column, rates, numbers = amount.column, amount.rates(), amount.column.numbers
        if amount.rivals or amount.is_aside:
            self._warnings.append(
                f"{toml(column.name)} was taken for the money that a miss loses; check costs.false_negative"
                + (f". Other candidates: {listed(amount.rivals)}" if amount.rivals else "")
            )
        formula = in_formula(column.name)
        if amount.currency:
            home = next(iter(rates))
            is_free = home.isascii() and home.isalpha() and home.lower() not in names
            self.conversion = f"{formula} * rate[{in_formula(amount.currency.name)}]"
            formula = self.amount_field = home.lower() if is_free else "amount_in_one_currency"
            numbers = [n * rates.get(code, 0) for n, code in zip(numbers, amount.currency.texts, strict=True)]
            self._warnings.append(
                f"{toml(amount.currency.name)} holds several currencies, and their rates in {home} are only "
                "guesses; put the true ones in costs.tables.rate, with any currency that the sample lacks"
            )
        if _has_negative_debits(column, labels):
            self._warnings.append(
                f"{toml(column.name)} is negative for money that goes out, so the costs take its size"
            )
            formula = f"abs({formula})"
        typical = typical_size(numbers)
        if {"cents", "cent", "minor", "pence"}.intersection(column.name_parts):
            formula, typical = f"{formula} / {_CENTS_PER_UNIT}", typical / _CENTS_PER_UNIT
        alert_cost = _round(typical / _ALERTS_PER_AMOUNT)
        self.section.set(
            "false_negative", formula, f"guess: a miss loses the amount, typically {typical:,.2f}"
        )
        self.section.set("false_positive", alert_cost, "guess: looking into an alert costs a fifth of that")
        self.section.set("true_positive", alert_cost, "guess: the same when the alert is right")
        if rates:
            self.section.set("tables.rate", rates, "guess: as if typical amounts were worth the same")


def balancing_cost(negatives: int, positives: int) -> float:
    """The cost of a miss at which both classes weigh the same, where a false alarm costs 1."""
    return _round(negatives / positives if negatives and positives else 1)


def has_own_costs(columns: Sequence[ColumnProfile]) -> bool:
    return {"cost_fn", "cost_fp"} <= {canonical(column.name) for column in columns}


def _has_negative_debits(amount: ColumnProfile, labels: Sequence[int | None]) -> bool:
    """Whether most amounts are negative, or most of those that are to be flagged."""
    flagged = [number for number, label in zip(amount.numbers, labels, strict=False) if label == 1]
    return any(
        sum(number < 0 for number in numbers) > sum(number > 0 for number in numbers)
        for numbers in (amount.finite, flagged)
    )


def _round(number: float) -> float:
    """Round to one significant digit, since it is only a guess."""
    rounded = float(f"{number:.1g}")
    return int(rounded) if 1 <= rounded < _MAX_WHOLE_COST else rounded
