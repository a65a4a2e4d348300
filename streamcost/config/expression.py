"""Expressions as the config holds them: each one's text, its syntax tree, and what it reads."""

import math
import re

from streamcost.config.names import canonical
from streamcost.config.parser import Parser
from streamcost.config.syntax import Field, InList, Lookup, Operation, Probability, Query, walk

_DASHED_NAME = re.compile(r"@?[\w./-]+(\[\w*\])?")
"""A name such as label-v1 or votes[old]. As a condition, arithmetic of this form would make no sense."""
_CALL = re.compile(r"""(?:.*\W)?(?:count|total|distinct|reports|previous)\([^()]*(?:["']|\)\s*[<>=!])""")
"""A call to the history, which is no field's name even if it cannot be parsed."""


class Expression:
    """A parsed expression: a cost, or a condition on a record's fields.

    >>> sorted(Expression("max(amount, 0) * rate[currency] > 500 and card not in lists.trusted").fields)
    ['amount', 'card', 'currency']
    """

    def __init__(self, source: object) -> None:
        if isinstance(source, bool) or not isinstance(source, int | float | str):
            raise ValueError(f"{source!r} is neither a number nor arithmetic on fields")
        if isinstance(source, float) and not math.isfinite(source):
            raise ValueError(f"{source} is not a finite number")
        self.text = str(source)
        self.root = Parser(self.text).parse()
        nodes = list(walk(self.root))
        self.queries = list(dict.fromkeys(node for node in nodes if isinstance(node, Query)))
        """What it asks of the history."""
        self.reads_probability = Probability() in nodes
        self.fields = frozenset(node.name for node in nodes if isinstance(node, Field | Lookup)).union(
            name for query in self.queries for name in (query.key, query.operand) if name
        )
        self.tables = frozenset(node.table for node in nodes if isinstance(node, Lookup))
        self.lists = frozenset(
            node.values for node in nodes if isinstance(node, InList) and isinstance(node.values, str)
        )

    @property
    def needs_engine(self) -> bool:
        """Whether it reads the history or the model, so that a record alone cannot settle it."""
        return bool(self.queries) or self.reads_probability

    @property
    def quantities(self) -> frozenset[str]:
        """The fields whose size it compares, as opposed to testing them for certain values.

        >>> sorted(Expression('decision == "decline" or 2 * score > 150').quantities)
        ['score']
        """
        orders = (
            n for n in walk(self.root) if isinstance(n, Operation) and n.symbol in ("<", "<=", ">", ">=")
        )
        return frozenset(node.name for order in orders for node in walk(order) if isinstance(node, Field))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"


class FieldOrExpression:
    """A field's name, which may hold spaces or dashes; for records without that field, an expression."""

    def __init__(self, source: object) -> None:
        if not isinstance(source, str) or not source:
            raise ValueError(f"{source!r} is neither a field's name nor an expression")
        self.text, self.field = source, canonical(source)
        self.expression: Expression | None = None
        self.syntax_error: str | None = None
        try:
            self.expression = Expression(source)
        except ValueError as error:
            if _CALL.match(source):
                raise
            self.syntax_error = str(error)
        if self.expression and isinstance(self.expression.root, Field):
            self.field, self.expression = self.expression.root.name, None
        elif _DASHED_NAME.fullmatch(source):
            self.expression = None

    def __repr__(self) -> str:
        return f"FieldOrExpression({self.text!r})"
