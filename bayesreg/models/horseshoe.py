"""The regularised horseshoe of Piironen & Vehtari (2017): a Gaussian scale for each coefficient."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from numpyro import sample
from numpyro.distributions import Gamma, Normal, TransformedDistribution
from numpyro.distributions.transforms import PowerTransform

from .._core.columns import Columns
from .._core.hyperparameters import (
    FLAT,
    HalfStudentT,
    HyperparameterDisplay,
    Start,
    hyperparameter,
    is_learned,
)
from .._core.observation import ObservationModel
from .._core.prior import Prior, RoughEstimate
from .._core.random_effects import NO_RANDOM_EFFECTS, RandomEffects
from .._core.serialisation import describe
from .._util.types import Array, Numeric, Values
from ._resolve import Sizes
from ._scaled import Sparse


def horseshoe(
    X: Numeric,
    y: Numeric = None,
    *,
    prior_scale: Numeric,
    local_scale: Numeric,
    slab_scale: Numeric,
    columns: Columns,
    likelihood: ObservationModel,
    groups: RandomEffects = NO_RANDOM_EFFECTS,
    intercept: bool = True,
    **rows: Numeric,
) -> None:
    """y_i ~ Normal(b + x_i·θ, σ_i²), with θ_j ~ Normal(0, ((σ·τ·λ_j)⁻² + c⁻²)⁻¹) and p(b) ∝ 1."""
    noise = likelihood.parameters()  # σ is a number, or is drawn from its prior.
    tau = hyperparameter("prior_scale", prior_scale)  # The global scale shrinks them all.
    lam = hyperparameter("local_scale", local_scale)  # A local scale lets a few escape.
    c = hyperparameter("slab_scale", slab_scale)  # The slab limits those that escape.
    free = noise["sigma"] * tau * lam
    sd = free * (1 + (free / c) ** 2) ** -0.5
    coef = sample("coef", columns.prior(Normal(0.0, sd * columns.unit)))
    b = sample("intercept", FLAT) if intercept else 0.0  # The intercept is never penalised.
    mean = b + X @ coef + groups.effects(**rows)  # Random effects, if any, are added.
    likelihood.observe(mean, noise, y, **rows)


class Horseshoe(Sparse):
    """The regularised horseshoe, which shrinks most coefficients hard and a few hardly at all.

    It has no MAP.

    Args:
        expected_nonzero: A guess at how many coefficients matter. The default is half, up to 10.
        family: The distribution of y, such as "gaussian", "binomial", "poisson" or a `Hurdle`.
        sigma: The noise sd σ, as a number, a NumPyro distribution, "jeffreys" or "flat". The
            default is a half-t₃ prior with the scale of y.
        dispersion: The α of a family that has one, such as the negative binomial: a number, or a
            NumPyro distribution. By default √α has an exponential prior with mean 2.
        noise: The distribution of the errors: `NormalNoise`, `StudentNoise` or `AR1Noise`.
        unpenalized: The columns or terms that get a flat prior, as the intercept does.
        priors: A dict that gives columns or terms their own NumPyro `Normal`, in the data's units.
        treatment: The column under study. It is unpenalised, and adjusted so that shrinking the
            other columns does not bias its effect.
        group_scale: The sds of the random effects, as a number, a NumPyro distribution, or a dict
            of those by term. By default each has a half-t₃ prior with the scale of y.
        intercept: Whether there is an intercept b, which always has a flat prior.
        standardize: Whether the prior applies to columns of unit sd. "auto" means yes under the
            default prior, and no when a scale or a penalty is given.
    """

    _most_columns: ClassVar = 2_000

    @staticmethod
    def _kind() -> type[Prior]:
        return HorseshoePrior

    def _prior(self, columns: Columns, strengths: Values, sizes: Sizes) -> Prior:
        count = max(sizes.columns, 1)
        expected = self._expected(count, "columns")
        spread = sizes.positive_spread()
        priors = {  # τ₀ = p₀/(p − p₀)/√n lets about p₀ coefficients escape
            "prior_scale": HalfStudentT(1, expected / (count - expected) / sizes.weight**0.5),
            "local_scale": HalfStudentT(1, np.ones(len(columns.unit))),
            "slab_scale": spread if sizes.separable else slab_prior(2 * spread),
        }
        return HorseshoePrior(priors, columns, in_sigmas=True)


def slab_prior(size: float) -> TransformedDistribution:
    """Return the prior c² ~ InverseGamma(2, 2·size²), so Normal(0, c²) is a t₄ of scale `size`."""
    return TransformedDistribution(
        Gamma(2.0, 2 * size**2, validate_args=False), PowerTransform(-0.5)
    )


class HorseshoePrior(Prior):
    name = "horseshoe"
    regression = "regularised-horseshoe"
    in_words = "a regularised horseshoe prior (Piironen and Vehtari, 2017)"
    formula = "Normal(0, (({scale} · local_scale)⁻² + slab_scale⁻²)^−½)"
    scale_site = "prior_scale"
    no_mode = "The horseshoe has no MAP: its density is unbounded at zero."
    warmup, acceptance = 300, 0.9

    def function(self) -> Callable[..., None]:
        return horseshoe

    def start(self, rough: RoughEstimate) -> dict[str, Start]:
        """Start each coefficient with about the scale that the rough fit gave it."""
        sizes = np.abs(rough.coef / self.columns.unit) + 1e-3 * rough.scale
        slab = self.hyperparameters["slab_scale"]
        return {
            "prior_scale": Start(np.median(sizes) / rough.sigma),
            "local_scale": Start(sizes / np.median(sizes)),
            "slab_scale": Start(np.sqrt(slab.base_dist.rate / 2) if is_learned(slab) else slab),
        }

    def displays(self, names: Sequence[str]) -> dict[str, HyperparameterDisplay]:
        slab = self.hyperparameters["slab_scale"]
        rate = describe(slab.base_dist.rate) if is_learned(slab) else None
        text = rate and f"√InverseGamma(2, {rate})"
        words = f"an inverse-gamma prior on its square, with shape 2 and scale {rate}"
        labels = [names[j] for j in self.columns.shrunk]
        return {
            "local_scale": HyperparameterDisplay(
                None, "penalized_feature", labels, subject="each local scale"
            ),
            "slab_scale": HyperparameterDisplay(text, prior_in_words=words),
        }

    def widened(self, draws: Values, factor: float) -> Array:
        """Two half-Cauchy densities differ by at most `factor`, so the weights are well behaved."""
        relative = draws["prior_scale"] / self.hyperparameters["prior_scale"].scale
        return (1 + relative**2) / (1 + (relative / factor) ** 2)
