"""Ridge's penalty."""

from collections.abc import Iterator

import numpy as np

from .... import closed_form
from ...._core.penalty import Penalty
from ...._data.design import Design
from ...._data.statistics.partialled_out import PartialledOut
from ...._linalg import whitened
from ...._util.threads import slices
from ...._util.types import Array


class L2(Penalty):
    names, symbols, formula = ("penalty",), ("λ",), "λ_jθ_j²"

    @property
    def sparse(self) -> bool:
        return False

    @property
    def curvature(self) -> Array:
        return self.weights[0]

    @property
    def _root(self) -> Array:
        """The unit in which every coefficient has the penalty θ²."""
        return self.weights[0] ** -0.5

    def value(self, coef: Array) -> float:
        return float(self.weights[0] @ coef**2)

    def solve(self, X: Array, y: Array) -> tuple[Array, Array]:
        coef = whitened.solve(X * self._root, y) * self._root
        return np.where(X.any(axis=0), coef, 0.0), np.empty(0, dtype=int)

    def path(self, X: Array, y: Array, grid: Array, share_ties: bool = True) -> Array:
        left, singular, basis, _ = self._spectrum(X)
        rotated = singular * (y @ left) / (singular**2 + grid[:, None])
        return rotated @ basis * self._root * X.any(axis=0)

    def grid_ends(self, X: Array, y: Array, wide: bool) -> tuple[float, float]:
        squares = self._spectrum(X)[1] ** 2
        top = np.max(squares, initial=0) or 1.0
        return 100 * top, np.min(squares, where=squares > 1e-8 * top, initial=top) / 100

    def degrees_of_freedom(self, X: Array, coef: Array) -> float:
        return float(np.sum(1 - whitened.moments(X * self._root, np.zeros(len(X)))[1]))

    def closed_form(self, X: Array, y: Array, coef: Array, weights: Array) -> Array:
        penalty = self.weights[0]
        return closed_form.ridge(X, y, penalty, weights=weights, intercept_penalty=np.inf).coef

    def left_out(
        self, reduced: PartialledOut, rows: Design, grid: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Leaving out one copy of row i divides its residual by 1 − leverage.

        Under a weak penalty both can be smaller than the rounding error of 1. So each is computed
        as its value without a penalty, plus what the penalty adds along each singular direction.
        """
        left, singular, basis, condition = self._spectrum(reduced.X)
        fit, returned = reduced.y @ left, grid / (singular[:, None] ** 2 + grid)
        weights = rows.precisions * np.minimum(rows.counts, 1)
        target = rows.net_response - reduced.centre[-1]
        for block in slices(len(rows.y), 2**20 // (rows.X.shape[1] + len(grid))):
            (flat, X), weight = reduced.of_rows(rows.X[block]), weights[block]
            scores = X * self._root @ basis.T / singular
            spare = 1 - weight * (reduced.intercept_sd**2 + np.sum(flat**2, axis=1))
            usable = spare > 1e-9  # the rest alone determine an unpenalised coefficient
            spare -= weight * np.sum(scores**2, axis=1)
            residual = target[block] - flat @ reduced.flat_y - scores @ fit
            inexact = spare > min(1e-14 * condition, 1e-3)  # least squares fits the rest exactly
            residual = (residual * inexact)[:, None] + scores * fit @ returned
            spare = (spare * inexact)[:, None] + weight[:, None] * (scores**2 @ returned)
            yield block.start + np.flatnonzero(usable), residual[usable] / spare[usable]

    def _spectrum(self, X: Array) -> tuple[Array, Array, Array, float]:
        """Return the SVD of the whitened columns without its null space, and its condition."""
        A = X * self._root
        left, singular, basis = whitened.svd(A)
        gross = np.abs(basis) @ np.linalg.norm(A, axis=0)
        real = singular > 1e-14 * gross
        condition = np.sum(gross[real] / singular[real]) + 1
        return left[:, real], singular[real], basis[real], condition
