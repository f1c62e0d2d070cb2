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
    noise = likelihood.parameters()  # σ is a number, or is drawn from its prior.
    s = hyperparameter("prior_scale", prior_scale)  # So is s.
    s = s * noise["sigma"] if scale_by_sigma else s
    coef = sample("coef", columns.prior(LaplaceNormal(l1_ratio, l2_ratio, s * columns.unit)))
    b = sample("intercept", FLAT) if intercept else 0.0  # The intercept is never penalised.
    mean = b + X @ coef + groups.effects(**rows)  # Random effects, if any, are added.
    likelihood.observe(mean, noise, y, **rows)  # A σ_i for each row weights the rows.


class ElasticNet(Scaled):
    """The elastic net, with p(θ_j) ∝ exp(−α|θ_j|/s − (1 − α)θ_j²/2s²).

    The MAP minimises Σ ω_i r_i² + λ₁‖θ‖₁ + λ₂‖θ‖₂², with λ₁ = 2ασ²/s and λ₂ = (1 − α)σ²/s².

    Args:
        l1_ratio: The mix α, from 0 for ridge to 1 for the lasso.
        prior_scale: The prior scale s, as a number, one for each feature, or a NumPyro
            distribution. The default is HalfCauchy(sd(y)/√p) on standardised columns.
        l1_penalty: The penalty λ₁. With `l2_penalty` it replaces α and s, and fixes σ too.
        l2_penalty: The penalty λ₂. Either penalty may be one number, or one for each feature.
        scale_by_sigma: Whether s is measured in units of σ.
        family: The distribution of y, such as "gaussian", "binomial", "poisson" or a `Hurdle`.
        sigma: The noise sd σ, as a number, a NumPyro distribution, "jeffreys" or "flat". The
            default is a half-t₃ prior with the scale of y.
        dispersion: The α of a family that has one, such as the negative binomial: a number, or a
            NumPyro distribution. By default √α has an exponential prior with mean 2.
        noise: The distribution of the errors: `NormalNoise`, `StudentNoise` or `AR1Noise`.
        unpenalized: The columns or terms that get a flat prior, as the intercept does.
        priors: A dict that gives columns or terms their own NumPyro `Normal`, in the data's units.
        positive: The columns or terms whose coefficients cannot be negative, or True for all that
            are penalised. Their prior is then truncated at zero.
        treatment: The column under study. It is unpenalised, and adjusted so that shrinking the
            other columns does not bias its effect.
        group_scale: The sds of the random effects, as a number, a NumPyro distribution, or a dict
            of those by term. By default each has a half-t₃ prior with the scale of y.
        intercept: Whether there is an intercept b, which always has a flat prior.
        standardize: Whether the prior applies to columns of unit sd. "auto" means yes under the
            default prior, and no when a scale or a penalty is given.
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
        """A path runs over λ₁, or over λ₂ if λ₁ is zero, and keeps their ratio."""
        l1, l2 = self.l1_penalty, self.l2_penalty
        if l1 is None:
            l1, l2 = 2 * self.l1_ratio, 1 - self.l1_ratio
        if isinstance(l1, float) and isinstance(l2, float):
            l1, l2 = (1.0, l2 / l1) if l1 else (0.0, 1.0)
        return {"l1_ratio": 0.5, "l1_penalty": l1, "l2_penalty": l2}

    def _on_path(self, problem: Problem) -> Problem:
        """Given α alone, use the ratio that it has at s = sd(y).

        That is free of units, as in glmnet.
        """
        if self._penalties() or not (self.l1_ratio and len(problem.columns.shrunk)):
            return problem
        sigma, scale = problem.joint.scales(problem.joint.hyperparameters)
        l1, l2 = problem.prior.penalty(scale, sigma).weights
        y_spread = problem.statistics.spread(problem.joint.intercept)[-1] or 1.0
        y_spread = 1.0 if problem.kind.linked else y_spread
        prior = problem.prior.with_penalty(Elastic(l1, l2 / y_spread), sigma)
        return replace(problem, joint=replace(problem.joint, prior=prior))


class ElasticPrior(ScaleFamily, NonSmoothPrior):
    """The elastic net's prior.

    It stores 1 − α too, since a small λ₂ would be lost in a subtraction.
    """

    name = "elastic-net"
    regression = "elastic-net"
    in_words = "an elastic-net prior (Li and Lin, 2010)"
    formula = "∝ exp(−l1_ratio·|t| − l2_ratio·t²/2) for coef = t · {scale}"
    penalty_kind = Elastic

    def function(self) -> Callable[..., None]:
        return elastic_net

    @property
    def rates(self) -> tuple[Numeric, Numeric]:
        return self.hyperparameters["l1_ratio"], self.hyperparameters["l2_ratio"]

    def distribution(self, scale: Numeric) -> Distribution:
        return LaplaceNormal(*self.rates, scale)

    def penalty(self, scale: Numeric, sigma: Numeric) -> Elastic:
        l1, l2 = self.rates
        return Elastic(2 * l1 * sigma**2 / scale, l2 * (sigma / scale) ** 2)

    def matching(self, sigma: float, *weights: Numeric) -> Values:
        linear, root = weights[0] / (2 * sigma**2), np.sqrt(weights[1]) / sigma
        s = 2 / (linear + np.hypot(linear, 2 * root))  # at which the two ratios sum to one
        return {"prior_scale": s, "l1_ratio": linear * s, "l2_ratio": (root * s) ** 2}

    def tilted(self, precision: Array, shift: Array) -> tuple[Array, Array, Array]:
        l1, l2 = self.rates
        mean, variance, size = tilted_laplace(l1, precision + l2, shift)
        return mean, variance, size + l2 * (mean**2 + variance)

    def smooth(self, t: Numeric, strength: Numeric) -> tuple[Numeric, Numeric]:
        return smoothed_laplace(self.hyperparameters["l1_ratio"], t, strength)


class LaplaceNormal(Distribution):
    """The distribution with p(x) ∝ exp(−l1·|t| − l2·t²/2), where t = x/scale."""

    support = constraints.real
    pytree_data_fields = ("l1", "l2", "scale")

    def __init__(self, l1: Numeric, l2: Numeric, scale: Numeric) -> None:
        self.l1, self.l2, self.scale = l1, l2, scale
        super().__init__(np.broadcast_shapes(*map(np.shape, (l1, l2, scale))), validate_args=False)

    def _beyond(self, t: Numeric) -> Numeric:
        """Return the mass above t ≥ 0, divided by the density at t."""
        root = jnp.sqrt(2 * jnp.maximum(self.l2, 1e-30))
        return np.sqrt(np.pi) / root * _erfcx((self.l1 + self.l2 * t) / root)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        t, total = value / self.scale, 2 * self._beyond(0.0)
        return -self.l1 * jnp.abs(t) - self.l2 * t**2 / 2 - jnp.log(self.scale * total)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        """Invert −log P(|T| > t) by Newton's method.

        It is convex, and exponentially distributed.
        """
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
    """Return exp(x²)·erfc(x), by a continued fraction for large x. JAX's is zero near 26.6."""
    near, far = jnp.minimum(x, 8.0), jnp.maximum(x, 8.0)
    fraction = far
    for k in range(12, 0, -1):
        fraction = far + k / 2 / fraction
    return jnp.where(x < 8, jnp.exp(near**2) * erfc(near), 1 / (np.sqrt(np.pi) * fraction))
