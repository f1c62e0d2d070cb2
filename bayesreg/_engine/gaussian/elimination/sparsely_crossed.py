"""A largest grouping each of whose levels meets only a few levels of the other groupings."""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from ...._core.tracing import static
from ...._util.types import Numeric
from .one_grouping import OneGrouping, Roots, with_empty_levels


class SparselyCrossed(OneGrouping):
    """Of the other groupings' columns, `between` holds only those that each level meets.

    It works only in JAX, and has only the cross-products of its whitened rows.

    Attributes:
        met: The positions of those columns, indexed by (column, level).
        crossed: The number of columns of the other groupings.
    """

    met: Numeric
    crossed: int = static()

    fusable = False

    @classmethod
    def if_quicker(cls, dense: OneGrouping, crossed: int) -> Self | None:
        if crossed < 30:
            return None
        meets = dense.between[:, :crossed].any(axis=0)
        if crossed < 10 * (most := int(meets.sum(axis=0).max())):
            return None
        met = np.argsort(~meets, axis=0, kind="stable")[:most]
        entries = np.take_along_axis(dense.between, met[None], 1)
        between = np.concatenate([entries, dense.between[:, crossed:]], 1)
        return cls(dense.R, between, dense.copies, dense.position, met, crossed)

    def padded(self) -> Self:
        if self.position is None:
            return self
        return replace(super().padded(), met=with_empty_levels(self.met))

    def gram(self, roots: Roots, sigma: Numeric) -> tuple[Numeric, Numeric]:
        between, log_det = self._whitened(self.between, roots, sigma, jnp)
        entries, rest = jnp.split(between, [len(self.met)], axis=1)
        count, at = self.crossed, self.met
        pairs: Numeric = sum(part[:, None] * part for part in entries)
        corner = jax.ops.segment_sum(pairs.ravel(), (at[:, None] * count + at).ravel(), count**2)
        border: Numeric = sum(a[..., None] * b.T for a, b in zip(entries, rest, strict=True))
        border = jax.ops.segment_sum(border.reshape(at.size, -1), at.ravel(), count)
        last: Numeric = sum(r @ r.T for r in rest)
        return jnp.block([[corner.reshape(count, count), border], [border.T, last]]), log_det

    def _residual(self, coef: Numeric) -> Numeric:
        entries, rest = jnp.split(self.between[:, :-1], [len(self.met)], axis=1)
        fitted = jnp.sum(coef[self.met] * entries, axis=1) + coef[self.crossed :] @ rest
        return self.between[:, -1] - fitted
