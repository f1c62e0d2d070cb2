"""Henderson's mixed model equations, as factors of their sum of squares.

The largest grouping, with any that contain it, is eliminated level by level (see `elimination`).
The effects of any others are the first columns of one small regression (see `regression`).
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.tracing import Pytree, static
from ..._data.statistics.by_level import ByLevel, Split
from ..._data.statistics.compressed import SufficientStatistics
from ..._data.statistics.partialled_out import PartialledOut
from ..._linalg import batched
from ..._linalg.qr import triangle
from ..._util.types import Array, Numeric, Values
from .elimination.nested import Ancestor, Nested
from .elimination.nested_products import NestedProducts
from .elimination.nested_sums import NestedSums
from .elimination.one_grouping import ByGrouping, OneGrouping, Roots
from .elimination.sparsely_crossed import SparselyCrossed

# Up to this many columns, a loop is quicker than LAPACK. The second limit holds if XLA fuses it.
_LOOPED, _LOOPED_IF_FUSED = 12, 32
_FUSED = 4096  # XLA hands a larger product of a matrix and a vector to a library.


class MixedModelEquations(Pytree):
    """The factors of `ByLevel`. A method that takes `xp` works in NumPy or in JAX.

    The columns are the other groupings' effects, then `flats` columns with a flat prior, then any
    columns with a proper one, and y last.

    Attributes:
        eliminated: The part of each column that the levels of those groupings explain.
        within: The part of each column within those levels, indexed by (column, row).
        others: The position of each other grouping, and its number of effects.
        flats: The number of columns with a flat prior.
        log_det: Half the log determinant of the errors' correlation matrix.
        by_qr: Whether σ is so tiny that the regression needs QR.
        may_fuse: Whether the kernel reads nothing else that would stop XLA from fusing it.
    """

    eliminated: OneGrouping
    within: Numeric
    others: tuple[tuple[int, int], ...] = static()
    flats: int = static(default=0)
    log_det: Numeric = 0.0
    by_qr: bool = static(default=False)
    may_fuse: bool = static(default=False)

    @classmethod
    def of(cls, levels: ByLevel, split: Split | None = None, **fields: Any) -> Self:
        """Build them with the columns of `by_level`, and by default with its factors."""
        factors, within = split or levels.split
        (varying, between), size = factors[0], len(factors[0].between)
        eliminated = OneGrouping(
            varying[:, :size], between, np.ones(between.shape[2]), levels.first
        )
        if ancestors := tuple(
            Ancestor(*factor, levels.parents(child, k), k)
            for factor, (child, k) in zip(factors[1:], pairwise(levels.chain), strict=True)
        ):
            eliminated = Nested(**vars(eliminated), above=varying[:, size:], ancestors=ancestors)
        return cls(
            eliminated, within.T, tuple((k, levels.sizes[k]) for k in levels.others), **fields
        )

    @classmethod
    def ungrouped(cls, statistics: SufficientStatistics) -> Self:
        """Build them for a regression that has no random effects."""
        within = statistics.factor.T
        empty = OneGrouping(np.zeros((1, 1, 1)), np.zeros((1, len(within), 1)), np.ones(1), None)
        return cls(empty, within, ())

    def at(self, values: Values, xp: Any) -> "MixedModelEquations":
        """Return them at these hyperparameters. Only those of AR(1) errors depend on any."""
        return self

    @property
    def crossed(self) -> int:
        return sum(size for _, size in self.others)

    @property
    def width(self) -> int:
        return self.within.shape[0]

    @property
    def norm_of_y(self) -> float:
        parts = self.within, *self.eliminated.columns()
        return float(sum(np.linalg.norm(part[..., -1, :]) for part in parts))

    @property
    def is_looped(self) -> bool:
        """Whether loops solve the regression more quickly than LAPACK does."""
        return self.width <= _LOOPED or self.fusable_at(self.width)

    def fusable_at(self, width: int) -> bool:
        """Return whether XLA can fuse the work for this many columns, without calling a library."""
        R, most = self.eliminated.R, _LOOPED_IF_FUSED if self.may_fuse else _LOOPED
        products = width * (self.within.shape[1] + R.size // len(R))
        return self.eliminated.fusable and not self.by_qr and width <= most and products < _FUSED

    def for_fused_kernel(self) -> Self:
        """Loop over more columns, if a kernel that reads nothing else can then be fused."""
        looped = replace(self, may_fuse=True)
        return looped if looped.fusable_at(self.width) else self

    def pooled(self) -> Self:
        """Merge levels, which leaves the marginal likelihood unchanged."""
        return replace(self, eliminated=self.eliminated.pooled())

    def padded(self) -> Self:
        """Add empty levels, so that data of a similar size shares compiled code."""
        return replace(self, eliminated=self.eliminated.padded())

    def quicker(self) -> Self | None:
        """Return a quicker form that works only in JAX, if their structure has one."""
        if self.by_qr:
            return None
        if isinstance(self.eliminated, Nested):
            kind = NestedSums if NestedSums.suits(self.eliminated) else NestedProducts
            return replace(self, eliminated=kind(**vars(self.eliminated)))
        sparse = SparselyCrossed.if_quicker(self.eliminated, self.crossed)
        return replace(self, eliminated=sparse) if sparse else None

    def _changed(self, change: Callable[[Numeric], Numeric]) -> Self:
        """Apply a change of columns, which are the last axis but one of its argument."""
        return replace(self, eliminated=self.eliminated.changed(change), within=change(self.within))

    def reduced(self, reduced: PartialledOut, origin: Array, mean: Array) -> Self:
        """Change to the columns of `reduced`: its flat ones, its kept ones, and y less `mean`.

        These are nearly orthogonal, so a Cholesky factor loses little accuracy.
        """
        count, intercept = self.crossed, int(reduced.intercept_sd > 0)
        inverse = np.linalg.inv(reduced.flat_R)

        def change(columns: Array) -> Array:
            if columns.ndim > 2:
                return np.array([change(part) for part in columns])
            ones = columns[count : count + 1]
            centred = columns[count + 1 :] + np.outer(origin - reduced.centre, ones)
            flat = inverse.T @ centred[reduced.flat]
            kept = centred[reduced.kept] - reduced.flat_X.T @ flat
            y = centred[-1] - reduced.flat_y @ flat - mean @ kept
            return np.vstack(
                [columns[:count], ones[:intercept] * reduced.intercept_sd, flat, kept, y]
            )

        return replace(self._changed(change), flats=intercept + len(reduced.flat))

    def condition(self, coef: Numeric) -> Self:
        """Hold the columns between the flat ones and y at these coefficients."""
        at, less = -len(coef) - 1, jnp.append(-coef, 1.0)

        def change(columns: Numeric) -> Numeric:
            y = less @ columns[..., at:, :]
            return jnp.concatenate([columns[..., :at, :], y[..., None, :]], -2)

        return self._changed(change)

    def with_shrunk(self, more: int) -> Self:
        """Add columns of zeros before y."""
        return self._widened(np.full(more, -1))

    def with_crossed(self, position: int, at: Array) -> Self:
        """Add columns of zeros to one of the other groupings."""
        others = tuple((k, size + len(at) if k == position else size) for k, size in self.others)
        return replace(self._widened(at), others=others)

    def with_flats(self, more: int) -> Self:
        """Add flat columns. Each has a row of its own that holds it near zero."""
        at = self.crossed + self.flats
        wider = self._changed(lambda part: np.insert(part, np.full(more, at - self.width), 0.0, -2))
        within = np.hstack([wider.within, np.eye(wider.width, more, -at)])
        return replace(wider, within=within, flats=self.flats + more)

    def _widened(self, at: Array) -> Self:
        """Insert columns of zeros, and add rows of zeros that make `within` square."""
        wider = self._changed(lambda part: np.insert(part, at, 0.0, axis=-2))
        rows = max(wider.width - wider.within.shape[1], 0)
        return replace(wider, within=np.pad(wider.within, [(0, 0), (0, rows)]))

    def whitened(self, roots: Roots, sigma: Numeric, xp: Any) -> tuple[Numeric, Numeric]:
        """Return the columns with `eliminated` integrated out, and the log determinant."""
        between, log_det = self.eliminated.whitened(roots, sigma, xp)
        return xp.concatenate([self.within, between], 1), log_det + self.log_det

    def gram(self, roots: Roots, sigma: Numeric) -> tuple[Numeric, Numeric]:
        """Return the cross-products of the `whitened` columns, and the log determinant."""
        # XLA hands a product of matrices to a library, and cannot then fuse the sampler's loop.
        if self.fusable_at(self.width):
            columns, log_det = self.whitened(roots, sigma, jnp)
            return jax.lax.map(lambda column: columns @ column, columns), log_det
        gram, log_det = self.eliminated.gram(roots, sigma)
        return gram + self.within @ self.within.T, log_det + self.log_det

    def scaled(
        self, columns: Numeric, roots: Roots, sigma: Numeric, sizes: Numeric, xp: Any
    ) -> Numeric:
        """Convert the columns of the effects to columns of z, and multiply the rest by `sizes`."""
        parts, start = [], 0
        for k, size in self.others:
            part = columns[start : (start := start + size)].reshape(len(roots[k]), -1)
            parts.append(batched.product(roots[k].T / sigma, part).reshape(size, -1))
        return xp.concatenate([*parts, columns[start:] * sizes[:, None]])

    def triangle(
        self, roots: Roots, sigma: float, sizes: Array, prior: Array
    ) -> tuple[Array, float]:
        """Return the regression's upper triangular factor in NumPy, and the log determinant."""
        columns, log_det = self.whitened(roots, sigma, np)
        rows = self.scaled(columns, roots, sigma, sizes, np).T
        prior = np.pad(prior, [(0, 0), (self.crossed, 0)])
        return triangle(np.vstack([rows, np.eye(self.crossed, self.width), prior])), log_det

    def of_others(self, values: Numeric, roots: Roots) -> ByGrouping:
        """Split the start of a vector into an (effect, level) array for each other grouping."""
        split, start = {}, 0
        for k, size in self.others:
            part = values[start : (start := start + size)]
            split[k] = part.reshape(len(roots[k]), -1, *values.shape[1:])
        return split

    def coefficients(self, unknowns: Numeric, roots: Roots, sigma: Numeric, xp: Any) -> Numeric:
        """Convert the other groupings' z to effects, and multiply the rest of a vector by σ."""
        standard = self.of_others(unknowns, roots)
        effects = [batched.product(roots[k], z).ravel() for k, z in standard.items()]
        return xp.concatenate([*effects, sigma * unknowns[self.crossed :]])
