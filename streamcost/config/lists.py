"""The lists of values that expressions can look a field up in."""

import hashlib
import unicodedata
from collections.abc import Iterable

from streamcost.config.codes import plain_code


def comparable(text: str) -> str:
    """Text without the differences that a reader cannot see, and without case.

    >>> comparable("Zoe\\u0308\\xa0O\\u2019Neil") == comparable("zoë o'neil")
    True
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return " ".join(text.casefold().split())


def listed_form(value: str | int | float) -> str:
    """The text by which a value is looked up.

    >>> [listed_form(value) for value in (" Ann@Example.com", 7, 7.0, "7.0", "007")]
    ['ann@example.com', '7', '7', '7', '007']
    """
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return plain_code(comparable(text))


class ValueList:
    """One of `[lists]`: a set of normalised values, with its digest."""

    def __init__(self, values: Iterable[str | int | float]) -> None:
        forms = [form for form in map(listed_form, values) if form]
        self.values = frozenset(forms)
        self.digest = hashlib.sha256("\n".join(sorted(self.values)).encode(errors="replace")).hexdigest()

    def __repr__(self) -> str:
        return f"ValueList({len(self.values):,} values)"
