"""A block of transitions of one chain, by NumPyro's NUTS, as a function that JAX can compile."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from ..._util.types import Array, Numeric, Values
from ..targets.densities import Target

MAX_DEPTH = 10
# Between Gibbs sweeps a trajectory has a fixed length (see `local_scales.hmc`), in 3 to 32 steps.
_HALF_TURN, LONGEST_STEP, _MOST_STEPS = 3.0, 1.0, 32
STATISTICS = ("lp", "energy", "acceptance_rate", "n_steps", "diverging", "step_size")


class Chain(NamedTuple):
    key: Numeric
    position: Numeric
    potential: Numeric
    gradient: Numeric
    tuning: Any  # the state of dual averaging: (log step, its average, …)
    started: Numeric
    latent: Numeric
    rounding: Numeric = np.float64(0)  # the exact log density here, less the rounded one

    @classmethod
    def at(cls, position: Array, key: Array, latent: Array | None = None) -> "Chain":
        """Start a chain whose first transition has length zero, and only evaluates the density.

        That avoids compiling the density a second time. No real energy is as high as its initial
        one.
        """
        potential, gradient = np.full(position.shape[:-1], 1e300), np.zeros(position.shape)
        return cls(key, position, potential, gradient, tuning(1.0), np.int64(0), latent)


def tuning(step_size: float) -> tuple[Any, ...]:
    log_step = np.log(step_size)
    return log_step, log_step, np.float64(0), np.int64(0), log_step


def block_length(chain: Chain) -> int:
    """Return the largest number of transitions in one call."""
    is_small = chain.position.ndim == 1 and len(chain.position) <= 64 and chain.latent is None
    return 1000 if is_small else 100


class Transitions(NamedTuple):
    """A record of transitions.

    Its first axis has `block_length` entries, which may not all be used.
    """

    position: Numeric
    gradient: Numeric
    statistics: Numeric
    parameters: Values


def advance_chain(
    target: Target, chain: Chain, variance: Numeric, acceptance: Numeric, count: Numeric
) -> tuple[Chain, Transitions]:
    """Make `count` transitions. The step size adapts towards `acceptance`, unless that is zero."""

    rounded = target.rounded()

    def potential(latent: Numeric) -> Callable[[Numeric], Numeric]:
        return lambda position: -rounded.at_latent(latent).log_density(position)

    def corrected(old: Chain, new: Chain, key: Any) -> Chain:
        """Accept a transition under the rounded density by a Metropolis step with the exact one."""
        new = new._replace(rounding=target.log_density(new.position) + new.potential)
        gain = jnp.where(old.started, new.rounding - old.rounding, 0.0)
        old = old._replace(key=new.key, tuning=new.tuning)
        return jax.tree.map(partial(jnp.where, -jax.random.exponential(key) <= gain), new, old)

    def swept(chain: Chain, key: Any) -> Chain:
        latent = target.at_latent(chain.latent).sweep(chain.position, key)
        energy, gradient = jax.value_and_grad(potential(latent))(chain.position)
        return chain._replace(latent=latent, potential=energy, gradient=gradient)

    sweeps = target.sweeps
    start, transition = hmc(potential_fn_gen=potential, algo="HMC" if sweeps else "NUTS")
    key = jax.random.wrap_key_data(chain.key, impl="threefry2x32")
    template = start(
        ParamInfo(chain.position, chain.potential, chain.gradient),
        num_warmup=1,
        max_tree_depth=(1, MAX_DEPTH),  # for the first transition, and for the rest
        inverse_mass_matrix=variance,
        dense_mass=sweeps,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        trajectory_length=_HALF_TURN if sweeps else None,
        model_args=(chain.latent,),
        rng_key=key,
    )
    # A coordinate of zero variance is padding. It gets no momentum, and so never moves.
    root = template.adapt_state.mass_matrix_sqrt
    metric = template.adapt_state._replace(mass_matrix_sqrt=jnp.where(jnp.isinf(root), 0.0, root))
    _, tune = dual_averaging(gamma=0.1)

    def step(chain: Chain) -> tuple[Chain, Transitions]:
        key, for_coefficients = jax.random.split(
            jax.random.wrap_key_data(chain.key, impl="threefry2x32")
        )
        step_size, length = jnp.exp(chain.tuning[0]), None
        if sweeps:
            key, for_sweep = jax.random.split(key)
            chain, step_size = swept(chain, for_sweep), jnp.minimum(step_size, LONGEST_STEP)
            length = jnp.minimum(_HALF_TURN, _MOST_STEPS * step_size)
        state = transition(
            template._replace(
                i=chain.started,
                z=chain.position,
                potential_energy=chain.potential,
                z_grad=chain.gradient,
                rng_key=key,
                trajectory_length=length,
                adapt_state=metric._replace(
                    step_size=step_size if sweeps else chain.started * step_size
                ),
            ),
            model_args=(chain.latent,),
        )
        tuned = tune(acceptance - state.accept_prob, chain.tuning)
        adapting = (acceptance > 0) & (chain.started > 0)
        tuned = jax.tree.map(lambda new, old: jnp.where(adapting, new, old), tuned, chain.tuning)
        new = chain._replace(
            key=jax.random.key_data(state.rng_key),
            position=state.z,
            potential=state.potential_energy,
            gradient=state.z_grad,
            tuning=tuned,
            started=jnp.ones_like(chain.started),
        )
        if rounded is not target:
            new = corrected(chain, new, jax.random.fold_in(for_coefficients, 1))
        trajectory = state.accept_prob, state.num_steps, state.diverging, step_size
        statistics = jnp.array([new.rounding - new.potential, state.energy, *trajectory])
        parameters = target.at_latent(chain.latent).parameters(new.position, for_coefficients)
        return new, Transitions(new.position, new.gradient, statistics, parameters)

    return recorded(step, chain, jax.eval_shape(target.parameters, chain.position, key), count)


def recorded(
    step: Callable[[Chain], tuple[Chain, Transitions]], chain: Chain, like: Values, count: Numeric
) -> tuple[Chain, Transitions]:
    """Take `count` steps, and record them. Their parameters have the shapes of `like`."""

    def body(i: Numeric, carry: tuple[Chain, Transitions]) -> tuple[Chain, Transitions]:
        chain, record = step(carry[0])
        return chain, jax.tree.map(lambda kept, new: kept.at[i].set(new), carry[1], record)

    statistics = np.zeros((*chain.position.shape[:-1], len(STATISTICS)))
    shapes = Transitions(chain.position, chain.gradient, statistics, like)
    empty = jax.tree.map(lambda part: jnp.zeros((block_length(chain), *part.shape)), shapes)
    return jax.lax.fori_loop(0, count, body, (chain, empty))
