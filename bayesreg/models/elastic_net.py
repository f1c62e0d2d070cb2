"""The elastic net: a prior between the lasso's and ridge's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc
from numpyro import sample
from numpyro.distributions import Distribution, constraints

from .._core.columns import Columns
from .._core.hyperparameters import FLAT, hyperparameter
from .._core.observation import ObservationModel
from .._core.prior import NonSmoothPrior
from .._core.problem import Problem
from .._core.random_effects import NO_RANDOM_EFFECTS, RandomEffects
from .._engine.mode.penalties.elastic import Elastic
from .._util.errors import InputError
from .._util.types import Array, Numeric, Values
from ._options import is_number
from ._scaled import Scaled, ScaleFamily
from .lasso import smoothed_laplace, tilted_laplace


def elastic_net(
    X: Numeric,
    y: Numeric = None,
    *,
    prior_scale: Numeric,
    l1_ratio: Numeric,
    l2_ratio: Numeric,
    columns: Columns,
    likelihood: ObservationModel,
    groups: RandomEffects = NO_RANDOM_EFFECTS,
    scale_by_sigma: bool = False,
    intercept: bool = True,
    **rows: Numeric,
) -> None:
    """y_i ~ Normal(b + x_i·θ, σ_i²), with p(θ_j) ∝ exp(−α|θ_j|/s − (1 − α)θ_j²/2s²), p(b) ∝ 1."""
    noise = likelihood.parameters()  # σ: a number, or a draw from its prior
    s = hyperparameter("prior_scale", prior_scale)  # likewise
    s = s * noise["sigma"] if scale_by_sigma else s
    coef = sample("coef", columns.prior(LaplaceNormal(l1_ratio, l2_ratio, s * columns.unit)))
    b = sample("intercept", FLAT) if intercept else 0.0  # never penalised
    mean = b + X @ coef + groups.effects(**rows)  # those of any (1 + x | g)
    likelihood.observe(mean, noise, y, **rows)  # a σ_i for each row weights the rows


class ElasticNet(Scaled):
    """p(θ_j) ∝ exp(−α|θ_j|/s − (1 − α)θ_j²/2s²): `Lasso` at α = 1, and `Ridge` at α = 0.

    The MAP minimises Σ ω_i r_i² + λ₁‖θ‖₁ + λ₂‖θ‖₂², with λ₁ = 2ασ²/s and λ₂ = (1 − α)σ²/s².

    Args:
        l1_ratio: α.
        l1_penalty, l2_penalty: λ₁ and λ₂ together, in place of α and s, as `penalty` is for
            `Ridge`. The other arguments are those of `Ridge`.
    """

    l1_ratio: float = 0.5
    l1_penalty: Any = None
    l2_penalty: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (is_number(self.l1_ratio) and 0 <= self.l1_ratio <= 1):
            raise InputError(
                f"l1_ratio must lie from 0 (ridge) to 1 (lasso), not {self.l1_ratio!r}."
            )
        self._set("l1_ratio", float(self.l1_ratio))
        if len(self._penalties()) == 1:
            raise InputError("Give l1_penalty and l2_penalty together. Either may be 0.")
        if self._penalties() and self.l1_ratio != 0.5:
            raise InputError("l1_penalty and l2_penalty set the mix themselves. Drop l1_ratio.")

    @staticmethod
    def _kind() -> type[ScaleFamily]:
        return ElasticPrior

    def _constants(self) -> Values:
        return {"l1_ratio": self.l1_ratio, "l2_ratio": 1 - self.l1_ratio}

    def _unit_penalty(self) -> Values:
        """A path runs over λ₁, or over λ₂ if there is no other, and keeps their ratio."""
        l1, l2 = self.l1_penalty, self.l2_penalty
        if l1 is None:
            l1, l2 = 2 * self.l1_ratio, 1 - self.l1_ratio
        if isinstance(l1, float) and isinstance(l2, float):
            l1, l2 = (1.0, l2 / l1) if l1 else (0.0, 1.0)
        return {"l1_ratio": 0.5, "l1_penalty": l1, "l2_penalty": l2}

    def _on_path(self, problem: Problem) -> Problem:
        """α alone gives the ratio that it has at s = sd(y), which is free of units and glmnet's."""
        if self._penalties() or not (self.l1_ratio and len(problem.columns.shrunk)):
            return problem
        sigma, scale = problem.joint.scales(problem.joint.hyperparameters)
        l1, l2 = problem.prior.penalty(scale, sigma).weights
        y_spread = problem.statistics.spread(problem.joint.intercept)[-1] or 1.0
        y_spread = 1.0 if problem.family else y_spread
        prior = problem.prior.with_penalty(Elastic(l1, l2 / y_spread), sigma)
        return replace(problem, joint=replace(problem.joint, prior=prior))


class ElasticPrior(ScaleFamily, NonSmoothPrior):
    """1 − α is kept beside α, since a small λ₂ would be lost in the subtraction."""

    name = "elastic-net"
    regression = "elastic-net"
    formula = "∝ exp(−l1_ratio·|t| − l2_ratio·t²/2) for coef = t · {scale}"
    penalty_kind = Elastic

    def function(self) -> Callable[..., None]:
        return elastic_net

    def penalty(self, scale: Numeric, sigma: Numeric) -> Elastic:
        l1, l2 = self.hyperparameters["l1_ratio"], self.hyperparameters["l2_ratio"]
        return Elastic(2 * l1 * sigma**2 / scale, l2 * (sigma / scale) ** 2)

    def matching(self, sigma: float, *weights: Numeric) -> Values:
        linear, root = weights[0] / (2 * sigma**2), np.sqrt(weights[1]) / sigma
        s = 2 / (linear + np.hypot(linear, 2 * root))  # at which the two ratios sum to one
        return {"prior_scale": s, "l1_ratio": linear * s, "l2_ratio": (root * s) ** 2}

    def tilted(self, precision: Array, shift: Array) -> tuple[Array, Array, Array]:
        l1, l2 = self.hyperparameters["l1_ratio"], self.hyperparameters["l2_ratio"]
        mean, variance, size = tilted_laplace(l1, precision + l2, shift)
        return mean, variance, size + l2 * (mean**2 + variance)

    def smooth(self, t: Numeric, strength: Numeric) -> tuple[Numeric, Numeric]:
        return smoothed_laplace(self.hyperparameters["l1_ratio"], t, strength)


class LaplaceNormal(Distribution):
    """p(x) ∝ exp(−l1·|t| − l2·t²/2), where t = x/scale."""

    support = constraints.real
    pytree_data_fields = ("l1", "l2", "scale")

    def __init__(self, l1: Numeric, l2: Numeric, scale: Numeric) -> None:
        self.l1, self.l2, self.scale = l1, l2, scale
        super().__init__(np.broadcast_shapes(*map(np.shape, (l1, l2, scale))), validate_args=False)

    def _beyond(self, t: Numeric) -> Numeric:
        """The mass above t ≥ 0, over the density at t."""
        root = jnp.sqrt(2 * jnp.maximum(self.l2, 1e-30))
        return np.sqrt(np.pi) / root * _erfcx((self.l1 + self.l2 * t) / root)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        t, total = value / self.scale, 2 * self._beyond(0.0)
        return -self.l1 * jnp.abs(t) - self.l2 * t**2 / 2 - jnp.log(self.scale * total)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        """−log P(|T| > t) has an exponential law, and is convex: Newton's method inverts it."""
        signed = jax.random.laplace(key, sample_shape + self.batch_shape)
        goal = jnp.abs(signed)
        t = 2 * goal / (self.l1 + jnp.sqrt(self.l1**2 + 2 * self.l2 * goal))
        for _ in range(6):
            reached = (
                self.l1 * t + self.l2 * t**2 / 2 - jnp.log(self._beyond(t) / self._beyond(0.0))
            )
            t -= (reached - goal) * self._beyond(t)
        return self.scale * jnp.sign(signed) * t


def _erfcx(x: Numeric) -> Numeric:
    """exp(x²)·erfc(x), by Laplace's continued fraction for large x. JAX's own is zero near 26.6."""
    near, far = jnp.minimum(x, 8.0), jnp.maximum(x, 8.0)
    fraction = far
    for k in range(12, 0, -1):
        fraction = far + k / 2 / fraction
    return jnp.where(x < 8, jnp.exp(near**2) * erfc(near), 1 / (np.sqrt(np.pi) * fraction))
