"""The basis of s(x): a cubic regression spline, rotated so that its penalty is the identity.

The penalty is the integral of the squared second derivative. The spline is split into a straight
line, which it does not penalise, and columns whose coefficients have one Gaussian prior (Wood 2017,
section 5.4). Those columns are uncorrelated with the line, and their variances sum to 1. So the sd
of that prior is the typical size of the curve's departure from a line.
"""

from typing import Any

import numpy as np

from ..._util.types import Array

LINEAR = "linear"
DEFAULT_SIZE, LARGEST_SIZE = 10, 200


def learned_smooth(
    x: Array, counts: Array, size: int | None, period: float | None
) -> dict[str, Any]:
    """Return the knots, and the values that each column of the basis has at them."""
    distinct = np.unique(x if period is None else x % period)
    if len(distinct) < (size or 3):
        raise ValueError(f"it needs {size or 3} different values, and has {len(distinct)}")
    size = size or min(DEFAULT_SIZE, len(distinct))
    if period is None:
        knots, identity = np.quantile(distinct, np.linspace(0, 1, size)), np.eye(size)
    else:
        knots, identity = np.linspace(0, period, size + 1), np.eye(size)[[*range(size), 0]]
    periodic = period is not None

    _, roughness, directions = np.linalg.svd(_penalty_root(knots, identity, periodic))
    rank = size - (1 if periodic else 2)
    curves = (identity @ directions[:rank].T / roughness[:rank])[:, ::-1]
    curves *= np.where(np.cos(np.arange(len(knots))) @ curves < 0, -1, 1)

    shares = counts / counts.sum()
    at_rows = smooth_basis(x, knots, curves, periodic)
    curves -= (mean := shares @ at_rows)
    at_rows -= mean
    if not periodic:
        centre = shares @ x
        sd = np.sqrt(shares @ (x - centre) ** 2)
        slopes = (shares * (x - centre) / sd) @ at_rows
        at_rows -= np.outer((x - centre) / sd, slopes)
        curves -= np.outer(line := (knots - centre) / sd, slopes)
    curves /= np.sqrt(np.sum(shares @ at_rows**2))
    return {"knots": knots, "values": curves if periodic else np.column_stack([line, curves])}


def smooth_basis(x: Array, knots: Array, values: Array, periodic: bool) -> Array:
    """Evaluate the splines with these values at the knots. Beyond the knots they are straight."""
    spline, at = _spline(knots, values, periodic), _unit(x, knots)
    inside = at % 1 if periodic else np.clip(at, 0, 1)
    basis = spline(inside)
    if not periodic and (beyond := at != inside).any():
        basis[beyond] += spline(inside[beyond], 1) * (at - inside)[beyond, None]
    return basis


def local_size(knots: Array, values: Array) -> float:
    """Return how far the curve departs from a line where the rows are dense, at an sd of 1.

    That is about 1, unless a few wide gaps between the knots, such as the one before an outlier,
    account for most of the departure. The curve's second derivative is white noise. At an intensity
    of τ², its mean squared departure over a length L is τ²L³/420. Here L is the length that the
    knots would span if every gap were the median one.
    """
    intensity = np.sum(_penalty_root(knots, values[:, -1], periodic=False) ** 2)
    length = np.median(np.diff(_unit(knots, knots))) * (len(knots) - 1)
    size = float(np.sqrt(intensity * length**3 / 420))
    return size if size < 0.25 else 1.0  # A heavy-tailed prior can bear a smaller error.


def _penalty_root(knots: Array, values: Array, periodic: bool) -> Array:
    """Return R, for which RᵀR holds the integrals of the products of the second derivatives."""
    # The second derivative is linear between the knots, so its square has an exact integral.
    steps = np.diff(unit := _unit(knots, knots))
    overlap = (
        np.diag(np.append(steps, 0) + np.append(0, steps)) / 3
        + (np.diag(steps, 1) + np.diag(steps, -1)) / 6
    )
    return np.linalg.cholesky(overlap).T @ _spline(knots, values, periodic)(unit, 2)


def _unit(x: Array, knots: Array) -> Array:
    return (x - knots[0]) / (knots[-1] - knots[0])


def _spline(knots: Array, values: Array, periodic: bool) -> Any:
    from scipy.interpolate import CubicSpline

    return CubicSpline(_unit(knots, knots), values, bc_type="periodic" if periodic else "natural")
