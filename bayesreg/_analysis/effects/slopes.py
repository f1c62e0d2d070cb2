"""The average slope of a number, by central differences, and the terms that have none."""

import numpy as np
import pandas as pd

from ..._data.rows import Rows, sample_positions
from ..._data.tables.column_types import floats
from ..._util.errors import InputError
from ..._util.types import Array
from .intervention import Intervention
from .variables import Variable

_STEP = 1e-5  # of a central difference, in sds
_INTERVALS, _PARTNERS, _HALVINGS = 128, 8, 60
_JUMP = 1e-3  # A smaller one, as a share of its column's range, is passed over.
_REMEDY = "Compare two values with marginal_means(at=[…], pairwise=True)."


def ends(of: Intervention, variable: Variable) -> tuple[Array, Array]:
    """Return each row's value a step below and a step above its own, or NaN if it was imputed."""
    x = floats(of.population.column(variable.name))
    if np.isnan(x).all():
        raise InputError(f"{variable.name!r} is missing in every row, so it has no slope there.")
    if not of.is_plain:
        _check_continuous(of, variable, x)
        _check_finite(of, variable, x)
    return _stepped(x, variable)


def _stepped(x: Array, variable: Variable, times: float = 1.0) -> tuple[Array, Array]:
    low, high, sd, _ = variable.extent
    sd = sd or (high - low) / 4 or 1.0
    # A logarithm is steep near zero, but a value that is zero but for rounding needs a real step.
    step = times * _STEP * np.clip(np.abs(x), sd * (1e-3 if low <= 0 <= high else 1e-6), sd)
    # A spline or a logarithm may not be defined beyond the range, so the steps point into it.
    if low == high:
        return x - step, x + step
    return np.maximum(x - step, np.minimum(x, low)), np.minimum(x + step, np.maximum(x, high))


def _columns(terms: Rows) -> Array:
    """Return every number through which the column acts."""
    parts = terms.X, terms.offset, terms.varying, terms.level, terms.Z
    return np.column_stack([np.asarray(part, float) for part in parts if part is not None])


def _check_continuous(of: Intervention, variable: Variable, x: Array) -> None:
    """Refuse terms that jump anywhere in the training range.

    Each interval of a grid is halved towards its larger change, until that is small or stays.
    """
    (low, high, _, values), name = variable.extent, variable.name
    commonest = pd.Series(x[sample_positions(len(x), 10_000)]).value_counts().index[:_INTERVALS]
    grid = np.unique([*np.linspace(low, high, _INTERVALS + 1), *values, *commonest])
    rows = sample_positions(len(x), _PARTNERS if len(of.partners.columns) else 1)
    row, point = (part.ravel() for part in np.meshgrid(rows, grid, indexing="ij"))
    step = InputError(
        f"The model changes in steps as {name!r} grows, so it has no slope. {_REMEDY}"
    )

    def terms(row: Array, point: Array) -> Array:
        return _columns(of.encoded(of.partners.iloc[row], {name: point}))

    try:
        at_points = terms(row, point)
    except InputError:  # A term has levels or a pole between the values of the rows.
        raise step from None
    unit = np.ptp(at_points, axis=0)
    unit[unit == 0] = np.inf
    first = np.flatnonzero(row[1:] == row[:-1])
    row, a, b = row[first], point[first], point[first + 1]
    at_a, at_b = at_points[first] / unit, at_points[first + 1] / unit
    for _ in range(_HALVINGS):
        if not (large := np.abs(at_b - at_a).max(axis=1) > _JUMP).any():
            return
        row, a, b, at_a, at_b = (part[large] for part in (row, a, b, at_a, at_b))
        middle = (a + b) / 2
        try:
            between = terms(row, middle) / unit
        except InputError:
            raise step from None
        left = np.abs(between - at_a).max(axis=1) > np.abs(at_b - between).max(axis=1)
        a, b = np.where(left, a, middle), np.where(left, middle, b)
        at_a, at_b = np.where(left[:, None], at_a, between), np.where(left[:, None], between, at_b)
    raise step


def _check_finite(of: Intervention, variable: Variable, x: Array) -> None:
    """Refuse a slope that grows as its step shrinks, as that of a square root does at zero."""
    edges = np.unique([np.nanargmin(x), np.nanargmax(x), np.nanargmin(np.abs(x))])

    def slopes(times: float) -> tuple[Array, Array]:
        """Return the sizes of the terms' slopes, and of their rounding errors."""
        below, above = _stepped(x[edges], variable, times)
        lower, upper = (
            _columns(of.encoded(of.partners.iloc[edges], {variable.name: end}))
            for end in (below, above)
        )
        distance = (above - below)[:, None]
        return np.abs(upper - lower) / distance, 1e-12 * np.abs(upper) / distance

    (short, rounding), (long, _) = slopes(1.0), slopes(4.0)
    steep = ((short > 1.1 * long + rounding) & (short == short.max(axis=0))).any(axis=1)
    if steep.any():
        raise InputError(
            f"The model's slope in {variable.name!r} is infinite at {x[edges][steep][0]:g}, so it "
            f"has no average. {_REMEDY}"
        )
