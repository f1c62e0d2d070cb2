"""The true values of predictors that were measured with known errors (Kelly 2007).

In row i the true values are ξ ~ Normal(μ_i, T), where μ_i is a regression on the exact predictors,
and they are measured as w ~ Normal(ξ, D_i), with a diagonal D_i. With C = T + D_i,

    w ~ Normal(μ_i, C)    and    ξ | w ~ Normal(w − D_i·C⁻¹(w − μ_i), V),  where V = D_i·C⁻¹·T.

So given w, the term θ·ξ of the linear predictor is Gaussian, and adds θᵀVθ to the noise's variance.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from .._data.rows import Rows
from .._data.x_sigma import X_SIGMA
from .._util.types import Array, Numeric, Values
from . import correlations
from .tracing import Pytree

MEAN, SD, CORRELATION = "true_mean", "true_sd", "true_corr"
"""The sites of the coefficients of μ_i, and of the sds and the correlations in T."""

Vector = Sequence[Numeric]  # an entry for each column with errors, which is by row and draw
_Rows = TypeVar("_Rows", bound=Rows)


class Measurements:
    """The matrices T, D_i and C of some rows, with C factorised as L·diag(`variances`)·Lᵀ.

    It is written out entry by entry, for NumPy or JAX as `xp`, and takes no square root.
    """

    def __init__(self, values: Values, sds: Numeric, xp: Any = np) -> None:
        unit, columns = values[SD].T, range(sds.shape[-1])
        tied = correlations.matrix(values[CORRELATION], xp) if len(columns) > 1 else np.eye(1)
        self._true = [[unit[i] * tied[i, j] * unit[j] for j in columns] for i in columns]
        self._errors = [sds[..., j] ** 2 for j in columns]
        self.variances: list[Numeric] = []  # of each measurement, given the earlier ones
        self.precisions: list[Numeric] = []
        self._lower: list[Vector] = []
        for j in columns:
            shared = self.residuals(self._true[j][:j])
            self._lower.append([c * p for c, p in zip(shared, self.precisions, strict=True)])
            self.variances.append(self._true[j][j] + self._errors[j] - dot(self._lower[j], shared))
            self.precisions.append(1 / self.variances[j])

    def residuals(self, departures: Vector) -> Vector:
        """Return what the earlier columns do not predict of each entry. That is L⁻¹·departures."""
        found: list[Numeric] = []
        for entry, lower in zip(departures, self._lower, strict=True):
            found.append(entry - dot(lower, found))
        return found

    def shift(self, slopes: Vector, departures: Vector) -> Numeric:
        """Return θ·(E(ξ | w) − w), given the `departures` w − μ_i."""
        return -dot(self._gains(slopes), self.residuals(departures))

    def covariance(self, slopes: Vector, others: Vector) -> Numeric:
        """Return θᵀVφ for these two vectors of slopes."""
        return dot(self._gains(slopes), self.residuals([dot(row, others) for row in self._true]))

    def _gains(self, slopes: Vector) -> Vector:
        pulls = self.residuals([d * slope for d, slope in zip(self._errors, slopes, strict=True)])
        return [pull * precision for pull, precision in zip(pulls, self.precisions, strict=True)]


class TruePredictors(Pytree):
    """Where the k columns with errors lie among the p of X, and what their means depend on.

    Its methods take the parameters as `values`, with θ as "coef". Those may be draws.

    Attributes:
        selector: A k × p matrix, each of whose rows picks one column with errors.
        centre: The point from which X is measured.
        basis: A matrix whose rows combine the exact columns into uncorrelated ones of unit sd. Each
            true mean, less its `centre`, has a coefficient for a constant and for each of those.
    """

    selector: Numeric
    centre: Numeric
    basis: Numeric

    @classmethod
    def of(cls, rows: Rows, positions: list[int]) -> Self:
        X, shares = np.asarray(rows.X), rows.counts / rows.counts.sum()
        centre = X[0] + shares @ (X - X[0])  # A constant column is then exactly zero.
        exact = (X - centre) * np.sqrt(shares)[:, None]
        exact[:, positions] = 0.0
        norms = np.linalg.norm(exact, axis=0)
        inverse = np.divide(1, norms, out=0 * norms, where=norms > 0)
        _, sizes, axes = np.linalg.svd(exact * inverse, full_matrices=False)
        real = sizes > 1e-7  # The levels of a factor, for one, are linearly dependent.
        return cls(np.eye(len(centre))[positions], centre, axes[real] / sizes[real, None] * inverse)

    @property
    def positions(self) -> Array:
        return self.selector.argmax(axis=1)

    def on_columns(self, origin: Array, order: Array | slice = slice(None)) -> Self:
        """Return the same predictors, for the matrix (X − origin)[:, order]."""
        parts = self.selector, self.centre - origin, self.basis
        return type(self)(*(part[..., order] for part in parts))

    def regressors(self, X: Any) -> Array:
        """Return the columns on which the true means depend, of which the first is constant."""
        return np.column_stack([np.ones(len(X)), (np.asarray(X) - self.centre) @ self.basis.T])

    def measured(self, X: Any) -> Array:
        """Return the columns with errors, less their `centre`."""
        return np.asarray(X[:, self.positions]) - self.centre[self.positions]

    def slopes(self, values: Values) -> Vector:
        """Return the coefficients of the columns with errors."""
        return list(self.selector @ values["coef"].T)

    def sds(self, values: Values) -> Array:
        """Return the sds of the true values over all rows, with the spread of their means."""
        spread = np.linalg.norm(values[MEAN].reshape(len(self.selector), -1)[:, 1:], axis=1)
        return np.hypot(values[SD], spread)

    def departures(self, values: Values, X: Any) -> Vector:
        """Return w − μ_i. X may be a sparse operator, so it is only ever multiplied."""
        found, width = [], len(self.basis) + 1
        for j, picked in enumerate(self.selector):
            mean = values[MEAN][..., j * width : (j + 1) * width]
            loadings = (picked - mean[..., 1:] @ self.basis).T
            found.append(X @ loadings - (self.centre @ loadings + mean[..., 0]))
        return found

    def shift(self, values: Values, X: Any, sds: Numeric, xp: Any = np) -> Numeric:
        """Return what the true values are expected to add to each row's linear predictor."""
        return Measurements(values, sds, xp).shift(self.slopes(values), self.departures(values, X))

    def variance(self, values: Values, sds: Numeric, xp: Any = np) -> Numeric:
        """Return θᵀVθ for each row."""
        return Measurements(values, sds, xp).covariance(slopes := self.slopes(values), slopes)

    def covariances(self, values: Values, rows: Rows) -> Array:
        """Return V·θ for each row, placed among all the columns. It is half the slope of θᵀVθ."""
        given, slopes = Measurements(values, rows.columns[X_SIGMA]), self.slopes(values)
        each = [given.covariance(unit, slopes) for unit in np.eye(len(slopes)).tolist()]
        return np.column_stack(each) @ self.selector

    def calibrated(self, values: Values, rows: Rows) -> Array:
        """Return X with E(ξ | w) in place of w, as in regression calibration."""
        given, away = Measurements(values, rows.columns[X_SIGMA]), self.departures(values, rows.X)
        each = [given.shift(unit, away) for unit in np.eye(len(away)).tolist()]
        return np.asarray(rows.X) + np.column_stack(each) @ self.selector

    def estimates(self, rows: Rows) -> Values:
        """Estimate the population of each column apart, by Fisher scoring on its measurements."""
        U, means, sds = self.regressors(rows.X), [], []
        spare = 1 - len(U.T) / rows.counts.sum()
        for w, errors in zip(self.measured(rows.X).T, rows.columns[X_SIGMA].T ** 2, strict=True):
            variance = np.average(w**2, weights=rows.counts)
            for _ in range(30):
                root = np.sqrt(rows.counts / (variance + errors))
                mean = np.linalg.lstsq(U * root[:, None], w * root)[0]
                excess = (w - U @ mean) ** 2 / spare - errors
                weights = rows.counts / (1 + errors / variance) ** 2
                old, variance = variance, max(np.average(excess, weights=weights), variance / 10)
                if abs(variance / old - 1) < 0.01:
                    break
            means.append(mean)
            sds.append(np.sqrt(variance))
        return {MEAN: np.concatenate(means), SD: np.array(sds)}


def dot(one: Vector, other: Vector) -> Numeric:
    return sum(a * b for a, b in zip(one, other, strict=True))


def as_exact(rows: _Rows) -> _Rows:
    """Return the rows with their measured predictors taken for the true ones."""
    return replace(rows, columns={n: v for n, v in rows.columns.items() if n != X_SIGMA})
