"""The terms of a fit in format 1, rewritten so that they compute what they did in that fit.

Format 1 took exp10(x) for x¹⁰. It also left truth values to NumPy, whose + is a logical or.
Formats 2 and 3 mark such terms, if the fit was saved again.
"""

import ast
import json
import re
from collections.abc import Callable

import numpy as np

from .._data.formula.expressions import parse, text
from .._data.formula.functions import learning_calls
from .._util.types import Values
from .schemas import Record

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?(e-\d+)?")  # as it named such a level


def marked(schema: Record) -> Record:
    """Convert a schema from format 1 to format 2."""

    def factor(old: Record) -> Record:
        numbers = all(map(_NUMBER.fullmatch, old["parts"]))
        return old | {
            "state": _state(old["name"], old["state"]) if old["computed"] else "{}",
            "by_value": old["computed"] and old["categorical"] and numbers,
            "sums_to_one": False,
            "format1": old["computed"],
        }

    return _with_factors(schema, factor) | {"offsets": []}


def rewritten(schema: Record, statistics: Values) -> Record:
    """Rewrite the marked terms of a schema in format 3, given the statistics of its columns."""
    mean = statistics["origin"] + statistics["plain_mean"]
    square = mean**2 + statistics["plain_squares"] / statistics["count"]
    is_binary = (mean > 0) & np.isclose(mean, square, rtol=1e-10, atol=0)
    names = schema["features"]["names"]
    binary = {name for name, is_so in zip(names, is_binary, strict=False) if is_so}
    return _with_factors(schema, lambda old: _rewritten(old, binary) if old["format1"] else old)


def _with_factors(schema: Record, convert: Callable[[Record], Record]) -> Record:
    return schema | {
        name: schema[name] | {"terms": [list(map(convert, term)) for term in schema[name]["terms"]]}
        for name in ("features", "noise")
    }


def _rewritten(old: Record, binary: set[str]) -> Record:
    """Rewrite a factor. `binary` names the features that were 0 or 1 in every row."""
    tree = _Rewriter().visit(parse(old["name"]))
    # The types of the columns were not saved, but an or of them leaves a sum that is never 2.
    match tree.args[0] if isinstance(tree, ast.Call) and text(tree.func) == "I" else tree:
        case ast.BinOp(op=ast.Add()) as total if old["name"] in binary:
            tree = parse(f"I({text(total)} > 0)")
    name = old["name"] if text(tree) == text(parse(old["name"])) else text(tree)
    # It learned no order of levels, so new rows bring their own.
    return old | {"name": name, "state": json.dumps({"calls": json.loads(old["state"])["calls"]})}


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        match node := self.generic_visit(node):
            case ast.Call(func=ast.Name(id="exp10"), args=[x]):
                return ast.Call(parse("np.power"), [x, ast.Constant(10)], [])
            case ast.BinOp(left, ast.Add(), right) if _is_truth(left) and _is_truth(right):
                return ast.BinOp(left, ast.BitOr(), right)
            case ast.UnaryOp(ast.USub(), operand) if _is_truth(operand):
                return ast.UnaryOp(ast.Invert(), operand)
        return node


def _is_truth(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            return _is_truth(left) and _is_truth(right)
        case ast.Compare() | ast.UnaryOp(ast.Invert()) | ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
            return True
    return False


def _state(expression: str, state: str) -> str:
    """Format 1 keyed each call's state by its text, with aliases for functions and `names`."""
    aliases = {f"_quoted_{j}": name for j, name in enumerate(re.findall("`[^`]*`", expression))}
    states = {
        re.sub(r"\b_call_|\b_quoted_\d+", lambda alias: aliases.get(alias[0], ""), call): learned
        for call, learned in json.loads(state).items()
    }
    states = {text(parse(call)): learned for call, learned in states.items()}
    return json.dumps({"calls": [states[text(call)] for call in learning_calls(parse(expression))]})
