"""Parses strings as numbers, missing values and labels."""

import math
import re
import reprlib
from collections.abc import Iterable

_MISSING = frozenset(
    {"", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n", "undefined"}
    | {"#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"}
)
# NA is also Namibia, and None a kind of insurance: a field declared as a category keeps these.
_USUALLY_MISSING = frozenset({"na", "none", "-", "--", "–", "—", "?", "."})
_INFINITE = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity"))
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(_MISSING | _USUALLY_MISSING | _INFINITE, math.nan)

_NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?")
_LONGEST_NUMBER = 400
"""In characters. A longer string is not tried as a number."""

_USUAL_LABELS = {1: (1.0, "yes", "y", "t"), 0: (0.0, -1.0, "no", "n", "f")}


def read_number(text: str) -> float | None:
    """A finite number, NaN for a missing one, or None for a string that is a category.

    >>> read_number("12.50"), read_number("TRUE"), read_number("N/A"), read_number("FR")
    (12.5, 1.0, nan, None)
    """
    if len(text) > _LONGEST_NUMBER:
        return None
    word = text.strip().lower()
    if _NUMBER.fullmatch(word):
        number = float(word)
        return number if math.isfinite(number) else math.nan
    return _WORDS.get(word)


def is_missing(text: str) -> bool:
    """Whether the string says "no value" even where a word is expected."""
    return text.strip().lower() in _MISSING


class LabelWords:
    """A mapping from label values to 0 and 1: the usual spellings, and those that the config adds.

    >>> words = LabelWords(positive=["Urgent"], negative=["Low"])
    >>> [words.read(value) for value in ("urgent", "Low", True, "-1", "")]
    [1, 0, 1, 0, None]
    """

    def __init__(self, positive: Iterable[str | int], negative: Iterable[str | int]) -> None:
        own = {_key(word): label for label, words in ((1, positive), (0, negative)) for word in words}
        self._labels: dict[object, int] = {}
        for label, usual in _USUAL_LABELS.items():
            # With positive = [2] or negative = [1], a 1 no longer means what it usually does.
            recoded = any(
                (key in usual) != (meaning == label)
                for key, meaning in own.items()
                if key in usual or isinstance(key, float)
            )
            if not recoded:
                self._labels |= dict.fromkeys(usual, label)
        self._labels.update(own.items())

    def read(self, value: object) -> int | None:
        """1, 0, or None for a blank."""
        if value is None:
            return None
        try:
            return self._labels[value]
        except (KeyError, TypeError):
            pass
        if isinstance(value, float) and math.isnan(value):
            return None
        if isinstance(value, str):
            if (key := _key(value)) in self._labels:
                return self._labels[key]
            if key == "na" or is_missing(value):
                return None
        raise ValueError(
            f"{reprlib.repr(value)} is not a known label; name it in event.positive or event.negative"
        )


def _key(word: str | int) -> str | float:
    number = read_number(str(word))
    return str(word).strip().casefold() if number is None or math.isnan(number) else number
