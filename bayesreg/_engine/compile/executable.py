"""Compile the sampler's kernel for a target.

Only numbers are arguments, so new data of the same shape, another seed or another number of draws
compiles nothing. Everything runs in float64, and the caller's JAX settings stay as they are.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.tracing import compiling, cpu_device, float64
from ..._util.types import Array, Numeric
from ..compile import stable_order
from ..compile.cache import cached
from ..mcmc.in_step.kernel import advance_in_step
from ..mcmc.kernel import Chain, Transitions, advance_chain
from ..targets.densities import Reparameterised, Target

Shape = tuple[int, ...]  # that of a position, which has a row for each chain if they move in step

# Heavier optimisation would cost a first fit more than it saves in dozens of later ones.
_OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}
# These shorten the time to compile, and the kernel runs no slower.
_CPU_OPTIONS = (
    ("xla_cpu_parallel_codegen_split_count", 1),
    ("xla_llvm_disable_expensive_passes", True),
)
# XLA's older emitters halve that time again, but are slower on large arrays and scatters.
_OLDER_EMITTERS = "xla_cpu_use_fusion_emitters", False
_MOST_INDICES, _MOST_NUMBERS = 512, 2**17
# For chains in step, XLA's library of kernels is quicker at products but slower at sums.
_PRODUCTS_ONLY = "xla_cpu_experimental_ynn_fusion_type", "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"

# XLA does not document the hint in `_compile`, so only tested versions of JAX get it.
_FUSE_BELOW = (0, 13)


def _options(shapes: tuple[Any, ...], size: Shape, device: Any) -> dict[str, Any]:
    if device.platform != "cpu":
        return _OPTIONS
    small = all(
        max(shape, default=0) <= _MOST_INDICES
        if dtype.kind == "i"
        else math.prod(shape) <= _MOST_NUMBERS
        for shape, dtype in shapes
    )
    wanted: list[tuple[str, Any]] = [*_CPU_OPTIONS]
    if small:
        wanted.append(_OLDER_EMITTERS)
    if len(size) > 1:
        wanted.append(_PRODUCTS_ONLY)
    return _OPTIONS | dict(filter(_is_known, wanted))


@lru_cache
def _is_known(option: tuple[str, Any]) -> bool:
    """Return whether this version of XLA has an option."""
    with suppress(jax.errors.JaxRuntimeError):
        return bool(jax.jit(lambda: None).lower().compile(dict([option])))
    return False


@lru_cache(maxsize=64)
def _compiled(code: Any, structure: Any, shapes: Any, size: Shape, device: Any, fuse: bool) -> Any:
    def compile_() -> Any:
        return _compile(structure, shapes, size, device, fuse)

    return cached(compile_, device, code, structure, shapes, size, fuse)


def _code(function: Any) -> tuple[Any, ...]:
    """Identify what a model's function does, since a notebook may edit it or rebind its globals."""
    code = function.__code__
    return (
        code.co_code,
        code.co_consts,
        code.co_names,
        *map(function.__globals__.get, code.co_names),
    )


def _compile(structure: Any, shapes: tuple[Any, ...], size: Shape, device: Any, fuse: bool) -> Any:
    def advance(leaves: list[Numeric], *arguments: Any) -> tuple[Chain, Transitions]:
        kernel = advance_in_step if len(size) > 1 else advance_chain
        return kernel(stable_order.unflatten(structure, leaves), *arguments)

    def unpacking(packed: Numeric, *arguments: Any) -> tuple[Chain, Transitions]:
        parts = jnp.split(packed, np.cumsum([math.prod(shape) for shape, _ in shapes[:-1]]))
        pairs = zip(parts, shapes, strict=True)
        return advance([part.reshape(s).astype(dtype) for part, (s, dtype) in pairs], *arguments)

    def fused(leaves: list[Numeric], *arguments: Any) -> tuple[Chain, Transitions]:
        from jax.experimental.xla_metadata import set_xla_metadata

        # On a small problem XLA spends longer scheduling operations than running them. This hint
        # has it emit the whole loop as one native function, which is up to eight times faster.
        # XLA aborts the process if such a function has an unused argument, so the leaves go as one.
        packed = jnp.concatenate([leaf.ravel().astype(float) for leaf in leaves])
        chain, block = jax.jit(unpacking)(packed, *arguments)
        hinted = set_xla_metadata(chain.position, xla_cpu_small_call="true", inlineable="false")
        return chain._replace(position=hinted), block

    where = jax.device_put(0, device).sharding
    leaves = [jax.ShapeDtypeStruct(*shape, sharding=where) for shape in shapes]
    target = stable_order.unflatten(structure, leaves)
    chain = Chain.at(np.zeros(size), np.zeros(2, np.uint32), target.latent)
    variance = np.eye(size[-1]) if target.sweeps else np.zeros(size[-1])
    arguments = leaves, chain, variance, np.float64(0), np.int64(0)
    if fuse:
        # JAX may lack the experimental hint, and XLA may be unable to fuse some operation.
        with suppress(ImportError, jax.errors.JaxRuntimeError):
            return jax.jit(fused).lower(*arguments).compile(_options(shapes, size, device))
    return jax.jit(advance).lower(*arguments).compile(_options(shapes, size, device))


def bind(
    target: Target, size: Shape
) -> Callable[[Chain, Array, float, int], tuple[Chain, Transitions]]:
    """Return the compiled kernel for this target, which gives its transitions as NumPy arrays."""
    leaves, structure = stable_order.flatten(target)
    leaves = [np.asarray(leaf) for leaf in leaves]
    # A user's prior may hold single numbers or vectors in float32. A matrix is so only on purpose.
    leaves = [
        leaf.astype(float, copy=False) if leaf.dtype.kind == "f" and leaf.ndim < 2 else leaf
        for leaf in leaves
    ]
    by_row = isinstance(target, Reparameterised) and target.flats is not None
    with compiling():
        # A long loop of tiny steps stays on the CPU. Only a large row-by-row likelihood may leave.
        device = jax.local_devices()[0] if by_row and target.largest >= 10**6 else cpu_device()
        fuse = device.platform == "cpu" and target.is_small and jax.__version_info__ < _FUSE_BELOW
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
