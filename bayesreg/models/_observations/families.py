"""What the families share: a σ of 1, and for some a `dispersion`."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from ..._core.family import Family
from ..._core.hyperparameters import HyperparameterDisplay, Start, bounds
from ..._core.observation import ObservationModel
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._engine.initialise.hyperpriors import log_scale_prior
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

    def remedy(self) -> str:
        return (
            "If you gave dispersion, leave it out to learn it. Otherwise look for outliers, and "
            "for a predictor or a random effect that is missing."
        )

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
