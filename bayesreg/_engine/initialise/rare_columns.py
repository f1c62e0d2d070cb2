"""Further modes of a coefficient that depends on a few rows, under noise that discounts outliers.

A level seen in two rows that disagree can fit either one, and take the other for an outlier. Least
squares ends half-way between them, and reweighting never leaves that saddle point.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._core.problem import Problem
from ..._util.types import Array, Values

_FEW_ROWS = 20
_FAR = 3.0  # in units of the noise's scale


class Shift(NamedTuple):
    """A change in one coefficient and in the intercept, which affects only a few rows."""

    column: int
    step: float
    intercept: float
    rows: Array
    gain: float  # in the log likelihood


def rare_columns(problem: Problem) -> Array:
    """Return the positions of the columns that have one value in all but a few rows."""
    X = np.asarray(problem.training.X)
    return np.flatnonzero(np.sum(_common(problem) != X, axis=0) <= min(_FEW_ROWS, len(X) // 4))


def _common(problem: Problem) -> Array:
    origin = problem.statistics.origin[:-1]
    return origin if problem.joint.intercept else np.zeros_like(origin)


def shifts(problem: Problem, noise: Values, residual: Array, coef: Array) -> Iterator[Shift]:
    """Yield, for each such coefficient, the best distant step up and the best distant step down."""
    training, model = problem.training, problem.noise
    X, common = np.asarray(training.X), _common(problem)
    scale = model.scale(noise, training) * np.ones(len(X))
    counts = training.counts
    for j in rare_columns(problem):
        rows = np.flatnonzero(X[:, j] != common[j])
        slope, t = (X[rows, j] - common[j]) / scale[rows], residual[rows] / scale[rows]
        steps = np.append(t / slope, -coef[j])  # to fit one row, or to zero
        gains = model.standard_log_density(t - np.outer(steps, slope), noise)
        gains -= model.standard_log_density(t, noise)
        for side in (1, -1):
            if (far := side * steps * np.abs(slope).max(initial=0) > _FAR).any():
                gain, step = max(zip(gains[far] @ counts[rows], steps[far], strict=True))
                yield Shift(int(j), step, -step * common[j], rows, gain)


def uphill(problem: Problem, noise: Values, residual: Array, coef: Array) -> Array | None:
    """Return the residuals after any shifts that raise the likelihood. No row is moved twice."""
    X, moved, shifted = problem.training.X, np.zeros(len(residual), bool), residual.copy()
    for shift in sorted(shifts(problem, noise, residual, coef), key=lambda shift: -shift.gain):
        if shift.gain > 0.5 and not moved[shift.rows].any():
            moved[shift.rows] = True
            shifted -= shift.intercept + shift.step * X[:, shift.column]
    return shifted if moved.any() else None
