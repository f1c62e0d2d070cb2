"""The lasso's penalty."""

import numpy as np

from .... import closed_form
from ...._core.penalty import Penalty
from ...._util.types import Array
from .active_set import Solver


class L1(Penalty):
    names, symbols, formula = ("penalty",), ("λ",), "λ_j|θ_j|"

    @property
    def sparse(self) -> bool:
        return True

    @property
    def curvature(self) -> Array:
        return 0 * self.weights[0]

    @property
    def kink(self) -> Array:
        return self.weights[0]

    def value(self, coef: Array) -> float:
        return float(self.weights[0] @ np.abs(coef))

    def solve(self, X: Array, y: Array) -> tuple[Array, Array]:
        return Solver(X, y).solve(self.weights[0])

    def near(self, X: Array, y: Array, start: Array) -> Array:
        return Solver(X, y, start).solve(self.weights[0], share_ties=False)[0]

    def path(self, X: Array, y: Array, grid: Array, share_ties: bool = True) -> Array:
        solver, coef = Solver(X, y), np.zeros((len(grid), X.shape[1]))
        for i in np.argsort(-grid):
            coef[i] = solver.solve(grid[i] * self.weights[0], share_ties)[0]
        return coef

    def grid_ends(self, X: Array, y: Array, wide: bool) -> tuple[float, float]:
        top = np.max(2 * np.abs(y @ X) / self.weights[0], initial=0) or 1.0
        return top, top * (1e-3 if wide else 1e-4)

    def degrees_of_freedom(self, X: Array, coef: Array) -> float:
        active = X[:, coef != 0]
        return np.linalg.matrix_rank(active / np.linalg.norm(active, axis=0)) if active.size else 0

    def closed_form(self, X: Array, y: Array, coef: Array, weights: Array) -> Array:
        return closed_form._lasso_given_signs(X, y, self.weights[0], np.sign(coef), weights)
