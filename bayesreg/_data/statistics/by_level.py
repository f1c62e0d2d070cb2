"""The sufficient statistics of a regression with random effects.

The largest grouping is split off level by level, so time and memory are linear in its levels. The
effects of any others are further columns. With A = √Ω·[those, 1, X − origin, y − origin] and Z_j
the varying columns of level j, the weighted sum of squares for coefficients c and effects u_j is

    ‖within·c‖² + Σ_j ‖between_j·c + R_j·u_j‖².
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array, diags_array, hstack

from ..._linalg.qr import triangle
from ..._util.errors import InputError, listed
from ..._util.types import Array
from ..design import Design
from ..encoding.grouping import spans
from ..formula.functions import MAX_DENSE_COLUMNS
from .crossed import crossed_least_squares
from .weighted import weighted_blocks

MOST_CROSSED = 1_000  # effects, outside the largest grouping
MOST_COLUMNS = MAX_DENSE_COLUMNS
MOST_SWEPT = 200  # columns, beside groupings that are too large to factorise
_MOST_VALUES = 50_000_000
_SMALL = 40  # Groupings with this many effects between them are drawn with the fixed effects.
_UNLIMITED = (
    "There is no limit for a fit of random intercepts under plain Gaussian noise with independent "
    f"rows and at most {MOST_SWEPT} columns, by least squares, ridge, the lasso or the elastic "
    "net. Such a fit has no marginal likelihood, and a penalty then needs sigma too."
)


class LevelFactors(NamedTuple):
    """The factors of the sum of squares above, with the levels along the last axis."""

    R: Array  # (effect, effect, level)
    between: Array  # (column, effect, level)
    within: Array  # (row, column)


class ByLevel:
    def __init__(self, rows: Design, origin: Array) -> None:
        self.rows, self.origin, self.groups = rows, origin, rows.schema.groups
        self.sizes = [grouping.size * len(grouping.effects) for grouping in self.groups]
        apart = [k for k in range(len(self.groups)) if self._keeps_blocks_whole(k)]
        self.first = max(apart, key=self.sizes.__getitem__, default=None)
        self.others = [k for k in range(len(self.groups)) if k != self.first]
        self.crossed = sum(self.sizes[k] for k in self.others)

    def _blocks(self) -> Array | None:
        """Return a code for each set of rows whose errors are correlated, or None if none are."""
        return self.rows.row_cov.block if self.rows.row_cov else None

    def _keeps_blocks_whole(self, k: int) -> bool:
        """Return whether no correlated errors link two of this grouping's levels."""
        if (block := self._blocks()) is None:
            return True
        level = self._level(k)
        return bool(np.all(level == level[np.unique(block, return_index=True)[1]][block]))

    def _level(self, k: int) -> Array:
        return self.rows.level[:, k]

    def _varying(self, k: int) -> Array:
        return self.rows.varying[:, spans(self.groups)[k]]

    def columns(self, k: int) -> csr_array:
        """Return the Z of one grouping, with a column for each level of each effect in turn."""
        return _spread(self._varying(k), self._level(k), self.groups[k].size)

    def weighted_columns(self, groupings: Sequence[int] | None = None) -> csr_array:
        """Return √Ω·Z for these groupings, or for all. The rows' errors must be independent."""
        every = range(len(self.groups)) if groupings is None else groupings
        Z, weights = hstack([self.columns(k) for k in every], "csr"), self.rows.total_weights
        return Z if weights is None else (diags_array(np.sqrt(weights)) @ Z).tocsr()

    @property
    def small(self) -> list[int]:
        """The positions of the groupings that have few effects, which are never all of them."""
        order = np.argsort(self.sizes, kind="stable")[:-1]
        return order[np.cumsum(np.take(self.sizes, order)) <= _SMALL].tolist()

    @property
    def is_too_large(self) -> bool:
        """Whether the groupings cross too widely for `split`."""
        largest = 0 if self.first is None else self.sizes[self.first]
        values = largest * (self.crossed + len(self.origin) - 1)
        return self.crossed > MOST_CROSSED or (self.crossed > 0 and values > _MOST_VALUES)

    def check_size(self) -> None:
        columns = len(self.origin) - 1
        if self.crossed > MOST_CROSSED:
            raise InputError(
                f"The groupings {listed(self.groups[k].name for k in self.others)} have "
                f"{self.crossed:,} effects that cross those of the largest grouping, and the limit "
                f"is {MOST_CROSSED:,}. Drop a grouping or a slope, or merge levels. {_UNLIMITED}"
            )
        if columns > MOST_COLUMNS:
            raise InputError(
                f"With random effects the limit is {MOST_COLUMNS:,} columns, and the design has "
                f"{columns:,}. Select fewer; a factor with many levels can be a random effect "
                "instead."
            )
        largest = 0 if self.first is None else self.sizes[self.first]
        if largest * (self.crossed + columns) > _MOST_VALUES:
            raise InputError(
                f"The largest grouping's {largest:,} effects, times {self.crossed + columns:,} "
                f"columns and other effects, exceed the limit of {_MOST_VALUES:,}. Fit fewer of "
                f"either. {_UNLIMITED if self.crossed else ''}".strip()
            )

    @cached_property
    def split(self) -> LevelFactors:
        self.check_size()
        rows, n = self.rows, len(self.rows.y)
        Z, level, levels = np.zeros((n, 1)), np.zeros(n, int), 1
        if (k := self.first) is not None:
            Z, level, levels = self._varying(k), self._level(k), self.groups[k].size
        Z = Z if rows.row_cov is None else rows.row_cov.axes @ Z
        Z = Z if rows.total_weights is None else Z * np.sqrt(rows.total_weights)[:, None]
        Q, R = _orthonormal(Z, level, levels)
        basis, crossed = _spread(Q, level, levels), [self.columns(k) for k in self.others]

        def blocks() -> Iterator[tuple[slice, Array]]:
            return weighted_blocks(rows, self.origin, crossed, least=basis.shape[1])

        between: Any = sum(basis[at].T @ block for at, block in blocks())
        within = np.empty((0, between.shape[1]))
        for at, block in blocks():
            block -= basis[at] @ between
            within = triangle(np.vstack([within, triangle(np.asfortranarray(block))]))
        return LevelFactors(R, between.T.reshape(-1, *R.shape[1:]), within)

    def least_squares(self, intercept: bool, exact: float) -> tuple[int, float, float]:
        """Return the rank, the residual's norm and the norm of y, with no effect penalised.

        A column or a residual that is smaller than the share `exact` counts as rounding error.
        """
        if self.is_too_large:
            return crossed_least_squares(self.rows, self.origin, self.weighted_columns())
        R, between, within = self.split
        rows = np.vstack([within, between.reshape(len(between), -1).T])
        if not intercept:
            rows[:, self.crossed + 1 :] += np.outer(rows[:, self.crossed], self.origin)
            rows[:, self.crossed] = 0.0
        norms = np.linalg.norm(rows, axis=0)
        X, y = rows[: len(within), :-1] / np.maximum(norms[:-1], 1e-300), rows[: len(within), -1]
        Q, upper, _ = linalg.qr(X, mode="economic", pivoting=True)
        Q = Q[:, np.abs(np.diag(upper)) > exact]
        rank = Q.shape[1] + np.count_nonzero(np.diagonal(R))
        return int(rank), float(np.linalg.norm(y - Q @ (y @ Q))), float(norms[-1])


def _spread(values: Array, level: Array, levels: int) -> csr_array:
    """Return a sparse matrix that has each row's values in the columns of its level."""
    n, width = values.shape
    at = level[:, None] + levels * np.arange(width)
    return csr_array((values.ravel(), at.ravel(), width * np.arange(n + 1)), (n, width * levels))


def _orthonormal(Z: Array, level: Array, levels: int) -> tuple[Array, Array]:
    """Factorise Z = QR within each level by Gram–Schmidt. A dependent column gets zeros."""
    Q, R = np.array(Z, order="F"), np.zeros((Z.shape[1], Z.shape[1], levels))
    for k, column in enumerate(Q.T):
        whole = np.sqrt(np.bincount(level, column**2, levels))
        for i in 2 * [*range(k)]:  # the second pass removes the rounding error of the first
            along = np.bincount(level, Q[:, i] * column, levels)
            column -= Q[:, i] * along[level]
            R[i, k] += along
        norm = np.sqrt(np.bincount(level, column**2, levels))
        R[k, k] = np.where(norm > 1e-12 * whole, norm, 0.0)
        column /= np.where(R[k, k] > 0, norm, np.inf)[level]
    return Q, R
