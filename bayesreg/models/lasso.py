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
    noise = likelihood.parameters()  # σ: a number, or a draw from its prior
    s = hyperparameter("prior_scale", prior_scale)  # likewise
    s = s * noise["sigma"] if scale_by_sigma else s
    coef = sample("coef", columns.prior(Laplace(0.0, s * columns.unit)))
    b = sample("intercept", FLAT) if intercept else 0.0  # never penalised
    mean = b + X @ coef + groups.effects(**rows)  # those of any (1 + x | g)
    likelihood.observe(mean, noise, y, **rows)  # a σ_i for each row weights the rows


class Lasso(Penalized):
    """θ_j ~ Laplace(0, s). The MAP minimises Σ ω_i r_i² + λ‖θ‖₁, with λ = 2σ²/s.

    The MAP has exact zeros; the posterior has none. The arguments are those of `Ridge`.
    """

    @staticmethod
    def _kind() -> type[ScaleFamily]:
        return LaplacePrior


class LaplacePrior(ScaleFamily, NonSmoothPrior):
    name = regression = "lasso"
    formula = "Laplace(0, {scale})"
    penalty_kind = L1

    def function(self) -> Callable[..., None]:
        return lasso

    def penalty(self, scale: Numeric, sigma: Numeric) -> L1:
        return L1(2 * sigma**2 / scale)

    def matching(self, sigma: float, *weights: Numeric) -> Values:
        return {"prior_scale": 2 * sigma**2 / weights[0]}

    def tilted(self, precision: Array, shift: Array) -> tuple[Array, Array, Array]:
        return tilted_laplace(1.0, precision, shift)

    def smooth(self, t: Numeric, strength: Numeric) -> tuple[Numeric, Numeric]:
        return smoothed_laplace(1.0, t, strength)


def tilted_laplace(rate: Numeric, precision: Array, shift: Array) -> tuple[Array, Array, Array]:
    """E t, Var t and E rate·|t|, under exp(−rate·|t| + shift·t − precision·t²/2)."""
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
    """g(t) and log g′(t), where g′(t) = 1 − a·(1 − |t|/h)₊² and a = rate·strength."""
    # With this h, log g′ has a kink at zero that cancels the one in −rate·|g|. Every crossing of
    # a kink costs NUTS an error of first order in its step size.
    depth = rate * strength
    width = 2 * strength / (1 - depth) ** 2
    near = jnp.maximum(1 - jnp.abs(t) / width, 0.0)
    return t - jnp.sign(t) * depth * width / 3 * (1 - near**3), jnp.log(1 - depth * near**2)
