"""The regularisation path for a likelihood that needs Newton's method and its held-out deviance."""

from collections.abc import Iterator

import numpy as np

from ..._core.problem import Problem
from ..._data.folds import Fold, Subset
from ..._util.types import Array, Values
from .newton import Newton, Point
from .quadratic import Mode

# A held-out row keeps this share. A flat coefficient that only such rows bound then stays finite.
_TRACE = 1e-10


def at_null(problem: Problem) -> Problem:
    """Return the working problem at a penalty that shrinks every penalised coefficient to zero."""
    solver = Newton(problem)
    solver.descend(problem.penalty * 1e100, 1e-6)
    return solver.working()


def along(problem: Problem, grid: Array) -> tuple[Array, Array]:
    """Return the intercept, or else a row of thresholds, and the coefficients at each penalty."""
    intercept, coef, modes = np.empty(len(grid)), np.empty((len(grid), len(problem.names))), {}
    for i, point in _downwards(problem, grid, 1.0, 1e-6):
        (intercept[i], coef[i]), modes[i] = point.mode[:2], point.mode
    (first,) = problem.likelihood.reported({"intercept": intercept} | _gaps(modes)).values()
    return first, coef


def held_out(problem: Problem, grid: Array, folds: list[Fold]) -> Iterator[tuple[Subset, Array]]:
    """Yield each fold's held-out cases, with one copy's deviance by row and penalty."""
    rows, model = problem.training, problem.likelihood
    for train, test in folds:
        scored = ~model.indispensable(rows, test.positions, test.counts_in(rows))
        test = Subset(test.positions[scored], test.counts_in(rows)[scored])
        at, shares = test.positions, np.full(len(rows.y), _TRACE)
        shares[train.positions] = train.counts_in(rows) / rows.counts[train.positions]
        shares /= np.average(shares, weights=rows.observations)  # Each case keeps the same λ.
        eta, modes = np.empty((len(at), len(grid))), {}
        for i, point in _downwards(problem, grid, shares, 0.02):
            eta[:, i], modes[i] = point.linear_predictor[at] + rows.offset[at], point.mode
        values = problem.joint.hyperparameters | _gaps(modes)
        yield test, model.deviance(eta, values, rows.take(at).against_draws())


def _gaps(modes: dict[int, Mode]) -> Values:
    """Return any gaps between thresholds, with a row for each penalty."""
    return {site: np.array([modes[i].gaps[site] for i in sorted(modes)]) for site in modes[0].gaps}


def _downwards(
    problem: Problem, grid: Array, shares: Array | float, tolerance: float
) -> Iterator[tuple[int, Point]]:
    solver, penalty = Newton(problem, shares), problem.penalty
    before: list[Point] = []
    for i in np.argsort(-grid):
        if len(before) == 2:
            solver.extrapolate(penalty * grid[i], before[0].mode)
        solver.descend(penalty * grid[i], tolerance)
        before = [*before[-1:], solver.point]
        yield i, solver.point
