"""The exact lasso: minimise ‖y − Xθ‖² + Σ λ_j|θ_j|, by an active-set method on QR factors.

Given the active set and its signs the minimum is a linear solve. Each round moves towards that
solution, drops any coefficient that reaches zero on the way, then adds the column that most
violates |2x_jᵀr| ≤ λ_j. The objective falls every round, so the method ends, with exact zeros.

Among very many columns the rounds watch only the likeliest, and one pass then checks the rest.
"""

import numpy as np
from scipy import linalg
from scipy.linalg.blas import dtrsv

from ...._util.types import Array

_DEPENDENT = 1e-13  # a unit column this close to the span of others lies in it
_TIED = 1e-9  # a column whose slope is this close to its penalty could be active


class _ActiveSet:
    """A QR factorisation of the active columns, at unit norm and times their signs."""

    def __init__(self, columns: Array, norms: Array) -> None:
        self.columns, self.norms = columns, norms  # a column of X in each row
        self.index: list[int] = []
        self.signs = np.zeros(len(columns))
        self.size = np.empty(0)
        self._Qt = np.empty((min(columns.shape), columns.shape[1]))
        self.R = np.empty((0, 0), order="F")

    @property
    def Qt(self) -> Array:
        return self._Qt[: len(self.index)]

    def add(self, j: int, sign: float, size: float = 0.0) -> Array | None:
        """Append column j. If it lies in the span of the others, return its coordinates instead."""
        Qt, k = self.Qt, len(self.index)
        rest = sign / self.norms[j] * self.columns[j]
        inside = Qt @ rest
        rest -= inside @ Qt
        again = Qt @ rest  # twice is enough for orthogonality to rounding error
        rest -= again @ Qt
        length = (rest @ rest) ** 0.5
        if length <= _DEPENDENT or k == len(self._Qt):
            return dtrsv(self.R, inside + again)
        R = np.zeros((k + 1, k + 1), order="F")
        R[:k, :k], R[:k, k], R[k, k] = self.R, inside + again, length
        self.R, self._Qt[k], self.signs[j] = R, rest / length, sign
        self.index.append(j)
        self.size = np.concatenate([self.size, [size]])
        return None

    def fill(self, index: Array, coef: Array) -> None:
        """Start from these coefficients of independent columns, with one factorisation."""
        self.index, self.signs[index] = index.tolist(), np.sign(coef)
        self.size = np.abs(coef) * self.norms[index]
        Q, R = linalg.qr(self.columns[index].T * (self.signs / self.norms)[index], mode="economic")
        self._Qt[: len(index)], self.R = Q.T, np.asfortranarray(R)

    def advance(self, direction: Array) -> float:
        """Move along `direction` until a coefficient reaches zero, and drop that one."""
        falling = np.flatnonzero(direction < 0)
        reach = self.size[falling] / -direction[falling]
        at, step = int(falling[reach.argmin()]), float(reach.min())
        self.size = np.delete(np.maximum(self.size + step * direction, 0.0), at)
        k = len(self.size)
        if k:
            Q, R = linalg.qr_delete(self.Qt.T, self.R, at, which="col", check_finite=False)
            self._Qt[:k], self.R = Q.T[:k], np.asfortranarray(R[:k])
        else:
            self.R = np.empty((0, 0), order="F")
        self.signs[self.index.pop(at)] = 0.0
        return step

    def settle(self, y: Array, threshold: Array) -> Array:
        """Minimise over the active columns, keeping their signs, and return the residual."""
        while self.index:
            Qt = self.Qt
            fit = Qt @ y - dtrsv(self.R, threshold.take(self.index), trans=1)
            best = dtrsv(self.R, fit)
            if best.min() >= 0:
                self.size = best
                return y - fit @ Qt
            self.advance(best - self.size)
        return y


def pull(slope: Array, positive: Array | None) -> Array:
    """Return how hard these slopes pull away from zero. A `positive` coefficient can only rise."""
    return np.abs(slope) if positive is None else np.where(positive, slope, np.abs(slope))


class Solver:
    """A solver for one X and y. Successive penalties start from the previous solution."""

    def __init__(
        self, X: Array, y: Array, start: Array | None = None, positive: Array | None = None
    ) -> None:
        self._positive = positive
        norms = np.sqrt(np.einsum("ij,ij->j", X, X))
        self._norms = np.where(norms > 0, norms, 1.0)
        self._active = _ActiveSet(X.T, self._norms)
        if start is not None and start.any():
            self._active.fill(np.flatnonzero(start), start[start != 0])
        self._y, self._slope = y, y @ X / self._norms
        self._rounding = 1e-15 * float(np.linalg.norm(y))

    def solve(self, penalty: Array, share_ties: bool = True) -> tuple[Array, Array]:
        """Return the solution, and the columns among which it is not unique (usually none)."""
        active, threshold = self._active, penalty / (2 * self._norms)
        limit = threshold * (1 + 1e-13) + self._rounding
        count = 2 * len(self._y) + 100
        while count < len(penalty) / 2:
            watched = np.sort(np.argpartition(limit - self._pull, count)[:count])
            self._slope = active.columns @ self._descend(threshold, limit, watched) / self._norms
            if not np.delete((self._pull > limit) & (active.signs == 0), watched).any():
                break
            count += count // 4
        else:
            self._slope = active.columns @ self._descend(threshold, limit) / self._norms
        slope = self._slope
        coef = np.zeros(len(penalty))
        coef[active.index] = active.signs[active.index] * active.size
        tied = self._pull >= threshold * (1 - _TIED)
        shared = np.empty(0, dtype=int)
        if share_ties and active.index and (tied & (active.signs == 0)).any():
            coef, shared = self._share(coef, np.sign(slope) * (tied & (active.signs == 0)))
        return coef / self._norms + 0.0, shared

    @property
    def _pull(self) -> Array:
        return pull(self._slope, self._positive)

    def _descend(self, threshold: Array, limit: Array, watched: Array | None = None) -> Array:
        """Iterate until no `watched` column (by default, none at all) would enter.

        Return the residual.
        """
        active, at = self._active, slice(None) if watched is None else watched
        columns, norms, limit = active.columns[at], self._norms[at], limit[at]
        positive = None if self._positive is None else self._positive[at]
        barred: list[int] = []  # columns whose violation proved to be rounding error
        residual = active.settle(self._y, threshold)
        for _ in range(100 * (len(threshold) + 10)):
            slope = columns @ residual / norms
            violation = pull(slope, positive) - limit
            violation[active.signs[at] != 0] = 0.0
            if barred:
                violation[barred] = 0.0
            i = int(violation.argmax())
            if violation[i] <= 0:
                return residual
            j = i if watched is None else int(watched[i])
            self._enter(j, 1.0 if slope[i] > 0 else -1.0, threshold)
            residual = active.settle(self._y, threshold)
            barred = [] if active.signs[j] else [*barred, i]
        raise RuntimeError("The lasso solver did not finish. Please report this data set.")

    def _enter(self, j: int, sign: float, threshold: Array) -> None:
        active, size = self._active, 0.0
        while (inside := active.add(j, sign, size)) is not None:
            # Column j can stand in for a mix of active ones: the same fit for less penalty.
            if inside @ threshold[active.index] <= threshold[j] * (1 + 1e-12) and not size:
                return
            size += active.advance(-np.where(np.abs(inside) > _DEPENDENT, inside, 0.0))

    def _share(self, coef: Array, waiting: Array) -> tuple[Array, Array]:
        """Choose the optimal solution of least norm, which does not depend on column order."""
        from scipy.optimize import nnls

        active = self._active
        signs = active.signs + waiting
        index = np.flatnonzero(signs)
        columns = active.columns[index].T * (signs / self._norms)[index]
        null = linalg.null_space(columns, rcond=1e-11)
        if not null.size:
            return coef, index[:0]
        # The least-norm point of {sizes ≥ 0, same fit}: a least-distance problem, solved by NNLS.
        size = np.abs(coef[index])
        length = np.linalg.norm(size)
        nearest = (size - null @ (null.T @ size)) / length
        movable = np.linalg.norm(null, axis=1) > 1e-7
        if nearest.min() < -1e-12:
            system = np.vstack([null[movable].T, -nearest[movable] - 1e-14])
            goal = np.eye(len(system))[-1]
            gap = system @ nnls(system, goal)[0] - goal
            nearest = nearest - null @ gap[:-1] / gap[-1]
        size = np.where(nearest > 1e-12, nearest * length, 0.0)
        if not np.any(size[waiting[index] != 0]):  # no waiting column can in fact come in
            return coef, index[:0]
        coef[index[movable]] = (signs[index] * size)[movable]
        return coef, index[movable]
