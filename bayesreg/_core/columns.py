"""Which coefficients take the model's prior, which have a Gaussian of their own, and which none."""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from .._util.types import Array, Numeric
from .tracing import Pytree, static


class Columns(Pytree):
    """`shrunk` and `own` are positions among the `count` columns of X. The others are flat."""

    shrunk: Numeric
    unit: Numeric  # for each shrunk column: its prior's scale is s · unit
    custom: Numeric
    custom_mean: Numeric
    custom_sd: Numeric
    count: int = static()
    term: Numeric = None  # for a prior that selects terms: that of each shrunk column, from 0
    terms: int = static(default=0)  # and their number

    def prior(self, shrinkage: dist.Distribution) -> dist.Distribution:
        """The prior of all coefficients, given that of the shrunk ones."""
        shrinkage = shrinkage.expand((len(self.unit),)).to_event(1)
        return shrinkage if len(self.unit) == self.count else _WithExceptions(shrinkage, self)

    def kept(self, included: Numeric) -> Numeric:
        """For each column, 1 if it is not shrunk, and otherwise the entry of its term."""
        if isinstance(included, np.ndarray) and isinstance(
            self.term, np.ndarray
        ):  # This spares JAX's compiler.
            mask = np.ones(self.count)
            mask[self.shrunk] = included[self.term]
            return mask
        return jnp.ones(self.count).at[self.shrunk].set(jnp.asarray(included)[self.term])

    @property
    def proper(self) -> Array:
        """The positions of the columns that are not flat, in the order that the engine uses."""
        return np.concatenate([self.custom, self.shrunk])

    def last_of(self, count: int) -> Self:
        """For an X of `count` columns that ends with the `proper` ones."""
        own, shrunk = np.split(np.arange(count - len(self.proper), count), [len(self.custom)])
        return replace(self, shrunk=shrunk, custom=own, count=count)


class _WithExceptions(dist.Distribution):
    support = constraints.real_vector
    pytree_data_fields = ("base_dist", "columns")

    def __init__(self, base_dist: dist.Distribution, columns: Columns) -> None:
        self.base_dist, self.columns = base_dist, columns
        super().__init__(event_shape=(columns.count,), validate_args=False)

    @property
    def _own(self) -> dist.Distribution:
        return dist.Normal(self.columns.custom_mean, self.columns.custom_sd).to_event(1)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        shrunk, own = (_taken(value, at) for at in (self.columns.shrunk, self.columns.custom))
        return self.base_dist.log_prob(shrunk) + self._own.log_prob(own)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        columns, keys = self.columns, jax.random.split(key)
        if len(columns.custom) + len(columns.shrunk) < columns.count:
            raise NotImplementedError("A flat prior cannot be sampled.")
        coef = jnp.zeros((*sample_shape, columns.count))
        if len(columns.shrunk):
            coef = coef.at[..., columns.shrunk].set(self.base_dist.sample(keys[0], sample_shape))
        return coef.at[..., columns.custom].set(self._own.sample(keys[1], sample_shape))


def _taken(value: Numeric, at: Numeric) -> Numeric:
    """The gradient of `take` adds up by index, which keeps XLA from fusing a small kernel."""
    if value.shape[-1] > 64 or not len(at):
        return jnp.take(value, at, -1)
    return jnp.where(at[:, None] == np.arange(value.shape[-1]), value[..., None, :], 0.0).sum(-1)


def shrinkage_of(prior: Any) -> Any:
    """What was given to `Columns.prior`."""
    while isinstance(prior, _WithExceptions | dist.Independent | dist.ExpandedDistribution):
        prior = prior.base_dist
    return prior
