"""The sufficient statistics of a regression with random effects.

The largest grouping is split off level by level, so time and memory are linear in its levels. The
effects of any others are further columns. With A = √Ω·[those, 1, X − origin, y − origin] and Z_j
the varying columns of level j, the weighted sum of squares for coefficients c and effects u_j is

    ‖within·c‖² + Σ_j ‖between_j·c + R_j·u_j‖².

Groupings that contain it are split off after it in the same way. Their varying columns are then
among those of `between_j`, with the effects of the levels that contain j as their coefficients.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array, diags_array, hstack

from ..._linalg.qr import triangle
from ..._util.errors import InputError, listed
from ..._util.types import Array, Numeric
from ..design import Design
from ..encoding.grouping import spans
from ..formula.functions import MAX_DENSE_COLUMNS
from .crossed import crossed_least_squares
from .weighted import weighted_blocks

MOST_CROSSED = 1_000  # effects, outside the groupings that are split off
_LEAST_NESTED = 30  # Fewer effects are quicker as further columns, even if they are nested.
_FEW_CROSSED = 30  # More effects may be sparse beside one grouping, but are dense beside a chain.
MOST_COLUMNS = MAX_DENSE_COLUMNS
MOST_SWEPT = 200  # columns, beside groupings that are too large to factorise
_MOST_VALUES = 50_000_000
_SMALL = 40  # Groupings with this many effects between them are drawn with the fixed effects.
_UNLIMITED = (
    "There is no limit for a fit of random intercepts under plain Gaussian noise with independent "
    f"rows and at most {MOST_SWEPT} columns, by least squares, ridge, the lasso or the elastic "
    "net, without positive. Such a fit has no marginal likelihood, and a penalty then needs sigma "
    "too."
)


class LevelFactor(NamedTuple):
    """What the levels of one grouping explain. Both are indexed by (effect, column, level)."""

    varying: Numeric  # R, and then the varying columns of any groupings that contain this one
    between: Numeric


class Split(NamedTuple):
    """The factors of the sum of squares above."""

    factors: list[LevelFactor]
    within: Array  # (row, column)


class ByLevel:
    """The rows, with the way in which their groupings are taken apart.

    Attributes:
        sizes: Each grouping's number of effects over all its levels.
        chain: The groupings that are split off. Each is nested in the next.
        others: The other groupings.
        crossed: Their number of effects.
    """

    def __init__(self, rows: Design, origin: Array) -> None:
        self.rows, self.origin, self.groups = rows, origin, rows.schema.groups
        self.sizes = [grouping.size * len(grouping.effects) for grouping in self.groups]
        self.chain = self._chosen_chain()
        self.others = [k for k in range(len(self.groups)) if k not in self.chain]
        self.crossed = self._outside(self.chain)

    @property
    def first(self) -> int | None:
        """The grouping that is split off first, if any can be."""
        return self.chain[0] if self.chain else None

    def parents(self, child: int, parent: int) -> Array | None:
        """Return the level that contains each level of `child`, or None if they are crossed."""
        found = np.zeros(self.groups[child].size, int)
        found[self._level(child)] = self._level(parent)
        return found if np.array_equal(found[self._level(child)], self._level(parent)) else None

    def _outside(self, chain: list[int]) -> int:
        return sum(size for k, size in enumerate(self.sizes) if k not in chain)

    def _chosen_chain(self) -> list[int]:
        apart = [k for k in range(len(self.groups)) if self._keeps_blocks_whole(k)]
        largest = min(([k] for k in apart), key=self._outside, default=[])
        if not apart or (before := self._outside(largest)) < _LEAST_NESTED:
            return largest
        nested = min(map(self._chain_from, apart), key=self._outside)
        after = self._outside(nested)
        helps = before - after >= _LEAST_NESTED and after < _FEW_CROSSED
        return nested if helps or before > MOST_CROSSED else largest

    def _chain_from(self, finest: int) -> list[int]:
        chain = [finest]
        for k in sorted(range(len(self.groups)), key=lambda k: -self.groups[k].size):
            if k != finest and self.parents(chain[-1], k) is not None:
                chain.append(k)
        return chain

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
        return _in_levels(self._varying(k), self._level(k), self.groups[k].size)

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
        values = (sum(self.sizes) - self.crossed) * (self.crossed + len(self.origin) - 1)
        return self.crossed > MOST_CROSSED or (self.crossed > 0 and values > _MOST_VALUES)

    def check_size(self) -> None:
        columns = len(self.origin) - 1
        if self.crossed > MOST_CROSSED:
            raise InputError(
                f"Grouping by {listed(self.groups[k].name for k in self.others)} gives "
                f"{self.crossed:,} effects that cross those of the largest grouping, and the limit "
                f"is {MOST_CROSSED:,} for this model or method. {_UNLIMITED} Otherwise, drop a "
                "grouping or a slope, or merge levels."
            )
        if columns > MOST_COLUMNS:
            raise InputError(
                f"With random effects the limit is {MOST_COLUMNS:,} columns, and the design has "
                f"{columns:,}. Select fewer; a factor with many levels can be a random effect "
                "instead."
            )
        largest = sum(self.sizes) - self.crossed
        if largest * (self.crossed + columns) > _MOST_VALUES:
            raise InputError(
                f"The largest grouping's {largest:,} effects, times {self.crossed + columns:,} "
                f"columns and other effects, exceed the limit of {_MOST_VALUES:,}. Fit fewer of "
                f"either. {_UNLIMITED if self.crossed else ''}".strip()
            )

    @cached_property
    def split(self) -> Split:
        self.check_size()
        rows, n = self.rows, len(self.rows.y)
        # Without a grouping to split off, one level with a column of zeros stands in.
        codes = [(self._level(k), self.groups[k].size) for k in self.chain]
        codes = codes or [(np.zeros(n, int), 1)]
        parts = [self._varying(k) for k in self.chain] or [np.zeros((n, 1))]
        Z = np.hstack(parts) if rows.row_cov is None else rows.row_cov.axes @ np.hstack(parts)
        Z = Z if rows.total_weights is None else Z * np.sqrt(rows.total_weights)[:, None]
        effects = [part.shape[1] for part in parts]
        by_column = [pair for pair, size in zip(codes, effects, strict=True) for _ in range(size)]
        Q, R = _orthonormal(Z, by_column)
        bases = zip(np.hsplit(Q, np.cumsum(effects)[:-1]), codes, strict=True)
        basis = hstack([_in_levels(part, *pair) for part, pair in bases], "csr")
        crossed = [self.columns(k) for k in self.others]

        def blocks() -> Iterator[tuple[slice, Array]]:
            return weighted_blocks(rows, self.origin, crossed, least=basis.shape[1])

        between: Any = sum(basis[at].T @ block for at, block in blocks())
        within = np.empty((0, between.shape[1]))
        for at, block in blocks():
            block -= basis[at] @ between
            within = triangle(np.vstack([within, triangle(np.asfortranarray(block))]))
        explained = np.split(between, np.cumsum([levels for _, levels in by_column])[:-1])
        factor = [np.vstack([varying, part.T]) for varying, part in zip(R, explained, strict=True)]
        return Split(level_factors(factor, effects, np), within)

    def least_squares(self, intercept: bool, exact: float) -> tuple[int, float, float]:
        """Return the rank, the residual's norm and the norm of y, with no effect penalised.

        A column or a residual that is smaller than the share `exact` counts as rounding error.
        """
        if self.is_too_large:
            return crossed_least_squares(self.rows, self.origin, self.weighted_columns())
        factors, within = self.split
        rows = np.vstack([within, *(part.T for factor in factors for part in factor.between)])
        if not intercept:
            rows[:, self.crossed + 1 :] += np.outer(rows[:, self.crossed], self.origin)
            rows[:, self.crossed] = 0.0
        norms = np.linalg.norm(rows, axis=0)
        X, y = rows[: len(within), :-1] / np.maximum(norms[:-1], 1e-300), rows[: len(within), -1]
        Q, upper, _ = linalg.qr(X, mode="economic", pivoting=True)
        Q = Q[:, np.abs(np.diag(upper)) > exact]
        rank = Q.shape[1] + sum(np.count_nonzero(np.diagonal(f.varying)) for f in factors)
        return int(rank), float(np.linalg.norm(y - Q @ (y @ Q))), float(norms[-1])


def level_factors(rows: list[Numeric], effects: list[int], xp: Any) -> list[LevelFactor]:
    """Gather the rows of a triangular factor, given how many belong to each grouping of a chain.

    Each row is indexed by (column, level). All the varying columns come first, and then the rest.
    """
    factors, start = [], 0
    for size in effects:
        own = xp.stack(rows[start : start + size])
        factors.append(LevelFactor(own[:, start : len(rows)], own[:, len(rows) :]))
        start += size
    return factors


def _in_levels(values: Array, level: Array, levels: int) -> csr_array:
    """Return a sparse matrix that has each row's values in the columns of its level."""
    n, width = values.shape
    at = level[:, None] + levels * np.arange(width)
    return csr_array((values.ravel(), at.ravel(), width * np.arange(n + 1)), (n, width * levels))


def _orthonormal(Z: Array, codes: list[tuple[Array, int]]) -> tuple[Array, list[Array]]:
    """Factorise Z = QR within the levels by Gram–Schmidt. A dependent column gets zeros.

    `codes` has each column's levels and their number. Each row of R is indexed by (column, level).
    """
    Q, R = np.array(Z, order="F"), [np.zeros((len(codes), levels)) for _, levels in codes]
    for k, column in enumerate(Q.T):
        level, levels = codes[k]
        whole = np.sqrt(np.bincount(level, column**2, levels))
        for i in 2 * [*range(k)]:  # the second pass removes the rounding error of the first
            along = np.bincount(codes[i][0], Q[:, i] * column, codes[i][1])
            column -= Q[:, i] * along[codes[i][0]]
            R[i][k] += along
        norm = np.sqrt(np.bincount(level, column**2, levels))
        R[k][k] = np.where(norm > 1e-12 * whole, norm, 0.0)
        column /= np.where(R[k][k] > 0, norm, np.inf)[level]
    return Q, R
