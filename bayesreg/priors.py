"""Priors on the coefficients. Each is a family with one scale s_j for each coefficient.

These classes are internal: users choose a prior by choosing `Ridge`, `Lasso` and so on.
"""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions.transforms import PowerTransform
from scipy.special import erfcx

from ._core.hyper import HalfStudentT
from ._util.types import Array, Numeric, Values

__all__: list[str] = []


@dataclass(frozen=True)
class Prior:
    regression: ClassVar[str]  # as in "Bayesian … regression"
    formula: ClassVar[str]

    power: ClassVar[int | None] = None
    """The MAP's penalty is λ·Σ|θ_j|^power. None where there is no MAP."""

    gaussian: ClassVar[bool] = True
    """Whether θ is Gaussian given the hyperparameters, so that it can be integrated out."""

    local: ClassVar[bool] = False
    """Whether `scales` changes the coefficients' scales one by one."""

    def distribution(self, scale: Numeric) -> dist.Distribution:
        return dist.Normal(0.0, scale)

    def hyperpriors(self, count: int, y_spread: float) -> dict[str, dist.Distribution]:
        """Any hyperparameters besides s, for `count` coefficients of standardised columns."""
        return {}

    def scales(self, scale: Numeric, values: Values) -> Numeric:
        """The scale of each penalised coefficient, given the common scale s."""
        return scale

    def penalty(self, scale: Numeric, sigma: Numeric) -> Numeric:
        """The λ for which −2σ²·log p(θ) is the penalty."""
        raise NotImplementedError

    def scale_for(self, penalty: Numeric, sigma: Numeric) -> Numeric:
        """The inverse of `penalty`, which falls as s^power."""
        assert self.power is not None
        return (self.penalty(1.0, sigma) / penalty) ** (1 / self.power)

    def tilted(self, precision: Array, shift: Array) -> tuple[Array, Array, Array]:
        """E t, Var t and E|t| under p(t)·exp(shift·t − precision·t²/2), with s = 1.

        Needed only where the prior is not Gaussian, to find the Gaussian that stands in for it.
        """
        raise NotImplementedError

    def smooth(self, t: Numeric, strength: Numeric) -> tuple[Numeric, Numeric]:
        """A change of variable θ/s = g(t) under which the prior has no kink, and log g′(t)."""
        return t, 0.0


class Gaussian(Prior):
    """θ_j ~ Normal(0, s²), whose MAP is ridge regression with λ = σ²/s²."""

    regression = "ridge"
    formula = "Normal(0, {scale})"
    power = 2

    def penalty(self, scale: Numeric, sigma: Numeric) -> Numeric:
        return (sigma / scale) ** 2


class Flat(Gaussian):
    """p(θ) ∝ 1, the limit of a Gaussian as s → ∞: no coefficient is penalised."""

    regression = "linear"
    formula = "flat"

    def distribution(self, scale: Numeric) -> dist.Distribution:
        return dist.ImproperUniform(dist.constraints.real, np.shape(scale), ())


class Laplace(Prior):
    """p(θ_j) ∝ exp(−|θ_j|/s), whose MAP is the lasso with λ = 2σ²/s."""

    regression = "lasso"
    formula = "Laplace(0, {scale})"
    power = 1
    gaussian = False

    def distribution(self, scale: Numeric) -> dist.Distribution:
        return dist.Laplace(0.0, scale)

    def penalty(self, scale: Numeric, sigma: Numeric) -> Numeric:
        return 2 * sigma**2 / scale

    def tilted(self, precision: Array, shift: Array) -> tuple[Array, Array, Array]:
        # On either side of zero, √precision·|t| + cut is a standard normal truncated at `cut`.
        root = np.sqrt(precision)
        cut = np.stack([1 - shift, 1 + shift]) / root
        mass = erfcx(np.maximum(cut, -30) / np.sqrt(2))
        share = mass / mass.sum(axis=0)
        hazard = np.sqrt(2 / np.pi) / mass
        size = (hazard - cut) / root
        within = np.clip(1 - hazard * (hazard - cut), 0, 1) / precision
        between = share[0] * share[1] * size.sum(axis=0) ** 2
        signed = share * size
        return signed[0] - signed[1], (share * within).sum(axis=0) + between, signed.sum(axis=0)

    def smooth(self, t: Numeric, strength: Numeric) -> tuple[Numeric, Numeric]:
        # g′(t) = 1 − a·(1 − |t|/h)₊². With this h, log g′ has a kink at zero that cancels the one
        # in −|g|. Every crossing of a kink costs NUTS an error of first order in its step size.
        width = 2 * strength / (1 - strength) ** 2
        near = jnp.maximum(1 - jnp.abs(t) / width, 0.0)
        moved = t - jnp.sign(t) * strength * width / 3 * (1 - near**3)
        return moved, jnp.log(1 - strength * near**2)


class Horseshoe(Prior):
    """The regularised horseshoe of Piironen & Vehtari (2017).

    θ_j ~ Normal(0, (1/(s·λ_j)² + 1/c²)⁻¹) with λ_j ~ HalfCauchy(1). A coefficient that escapes
    the shrinkage meets the slab, a Student-t with 4 degrees of freedom and scale 2·sd(y).
    """

    regression = "regularised-horseshoe"
    formula = "Normal(0, (({scale} · local_scale)⁻² + slab_scale⁻²)^−½)"
    local = True

    def hyperpriors(self, count: int, y_spread: float) -> dict[str, dist.Distribution]:
        slab_precision = dist.Gamma(2.0, 2 * (2 * y_spread) ** 2, validate_args=False)
        return {
            "local_scale": HalfStudentT(1, np.ones(count)),
            "slab_scale": dist.TransformedDistribution(slab_precision, PowerTransform(-0.5)),
        }

    def scales(self, scale: Numeric, values: Values) -> Numeric:
        free = scale * values["local_scale"]
        return free * (1 + (free / values["slab_scale"]) ** 2) ** -0.5


PRIORS = {type(prior).__name__: prior for prior in (Flat(), Gaussian(), Laplace(), Horseshoe())}
