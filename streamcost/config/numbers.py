"""Parses a number as spreadsheets and accountants write it: "1.234,50 €", "($12.00)", "5.00 DR", "12%"."""

import math
import re
import unicodedata
from typing import NamedTuple

from streamcost.config.currencies import ATTACHED_CURRENCY, CURRENCY, currency_named, may_be_same

# No written number is longer. The bound keeps the patterns from running over long text.
_LONGEST_NUMBER = 60
IDENTIFIER = re.compile(
    rf"(?!{ATTACHED_CURRENCY})[A-Za-z][A-Za-z_-]*[0-9]|[0-9]++(?![eE]|{ATTACHED_CURRENCY})[A-Za-z]"
)
"""How most ids begin, and no number does: "card_7", "7f3a"."""
TOTAL = re.compile(
    r"(?:grand |sub-?)?totals?:?|sum(?:me|a)?:?|gesamt\w*:?|totale?:?|totaal:?|合計|合计|итого:?", re.I
)
"""What a spreadsheet calls a row of sums."""
_SIDE = r"(?:D[Rr]|dr|D[Bb]|C[Rr]|cr|(?i:debit|credit))\.?"
_CREDITS = ("C", "c", "H")
_LETTERS_OF_A_NUMBER = re.compile(rf"{CURRENCY}|{_SIDE} ")
"""The letters with which a number can begin."""
_DOTTED = re.compile(r"[0-9]++(?:\.[0-9]++){2,}")
_WRITTEN = re.compile(
    rf"""(?: (?P<first_side>{_SIDE}) \ + (?=.*[.,][0-9]{{2}}) )?           # "CR 1042" is a reference
         (?P<sign>[-+(])?\ ? (?P<before>{CURRENCY})?\ * (?P<inner_sign>[-+(])?\ ?
         (?P<digits>[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?) (?: [.,/]--? | \.? )  # "5,-" has no cents
         (?P<exponent>[eE][-+]?[0-9]+)?
         (?(before) \ ?(?P<scale>[kKmM]|[bB]n?|million|billion)? )
         (?: \ ?(?P<end_sign>[-)]) | (?<=[.,][0-9]{{2}})\+ )?
         (?: \ ?(?P<after>%|{CURRENCY}) )?
         (?: \ *(?P<side>{_SIDE} | \({_SIDE}\))
           | (?<=[.,][0-9]{{2}}) \ ?(?P<letter>[DC] | (?<=,..\ )[SH])      # Soll and Haben
           | \ (?P<word>[^\W\d_]{{1,8}}) )?
         (?P<last_sign>[-)])?""",
    re.VERBOSE,
)
# A spreadsheet's accounting format shows zero as "$ -".
_ACCOUNTING_ZERO = re.compile(rf"({CURRENCY}) *-|- *({CURRENCY})")
# The digits under each decimal mark. The last group has three; in India those before it have two.
_DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?=([{other}'’ ]))(?:(?:\1[0-9]{{3}})+|(?:\1[0-9]{{2}})+\1[0-9]{{3}}))"
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, other in (".,", ",.")
}
_NOT_DIGITS = {".": str.maketrans("", "", ",'’ "), ",": str.maketrans(",", ".", ".'’ ")}
# Dashes and the Japanese triangles as a minus; Arabic and Persian digits and marks; no marks of direction.
_IN_ASCII = str.maketrans(
    "−–‑—▲△٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹٫٬", "------" + "0123456789" * 2 + ".,", "\u200e\u200f\u061c"
)
_POWERS_OF_SCALES = {"k": 3, "m": 6, "b": 9}
_WRITTEN_WITH_A_POINT = frozenset({"$", "US$", "USD", "£", "GBP", "¥", "JPY", "₹", "INR"})


class WrittenNumber(NamedTuple):
    """A number as written in a cell: its possible values, and its unit or currency."""

    values: dict[str, int | float]
    """The value under each decimal mark that fits. A debit is negative."""
    unit: str = ""
    """The currency, "%", or a word such as "kg"."""
    is_currency: bool = False
    side: str = ""
    """"debit" or "credit", where it is marked as one."""

    @property
    def has_known_unit(self) -> bool:
        return self.is_currency or self.unit == "%"


def read_written(text: str, decimal: str | None) -> tuple[float, bool] | None:
    """The value of a string that has no column to be compared with, and whether it is surely a number.

    `decimal` is input.decimal. The result is None if the string is no number, or could be either of two.

    >>> [read_written(text, None) for text in ("$1,234", "12,5 %", "36 months", "1,234", "192.168.100.200")]
    [(1234.0, True), (0.125, True), (36.0, False), None, None]
    """
    if text[:1].isalpha() and not _LETTERS_OF_A_NUMBER.match(text):  # The quick way out, for most categories.
        return None
    if decimal is None and _DOTTED.fullmatch(text):  # And for addresses, which are many.
        return None
    if (number := parse_number(text)) is None:
        return None
    values, unit = number.values, number.unit
    if decimal is None:
        if not unit and "," not in text and text.count(".") > 1 and not number.side:
            return None  # An address or a version is likelier.
        has_point = unit in _WRITTEN_WITH_A_POINT or (unit == "%" and "," not in text)
        if len(set(values.values())) > 1 and not has_point:
            return None
    value = values.get(decimal or next(iter(values)))
    return None if value is None else (float(value), not unit or number.has_known_unit)


def currency_of(value: object) -> str | None:
    """The currency that is written in an amount such as "£5"."""
    number = parse_number(value) if isinstance(value, str) else None
    return number.unit if number and number.is_currency else None


def parse_number(text: str) -> WrittenNumber | None:
    """The number's possible values and its unit, or None if it is no number under either decimal mark.

    >>> parse_number("(1.234,50 €)")[:2]
    ({',': -1234.5}, '€')
    >>> parse_number("1,234").values, parse_number("5.00 DR").values
    ({'.': 1234, ',': 1.234}, {'.': -5.0})
    """
    if len(text) > _LONGEST_NUMBER:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_IN_ASCII)
    if (match := _WRITTEN.fullmatch(text := text.strip())) is None:
        zero = _ACCOUNTING_ZERO.fullmatch(text) if "-" in text else None
        return zero and WrittenNumber({".": 0, ",": 0}, currency_named(zero[1] or zero[2]) or "", True)
    signs = "".join(filter(None, match.group("sign", "inner_sign", "end_sign", "last_sign")))
    sides = [side.lstrip("(") for side in match.group("first_side", "side", "letter") if side]
    if signs not in ("", "+", "-", "()") or len(sides) > 1 or (unit := _unit(match)) is None:
        return None
    side = "" if not sides else "credit" if sides[0].startswith(_CREDITS) else "debit"
    is_negative = signs in ("-", "()") or side == "debit"
    power = -2 if unit == "%" else _POWERS_OF_SCALES[match["scale"][0].lower()] if match["scale"] else 0

    values = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(match["digits"]):
            value = _value(match["digits"].translate(_NOT_DIGITS[mark]), match["exponent"], power)
            if math.isfinite(value):
                values[mark] = -value if is_negative else value
    return WrittenNumber(values, unit, unit not in ("", "%", match["word"]), side) if values else None


def _unit(match: re.Match[str]) -> str | None:
    """The unit of a written number, or None if it has two that differ. That of "$5 CAD" is CAD."""
    before, after, word = match.group("before", "after", "word")
    if word:
        return None if before or after else str(word)
    units = [currency_named(unit) or unit for unit in (before, after) if unit]
    if len(units) == 2 and not may_be_same(*units):
        return None
    return str(units[-1]) if units else ""


def _value(digits: str, exponent: str | None, power: int) -> int | float:
    """The digits times a power of ten, without the rounding that multiplying would add."""
    if exponent or power:
        return float(f"{digits}e{int(exponent[1:] if exponent else 0) + power}")
    return int(digits) if digits.isdigit() else float(digits)
