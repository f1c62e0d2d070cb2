"""Any penalty, with some coefficients kept at or above zero.

Every penalty here is an elastic net. A constrained column may enter its active set only with a
positive sign, so without a penalty this is the method of Lawson and Hanson (1974) for NNLS.
"""

from typing import Self

import numpy as np

from ...._core.penalty import Penalty
from ...._util.types import Array
from .elastic import Elastic


class NonNegative(Penalty):
    """The `free` penalty, which becomes infinite if a `positive` coefficient is below zero."""

    def __init__(self, free: Penalty, positive: Array) -> None:
        self._free, self._positive, self.weights = free, positive, free.weights
        self.names, self.symbols, self.formula = free.names, free.symbols, free.formula  # type: ignore[misc]
        self._net = _OneSided(free.kink, free.curvature, positive)

    def __getitem__(self, columns: Array) -> Self:
        return type(self)(self._free[columns], self._positive[columns])

    def __mul__(self, factor: float) -> Self:
        return type(self)(self._free * factor, self._positive)

    def among(self, count: int, positions: Array) -> Self:
        positive = np.zeros(count, bool)
        positive[positions] = self._positive
        return type(self)(self._free.among(count, positions), positive)

    @property
    def sparse(self) -> bool:
        return True

    @property
    def curvature(self) -> Array:
        return self._free.curvature

    @property
    def kink(self) -> Array:
        return self._free.kink

    def value(self, coef: Array) -> float:
        return np.inf if np.any(coef[self._positive] < 0) else self._free.value(coef)

    def solve(self, X: Array, y: Array) -> tuple[Array, Array]:
        return self._net.solve(X, y)

    def near(self, X: Array, y: Array, start: Array) -> Array:
        return self._net.near(X, y, start)

    def path(self, X: Array, y: Array, grid: Array, share_ties: bool = True) -> Array:
        coef, last = np.zeros((len(grid), X.shape[1])), np.zeros(X.shape[1])
        for i in np.argsort(-grid):
            coef[i] = last = (self * grid[i]).near(X, y, last)
        return coef

    def grid_ends(self, X: Array, y: Array, wide: bool) -> tuple[float, float]:
        """Start where the first coefficient leaves zero, in a direction that is allowed."""
        shrunk = self.weights.sum(axis=0) > 0
        if not shrunk.all():
            y = y - X[:, ~shrunk] @ self[~shrunk].solve(X[:, ~shrunk], y)[0]
        can_enter = shrunk & ~(self._positive & (y @ X <= 0))
        at = can_enter if self.kink[can_enter].any() else shrunk
        return self._free[at].grid_ends(X[:, at], y, wide)

    def degrees_of_freedom(self, X: Array, coef: Array) -> float:
        return self._net.degrees_of_freedom(X, coef)

    def closed_form(self, X: Array, y: Array, coef: Array, weights: Array) -> Array:
        """Return the free solution without the columns that `coef` holds at their bound."""
        inside, exact = ~self._positive | (coef > 0), np.zeros(len(coef))
        if inside.any():
            net = Elastic(self.kink[inside], self.curvature[inside])
            exact[inside] = net.closed_form(X[:, inside], y, coef[inside], weights)
        return exact


class _OneSided(Elastic):
    """The elastic net's solver, for which a `positive` coefficient may only rise from zero."""

    _pure = None

    def __init__(self, l1: Array, l2: Array, positive: Array) -> None:
        super().__init__(l1, l2)
        self._one_sided = positive

    @property
    def _positive(self) -> Array:
        return self._one_sided
