"""Evaluate one expression of a formula, and say whether it is safe to store and load."""

import ast
import json
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._util.errors import InputError, unknown_name
from ..tables import floats, is_numeric

TRANSFORMS = frozenset(
    "I bs cc center cr cs exp exp10 exp2 log log10 log2 poly scale standardize".split()  # noqa: SIM905
)
FUNCTIONS = TRANSFORMS | {"C", "abs", "sqrt"}
NUMPY_NAMES = frozenset(
    """abs arccos arcsin arcsinh arctan arctanh cbrt ceil clip cos cosh e exp exp2 expm1 floor log
    log10 log1p log2 maximum minimum pi power round sign sin sinh sqrt square tan tanh
    where""".split()  # noqa: SIM905
)
_SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.keyword, ast.List, ast.Tuple),
    *(ast.UnaryOp, ast.unaryop, ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
)


class Declared(NamedTuple):
    """What `C(...)` returns: values that the user calls a factor, and their order if given."""

    values: Any
    levels: Any


def _declare(values: Any, *, levels: Any = None) -> Declared:
    return Declared(values, levels)


def _parse(expression: str) -> tuple[ast.Expression, dict[str, str]]:
    """The syntax tree, and the column behind each identifier that stands for a `quoted name`."""
    aliases: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        aliases[name := f"_quoted_{len(aliases)}"] = match[1]
        return name

    try:
        return ast.parse(re.sub(r"`([^`]*)`", alias, expression).strip(), mode="eval"), aliases
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"Cannot read {expression!r} in the formula: {error}") from None


def _variables(tree: ast.AST) -> list[str]:
    """The identifiers that stand for data: neither `np` nor a function being called."""
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = (n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and id(n) not in called)
    return [name for name in dict.fromkeys(names) if name != "np"]


def inputs(expression: str) -> tuple[str, ...]:
    """The columns that an expression reads."""
    tree, aliases = _parse(expression)
    return tuple(dict.fromkeys(aliases.get(name, name) for name in _variables(tree)))


def label_inputs(expression: str) -> set[str]:
    """The columns that stand directly under `C()`."""
    tree, aliases = _parse(expression)
    found = set()
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id="C"), args=[ast.Name(id=name), *_]):
                found.add(aliases.get(name, name))
    return found


def evaluate(expression: str, frame: pd.DataFrame, state: str) -> tuple[Any, str]:
    """The expression's value on a table, and what its transforms have learned, as JSON.

    Given that `state` again, a transform reuses its centre, scale or knots.
    """
    from formulaic.transforms import TRANSFORMS as known
    from formulaic.utils.stateful_transforms import stateful_eval

    tree, aliases = _parse(expression)
    functions = {name: known[name] for name in TRANSFORMS}
    functions |= {"C": _declare, "abs": np.abs, "sqrt": np.sqrt}
    scope = {f"_call_{name}": function for name, function in functions.items()} | {"np": np}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            if node.func.id not in FUNCTIONS:
                raise unknown_name("formula function", node.func.id, [*sorted(FUNCTIONS), "np.…"])
            node.func.id = f"_call_{node.func.id}"  # a column may share a function's name
    for name in _variables(tree):
        column = frame[aliases.get(name, name)]
        # Integers would overflow silently in x**5; the copy keeps the user's table safe.
        whole = is_numeric(column) and column.dtype != bool
        whole &= aliases.get(name, name) not in label_inputs(expression)
        scope[name] = pd.Series(floats(column), frame.index, copy=True) if whole else column.copy()
    learned = json.loads(state, object_hook=_from_json)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            value = stateful_eval(ast.unparse(tree), scope, None, learned, None)
    except Exception as error:  # the expression is the user's: any failure is bad input
        raise InputError(f"Cannot evaluate {expression!r} in the formula: {error}") from None
    state = json.dumps(learned, default=_to_json, sort_keys=True)
    return getattr(value, "__wrapped__", value), state


def _to_json(value: Any) -> Any:
    return {"array": value.tolist()} if np.ndim(value) else value.item()


def _from_json(record: dict[str, Any]) -> Any:
    if list(record) == ["array"]:
        return np.array(record["array"])
    return {int(key) if key.isdigit() else key: value for key, value in record.items()}


def outside_grammar(expression: str) -> str | None:
    """The first part of an expression that a saved fit may not hold, or None."""
    tree, _ = _parse(expression)
    for node in ast.walk(tree):
        if not _allowed(node):
            return ast.unparse(node) or type(node).__name__
    return None


def _allowed(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value=ast.Name(id="np"), attr=name):
            return name in NUMPY_NAMES
        case ast.Call(func=ast.Name(id=name)):
            return name in FUNCTIONS
        case ast.Call(func=function):
            return isinstance(function, ast.Attribute)  # which is checked in its turn
        case ast.Name(id=name):
            return not name.startswith(("__", "_call_"))
        case ast.BinOp(op=operator):
            # 9**9**9 and "a" * 10**12 would hang the reader without running any foreign code.
            sides = (node.left, node.right)
            sequence = any(
                isinstance(side, ast.List | ast.Tuple)
                or (isinstance(side, ast.Constant) and isinstance(side.value, str | bytes))
                for side in sides
            )
            return not sequence and (bool(_variables(node)) or not isinstance(operator, ast.Pow))
    return isinstance(node, _SYNTAX)
