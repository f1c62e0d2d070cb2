"""Where a prior has its mass, which is not always where NumPyro's `support` says.

A transformed distribution declares the range of its last transform, and a mixture the support of
one component. Without validation, `log_prob` is finite beyond the true support, so a sampler that
trusted the declaration would go there.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from .._util.types import Numeric
from .hyperparameters import bounds, ends, is_learned
from .tracing import compiling

REAL_LINE = -np.inf, np.inf


class Bounded(dist.Distribution):
    """A scalar `prior` that declares the interval from `lower` to `upper` as its support."""

    pytree_data_fields = ("prior",)
    pytree_aux_fields = ("lower", "upper")

    def __init__(self, prior: dist.Distribution, lower: float, upper: float) -> None:
        self.prior, self.lower, self.upper = prior, lower, upper
        super().__init__(validate_args=False)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:  # type: ignore[override]
        if self.upper == np.inf:
            return constraints.greater_than(self.lower)
        return constraints.interval(self.lower, self.upper)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        return self.prior.sample(key, sample_shape)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        return self.prior.log_prob(value)


def with_true_support(prior: dist.Distribution) -> dist.Distribution:
    """Return a scalar prior as it is, or as `Bounded` if its own `support` would mislead."""
    lower, upper = _true_bounds(prior)
    # Some distributions, such as Levy, lose their support on the way into compiled code.
    declared = jax.tree.map(lambda leaf: leaf, prior).support
    if lower == -np.inf or ends(declared) == (lower, upper):
        return prior
    return Bounded(prior, lower, upper)


def fills_its_support(prior: dist.Distribution) -> bool:
    """Return whether no distribution inside this one can narrow the support that it declares."""
    if isinstance(prior, dist.TransformedDistribution):
        first, *others = prior.transforms
        whole = not others and bounds(prior.base_dist) == ends(first.domain)
        return whole and fills_its_support(prior.base_dist)
    return all(bounds(part) == REAL_LINE and fills_its_support(part) for part in _parts(prior))


def is_supported(prior: dist.Distribution, value: Numeric) -> Numeric:
    """Return whether the prior, and each distribution inside it, is evaluated in its support."""
    if isinstance(prior, Bounded):
        prior = prior.prior
    checked = _validating(prior).log_prob(value)
    return prior.support(value).all() & jax.numpy.isclose(checked, prior.log_prob(value)).all()


def _true_bounds(prior: dist.Distribution) -> tuple[float, float]:
    if isinstance(prior, dist.MixtureGeneral):
        each = np.array([_true_bounds(part) for part in prior.component_distributions])
        return float(each.min()), float(each.max())
    lower, upper = bounds(prior)
    if not isinstance(prior, dist.TransformedDistribution) or fills_its_support(prior):
        return lower, upper
    low, high = _true_bounds(prior.base_dist)
    for transform in prior.transforms:
        with compiling():  # A transform is monotone on either side of zero, as |x| is.
            image = np.asarray(transform(np.array([low, np.clip(0, low, high), high])))
        if np.isnan(image).any():
            return lower, upper
        low, high = float(image.min()), float(image.max())
    return max(low, lower), min(high, upper)


def _parts(prior: dist.Distribution) -> Iterator[dist.Distribution]:
    for held in vars(prior).values():
        yield from filter(is_learned, held if isinstance(held, list | tuple) else [held])


def _validating(held: Any) -> Any:
    """Copy a distribution so that it, and each one inside it, has no density off its support."""
    if type(held) in (list, tuple):
        return type(held)(map(_validating, held))
    if not is_learned(held):
        return held
    strict = copy(held)
    vars(strict).update({name: _validating(part) for name, part in vars(held).items()})
    strict._validate_args = True
    return strict
