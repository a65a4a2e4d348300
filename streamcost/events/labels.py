"""Reads the labels of records: yes or no, the name of a class, or the answers of tags.

Each gives a *value* and a *detail*. The value is 0 or 1, or the key of a class, or for tags 1 if any applies.
The detail is what the value leaves out: the class's name, or each answered tag's 0 or 1 as JSON.
"""

import functools
import re
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

import msgspec

from streamcost.config import Config
from streamcost.config.classes import LONGEST_NAME, class_key
from streamcost.config.lists import listed_form
from streamcost.config.names import suggestion
from streamcost.events.blocks import Block
from streamcost.events.features import key_of
from streamcost.events.layout import ABSENT
from streamcost.events.lists import unquoted
from streamcost.events.scalars import spelled_out
from streamcost.events.values import ANY_OTHER, LIST_MARKS, LabelWords

Reading = tuple[int, str]
"""A label's value and its detail."""
_BRACKETED = re.compile(r"(?:[\[{(]|c\()(.*)[]})]", re.DOTALL)
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,;|][^,;|]*)""")


class LabelReader(Protocol):
    """Reads one kind of label."""

    def written_in(self, block: Block) -> Sequence[Any]:
        """What each record has as its label, in the form that `read` takes."""

    def read(self, written: Any) -> Reading | None:
        """The label, or None if there is none. Raises ValueError for one that cannot be read."""


def label_reader(config: Config) -> LabelReader:
    return ClassLabels(config) if config.classes else TagLabels(config) if config.tags else YesOrNo(config)


def tag_key(name: str) -> int:
    """The number that stands for a tag in rows and lessons. It is never 0. Part of the state format."""
    return key_of(listed_form(name)) or 1


@functools.lru_cache(4_096)
def tag_answers(detail: str) -> Mapping[int, int]:
    """The answers in the detail of a label for tags, by the tag's key."""
    return {tag_key(name): answer for name, answer in msgspec.json.decode(detail or "{}").items()}


def items_of(label: object) -> list[Any]:
    """The items of a label that is a list, also in the ways that a cell may hold one.

    >>> [items_of(cell) for cell in ("a, b", "Food, drink|kids' toys", "['a b' 'c']", '{a,"b, c"}', "[]", 7)]
    [['a', 'b'], ['Food, drink', "kids' toys"], ['a b', 'c'], ['a', 'b, c'], [], [7]]
    """
    if isinstance(items := unquoted(label), list):
        return items
    if not isinstance(label, str):
        return [label]
    if bracketed := _BRACKETED.fullmatch(text := label.strip()):
        items = ["".join(groups) for groups in _ITEM.findall(bracketed[1])]
    elif text.startswith("<") and text.endswith(">"):
        items = text[1:-1].split("><")
    else:
        items = text.split(next((mark for mark in "\n|;" if mark in text), ","))
    return [item.strip() for item in items if item.strip()]


class YesOrNo:
    """Reads labels of two classes."""

    def __init__(self, config: Config) -> None:
        event = config.event
        self._positive, self._words = (
            event.positive,
            LabelWords(event.positive, event.negative, event.unlabelled),
        )
        self._yes_or_no = yes_or_no_of(config)

    def written_in(self, block: Block) -> Sequence[Any]:
        if (value := _stated_value(block)) is None:
            return block.values(block.layout.label)
        with suppress(ValueError):
            value = self._positive[0] if self._positive and self._yes_or_no.read(value) else value
        return [value] * len(block.rows)

    def read(self, written: Any) -> Reading | None:
        return None if (label := self._words.read(written)) is None else (label, "")


class ClassLabels:
    """Reads the names of classes. With a table of costs, only its own are known."""

    def __init__(self, config: Config) -> None:
        self._table = config.classes.costs if config.classes else None
        self._words = LabelWords((), (), config.event.unlabelled)

    def written_in(self, block: Block) -> Sequence[Any]:
        value = _stated_value(block)
        return block.values(block.layout.label) if value is None else [value] * len(block.rows)

    def read(self, written: Any) -> Reading | None:
        if isinstance(items := unquoted(written), list):
            if len(items) > 1 or any(isinstance(item, list | dict) for item in items):
                raise ValueError(
                    "an event has one class, and this is a list; for several at once, use [tags]"
                )
            written = items[0] if items else None
        if not (name := spelled_out(written)) or self._words.is_unlabelled(written):
            return None
        if len(name) > LONGEST_NAME:
            raise ValueError(f"the name of a class has at most {LONGEST_NAME} characters")
        key, table = class_key(name), self._table
        if table is None:
            return key, name
        if key not in table.rows:
            if _is_blank_from_r(name):
                return None
            hint = suggestion(name, table.classes) or "; give it a row there, or name it in event.unlabelled"
            raise ValueError(f"{reprlib.repr(written)} is no class of classes.costs{hint}")
        return key, table.classes[table.rows[key]]


class TagLabels:
    """Reads the answers of tags. A list answers them all, and a tag's own field answers that one."""

    def __init__(self, config: Config) -> None:
        event = config.event
        self._names = {listed_form(name): name for name in config.tags}
        self._fields = {name: tag.label for name, tag in config.tags.items() if tag.label}
        self._words = LabelWords(event.positive, event.negative, event.unlabelled)
        self._list = event.label

    def written_in(self, block: Block) -> Sequence[Any]:
        """For each record: its list, and the values of the tags' own fields by tag."""
        layout, count = block.layout, len(block.rows)
        if (value := _stated_value(block)) is not None:
            return [(None, {self._names[listed_form(value)]: _REPORTED})] * count
        places = zip(self._fields, layout.tag_labels, strict=True)
        columns = {name: block.values(place) for name, place in places if place != ABSENT}
        # In a source that names a tag's own field as its label, that field is no list.
        lists = [None] * count if layout.label in layout.tag_labels else block.values(layout.label)
        return [(lists[row], {name: column[row] for name, column in columns.items()}) for row in range(count)]

    def read(self, written: Any) -> Reading | None:
        listed, own = written
        answers = self._answers_of_list(listed)
        for name, value in own.items():
            try:
                answer = 1 if value is _REPORTED else self._words.read(value)
            except ValueError as error:
                raise ValueError(f"{self._fields[name]!r}: {error}") from None
            answers |= {} if answer is None else {name: answer}
        return (max(answers.values()), msgspec.json.encode(answers).decode()) if answers else None

    def _answers_of_list(self, listed: Any) -> dict[str, int]:
        if not isinstance(items := unquoted(listed), list):
            if not spelled_out(listed) or self._words.is_unlabelled(listed):
                return {}
            if _is_blank_from_r(listed) and listed_form(listed) not in self._names:
                return {}
            items = self._names_in(listed) if isinstance(listed, str) else [listed]
        if not all(isinstance(item, str | int | float | None) for item in items):
            raise ValueError(f"{self._list!r}: a list of tags has to hold strings or numbers")
        if len(items) > 2 and set(items) <= {0, 1}:
            raise ValueError(f"{self._list!r}: a list of 0s and 1s names no tag; list those that apply")
        if items and all(map(self._words.is_unlabelled, items)):
            return {}
        found = {listed_form(spelled_out(item)) for item in items}
        return {name: int(form in found) for form, name in self._names.items()}

    def _names_in(self, text: str) -> list[str]:
        """The names in a list that is written as a string. A tag's own name is never split."""
        if listed_form(text) in self._names:
            return [text]
        parts = ([i] if listed_form(i) in self._names else LIST_MARKS.split(i) for i in items_of(text))
        return [name for names in parts for name in names if name.strip()]


_REPORTED = object()
"""A stand-in for the yes that a source with a `value` gives to the tag of that name."""


def yes_or_no_of(config: Config) -> LabelWords:
    """The words of a baseline's answer, or of a source's value. Neither is a class that "*" stands for."""
    event = config.event
    return LabelWords(event.positive, () if event.negative == ANY_OTHER else event.negative)


def _is_blank_from_r(value: object) -> bool:
    """Whether the value is R's NA. That is a blank unless a class or a tag has this name."""
    return isinstance(value, str) and value.strip() == "NA"


def _stated_value(block: Block) -> str | int | None:
    """The label that the block's source gives to all its records, if it has one."""
    source = block.layout.source
    return None if source is None or block.layout.is_skipped else source.value
