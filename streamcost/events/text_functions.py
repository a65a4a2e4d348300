"""The expressions' functions of text and lists. Each gives None if a value that it needs is missing."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from streamcost.config.lists import comparable
from streamcost.events.lists import unquoted
from streamcost.events.operands import LACKING
from streamcost.events.scalars import spelled_out
from streamcost.events.values import is_missing

_WORD = re.compile(r"\w")


class Literal(str):
    """A string written in the expression. Unlike a field's, it is never trimmed or taken as missing."""

    __slots__ = ()


def plain(value: object) -> object:
    """A result as a record would hold it."""
    return None if value is LACKING else str(value) if isinstance(value, Literal) else value


def length(value: object) -> int | None:
    """The items of a list, or the characters of anything else."""
    if isinstance(items := unquoted(value), list):
        return len(items)
    text = "" if value == "" else _written(value)
    return None if text is None else len(text)


def lower(value: object) -> str | None:
    return (text := _written(value)) and text.lower()


def concat(*values: object) -> str | None:
    texts = [text for text in map(_written, values) if text is not None]
    return "".join(texts) if len(texts) == len(values) else None


def part(value: object, separator: str, number: int) -> str | None:
    """The piece of a text with this number, counted from 1, or back from -1.

    >>> part("ann@mail.example", "@", 2), part("a.b.c", ".", -1), part("ann", "@", 2)
    ('mail.example', 'c', None)
    """
    parts = (_written(value) or "").split(separator)
    return (parts[number - (number > 0)].strip() or None) if abs(number) <= len(parts) else None


def is_in(item: object, whole: object) -> bool | None:
    """Whether a list has the item, or a text has it as whole words, as a list in one cell would.

    >>> is_in("card", ["gift card"]), is_in("card", "giftcard;book"), is_in("book", "giftcard;book")
    (False, False, True)
    """
    if isinstance(items := unquoted(whole), list):
        return _matches(str.__eq__)(items, item)
    return False if whole == "" else _matches(_has_words)(whole, item)


def _matches(test: Callable[[str, str], bool]) -> Callable[[object, object], bool | None]:
    """A function that tests a text, or each item of a list, regardless of case and spacing."""

    def function(whole: object, sought: object) -> bool | None:
        texts, wanted = list(map(_written, _leaves(whole))), _written(sought)
        if wanted is None or (texts == [None] and not isinstance(whole, list)):
            return None
        wanted = comparable(f"|{wanted}|")[1:-1]  # The bars keep a space at either end.
        return any(test(comparable(text), wanted) for text in texts if text)

    return function


def _has_words(text: str, words: str) -> bool:
    before, after = (r"\b" if _WORD.match(end) else "" for end in (words[:1], words[-1:]))
    return words in text and re.search(before + re.escape(words) + after, text) is not None


def _leaves(value: object) -> Iterator[object]:
    """The value, or else all those within a list or an object."""
    unread = [value]
    while unread:
        if isinstance(each := unread.pop(), list | dict):
            unread += each.values() if isinstance(each, dict) else each
        else:
            yield each


def _written(value: object) -> str | None:
    if isinstance(value, Literal):
        return str(value)
    if isinstance(value, str):
        return None if is_missing(value) else value.strip()
    return None if value is LACKING else spelled_out(value) or None


MEASURES: dict[str, Callable[..., Any]] = {
    "len": length,
    "in": is_in,
    "startswith": _matches(str.startswith),
    "endswith": _matches(str.endswith),
    "contains": _matches(str.__contains__),
}
"""The functions that give a number or a truth."""
FUNCTIONS: dict[str, Callable[..., Any]] = MEASURES | {"lower": lower, "concat": concat, "part": part}
