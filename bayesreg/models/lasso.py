"""The lasso: a Laplace prior on each coefficient."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from numpyro import sample
from numpyro.distributions import Laplace
from scipy.special import erfcx

from .._core.columns import Columns
from .._core.hyperparameters import FLAT, hyperparameter
from .._core.observation import ObservationModel
from .._core.prior import NonSmoothPrior
from .._core.random_effects import NO_RANDOM_EFFECTS, RandomEffects
from .._engine.mode.penalties.l1 import L1
from .._util.types import Array, Numeric, Values
from ._scaled import Penalized, ScaleFamily


def lasso(
    X: Numeric,
    y: Numeric = None,
    *,
    prior_scale: Numeric,
    columns: Columns,
    likelihood: ObservationModel,
    groups: RandomEffects = NO_RANDOM_EFFECTS,
    scale_by_sigma: bool = False,
    intercept: bool = True,
    **rows: Numeric,
) -> None:
    """y_i ~ Normal(b + x_i·θ, σ_i²), with θ_j ~ Laplace(0, s) and p(b) ∝ 1."""
    noise = likelihood.parameters()  # σ is a number, or is drawn from its prior.
    s = hyperparameter("prior_scale", prior_scale)  # So is s.
    s = s * noise["sigma"] if scale_by_sigma else s
    coef = sample("coef", columns.prior(Laplace(0.0, s * columns.unit)))
    b = sample("intercept", FLAT) if intercept else 0.0  # The intercept is never penalised.
    mean = b + X @ coef + groups.effects(**rows)  # Random effects, if any, are added.
    likelihood.observe(mean, noise, y, **rows)  # A σ_i for each row weights the rows.


class Lasso(Penalized):
    """The lasso, with θ_j ~ Laplace(0, s).

    The MAP minimises Σ ω_i r_i² + λ‖θ‖₁, with λ = 2σ²/s. It has exact zeros, and the posterior
    draws have none.

    Args:
        prior_scale: The prior scale s, as a number, one for each feature, or a NumPyro
            distribution. The default is HalfCauchy(sd(y)/√p) on standardised columns.
        penalty: The penalty λ in place of s, as a number or one for each feature. σ is then fixed
            too, at `sigma` or else at its estimate from the MAP's residuals.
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
            are penalised. Their prior is then exponential.
        treatment: The column under study. It is unpenalised, and adjusted so that shrinking the
            other columns does not bias its effect.
        group_scale: The sds of the random effects, as a number, a NumPyro distribution, or a dict
            of those by term. By default each has a half-t₃ prior with the scale of y.
        intercept: Whether there is an intercept b, which always has a flat prior.
        standardize: Whether the prior applies to columns of unit sd. "auto" means yes under the
            default prior, and no when a scale or a penalty is given.
    """

    @staticmethod
    def _kind() -> type[ScaleFamily]:
        return LaplacePrior


class LaplacePrior(ScaleFamily, NonSmoothPrior):
    name = regression = "lasso"
    in_words = "a Laplace prior (Park and Casella, 2008)"
    formula = "Laplace(0, {scale})"
    penalty_kind = L1
    rates = 1.0, 0.0

    def function(self) -> Callable[..., None]:
        return lasso

    def distribution(self, scale: Numeric) -> Laplace:
        return Laplace(0.0, scale)

    def penalty(self, scale: Numeric, sigma: Numeric) -> L1:
        return L1(2 * sigma**2 / scale)

    def matching(self, sigma: float, *weights: Numeric) -> Values:
        return {"prior_scale": 2 * sigma**2 / weights[0]}

    def tilted(self, precision: Array, shift: Array) -> tuple[Array, Array, Array]:
        return tilted_laplace(1.0, precision, shift)

    def smooth(self, t: Numeric, strength: Numeric) -> tuple[Numeric, Numeric]:
        return smoothed_laplace(1.0, t, strength)


def tilted_laplace(rate: Numeric, precision: Array, shift: Array) -> tuple[Array, Array, Array]:
    """Return E t, Var t and E rate·|t| under exp(−rate·|t| + shift·t − precision·t²/2)."""
    # On either side of zero, √precision·|t| + cut is a standard normal truncated at `cut`.
    root = np.sqrt(precision)
    cut = np.stack([rate - shift, rate + shift]) / root
    mass = erfcx(np.maximum(cut, -30) / np.sqrt(2))
    share = mass / mass.sum(axis=0)
    hazard = np.sqrt(2 / np.pi) / mass
    size = (hazard - cut) / root
    within = np.clip(1 - hazard * (hazard - cut), 0, 1) / precision
    between = share[0] * share[1] * size.sum(axis=0) ** 2
    parts = share * size
    return parts[0] - parts[1], (share * within).sum(axis=0) + between, rate * parts.sum(axis=0)


def smoothed_laplace(rate: Numeric, t: Numeric, strength: Numeric) -> tuple[Numeric, Numeric]:
    """Return g(t) and log g′(t), where g′(t) = 1 − a·(1 − |t|/h)₊² and a = rate·strength."""
    # With this h, log g′ has a kink at zero that cancels the one in −rate·|g|. Every crossing of
    # a kink costs NUTS an error of first order in its step size.
    depth = rate * strength
    width = 2 * strength / (1 - depth) ** 2
    near = jnp.maximum(1 - jnp.abs(t) / width, 0.0)
    return t - jnp.sign(t) * depth * width / 3 * (1 - near**3), jnp.log(1 - depth * near**2)
