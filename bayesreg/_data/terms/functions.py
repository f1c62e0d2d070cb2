"""The functions that a formula may call. Those that learn from the rows keep it in `state`."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._util.errors import InputError
from ..._util.types import Array

MAX_COLUMNS = 100_000
MAX_TALL_COLUMNS = 10_000  # however many the rows
MAX_SPLINE_DEGREE = 50

State = dict[Any, Any]
Basis = dict[int, Array]  # columns by their numbers


def check_width(columns: int, rows: int = 1) -> None:
    """A fit keeps min(rows, columns) × columns numbers."""
    limit = min(max(MAX_TALL_COLUMNS**2 // max(rows, 1), MAX_TALL_COLUMNS), MAX_COLUMNS)
    if columns > limit:
        raise InputError(
            f"The design has {columns:,} columns, and the limit is {limit:,}"
            f"{f' for {rows:,} rows' * (limit < MAX_COLUMNS)}. Select fewer columns, or merge the "
            "levels of large factors."
        )


def _check_basis(columns: int) -> None:
    if columns > MAX_TALL_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and the limit is {MAX_TALL_COLUMNS:,}")


@dataclass(frozen=True)
class Declared:
    """What `C(...)` returns: values that the user calls a factor, and their order if given."""

    values: Any
    levels: Any


def _declare(values: Any, *, levels: Any = None) -> Declared:
    if levels is not None and (np.ndim(levels) != 1 or len(set(levels)) < len(levels)):
        raise ValueError("list each level once, the reference first, as in levels=['b', 'a', 'c']")
    return Declared(values, levels)


def _scale(state: State, x: Any, center: Any = True, scale: Any = True, ddof: float = 1) -> Any:
    """(x − center)/scale, where True stands for the mean and for the root mean square about it."""
    if isinstance(x, dict):
        return {j: _scale(state.setdefault(j, {}), x[j], center, scale, ddof) for j in x}
    x = _numbers(x)
    if "center" not in state:
        state["center"] = x.mean(axis=0) if center is True else None if center is False else center
    x = x if state["center"] is None else x - state["center"]
    if "scale" not in state:
        spread = np.sqrt(np.sum(x**2, axis=0) / (len(x) - ddof))
        if scale is True and center is True and not np.all(np.ptp(x, axis=0)):
            raise ValueError("it is constant, so it has no scale")
        state["scale"] = spread if scale is True else None if scale is False else scale
    return x if state["scale"] is None else x / state["scale"]


def _center(state: State, x: Any) -> Any:
    return _scale(state, x, scale=False)


def _standardize(
    state: State, x: Any, center: Any = True, rescale: Any = True, ddof: float = 0
) -> Any:
    return _scale(state, x, center, rescale, ddof)


def _poly(state: State, x: Any, degree: int = 1, raw: bool = False) -> Array:
    from formulaic.transforms import poly

    x = _vector(x)
    _check_basis(_whole("degree", degree))
    if not (raw or state) and degree >= (distinct := len(np.unique(x))):
        raise ValueError(f"the degree must be less than the {distinct:,} different values")
    return np.asarray(poly(x, degree, raw, _state=state))


def _bs(
    state: State,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    *more: Any,
    **options: Any,
) -> Basis:
    from formulaic.transforms import basis_spline

    x, learning = _vector(x), not state
    if _whole("degree", degree, least=0) > MAX_SPLINE_DEGREE:
        raise ValueError(f"the limit of a spline's degree is {MAX_SPLINE_DEGREE}")
    basis = basis_spline(x, *_size(df, knots), degree, *more, **options, _state=state)
    if learning and np.any(np.diff(state["knots"]) < 0):
        raise ValueError("the knots must lie between lower_bound and upper_bound")
    return dict(basis)


def _cubic(
    cyclic: bool,
    state: State,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    *more: Any,
    **options: Any,
) -> Basis:
    from formulaic.transforms import cyclic_cubic_spline, natural_cubic_spline

    spline, learning = cyclic_cubic_spline if cyclic else natural_cubic_spline, not state
    basis = spline(_vector(x), *_size(df, knots), *more, **options, _state=state)
    if learning and cyclic and len(state["knots"]) < 4:  # the library's basis then has a kink
        raise ValueError("a cyclic spline needs two inner knots or more: raise df")
    return dict(basis)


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


def learning_calls(tree: ast.AST) -> list[ast.Call]:
    """The calls that have a state, in the order in which their states are kept."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if getattr(call.func, "id", None) in LEARNING]


def stated_width(tree: ast.expr) -> int | None:
    """The columns of a basis, where the call spells their number out."""
    match tree:
        case ast.Call(func=ast.Name(id="poly" | "bs" | "cr" | "cs" | "cc" as name)):
            size = "degree" if name == "poly" else "df"
            match tree.args[1:2] + [k.value for k in tree.keywords if k.arg == size]:
                case [ast.Constant(value=int(width))]:
                    return width
    return None
