"""NumPyro's NUTS as one compiled function that advances a chain by a block of transitions.

Only numbers are arguments, so new data of the same shape, another seed, or another number of draws
compiles nothing. Everything runs in float64, and the caller's JAX settings stay as they are.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from numpyro.infer.hmc import hmc
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from ..._core.tracing import compiling, cpu_device, float64
from ..._util.types import Array, Numeric, Values
from ..compile import stable_order
from ..compile.cache import cached
from ..targets.densities import Reparameterised, Target

MAX_DEPTH = 10
# Between Gibbs sweeps a trajectory has a fixed length (see `turns`), in 3 to 32 steps.
_HALF_TURN, LONGEST_STEP, _MOST_STEPS = 3.0, 1.0, 32
STATISTICS = ("lp", "energy", "acceptance_rate", "n_steps", "diverging", "step_size")

# Heavier optimisation would cost a first fit more than it saves in dozens of later ones.
_COMPILER_OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}

# XLA does not document the hint in `_compiled`, so only tested versions of JAX get it.
_FUSE_BELOW = (0, 13)


class Chain(NamedTuple):
    key: Numeric
    position: Numeric
    potential: Numeric
    gradient: Numeric
    tuning: Any  # the state of dual averaging: (log step, its average, …)
    started: Numeric
    latent: Numeric

    @classmethod
    def at(cls, position: Array, key: Array, latent: Array | None = None) -> "Chain":
        """A chain whose first transition has length zero, and serves to evaluate the density.

        That spares compiling the density a second time. No real energy is as high as this one.
        """
        gradient = np.zeros(len(position))
        return cls(key, position, np.float64(1e300), gradient, tuning(1.0), np.int64(0), latent)


def tuning(step_size: float) -> tuple[Any, ...]:
    log_step = np.log(step_size)
    return log_step, log_step, np.float64(0), np.int64(0), log_step


def block_length(chain: Chain) -> int:
    """The most transitions in one call."""
    return 1000 if len(chain.position) <= 64 and chain.latent is None else 100


class Transitions(NamedTuple):
    """The first axis has `block_length` entries, filled only as far as was asked."""

    position: Numeric
    gradient: Numeric
    statistics: Numeric
    parameters: Values


def _advance(
    target: Target, chain: Chain, variance: Numeric, acceptance: Numeric, count: Numeric
) -> tuple[Chain, Transitions]:
    """`count` transitions. The step size adapts towards `acceptance`, unless that is zero."""

    def potential(latent: Numeric) -> Callable[[Numeric], Numeric]:
        return lambda position: -target.at_latent(latent).log_density(position)

    def swept(chain: Chain, key: Any) -> Chain:
        latent = target.at_latent(chain.latent).sweep(chain.position, key)
        energy, gradient = jax.value_and_grad(potential(latent))(chain.position)
        return chain._replace(latent=latent, potential=energy, gradient=gradient)

    sweeps = chain.latent is not None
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
                adapt_state=template.adapt_state._replace(
                    step_size=step_size if sweeps else chain.started * step_size
                ),
            ),
            model_args=(chain.latent,),
        )
        tuned = tune(acceptance - state.accept_prob, chain.tuning)
        adapting = (acceptance > 0) & (chain.started > 0)
        tuned = jax.tree.map(lambda new, old: jnp.where(adapting, new, old), tuned, chain.tuning)
        energies = -state.potential_energy, state.energy
        trajectory = state.accept_prob, state.num_steps, state.diverging, step_size
        statistics = jnp.array([*energies, *trajectory])
        key = jax.random.key_data(state.rng_key)
        parameters = target.at_latent(chain.latent).parameters(state.z, for_coefficients)
        return (
            Chain(
                key,
                state.z,
                state.potential_energy,
                state.z_grad,
                tuned,
                jnp.ones_like(chain.started),
                chain.latent,
            ),
            Transitions(state.z, state.z_grad, statistics, parameters),
        )

    def body(i: Numeric, carry: tuple[Chain, Transitions]) -> tuple[Chain, Transitions]:
        chain, record = step(carry[0])
        return chain, jax.tree.map(lambda kept, new: kept.at[i].set(new), carry[1], record)

    shapes = Transitions(
        chain.position,
        chain.gradient,
        np.zeros(len(STATISTICS)),
        jax.eval_shape(target.parameters, chain.position, key),
    )
    empty = jax.tree.map(lambda part: jnp.zeros((block_length(chain), *part.shape)), shapes)
    return jax.lax.fori_loop(0, count, body, (chain, empty))


@lru_cache(maxsize=64)
def _compiled(code: Any, structure: Any, shapes: Any, size: int, device: Any, fuse: bool) -> Any:
    def compile_() -> Any:
        return _compile(structure, shapes, size, device, fuse)

    return cached(compile_, device, code, structure, shapes, size, fuse)


def _code(function: Any) -> tuple[Any, ...]:
    """What a model's function does: a notebook may edit it, or rebind a name that it uses."""
    code = function.__code__
    return (
        code.co_code,
        code.co_consts,
        code.co_names,
        *map(function.__globals__.get, code.co_names),
    )


def _compile(structure: Any, shapes: tuple[Any, ...], size: int, device: Any, fuse: bool) -> Any:
    def advance(leaves: list[Numeric], *arguments: Any) -> tuple[Chain, Transitions]:
        return _advance(stable_order.unflatten(structure, leaves), *arguments)

    def unpacking(packed: Numeric, *arguments: Any) -> tuple[Chain, Transitions]:
        parts = jnp.split(packed, np.cumsum([math.prod(shape) for shape, _ in shapes[:-1]]))
        pairs = zip(parts, shapes, strict=True)
        return advance([part.reshape(s).astype(dtype) for part, (s, dtype) in pairs], *arguments)

    def fused(leaves: list[Numeric], *arguments: Any) -> tuple[Chain, Transitions]:
        # On a small problem XLA spends longer scheduling operations than running them. This hint
        # has it emit the whole loop as one native function, which is up to eight times faster.
        # XLA aborts the process if such a function has an unused argument, so the leaves go as one.
        packed = jnp.concatenate([leaf.ravel().astype(float) for leaf in leaves])
        chain, block = jax.jit(unpacking)(packed, *arguments)
        hinted = set_xla_metadata(chain.position, xla_cpu_small_call="true", inlineable="false")
        return chain._replace(position=hinted), block

    where = jax.device_put(0, device).sharding
    leaves = [jax.ShapeDtypeStruct(*shape, sharding=where) for shape in shapes]
    latent = stable_order.unflatten(structure, leaves).latent
    chain = Chain.at(np.zeros(size), np.zeros(2, np.uint32), latent)
    variance = chain.position if latent is None else np.eye(size)
    arguments = leaves, chain, variance, np.float64(0), np.int64(0)
    lowered = jax.jit(fused if fuse else advance).lower(*arguments)
    try:
        return lowered.compile(_COMPILER_OPTIONS)
    except jax.errors.JaxRuntimeError:
        if not fuse:
            raise
    return _compile(structure, shapes, size, device, False)  # an operation that cannot be fused


def bind(
    target: Target, size: int
) -> Callable[[Chain, Array, float, int], tuple[Chain, Transitions]]:
    """The compiled kernel for this target, whose blocks come back as NumPy arrays."""
    leaves, structure = stable_order.flatten(target)
    leaves = [np.asarray(leaf) for leaf in leaves]
    leaves = [leaf.astype(float, copy=False) if leaf.dtype.kind == "f" else leaf for leaf in leaves]
    largest = max(leaf.size for leaf in leaves)
    by_row = isinstance(target, Reparameterised) and target.flats is not None
    with compiling():
        # A long loop of tiny steps stays on the CPU. Only a large row-by-row likelihood may leave.
        device = jax.local_devices()[0] if by_row and largest >= 10**6 else cpu_device()
        small = device.platform == "cpu" and largest <= 64**2 and target.fusable
        fuse = small and jax.__version_info__ < _FUSE_BELOW
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        kernel = _compiled(_code(target.joint.function), structure, shapes, size, device, fuse)
        leaves = jax.device_put(leaves, device)

    def advance(
        chain: Chain, variance: Array, acceptance: float, count: int
    ) -> tuple[Chain, Transitions]:
        with float64():
            result = kernel(leaves, chain, variance, np.float64(acceptance), np.int64(count))
        return result[0], jax.tree.map(lambda part: np.asarray(part)[:count], result[1])

    return advance
