"""Converts any JSON value to a number or to normalised text."""

import math
import re
from collections.abc import Sequence
from typing import Any

from streamcost.config.codes import plain_code
from streamcost.config.numbers import IDENTIFIER, read_written
from streamcost.events.values import is_missing, read_number

_ID_LINES = re.compile(r"(?:[A-Za-z_-]*[0-9][\w-]*\n)*", re.ASCII)


def read_string(text: str, decimal: str | None) -> tuple[float, bool]:
    """A string's number, or NaN; and whether it is a category. "36 months" is both.

    `decimal` is input.decimal.
    """
    if (
        IDENTIFIER.match(text) or "@" in text
    ):  # These are too many to be cached, so they get the quickest way.
        return math.nan, True
    plain = read_number(text)
    if plain is not None and decimal != ",":
        return plain, False
    if written := read_written(text, decimal):
        return written[0], not written[1]
    return (math.nan, True) if plain is None else (plain, False)


def read_amount(value: object, decimal: str | None = None) -> float:
    """The value as a number, parsed if it is a string; NaN if it is none."""
    if isinstance(value, str):
        number, is_category = read_string(value, decimal)
        return math.nan if is_category else number
    try:
        return float(value) if isinstance(value, int | float) else math.nan
    except OverflowError:
        return math.nan


def spelled_out(value: object) -> str:
    """A value as text, the same for 7, 7.0, "7" and "7.0"; empty if it is missing.

    Category keys and numeric event ids are made from it, so it is part of the state format.

    >>> [spelled_out(value) for value in (7, 7.0, " 7", "7.0", "007", True, None, "N/A")]
    ['7', '7', '7', '7', '007', 'true', '', '']
    """
    if isinstance(value, str):
        text = "" if is_missing(value) else value.strip()
        if "." in text or "," in text or "+" in text:  # Most codes are spared the pattern.
            return plain_code(text)
        return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower()


def spelled_id(value: object) -> str:
    """An id as the text that the join uses. Unlike a category, it may be "null". Part of the state format."""
    return plain_code(value.strip()) if isinstance(value, str) else spelled_out(value)


def are_spelled_out(values: Sequence[Any]) -> bool:
    """A quick test that `spelled_out` would change none of them, nor find one missing. It knows only ids.

    >>> are_spelled_out(["c17", "7f3a-9"]), are_spelled_out(["c17", "null"]), are_spelled_out(["c17", 17])
    (True, False, False)
    """
    try:
        lines = "\n".join(values) + "\n"
    except TypeError:
        return False
    return lines.count("\n") == len(values) and _ID_LINES.fullmatch(lines) is not None
