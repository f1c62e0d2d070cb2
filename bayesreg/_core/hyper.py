"""Priors for positive hyperparameters: defaults that NumPyro lacks, and checks on the user's."""

import inspect
import math
import numbers
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from .._data.rows import LARGEST
from .._util.errors import InputError
from .._util.types import Numeric


class HalfStudentT(dist.Distribution):
    """|scale · t_df|. One degree of freedom gives the half-Cauchy."""

    arg_constraints: ClassVar = {"scale": constraints.positive}  # type: ignore[misc]
    support = constraints.positive
    pytree_aux_fields = ("df",)

    def __init__(self, df: int, scale: Numeric) -> None:
        self.df, self.scale = df, scale
        super().__init__(batch_shape=np.shape(scale), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        return self.scale * jnp.abs(jax.random.t(key, self.df, sample_shape + self.batch_shape))

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        df = self.df
        constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df * math.pi / 4) / 2
        return (
            constant
            - jnp.log(self.scale)
            - (df + 1) / 2 * jnp.log1p((value / self.scale) ** 2 / df)
        )


class Improper(dist.Distribution):
    """p(σ) ∝ σ^power: −1 is Jeffreys' prior, 0 is flat."""

    support = constraints.positive
    pytree_aux_fields = ("power",)

    def __init__(self, power: int) -> None:
        self.power = power
        super().__init__(validate_args=False)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        return self.power * jnp.log(value)


IMPROPER_POWERS = {"jeffreys": -1, "flat": 0}


def is_learned(hyperparameter: Any) -> bool:
    return isinstance(hyperparameter, dist.Distribution)


def bounds(distribution: dist.Distribution) -> tuple[float, float]:
    support = getattr(distribution.support, "base_constraint", distribution.support)
    lower, upper = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return float(np.min(lower)), float(np.max(upper))


def checked(name: str, value: Any, *words: str) -> Any:
    """A hyperparameter: None, one of `words`, a positive float or a positive distribution."""
    if value is None or (isinstance(value, str) and value in words):
        return value
    if is_learned(value):
        if value.shape() != () or value.is_discrete or bounds(value)[0] < 0:
            raise InputError(
                f"The prior for {name} must be one continuous distribution on positive numbers, "
                f"such as HalfNormal(1.0), not {describe(value)}."
            )
        return value
    number = value.item() if getattr(value, "shape", None) == () else value
    real = isinstance(number, numbers.Real) and not isinstance(number, bool)
    if real and 1 / LARGEST <= float(number) <= LARGEST:
        return float(number)
    choices = ", ".join(["a positive number", "a NumPyro distribution", *map(repr, words)])
    raise InputError(f"{name} must be {choices} or None, not {value!r}.")


def describe(thing: Any, digits: int | None = 4) -> str:
    """A distribution or transform as the call that builds it; NumPyro's repr has no numbers."""
    if isinstance(thing, HalfStudentT):
        scale = describe(np.max(thing.scale), digits)
        return (
            f"HalfCauchy(scale={scale})" if thing.df == 1 else f"HalfStudentT(df=3, scale={scale})"
        )
    if isinstance(thing, Improper):
        return "1/σ (Jeffreys)" if thing.power else "flat"
    if isinstance(thing, list | tuple):
        return f"[{', '.join(describe(part, digits) for part in thing)}]"
    if isinstance(thing, dist.Distribution | dist.transforms.Transform):
        stored = {"base_distribution": "base_dist"}
        parts = [
            f"{name}={describe(value, digits)}"
            for name in inspect.signature(type(thing).__init__).parameters
            if name not in ("validate_args", "domain")
            and (value := getattr(thing, stored.get(name, name), None)) is not None
        ]
        return f"{type(thing).__name__}({', '.join(parts)})"
    if hasattr(thing, "tolist"):
        return describe(thing.tolist(), digits)
    return f"{thing:.{digits}g}" if digits and isinstance(thing, float) else repr(thing)
