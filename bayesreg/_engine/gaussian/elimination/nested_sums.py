"""Nested groupings that all vary the same single column, as random intercepts do.

A level with weight a and variance s² then hands on only that weight and its weighted sums, each
divided by 1 + a·s². That is several times quicker than `NestedProducts`, and as accurate.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from ...._util.types import Numeric
from .nested import Nested
from .one_grouping import ByGrouping, OneGrouping, Roots, level_sums


class _Shrunk(NamedTuple):
    """One grouping, with the finer ones integrated out."""

    position: int
    ratio: Numeric  # its sd over σ
    shrinkage: Numeric  # for each level, 1/(1 + weight·ratio²)
    weight: Numeric
    sums: Numeric  # of each column, for each level


class NestedSums(Nested):
    """`gram` works only in JAX. `draw` also works in NumPy, for many draws at once."""

    @staticmethod
    def suits(nested: OneGrouping) -> bool:
        """Return whether the finest grouping's one column is that of every ancestor too."""
        if not isinstance(nested, Nested) or {size for size, _ in nested.shapes.values()} != {1}:
            return False
        unexplained = any(np.any(ancestor.varying) for ancestor in nested.ancestors)
        return not unexplained and np.allclose(nested.above, nested.R, rtol=1e-12, atol=0)

    def gram(self, roots: Roots, sigma: Numeric) -> tuple[Numeric, Numeric]:
        finest, *coarser = tree = self._upward_sums(self.between[0], roots, sigma, jnp)
        gram = (self.between[0] * finest.shrinkage) @ self.between[0].T
        for _, ratio, shrinkage, _, sums in coarser:
            gram -= ratio**2 * (sums * shrinkage) @ sums.T
        return gram, -sum(jnp.log(part.shrinkage).sum() for part in tree) / 2

    def draw(
        self, roots: Roots, sigma: Numeric, coef: Numeric, noise: ByGrouping, xp: Any
    ) -> tuple[ByGrouping, Numeric]:
        left = self._residual(coef) / xp.asarray(sigma)[..., None]
        tree, standard = self._upward_sums(left, roots, sigma, xp), {}
        inherited: Numeric = 0.0  # the sum of the ancestors' effects, over σ
        for depth, (k, ratio, shrinkage, weight, sums) in reversed(list(enumerate(tree))):
            mean = ratio * shrinkage * (sums - weight * inherited)
            standard[k] = mean + xp.sqrt(shrinkage) * noise[k]
            if depth:
                inherited = (inherited + ratio * standard[k])[..., self.ancestors[depth - 1].parent]
        return standard, sum(xp.log(part.shrinkage).sum(-1) for part in tree) / 2

    def _upward_sums(
        self, columns: Numeric, roots: Roots, sigma: Numeric, xp: Any
    ) -> list[_Shrunk]:
        """Hand the sums of these columns up the tree, and return the groupings from the finest."""
        weight, sums, tree = self.R[0, 0] ** 2, self.R[0, 0] * columns, list[_Shrunk]()
        for depth, (k, (_, levels)) in enumerate(self.shapes.items()):
            if depth:
                parent, shrinkage = self.ancestors[depth - 1].parent, tree[-1].shrinkage
                weight = level_sums(shrinkage * weight, parent, levels, xp)
                sums = level_sums(shrinkage * sums, parent, levels, xp)
            ratio = (roots[k][0, 0] / sigma)[..., None]
            tree.append(_Shrunk(k, ratio, 1 / (1 + ratio**2 * weight), weight, sums))
        return tree
