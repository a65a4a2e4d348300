"""Parses an expression into a syntax tree. Nothing here is ever executed as Python.

choice     = either ["if" either "else" choice]
either     = both {"or" both}
both       = negation {"and" negation}
negation   = "not" negation | comparison
comparison = sum ["not"] "in" (list | "lists." name | field)
           | sum {("==" | "!=" | "<" | "<=" | ">" | ">=") sum}
sum        = product {("+" | "-") product}
product    = term {("*" | "/" | "%") term}
term       = number | string | "true" | "false" | "@probability" | field | "-" term | "(" choice ")"
           | table "[" field "]" | table ".get(" field "," choice ")" | function "(" choice {"," choice} ")"
"""

import math
import re

from streamcost.config import functions
from streamcost.config.functions import arithmetic, compared, equality, numeric, on_text
from streamcost.config.lists import listed_form
from streamcost.config.names import canonical
from streamcost.config.syntax import Choice, Field, InList, Lookup, Node, Operation, Probability

MAX_TOKENS = 200
"""Bounds the depth of the tree, which is walked recursively. The items of a list do not count."""

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
            |(?P<name>@?[^\W\d][\w.]*) | `(?P<quoted>[^`]+)` | (?P<string>"[^"]*"|'[^']*')
            |(?P<symbol>[=!<>]=|\S))""",
    re.VERBOSE,
)
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_LISTS = "lists."
_PROBABILITY = "@probability"


class Parser:
    """A recursive-descent parser for the module's grammar. `ahead` holds the unread tokens, next one last."""

    def __init__(self, text: str) -> None:
        self.text, self.taken = text, 0
        self.matches = list(_TOKEN.finditer(text.strip()))
        tokens = [(str(m.lastgroup), m[str(m.lastgroup)]) for m in self.matches]
        self.ahead = [("end", ""), ("end", ""), *reversed(tokens)]

    def parse(self) -> Node:
        try:
            root = self.choice()
        except RecursionError:
            raise ValueError("the expression is nested too deeply") from None
        if self.ahead[-1] == ("symbol", "="):
            raise self.unexpected("'=='")
        if self.ahead[-1][0] != "end":
            raise self.unexpected("an operator (quote a field's name in `backticks` if it has spaces)")
        return numeric(root) if isinstance(root, str) else root

    def choice(self) -> Node:
        node = self.either()
        if not self.take("if"):
            return node
        condition = numeric(self.either())
        if not self.take("else"):
            raise self.unexpected("'else'")
        return Choice(node, condition, self.choice())

    def either(self) -> Node:
        node = self.both()
        while self.take("or"):
            node = arithmetic("or", node, self.both())
        return node

    def both(self) -> Node:
        node = self.negation()
        while self.take("and"):
            node = arithmetic("and", node, self.negation())
        return node

    def negation(self) -> Node:
        # Before an operator, "not" is the name of a field.
        kind, text = self.ahead[-2]
        if (kind not in ("symbol", "end") or text == "(") and self.take("not"):
            return arithmetic("not", self.negation())
        return self.comparison()

    def comparison(self) -> Node:
        left = self.sum()
        if self.ahead[-2] == ("name", "in") and self.take("not"):
            return arithmetic("not", self.membership(left))
        if self.ahead[-1] == ("name", "in"):
            return self.membership(left)
        chain: Node | None = None
        while symbol := self.take(*_COMPARISONS):
            right = self.sum()
            link = (equality if symbol in ("==", "!=") else arithmetic)(symbol, left, right)
            chain, left = link if chain is None else Operation("and", (chain, link)), right
        return left if chain is None else chain

    def membership(self, operand: Node) -> Node:
        self.take("in")
        kind, name = self.ahead[-1]
        if kind in ("name", "quoted") and name.startswith(_LISTS):
            return InList(compared(operand), self.name().removeprefix(_LISTS))
        if kind in ("name", "quoted"):
            return on_text("in", operand, Field(canonical(self.name())))
        if not (opening := self.take("[", "(")):
            raise self.unexpected('a list, such as ["FR", "DE"] or lists.NAME, or a field')
        closing, values = "]" if opening == "[" else ")", set()
        while not self.take(closing):
            values.add(self.item())
            if self.ahead[-1] == ("symbol", ","):
                self.ahead.pop()
            elif self.ahead[-1] != ("symbol", closing):
                raise self.unexpected(repr(closing))
        return InList(compared(operand), frozenset(values))

    def item(self) -> str:
        if self.ahead[-1][0] == "string":
            return listed_form(self.ahead.pop()[1][1:-1])
        sign = -1 if self.take("-") else 1
        if self.ahead[-1][0] != "number":
            raise self.unexpected("a number, or a string in quotes")
        return listed_form(sign * self.number())

    def sum(self) -> Node:
        node = self.product()
        while symbol := self.take("+", "-"):
            node = arithmetic(symbol, node, self.product())
        return node

    def product(self) -> Node:
        node = self.term()
        while symbol := self.take("*", "/", "%"):
            node = arithmetic(symbol, node, self.term())
        return node

    def term(self) -> Node:
        if self.take("-"):
            negated = self.term()
            return -negated if isinstance(negated, int) else arithmetic("-", 0, negated)
        if self.take("("):
            return self.closed(self.choice(), ")")
        if truth := self.take("true", "false"):
            return int(truth == "true")
        if self.ahead[-1][0] == "number":
            return self.number()
        if self.ahead[-1][0] == "string":
            return self.ahead.pop()[1][1:-1]
        start, name = self.position(), self.name()
        if self.take("["):
            return self.closed(Lookup(name, canonical(self.name())), "]")
        if self.take("("):
            return self.lookup(name) if name.endswith(".get") else self.call(name, start)
        return Probability() if canonical(name) == _PROBABILITY else Field(canonical(name))

    def lookup(self, function: str) -> Node:
        field = canonical(self.name())
        if not self.take(","):
            raise self.unexpected("',' and a default")
        return self.closed(Lookup(function.removesuffix(".get"), field, numeric(self.choice())), ")")

    def call(self, function: str, start: int) -> Node:
        arguments = [self.choice()]
        while self.take(","):
            arguments.append(self.choice())
        if not self.take(")"):
            raise self.unexpected("')'")
        written = "".join(match[0] for match in self.matches[start : self.position()])
        return functions.call(function, arguments, written.strip())

    def position(self) -> int:
        """How many tokens have been read."""
        return len(self.matches) + 2 - len(self.ahead)

    def number(self) -> int | float:
        if not math.isfinite(float(self.ahead[-1][1])):
            raise self.unexpected("a finite number")
        text = self.ahead.pop()[1]
        return int(text) if text.isdigit() else float(text)

    def name(self) -> str:
        if self.ahead[-1][0] not in ("name", "quoted"):
            raise self.unexpected("a number or a field")
        return self.ahead.pop()[1]

    def closed(self, node: Node, bracket: str) -> Node:
        if not self.take(bracket):
            raise self.unexpected(repr(bracket))
        return node

    def take(self, *wanted: str) -> str | None:
        """The next token, if it is one of these symbols or words."""
        kind, text = self.ahead[-1]
        if kind not in ("symbol", "name") or text not in wanted:
            return None
        self.taken += 1
        if self.taken > MAX_TOKENS:
            raise ValueError(f"the expression has more than {MAX_TOKENS} parts")
        return self.ahead.pop()[1]

    def unexpected(self, wanted: str) -> ValueError:
        kind, text = self.ahead[-1]
        found = "it ends" if kind == "end" else f"it has {text!r}"
        return ValueError(f"{self.text!r} needs {wanted} where {found}")
