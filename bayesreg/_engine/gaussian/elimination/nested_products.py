"""Nested groupings that hand on cross-products in place of rows, which is several times quicker.

Like any normal equations, that loses the square of the signal-to-noise ratio.
"""

import jax.numpy as jnp

from ...._linalg import batched
from ...._util.types import Numeric
from .nested import Nested, Pivot
from .one_grouping import Roots, level_sums, residual


class NestedProducts(Nested):
    """It works only in JAX, and for one draw at a time."""

    def gram(self, roots: Roots, sigma: Numeric) -> tuple[Numeric, Numeric]:
        return self._swept(roots, sigma)[:2]

    def _pivots(
        self, roots: Roots, sigma: Numeric, coef: Numeric, xp: object
    ) -> tuple[list[list[Pivot]], Numeric]:
        _, log_det, pivots = self._swept(roots, sigma)  # XLA shares this work with `gram`.

        def given(pivot: Pivot) -> Pivot:
            varying, rest = jnp.split(pivot.slopes, [len(pivot.slopes) - len(coef) - 1])
            return pivot._replace(slopes=jnp.concatenate([varying, residual(rest[None], coef)]))

        return [[given(pivot) for pivot in own] for own in pivots], log_det

    def _swept(self, roots: Roots, sigma: Numeric) -> tuple[Numeric, Numeric, list[list[Pivot]]]:
        """Return `gram`, and each ancestor's pivots.

        For each level, `products` has those of the remaining varying columns with all columns.
        """
        width, pivots = self.between.shape[1], list[list[Pivot]]()
        finest, *coarser = self._beside(list(self.columns()), jnp)
        finest, log_det = self._whitened(finest, roots, sigma, jnp)
        products, gram = _cross_products(finest, width)
        for ancestor, own in zip(self.ancestors, coarser, strict=True):
            size, (own_products, own_gram) = len(own), _cross_products(own, width)
            products = level_sums(products, ancestor.parent, own.shape[-1], jnp) + own_products
            gram += own_gram
            turned = (roots[ancestor.position] / sigma).T[..., None, None]
            for _ in range(2):  # The effects' columns become those of z, on each side.
                products = jnp.concatenate(
                    [batched.applied(turned, products[:size]), products[size:]]
                )
                products = batched.transposed(products)
            pivots.append([])
            for _ in range(size):
                precision, row = 1 + products[0, 0], products[0, 1:]
                pivots[-1].append(pivot := Pivot(precision, row / precision))
                products = products[1:, 1:] - row[: len(products) - 1, None] * pivot.slopes
                gram -= row[-width:] @ pivot.slopes[-width:].T
                log_det += jnp.log(precision).sum() / 2
        return gram, log_det, pivots


def _cross_products(rows: Numeric, width: int) -> tuple[Numeric, Numeric]:
    """Return those of the varying columns by level, and those of the last `width` in total."""
    by_level = sum(part[:-width, None] * part for part in rows)
    return by_level, sum(part[-width:] @ part[-width:].T for part in rows)
