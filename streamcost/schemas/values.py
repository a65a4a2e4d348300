"""What the typed values of Avro and Protobuf become in JSON."""

from datetime import UTC, datetime, timedelta

import numpy as np

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def decimal(unscaled: bytes, scale: int) -> int | float:
    """From a big-endian integer. Without a scale it stays exact, since it may be an id.

    >>> decimal((13409).to_bytes(2), 2), decimal(b"\\xff", 0)
    (134.09, -1)
    """
    digits = int.from_bytes(unscaled, signed=True)
    number = float(f"{digits}e{-scale}")  # A power of ten could take minutes for a wild scale.
    return number if scale else digits


def instant(count: int, per_second: int) -> datetime | int:
    """Beyond the years 1 to 9999, as where the largest number stands for "never", it stays a count."""
    try:
        return _EPOCH + timedelta(0, 0, count * 1_000_000 // per_second)
    except OverflowError:
        return count


def short_float(value: float) -> float:
    """A 32-bit float with the digits that its writer would print.

    >>> short_float(12.34000015258789)
    12.34
    """
    return float(str(np.float32(value)))


def text_of_bytes(value: bytes | bytearray) -> str:
    """Binary as text: UTF-8 where it is valid, as older writers store strings, and otherwise hex."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()
