"""The effects of the largest grouping, whose levels are independent given everything else.

Effects are written u = Λz, so nothing is singular where an sd is zero. A method that takes `xp`
works in NumPy or in JAX.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from ...._core.tracing import Pytree, static
from ...._data.statistics.by_level import LevelFactor
from ...._linalg import batched
from ...._linalg.qr import triangle
from ...._util.types import Array, Numeric

Roots = Sequence[Numeric]  # Λ for each grouping
ByGrouping = dict[int, Numeric]  # by a grouping's position, an array of shape (effect, …, level)


class OneGrouping(Pytree):
    """The part Σ_j ‖between_j·c + R_j·u_j‖² of a sum of squares, over the levels j.

    Attributes:
        R: The triangular factor of each level, indexed by (effect, effect, level).
        between: The part of each column that the levels explain, by (effect, column, level).
        copies: How many levels each one stands for in the determinant.
        position: The grouping's position, or None if this is one empty level in place of it.
    """

    R: Numeric
    between: Numeric
    copies: Numeric
    position: int | None = static()

    fusable: ClassVar[bool] = True  # XLA can emit all its operations as one function.

    @property
    def shapes(self) -> dict[int, tuple[int, int]]:
        """The numbers of effects and of levels, by the position of each eliminated grouping."""
        return {} if self.position is None else {self.position: self.R.shape[1:]}

    def codes(self, level: Numeric) -> list[Numeric]:
        """Return the level of each eliminated grouping, for rows in these levels of the first."""
        return [level]

    def with_factors(self, factors: Sequence[LevelFactor]) -> Self:
        """Return the same structure with a new factor for each eliminated grouping."""
        return replace(self, R=factors[0].varying, between=factors[0].between)

    def columns(self) -> Iterator[Numeric]:
        """Yield each array whose last two axes are the columns and the levels."""
        yield self.between

    def changed(self, change: Callable[[Numeric], Numeric]) -> Self:
        """Apply a change of columns to each of those arrays."""
        return replace(self, between=change(self.between))

    def pooled(self) -> Self:
        """Merge levels that have the same R, which leaves the marginal likelihood unchanged."""
        (size, width, levels), R = self.between.shape, self.R.reshape(-1, self.R.shape[-1])
        if levels <= size * width:
            return self
        mantissa, exponent = np.frexp(R)  # equal but for rounding error
        keys = np.ldexp(np.round(mantissa, 13), exponent) * (np.abs(R) > 1e-14 * np.abs(R).max(0))
        _, kind, counts = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
        kind = kind.ravel()  # NumPy 2.0.0 gives it two axes
        alone = counts[kind] <= size * width
        parts = [(self.R[..., alone], self.between[..., alone], self.copies[alone])]
        for common in np.flatnonzero(counts > size * width):
            members = np.flatnonzero(kind == common)
            rows = triangle(self.between[..., members].reshape(size * width, -1).T).T
            copies = np.full(len(rows), len(members) / len(rows))
            parts.append((self.R[..., members[: len(rows)]], rows.reshape(size, width, -1), copies))
        R, between, copies = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        if len(copies) > 0.8 * levels:  # So small a gain is not worth a kernel of another size.
            return self
        return replace(self, R=R, between=between, copies=copies)

    def padded(self) -> Self:
        """Add empty levels, so that data of a similar size shares compiled code."""
        if self.position is None:
            return self
        R, between, copies = map(with_empty_levels, (self.R, self.between, self.copies))
        return replace(self, R=R, between=between, copies=copies)

    def whitened(self, roots: Roots, sigma: Numeric, xp: Any) -> tuple[Numeric, Numeric]:
        """Integrate the effects out, and return the rows that remain with half a log determinant.

        They are indexed by (column, row).
        """
        between, log_det = self._whitened(self.between, roots, sigma, xp)
        return xp.concatenate(list(between), -1), log_det

    def gram(self, roots: Roots, sigma: Numeric) -> tuple[Numeric, Numeric]:
        """Return the same with the cross-products in place of the rows, in JAX."""
        columns, log_det = self.whitened(roots, sigma, jnp)
        return columns @ columns.T, log_det

    def draw(
        self, roots: Roots, sigma: Numeric, coef: Numeric, noise: ByGrouping, xp: Any
    ) -> tuple[ByGrouping, Numeric]:
        """Map standard normal `noise` to z, given the coefficients of every column except y.

        All of these may have an axis of draws. The log Jacobian is returned too.
        """
        return self._drawn(self._residual(coef), roots, sigma, noise, xp)

    def degrees_of_freedom(self, roots: Roots, sigma: float) -> float:
        """Return roughly how many degrees of freedom the effects take."""
        root = batched.root_of_one_plus(self._gain(roots, sigma, np), np)
        return float(np.sum(1 - np.diagonal(root) ** -2.0))

    def _gain(self, roots: Roots, sigma: Numeric, xp: Any) -> Numeric:
        """Return RΛ/σ. If the roots have an axis of draws, the levels come after it."""
        root = xp.zeros((1, 1, *np.shape(sigma))) if self.position is None else roots[self.position]
        R = self.R if root.ndim == 2 else self.R[:, :, None]
        return batched.product(R, (root / sigma)[..., None])

    def _whitened(
        self, columns: Numeric, roots: Roots, sigma: Numeric, xp: Any
    ) -> tuple[Numeric, Numeric]:
        root = batched.root_of_one_plus(self._gain(roots, sigma, xp), xp)
        return batched.forward(root, columns, xp), batched.log_det(root, xp) @ self.copies

    def _residual(self, coef: Numeric) -> Numeric:
        return residual(self.between, coef)

    def _drawn(
        self, left: Numeric, roots: Roots, sigma: Numeric, noise: ByGrouping, xp: Any
    ) -> tuple[ByGrouping, Numeric]:
        """Do the work of `draw`, given the part of y that is `left` for this grouping."""
        assert self.position is not None
        turned = batched.transposed(self._gain(roots, sigma, xp))
        root = batched.root_of_one_plus(turned, xp)
        pull = batched.applied(turned, left / xp.asarray(sigma)[..., None])
        z = batched.backward(root, batched.forward(root, pull, xp) + noise[self.position], xp)
        return {self.position: z}, -batched.log_det(root, xp).sum(-1)


def residual(between: Numeric, coef: Numeric) -> Numeric:
    """Return the column of y less the other columns times `coef`, which may hold many draws."""
    y = between[:, -1] if coef.ndim == 1 else between[:, -1:]
    return y - coef @ between[:, :-1]


def level_sums(parts: Numeric, level: Numeric, levels: int, xp: Any) -> Numeric:
    """Sum the last axis within each level."""
    if xp is not np:
        return jax.ops.segment_sum(parts.T, level, levels).T
    sums = [np.bincount(level, part, levels) for part in parts.reshape(-1, len(level))]
    return np.reshape(sums, (*parts.shape[:-1], levels))


def with_empty_levels(array: Array) -> Array:
    """Pad the last axis with zeros, to a multiple of 24 or by under a fifth."""
    levels = array.shape[-1]
    more = -levels % (3 * 2 ** max(levels.bit_length() - 5, 3))
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, more)])
