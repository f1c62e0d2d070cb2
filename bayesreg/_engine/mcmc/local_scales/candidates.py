"""The values among which a sweep chooses each local scale, and weights that keep it exact."""

from typing import Any

import jax
import jax.numpy as jnp
from numpyro.distributions import Distribution

from ...._util.types import Numeric

# Candidates for a log scale come from this logistic distribution, which reaches far into a heavy
# tail.
_CANDIDATES, _CENTRE, _WIDTH = 8, 1.5, 1.8
_LARGE = 5.0  # the log scale at which its last stratum begins


def candidates(local: Numeric, prior: Distribution, key: Any) -> tuple[Numeric, Numeric, Numeric]:
    """Return candidate scales for each column, their log weights, and the index of the present one.

    A very large scale is alone in the last stratum, so half of the time its candidates are nearby
    values. The chance of that choice depends on the scale, and so is part of the weights.
    """

    def chance(log_local: Numeric) -> Numeric:
        return jax.nn.sigmoid(2 * (log_local - _LARGE)) / 2

    keys, present = jax.random.split(key, 3), jnp.log(local)
    near = jax.random.uniform(keys[0], local.shape) < chance(present)
    both = zip(_nearby(present, keys[1]), _stratified(present, keys[2]), strict=True)
    logs, spacing, index = (jnp.where(near, *pair) for pair in both)
    drawn, kind = jnp.exp(logs), jnp.where(near, chance(logs), 1 - chance(logs))
    return drawn, prior.log_prob(drawn) + jnp.log(drawn * spacing * kind), index


def _stratified(present: Numeric, key: Any) -> tuple[Numeric, Numeric, Numeric]:
    """Draw a log scale from each of equally likely strata, with the present one in its own.

    The reciprocal of their density and the index of the present scale are returned too.
    """
    strata, standard = jnp.arange(_CANDIDATES)[:, None], (present - _CENTRE) / _WIDTH
    index = jnp.minimum(jax.nn.sigmoid(standard) * _CANDIDATES, _CANDIDATES - 1).astype(int)
    place = strata + jax.random.uniform(key, (_CANDIDATES, len(present)), minval=1e-12)
    odds = jnp.where(strata == index, jnp.exp(standard), place / (_CANDIDATES - place))
    return _CENTRE + _WIDTH * jnp.log(odds), odds + 2 + 1 / odds, index


def _nearby(present: Numeric, key: Any) -> tuple[Numeric, Numeric, Numeric]:
    """Get the same for an even grid of random spacing, with the present scale at a random place."""
    place, pitch = jax.random.uniform(key, (2, len(present)))
    index = (place * _CANDIDATES).astype(int)
    return present + (jnp.arange(_CANDIDATES)[:, None] - index) * (0.3 + 0.6 * pitch), 1.0, index
