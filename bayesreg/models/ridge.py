"""Ridge regression: a Gaussian prior on each coefficient."""

from collections.abc import Callable

from numpyro import sample
from numpyro.distributions import Normal

from .._core.columns import Columns
from .._core.hyperparameters import FLAT, hyperparameter
from .._core.observation import ObservationModel
from .._core.random_effects import NO_RANDOM_EFFECTS, RandomEffects
from .._engine.mode.penalties.l2 import L2
from .._util.types import Numeric, Values
from ._scaled import Penalized, ScaleFamily


def ridge(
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
    """y_i ~ Normal(b + x_i·θ, σ_i²), with θ_j ~ Normal(0, s²) and p(b) ∝ 1."""
    noise = likelihood.parameters()  # σ: a number, or a draw from its prior
    s = hyperparameter("prior_scale", prior_scale)  # likewise
    s = s * noise["sigma"] if scale_by_sigma else s
    coef = sample("coef", columns.prior(Normal(0.0, s * columns.unit)))
    b = sample("intercept", FLAT) if intercept else 0.0  # never penalised
    mean = b + X @ coef + groups.effects(**rows)  # those of any (1 + x | g)
    likelihood.observe(mean, noise, y, **rows)  # a σ_i for each row weights the rows


class Ridge(Penalized):
    """θ_j ~ Normal(0, s²). The MAP minimises Σ ω_i r_i² + λ‖θ‖₂², with λ = σ²/s².

    Args:
        prior_scale: s as a number, one for each feature, a NumPyro distribution, or None for
            HalfCauchy(sd(y)/√p) on standardised columns.
        penalty: λ in place of s, as a number or one for each feature. σ is then fixed too: at
            `sigma`, or else at its estimate from the MAP's residuals.
        scale_by_sigma: Measure s in units of σ.
        family: "gaussian"; "binomial" for yes/no; or "poisson" or "negative_binomial" for counts.
        sigma: σ as a number, a NumPyro distribution, "jeffreys", "flat", or None for a half-t₃
            with the scale of y.
        dispersion: The negative binomial's α, where the variance is μ + α·μ², as a number, a
            NumPyro distribution, or None for an exponential prior of mean 2 on √α.
        noise: `NormalNoise(...)` or `StudentNoise(...)`.
        unpenalized: Columns or terms that get the bias's flat prior.
        priors: Columns or terms that get a `Normal` of their own, in the data's units.
        treatment: The column under study. It is unpenalised, and adjusted for its own fit to the
            other columns, so that shrinking those does not bias its effect.
        group_scale: The sds of the formula's group terms: a number, a NumPyro distribution, or a
            dict of those by term. By default each has a half-t₃ with the scale of y.
        intercept: Whether there is a bias b.
        standardize: Whether the prior applies to columns of unit sd. "auto" says yes under the
            default prior, and no when `prior_scale` or `penalty` is given.
    """

    @staticmethod
    def _kind() -> type[ScaleFamily]:
        return GaussianPrior


class GaussianPrior(ScaleFamily):
    name = regression = "ridge"
    formula = "Normal(0, {scale})"
    penalty_kind = L2

    def function(self) -> Callable[..., None]:
        return ridge

    def penalty(self, scale: Numeric, sigma: Numeric) -> L2:
        return L2((sigma / scale) ** 2)

    def matching(self, sigma: float, *weights: Numeric) -> Values:
        return {"prior_scale": sigma / weights[0] ** 0.5}
