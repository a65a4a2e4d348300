"""Numbers that are made from other fields: hour and weekday, a large number's last digits, a list's total."""

from collections.abc import Sequence

import numpy as np

from streamcost.events.features import LARGEST, Bag, Floats, Keys, key_of, mixed

HOUR_OF_DAY, DAY_OF_WEEK = key_of("\0hour"), key_of("\0weekday")
"""The keys of the two time features. Part of the state format."""

_TIME_KEYS = np.array([HOUR_OF_DAY, DAY_OF_WEEK], np.uint32)
_HOUR, _DAY, _THURSDAY = 3_600, 86_400, 3
"""Monday is 0, and the epoch began on a Thursday."""
_LARGE, _LEADING_BITS = 2.0**19, 16
"""A float32 keeps 24 bits, which would make 1,000,000,003 equal to 1,000,000,000. So what a large number
has beyond its leading bits is a feature of its own. Part of the state format."""
_REMAINDER = 3
"""Mixed with a field's key to name that feature. Part of the state format."""
_SUMMARIES = (8, 9, 10)
"""Mixed with a field's key to name the sum, least and greatest of its list. Part of the state format."""


def remainder_keys(fields: Keys) -> Keys:
    return mixed(fields, _REMAINDER)


def summary_keys(fields: Keys) -> Keys:
    """The keys of the summaries of each field's numbers, in a row for each."""
    return mixed(fields[:, None], _SUMMARIES)


def list_summaries(events: int, lists: Sequence[tuple[int, int, Sequence[float]]]) -> Bag:
    """The sum, the least and the greatest of each list, which is given with its row and its field's key."""
    rows, fields, numbers = zip(*lists, strict=True)
    table = np.clip([(sum(own), min(own), max(own)) for own in numbers], -LARGEST, LARGEST).astype(np.float32)
    keys = summary_keys(np.array(fields, np.uint32))
    return Bag.of_unsorted(events, np.repeat(rows, len(_SUMMARIES)), keys.ravel(), table.ravel())


def hour_and_weekday(times: Floats) -> tuple[Floats, Floats]:
    """The hour of the day and the day of the week of each time, in UTC."""
    days, seconds = np.divmod(times, _DAY)
    return seconds / _HOUR, (days + _THURSDAY) % 7


def derived_numbers(times: Floats, numbers: Bag) -> Bag:
    """The time features of each record, and the remainders of its large numbers.

    `numbers` still have all their digits. `times` are NaN for records without one.
    """
    (timed,), is_large = (~np.isnan(times)).nonzero(), abs(numbers.values) >= _LARGE
    if not np.count_nonzero(is_large):
        if len(timed) == len(times):
            return Bag.of_table(_TIME_KEYS, np.array(hour_and_weekday(times), np.float32).T)
        if not len(timed):
            return Bag.empty(len(times))
    large = numbers.where(is_large)
    mantissas, exponents = np.frexp(large.values)
    leading = np.ldexp(np.rint(np.ldexp(mantissas, _LEADING_BITS)), exponents - _LEADING_BITS)

    rows = np.concatenate([timed, timed, large.rows])
    keys = np.append(np.repeat(_TIME_KEYS, len(timed)), remainder_keys(large.keys))
    values = np.concatenate([*hour_and_weekday(times[timed]), large.values - leading])
    return Bag.of_unsorted(len(times), rows, keys, values.astype(np.float32))
