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
from .predictor import Predictor

_MOST_VALUES = 10**7


def given_the_rest(
    problem: Problem, predictor: Predictor, which: Array
) -> Iterator[tuple[Array, Rows]]:
    """The training rows at `which`, in parts, each with its places in `which`.

    For the precision matrix Q and the residuals r, row i has the variance 1/Q_ii, and the mean
    r_i − (Qr)_i/Q_ii (Bürkner, Gabry & Vehtari 2021).
    """
    design, rows = problem.training, problem.training.marginal()
    if design.row_cov is None:
        for part in slices(len(which), 2**22 // (design.X.shape[1] + 1)):
            yield np.arange(*part.indices(len(which))), rows.take(which[part])
        return
    columns = design.row_cov.axes.T.tocsr()
    for at in _parts(design.row_cov.block, design.row_cov.block[which], predictor.count):
        pull, precision = _weighed(problem, predictor, columns[which[at]])
        own = rows.take(which[at])
        residual = own.y[:, None] - predictor.linear_predictor(own)
        yield at, replace(own, given=(residual - pull / precision, precision**-0.5))


def given_the_fitted(
    fitted: Problem, predictor: Predictor, rows: Rows, covariances: Any
) -> Iterator[tuple[Array, Rows]]:
    """The same for rows that a fit has not seen, which have these covariances with its own."""
    known = fitted.training.row_cov
    assert known is not None
    along = (covariances @ known.axes.T).tocsr()
    nearest = np.append(along.indices, 0)[along.indptr[:-1]]
    for at in _parts(known.block, known.block[nearest], predictor.count):
        shift, explained = _weighed(fitted, predictor, along[at])
        own = rows.take(at)
        yield at, replace(own, given=(shift, np.sqrt(predictor.scale(own) ** 2 - explained)))


def replicated(
    problem: Problem, predictor: Predictor, which: Array, random: np.random.Generator
) -> Array:
    """Draws of these training rows, with errors as correlated as theirs."""
    rows = problem.training.marginal().take(which)
    if (covariance := problem.training.row_cov) is None:
        return predictor.observations(rows, random)

    def errors(axes: Array) -> Array:
        return _sds(predictor, covariance, axes) * random.standard_normal(
            (len(axes), predictor.count)
        )

    return predictor.linear_predictor(rows) + product(covariance.axes.T.tocsr()[which], errors)


def whitened(problem: Problem, residual: Array) -> Array:
    """V^−½·r, which keeps each value as near as may be to its own row. The noise must be fixed."""
    covariance = problem.training.row_cov
    assert covariance is not None
    scale = problem.likelihood.scale(
        problem.joint.hyperparameters, Rows(None, weights=1 / covariance.variances)
    )
    return covariance.axes.T @ (covariance.axes @ residual / scale)


def _sds(predictor: Predictor, covariance: Covariance, axes: Array) -> Array:
    return predictor.scale(Rows(axes, weights=1 / covariance.variances[axes]))


def _parts(block: Array, wanted: Array, draws: int) -> Iterator[Array]:
    """Places in `wanted`, so that each part's blocks of rows fit in memory for all draws."""
    present, at = np.unique(wanted, return_inverse=True)
    part = (np.cumsum(np.bincount(block)[present]) * draws // _MOST_VALUES)[at]
    return (np.flatnonzero(part == k) for k in np.unique(part))


def _weighed(problem: Problem, predictor: Predictor, along: Any) -> tuple[Array, Array]:
    """With v as the variances along the axes: along·(axes·r/v), and along²·(1/v)."""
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
