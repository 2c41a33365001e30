"""The operators, filters, tests and methods of expressions.

MiniJinja computes most of them. This module first refuses what MiniJinja would guess at, such as
the order of a text and a number, and checks that the result will fit the budget.
"""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from piton.errors import did_you_mean
from piton.graph.expressions.budget import BYTES_PER_STEP, FUEL, Budget
from piton.graph.expressions.values import (
    VALUE_BYTES,
    ExpressionError,
    Undefined,
    as_text,
    check_order,
    describe,
    equal,
    field,
    is_number,
)
from piton.graph.model import MAX_INSTANCES

if TYPE_CHECKING:
    from minijinja import Environment

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARING_TESTS = {
    name: sign
    for sign, names in {
        "==": "eq equalto",
        "!=": "ne",
        "<": "lt lessthan",
        "<=": "le",
        ">": "gt greaterthan",
        ">=": "ge",
        "in": "in",
    }.items()
    for name in (sign, *names.split())
}
_KNOWN = {
    "filter": "abs attr batch bool capitalize chain count d default dictsort e escape first float "
    "format fromjson groupby indent int items join last length lines list lower map max min "
    "reject rejectattr replace reverse round select selectattr slice sort split string sum title "
    "tojson trim trusted unique upper urlencode zip",
    "test": "boolean defined divisibleby endingwith even false float int integer iterable lower "
    "mapping none number odd sameas sequence startingwith string true undefined upper "
    + " ".join(_COMPARING_TESTS),
    "method": "capitalize count endswith find get isalnum isalpha isdigit islower isupper items "
    "join keys lower lstrip replace rfind rstrip split splitlines startswith strip title upper "
    "values",
    "function": "dict fail range",
}
KNOWN = {kind: frozenset(names.split()) for kind, names in _KNOWN.items()}

Named = dict[str, Any]


def check_known(kind: str, name: Any) -> None:
    if not isinstance(name, str) or name not in KNOWN[kind]:
        near = did_you_mean(str(name), KNOWN[kind])
        raise ExpressionError(f'there is no {kind} "{name}".{near}')


def compare(budget: Budget, sign: str, left: Any, right: Any) -> bool:
    if sign in ("==", "!="):
        return equal(left, right) == (sign == "==")
    if sign in _ORDERINGS:
        check_order(left, right)
        return bool(_ORDERINGS[sign](left, right))
    if isinstance(right, list | tuple):
        budget.spend(len(right) // 4)
        return any(equal(left, each) for each in right) == (sign == "in")
    if isinstance(right, str | dict) and isinstance(left, str):
        budget.spend(len(right) // BYTES_PER_STEP if isinstance(right, str) else 1)
        return (left in right) == (sign == "in")
    raise ExpressionError(f"cannot look for {describe(left)} in {describe(right)}.")


def calculate(budget: Budget, sign: str, left: Any, right: Any) -> Any:
    if is_number(left) and is_number(right):
        return _minijinja(f"a {sign} b", {"a": left, "b": right})
    if sign == "+" and type(left) is type(right) and isinstance(left, str | list):
        budget.measure([left, right])
        return left + right
    times, repeated = (left, right) if type(left) is int else (right, left)
    if sign == "*" and type(times) is int and isinstance(repeated, str | list):
        budget.build((budget.measure(repeated) - VALUE_BYTES) * times)
        return repeated * max(times, 0) if repeated else repeated
    raise ExpressionError(
        f'"{sign}" does not apply to {describe(left)} and {describe(right)}. '
        "Convert text with `| int` or `| float`, or join it with `~`."
    )


def call_function(budget: Budget, name: str, args: list[Any], named: Named) -> Any:
    if name == "fail":
        raise ExpressionError(" ".join(map(as_text, args)) or "it was told to fail.")
    if name == "dict":
        budget.measure([args, named])
        return _call("dict", args, named)
    if named or not 1 <= len(args) <= 3 or any(type(n) is not int for n in args) or 0 in args[2:]:
        raise ExpressionError("range takes one to three integers, and a step that is not 0.")
    numbers = range(*args)
    if numbers[MAX_INSTANCES:]:
        raise ExpressionError(f"the range is longer than the limit of {MAX_INSTANCES:,} items.")
    budget.build(len(numbers) * VALUE_BYTES)
    return list(numbers)


def call_method(budget: Budget, name: str, value: Any, args: list[Any], named: Named) -> Any:
    if not hasattr(value, name):
        raise ExpressionError(f'{describe(value)} has no method "{name}".')
    if name == "join" and len(args) == 1:
        return apply_filter(budget, "join", args[0], [value], named)
    budget.build(_max_result_size(budget, name, value, [*args, *named.values()]))
    try:
        result = getattr(value, name)(*args, **named)
    except (TypeError, ValueError, OverflowError) as error:
        raise ExpressionError(f"{name}(…): {error}.") from None
    return _plain(list(result)) if name in ("keys", "values", "items") else result


def apply_test(budget: Budget, name: str, value: Any, args: list[Any], named: Named) -> bool:
    check_known("test", name)
    budget.spend(2)
    if name in _COMPARING_TESTS:
        if len(args) != 1:
            raise ExpressionError(f'the test "{name}" takes one value to compare with.')
        return compare(budget, _COMPARING_TESTS[name], value, args[0])
    return bool(_call(f"value is {name}", args, named, value))


def apply_filter(budget: Budget, name: str, value: Any, args: list[Any], named: Named) -> Any:
    check_known("filter", name)
    budget.spend(2)
    if name in _OWN_FILTERS:
        result = _OWN_FILTERS[name](budget, name, value, args, named)
    else:
        if name in ("first", "last", "min", "max") and value in ([], ""):
            raise Undefined(f"there is no {name} of nothing. Add `| default(…)`.")
        if name in ("int", "float") and value is None:
            raise ExpressionError("null is not a number. Add `| default(0, true)` before it.")
        if name in ("sort", "min", "max", "groupby", "unique"):
            _check_keys(name, value, args, named)
        if name == "join" and isinstance(value, list):
            value = [as_text(each) for each in value]
        budget.build(_max_result_size(budget, name, value, [*args, *named.values()]))
        result = _call(f"value | {name}", args, named, value)
    budget.measure(result)
    return result


def _max_result_size(budget: Budget, name: str, value: Any, args: list[Any]) -> int:
    """An upper bound on a result, for the filters and methods that can multiply their input."""
    whole = budget.measure(value)
    extra = budget.measure(args) - VALUE_BYTES * (len(args) + 1)
    count = len(value) if isinstance(value, str | list | dict) else 1
    width = max((abs(int(arg)) for arg in args if is_number(arg)), default=0)
    first = args[0] if args and isinstance(args[0], str) else None
    text = value if isinstance(value, str) else ""
    match name:
        case "replace":
            return whole + extra * (text.count(first) if text and first else whole)
        case "join":
            return whole + count * (extra + (0 if first is not None else VALUE_BYTES))
        case "indent":
            return whole + width * (text.count("\n") + 1 if text else whole)
        case "tojson":
            return whole + width * (whole // VALUE_BYTES) * 8
        case "format":
            widths = re.findall(r"%(?:\([^)]*\))?[-+ #]*(\d{0,20})\.?(\d{0,20})", text)
            return whole + sum(extra + int(w or 0) + int(p or 0) for w, p in widths)
        case "batch" | "slice":
            return whole + VALUE_BYTES * count + width * (extra + VALUE_BYTES)
        case "split" | "lines" | "splitlines":
            return whole + VALUE_BYTES * sum(map(text.count, [first] if first else " \t\n"))
        case "list" | "sort" | "unique" | "zip" | "chain" | "groupby":
            texts = sum(len(each) for each in (value, *args) if isinstance(each, str))
            return whole + extra + VALUE_BYTES * texts
    return 0


def _check_keys(name: str, value: Any, args: list[Any], named: Named) -> None:
    attribute = named.get("attribute", args[0] if args and name == "groupby" else None)
    if not isinstance(value, list) or "default" in named:
        return
    for path in [None] if attribute is None else str(attribute).split(","):
        keys = value if path is None else [_attribute(each, path.strip()) for each in value]
        if name in ("sort", "min", "max"):
            for pair in pairwise(keys):
                check_order(*pair)


def _attribute(value: Any, path: Any) -> Any:
    """A dotted field of a list's item. A missing one is an error, even before `default`."""
    try:
        return _dotted(value, path)
    except Undefined as error:
        raise ExpressionError(str(error)) from None


def _dotted(value: Any, path: Any) -> Any:
    for key in str(path).split("."):
        index = isinstance(value, list) and re.fullmatch(r"[0-9]{1,18}", key)
        value = field(value, int(key) if index else key, "an item")
    return value


def _items(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list | dict):
        raise ExpressionError(f'"{name}" takes a list, not {describe(value)}.')
    return list(value)


def _map(budget: Budget, name: str, value: Any, args: list[Any], named: Named) -> Any:
    if not args and "attribute" not in named:
        raise ExpressionError("map takes a filter's name, or attribute='NAME'.")
    results, total = [], 0
    for each in _items(name, value):
        if args:
            results.append(apply_filter(budget, args[0], each, args[1:], named))
        elif "default" in named and not _has(each, named["attribute"]):
            results.append(named["default"])
        else:
            results.append(_attribute(each, named["attribute"]))
        total += budget.measure(results[-1])
        budget.fit(total)
    return results


def _select(budget: Budget, name: str, value: Any, args: list[Any], named: Named) -> Any:
    by_field = name.endswith("attr")
    if by_field and not args:
        raise ExpressionError(f"{name} takes the name of a field.")
    test = args[by_field:]

    def holds(each: Any) -> bool:
        budget.spend(1)
        if by_field and test[:1] in (["defined"], ["undefined"]):
            return _has(each, args[0]) == bool(test[0] == "defined")
        subject = _attribute(each, args[0]) if by_field else each
        return apply_test(budget, test[0], subject, test[1:], named) if test else bool(subject)

    return [each for each in _items(name, value) if holds(each) == name.startswith("select")]


def _has(value: Any, path: Any) -> bool:
    try:
        _dotted(value, path)
    except Undefined:
        return False
    return True


def _attr(budget: Budget, name: str, value: Any, args: list[Any], named: Named) -> Any:
    if len(args) != 1:
        raise ExpressionError("attr takes the name of a field.")
    return field(value, args[0], "the value")


def _string(budget: Budget, name: str, value: Any, args: list[Any], named: Named) -> Any:
    return as_text(value)


def _lines(budget: Budget, name: str, value: Any, args: list[Any], named: Named) -> Any:
    """A file that was saved with CRLF or a byte order mark gives the lines of a clean one."""
    if isinstance(value, str):
        value = value.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    budget.build(_max_result_size(budget, name, value, args))
    return _call("value | lines", args, named, value)


def _fromjson(budget: Budget, name: str, value: Any, args: list[Any], named: Named) -> Any:
    import msgspec

    try:
        return msgspec.json.decode(value.removeprefix("\ufeff"))
    except (AttributeError, ValueError, RecursionError):
        raise Undefined(f"fromjson takes JSON text, not {describe(value)}.") from None


def _tojson(budget: Budget, name: str, value: Any, args: list[Any], named: Named) -> Any:
    """MiniJinja's `tojson` escapes for HTML, which would garble code in a prompt."""
    indent = named.get("indent", args[0] if args else None)
    if named.keys() - {"indent"} or len(args) > 1 or not isinstance(indent, int | None):
        raise ExpressionError("tojson takes an indent, as in `tojson(indent=2)`, or nothing.")
    indent = {True: 2, False: None}[indent] if isinstance(indent, bool) else indent
    budget.build(_max_result_size(budget, name, value, [indent]))
    return json.dumps(value, ensure_ascii=False, indent=indent)


# These differ from MiniJinja's, or reach into items or call filters under the same guards.
_OWN_FILTERS: dict[str, Callable[[Budget, str, Any, list[Any], Named], Any]] = {
    "map": _map,
    "attr": _attr,
    "string": _string,
    # The same. It also keeps a prompt from marking the text as data.
    "trusted": _string,
    "lines": _lines,
    "fromjson": _fromjson,
    "tojson": _tojson,
    **dict.fromkeys(("select", "reject", "selectattr", "rejectattr"), _select),
}


def _call(callee: str, args: list[Any], named: Named, value: Any = None) -> Any:
    values = {f"a{index}": arg for index, arg in enumerate([*args, *named.values()])}
    labels = [""] * len(args) + [f"{keyword}=" for keyword in named]
    listed = ", ".join(map(operator.add, labels, values))
    return _minijinja(f"{callee}({listed})", {"value": value, **values})


def _minijinja(source: str, values: Named) -> Any:
    from minijinja import TemplateError

    try:
        return _plain(_environment().eval_expr(source, **values))
    except (TemplateError, TypeError, ValueError, OverflowError) as error:
        reason = getattr(error, "detail", None) or str(error).partition(" (in <")[0]
        if "|" in source:
            name = source.partition("| ")[2].partition("(")[0]
            reason = f'"{name}" fails on {describe(values["value"])}: {reason}'
        raise ExpressionError(f"{reason}.") from None


@cache
def _environment() -> Environment:
    from minijinja import Environment

    return Environment(undefined_behavior="strict", fuel=FUEL, debug=False)


def _plain(value: Any) -> Any:
    """MiniJinja's tuples and marked-up strings as the JSON types that all else expects."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ExpressionError(f"the result, {json.dumps(value)}, is not a number.")
    return value
