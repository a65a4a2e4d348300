"""Reads Kafka Connect's decimals in base64, where no schema says what they are."""

import base64
import math
import re
from contextlib import suppress

import numpy as np

from streamcost.events.scalars import read_amount

_LONGEST_DECIMAL = 64
"""The longest decimal, in characters of base64. The widest of a database takes about 40."""
_NOT_BASE64 = re.compile(r"[0-9]+|Infinity|null|NULL|None")
"""Strings that are valid base64, but not meant so: "1250" would be -2,658,700."""


def is_base64_decimal(value: object) -> bool:
    return not math.isnan(unscaled_decimal(value))


def how_to_decode(name: str) -> str:
    return f"if it is a Kafka Connect decimal with 2 places, read it in [fields] as decimal({name}, 2)"


def unscaled_decimal(value: object) -> float:
    """Decode the digits of a Kafka Connect decimal, a big-endian integer in base64. NaN if it is none."""
    if isinstance(value, str) and 0 < len(value) <= _LONGEST_DECIMAL:
        with suppress(ValueError):
            return float(int.from_bytes(base64.b64decode(value, validate=True), signed=True))
    return math.nan


def connect_decimal(value: object, scale: float, mark: str | None) -> float:
    """A decimal in any of Debezium's modes: base64 without its point, a number, or a string of digits."""
    if isinstance(value, str) and _NOT_BASE64.fullmatch(value):
        return read_amount(value, mark)
    unscaled = unscaled_decimal(value)
    return read_amount(value, mark) if math.isnan(unscaled) else float(unscaled / np.float64(10) ** scale)
