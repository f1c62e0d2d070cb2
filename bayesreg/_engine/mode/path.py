"""The MAP along a grid of penalties, and its error on rows that it has not seen."""

from collections.abc import Iterator
from functools import reduce
from operator import add

import numpy as np
from scipy.linalg import solve_triangular

from ..._core.problem import Problem
from ..._data.compressed import Statistics
from ..._data.design import Design
from ..._data.reduced import Reduced
from ..._util.threads import slices
from ..._util.types import Array
from ..gaussian import whitened as ridge
from .active_set import Lasso
from .solve import penalties

FOLDS = 10


def default_grid(problem: Problem, size: int = 100) -> Array:
    """From a penalty that leaves next to nothing of the fit to one that hardly changes it."""
    reduced, relative = problem.reduced, penalties(problem)[problem.penalized]
    wide = reduced.dof <= len(relative)
    if problem.spec.prior.power == 1:
        top = np.max(2 * np.abs(reduced.y @ reduced.X) / relative, initial=0) or 1.0
        return top * np.geomspace(1, 1e-3 if wide else 1e-4, size)
    squares = ridge.svd(reduced.X * relative**-0.5)[1] ** 2
    top = np.max(squares, initial=0) or 1.0
    return np.geomspace(
        100 * top, np.min(squares, where=squares > 1e-8 * top, initial=top) / 100, size
    )


def along(problem: Problem, grid: Array) -> tuple[Array, Array]:
    """The bias and coefficients for each multiple, in `grid`, of the problem's own penalty."""
    reduced, relative = problem.reduced, penalties(problem)[problem.penalized]
    if not reduced.X.size:
        return reduced.complete(np.zeros((len(grid), len(relative))))
    if problem.spec.prior.power == 1:
        return reduced.complete(_lasso_path(reduced, relative, grid, share_ties=True))
    left, singular, basis = ridge.svd(reduced.X * relative**-0.5)
    rotated = singular * (reduced.y @ left) / (singular**2 + grid[:, None])
    return reduced.complete(rotated @ basis * relative**-0.5 * reduced.X.any(axis=0))


def _lasso_path(reduced: Reduced, relative: Array, grid: Array, share_ties: bool) -> Array:
    coef = np.zeros((len(grid), len(relative)))
    if reduced.X.size:
        solver = Lasso(reduced.X, reduced.y)
        for i in np.argsort(-grid):
            coef[i] = solver.solve(grid[i] * relative, share_ties)[0]
    return coef


def held_out_error(problem: Problem, rows: Design, grid: Array, seed: int) -> tuple[Array, Array]:
    """The ω-weighted mean squared error on held-out rows, and its standard error."""
    n = len(rows.y)
    counts = np.ones(n) if rows.counts is None else rows.counts
    weights = np.ones(n) if rows.weights is None else rows.weights
    weights = weights * (problem.statistics.count / problem.statistics.total_weight)
    if problem.spec.prior.power == 2:
        residuals = _leave_one_out(problem, rows, grid)
    else:
        residuals = _leave_folds_out(problem, rows, grid, seed)
    count, (first, second) = 0.0, np.zeros((2, len(grid)))
    size = problem.statistics.spread(problem.spec.intercept)[-1] ** 2 or 1.0
    for at, residual in residuals:
        loss = weights[at, None] * residual**2 / size
        count += counts[at].sum()
        first += counts[at] @ loss
        second += counts[at] @ loss**2
    mean = first / count
    return size * mean, size * np.sqrt(np.maximum(second / count - mean**2, 0) / max(count - 1, 1))


def _leave_one_out(problem: Problem, rows: Design, grid: Array) -> Iterator[tuple[Array, Array]]:
    """Exact for ridge: leaving out one copy of row i divides its residual by 1 − leverage."""
    reduced, penalized = problem.reduced, problem.penalized
    root = penalties(problem)[penalized] ** -0.5
    left, singular, basis = ridge.svd(reduced.X * root)
    inverse = 1 / (singular[:, None] ** 2 + grid)
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    weights = weights if rows.counts is None else weights * np.minimum(rows.counts, 1)
    for block in slices(len(rows.y), 2**20 // (len(penalized) + len(grid))):
        X = rows.X[block] - reduced.centre[:-1]
        flat = solve_triangular(reduced.flat_R, X[:, ~penalized].T, trans="T").T
        scores = (X[:, penalized] - flat @ reduced.flat_X) * root @ basis.T
        residual = (rows.y[block] - reduced.centre[-1] - flat @ reduced.flat_y)[:, None]
        residual = residual - scores * (singular * (reduced.y @ left)) @ inverse
        spare = 1 - weights[block] * (reduced.bias_sd**2 + np.sum(flat**2, axis=1))
        usable = spare > 1e-9  # the rest alone determine an unpenalised coefficient
        spare = spare[:, None] - weights[block, None] * (scores**2 @ inverse)
        yield block.start + np.flatnonzero(usable), residual[usable] / spare[usable]


def _leave_folds_out(
    problem: Problem, rows: Design, grid: Array, seed: int
) -> Iterator[tuple[Array, Array]]:
    order = np.random.default_rng(seed).permutation(len(rows.y))
    folds = [np.sort(fold) for fold in np.array_split(order, min(FOLDS, len(order)))]
    parts = [Statistics.of(rows.take(fold)) for fold in folds]
    # Flat columns go to the solver too, with no penalty: within a fold they may be dependent.
    everything = np.ones(len(problem.names), dtype=bool)
    for i, fold in enumerate(folds):
        training = reduce(add, parts[:i] + parts[i + 1 :])
        reduced = Reduced.of(training, everything, problem.spec.intercept)
        share = training.total_weight / problem.statistics.total_weight  # the same λ for each row
        coef = _lasso_path(reduced, share * penalties(problem), grid, share_ties=False)
        for block in slices(len(fold), 2**20 // (len(everything) + len(grid))):
            at = fold[block]
            fitted = (rows.X[at] - reduced.centre[:-1]) @ coef.T
            yield at, (rows.y[at] - reduced.centre[-1])[:, None] - fitted
