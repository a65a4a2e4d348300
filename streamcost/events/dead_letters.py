"""Writes the dead letter of a record that cannot be used, without the values of its private fields."""

import json
import re
from typing import Any

from streamcost.config import Config
from streamcost.config.privacy import HIDDEN, Privacy
from streamcost.events.parse import BadRecord, as_object
from streamcost.events.records import DeadLetter, Record, Unreadable

_QUOTED_CHARACTERS = 16_384
_DETAIL_CHARACTERS = 1_000
_QUOTED_NAME = re.compile(r"(?=(['\"])(.{1,500}?)\1)")
_WITHHELD = "(withheld: it cannot be read, so its private fields cannot be told from the rest)"


class LetterWriter:
    def __init__(self, config: Config) -> None:
        self._private, self._limits = Privacy(config), config.limits

    def write(self, fault: BadRecord, record: Record) -> DeadLetter:
        detail, text = _cut(str(fault), _DETAIL_CHARACTERS), _text(record.value)
        if self._private:
            detail, text = self._discreet(detail), self._masked_text(record)
        return DeadLetter(fault.reason, detail, record.position, _cut(text, _QUOTED_CHARACTERS))

    def _discreet(self, detail: str) -> str:
        """A detail that quotes a value names its field first."""
        names = (name for _, name in _QUOTED_NAME.findall(detail) if name in self._private)
        return next((f"the value of the private field {name!r} cannot be used" for name in names), detail)

    def _masked_text(self, record: Record) -> str:
        try:
            return _text(self._masked(as_object(record.value, self._limits), ""))
        except (BadRecord, RecursionError):
            return _WITHHELD if record.value else ""

    def _masked(self, value: Any, path: str) -> Any:
        if isinstance(value, list):
            return [self._masked(item, path) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            name: HIDDEN if path + name in self._private else self._masked(item, f"{path}{name}.")
            for name, item in value.items()
        }


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value[: 4 * _QUOTED_CHARACTERS].decode("utf-8", "backslashreplace")
    if isinstance(value, Unreadable):
        return value.text
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _cut(text: str, length: int) -> str:
    text = text if len(text) <= length else text[:length] + "…"
    return text.encode("utf-8", "backslashreplace").decode()
