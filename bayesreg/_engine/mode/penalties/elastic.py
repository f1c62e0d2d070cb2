"""The elastic net's penalty. Its minimum is a lasso on X with one more row for each column."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from ...._core.penalty import Penalty
from ...._data.design import Design
from ...._data.statistics.partialled_out import PartialledOut
from ...._linalg import whitened
from ...._util.errors import InputError
from ...._util.types import Array
from .active_set import Solver, pull
from .l1 import L1
from .l2 import L2

# With k columns the lasso's solver holds k² values, however few the rows.
_MANY, _MOST = 200, 10_000


class Elastic(Penalty):
    names, symbols = ("l1_penalty", "l2_penalty"), ("λ₁", "λ₂")
    formula = "(λ₁_j|θ_j| + λ₂_jθ_j²)"

    @property
    def _pure(self) -> Penalty | None:
        """The lasso's or ridge's penalty if this is one of them, and otherwise None."""
        l1, l2 = self.weights
        return L1(l1) if not l2.any() else L2(l2) if l2.all() and not l1.any() else None

    @property
    def _positive(self) -> Array | None:
        """A mask of the coefficients that cannot be negative, for a subclass that has any."""
        return None

    @property
    def sparse(self) -> bool:
        return bool(self.weights[0].any())

    @property
    def curvature(self) -> Array:
        return self.weights[1]

    @property
    def kink(self) -> Array:
        return self.weights[0]

    def value(self, coef: Array) -> float:
        return float(self.weights[0] @ np.abs(coef) + self.weights[1] @ coef**2)

    def solve(self, X: Array, y: Array) -> tuple[Array, Array]:
        if pure := self._pure:
            return pure.solve(X, y)
        # Only columns without a quadratic term can tie.
        return self._solve(X, y, np.zeros(X.shape[1]), share_ties=not self.weights[1].all())

    def near(self, X: Array, y: Array, start: Array) -> Array:
        if pure := self._pure:
            return pure.near(X, y, start)
        return self._solve(X, y, start, share_ties=False)[0]

    def _solve(self, X: Array, y: Array, start: Array, share_ties: bool) -> tuple[Array, Array]:
        """Solve on a working set of columns, which grows until no other column would enter."""
        (l1, l2), coef, working = self.weights, start.copy(), start != 0
        norms = np.linalg.norm(X, axis=0)
        norms[norms == 0] = 1.0

        def on_working(share: bool) -> Array:
            at = np.flatnonzero(working)
            if not len(at):
                return at
            positive = None if self._positive is None else self._positive[at]
            solver = Solver(*_augmented(X[:, at], y, l2[at]), coef[at], positive)
            coef[at], tied = solver.solve(l1[at], share)
            return at[tied]

        while True:
            if self._is_crowded(len(X), coef):
                return self._solve_dual(X, y, coef), np.empty(0, dtype=int)
            if working.sum() > _MOST:
                raise InputError(
                    f"The MAP keeps about {_MOST:,} columns or more, which is the limit where "
                    "λ₂ is nearly zero. Raise l1_penalty or l2_penalty."
                )
            tied = on_working(share=False)
            excess = (2 * pull((y - X @ coef) @ X, self._positive) - l1 * (1 - 1e-9)) / norms
            waiting = np.flatnonzero((excess > 0) & ~working)
            if not len(waiting):
                return coef, on_working(share=True) if share_ties else tied
            working[waiting[np.argsort(-excess[waiting])[: max(10, working.sum())]]] = True

    def _is_crowded(self, rows: int, coef: Array) -> bool:
        """Test if far more columns than rows are active and λ₂ is large enough to divide by."""
        l1, l2 = self.weights
        if np.count_nonzero(coef) <= max(2 * rows, _MANY) or l1[l2 == 0].any():
            return False
        if self._positive is not None and self._positive[l2 == 0].any():
            return False
        return bool(l1 @ np.abs(coef) < 1e5 * (l2 @ coef**2))

    def _solve_dual(self, X: Array, y: Array, start: Array) -> Array:
        """Apply Newton's method to the residual r, given which θ_j = soft(x_jᵀr, λ₁/2)/λ₂.

        Its objective is convex, and quadratic while the signs hold, so the last step is exact.
        """
        flat = self.weights[1] == 0
        (l1, l2), basis = self.weights[:, ~flat], _span(X[:, flat])
        positive = None if self._positive is None else self._positive[~flat]
        A, b = (part - basis @ (basis.T @ part) for part in (X[:, ~flat], y))

        def dual(r: Array) -> tuple[float, Array]:
            slope = r @ A
            excess = np.maximum(pull(slope, positive) - l1 / 2, 0)
            return r @ (r - 2 * b) + excess**2 @ (1 / l2), np.sign(slope) * (excess > 0)

        residual = b - A @ start[~flat]
        for _ in range(1000):
            value, signs = dual(residual)
            at, theta = signs != 0, np.zeros(len(l2))
            centre, root = -(l1 * signs / (2 * l2))[at], l2[at] ** -0.5
            theta[at] = centre + root * whitened.solve(A[:, at] * root, b - A[:, at] @ centre)
            step = b - A @ theta - residual
            if np.array_equal(dual(residual + step)[1], signs):
                break
            shares = (s for s in 0.5 ** np.arange(50) if dual(residual + s * step)[0] < value)
            if not (share := next(shares, 0)):  # only rounding error is left
                break
            residual = residual + share * step
        else:
            raise RuntimeError("The elastic net did not finish. Please report this data set.")
        coef = np.zeros(len(flat))
        coef[~flat] = theta
        coef[flat] = np.linalg.lstsq(X[:, flat], y - X @ coef, rcond=None)[0]
        return coef

    def path(self, X: Array, y: Array, grid: Array, share_ties: bool = True) -> Array:
        if pure := self._pure:
            return pure.path(X, y, grid, share_ties)
        coef, last = np.zeros((len(grid), X.shape[1])), np.zeros(X.shape[1])
        for i in np.argsort(-grid):
            coef[i] = last = (self * grid[i])._solve(X, y, last, share_ties=False)[0]
        return coef

    def grid_ends(self, X: Array, y: Array, wide: bool) -> tuple[float, float]:
        if pure := self._pure:
            return pure.grid_ends(X, y, wide)
        sparse = self.weights[0] > 0
        return L1(self.weights[0][sparse]).grid_ends(X[:, sparse], y, wide)

    def degrees_of_freedom(self, X: Array, coef: Array) -> float:
        """Return the trace of ridge's hat matrix on the active columns."""
        if pure := self._pure:
            return pure.degrees_of_freedom(X, coef)
        if self._is_crowded(len(X), coef):
            at = coef != 0
            return L2(self.weights[1][at]).degrees_of_freedom(X[:, at], coef[at])
        stack, _ = _augmented(X[:, coef != 0], X[:, 0], self.weights[1][coef != 0])
        return float(np.sum(_span(stack)[: len(X)] ** 2))

    def closed_form(self, X: Array, y: Array, coef: Array, weights: Array) -> Array:
        l1, l2 = self.weights
        active = np.flatnonzero((coef != 0) | (l1 == 0))
        exact = np.zeros(len(coef))
        if self._is_crowded(len(X), coef):  # given the signs, a ridge about another centre
            centre, A = -(l1 * np.sign(coef) / np.where(l2, 2 * l2, 1))[active], X[:, active]
            exact[active] = centre + L2(l2[active]).closed_form(A, y - A @ centre, centre, weights)
            return exact
        weights = np.append(weights, np.ones(len(active)))
        rows = _augmented(X[:, active], y, l2[active])
        exact[active] = L1(l1[active]).closed_form(*rows, coef[active], weights)
        return exact

    def left_out(
        self, reduced: PartialledOut, rows: Design, grid: Array
    ) -> Iterator[tuple[Array, Array]] | None:
        return self._pure.left_out(reduced, rows, grid) if self._pure else None


def _span(X: Array) -> Array:
    norms = np.linalg.norm(X, axis=0)
    return linalg.orth(X / np.where(norms > 0, norms, 1.0)) if X.size else X


def _augmented(X: Array, y: Array, l2: Array) -> tuple[Array, Array]:
    return np.vstack([X, np.diag(np.sqrt(l2))]), np.append(y, np.zeros(len(l2)))
