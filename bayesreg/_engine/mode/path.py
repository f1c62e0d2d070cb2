"""The MAP along a grid of penalties, and its error on rows that it has not seen.

A grid holds multiples of the problem's own penalty.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add

import numpy as np

from ..._core.problem import Problem
from ..._data.design import Design
from ..._data.folds import FOLDS, Fold, Subset, case_count, deal
from ..._data.statistics.compressed import SufficientStatistics
from ..._data.statistics.partialled_out import PartialledOut
from ..._util.progress import Progress
from ..._util.threads import slices
from ..._util.types import Array
from . import newton_path

Errors = tuple[Array, Array]  # the weighted mean squared error or deviance, and its standard error


def along(problem: Problem, grid: Array) -> tuple[Array, Array]:
    """Return the intercept and the coefficients at each point of the grid."""
    if problem.likelihood.needs_newton:
        return newton_path.along(problem, grid)
    reduced = problem.for_solver(problem.sigma)
    if not reduced.X.size:
        return reduced.complete(np.zeros((len(grid), len(reduced.kept))))
    return reduced.complete(problem.penalty[reduced.kept].path(reduced.X, reduced.y, grid))


def cross_validated(
    problem: Problem, grid: Array | None, seed: int, bar: Progress
) -> tuple[Array, Errors | None]:
    """Return the grid and its errors. The default grid is extended while the error falls."""
    quadratic = newton_path.at_null(problem) if problem.likelihood.needs_newton else problem
    reduced, rows = quadratic.for_solver(problem.sigma), problem.rows
    penalty = problem.penalty[reduced.kept]

    def errors(grid: Array) -> Errors | None:
        if rows is None or case_count(rows) < 3 or reduced.dof <= 0:
            return None
        if problem.likelihood.needs_newton:
            losses = newton_path.held_out(problem, grid, _folds_of(rows, seed))
            return _mean_loss(rows, losses, len(grid), bar)
        if exact := penalty.left_out(reduced, rows, grid):
            residuals: Iterator[tuple[Subset, Array]] = ((Subset(at), r) for at, r in exact)
        else:
            residuals = _fold_residuals(problem, rows, grid, seed)
        size = problem.statistics.spread(problem.joint.intercept)[-1] ** 2 or 1.0
        weights = rows.precisions * (problem.statistics.count / problem.statistics.total_weight)
        losses = ((held, weights[held.positions, None] * r**2 / size) for held, r in residuals)
        return _mean_loss(rows, losses, len(grid), bar, size)

    if grid is not None:
        return grid, errors(grid)
    top, bottom = penalty.grid_ends(reduced.X, reduced.y, wide=reduced.dof <= len(reduced.kept))
    for lower in (1, 1e-3, 1e-6):
        tried = np.geomspace(top, bottom * lower, 100)
        if (scores := errors(tried)) is None or not still_falling(tried, scores[0], np.argmin):
            break
    return tried, scores


def still_falling(grid: Array, error: Array, end: Callable[[Array], np.intp]) -> bool:
    """Return whether the least error is at this end, and clearly below that a factor of 3 away."""
    at = end(grid)
    inside = np.abs(np.abs(np.log(grid / grid[at])) - np.log(3))
    inside[at] = np.inf
    return len(grid) > 2 and error.argmin() == at and error[inside.argmin()] > 1.01 * error[at]


def _mean_loss(
    rows: Design,
    losses: Iterator[tuple[Subset, Array]],
    width: int,
    bar: Progress,
    size: float = 1.0,
) -> Errors | None:
    """Average the losses, which come in units of `size` so that their squares fit a float."""
    count, (first, second) = 0.0, np.zeros((2, width))
    bar.extend(len(rows.y))
    total, shown = rows.counts.sum(), 0
    for held, loss in losses:
        counts = held.counts_in(rows)
        count += counts.sum()
        first += counts @ loss
        second += counts @ loss**2
        bar.advance((done := round(len(rows.y) * count / total)) - shown)
        shown = done
    if not count:
        return None
    mean = first / count
    return size * mean, size * np.sqrt(np.maximum(second / count - mean**2, 0) / max(count - 1, 1))


def _folds_of(rows: Design, seed: int) -> list[Fold]:
    return deal(rows, min(FOLDS, case_count(rows)), seed, in_blocks=True)


def _fold_residuals(
    problem: Problem, rows: Design, grid: Array, seed: int
) -> Iterator[tuple[Subset, Array]]:
    folds, target = _folds_of(rows, seed), rows.net_response
    # Flat columns go to the solver too, with no penalty: within a fold they may be dependent.
    everything, custom = np.arange(len(problem.names)), problem.custom_prior_rows(problem.sigma)
    for fold, training in zip(folds, _without_each(rows, folds), strict=True):
        share = training.total_weight / problem.statistics.total_weight  # the same λ for each row
        reduced = PartialledOut.of(
            training, everything, problem.joint.intercept, custom * share**0.5
        )
        coef = np.zeros((len(grid), len(everything)))
        if reduced.X.size:
            coef = (problem.penalty * share).path(reduced.X, reduced.y, grid, share_ties=False)
        positions, counts = fold.test.positions, fold.test.counts_in(rows)
        for block in slices(len(positions), 2**20 // (len(everything) + len(grid))):
            at = positions[block]
            yield Subset(at, counts[block]), reduced.residual(rows.X[at], target[at, None], coef.T)


def _without_each(rows: Design, folds: list[Fold]) -> Iterator[SufficientStatistics]:
    """Yield each fold's training statistics, by merging the others' if that saves work."""
    n, p = rows.X.shape
    if n <= len(folds) * p:
        return (SufficientStatistics.of(fold.train.of(rows)) for fold in folds)
    parts = [SufficientStatistics.of(fold.test.of(rows)) for fold in folds]
    return (reduce(add, parts[:i] + parts[i + 1 :]) for i in range(len(folds)))
