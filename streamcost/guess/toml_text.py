"""Writes TOML with a comment beside each setting, and the expressions that go into it."""

import json
import re
from collections.abc import Mapping, Sequence

from streamcost.guess.profile import ColumnProfile

# Comments are aligned here, past most settings.
_COMMENT_COLUMN = 34
_KEYWORDS = ("and", "or", "not", "in", "true", "false")
_MAX_CANDIDATES_NAMED = 8


class TomlSection:
    """The lines under one heading. A key that starts with "# " is a suggestion, and has no effect."""

    def __init__(self, heading: str) -> None:
        self.heading = heading
        self.lines: list[str] = []

    def set(self, key: str, value: object, comment: str = "") -> None:
        line = f"{key} = {toml(value)}"
        self.lines.append(f"{line:{_COMMENT_COLUMN - 2}}  # {comment}" if comment else line)

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in ["", self.heading, *self.lines]) if self.lines else ""


def toml(value: object) -> str:
    """A value as TOML. JSON will do, once the control characters that it allows are escaped too."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)


def listed(columns: Sequence[ColumnProfile]) -> str:
    names = ", ".join(toml(column.name) for column in columns[:_MAX_CANDIDATES_NAMED])
    return f"{names}, ..." if len(columns) > _MAX_CANDIDATES_NAMED else names


def in_formula(name: str) -> str:
    name = name.strip()
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) and name not in _KEYWORDS else f"`{name}`"


def one_of(name: str, values: Sequence[str]) -> str:
    """The condition that a field holds one of these values.

    >>> one_of("op", ["c", "r"]), one_of("Record Type", ["Settled"])
    ('op in ["c", "r"]', '`Record Type` == "Settled"')
    """
    field, strings = in_formula(name), [f"'{v}'" if '"' in v else f'"{v}"' for v in values]
    if len(values) > 1 and "" not in values:
        return f"{field} in [{', '.join(strings)}]"
    either = " or ".join(f"{field} == {string}" for string in strings)  # `in` is never true of a blank.
    return f"({either})" if len(values) > 1 else either


def is_filled(column: ColumnProfile) -> str:
    """The condition that a record has a value in this column."""
    return f'{in_formula(column.name)} != ""'


def can_be_in_formula(name: str, values: Sequence[str] = ()) -> bool:
    """Whether an expression can hold this name and these values. It has no way to escape a quote."""
    return "`" not in name and not any('"' in value and "'" in value for value in values)
