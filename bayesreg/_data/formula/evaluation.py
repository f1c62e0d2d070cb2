"""Evaluating an expression on a table, with the same result whatever the columns' dtypes."""

import ast
import json
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._util.errors import InputError
from ..encoding.levels import level_codes
from ..tables.column_types import (
    composed,
    floats,
    has_values,
    is_numeric,
    is_text,
    kind,
)
from ..tables.frames import numeric_column
from .expressions import label_variables, parse, text, too_long, unquoted, variables
from .functions import COMPLETED, FUNCTIONS, OPERATORS, Counts, evaluated_as, learning_calls

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_LOGIC: dict[type, Callable[..., Any]] = {
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Invert: np.logical_not,
}
_ORDER = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_COMPARISONS = {ast.Eq: operator.eq, ast.NotEq: operator.ne, **_ORDER}
_EXACT = 2**53
_INEXACT = "numbers past 2**53 lose their last digits. Add the result to the table as a column"
_KEEP_TRUTH = ("C", "I", "np.where", "np.invert", "np.bitwise_")


def evaluate(
    expression: str,
    frame: pd.DataFrame,
    state: str,
    counts: Counts = None,
    completed: bool = False,
) -> tuple[Any, str]:
    """Return the expression's value on a table, and the state that it has learned, as JSON.

    Given that `state` again, it reuses its centres, scales, knots and orders of levels. While it
    learns them, a row stands for `counts` cases. A `completed` basis has its column 0 too.
    """
    learned = json.loads(state, object_hook=_from_json)
    if completed:
        learned["calls"][0][COMPLETED] = True
    try:
        with np.errstate(all="ignore"):
            value = _Program(evaluated_as(expression, state), frame, learned, counts).run()
        return value, json.dumps(learned, default=_to_json, sort_keys=True)
    except RecursionError:
        raise too_long() from None
    except Exception as error:  # The expression is the user's, so any failure is bad input.
        reason = str(error).rstrip(".")
        raise InputError(f"Cannot evaluate {expression!r} in the formula: {reason}.") from None


class _Program:
    """An expression's syntax tree, in which columns, functions and operators are bound to ours."""

    def __init__(
        self,
        expression: str,
        frame: pd.DataFrame,
        learned: dict[str, Any],
        counts: Counts,
    ) -> None:
        self.expression, self.frame, self.counts = expression, frame, counts
        self.root = ast.Expression(tree := parse(expression))
        self.scope: dict[str, Any] = {"np": np}
        self.aliases: dict[str, ast.Name] = {}
        lambdas = [node for node in ast.walk(tree) if isinstance(node, ast.Lambda)]
        self.by_cell = {node for function in lambdas for node in ast.walk(function)}
        self.columns, self.labels = set(variables(tree)), set(label_variables(tree)) - self.by_cell
        calls = learning_calls(tree)
        # To NumPy's own operators, only its own bool is a truth value.
        self.has_operators = any(getattr(node, "id", None) in OPERATORS for node in ast.walk(tree))
        words = _words({unquoted(name.id) for name in self.columns - self.labels}, frame)
        learned.setdefault("calls", [{} for _ in calls])
        if "orders" not in learned:
            learned["orders"] = sorted(_orders(tree, frame).items())
        _check_words(words, learned.setdefault("words", words), frame)
        self.orders = dict(learned["orders"])
        self.states = dict(zip(calls, learned["calls"], strict=True))

    def run(self) -> Any:
        for parent in reversed(list(ast.walk(self.root))):
            for field, child in ast.iter_fields(parent):
                if isinstance(child, list):
                    child[:] = map(self._replaced, child)
                elif not (field == "func" and isinstance(child, ast.Name)):
                    setattr(parent, field, self._replaced(child))
        return eval(compile(ast.fix_missing_locations(self.root), "formula", "eval"), self.scope)

    def _replaced(self, node: Any) -> Any:
        match node:
            case ast.Name(id=spelling) if node in self.labels:
                return self._bound(self._column(unquoted(spelling), as_label=True))
            case ast.Name(id=spelling) if node in self.columns:
                return self._alias(unquoted(spelling))
            case ast.arg(arg=name):  # x.map(lambda x: …)
                node.arg = self._alias(name).id
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() if node in self.by_cell:
                pass
            case ast.BinOp(left=left, op=sign, right=right):
                return ast.Call(self._bound(partial(self._operate, type(sign))), [left, right], [])
            case ast.UnaryOp(op=sign, operand=operand):
                return ast.Call(self._bound(partial(self._operate, type(sign))), [operand], [])
            case ast.Compare(left=left, ops=[sign], comparators=[right]):
                compare = partial(_compare, type(sign), type(sign) in _ORDER and bool(self.orders))
                return ast.Call(self._bound(compare), [left, right], [])
            case ast.Call(func=ast.Name() | ast.Attribute(value=ast.Name(id="np"))):
                node.func = self._bound(self._function(node))
        return node

    def _bound(self, value: Any) -> ast.Name:
        self.scope[name := f"_{len(self.scope)}"] = value
        return ast.Name(name, ast.Load())

    def _alias(self, name: str) -> ast.Name:
        if name not in self.aliases:
            self.aliases[name] = self._bound(self._column(name))
        return self.aliases[name]

    def _column(self, name: str, as_label: bool = False) -> pd.Series:
        """Return a copy of a column. Integers become floats, since x**5 would overflow silently."""
        column = self.frame[name]
        holds = kind(column)
        if name in self.orders:
            codes = level_codes(column, name, tuple(self.orders[name]))
            order = pd.Categorical.from_codes(codes, self.orders[name], ordered=True)
            return pd.Series(order, column.index)
        if holds == "label" and not as_label and is_text(column):
            return column.astype(object)
        if holds == "label" or as_label:
            return column.copy()
        if holds == "truth" and (column.dtype == bool or not self.has_operators):
            return column.astype(bool)
        return pd.Series(floats(column), column.index, copy=True)

    def _function(self, call: ast.Call) -> Callable[..., Any]:
        name = text(call.func)
        if name in OPERATORS:
            return OPERATORS[name]
        function = getattr(np, name[3:]) if name.startswith("np.") else FUNCTIONS[name]
        if call in self.states:
            return partial(function, self.states[call], self.counts)
        if name.startswith(_KEEP_TRUTH):
            return function
        return lambda *values, **options: function(*map(_number, values), **options)

    def _operate(self, sign: Any, *values: Any) -> Any:
        if sign is ast.BitXor and any(_dtype_kind(value) != "b" for value in values):
            raise ValueError(f"write a power as {self.expression.replace(' ^ ', '**')}")
        if sign in _LOGIC:
            return _LOGIC[sign](*map(_truth, values))
        if sign not in _ARITHMETIC:
            raise ValueError("it has an operator that does not apply to columns; 'not' is ~")
        if sign is not ast.Add and any(isinstance(v, list | tuple) or is_text(v) for v in values):
            raise ValueError("it does arithmetic on text or a list")
        if sign is ast.Mod and _is_inexact(values[0]):
            raise ValueError(_INEXACT)
        if sign is ast.Pow and all(isinstance(value, int) for value in values):
            float(values[0]) ** values[1]  # A float overflows at once, but an integer never ends.
        return _ARITHMETIC[sign](*map(_number, values))


def _dtype_kind(value: Any) -> str:
    return getattr(value, "dtype", np.dtype(type(value) if np.isscalar(value) else object)).kind


def _number(value: Any) -> Any:
    """Convert truth values to floats, so that True + True is 2 and exp(True) has all its digits."""
    return value.astype(float) if hasattr(value, "astype") and _dtype_kind(value) == "b" else value


def _is_inexact(value: Any) -> bool:
    return _dtype_kind(value) == "f" and bool(np.any(np.abs(value) >= _EXACT))


def _truth(value: Any) -> Any:
    if _dtype_kind(value) == "b":
        return value
    if _dtype_kind(value) not in "iuf" or not np.isin(value, (0, 1)).all():
        raise ValueError("&, | and ~ take truth values, as in I((x > 1) & (z < 2))")
    return value == 1


def _compare(sign: Any, ranked: bool, *sides: Any) -> Any:
    if sign not in _COMPARISONS:
        raise ValueError("'in' and 'is' do not work row by row. Write (g == 'a') | (g == 'b')")
    if sign not in _ORDER and any(isinstance(side, int) and abs(side) >= _EXACT for side in sides):
        raise ValueError(_INEXACT)
    if any(map(is_text, sides)):
        if any(_holds_numbers(side) for side in sides):
            raise ValueError("it compares numbers or truth values with text, which never match")
        sides = tuple(side if ranked else _comparable(side) for side in sides)
    return _COMPARISONS[sign](*sides)


def _holds_numbers(value: Any) -> bool:
    return has_values(value) if isinstance(value, pd.Series) else _dtype_kind(value) in "biuf"


def _comparable(value: Any) -> Any:
    """Return a string, or a column of them, in the Unicode form in which they are compared."""
    if isinstance(value, pd.Series) and is_text(value):
        return value.astype(object).map({cell: _comparable(cell) for cell in value.unique()})
    if isinstance(value, str):
        return composed(value)
    return value.astype(object) if hasattr(value, "cat") else value


def _words(names: set[str], frame: pd.DataFrame) -> list[str]:
    """Return the columns that hold no numbers, on which + and > mean something else."""
    return sorted(n for n in names if not (is_numeric(frame[n]) or has_values(frame[n])))


def _check_words(words: list[str], in_fit: list[str], frame: pd.DataFrame) -> None:
    for name in sorted(set(words) ^ set(in_fit)):
        if name in in_fit:
            raise ValueError(f"{name!r} holds numbers, but held none in the fit")
        numeric_column(frame[name], f"Column {name!r}")  # This raises, and names the first value.


def _orders(tree: ast.expr, frame: pd.DataFrame) -> dict[str, list[str]]:
    """Get the orders of levels that size > 'small' or size.cat.codes needs, for use on new rows."""
    orders = {}
    for node in ast.walk(tree):
        match node:
            case ast.Compare(ops=[sign]) if type(sign) in _ORDER:
                sides, needs_order = [node.left, *node.comparators], True
            case ast.Attribute(attr="cat"):
                sides, needs_order = [node.value], False
            case _:
                continue
        for name in {unquoted(side.id) for side in sides if isinstance(side, ast.Name)}:
            dtype = frame[name].dtype
            declared = isinstance(dtype, pd.CategoricalDtype) and (dtype.ordered or not needs_order)
            if declared and is_text(frame[name]):
                orders[name] = list(map(str, dtype.categories))
    return orders


def _to_json(value: Any) -> Any:
    return {"array": np.asarray(value).tolist()} if np.ndim(value) else float(value)


def _from_json(record: dict[str, Any]) -> Any:
    if list(record) == ["array"]:
        return np.array(record["array"])
    return {int(key) if key.isdigit() else key: value for key, value in record.items()}
