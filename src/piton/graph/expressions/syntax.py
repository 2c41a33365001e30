"""A parser for MiniJinja's expression grammar."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from piton.graph.expressions.values import ExpressionError
from piton.graph.model import MAX_NESTING

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<name>[^\W\d]\w*)
      | (?P<number>(?<=\.)\d+ | 0[xob][\da-fA-F_]+ | \d[\d_]*(?:\.\d[\d_]*)?(?:[eE][-+]?\d+)?)
      | (?P<text>"(?:[^"\\]++|\\.)*+" | '(?:[^'\\]++|\\.)*+')
      | (?P<sign>\*\*|//|[=!<>]=|&&|\|\||\S)
      | (?P<end>\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANTS = {"true": True, "True": True, "false": False, "False": False}
_NONE = ("none", "None", "null")
_KEYWORDS = ("and", "or", "not", "in", "is", "if", "else")
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "not")
_NOT, _COMPARE = 3, 4
# How tightly each operator between two values binds.
_BINDING = {"or": 1, "and": 2, "+": 5, "-": 5, "~": 6, "*": 7, "/": 7, "//": 7, "%": 7, "**": 8}
_BINDING |= dict.fromkeys(_COMPARISONS, _COMPARE)
_MEANT = {"&&": "and", "||": "or", "!": "not", "=": "==", "?": "A if CONDITION else B"}
_TOO_DEEP = f"the expression is nested deeper than the limit of {MAX_NESTING} levels."


class Expr(NamedTuple):
    op: str
    # A constant's value; the name of a variable, operator, filter, test, function or method.
    value: Any = None
    args: tuple[Expr, ...] = ()
    # The names of the last `args`, for those that were given by name.
    keywords: tuple[str, ...] = ()
    height: int = 1

    def walk(self) -> Iterator[Expr]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def path(self) -> tuple[Any, ...] | None:
        """The name and keys of a plain lookup such as `nodes['a'].output`, else None."""
        if self.op == "name":
            return (self.value,)
        if self.op == "get" and self.args[1].op == "constant" and (start := self.args[0].path()):
            return (*start, self.args[1].value)
        return None


def spell(path: tuple[Any, ...]) -> str:
    """A path as an expression writes it."""
    return str(path[0]) + "".join(
        f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]"
        for key in path[1:]
    )


def parse(source: str) -> Expr:
    parser = _Parser(source, 0)
    tree = parser.expression()
    if parser.kind != "end":
        raise parser.unexpected("an operator or the end")
    return tree


def parse_inside(text: str, start: int) -> tuple[Expr, int]:
    """The expression that starts at `start` in a template, and the place of its closing `}}`."""
    parser = _Parser(text, start)
    tree = parser.expression()
    if not text.startswith("}}", parser.start):
        raise parser.unexpected('"}}"')
    return tree, parser.start


def _tree(op: str, value: Any, *args: Expr, keywords: tuple[str, ...] = ()) -> Expr:
    height = 1 + max((arg.height for arg in args), default=0)
    if height > MAX_NESTING:
        raise ExpressionError(_TOO_DEEP)
    return Expr(op, value, args, keywords, height)


class _Parser:
    def __init__(self, source: str, start: int) -> None:
        self.source = source
        self.kind = self.token = ""
        self.start = self.end = start
        self.depth = 0
        self.advance()

    def advance(self) -> str:
        passed = self.token
        match = _TOKEN.match(self.source, self.end)
        assert match and match.lastgroup
        self.kind = match.lastgroup
        self.token = match[self.kind]
        self.start, self.end = match.span(self.kind)
        return passed

    def take(self, token: str) -> bool:
        return self.token == token and bool(self.advance())

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected(f'"{token}"')

    def unexpected(self, wanted: str) -> ExpressionError:
        if self.token in _MEANT:
            return ExpressionError(f'"{self.token}" is no operator. Write `{_MEANT[self.token]}`.')
        if self.token in ("'", '"'):
            return ExpressionError(f"the quote {self.token} is never closed.")
        if self.token == "$":
            return ExpressionError(
                '"$" has no meaning here. Write one expression, with bare names.'
            )
        found = "the end" if self.kind == "end" else f"`{self.token[:40]}`"
        return ExpressionError(f"expected {wanted}, but found {found}.")

    def name(self) -> str:
        if self.kind != "name":
            raise self.unexpected("a name")
        return self.advance()

    def descend(self) -> None:
        self.depth += 1
        if self.depth > 2 * MAX_NESTING:
            raise ExpressionError(_TOO_DEEP)

    def expression(self) -> Expr:
        self.descend()
        tree = self.binary(1)
        while self.take("if"):
            test = self.binary(1)
            other = self.expression() if self.take("else") else Expr("constant", "")
            tree = _tree("if", None, test, tree, other)
        self.depth -= 1
        return tree

    def binary(self, loosest: int) -> Expr:
        self.descend()
        if loosest <= _NOT and self.take("not"):
            tree = _tree("not", None, self.binary(_NOT))
        else:
            tree = self.filtered(self.unary())
        while (binding := _BINDING.get(self.token, 0)) >= loosest:
            signs, operands = [], [tree]
            while _BINDING.get(self.token) == binding:
                signs.append(self.advance())
                if signs[-1] == "not":
                    self.expect("in")
                    signs[-1] = "not in"
                operands.append(self.binary(binding + 1))
            if signs[0] in ("and", "or", "~"):
                tree = _tree("concat" if signs[0] == "~" else signs[0], None, *operands)
            else:
                op = "compare" if binding == _COMPARE else "arithmetic"
                tree = _tree(op, tuple(signs), *operands)
        self.depth -= 1
        return tree

    def unary(self) -> Expr:
        minuses = 0
        while self.take("-"):
            minuses += 1
        tree = self.postfix(self.primary())
        for _ in range(minuses):
            tree = _tree("arithmetic", ("-",), Expr("constant", 0), tree)
        return tree

    def primary(self) -> Expr:
        if self.kind == "number":
            return Expr("constant", _number(self.advance()))
        if self.kind == "text":
            text = ""
            while self.kind == "text":
                text += _unquote(self.advance())
            return Expr("constant", text)
        if self.kind == "name" and self.token not in _KEYWORDS:
            name = self.advance()
            if name in _CONSTANTS or name in _NONE:
                return Expr("constant", _CONSTANTS.get(name))
            return self.call("function", name) if self.token == "(" else Expr("name", name)
        if self.take("["):
            return _tree("list", None, *(self.expression() for _ in self.until("]")))
        if self.take("{"):
            pairs = []
            for _ in self.until("}"):
                pairs.append(self.expression())
                self.expect(":")
                pairs.append(self.expression())
            return _tree("object", None, *pairs)
        if not self.take("("):
            raise self.unexpected("a value")
        if self.take(")"):
            return Expr("list")
        first = self.expression()
        if self.take(","):
            return _tree("list", None, first, *(self.expression() for _ in self.until(")")))
        self.expect(")")
        return first

    def until(self, closing: str) -> Iterator[None]:
        """Yield before each of the comma-separated entries that `closing` ends."""
        while not self.take(closing):
            yield
            if self.token != closing and not self.take(","):
                raise self.unexpected(f'"," or "{closing}"')

    def postfix(self, tree: Expr) -> Expr:
        while True:
            if self.take("."):
                self.refuse_hyphen(tree)
                key = _number(self.advance()) if self.kind == "number" else self.name()
                if self.token == "(":
                    tree = self.call("method", key, tree)
                else:
                    tree = _tree("get", None, tree, Expr("constant", key))
            elif self.take("["):
                tree = self.subscript(tree)
            else:
                return tree

    def refuse_hyphen(self, holder: Expr) -> None:
        """`nodes.run-tests` would be a subtraction, but was surely meant as one name."""
        match = re.compile(r"\w+-(\w+)(?:-\w+)*(\.?)").match(self.source, self.start)
        if not match:
            return
        path = holder.path()
        subtracts = (
            match[1].isdigit()
            or match[1] in ("item", "round", "visit", "attempt")
            or (match[2] and match[1] in ("inputs", "nodes", "previous"))
        )
        if path == ("nodes",) or not subtracts:
            name, start = match[0].rstrip("."), spell(path) if path else "…"
            raise ExpressionError(
                f"{start}.{name} would be a subtraction. Write {start}['{name}']."
            )

    def subscript(self, tree: Expr) -> Expr:
        bounds: list[Expr] = []
        if self.token == "]":
            raise self.unexpected("a value")
        while True:
            bounds.append(Expr("constant") if self.token in (":", "]") else self.expression())
            if len(bounds) == 3 or not self.take(":"):
                break
        self.expect("]")
        return _tree("get" if len(bounds) == 1 else "slice", None, tree, *bounds)

    def filtered(self, tree: Expr) -> Expr:
        while True:
            if self.take("|"):
                tree = self.call("filter", self.name(), tree)
            elif self.take("is"):
                negated, name = self.take("not"), self.name()
                bare = self.kind != "sign" or self.token in ("[", "{")
                if bare and self.kind != "end" and self.token not in _KEYWORDS:
                    tree = _tree("test", name, tree, self.unary())
                else:
                    tree = self.call("test", name, tree)
                tree = _tree("not", None, tree) if negated else tree
            else:
                return tree

    def call(self, op: str, name: Any, *subject: Expr) -> Expr:
        args, keywords = list(subject), []
        if self.take("("):
            for _ in self.until(")"):
                arg = self.expression()
                if arg.op == "name" and self.take("="):
                    keywords.append(arg.value)
                    arg = self.expression()
                elif keywords:
                    raise ExpressionError(f"in {name}(…), named arguments come last.")
                args.append(arg)
        return _tree(op, name, *args, keywords=tuple(keywords))


def _number(token: str) -> int | float:
    try:
        if math.isfinite(value := int(token, 0) if token[1:2] in ("x", "o", "b") else float(token)):
            return int(token) if token.replace("_", "").isdigit() else value
    except (ValueError, OverflowError):
        pass
    raise ExpressionError(f"{token[:40]} is not a number that Piton can compute with.")


def _unquote(token: str) -> str:
    # The escapes are JSON's, and \' besides.
    swaps = {"\\'": "'", '"': '\\"'}
    inside = re.sub(r'\\.|"', lambda match: swaps.get(match[0], match[0]), token[1:-1])
    try:
        text: str = json.loads(f'"{inside}"', strict=False)
        text.encode()
    except ValueError:
        raise ExpressionError(f"{token[:40]} holds a bad escape. Write \\\\ for one \\.") from None
    return text
