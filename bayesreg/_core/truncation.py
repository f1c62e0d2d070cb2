"""A prior on the coefficients that is truncated at zero in some of them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr, ndtr, ndtri
from numpyro.distributions import biject_to, constraints, transforms

from .._util.types import Numeric


class Truncated(dist.Distribution):
    """The `prior` given that the `positive` coefficients of `columns` are at or above zero.

    A shrinkage prior is symmetric, so truncation doubles it: a Normal becomes half-Normal, and a
    Laplace becomes exponential. A flat prior keeps its density of 1.
    """

    pytree_data_fields = ("prior", "columns")

    def __init__(self, prior: dist.Distribution, columns: Any) -> None:
        self.prior, self.columns = prior, columns
        super().__init__(event_shape=(columns.count,), validate_args=False)

    @constraints.dependent_property(is_discrete=False, event_dim=1)
    def support(self) -> constraints.Constraint:  # type: ignore[override]
        return _PartlyPositive(self.columns.positive)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        outside = jnp.where(self.support(value), 0.0, -jnp.inf)
        return self.prior.log_prob(value) - self._log_mass() + outside

    def _log_mass(self) -> Numeric:
        """Return the log of the probability that the untruncated prior gives to the support."""
        columns, positive = self.columns, jnp.asarray(self.columns.positive)
        halved = positive if len(columns.shrunk) == columns.count else positive[columns.shrunk]
        total = -np.log(2) * jnp.sum(halved if columns.exempt is None else halved & ~columns.exempt)
        if len(columns.custom):
            total += positive[columns.custom] @ log_ndtr(columns.custom_mean / columns.custom_sd)
        return total

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        columns, keys = self.columns, jax.random.split(key)
        free, mean, sd = (
            self.prior.sample(keys[0], sample_shape),
            columns.custom_mean,
            columns.custom_sd,
        )
        above = 1 - jax.random.uniform(keys[1], (*sample_shape, len(mean)))
        custom = mean - sd * ndtri(above * ndtr(mean / sd))
        return jnp.where(columns.positive, jnp.abs(free.at[..., columns.custom].set(custom)), free)


class _PartlyPositive(constraints.Constraint):
    """The vectors that are at or above zero wherever `mask` is true."""

    event_dim = 1

    def __init__(self, mask: Numeric) -> None:
        self.mask = mask

    def __call__(self, x: Numeric) -> Numeric:
        return jnp.all((x >= 0) | ~self.mask, axis=-1)

    def feasible_like(self, prototype: Numeric) -> Numeric:
        return jnp.ones_like(prototype)

    def tree_flatten(self) -> Any:
        return (self.mask,), (("mask",), {})


class _PartlyExp(transforms.Transform):
    """The map onto `_PartlyPositive`, by which NumPyro's own samplers can run the function."""

    domain = constraints.real_vector

    def __init__(self, mask: Numeric) -> None:
        self.mask = mask

    @property
    def codomain(self) -> constraints.Constraint:  # type: ignore[override]
        return _PartlyPositive(self.mask)

    def __call__(self, x: Numeric) -> Numeric:
        return jnp.where(self.mask, jnp.exp(self.mask * x), x)

    def _inverse(self, y: Numeric) -> Numeric:
        return jnp.where(self.mask, jnp.log(jnp.where(self.mask, y, 1.0)), y)

    def log_abs_det_jacobian(self, x: Numeric, y: Numeric, intermediates: Any = None) -> Numeric:
        return jnp.sum(self.mask * x, axis=-1)

    def tree_flatten(self) -> Any:
        return (self.mask,), (("mask",), {})


biject_to.register(_PartlyPositive, lambda support: _PartlyExp(support.mask))
