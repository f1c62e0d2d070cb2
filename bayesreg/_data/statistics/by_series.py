"""The sufficient statistics of a regression with AR(1) errors.

A row that follows another after Δ steps is whitened as (a − r·a′)/√(1 − r²), where a′ is its
predecessor and r = ρ^Δ. That is linear in the pair [a, a′]. So one QR factorisation of all the
pairs with the same Δ serves for every ρ, and the cost of a likelihood does not depend on the rows.
With noise terms z, each row is first divided by exp(z·γ), so the pairs must share their z too.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._linalg.qr import factorize, triangle
from ..._util.errors import InputError
from ..._util.types import Array, Numeric
from ..timeline import SERIES, neighbours
from .by_level import MOST_COLUMNS, ByLevel
from .compressed import SufficientStatistics


class Pairs(NamedTuple):
    """Pairs of rows, or fewer artificial ones with the same cross-products.

    Attributes:
        both: By column, all the rows and then all their predecessors. The columns are those of any
            groupings that are split off, and then those of `ByLevel`.
        gap: The number of steps between the two of a pair, or 0 for the first row of a series.
        copies: How many real pairs each stands for in the determinant.
        level: Each pair's level of the first of those groupings.
        terms: The columns of the noise terms, laid out as `both` is.
    """

    both: Array
    gap: Array
    copies: Array
    level: Array
    terms: Array


def correlations(rho: Numeric, gap: Numeric, xp: Any = np) -> Numeric:
    """Return the correlation of each row with its predecessor, which is zero if it has none."""
    return xp.where(gap > 0, rho ** xp.maximum(gap, 1), 0.0)


def innovations(both: Numeric, r: Numeric, log_scale: Numeric = None, xp: Any = np) -> Numeric:
    """Whiten the columns of `Pairs.both`, given each pair's correlation and any z·γ of its rows."""
    now = 1 / xp.sqrt(1 - r**2)
    before = r * now
    if log_scale is not None:
        now, before = xp.stack([now, before]) * xp.exp(-log_scale).reshape(2, -1)
    return now * both[:, : len(r)] - before * both[:, len(r) :]


def whitening_matrix(previous: Array, r: Array) -> Any:
    """Return the sparse matrix that whitens rows with these predecessors and correlations."""
    from scipy.sparse import csr_array, diags_array, eye_array

    n = len(r)
    lagged = csr_array((r, np.maximum(previous, 0), np.arange(n + 1)), (n, n))
    return diags_array((1 - r**2) ** -0.5) @ (eye_array(n) - lagged)


class BySeries(ByLevel):
    """A grouping is split off level by level only if each series lies within one of its levels."""

    def _blocks(self) -> Array | None:
        return np.unique(self.rows.columns[SERIES], return_inverse=True)[1]

    def check_size(self) -> None:
        if (columns := len(self.origin) - 1) > MOST_COLUMNS:
            raise InputError(
                f"With AR(1) errors the limit is {MOST_COLUMNS:,} columns, and the design has "
                f"{columns:,}. Select fewer."
            )
        super().check_size()

    @property
    def usual_gap(self) -> float:
        gaps = self.pairs.gap[self.pairs.gap > 0], self.pairs.copies[self.pairs.gap > 0]
        return float(np.quantile(gaps[0], 0.5, weights=gaps[1], method="inverted_cdf"))

    @cached_property
    def pairs(self) -> Pairs:
        (previous, gap), Z = neighbours(dict(self.rows.columns)), self.rows.Z
        if self.first is not None:
            A = np.hstack([*map(self._varying, self.chain), self._dense(slice(None))])
            both, terms = (np.vstack([part, part[previous]]).T for part in (A, Z))
            return Pairs(both, 1.0 * gap, np.ones(len(gap)), self._level(self.first), terms)
        width = self.crossed + len(self.origin) + 1
        single, alike = _alike(np.column_stack([gap, Z, Z[previous]]), 2 * width)
        parts = [np.hstack([self._dense(single), self._dense(previous[single])])]
        like, copies = [single], [np.ones(len(single))]  # `like` is a real row for each pair.
        for at in alike:
            parts.append(factor := self._factor(at, previous[at]))
            like.append(at[: len(factor)])
            copies.append(np.full(len(factor), len(at) / len(factor)))
        both, at = np.vstack(np.hsplit(np.vstack(parts), 2)).T, np.concatenate(like)
        terms = np.vstack([Z[at], Z[previous[at]]]).T
        return Pairs(both, 1.0 * gap[at], np.concatenate(copies), np.zeros(len(at), int), terms)

    @cached_property
    def _crossed(self) -> list[Any]:
        return [self.columns(k) for k in self.others]

    def _dense(self, at: Array | slice) -> Array:
        """Return these rows of [the other groupings' columns, 1, X − origin, y − origin]."""
        X, crossed = np.asarray(self.rows.X[at]), self.crossed
        A = np.ones((len(X), crossed + X.shape[1] + 2))
        if crossed:
            A[:, :crossed] = np.hstack([part[at].toarray() for part in self._crossed])
        np.subtract(X, self.origin[:-1], out=A[:, crossed + 1 : -1])
        A[:, -1] = self.rows.y[at] - self.rows.offset[at] - self.origin[-1]
        return A

    def _factor(self, at: Array, before: Array) -> Array:
        """Return a short matrix with the cross-products of these rows beside their predecessors."""
        width, ones = self.crossed + len(self.origin) + 1, self.crossed
        response = self.rows.net_response

        def predictors(of: Array | slice) -> list[Array]:
            return [*(part[of].toarray() for part in self._crossed), np.asarray(self.rows.X[of])]

        def block(rows: slice) -> Array:
            now, then = _as_slice(at[rows]), _as_slice(before[rows])
            return np.hstack([*predictors(now), response[now, None], *predictors(then)])

        # `factorize` supplies the column of ones, which both halves share.
        origin = np.tile(np.append(np.zeros(self.crossed), self.origin), 2)
        R = factorize(_Blocks(block, (len(at), len(origin) - 1)), response[before], None, origin)
        return R[:, np.insert(np.arange(1, len(origin) + 1), [ones, width - 1 + ones], 0)]

    def whitened(
        self, statistics: SufficientStatistics, rho: float, gamma: Array | None
    ) -> SufficientStatistics:
        """Return the statistics of the rows after whitening them at this ρ, and at any γ."""
        both = self.pairs.both[-len(self.origin) - 1 :]
        log_scale = None if gamma is None else gamma @ self.pairs.terms
        rows = innovations(both, correlations(rho, self.pairs.gap), log_scale).T
        return replace(statistics, factor=triangle(np.asfortranarray(rows)))


def _alike(keys: Array, most: int) -> tuple[Array, list[Array]]:
    """Return the rows whose key at most `most` rows share, and the rows of each other key."""
    order = np.lexsort(keys.T)
    starts = np.flatnonzero(np.append(True, np.diff(keys[order], axis=0).any(axis=1)))
    sizes = np.diff(starts, append=len(order))
    many = sizes > most
    sets = [order[at : at + size] for at, size in zip(starts[many], sizes[many], strict=True)]
    return order[np.repeat(~many, sizes)], sets


def _as_slice(at: Array) -> Array | slice:
    """Return consecutive positions as a slice, which reads rows without copying them."""
    return slice(at[0], at[-1] + 1) if np.all(np.diff(at) == 1) else at


class _Blocks:
    """A matrix whose rows are made only as they are read."""

    def __init__(self, make: Callable[[slice], Array], shape: tuple[int, int]) -> None:
        self._make, self.shape = make, shape

    def __getitem__(self, rows: slice) -> Array:
        return self._make(rows)
