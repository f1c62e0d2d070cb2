"""Where a spline's knots go, and the natural cubic basis. Both follow R's package `splines`."""

from collections.abc import Callable

import numpy as np

from ..._util.types import Array

Bounds = tuple[float, float]


def inner_knots(
    x: Array, counts: Array, number: int, bounds: Bounds, basis: Callable[[Array, Array], Array]
) -> Array:
    """Place `number` knots at evenly spaced quantiles of the x that lie within the bounds.

    Tied values can put a knot on a bound, from where it is moved inside. If tied knots still leave
    `basis(values, knots)` with dependent columns, the quantiles of the distinct values are used.
    """
    inside = (bounds[0] <= x) & (x <= bounds[1])
    if not inside.any():
        raise ValueError("no value lies between lower_bound and upper_bound")
    knots = _quantiles(x[inside], counts[inside], number)
    if np.all(np.diff([bounds[0], *knots, bounds[1]]) > 0) or bounds[0] == bounds[1]:
        return knots
    distinct = np.unique(x[inside])
    if not any(np.all(knots == bound) for bound in bounds):
        knots = _moved_inside(knots, bounds)
        matrix = basis(distinct, knots)
        if np.linalg.matrix_rank(matrix) == matrix.shape[1]:
            return knots
    distinct = np.union1d(distinct, bounds)
    return _quantiles(distinct, np.ones(len(distinct)), number)


def one_case(counts: Array) -> float:
    """Return the count of a single case, which is 1 unless fractional counts go lower."""
    return min(1.0, float(counts.min()))


def _quantiles(x: Array, counts: Array, number: int) -> Array:
    """Return the default quantiles of R and NumPy, as if each x were repeated by its count."""
    values, position = np.unique(x, return_inverse=True)
    ends, case = np.cumsum(np.bincount(position, counts)), one_case(counts)
    # Lay the sorted cases end to end. A quantile is their mean over a window one case wide.
    starts = (ends[-1] - case) * np.arange(1, number + 1) / (number + 1)
    below = np.searchsorted(ends, starts, side="right")
    above = np.minimum(below + 1, len(values) - 1)
    share = np.clip((starts - ends[below]) / case + 1, 0, 1)
    return values[below] + share * (values[above] - values[below])


def _moved_inside(knots: Array, bounds: Bounds) -> Array:
    """Move a knot that lies on a bound an eighth of the way to the nearest other knot."""
    for bound in bounds:
        steps = knots[knots != bound] - bound
        knots = np.where(knots == bound, bound + steps[np.abs(steps).argmin()] / 8, knots)
    return knots


def natural_basis(x: Array, knots: Array, bounds: Bounds) -> Array:
    """Return the natural cubic spline basis, which is linear beyond the bounds.

    All columns but the first are those of R's `ns`, which are zero at the lower bound. With the
    first, they span the constant.
    """
    from scipy.interpolate import BSpline

    lower, upper = bounds
    padded = np.r_[[lower] * 4, knots, [upper] * 4]
    splines = BSpline.design_matrix(np.clip(x, lower, upper), padded, 3).toarray()
    left, right = padded[4:6] - lower, upper - padded[[-5, -6]]
    splines[:, :2] += np.outer(np.minimum(x - lower, 0) * 3 / left[0], [-1, 1])
    splines[:, -2:] += np.outer(np.maximum(x - upper, 0) * 3 / right[0], [-1, 1])

    # Up to a factor, each B-spline's second derivative at the two bounds.
    curvature = np.zeros((2, splines.shape[1]))
    curvature[0, :3] = 1, -1 - left[0] / left[1], left[0] / left[1]
    curvature[1, -3:] = right[0] / right[1], -1 - right[0] / right[1], 1
    first = np.append(1, np.linalg.lstsq(curvature[:, 1:], -curvature[:, 0])[0])

    # Two Householder reflections leave the combinations that have no curvature at either bound.
    rest = np.vstack([curvature, splines])[:, 1:]
    for _ in range(2):
        normal = rest[0].copy()
        normal[0] += np.linalg.norm(normal) * (1 if normal[0] >= 0 else -1)
        rest = (rest - np.outer(rest @ normal, normal * 2 / (normal @ normal)))[1:, 1:]
    return np.column_stack([splines @ first / np.linalg.norm(first), rest])
