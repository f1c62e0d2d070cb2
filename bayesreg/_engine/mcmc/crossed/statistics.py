"""The sums that a sweep reads, which grow with the levels and with the pairs of them that meet."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...._core.problem import Problem
from ...._data.statistics.weighted import weighted_blocks
from ...._util.types import Array
from ...gaussian.approximation import padded
from ...gaussian.equations import MixedModelEquations

_MOST_PRODUCTS = 10**7


class LargeGrouping:
    """The sums of one grouping, whose indicators are the columns of Z.

    Levels of the same total weight are shrunk alike, so the marginal likelihood pools them.

    Attributes:
        weights: The total weight of each level.
        columns: ZᵀΩC, by level and column.
        y: ZᵀΩy.
        cross_counts: By the position of each other large grouping, the sparse ZᵀΩZ′.
        pools: The distinct weights.
        sizes: The number of levels in each pool.
    """

    def __init__(self, weights: Array, sums: Array, cross_counts: dict[int, Any]) -> None:
        self.weights, self.cross_counts = weights, cross_counts
        self.columns, self.y = np.ascontiguousarray(sums[:, :-1]), sums[:, -1]
        # A fold may leave a level without rows. Its sums are zero, whatever they are divided by.
        positive = np.maximum(weights, 1e-150)
        self.pools, self._pool, self.sizes = np.unique(positive, False, True, True)
        levels, width = self.columns.shape
        self._members = csr_array((np.ones(levels), (self._pool, np.arange(levels))))
        at, j = np.nonzero(self.columns)
        shape, place = (len(self.pools) * width, levels), self._pool[at] * width + j
        self._by_pool = csr_array((self.columns[at, j], (place, at)), shape)
        self._products = None
        if len(self.pools) * width**2 <= _MOST_PRODUCTS:
            self._products = (self._by_pool @ self.columns).reshape(len(self.pools), -1)

    def between(self, left: Array) -> Callable[[Array], Array]:
        """Return a function that sums the outer products of the rows of [ZᵀΩC, `left`].

        It takes each pool's share in that sum. Everything has the chains along its first axis.
        """
        chains, width = len(left), self.columns.shape[1]
        border = (self._by_pool @ left.T).T.reshape(chains, len(self.pools), width)
        corner = (self._members @ left.T**2).T
        border = np.concatenate([border, corner[..., None]], axis=2)

        def total(shares: Array) -> Array:
            result = np.empty((chains, width + 1, width + 1))
            if self._products is None:
                result[:, :-1, :-1] = (self.columns.T * shares[:, None, self._pool]) @ self.columns
            else:
                result[:, :-1, :-1] = (shares @ self._products).reshape(chains, width, width)
            result[:, -1] = result[:, :, -1] = (shares[:, None] @ border)[:, 0]
            return result

        return total


class CrossedStatistics:
    """The regression on the large groupings and on C, which holds every other column.

    C has the small groupings' indicators, then the flat columns, then those with a proper prior.
    The last two are those of `PartialledOut`, and so are nearly orthogonal.

    Attributes:
        small: The positions of the groupings in C.
        large: The other groupings, by position, the largest first.
        flats: The number of flat columns, with the intercept.
        gram: [C, y]ᵀΩ[C, y].
    """

    def __init__(self, problem: Problem) -> None:
        levels, rows, reduced = problem.by_level, problem.training, problem.reduced
        self._origin = origin = problem.statistics.origin
        self.small, self._count = levels.small, sum(levels.sizes[k] for k in levels.small)
        # The change of columns that the dense equations use, as a matrix.
        plain = MixedModelEquations.ungrouped(
            replace(problem.statistics, factor=np.eye(len(origin) + 1))
        )
        changed = plain.reduced(
            reduced, origin, padded(problem.columns.custom_mean, len(reduced.kept))
        )
        self._change, self.flats = changed.within, changed.flats

        blocks = weighted_blocks(rows, origin, [levels.columns(k) for k in self.small])
        large = sorted(
            set(range(len(levels.sizes))) - {*self.small}, key=lambda k: -levels.sizes[k]
        )
        Z = {k: levels.weighted_columns([k]) for k in large}
        self.gram: Any = 0.0
        sums: dict[int, Any] = dict.fromkeys(large, 0.0)
        for at, block in blocks:
            block = np.hstack([block[:, : self._count], block[:, self._count :] @ self._change.T])
            self.gram += block.T @ block
            sums = {k: sums[k] + Z[k][at].T @ block for k in large}
        self.large = {
            k: LargeGrouping(
                (Z[k] ** 2).sum(axis=0),
                sums[k],
                {other: (Z[k].T @ Z[other]).tocsr() for other in large if other != k},
            )
            for k in large
        }

    def parameters(self, unknowns: Array) -> tuple[Array, Array]:
        """Convert draws of the coefficients of C to the intercept and θ."""
        raw = unknowns[..., self._count :] @ self._change[:-1, :-1] - self._change[-1, :-1]
        coef = raw[..., 1:]
        return raw[..., 0] + self._origin[-1] - coef @ self._origin[:-1], coef
