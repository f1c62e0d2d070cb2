"""Under a known covariance, a row's error given the errors of other rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.problem import Problem
from ..._data.covariance import Covariance, product
from ..._data.rows import Rows
from ..._util.threads import slices
from ..._util.types import Array
from .forecasts import given_neighbours
from .predictor import Predictor

_MOST_VALUES = 10**7


def given_the_rest(
    problem: Problem, predictor: Predictor, which: Array
) -> Iterator[tuple[Array, Rows]]:
    """Yield the training rows at `which` in parts, each conditional on all the other rows.

    Each part comes with its places in `which`. For the precision matrix Q and the residuals r, row
    i has the variance 1/Q_ii, and the mean r_i − (Qr)_i/Q_ii (Bürkner, Gabry & Vehtari 2021).
    """
    design, rows = problem.training, problem.training.marginal()
    if problem.schema.timeline:
        yield from given_neighbours(rows, predictor, rows.take(which))
        return
    if design.row_cov is None:
        for part in slices(len(which), 2**22 // (design.X.shape[1] + 1)):
            yield np.arange(*part.indices(len(which))), rows.take(which[part])
        return
    columns = design.row_cov.axes.T.tocsr()
    for at in _parts(design.row_cov.block, design.row_cov.block[which], predictor.count):
        pull, precision = _weighed(problem, predictor, columns[which[at]])
        current = rows.take(which[at])
        residual = current.y[:, None] - predictor.linear_predictor(current)
        yield at, replace(current, conditional=(residual - pull / precision, precision**-0.5))


def given_the_fitted(
    fitted: Problem, predictor: Predictor, rows: Rows, covariances: Any
) -> Iterator[tuple[Array, Rows]]:
    """Yield held-out rows in parts, conditional on the fitted rows with which they covary."""
    known = fitted.training.row_cov
    assert known is not None
    along = (covariances @ known.axes.T).tocsr()
    nearest = np.append(along.indices, 0)[along.indptr[:-1]]
    for at in _parts(known.block, known.block[nearest], predictor.count):
        shift, explained = _weighed(fitted, predictor, along[at])
        part = rows.take(at)
        yield (
            at,
            replace(part, conditional=(shift, np.sqrt(predictor.scale(part) ** 2 - explained))),
        )


def replicated(
    problem: Problem, predictor: Predictor, which: Array, random: np.random.Generator
) -> Array:
    """Draw new responses for these training rows, with the same correlation of their errors."""
    rows = problem.training.marginal().take(which)
    if (covariance := problem.training.row_cov) is None:
        return predictor.observations(rows, random)

    def errors(axes: Array) -> Array:
        standard = random.standard_normal((len(axes), predictor.count))
        return _sds(predictor, covariance, axes) * standard

    return predictor.linear_predictor(rows) + product(covariance.axes.T.tocsr()[which], errors)


def whitened(problem: Problem, residual: Array) -> Array:
    """Return V^−½·r, the whitening that stays closest to each row. The noise must be fixed."""
    covariance = problem.training.row_cov
    assert covariance is not None
    rotated = Rows(None, weights=1 / covariance.variances)
    scale = problem.likelihood.scale(problem.joint.hyperparameters, rotated)
    return covariance.axes.T @ (covariance.axes @ residual / scale)


def _sds(predictor: Predictor, covariance: Covariance, axes: Array) -> Array:
    return predictor.scale(Rows(axes, weights=1 / covariance.variances[axes]))


def _parts(block: Array, wanted: Array, draws: int) -> Iterator[Array]:
    """Split the places in `wanted` so that each part's blocks of rows fit in memory."""
    present, at = np.unique(wanted, return_inverse=True)
    part = (np.cumsum(np.bincount(block)[present]) * draws // _MOST_VALUES)[at]
    return (np.flatnonzero(part == k) for k in np.unique(part))


def _weighed(problem: Problem, predictor: Predictor, along: Any) -> tuple[Array, Array]:
    """Return along·(axes·r/v) and along²·(1/v), where v holds the variances along the axes."""
    design, cases = problem.training, problem.training.marginal()
    covariance = design.row_cov
    assert covariance is not None

    def precision(axes: Array) -> Array:
        return _sds(predictor, covariance, axes) ** -2

    def residuals(rows: Array) -> Array:
        return design.y[rows, None] - predictor.linear_predictor(cases.take(rows))

    if not along.nnz:
        return np.zeros((along.shape[0], 1)), np.zeros((along.shape[0], 1))
    pull = product(along, lambda axes: covariance.rotated(axes, residuals) * precision(axes))
    return pull, product(along**2, precision)
