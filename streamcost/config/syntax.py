"""The nodes of an expression's syntax tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Field:
    """The value of a record's field."""

    name: str


@dataclass(frozen=True)
class Lookup:
    """`table[name]`: the entry of a cost table for the value of the field `name`."""

    table: str
    name: str
    default: "Node | None" = None


@dataclass(frozen=True)
class InList:
    """`operand in values`, where `values` are written out, or are the name of one of `[lists]`."""

    operand: "Node"
    values: frozenset[str] | str


@dataclass(frozen=True)
class Operation:
    """An operator or a function, with its operands."""

    symbol: str
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    """`then if condition else otherwise`."""

    then: "Node"
    condition: "Node"
    otherwise: "Node"


@dataclass(frozen=True)
class Query:
    """A question to the history about the earlier events of an entity, such as `count(card, "1h")`."""

    function: str
    """As it is written, or PREVIOUS_TEXT."""
    key: str
    """The field that names the entity."""
    operand: str = ""
    """The field whose values it is about, if there is one."""
    window: float = 0.0
    """How far it looks back, in seconds; 0 for no limit."""
    text: str = field(default="", compare=False)
    """The call, for messages and reasons."""


@dataclass(frozen=True)
class Probability:
    """`@probability`: the model's probability for the event."""


Node = int | float | str | Field | Lookup | InList | Operation | Choice | Query | Probability

PREVIOUS_TEXT = "previous text"
"""The function of a `previous` that is only tested for equality, for which a hash of the value is enough."""
TEXT_FUNCTIONS = ("lower", "concat", "part")
"""The functions that give text."""
_EXACT_INTEGERS = 2**53


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it."""
    yield node
    match node:
        case Operation(_, operands):
            for operand in operands:
                yield from walk(operand)
        case Choice(then, condition, otherwise):
            for operand in (then, condition, otherwise):
                yield from walk(operand)
        case InList(operand, _) | Lookup(_, _, operand) if operand is not None:
            yield from walk(operand)


def results(node: Node) -> list[Node]:
    """The nodes whose value may become this one's: the branches of a choice, or else itself."""
    return [*results(node.then), *results(node.otherwise)] if isinstance(node, Choice) else [node]


def gives_text(node: Node) -> bool:
    """Whether the node's value may be a string, or what a function has made of one."""
    return any(
        isinstance(each, str) or (isinstance(each, Operation) and each.symbol in TEXT_FUNCTIONS)
        for each in results(node)
    )


def is_text(node: Node) -> bool:
    """Whether a node is compared as text. A long whole number is an id, which a float would round."""
    return gives_text(node) or (isinstance(node, int) and node > _EXACT_INTEGERS)
