"""The Gaussian prior of differences from a reference level, if the levels' effects are alike."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from .._util.types import Array, Numeric


class LevelDifferences(dist.Distribution):
    """Normal(0, LLᵀ), for a lower triangular `root` L.

    Unlike NumPyro's `MultivariateNormal`, its density solves no system, which XLA could not fuse.
    """

    support = constraints.real_vector
    pytree_data_fields = ("root", "inverse", "log_det")

    def __init__(self, root: Array) -> None:
        self.root, self.inverse = root, np.linalg.inv(root)
        self.log_det = np.log(np.diag(root)).sum()
        super().__init__(event_shape=(len(root),), validate_args=False)

    @property
    def scale(self) -> Array:
        """The sd of each entry."""
        return np.linalg.norm(self.root, axis=1)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        return jax.random.normal(key, sample_shape + self.event_shape) @ self.root.T

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        standard = jnp.sum(value[..., None, :] * self.inverse, axis=-1)
        return dist.Normal().log_prob(standard).sum(axis=-1) - self.log_det
