"""Which expressions a formula may hold, and the narrower set that is safe to store and load."""

import ast
from collections.abc import Collection

import numpy as np

from ..._util.errors import InputError, unknown_name
from .expressions import as_python, parse, text, variables
from .functions import FUNCTIONS, OPERATORS

NUMPY_NAMES = frozenset(
    """abs arccos arcsin arcsinh arctan arctanh cbrt ceil clip cos cosh e exp exp2 expm1 floor log
    log10 log1p log2 maximum minimum pi power round sign sin sinh sqrt square tan tanh
    where""".split()  # noqa: SIM905
)
_SYNTAX = (
    *(ast.Name, ast.Load, ast.Constant, ast.keyword, ast.List, ast.Tuple),
    *(ast.UnaryOp, ast.unaryop, ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
)
_LEVELS = "C(g, levels=['b', 'a', 'c']), with the reference level first"
_ELSEWHERE = {
    **{name: f"np.{name}" for name in NUMPY_NAMES - FUNCTIONS.keys()},
    **dict.fromkeys(["factor", "ordered"], "C(g)"),
    **dict.fromkeys(["relevel", "Treatment"], _LEVELS),
    **dict.fromkeys(["lo", "loess", "pspline"], "the smooth s(x)"),
    "c": "a list, such as [1, 2]",
    "ifelse": "np.where",
    "pmax": "np.maximum",
    "pmin": "np.minimum",
    "Q": "the name in `backticks`",
    "offset": "offset(…) as a term of its own, right of the tilde",
    "rcs": "ns(x, df=4)",
    "interaction": "a:b",
    "ar": "the formula without it, and give the model noise=AR1Noise()",
    "Surv": "Surv(time, status) alone, left of the tilde",
    "cens": "the response alone, and mark its rows with censored=",
    "trials": "the successes as the response, and give trials=",
    "se": "the response alone, and give its standard errors as row_sigma=",
    "me": "the column alone, and give its standard errors in x_sigma=",
    "thres": "the response alone, and give family='ordinal'",
    "weights": "the response alone, and give weights=",
    **dict.fromkeys(["Error", "cluster", "frailty", "gr"], "a random effect, such as (1 | g)"),
}
_NO_EQUIVALENT = {
    "lags and differences": ("lag", "lead", "diff", "L", "d", "shift", "cumsum"),
    "binning and ranks": ("cut", "ntile", "rank"),
    "smooths of several variables": ("te", "ti", "t2", "gp"),
    "multiple imputation": ("mi",),
    "monotonic effects": ("mo",),
    "correlated errors other than AR1Noise": ("ma", "arma", "cosy", "unstr", "car", "sar", "fcor"),
    "several responses at once": ("cbind", "mvbind"),
    "truncation": ("trunc",),
    "the Cox model": ("strata", "tt"),
    "multiple membership": ("mm",),
}
"""The functions of R, brms and mgcv that have no counterpart here, by what they are for."""


def checked(written: str, columns: Collection[str]) -> ast.expr:
    """Parse what a user wrote and refuse it if Python would read it otherwise than it was meant."""
    return check_tree(parse(as_python(written, columns)))


def check_tree(tree: ast.expr) -> ast.expr:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            _check_call(node)
            if text(node.func) == "s" and node is not tree:
                raise InputError(f"{text(node)} must be a term of its own, and not inside another.")
        elif isinstance(node, ast.Compare):
            _check_comparison(node)
    return tree


def _check_call(call: ast.Call) -> None:
    name, keywords = text(call.func), {keyword.arg for keyword in call.keywords}
    if name in _ELSEWHERE:
        raise InputError(f"There is no formula function {name!r}. Write {_ELSEWHERE[name]}.")
    for purpose in (purpose for purpose, names in _NO_EQUIVALENT.items() if name in names):
        counted = " For successes and failures, give the successes and trials=."
        raise InputError(
            f"There is no formula function {name!r}: bayesreg does not support {purpose}. "
            f"See docs/unsupported.md for what to do instead.{counted if name == 'cbind' else ''}"
        )
    if isinstance(call.func, ast.Name) and name not in FUNCTIONS:
        raise unknown_name("formula function", name, [*sorted(FUNCTIONS), "np.…"])
    if name == "C" and (len(call.args) > 1 or keywords - {"levels", "values"}):
        raise InputError(f"{text(call)}: C takes no contrasts. Write {_LEVELS}.")
    function = vars(np).get(name[3:]) if name.startswith("np.") else FUNCTIONS.get(name)
    # NumPy takes one more argument for the place to write its result, and ignores its values.
    takes = function.nin if isinstance(function, np.ufunc) else None
    if takes and (len(call.args) > takes or keywords & {"out", "where", "base"}):
        hint = " For a base b, write I(log(x) / log(b))." if function is np.log else ""
        raise InputError(f"{text(call)}: {name} takes {takes} argument(s).{hint}")


def _check_comparison(comparison: ast.Compare) -> None:
    first, last = comparison.left, comparison.comparators[-1]
    bare = [first] if first.col_offset == comparison.col_offset else []
    bare += [last] if last.end_col_offset == comparison.end_col_offset else []
    joined = any(isinstance(getattr(side, "op", None), ast.BitAnd | ast.BitOr) for side in bare)
    if joined or len(comparison.ops) > 1:
        raise InputError(
            f"In {text(comparison)}, put each comparison in parentheses of its own, as in "
            "I((x > 1) & (x < 2)): & and | bind more tightly than a comparison does."
        )


def outside_grammar(expression: str) -> str | None:
    """Return the first part of an expression that a saved fit may not hold, or None."""
    for node in ast.walk(parse(expression)):
        if not _allowed(node):
            return text(node) or type(node).__name__
    return None


def _allowed(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value=ast.Name(id="np"), attr=name):
            return name in NUMPY_NAMES
        case ast.Call(func=ast.Name(id=name)):
            return name in FUNCTIONS or name in OPERATORS
        case ast.Call(func=function):
            return isinstance(function, ast.Attribute)  # The attribute is checked as its own node.
        case ast.BinOp(op=operator):
            # 9**9**9 and "a" * 10**12 would hang the reader without running any foreign code.
            sequence = any(
                isinstance(side, ast.List | ast.Tuple)
                or (isinstance(side, ast.Constant) and isinstance(side.value, str | bytes))
                for side in (node.left, node.right)
            )
            return not sequence and (not isinstance(operator, ast.Pow) or bool(variables(node)))
    return isinstance(node, _SYNTAX)
