"""Which coefficients take the model's prior, which have a custom Gaussian, and which are flat."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from .._data.encoding.encoding import Smooth
from .._util.types import Array, Numeric, Values
from .hyperparameters import hyperparameter, is_learned
from .tracing import Pytree, static
from .truncation import Truncated


class Columns(Pytree):
    """Positions among the columns of X. A column that is neither shrunk nor custom is flat.

    Attributes:
        shrunk: The positions of the columns that take the model's prior.
        unit: For each shrunk column, the factor by which its prior's scale exceeds s.
        custom: The positions of the columns that the user gave a Normal prior.
        custom_mean: The means of those Normal priors.
        custom_sd: The standard deviations of those Normal priors.
        count: The number of columns of X.
        term: For a prior that selects terms, the index of each shrunk column's term.
        terms: The number of those terms.
        smooth_scales: By its site, each smooth's sd, as a number or a distribution. Its curved
            columns count as custom, and `custom_sd` holds their current sd or a guess at it.
        smooth_masks: By the same sites, a vector that is 1 at that smooth's custom columns.
        positive: A mask of the columns whose coefficients cannot be negative, or None.
        exempt: A mask of the shrunk columns that are in fact flat, or None. See `keeping`.
    """

    shrunk: Numeric
    unit: Numeric
    custom: Numeric
    custom_mean: Numeric
    custom_sd: Numeric
    count: int = static()
    term: Numeric = None
    terms: int = static(default=0)
    smooth_scales: Values = field(default_factory=dict)
    smooth_masks: Values = field(default_factory=dict)
    positive: Numeric = None
    exempt: Numeric = None

    def prior(self, shrinkage: dist.Distribution) -> dist.Distribution:
        """Return the joint prior of all coefficients, given the prior of the shrunk ones."""
        shrinkage = shrinkage.expand((len(self.unit),))
        prior = (shrinkage if self.exempt is None else shrinkage.mask(~self.exempt)).to_event(1)
        sds = {site: hyperparameter(site, value) for site, value in self.smooth_scales.items()}
        prior = prior if len(self.unit) == self.count else _WithExceptions(prior, self.at(sds))
        return prior if self.positive is None else Truncated(prior, self)

    def with_smooths(self, smooths: Mapping[str, Smooth], scales: Values) -> Self:
        """Return these columns with the priors in `scales` for the sds of the smooths."""
        curved = {scale_site(name): smooth.curved for name, smooth in smooths.items()}
        masks = {site: 1.0 * np.isin(self.custom, curved[site]) for site in scales}
        return replace(self, smooth_scales=scales, smooth_masks=masks)

    def at(self, values: Values) -> Self:
        """Return these columns with `custom_sd` at any of the smooths' sds that `values` holds."""
        sd = self.custom_sd
        for site, mask in self.smooth_masks.items():
            if site in values and not is_learned(values[site]):
                sd = sd * (1 - mask) + values[site] * mask
        return self if sd is self.custom_sd else replace(self, custom_sd=sd)

    def condition(self, values: Values) -> Self:
        """Return these columns with these values, or priors, for the sds of the smooths."""
        scales = {site: values.get(site, old) for site, old in self.smooth_scales.items()}
        return replace(self.at(values), smooth_scales=scales) if scales else self

    def kept(self, included: Numeric) -> Numeric:
        """Return a mask of the columns: 1 if not shrunk and otherwise the indicator of its term."""
        # NumPy arrays are handled in NumPy, so that JAX has nothing to compile.
        if isinstance(included, np.ndarray) and isinstance(self.term, np.ndarray):
            mask = np.ones(self.count)
            mask[self.shrunk] = included[self.term]
            return mask
        return jnp.ones(self.count).at[self.shrunk].set(jnp.asarray(included)[self.term])

    @property
    def proper(self) -> Array:
        """The positions of the columns that are not flat, in the order that the engine uses."""
        return np.concatenate([self.custom, self.shrunk])

    @property
    def constrained(self) -> Array:
        """The positions of the columns whose coefficients cannot be negative."""
        return np.flatnonzero(() if self.positive is None else self.positive)

    def at_bound(self, coef: Array) -> Array:
        """Return the positions of the constrained columns that a mode holds at zero."""
        return self.constrained[coef[self.constrained] == 0]

    def keeping(self, positions: Array) -> Self:
        """List any flat columns at these positions as shrunk, but `exempt` from the prior.

        The engine integrates out all other flat columns, which it cannot do under a constraint.
        """
        flat = np.setdiff1d(positions, self.proper)
        if not len(flat):
            return self
        at = np.searchsorted(self.shrunk, flat)
        shrunk, unit = np.insert(self.shrunk, at, flat), np.insert(self.unit, at, 1.0)
        return replace(self, shrunk=shrunk, unit=unit, exempt=np.isin(shrunk, flat))

    def with_flat(self, count: int) -> Self:
        """Return `count` columns, of which the new last ones are flat."""
        positive = None if self.positive is None else np.pad(self.positive, (0, count - self.count))
        return replace(self, count=count, positive=positive)

    def without_flat(self) -> Self:
        """Return the columns that are not flat, in their present order."""
        proper = np.sort(self.proper)
        shrunk, custom = (np.searchsorted(proper, at) for at in (self.shrunk, self.custom))
        positive = None if self.positive is None else self.positive[proper]
        return replace(self, shrunk=shrunk, custom=custom, count=len(proper), positive=positive)

    def with_normals(self, mean: Array, sd: Array) -> Self:
        """Return these columns, followed by new ones that have these Normal priors."""
        count = self.count + len(sd)
        return replace(
            self.with_flat(count),
            custom=np.append(self.custom, np.arange(self.count, count)),
            custom_mean=np.append(self.custom_mean, mean),
            custom_sd=np.append(self.custom_sd, sd),
            smooth_masks={site: np.pad(m, (0, len(sd))) for site, m in self.smooth_masks.items()},
        )

    def padded(self, count: int) -> Self:
        """Return `count` columns, of which the new last ones are shrunk."""
        new = np.arange(self.count, count)
        shrunk, unit = np.append(self.shrunk, new), np.append(self.unit, np.ones(len(new)))
        exempt = None if self.exempt is None else np.pad(self.exempt, (0, len(new)))
        return replace(self.with_flat(count), shrunk=shrunk, unit=unit, exempt=exempt)

    def last_of(self, count: int) -> Self:
        """Get the positions for an X of `count` columns whose last ones are the `proper` ones."""
        custom, shrunk = np.split(np.arange(count - len(self.proper), count), [len(self.custom)])
        flat = count - len(self.proper)
        positive = None if self.positive is None else np.pad(self.positive[self.proper], (flat, 0))
        return replace(self, shrunk=shrunk, custom=custom, count=count, positive=positive)


def scale_site(smooth: str) -> str:
    """Return the name of the site that holds a smooth's sd."""
    return f"sd {smooth}"


class _WithExceptions(dist.Distribution):
    """The shrinkage prior on the shrunk coefficients, with Normal and flat priors on the rest."""

    support = constraints.real_vector
    pytree_data_fields = ("base_dist", "columns")

    def __init__(self, base_dist: dist.Distribution, columns: Columns) -> None:
        self.base_dist, self.columns = base_dist, columns
        super().__init__(event_shape=(columns.count,), validate_args=False)

    @property
    def _custom(self) -> dist.Distribution:
        return dist.Normal(self.columns.custom_mean, self.columns.custom_sd).to_event(1)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        shrunk, custom = (_taken(value, at) for at in (self.columns.shrunk, self.columns.custom))
        return self.base_dist.log_prob(shrunk) + self._custom.log_prob(custom)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        columns, keys = self.columns, jax.random.split(key)
        if len(columns.custom) + len(columns.shrunk) < columns.count:
            raise NotImplementedError("A flat prior cannot be sampled.")
        coef = jnp.zeros((*sample_shape, columns.count))
        if len(columns.shrunk):
            coef = coef.at[..., columns.shrunk].set(self.base_dist.sample(keys[0], sample_shape))
        return coef.at[..., columns.custom].set(self._custom.sample(keys[1], sample_shape))


def _taken(value: Numeric, at: Numeric) -> Numeric:
    """Select entries by a mask if there are few, since XLA cannot fuse the gradient of `take`."""
    if value.shape[-1] > 64 or not len(at):
        return jnp.take(value, at, -1)
    return jnp.where(at[:, None] == np.arange(value.shape[-1]), value[..., None, :], 0.0).sum(-1)


def shrinkage_of(prior: Any) -> Any:
    """Return the distribution that `Columns.prior` was given, unless it is now `Truncated`."""
    while isinstance(prior, _WithExceptions | dist.Independent | dist.ExpandedDistribution):
        prior = prior.base_dist
    return prior
