"""The lists of values that expressions can look a field up in."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator

from streamcost.config.codes import plain_code

_SECOND_COLUMN = re.compile(r'(?:"[^"]*"|[^",;\t]*)[,;\t]+[^\s,;]')
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:[,\xa0\u202f][0-9]{3})+")


def comparable(text: str) -> str:
    """Text without the differences that a reader cannot see, and without case.

    >>> comparable("Zoe\\u0308\\xa0O\\u2019Neil") == comparable("zoë o'neil")
    True
    """
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return " ".join(text.casefold().split())


def listed_form(value: str | int | float) -> str:
    """The text by which a value is looked up.

    >>> [listed_form(value) for value in (" Ann@Example.com", 7, 7.0, "7.0", "007")]
    ['ann@example.com', '7', '7', '7', '007']
    """
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return plain_code(comparable(text))


def values_in_file(text: str, *, is_export: bool) -> Iterator[str]:
    """The values in the text of a list's file. Raises ValueError for a file in which none could match.

    An export is a CSV file of one column, as a spreadsheet saves it.
    """
    if not text:
        raise ValueError("is empty, as after a failed export; for a list without values, write a blank line")
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if "\0" in text or re.match(r'\s*(?:\[\s*["{]|\{\s*")', text):
        raise ValueError("is not a text file of one value a line")
    if is_export and sum(bool(_SECOND_COLUMN.match(line)) for line in lines) > max(1, len(lines) / 2):
        raise ValueError("has several columns; keep only the one with the values")
    for line in lines:
        yield (value := (line.rstrip(",;") if is_export else line).strip('"'))
        if is_export and _THOUSANDS.fullmatch(value):
            yield re.sub(r"\D", "", value)


class ValueList:
    """One of `[lists]`: a set of normalised values, with its digest."""

    def __init__(self, values: Iterable[str | int | float]) -> None:
        forms = [form for form in map(listed_form, values) if form]
        self.values = frozenset(forms)
        self.digest = hashlib.sha256("\n".join(sorted(self.values)).encode(errors="replace")).hexdigest()

    def __repr__(self) -> str:
        return f"ValueList({len(self.values):,} values)"
