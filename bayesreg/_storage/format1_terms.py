"""The terms of a fit in format 1, rewritten so that they compute what they did in that fit.

Format 1 took exp10(x) for x¹⁰. It also left truth values to NumPy, whose + is a logical or.
Formats 2 and 3 mark such terms, if the fit was saved again.
"""

import ast
import json
import re
from collections.abc import Callable

from .._data.formula.expressions import parse, text
from .._data.formula.functions import OPERATORS, learning_calls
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


def rewritten(schema: Record) -> Record:
    """Give each marked term of a schema in format 3 the expression that computes it."""
    return _with_factors(schema, lambda old: _rewritten(old) if old["format1"] else old)


def _with_factors(schema: Record, convert: Callable[[Record], Record]) -> Record:
    return schema | {
        name: schema[name] | {"terms": [list(map(convert, term)) for term in schema[name]["terms"]]}
        for name in ("features", "noise")
    }


def _rewritten(old: Record) -> Record:
    # It learned no order of levels, so new rows bring their own.
    state = {"calls": json.loads(old["state"])["calls"]}
    if (expression := text(_Rewriter().visit(parse(old["name"])))) != text(parse(old["name"])):
        state["expression"] = expression
    return old | {"state": json.dumps(state)}


class _Rewriter(ast.NodeTransformer):
    """The types of the columns were not saved, so any +, − or × may have met truth values."""

    def visit(self, node: ast.AST) -> ast.AST:
        match node := self.generic_visit(node):
            case ast.Call(func=ast.Name(id="exp10"), args=[x]):
                return ast.Call(parse("np.power"), [x, ast.Constant(10)], [])
            case ast.BinOp(left, ast.Add(), right) if _may_be_truth(left) and _may_be_truth(right):
                return ast.Call(ast.Name("_plus"), [left, right], [])
            case ast.UnaryOp(ast.USub(), operand) if _may_be_truth(operand):
                return ast.Call(ast.Name("_minus"), [operand], [])
            case ast.BinOp(left, ast.Mult(), right) if _may_be_truth(left) and _may_be_truth(right):
                return ast.Call(ast.Name("_times"), [left, right], [])
        return node


def _may_be_truth(node: ast.AST) -> bool:
    match node:
        case ast.Name() | ast.Compare() | ast.UnaryOp(ast.Invert()):
            return True
        case ast.Call(func=ast.Name(id=name)):
            return name in OPERATORS
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def _state(expression: str, state: str) -> str:
    """Format 1 keyed each call's state by its text, with aliases for functions and `names`."""
    aliases = {f"_quoted_{j}": name for j, name in enumerate(re.findall("`[^`]*`", expression))}
    states = {
        re.sub(r"\b_call_|\b_quoted_\d+", lambda alias: aliases.get(alias[0], ""), call): learned
        for call, learned in json.loads(state).items()
    }
    states = {text(parse(call)): learned for call, learned in states.items()}
    return json.dumps({"calls": [states[text(call)] for call in learning_calls(parse(expression))]})
