"""Parses cost formulas into a syntax tree. Nothing here is ever executed as Python.

sum     = product {("+" | "-") product}
product = term {("*" | "/") term}
term    = number | field | table "[" field "]" | ("min" | "max") "(" sum {"," sum} ")"
        | "-" term | "(" sum ")"
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from streamcost.config.names import canonical

MAX_TOKENS = 200
"""Bounds the depth of the tree, which is parsed and walked recursively."""

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
            |(?P<name>[^\W\d][\w.]*) | `(?P<quoted>[^`]+)` | (?P<symbol>\S))""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Field:
    """The value of an event's field."""

    name: str


@dataclass(frozen=True)
class Lookup:
    """`table[name]`: the entry of a cost table for the value of the field `name`."""

    table: str
    name: str


@dataclass(frozen=True)
class Operation:
    """A binary operation: +, -, *, /, min or max."""

    symbol: str
    left: "Node"
    right: "Node"


Node = float | Field | Lookup | Operation


class Formula:
    """A parsed cost formula: a number, or arithmetic on an event's fields.

    >>> sorted(Formula("max(amount, 0) * rate[currency]").fields)
    ['amount', 'currency']
    """

    def __init__(self, source: object) -> None:
        if isinstance(source, bool) or not isinstance(source, int | float | str):
            raise ValueError(f"{source!r} is neither a number nor arithmetic on fields")
        if isinstance(source, float) and not math.isfinite(source):
            raise ValueError(f"{source} is not a finite number")
        self.text = str(source)
        self.root = _Parser(self.text).parse()
        leaves = list(_leaves(self.root))
        self.fields = frozenset(leaf.name for leaf in leaves)
        self.tables = frozenset(leaf.table for leaf in leaves if isinstance(leaf, Lookup))

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"


def _leaves(node: Node) -> Iterator[Field | Lookup]:
    if isinstance(node, Operation):
        yield from _leaves(node.left)
        yield from _leaves(node.right)
    elif isinstance(node, Field | Lookup):
        yield node


class _Parser:
    """A recursive-descent parser for the module's grammar. `ahead` holds the unread tokens, next one last."""

    def __init__(self, text: str) -> None:
        self.text = text
        tokens = [(str(m.lastgroup), m[str(m.lastgroup)]) for m in _TOKEN.finditer(text.strip())]
        if len(tokens) > MAX_TOKENS:
            raise ValueError(f"the arithmetic has more than {MAX_TOKENS} parts")
        self.ahead = [("end", ""), *reversed(tokens)]

    def parse(self) -> Node:
        root = self.sum()
        if len(self.ahead) > 1:
            raise self.unexpected("an operator (quote a field's name in `backticks` if it has spaces)")
        return root

    def sum(self) -> Node:
        node = self.product()
        while symbol := self.take("+-"):
            node = Operation(symbol, node, self.product())
        return node

    def product(self) -> Node:
        node = self.term()
        while symbol := self.take("*/"):
            node = Operation(symbol, node, self.term())
        return node

    def term(self) -> Node:
        if self.take("-"):
            return Operation("-", 0.0, self.term())
        if self.take("("):
            return self.closed(self.sum(), ")")
        if self.ahead[-1][0] == "number":
            return self.number()
        name = self.name()
        if self.take("["):
            return self.closed(Lookup(name, canonical(self.name())), "]")
        if self.take("("):
            return self.call(name)
        return Field(canonical(name))

    def call(self, function: str) -> Node:
        if function not in ("min", "max"):
            raise ValueError(f"{self.text!r} calls {function!r}, but only min and max exist")
        node = self.sum()
        while self.take(","):
            node = Operation(function, node, self.sum())
        return self.closed(node, ")")

    def number(self) -> float:
        if not math.isfinite(float(self.ahead[-1][1])):
            raise self.unexpected("a finite number")
        return float(self.ahead.pop()[1])

    def name(self) -> str:
        if self.ahead[-1][0] not in ("name", "quoted"):
            raise self.unexpected("a number or a field")
        return self.ahead.pop()[1]

    def closed(self, node: Node, bracket: str) -> Node:
        if not self.take(bracket):
            raise self.unexpected(repr(bracket))
        return node

    def take(self, symbols: str) -> str | None:
        kind, text = self.ahead[-1]
        return self.ahead.pop()[1] if kind == "symbol" and text in symbols else None

    def unexpected(self, wanted: str) -> ValueError:
        kind, text = self.ahead[-1]
        found = "it ends" if kind == "end" else f"it has {text!r}"
        return ValueError(f"{self.text!r} needs {wanted} where {found}")
