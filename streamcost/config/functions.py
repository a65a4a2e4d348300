"""The functions that an expression can call: checks each call's arguments, and makes its node."""

import functools
from collections.abc import Sequence

from streamcost.config.duration import Duration
from streamcost.config.names import suggestion
from streamcost.config.syntax import PREVIOUS_TEXT, Field, Node, Operation, Query, is_text, results

_EXAMPLES = {
    "min": "min(a, b)",
    "max": "max(a, b)",
    "abs": "abs(x)",
    "log": "log(x)",
    "sqrt": "sqrt(x)",
    "round": "round(x) or round(x, 2)",
    "km": "km(lat, lon, other_lat, other_lon)",
    "decimal": "decimal(amount, 2), which takes a field and its decimal places",
    "len": "len(basket)",
    "lower": "lower(email)",
    "concat": 'concat(street, " ", zip)',
    "part": 'part(email, "@", 2), which counts from 1, or back from -1',
    "startswith": 'startswith(phone, "+33")',
    "endswith": 'endswith(email, ".example")',
    "contains": 'contains(subject, "refund")',
    "count": 'count(card, "1h")',
    "total": 'total(amount, card, "1d")',
    "distinct": 'distinct(card, device, "1d")',
    "reports": "reports(card)",
    "previous": "previous(country, card)",
}


def call(function: str, arguments: Sequence[Node], text: str) -> Node:
    """The node for a call that is written as `text`. Raises ValueError if there is no such call."""
    match function, *arguments:
        case ("abs" | "log" | "sqrt", _) | ("round", _, _) | ("km", _, _, _, _) | ("decimal", Field(), _):
            return arithmetic(function, *arguments)
        case "round", number:
            return arithmetic(function, number, 0)
        case "min" | "max", _, *_:
            return functools.reduce(functools.partial(arithmetic, function), arguments)
        case ("len" | "lower", _) | ("concat", _, *_) | ("startswith" | "endswith" | "contains", _, _):
            return on_text(function, *arguments)
        case "part", whole, str(separator), int(number) if separator and number:
            return on_text(function, whole, separator, number)
        case "count", Field(key), str(window):
            return Query(function, key, "", _window(window), text)
        case "total" | "distinct", Field(operand), Field(key), str(window):
            return Query(function, key, operand, _window(window), text)
        case "reports", Field(key):
            return Query(function, key, text=text)
        case "previous", Field(operand), Field(key):
            return Query(function, key, operand, text=text)
    if function in _EXAMPLES:
        raise ValueError(f"{text} does not fit {_EXAMPLES[function]}")
    hint = suggestion(function, _EXAMPLES) or f"; only {', '.join(_EXAMPLES)} and TABLE.get exist"
    raise ValueError(f"there is no function {function!r}{hint}")


def arithmetic(symbol: str, *operands: Node) -> Operation:
    return Operation(symbol, tuple(map(numeric, operands)))


def numeric(node: Node) -> Node:
    """The node, once it is checked that it can be read as a number."""
    for each in results(node):
        if isinstance(each, str):
            raise ValueError(f"the string {each!r} can only be used with ==, !=, in or a function of text")
    return node


def on_text(symbol: str, *operands: Node) -> Operation:
    """An operation that reads its operands as text."""
    for each in (result for operand in operands for result in results(operand)):
        if isinstance(each, Query) and each.function == "previous":
            raise ValueError(
                f"{each.text} gives no text, since the history keeps only a hash of it: compare it with ==, "
                "!= or a list, or make the part that you need in [fields]"
            )
    return Operation(symbol, operands)


def equality(symbol: str, *sides: Node) -> Operation:
    """`==` or `!=`. A previous value is a number beside a number, and text beside anything else."""
    return Operation(symbol, sides if any(map(_is_number, sides)) else tuple(map(compared, sides)))


def _is_number(node: Node) -> bool:
    is_previous = isinstance(node, Query) and node.function == "previous"
    return not (is_previous or is_text(node) or any(isinstance(each, Field) for each in results(node)))


def compared(node: Node) -> Node:
    """The node as it is compared with text, or looked up in a list."""
    if isinstance(node, Query) and node.function == "previous":
        return Query(PREVIOUS_TEXT, node.key, node.operand, text=node.text)
    return on_text("==", node).operands[0]


def _window(text: str) -> float:
    if (seconds := Duration.parse(text)) <= 0:
        raise ValueError(f"the window {text!r} has to be above 0")
    return float(seconds)
