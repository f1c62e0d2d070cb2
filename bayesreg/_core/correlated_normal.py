"""Normal errors with a known covariance matrix, which are independent along its eigenvectors."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from .._util.types import Numeric
from .tracing import Pytree, static


class Axes(Pytree):
    """The matrix of eigenvectors, stored densely or as the coordinates of its nonzero entries."""

    cells: Numeric
    rows: Numeric  # This is None if the matrix is dense.
    columns: Numeric
    size: int = static()

    @classmethod
    def of(cls, sparse: Any) -> Self:
        if 10 * sparse.nnz > (size := sparse.shape[0]) ** 2:
            return cls(sparse.toarray(), None, None, size)
        listed = sparse.tocoo()
        return cls(listed.data, listed.row, listed.col, size)

    @property
    def T(self) -> Self:
        return type(self)(self.cells.T, self.columns, self.rows, self.size)

    def __matmul__(self, vector: Numeric) -> Numeric:
        if self.rows is None:
            return self.cells @ vector
        return jax.ops.segment_sum(self.cells * vector[self.columns], self.rows, self.size)


class CorrelatedNormal(dist.Distribution):
    """A multivariate normal distribution with the covariance axesᵀ·diag(scale²)·axes."""

    support = constraints.real_vector
    pytree_data_fields = ("mean_", "scale", "axes")

    def __init__(self, mean: Numeric, scale: Numeric, axes: Axes) -> None:
        self.mean_, self.scale, self.axes = mean, scale, axes
        super().__init__(event_shape=np.shape(mean), validate_args=False)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        along = jnp.vectorize(self.axes.__matmul__, signature="(n)->(n)")(value - self.mean_)
        return dist.Normal(0.0, self.scale).log_prob(along).sum(-1)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        along = self.scale * jax.random.normal(key, sample_shape + self.event_shape)
        return self.mean_ + jnp.vectorize(self.axes.T.__matmul__, signature="(n)->(n)")(along)
