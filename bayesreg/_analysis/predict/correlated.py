"""A row's error given the errors of other rows, for each way in which errors can be correlated."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.problem import Problem
from ..._data.covariance import Covariance, product
from ..._data.design import Design
from ..._data.folds import Fold
from ..._data.rows import Rows
from ..._util.threads import slices
from ..._util.types import Array
from .forecasts import Parts, given_neighbours
from .predictor import Predictor

_MOST_VALUES = 10**7


def errors_of(problem: Problem, predictor: Predictor) -> "Errors":
    """Return the errors of the problem's training rows, under the draws of `predictor`."""
    if covariance := problem.training.row_cov:
        return _KnownCovariance(problem, predictor, covariance)
    return (_Autoregression if problem.schema.timeline else Errors)(problem, predictor)


class Errors:
    """Independent errors, about which other rows say nothing.

    A subclass sets the `conditional` of the rows that it yields, after which they can be scored
    as if they were independent.
    """

    def __init__(self, problem: Problem, predictor: Predictor) -> None:
        self._rows, self._predictor = problem.training.marginal(), predictor

    def given_the_rest(self, which: Array) -> Parts:
        """Yield the training rows at `which`, each conditional on all the other training rows."""
        for part in slices(len(which), 2**22 // (self._rows.X.shape[1] + 1)):
            yield np.arange(*part.indices(len(which))), self._rows.take(which[part])

    def given_the_fitted(self, held: Rows, fold: Fold, every: Design) -> Parts:
        """Yield the rows that a `fold` of `every` row has `held` out, given its training rows."""
        yield np.arange(len(held.y)), held

    def replicated(self, which: Array, random: np.random.Generator) -> Array:
        """Draw new responses for these training rows, with the same correlation of their errors."""
        return self._predictor.observations(self._rows.take(which), random)


class _Autoregression(Errors):
    """AR(1) errors, of which only the nearest on each side matter."""

    def given_the_rest(self, which: Array) -> Parts:
        return given_neighbours(self._rows, self._predictor, self._rows.take(which))

    def given_the_fitted(self, held: Rows, fold: Fold, every: Design) -> Parts:
        return given_neighbours(self._rows, self._predictor, held)


class _KnownCovariance(Errors):
    """Errors that are independent along the axes of a covariance matrix."""

    def __init__(self, problem: Problem, predictor: Predictor, covariance: Covariance) -> None:
        super().__init__(problem, predictor)
        self._covariance = covariance

    def given_the_rest(self, which: Array) -> Parts:
        """Use the precision matrix Q and the residuals r (Bürkner, Gabry & Vehtari 2021).

        The error of row i has the variance 1/Q_ii, and the mean r_i − (Qr)_i/Q_ii.
        """
        columns = self._covariance.axes.T.tocsr()
        for at in self._parts(which):
            pull, precision = self._weighed(columns[which[at]])
            rows = self._rows.take(which[at])
            shift = self._residuals(which[at]) - pull / precision
            yield at, replace(rows, conditional=(shift, precision**-0.5))

    def given_the_fitted(self, held: Rows, fold: Fold, every: Design) -> Parts:
        assert every.row_cov is not None
        covariances = every.row_cov.matrix[fold.test.positions][:, fold.train.positions]
        along = (covariances @ self._covariance.axes.T).tocsr()
        for at in self._parts(np.append(along.indices, 0)[along.indptr[:-1]]):
            rows, (shift, explained) = held.take(at), self._weighed(along[at])
            sd = np.sqrt(self._predictor.scale(rows) ** 2 - explained)
            yield at, replace(rows, conditional=(shift, sd))

    def replicated(self, which: Array, random: np.random.Generator) -> Array:
        def errors(axes: Array) -> Array:
            return self._sds(axes) * random.standard_normal((len(axes), self._predictor.count))

        eta = self._predictor.linear_predictor(self._rows.take(which))
        return eta + product(self._covariance.axes.T.tocsr()[which], errors)

    def _residuals(self, which: Array) -> Array:
        return self._predictor.errors(self._rows.take(which))

    def _sds(self, axes: Array) -> Array:
        return self._predictor.scale(Rows(axes, weights=1 / self._covariance.variances[axes]))

    def _parts(self, which: Array) -> Iterator[Array]:
        """Split the places in `which` so that the blocks of each part's rows fit in memory."""
        block = self._covariance.block
        present, at = np.unique(block[which], return_inverse=True)
        part = (np.cumsum(np.bincount(block)[present]) * self._predictor.count // _MOST_VALUES)[at]
        return (np.flatnonzero(part == k) for k in np.unique(part))

    def _weighed(self, along: Any) -> tuple[Array, Array]:
        """Return along·(axes·r/v) and along²·(1/v), where v holds the variances along the axes."""

        def weighted(axes: Array) -> Array:
            return self._covariance.rotated(axes, self._residuals) * self._sds(axes) ** -2

        if not along.nnz:
            return np.zeros((along.shape[0], 1)), np.zeros((along.shape[0], 1))
        return product(along, weighted), product(along**2, lambda axes: self._sds(axes) ** -2)
