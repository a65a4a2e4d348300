"""Writes the dead letter of a record that cannot be used, without the values of its private fields."""

import json
import re
from typing import Any

import msgspec

from streamcost.config import Config
from streamcost.config.privacy import HIDDEN, Privacy
from streamcost.events.parse import BadRecord, as_object
from streamcost.events.records import DeadLetter, Record, Unreadable

MOST_BYTES = 990_000
"""Of a letter as JSON. By default, Kafka and its clients take a message of about 1,000,000."""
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
        letter = DeadLetter(fault.reason, detail, record.position, _cut(text, _QUOTED_CHARACTERS))
        return _with_original(letter, record) if record.in_kafka and not self._private else letter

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


def without_original(letter: DeadLetter) -> DeadLetter:
    return DeadLetter(letter.reason, letter.detail, letter.source, letter.record)


def quoted(content: bytes) -> str:
    """As much of some bytes as a letter can show."""
    return content[: 4 * _QUOTED_CHARACTERS].decode("utf-8", "backslashreplace")


def _with_original(letter: DeadLetter, record: Record) -> DeadLetter:
    """Whole or not at all."""
    original = record.value if record.original is None else record.original
    if not isinstance(original, bytes) or len(original) > MOST_BYTES:
        return letter
    key = record.key if record.original_key is None else record.original_key
    whole = msgspec.structs.replace(
        letter,
        original=original,
        key=key if isinstance(key, bytes) else None,
        headers=tuple(record.headers or ()),
        timestamp=record.timestamp,
    )
    return whole if len(msgspec.json.encode(whole)) <= MOST_BYTES else letter


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return quoted(value)
    if isinstance(value, Unreadable):
        return value.text
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _cut(text: str, length: int) -> str:
    text = text if len(text) <= length else text[:length] + "…"
    return text.encode("utf-8", "backslashreplace").decode()
