"""The functions that a formula may call.

Those that learn from the rows keep what they learn in `state`, and take a row as `counts` cases.
"""

import ast
import json
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._util.errors import InputError
from ..._util.types import Array
from .smooths import LARGEST_SIZE, LINEAR, learned_smooth, smooth_basis
from .splines import Bounds, inner_knots, natural_basis, one_case

MAX_COLUMNS = 100_000
MAX_TALL_COLUMNS = 10_000  # however many the rows
MAX_DENSE_COLUMNS = 2_000  # with a smooth, random effects or AR(1) errors
MAX_SPLINE_DEGREE = 50

State = dict[Any, Any]
Counts = Array | None
Basis = dict[int, Array]  # columns by their numbers

COMPLETED = "completed"
"""The key of a state that asks `bs` or `ns` for the column 0, which R leaves out."""


def check_width(columns: int, rows: int = 1) -> None:
    """Refuse a design that is too wide. A fit stores min(rows, columns) × columns numbers."""
    limit = min(max(MAX_TALL_COLUMNS**2 // max(rows, 1), MAX_TALL_COLUMNS), MAX_COLUMNS)
    if columns > limit:
        given = f" for {rows:,} rows" if limit < MAX_COLUMNS else ""
        raise InputError(
            f"The design has {columns:,} columns, and the limit is {limit:,}{given}. Select fewer "
            "columns, or merge the levels of large factors."
        )


def check_smooth_width(columns: int) -> None:
    if columns > MAX_DENSE_COLUMNS:
        raise InputError(
            f"With a smooth the limit is {MAX_DENSE_COLUMNS:,} columns, and the design has "
            f"{columns:,}. Select fewer, lower k, or use a spline such as ns(x, df=5)."
        )


def _check_basis(columns: int) -> None:
    if columns > MAX_TALL_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and the limit is {MAX_TALL_COLUMNS:,}")


@dataclass(frozen=True)
class Declared:
    """The result of `C(...)`: values that are declared a factor, and any order of its levels."""

    values: Any
    levels: Any


def _declare(values: Any, *, levels: Any = None) -> Declared:
    if levels is not None and (np.ndim(levels) != 1 or len(set(levels)) < len(levels)):
        raise ValueError("list each level once, the reference first, as in levels=['b', 'a', 'c']")
    return Declared(values, levels)


def _scale(
    state: State, counts: Counts, /, x: Any, center: Any = True, scale: Any = True, ddof: float = 1
) -> Any:
    """Return (x − center)/scale.

    True stands for the mean, and for the root mean square about it.
    """
    if isinstance(x, dict):
        return {j: _scale(state.setdefault(j, {}), counts, x[j], center, scale, ddof) for j in x}
    x = _numbers(x)
    if "center" not in state:
        mean = np.average(x, axis=0, weights=counts)
        state["center"] = mean if center is True else None if center is False else center
    x = x if state["center"] is None else x - state["center"]
    if "scale" not in state:
        counts = _counts(counts, x)
        spread = np.sqrt(
            np.sum(counts * x.T**2, axis=-1) / (counts.sum() - ddof * one_case(counts))
        )
        if scale is True and center is True and not np.all(np.ptp(x, axis=0)):
            raise ValueError("it is constant, so it has no scale")
        state["scale"] = spread if scale is True else None if scale is False else scale
    return x if state["scale"] is None else x / state["scale"]


def _center(state: State, counts: Counts, /, x: Any) -> Any:
    return _scale(state, counts, x, scale=False)


def _standardize(
    state: State,
    counts: Counts,
    /,
    x: Any,
    center: Any = True,
    rescale: Any = True,
    ddof: float = 0,
) -> Any:
    return _scale(state, counts, x, center, rescale, ddof)


def _poly(state: State, counts: Counts, /, x: Any, degree: int = 1, raw: bool = False) -> Array:
    from formulaic.transforms import poly

    x = _vector(x)
    _check_basis(_whole("degree", degree))
    if not (raw or state):
        if degree >= (distinct := len(np.unique(x))):
            raise ValueError(f"the degree must be less than the {distinct:,} different values")
        state.update(_recurrence(x, _counts(counts, x), degree))
    return np.asarray(poly(x, degree, raw, _state=state))


def _recurrence(x: Array, counts: Array, degree: int) -> State:
    """Return the three-term recurrence of the polynomials that are orthogonal over the cases."""
    alpha, norms = {}, {0: counts.sum()}
    previous, current = np.zeros(len(x)), np.ones(len(x))
    for k in range(degree):
        alpha[k] = np.sum(counts * x * current**2) / norms[k]
        beta = norms[k] / norms[k - 1] if k else 0.0
        previous, current = current, (x - alpha[k]) * current - beta * previous
        norms[k + 1] = np.sum(counts * current**2)
    return {"alpha": alpha, "norms2": norms}


def _bs(
    state: State,
    counts: Counts,
    /,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
) -> Basis:
    from formulaic.transforms import basis_spline

    x, learning = _vector(x), not state
    if _whole("degree", degree, least=0) > MAX_SPLINE_DEGREE:
        raise ValueError(f"the limit of a spline's degree is {MAX_SPLINE_DEGREE}")
    df, knots = _size(df, knots)
    if learning and df and knots is None and (number := df - degree - bool(include_intercept)) > 0:
        bounds = _bounds(x, lower_bound, upper_bound)

        def trial(values: Array, inner: Array) -> Array:
            columns = basis_spline(values, None, inner, degree, True, *bounds, _state={})
            return np.column_stack(list(columns.values()))

        df, knots = None, inner_knots(x, _counts(counts, x), number, bounds, trial).tolist()
    options = include_intercept or COMPLETED in state, lower_bound, upper_bound, extrapolation
    basis = dict(basis_spline(x, df, knots, degree, *options, _state=state))
    if learning and np.any(np.diff(state["knots"]) < 0):
        raise ValueError("the knots must lie between lower_bound and upper_bound")
    if COMPLETED in state and extrapolation == "zero":  # R's columns are zero at the lower bound
        basis[0] = basis[0] + ((x < state["lower_bound"]) | (x > state["upper_bound"]))
    return basis


def _ns(
    state: State,
    counts: Counts,
    /,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    *,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Basis:
    x = _vector(x)
    if not state:
        df, knots = _size(df, knots)
        if df is not None and knots is not None:
            raise ValueError("give df or knots, not both")
        lower, upper = bounds = _bounds(x, lower_bound, upper_bound)
        if not lower < upper:
            raise ValueError("it needs two different values, and lower_bound below upper_bound")
        if df is not None:
            trial = partial(natural_basis, bounds=bounds)
            knots = inner_knots(x, _counts(counts, x), _whole("df", df) - 1, bounds, trial).tolist()
        if not all(lower < knot < upper for knot in knots or ()):
            raise ValueError(f"the knots must lie strictly between {lower:g} and {upper:g}")
        state.update(knots=knots or [], lower_bound=lower, upper_bound=upper)
    basis = natural_basis(x, np.array(state["knots"]), (state["lower_bound"], state["upper_bound"]))
    return {j: column for j, column in enumerate(basis.T) if j or COMPLETED in state}


def _cubic(
    cyclic: bool,
    state: State,
    counts: Counts,
    /,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
    *more: Any,
    **options: Any,
) -> Basis:
    from formulaic.transforms import cyclic_cubic_spline, natural_cubic_spline

    spline, learning = cyclic_cubic_spline if cyclic else natural_cubic_spline, not state
    arguments = _vector(x), *_size(df, knots), lower_bound, upper_bound, constraints, *more
    basis = spline(*arguments, **options, _state=state)
    if learning and cyclic and len(state["knots"]) < 4:  # the library's basis then has a kink
        raise ValueError("a cyclic spline needs two inner knots or more: raise df")
    if learning and counts is not None and isinstance(constraints, str):
        # The knots depend on the distinct values alone, but the centre is a mean over the cases.
        # The library takes that mean before it sets any row to zero.
        unzeroed = {name: value for name, value in options.items() if value != "zero"}
        free = spline(*arguments, **unzeroed, _state=state | {"constraints": None})
        state["constraints"] = np.array([[np.average(c, weights=counts) for c in free.values()]])
        basis = spline(*arguments, **options, _state=state)
    return dict(basis)


def _smooth(
    state: State,
    counts: Counts,
    /,
    x: Any,
    *more: Any,
    k: int | None = None,
    period: Any = None,
    **others: Any,
) -> dict[Any, Array]:
    if more or others:
        raise ValueError(
            "s takes one column of numbers, and the options k, by and period. For smooths of "
            "several variables, see docs/unsupported.md, and for a random effect write (1 | g)"
        )
    x, periodic = _vector(x), period is not None
    if not state:
        if k is not None and _whole("k", k, least=3) > LARGEST_SIZE:
            raise ValueError(f"the limit of k is {LARGEST_SIZE}")
        if periodic and not (isinstance(period, int | float) and 0 < period < np.inf):
            raise ValueError("period must be a positive number")
        state.update(learned_smooth(x, _counts(counts, x), k, period))
    basis = smooth_basis(x, state["knots"], state["values"], periodic)
    names = range(1, len(basis.T) + 1) if periodic else [LINEAR, *range(1, len(basis.T))]
    return dict(zip(names, basis.T, strict=True))


def _counts(counts: Counts, x: Array) -> Array:
    return np.ones(len(x)) if counts is None else counts


def _bounds(x: Array, lower: float | None, upper: float | None) -> Bounds:
    return float(x.min() if lower is None else lower), float(x.max() if upper is None else upper)


def _size(df: int | None, knots: Any) -> tuple[int | None, list[float] | None]:
    knots = None if knots is None else np.sort(_vector(np.atleast_1d(knots))).tolist()
    _check_basis(len(knots or ()) if df is None else _whole("df", df, least=0))
    return df, knots


def _whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}")
    return int(value)


def _numbers(x: Any) -> Array:
    values = np.asarray(x)
    if values.dtype.kind not in "biuf" or not values.ndim:
        raise ValueError("it needs a column of numbers")
    if not np.isfinite(values).all():
        raise ValueError("its argument is not finite in every row")
    return values.astype(float, copy=False)


def _vector(x: Any) -> Array:
    if np.shape(x)[1:] not in ((), (1,)):
        raise ValueError("it takes one column")
    return _numbers(x).ravel()


LEARNING: dict[str, Callable[..., Any]] = {
    "center": _center,
    "scale": _scale,
    "standardize": _standardize,
    "poly": _poly,
    "bs": _bs,
    "ns": _ns,
    "s": _smooth,
    "cr": partial(_cubic, False),
    "cs": partial(_cubic, False),
    "cc": partial(_cubic, True),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "C": _declare,
    "I": lambda x: x,
    "exp10": lambda x: np.power(10.0, x),
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "exp2", "log", "log2", "log10")},
    **LEARNING,
}

OPERATORS: dict[str, Callable[..., Any]] = {
    "_plus": operator.add,
    "_times": operator.mul,
    "_minus": operator.neg,
}
"""NumPy's operators, which on truth values are or, and, and not. Only a saved term calls them."""


def evaluated_as(name: str, state: str) -> str:
    """Return the expression that computes a term, which is its name unless its state has one."""
    return str(json.loads(state).get("expression", name))


def learning_calls(tree: ast.AST) -> list[ast.Call]:
    """Return the calls that have a state, in the order in which their states are stored."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if getattr(call.func, "id", None) in LEARNING]


def can_be_completed(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Call) and getattr(tree.func, "id", None) in ("bs", "ns")


def stated_width(tree: ast.expr) -> int | None:
    """Return the number of columns of a basis, if the call gives it as a literal."""
    match tree:
        case ast.Call(func=ast.Name(id="poly" | "bs" | "ns" | "cr" | "cs" | "cc" as name)):
            size = "degree" if name == "poly" else "df"
            match tree.args[1:2] + [k.value for k in tree.keywords if k.arg == size]:
                case [ast.Constant(value=int(width))]:
                    return width
    return None
