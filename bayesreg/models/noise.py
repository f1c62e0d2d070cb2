"""The noise: how far from the line a row may fall, and with what distribution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import numpyro.distributions as dist
from scipy import special

from .._core.hyper import checked
from .._util.errors import InputError
from .._util.types import Array, Numeric, Values
from .options import Options

__all__ = ["NormalNoise", "StudentNoise"]


def noise_scale(values: Values, row_scale: Numeric, Z: Numeric, xp: Any = np) -> Numeric:
    """The scale of row i: √((σ · row_scale_i · exp(z_i·γ))² + τ²), where row_scale_i = 1/√ω_i."""
    scale = values["sigma"] if row_scale is None else values["sigma"] * row_scale
    if "noise_coef" in values:
        scale = scale * xp.exp(Z @ values["noise_coef"].T)
    if "scatter" in values:
        scale = xp.sqrt(scale**2 + values["scatter"] ** 2)
    return scale


@dataclass(frozen=True)
class Law:
    """The standard normal as the law of t = (y − mean)/scale. Subclasses state other laws.

    `distribution` is for the NumPyro model; the other methods are the same law in NumPy.
    """

    formula: ClassVar[str] = "Normal({mean}, {scale})"
    gaussian: ClassVar[bool] = True

    def distribution(self, mean: Numeric, scale: Numeric, values: Values) -> dist.Distribution:
        return dist.Normal(mean, scale)

    def log_density(self, t: Array, values: Values) -> Array:
        return -0.5 * t**2 - 0.5 * np.log(2 * np.pi)

    def cdf(self, t: Array, values: Values) -> Array:
        return special.ndtr(t)

    def quantile(self, probability: Array, values: Values) -> Array:
        return special.ndtri(probability)

    def sample(self, random: np.random.Generator, shape: tuple[int, ...], values: Values) -> Array:
        return random.standard_normal(shape)

    def variance(self, values: Values) -> Numeric:
        return 1.0

    def weight(self, t: Array, values: Values) -> Array:
        """−(log p)′(t)/t: how much a row counts in the equations that the mode solves."""
        return np.ones_like(t)


class Student(Law):
    formula = "StudentT(ν, {mean}, {scale})"
    gaussian = False

    def distribution(self, mean: Numeric, scale: Numeric, values: Values) -> dist.Distribution:
        return dist.StudentT(values["nu"], mean, scale)

    def log_density(self, t: Array, values: Values) -> Array:
        nu = values["nu"]
        return -(nu + 1) / 2 * np.log1p(t**2 / nu) - np.log(nu) / 2 - special.betaln(0.5, nu / 2)

    def cdf(self, t: Array, values: Values) -> Array:
        return special.stdtr(values["nu"], t)

    def quantile(self, probability: Array, values: Values) -> Array:
        return special.stdtrit(values["nu"], probability)

    def sample(self, random: np.random.Generator, shape: tuple[int, ...], values: Values) -> Array:
        return random.standard_t(values["nu"], shape)

    def variance(self, values: Values) -> Numeric:
        with np.errstate(divide="ignore"):
            return values["nu"] / np.maximum(values["nu"] - 2, 0.0)

    def weight(self, t: Array, values: Values) -> Array:
        return (values["nu"] + 1) / (values["nu"] + t**2)


LAWS = {"Normal": Law(), "Student": Student()}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Noise(Options):
    scatter: Any = False
    terms: str | Sequence[str | int] | None = None

    _law: ClassVar[Law]

    def __post_init__(self) -> None:
        if not isinstance(self.scatter, bool):
            self._set("scatter", checked("scatter", self.scatter) or False)
        if self.terms is not None and not isinstance(self.terms, str):
            self._set("terms", self._names("terms", self.terms) or None)
        if self.scatter is not False and self.terms is not None:
            raise InputError(
                "scatter adds to known σ_i, and terms learns σ_i that are unknown: choose one."
            )

    @property
    def _plain(self) -> bool:
        """Whether the rows' precisions are known up to a common factor."""
        return self._law.gaussian and self.scatter is False and self.terms is None

    def _hyperparameters(self) -> Values:
        """Those of the law itself."""
        return {}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NormalNoise(Noise):
    """ε_i ~ Normal(0, σ²/ω_i), the default.

    Args:
        scatter: With `row_sigma`, the variance is σ_i² + τ². True learns τ; a number fixes it; a
            distribution is its prior.
        terms: A formula (`"~ x + g"`) or a list of columns z: learn log σ_i = log σ + z_i·γ.
    """

    _law = LAWS["Normal"]


@dataclass(frozen=True, eq=False, repr=False)
class StudentNoise(Noise):
    """ε_i ~ StudentT(ν, 0, σ/√ω_i), which discounts outliers.

    Args:
        nu: The degrees of freedom ν: a number, its prior, or None for ν − 2 ~ Gamma(2, 0.1).
        scatter: As for `NormalNoise`, on the Student-t's scale.
        terms: As for `NormalNoise`.
    """

    nu: Any = None

    _law = LAWS["Student"]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("nu", checked("nu", self.nu))

    def _hyperparameters(self) -> Values:
        if self.nu is not None:
            return {"nu": self.nu}
        # Above 2 the variance is finite, and so is every predictive sd.
        above_two = dist.transforms.AffineTransform(2.0, 1.0, domain=dist.constraints.positive)
        return {"nu": dist.TransformedDistribution(dist.Gamma(2.0, 0.1), above_two)}
