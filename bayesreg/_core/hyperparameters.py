"""Hyperparameters, and the default priors for them that NumPyro lacks."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from .._util.types import Array, Numeric
from .tracing import float64

FLAT = dist.ImproperUniform(constraints.real, (), (), validate_args=False)
"""The flat prior p(x) ∝ 1."""


def hyperparameter(name: str, value: Any) -> Numeric:
    """Return a fixed value as it is, or sample a site of this name if `value` is a distribution."""
    return numpyro.sample(name, value.to_event()) if is_learned(value) else value


class HyperparameterDisplay(NamedTuple):
    """How results show one hyperparameter.

    Attributes:
        text: A description of its prior, where `describe` would not give a good one.
        dimension: For a vector, the name of its dimension in ArviZ.
        labels: For a vector, the labels of its entries.
        prefix: The prefix of those entries in a summary, or None to leave them out.
        hidden: Whether it is an internal constant that means nothing to users.
        subject: What a paper would call it, if not by its name.
        prior_in_words: Its prior as a paper would state it, if that is not a plain distribution.
    """

    text: str | None = None
    dimension: str | None = None
    labels: Sequence[str] = ()
    prefix: str | None = None
    hidden: bool = False
    subject: str = ""
    prior_in_words: str = ""


class Start(NamedTuple):
    """Where the sampler first looks for a hyperparameter, and how widely.

    Attributes:
        value: The initial value.
        spread: A guess at the posterior sd, on the unconstrained scale.
        root: For a correlated vector, a square root of its covariance on that scale.
    """

    value: Numeric
    spread: float = 0.7
    root: Array | None = None


class HalfStudentT(dist.Distribution):
    """The distribution of |scale·t|, for a Student-t variable t.

    With df=1 it is the half-Cauchy.
    """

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
    """The improper prior p(σ) ∝ σ^power. A power of −1 is Jeffreys' prior, and 0 is flat.

    With a `size`, it is the prior of that many positive numbers.
    """

    support = constraints.positive
    pytree_aux_fields = ("power", "size")

    def __init__(self, power: int, size: int | None = None) -> None:
        self.power, self.size = power, size
        super().__init__(() if size is None else (size,), validate_args=False)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        return self.power * jnp.log(value)


def is_vague(hyperparameter: Any) -> bool:
    """Test whether it has a half-t or an improper prior, neither of which can outweigh the data."""
    return isinstance(hyperparameter, HalfStudentT | Improper)


def is_learned(hyperparameter: Any) -> bool:
    return isinstance(hyperparameter, dist.Distribution)


def bounds(distribution: dist.Distribution) -> tuple[float, float]:
    with float64():  # Some distributions compute their support with JAX.
        return ends(distribution.support)


def ends(constraint: Any) -> tuple[float, float]:
    support = getattr(constraint, "base_constraint", constraint)
    lower, upper = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return float(np.min(lower)), float(np.max(upper))
