"""Evaluates an expression's tree. A value is looked up only when it is needed."""

from collections.abc import Mapping
from typing import Any

from piton.errors import did_you_mean
from piton.graph.expressions import functions
from piton.graph.expressions.budget import Budget
from piton.graph.expressions.syntax import Expr, spell
from piton.graph.expressions.values import ExpressionError, Undefined, as_text, describe, field


class Evaluator:
    def __init__(self, names: Mapping[str, Any]) -> None:
        self._names = names
        self.budget = Budget()

    def value(self, tree: Expr) -> Any:
        budget, args = self.budget, tree.args
        budget.spend(1)
        match tree.op:
            case "constant":
                return tree.value
            case "name" | "get":
                found, source = self._look_up(tree)
                found = _as_plain_data(found)
                if source:
                    budget.read(source, found)
                return found
            case "not":
                return not self.value(args[0])
            case "and" | "or":
                for arg in args:
                    if bool(result := self.value(arg)) == (tree.op == "or"):
                        break
                return result
            case "if":
                return self.value(args[1] if self.value(args[0]) else args[2])
            case "compare":
                left = self.value(args[0])
                for sign, arg in zip(tree.value, args[1:], strict=True):
                    if not functions.compare(budget, sign, left, left := self.value(arg)):
                        return False
                return True
            case "arithmetic":
                result = self.value(args[0])
                for sign, arg in zip(tree.value, args[1:], strict=True):
                    result = functions.calculate(budget, sign, result, self.value(arg))
                return result
            case "list":
                return self._values(args)
            case "concat":
                return "".join(map(as_text, self._values(args)))
            case "object":
                values = self._values(args)
                return dict(zip(map(as_text, values[::2]), values[1::2], strict=True))
            case "slice":
                return _slice(self.value(args[0]), [self.value(arg) for arg in args[1:]])
        return self._call(tree)

    def _values(self, trees: tuple[Expr, ...]) -> list[Any]:
        values, total = [], 0
        for tree in trees:
            values.append(self.value(tree))
            total += self.budget.measure(values[-1])
            self.budget.fit(total)
        return values

    def _look_up(self, tree: Expr) -> tuple[Any, tuple[Any, ...] | None]:
        """A value whose lazy mappings are untouched, and its path if it comes from outside."""
        if tree.op == "name":
            if tree.value not in self._names:
                near = did_you_mean(tree.value, self._names)
                raise Undefined(f'there is no "{tree.value}" here.{near}')
            return self._names[tree.value], (tree.value,)
        if tree.op != "get":
            return self.value(tree), None
        holder, source = self._look_up(tree.args[0])
        try:
            key = self.value(tree.args[1])
        except Undefined as error:
            raise ExpressionError(str(error)) from None
        found = field(holder, key, spell(source) if source else "the value")
        return found, source and (*source, key)

    def _call(self, tree: Expr) -> Any:
        name, budget = tree.value, self.budget
        if tree.op == "function":
            return functions.call_function(budget, name, *self._arguments(tree, 0))
        try:
            subject = self.value(tree.args[0])
        except Undefined:
            if tree.op == "test" and name in ("defined", "undefined"):
                return name == "undefined"
            if tree.op == "filter" and name in ("default", "d"):
                return next(iter(self._arguments(tree, 1)[0]), "")
            raise
        if tree.op == "filter" and name in ("default", "d") and len(tree.args) == 2:
            return subject
        apply = {
            "filter": functions.apply_filter,
            "test": functions.apply_test,
            "method": functions.call_method,
        }[tree.op]
        return apply(budget, name, subject, *self._arguments(tree, 1))

    def _arguments(self, tree: Expr, first: int) -> tuple[list[Any], dict[str, Any]]:
        values = self._values(tree.args[first:])
        split = len(values) - len(tree.keywords)
        return values[:split], dict(zip(tree.keywords, values[split:], strict=True))


def _as_plain_data(value: Any) -> Any:
    """A lazy mapping or a tuple as plain data, now that all of it is wanted."""
    if isinstance(value, Mapping) and not isinstance(value, dict):
        return {key: _as_plain_data(each) for key, each in value.items()}
    return list(value) if isinstance(value, tuple) else value


def _slice(value: Any, bounds: list[Any]) -> Any:
    if not isinstance(value, str | list):
        raise ExpressionError(f"cannot slice {describe(value)}.")
    if any(bound is not None and type(bound) is not int for bound in bounds) or 0 in bounds[2:]:
        raise ExpressionError("a slice takes integers, and a step that is not 0.")
    return value[slice(*bounds)]
