"""The options that describe the noise: its distribution, and how its sd varies between rows."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import numpyro.distributions as dist

from .._core.hyperparameters import HalfStudentT
from .._data.design import Design
from .._data.schema import Schema
from .._util.errors import InputError, listed
from .._util.types import Values
from ._observations.location_scale import (
    LocationScale,
    NormalErrors,
    StudentErrors,
    above_two,
)
from ._options import Options, checked_hyperparameter, is_number, names


class Noise(Options):
    scatter: Any = False
    terms: str | Sequence[str | int] | None = None

    _kind: ClassVar[type[LocationScale]]

    def __post_init__(self) -> None:
        if not isinstance(self.scatter, bool):
            none = is_number(self.scatter) and self.scatter == 0
            scatter = None if none else checked_hyperparameter("scatter", self.scatter)
            self._set("scatter", scatter or False)
        if self.terms is not None and not isinstance(self.terms, str):
            self._set("terms", names("terms", self.terms) or None)
        if self.scatter is not False and self.terms is not None:
            raise InputError(
                "scatter adds to known σ_i, and terms learns σ_i that are unknown: choose one."
            )

    @property
    def _plain(self) -> bool:
        """Whether the rows' precisions are known up to a common factor."""
        return not self._kind.robust and self.scatter is False and self.terms is None

    def _check(self, sigma: Any, schema: Schema, rows: Design | None) -> None:
        known = schema.known_noise
        if known == "row_cov":
            self._check_correlated(sigma)
        if known and sigma is not None:
            raise InputError(
                "row_sigma gives every row's standard deviation, so sigma has no meaning. To learn "
                "a common factor pass weights=1/row_sigma**2; for extra scatter, "
                "NormalNoise(scatter=True)."
            )
        if self.scatter is not False and not known:
            raise InputError(
                "scatter adds τ² to known variances, so it needs row_sigma or row_cov: without "
                "those, τ cannot be distinguished from σ."
            )
        if self.terms is not None and known:
            raise InputError(
                "terms learns each row's σ_i, and row_sigma says that they are known. Drop one, or "
                "pass weights=1/row_sigma**2 to learn a departure from them."
            )
        if rows is None and not self._plain:
            raise InputError(
                f"{self!r} needs every row, and a Compressed keeps none. Fit the table itself."
            )

    def _check_correlated(self, sigma: Any) -> None:
        if sigma is not None:
            raise InputError(
                "row_cov gives every row's variance, so sigma has no meaning. For extra scatter, "
                "use NormalNoise(scatter=True)."
            )
        if self._kind.robust or self.terms is not None:
            raise InputError(
                "row_cov is the covariance of Gaussian errors, so it cannot be combined with "
                f"{self!r}. Use NormalNoise, with or without scatter."
            )

    def _hyperparameters(self, sigma: Any, rows: Design | None, y_spread: float) -> Values:
        values = {"sigma": sigma} | self._shape()
        if self.scatter is not False:
            values["scatter"] = HalfStudentT(3, y_spread) if self.scatter is True else self.scatter
        if rows is not None and self.terms is not None:
            # One sd of a term multiplies the noise by e at one prior sd.
            values["noise_coef"] = dist.Normal(0.0, 1 / _spreads(rows), validate_args=False)
        return values

    def _shape(self) -> Values:
        """Return the hyperparameters of the standard distribution."""
        return {}


class NormalNoise(Noise):
    """Gaussian errors, ε_i ~ Normal(0, σ²/ω_i), which are the default.

    Args:
        scatter: Whether to add a variance τ² to each row's known variance from `row_sigma` or
            `row_cov`. True learns τ, a number fixes it, and a distribution is its prior.
        terms: The predictors z of a heteroscedastic noise, log σ_i = log σ + z_i·γ, as a formula
            such as "~ x + g" or a list of columns.
    """

    _kind = NormalErrors


class StudentNoise(Noise, kw_only=False):
    """Student-t errors, ε_i ~ StudentT(ν, 0, σ/√ω_i), for regression that is robust to outliers.

    Args:
        nu: The degrees of freedom ν, as a number or a prior. The default is ν − 2 ~ Gamma(2, 0.1).
        scatter: Whether to add a variance τ² to each row's known variance from `row_sigma` or
            `row_cov`. True learns τ, a number fixes it, and a distribution is its prior.
        terms: The predictors z of a heteroscedastic noise, log σ_i = log σ + z_i·γ, as a formula
            such as "~ x + g" or a list of columns.
    """

    nu: Any = None

    _kind = StudentErrors

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("nu", checked_hyperparameter("nu", self.nu))

    def _shape(self) -> Values:
        return {"nu": above_two() if self.nu is None else self.nu}


NOISES = {noise._kind.name: noise for noise in (NormalNoise, StudentNoise)}


def _spreads(rows: Design) -> Any:
    """Return the sd of each noise term."""
    terms = np.array(rows.schema.noise.names)
    if not len(terms):
        raise InputError("The noise terms have no column that varies. Name one, or drop terms.")
    extent = np.ptp(rows.Z, axis=0)
    if (wrong := (extent < 1e-50) | (extent > 1e50)).any():
        raise InputError(
            f"The noise term {listed(terms[wrong])} is constant, which only repeats σ, or it is "
            "too large or too small to use. Remove or rescale it."
        )
    centred = rows.Z - np.average(rows.Z, axis=0, weights=rows.counts)
    return np.sqrt(np.average(centred**2, axis=0, weights=rows.counts))
