"""Parses strings as numbers, missing values and labels."""

import math
import re
import reprlib
from collections.abc import Iterable, Sequence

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
"""The most characters that a string may have to be tried as a number."""

_USUAL_LABELS = {1: (1.0, "yes", "y", "t"), 0: (0.0, -1.0, "no", "n", "f")}
ANY_OTHER = "*"
LIST_MARKS = re.compile(r"""[][{}"',;|]""")
"""What stands between the items of a list that is written as a string."""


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
    >>> topics = LabelWords(positive=["acq"], negative="*")
    >>> [topics.read(value) for value in ("earn", ["earn", "acq"], "earn|acq", [], None)]
    [0, 1, 1, 0, None]
    >>> [LabelWords((), (), unlabelled=["pending", -1]).read(value) for value in ("Pending", -1, 0)]
    [None, None, 0]
    """

    def __init__(
        self,
        positive: Iterable[str | int],
        negative: Iterable[str | int],
        unlabelled: Iterable[str | int] = (),
    ) -> None:
        positive, self._rest_is_negative = list(positive), negative == ANY_OTHER
        negative = () if self._rest_is_negative else negative
        self._reads_lists = bool(positive) or self._rest_is_negative
        own = {_key(word): label for label, words in ((1, positive), (0, negative)) for word in words}
        self._labels: dict[object, int | None] = {}
        for label, usual in _USUAL_LABELS.items():
            # With positive = [2] or negative = [1], a 1 no longer means what it usually does.
            recoded = any(
                (key in usual) != (meaning == label)
                for key, meaning in own.items()
                if key in usual or isinstance(key, float)
            )
            # Among many classes, "1" or "y" is just another one.
            if not recoded and not (self._rest_is_negative and positive):
                self._labels |= dict.fromkeys(usual, label)
        self._labels.update(own.items())
        self._unlabelled = frozenset(map(_key, unlabelled))
        self._labels |= dict.fromkeys(self._unlabelled)

    def is_unlabelled(self, value: object) -> bool:
        """Whether the value is one of the words that mean "not known"."""
        return isinstance(value, str | int | float) and _key(value) in self._unlabelled

    def read(self, value: object) -> int | None:
        """The label that a value stands for: 1, 0, or None for a blank or an unlabelled one."""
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
            if self._reads_lists and len(items := LIST_MARKS.split(value)) > 1:
                return self._read_list(items, value)
        if isinstance(value, list) and self._reads_lists:
            return self._read_list(value, value)
        if self._rest_is_negative:
            return 0
        raise _unknown_label(value)

    def _read_list(self, items: Sequence[object], whole: object) -> int | None:
        """The label of a list, which one positive item makes positive."""
        if not all(isinstance(item, str | int | float | None) for item in items):
            raise ValueError("a label that is a list has to hold strings or numbers")
        keys = {_key(word) for item in items if (word := str(item).strip())}
        if keys and keys <= self._unlabelled:
            return None
        labels = set(map(self._labels.get, keys - self._unlabelled))
        if 1 in labels:
            return 1
        if self._rest_is_negative or labels == {0}:
            return 0
        raise _unknown_label(whole)


def _unknown_label(value: object) -> ValueError:
    return ValueError(
        f"{reprlib.repr(value)} is not a known label; name it in event.positive or event.negative, "
        "or in event.unlabelled"
    )


def _key(word: str | float) -> str | float:
    number = read_number(str(word))
    return str(word).strip().casefold() if number is None or math.isnan(number) else number
