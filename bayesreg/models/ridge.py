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
    noise = likelihood.parameters()  # σ is a number, or is drawn from its prior.
    s = hyperparameter("prior_scale", prior_scale)  # So is s.
    s = s * noise["sigma"] if scale_by_sigma else s
    coef = sample("coef", columns.prior(Normal(0.0, s * columns.unit)))
    b = sample("intercept", FLAT) if intercept else 0.0  # The intercept is never penalised.
    mean = b + X @ coef + groups.effects(**rows)  # Random effects, if any, are added.
    likelihood.observe(mean, noise, y, **rows)  # A σ_i for each row weights the rows.


class Ridge(Penalized):
    """Ridge regression, with θ_j ~ Normal(0, s²).

    The MAP minimises Σ ω_i r_i² + λ‖θ‖₂², with λ = σ²/s².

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
            are penalised. Their prior is then half-Normal.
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
        return GaussianPrior


class GaussianPrior(ScaleFamily):
    name = regression = "ridge"
    in_words = "a Gaussian prior centred on zero"
    formula = "Normal(0, {scale})"
    penalty_kind = L2

    def function(self) -> Callable[..., None]:
        return ridge

    def penalty(self, scale: Numeric, sigma: Numeric) -> L2:
        return L2((sigma / scale) ** 2)

    def matching(self, sigma: float, *weights: Numeric) -> Values:
        return {"prior_scale": sigma / weights[0] ** 0.5}
