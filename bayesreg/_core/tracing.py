"""How the package uses JAX and NumPyro without disturbing its caller's use of them."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, dataclass_transform

import jax
import numpyro

_TRACING = threading.RLock()  # NumPyro's stack of handlers is shared by all threads
_forked = False


def static(**options: Any) -> Any:
    """Declare a field of a `Pytree` that JAX does not trace, so that each value is compiled."""
    return field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(field, static))
class Pytree:
    """Subclasses are frozen dataclasses that can be arguments of compiled code."""

    def __init_subclass__(cls) -> None:
        # JAX's `register_dataclass` would make the structures of two classes with like fields
        # equal, and `jit` could then run the binomial's compiled code for the Poisson.
        declared = fields(dataclass(frozen=True, eq=False)(cls))  # type: ignore[arg-type]
        constant = [f.name for f in declared if f.metadata.get("static")]
        traced = [f.name for f in declared if f.name not in constant]

        def flatten(node: Pytree) -> tuple[list[Any], tuple[Any, ...]]:
            return [getattr(node, n) for n in traced], tuple(getattr(node, n) for n in constant)

        def unflatten(constants: tuple[Any, ...], children: Iterable[Any]) -> Pytree:
            return cls(**dict(zip(traced + constant, (*children, *constants), strict=True)))

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Switch:
    """A truth value among a function's arguments that `jit` leaves as it is."""

    on: bool

    def __bool__(self) -> bool:
        return self.on


@contextmanager
def float64() -> Iterator[None]:
    """Switch JAX to double precision, and set aside any of its checks that the caller turned on.

    Its settings are per thread, so every thread enters this.
    """
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.disable_jit(False),
        jax.transfer_guard("allow"),
        jax.debug_nans(False),
        jax.debug_infs(False),
    ):
        yield


@contextmanager
def tracing() -> Iterator[None]:
    """Prepare to run a model's function, without validation, since its arguments were checked."""
    with _TRACING, float64(), numpyro.validation_enabled(False):
        yield


@contextmanager
def compiling() -> Iterator[None]:
    """Enter `tracing` for work that also compiles or runs JAX code, by default on the CPU."""
    if _forked:
        raise RuntimeError(
            "This process was forked from one that had started JAX, whose threads do not survive "
            "a fork. Start the workers with multiprocessing.get_context('spawn'), or with joblib."
        )
    with tracing(), jax.default_device(cpu_device()):
        yield


def cpu_device() -> Any:
    """Return the first CPU, or the default device if JAX was started without its CPU backend."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


def _after_fork() -> None:
    """Note whether JAX had started or was starting, and wait for no lock.

    A public call would start JAX, or wait for a thread that does not exist in the child.
    """
    global _forked, _TRACING
    bridge = sys.modules.get("jax._src.xla_bridge")
    starting = getattr(bridge, "_backend_lock", threading.Lock()).locked()
    _forked, _TRACING = starting or bool(getattr(bridge, "_backends", ())), threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
