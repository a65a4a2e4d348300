"""What the typed values of Avro and Protobuf become in JSON."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXACT_FLOATS = 2.0**53
"""From here on, a float cannot tell one whole number from the next."""


def decimal(unscaled: bytes, scale: int) -> int | float:
    """From a big-endian integer. A whole number stays exact, since it may be an id.

    >>> decimal((13409).to_bytes(2), 2), decimal(b"\\xff", 0)
    (134.09, -1)
    """
    digits = int.from_bytes(unscaled, signed=True)
    number = float(f"{digits}e{-scale}")  # A power of ten could take minutes for a wild scale.
    if scale > 0 and abs(number) >= _EXACT_FLOATS and not digits % 10**scale:
        return int(digits // 10**scale)
    return number if scale else digits


def instant(count: int, per_second: int) -> datetime | int:
    """Beyond the years 1 to 9999, as where the largest number stands for "never", it stays a count."""
    try:
        return _EPOCH + timedelta(0, 0, count * 1_000_000 // per_second)
    except OverflowError:
        return count


def text_of_bytes(value: bytes | bytearray) -> str:
    """Binary as text: UTF-8 where it is valid, as older writers store strings, and otherwise hex."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()
