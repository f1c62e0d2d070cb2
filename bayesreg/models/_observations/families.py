"""What the families share: a σ of 1, and for some a `dispersion`."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import numpy as np
from scipy import special

from ..._core.family import Family
from ..._core.hyperparameters import HalfStudentT, HyperparameterDisplay, Start, bounds
from ..._core.observation import ObservationModel
from ..._core.problem import Problem
from ..._core.refusals import NoNoiseError, check_learnable
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._engine.initialise.hyperpriors import log_scale_prior
from ..._util.errors import InputError
from ..._util.types import Array, Numeric, Values
from .location_scale import NormalErrors


def capped_exp(eta: Numeric) -> Numeric:
    """Invert the log link. The cap keeps the square of a mean finite, far out in a line search."""
    return np.exp(np.minimum(eta, 300.0))


class StandardFamily(Family):
    sigma_site = "sigma"
    formula: ClassVar[str]

    @classmethod
    def of(cls, dispersion: Any) -> Self:
        """Return the family with this value or prior for its dispersion, if it has one."""
        return cls({"sigma": 1.0})

    def plain(self, values: Values) -> ObservationModel:
        return NormalErrors({"sigma": 1.0})

    def displays(self, schema: Schema) -> dict[str, HyperparameterDisplay]:
        return {"sigma": HyperparameterDisplay(hidden=True)}

    def statement(self, mean: str, schema: Schema) -> str:
        trials = "trials_i" if "trials" in schema.row_arguments else 1
        return self.formula.format(eta=mean, m=trials)


class DispersedFamily(StandardFamily):
    """A family whose variance rises with a `dispersion` α, which is learned unless it is given."""

    @classmethod
    def of(cls, dispersion: Any) -> Self:
        return cls({"sigma": 1.0, "dispersion": dispersion})

    @abstractmethod
    def rough_dispersion(self, rows: Rows) -> float:
        """Return an α from which to start, before any predictor is fitted."""

    def guess(self, sigma: float, rows: Rows) -> Values:
        return self.hyperparameters | (
            {} if self.known else {"dispersion": self.rough_dispersion(rows)}
        )

    def estimated(self, eta: Array, shares: Array, values: Values, rows: Rows) -> dict[str, Start]:
        from scipy.optimize import minimize_scalar

        prior = self.hyperparameters["dispersion"]

        def cost(log_alpha: float) -> float:
            fit = shares @ self.kernel(eta, {"dispersion": np.exp(log_alpha)}, rows) @ rows.counts
            return float(-log_scale_prior(prior, np.exp(log_alpha)) - log_alpha - fit)

        limits = np.log(np.clip(bounds(prior), 1e-13, 1e6))
        best = minimize_scalar(cost, bounds=limits, options={"xatol": 1e-3})
        curvature = (cost(best.x + 0.1) + cost(best.x - 0.1) - 2 * best.fun) / 0.01
        return {
            "sigma": Start(1.0),
            "dispersion": Start(np.exp(best.x), max(curvature, 1.0) ** -0.5),
        }


class ContinuousFamily(DispersedFamily):
    """A family with a density, whose dispersion is the size of its noise."""

    @abstractmethod
    def matching_dispersion(self, squares: Array, mean: Array, counts: Array) -> Numeric:
        """Return the α under which rows with these means have these mean squares about them."""

    def rough_dispersion(self, rows: Rows) -> float:
        level = np.average(self.start(rows) - rows.offset, 0, rows.counts)
        mean = self.kind.inside(self.inverse_link(level + rows.offset))
        alpha = self.matching_dispersion((rows.y - mean) ** 2, mean, rows.counts)
        return float(np.clip(alpha, 1e-6, 2.0))

    def widened(self, values: Values, eta: Array, projected: Array, rows: Rows) -> Values:
        """Return the dispersion that preserves y's mean square about the projection."""
        mean, fitted = self.inverse_link(eta), self.kind.inside(self.inverse_link(projected))
        squares = self.variance(eta, values, rows) + (mean - fitted) ** 2
        alpha = self.matching_dispersion(squares, fitted, rows.counts.ravel())
        return {"dispersion": np.maximum(alpha, values["dispersion"])}

    def check(self, problem: Problem) -> None:
        """Refuse to learn α from rows that the model fits exactly, where it piles up at zero."""
        if self.known:
            return
        rows = problem.training
        linear = problem.reweighted(1.0, self.start(rows) - rows.offset)
        noise = NormalErrors({"sigma": HalfStudentT(3, 1.0)})
        try:
            check_learnable(replace(linear, joint=replace(problem.joint, likelihood=noise)))
        except InputError:
            raise NoNoiseError(
                f"The model fits {rows.schema.response!r} exactly, so there is no noise from which "
                "to learn the dispersion. Give dispersion as a number, add rows, or look for a "
                "column or a grouping that repeats the response."
            ) from None


def stirling_error(x: Numeric, xp: Any) -> Numeric:
    """Return log Γ(x) less Stirling's (x − ½)·log x − x + ½·log 2π, by a series for large x."""
    gammaln, large = special.gammaln if xp is np else jax.scipy.special.gammaln, xp.maximum(x, 100)
    exact = gammaln(x) - (x - 0.5) * xp.log(x) + x - np.log(2 * np.pi) / 2
    return xp.where(x > 100, (1 / 12 - 1 / (360 * large**2)) / large, exact)
