"""A block of HMC transitions of all chains, as a function that JAX can compile.

The chains are the first axis of a `Chain`'s position, potential and gradient. They share its step
size, and the number of steps, which is drawn anew for each transition so that no orbit resonates.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc_util import dual_averaging

from ...._util.types import Numeric
from ...targets.densities import Target
from ...targets.single_precision import SinglePrecision
from ..kernel import MAX_DEPTH, Chain, Transitions, recorded

# After a quarter of an orbit a draw is independent of the last. Longer trajectories would raise the
# bulk ESS, but the distance from the centre would mix more slowly, and R̂ watches that too.
_DURATIONS = 1.1, 2.1
_DIVERGENT = 1000.0  # NumPyro's limit on the error in the energy


def advance_in_step(
    target: Target, chain: Chain, variance: Numeric, acceptance: Numeric, count: Numeric
) -> tuple[Chain, Transitions]:
    """Do as `advance_chain` does. Steps follow the rounded density, and the exact one accepts."""
    assert isinstance(target, SinglePrecision)
    rounded, sds = target.rounded(), jnp.sqrt(variance)
    gradient_at = jax.vmap(jax.grad(lambda position: -rounded.log_density(position)))
    exactly_at = jax.vmap(target.potential_and_parameters)
    _, tune = dual_averaging(gamma=0.1)

    def step(chain: Chain) -> tuple[Chain, Transitions]:
        key = jax.random.wrap_key_data(chain.key, impl="threefry2x32")
        key, for_momentum, for_choices = jax.random.split(key, 3)
        chances = jax.random.uniform(for_choices, (len(chain.position) + 1,))
        step_size = chain.started * jnp.exp(chain.tuning[0])
        duration = _DURATIONS[0] + np.ptp(_DURATIONS) * chances[-1]
        steps = jnp.clip(jnp.round(duration / jnp.exp(chain.tuning[0])), 1, 2**MAX_DEPTH - 1)

        def leapfrog(_: Numeric, state: Any) -> Any:
            position, momentum, gradient = state
            momentum -= step_size / 2 * sds * gradient
            position += step_size * sds * momentum
            gradient = gradient_at(position)
            return position, momentum - step_size / 2 * sds * gradient, gradient

        kick = jax.random.normal(for_momentum, chain.position.shape) * (sds > 0)
        position, momentum, gradient = jax.lax.fori_loop(
            0, steps.astype(int), leapfrog, (chain.position, kick, chain.gradient)
        )
        potential, parameters = exactly_at(position)
        before = chain.potential + (kick**2).sum(1) / 2
        after = jnp.nan_to_num(potential + (momentum**2).sum(1) / 2, nan=jnp.inf)
        chance = jnp.exp(jnp.minimum(before - after, 0.0))
        position, potential, gradient, energy, parameters = jax.vmap(_chosen)(
            chances[:-1] < chance,
            (position, potential, gradient, after, parameters),
            (chain.position, chain.potential, chain.gradient, before, chain.latent),
        )
        tuned = tune(acceptance - chance.mean(), chain.tuning)
        tuned = _chosen((acceptance > 0) & (chain.started > 0), tuned, chain.tuning)
        started = jnp.ones_like(chain.started)
        new = Chain(
            jax.random.key_data(key), position, potential, gradient, tuned, started, parameters
        )
        trajectory = chance, steps, after - before > _DIVERGENT, step_size
        statistics = jnp.stack(jnp.broadcast_arrays(-potential, energy, *trajectory), -1)
        return new, Transitions(position, gradient, statistics, parameters)

    # A rejected transition repeats its parameters, which travel as `latent` within a block.
    parameters = exactly_at(chain.position)[1]
    chain, block = recorded(step, chain._replace(latent=parameters), parameters, count)
    return chain._replace(latent=None), block


def _chosen(condition: Numeric, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda one, other: jnp.where(condition, one, other), new, old)
