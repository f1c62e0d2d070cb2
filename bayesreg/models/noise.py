"""The options that describe the noise: its distribution, and how its sd varies between rows."""

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np
import numpyro.distributions as dist

from .._core.hyperparameters import HalfStudentT, bounds, is_learned
from .._core.serialisation import describe
from .._core.support import with_true_support
from .._data.design import Design
from .._data.schema import Schema
from .._data.timeline import TimeColumns, neighbours
from .._util.errors import InputError, listed
from .._util.types import Values
from ._observations.autoregressive import AutoregressiveErrors
from ._observations.location_scale import (
    LocationScale,
    NormalErrors,
    StudentErrors,
    above_two,
)
from ._options import Options, checked_hyperparameter, is_number, names


class Noise(Options):
    """What a model asks of the options that describe its errors."""

    _kind: ClassVar[type[LocationScale]]

    @property
    def _plain(self) -> bool:
        """Whether the errors are independent, with precisions that are known up to one factor."""
        return False

    @property
    def _reading(self) -> dict[str, Any]:
        """The keywords with which `design` reads the columns that these options name."""
        raise NotImplementedError

    def _check_arguments(self, arguments: Collection[str]) -> None:
        """Refuse arguments for the rows that cannot be combined with this noise."""

    def _check(self, sigma: Any, schema: Schema, rows: Design | None) -> None:
        if rows is None and not self._plain:
            raise InputError(
                f"{self!r} needs every row, and a Compressed keeps none. Fit the table itself."
            )

    def _hyperparameters(self, sigma: Any, rows: Design | None, y_spread: float) -> Values:
        raise NotImplementedError


class IndependentNoise(Noise):
    scatter: Any = False
    terms: str | Sequence[str | int] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.scatter, bool):
            none = is_number(self.scatter) and self.scatter == 0
            scatter = None if none else checked_hyperparameter("scatter", self.scatter)
            self._set("scatter", scatter or False)
        self._set("terms", _checked_terms(self.terms))
        if self.scatter is not False and self.terms is not None:
            raise InputError(
                "scatter adds to known σ_i, and terms learns σ_i that are unknown: choose one."
            )

    @property
    def _plain(self) -> bool:
        return not self._kind.robust and self.scatter is False and self.terms is None

    @property
    def _reading(self) -> dict[str, Any]:
        return {"noise_terms": self.terms}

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
        super()._check(sigma, schema, rows)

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
        return values if rows is None or self.terms is None else values | _prior_of_terms(rows)

    def _shape(self) -> Values:
        """Return the hyperparameters of the standard distribution."""
        return {}


class NormalNoise(IndependentNoise):
    """Gaussian errors, ε_i ~ Normal(0, σ²/ω_i), which are the default.

    Args:
        scatter: Whether to add a variance τ² to each row's known variance from `row_sigma` or
            `row_cov`. True learns τ, a number fixes it, and a distribution is its prior.
        terms: The predictors z of a heteroscedastic noise, log σ_i = log σ + z_i·γ, as a formula
            such as "~ x + g" or a list of columns.
    """

    _kind = NormalErrors


class StudentNoise(IndependentNoise, kw_only=False):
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


class AR1Noise(Noise, kw_only=False):
    """Autocorrelated Gaussian errors, with the correlation ρ^|t − t′| and the marginal sd σ.

    Args:
        time: The column of times, which are whole numbers, periods, durations or dates. Rows may
            be unsorted, and steps may be missing. The default is the order of the rows.
        series: The column that separates independent series. By default there is one series.
        rho: The correlation ρ at a distance of one step, as a number or a NumPyro distribution. The
            default is uniform on (−1, 1), or on (0, 1) if nearly every gap is even.
        terms: The predictors z of a heteroscedastic noise, log σ_i = log σ + z_i·γ, as a formula
            such as "~ x + g" or a list of columns. A forecast then needs their columns too.
    """

    time: str | None = None
    series: str | None = None
    rho: Any = None
    terms: str | Sequence[str | int] | None = None

    _kind = AutoregressiveErrors

    def __post_init__(self) -> None:
        for option in ("time", "series"):
            if not isinstance(getattr(self, option), str | None):
                raise InputError(f"{option} must name a column. Its values belong in the table.")
        if self.time is not None and self.time == self.series:
            raise InputError("time and series must be different columns.")
        self._set("terms", _checked_terms(self.terms))
        if is_learned(self.rho) and self.rho.shape() == ():
            self._set("rho", with_true_support(self.rho))
        rho = self.rho
        if is_number(rho) and -1 < rho < 1:
            self._set("rho", float(rho))
        elif rho is not None and not (
            is_learned(rho)
            and rho.shape() == ()
            and not rho.is_discrete
            and max(map(abs, bounds(rho))) <= 1
        ):
            raise InputError(
                "rho must be a number strictly between −1 and 1, or a NumPyro distribution on that "
                f"range such as Uniform(0, 1), not {describe(rho)}."
            )

    @property
    def _reading(self) -> dict[str, Any]:
        return {"time_columns": TimeColumns(self.time, self.series), "noise_terms": self.terms}

    def _check_arguments(self, arguments: Collection[str]) -> None:
        for name in (name for name in arguments if name != "offset"):
            raise InputError(
                f"AR1Noise cannot be combined with {name}. Leave one out. Its terms let the sd "
                "differ between rows, and under any other noise a smooth of time, as in s(t), can "
                "take up slow changes."
            )

    def _hyperparameters(self, sigma: Any, rows: Design | None, y_spread: float) -> Values:
        assert rows is not None
        gap = neighbours(dict(rows.columns))[1]
        if not gap.any():
            raise InputError(
                "No series has two rows, so no errors are correlated. Check series, or use "
                "NormalNoise."
            )
        # Only short gaps of an odd length tell ρ from −ρ. With few of them, ρ would have two modes.
        gap = gap[gap > 0]
        signed = np.sum((gap % 2 == 1) & (gap <= np.median(gap))) >= min(10, len(gap) / 4)
        default = dist.Uniform(-1.0 if signed else 0.0, 1.0, validate_args=False)
        values = {"sigma": sigma, "rho": default if self.rho is None else self.rho}
        return values if self.terms is None else values | _prior_of_terms(rows)


NOISES = {noise._kind.name: noise for noise in (NormalNoise, StudentNoise, AR1Noise)}


def _checked_terms(terms: Any) -> Any:
    return terms if terms is None or isinstance(terms, str) else names("terms", terms) or None


def _prior_of_terms(rows: Design) -> Values:
    """Return the prior of γ. At one prior sd, one sd of a term multiplies the noise by e."""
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
    sds = np.sqrt(np.average(centred**2, axis=0, weights=rows.counts))
    return {"noise_coef": dist.Normal(0.0, 1 / sds, validate_args=False)}
