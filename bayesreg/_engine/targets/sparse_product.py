"""A sparse product X·θ, for a likelihood that reads every row at every step."""

from typing import Any

import jax
import numpy as np

from ..._core.tracing import Pytree, static
from ..._util.types import Array, Numeric
from ..gaussian.approximation import padded

_SMALL = 2**18  # cells that fit in a processor's cache
_RARE = 0.1  # A column is sparse if fewer than this share of its values differ from the commonest.


class SparseProduct(Pytree):
    """A matrix that supports only `@`. It has a dense block, and a list of the other entries."""

    block: Numeric
    dense: Numeric
    common: Numeric  # of each listed column, which its cells are measured from
    cells: Numeric
    rows: Numeric
    columns: Numeric
    shape: tuple[int, int] = static()

    def __matmul__(self, coef: Numeric) -> Numeric:
        listed = jax.ops.segment_sum(self.cells * coef[self.columns], self.rows, self.shape[0])
        return self.block @ coef[self.dense] + self.common @ coef + listed


def operator(X: Array, length: int) -> Any:
    """Pad X to `length` rows, and make it a `SparseProduct` if that is quicker."""
    if X.size > _SMALL:
        common = np.sort(X[:: len(X) // 100 + 1], axis=0)
        common = common[len(common) // 2]
        filled = np.mean(common != X, axis=0)
        # Sizes are rounded up, so that similar data shares compiled code.
        count = 16 * (np.sum(filled > _RARE) // 16 + 1)
        if count < X.shape[1] / 2:
            dense = np.sort(np.argsort(-filled)[:count])
            rest = X - common
            rest[:, dense] = common[dense] = 0.0
            rows, columns = np.nonzero(rest)
            step = 2 ** max(len(rows).bit_length() - 2, 8)
            cells, rows, columns = (
                np.pad(part, (0, -len(part) % step))
                for part in (rest[rows, columns], rows, columns)
            )
            block = padded(X[:, dense], length)
            return SparseProduct(block, dense, common, cells, rows, columns, (length, X.shape[1]))
    return padded(X, length)
