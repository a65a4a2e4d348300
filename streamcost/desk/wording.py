"""Puts a case's values into words for the pages. Everything here gives plain text, which Jinja escapes."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from streamcost.config.names import canonical
from streamcost.escaping import printable
from streamcost.events.records import Fields
from streamcost.events.times import shown_time

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60))
_GIST_CHARACTERS, _WHOLE_FROM = 160, 100_000
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uf900-\ufaff]")


def visible(text: str) -> str:
    r"""The text with the characters escaped that would hide, or reorder what is around them.

    >>> print(visible("pay\u202egnp.exe"))
    pay\u202egnp.exe
    """
    return _CONTROLS.sub(lambda found: printable(found[0]), text)


def money(amount: float | None) -> str:
    """An amount that lines up with others in a column.

    >>> [money(amount) for amount in (1667, 5, -0.001, 123_456.7, None)]
    ['1,667.00', '5.00', '0.00', '123,457', '–']
    """
    return "–" if amount is None else f"{amount:z,.{2 if abs(amount) < _WHOLE_FROM else 0}f}"


def age(seconds: float) -> str:
    """An age in its largest unit.

    >>> [age(seconds) for seconds in (5, 61, 7_300, 100_000, 200_000)]
    ['now', '1 min', '2 h', '27 h', '2 d']
    """
    units = ((name, size) for name, size in _UNITS if seconds >= size * (2 if name == "d" else 1))
    return next((f"{seconds // size:,.0f} {name}" for name, size in units), "now")


def moment(seconds: float | None) -> str:
    """A time to the minute, in UTC.

    >>> moment(86_400)
    '1970-01-02 00:00'
    """
    return "" if seconds is None else shown_time(seconds).replace("T", " ").removesuffix("+00:00")[:16]


def chance(probability: float | None) -> str:
    """A probability that is never rounded to a certainty.

    >>> [chance(probability) for probability in (0.0001, 0.034, 0.5, 0.9999)]
    ['<0.1%', '3.4%', '50%', '>99%']
    """
    if probability is None:
        return "–"
    if probability < 0.1:
        return "<0.1%" if probability < 0.001 else f"{probability:.1%}"
    return ">99%" if probability > 0.99 else f"{probability:.0%}"


def value_text(value: object) -> str:
    """A field's value on one line.

    >>> value_text([{"sku": "a", "count": 2}, {"sku": "b"}]), value_text(True), value_text(0.1 + 0.2)
    ('sku: a, count: 2; sku: b', 'true', '0.3')
    """
    if isinstance(value, list):
        return ("; " if any(isinstance(item, dict) for item in value) else ", ").join(map(value_text, value))
    if isinstance(value, dict):
        return ", ".join(f"{name}: {value_text(item)}" for name, item in value.items())
    if isinstance(value, float):
        return f"{value:.15g}"
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


def gist(fields: Mapping[str, Any], causes: list[Fields], text_fields: Iterable[str]) -> str:
    """A line about a case: the start of its text, or else its first reasons, or else its first fields."""
    declared = set(map(canonical, text_fields))
    texts = [value_text(value) for name, value in fields.items() if value and canonical(name) in declared]
    pairs = (f"{name}: {value_text(value)}" for name, value in fields.items())
    parts = texts or list(map(reason_text, causes[:2])) or pairs
    line = " · ".join(parts)
    return " ".join(line[:_GIST_CHARACTERS].split()) + ("…" if len(line) > _GIST_CHARACTERS else "")


def reason_text(cause: Mapping[str, Any]) -> str:
    """One of a prediction's reasons, as a phrase."""
    if cause.get("text"):
        return str(cause["text"])
    if cause.get("word"):
        return f"{cause['field']} has “{cause['word']}”"
    return f"{cause['field']}: {value_text(cause['value'])}" if "value" in cause else str(cause["field"])


def marked(text: str, words: Iterable[str]) -> list[str]:
    """Split a text so that every second piece is one of the words, or of the pairs of words.

    >>> marked("Free entry! Freely call  now", ["free", "call now"])
    ['', 'Free', ' entry! Freely ', 'call  now', '']
    >>> marked("Win £500", ["£"])
    ['Win ', '£', '500']
    """
    patterns = [_pattern(word) for word in sorted(set(words), key=len, reverse=True) if word.split()]
    return re.split(f"({'|'.join(patterns)})", text, flags=re.IGNORECASE) if patterns else [text]


def _pattern(words: str) -> str:
    pattern = r"[\W_]{0,9}".join(map(re.escape, words.split()))
    if _UNSPACED.search(words):
        return pattern
    before = r"(?<![^\W_])" if words[0].isalnum() else ""
    after = r"(?![^\W_])" if words[-1].isalnum() else ""
    return f"{before}{pattern}{after}"
