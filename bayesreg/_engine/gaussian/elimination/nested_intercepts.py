"""Nested groupings with one effect each, eliminated at many values of their sds at once.

This does in NumPy what `NestedProducts` does for one draw. The finest levels of the same total
weight are shrunk alike, so their sums are pooled, and a draw costs little more than its ancestors.
"""

import numpy as np
from scipy.sparse import csr_array

from ...._util.types import Array
from .nested import Nested


class NestedIntercepts:
    """The cross-products of a `Nested`, by pool and by level of the first ancestor."""

    def __init__(self, nested: Nested) -> None:
        self._nested, first = nested, nested.ancestors[0]
        self._weights, pool, self._sizes = np.unique(nested.R[0, 0] ** 2, False, True, True)
        parents = first.between.shape[2]
        products = _products(nested.above[0], nested.between[0])
        self._shape = *products.shape[:2], parents
        at = parents * np.arange(products[..., 0].size)[:, None] + first.parent
        places = at.ravel(), np.tile(pool, len(at))
        self._by_parent = csr_array((products.ravel(), places), (len(at) * parents, pool.max() + 1))
        members = np.split(nested.between[0][:, np.argsort(pool)], np.cumsum(self._sizes)[:-1], 1)
        self._grams = np.array([part @ part.T for part in members])
        self.work = self._by_parent.shape[0] + len(self._weights)  # the numbers held for each draw

    def gram(self, ratios: dict[int, Array]) -> tuple[Array, Array]:
        """Return the whitened columns' cross-products and half the log determinant, by draw.

        `ratios` has the draws of each grouping's sd over σ, by the grouping's position.
        """
        assert self._nested.position is not None
        gain = 1 + ratios[self._nested.position][:, None] ** 2 * self._weights
        gram, log_det = np.tensordot(1 / gain, self._grams, 1), np.log(gain) @ self._sizes / 2
        products = ((1 / gain) @ self._by_parent.T).reshape(len(gain), *self._shape)
        for depth, ancestor in enumerate(self._nested.ancestors):
            if depth:
                products = _by_level(products, ancestor.parent, ancestor.between.shape[2])
            own = ancestor.between[0]
            products = products + _products(ancestor.varying[0], own)
            variance = ratios[ancestor.position][:, None] ** 2
            precision, row = 1 + variance * products[:, 0, 0], products[:, 0, 1:]
            slopes = row * (variance / precision)[:, None]
            left = products.shape[1] - 1
            products = products[:, 1:, 1:] - row[:, :left, None] * slopes[:, None]
            gram += own @ own.T - row[:, left:] @ slopes[:, left:].swapaxes(1, 2)
            log_det += np.log(precision).sum(axis=1) / 2
        return gram, log_det


def _products(varying: Array, between: Array) -> Array:
    """Return the products of the varying columns with all columns, for each level."""
    return varying[:, None] * np.vstack([varying, between])


def _by_level(parts: Array, level: Array, levels: int) -> Array:
    members = csr_array((np.ones(len(level)), (np.arange(len(level)), level)), (len(level), levels))
    return (parts.reshape(-1, len(level)) @ members).reshape(*parts.shape[:-1], levels)
