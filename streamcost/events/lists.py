"""Reads lists: their items, the fields of the objects in them, and lists that are written in a cell."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streamcost.config.privacy import NAMING_KEYS
from streamcost.events.records import Fields
from streamcost.events.table import Column
from streamcost.masking.text import without_codes

_DEEPEST = 8
"""What is nested deeper in a list is not read."""
_MOST_ITEM_FIELDS, _LONGEST_NAME = 64, 200
_PYTHON_TOKEN = re.compile(r"""'((?:[^'\\]|\\.)*+)'|"(?:[^"\\]|\\.)*+"|True|False|None|nan""")
_AS_JSON = {"True": "true", "False": "false", "None": "null", "nan": "null"}


def unquoted(value: Any) -> Any:
    """The list or object that a string spells, in JSON or as pandas writes it. Any other value stays.

    >>> unquoted('["a", 1]'), unquoted("[{'gift': True}]"), unquoted("[deleted]")
    (['a', 1], [{'gift': True}], '[deleted]')
    """
    if type(value) is str and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(_PYTHON_TOKEN.sub(_as_json, value))
    return value


def scalars_in(items: list[Any], depth: int = 0) -> Iterator[Any]:
    """The strings, numbers and truth values in a list and in the lists within it."""
    for item in items:
        if type(item) is list:
            if depth < _DEEPEST:
                yield from scalars_in(item, depth + 1)
        elif item is not None and type(item) is not dict:
            yield item


def may_hold_objects(column: Column) -> bool:
    """A quick test that rules out most columns."""
    if isinstance(column, np.ndarray):
        return False
    try:
        return "{" in "".join(column)
    except TypeError:
        return not {str, list}.isdisjoint(map(type, column))


def item_fields(value: Any) -> Fields:
    """The fields of the objects in a value, by the ends of their names. Those of a list hold lists.

    >>> item_fields([{"sku": "hat", "qty": 2}, {"sku": "pen"}]), item_fields('{"size": 3}')
    ({'.sku': ['hat', 'pen'], '.qty': [2]}, {'.size': 3})
    """
    if type(value) is not list and not (type(value) is str and "{" in value):
        return {}
    found: dict[str, list[Any]] = defaultdict(list)
    _gather(value := unquoted(value), "", found, 0)
    if type(value) is dict:
        return {name: values[0] if len(values) == 1 else values for name, values in found.items()}
    return dict(found)


def _gather(value: Any, name: str, found: dict[str, list[Any]], depth: int) -> None:
    if depth > _DEEPEST or len(name) > _LONGEST_NAME:
        return
    if type(value) is list:
        for item in value:
            _gather(item, name, found, depth + 1)
    elif type(value) is dict:
        for key, item in _with_named_value(value).items():
            _gather(item, f"{name}.{key}", found, depth + 1)
    elif name and (name in found or len(found) < _MOST_ITEM_FIELDS):
        found[name].append(value)


def _with_named_value(fields: Fields) -> Fields:
    """In {"name": "colour", "value": "red"}, the value becomes "colour=red".

    It means little without its name, and masking goes by that name too.
    """
    name = next((fields[key] for key in NAMING_KEYS if type(fields.get(key)) is str), None)
    if name is None or fields.get("value") is None:
        return fields
    return fields | {"value": [without_codes(f"{name}={item}") for item in scalars_in([fields["value"]])]}


def _as_json(token: re.Match[str]) -> str:
    return _AS_JSON.get(token[0], token[0]) if token[1] is None else json.dumps(token[1])
