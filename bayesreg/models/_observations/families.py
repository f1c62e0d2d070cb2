"""The binomial, Poisson and negative-binomial families."""

from typing import Any, ClassVar, Self

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ..._core.family import Family
from ..._core.hyperparameters import HyperparameterDisplay, Start, bounds
from ..._core.kinds import Binary, Count
from ..._core.observation import ObservationModel
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._engine.initialise.hyperpriors import log_scale_prior
from ..._util.audience import flag
from ..._util.types import Array, Numeric, Values
from .location_scale import NormalErrors

_MOST_ETA = 300.0  # keeps the square of a mean finite, far out in a line search
_MOST_DRAWN = 1e18  # the greatest mean from which NumPy draws a count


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


class Binomial(StandardFamily):
    """The number of successes in m trials, each with the probability 1/(1 + exp(−η))."""

    name, regression, kind = "binomial", "logistic", Binary()
    columns, divisible = ("trials",), True
    unbounded_rows = "has the same outcome"
    formula = "Binomial({m}, logistic({eta}))"
    link, inverse_link = staticmethod(special.logit), staticmethod(special.expit)  # type: ignore[assignment]

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        m = rows.trials
        return dist.BinomialLogits(eta, m if np.ndim(m) == 0 else m.astype(int))

    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        return rows.trials * special.expit(eta) * special.expit(-eta)

    def latent_variance(self, eta: Array, values: Values, rows: Rows) -> Numeric:
        return np.pi**2 / 3

    def start(self, rows: Rows) -> Array:
        return self.link((rows.y + 0.5) / (rows.trials + 1))

    def remedy(self) -> str:
        return "Number the rows in a column, and add the random effect (1 | row) to the formula."

    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        """Return y·η − m·log(1 + exp(η)), in a form that stays accurate for extreme η."""
        y, m = rows.y, rows.trials
        return (y - m * (eta >= 0)) * eta - m * xp.log1p(xp.exp(-xp.abs(eta)))

    def constant(self, rows: Rows) -> Numeric:
        return -np.log1p(rows.trials) - special.betaln(rows.y + 1, rows.trials - rows.y + 1)

    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        p, q = special.expit(eta), special.expit(-eta)  # 1 − p would lose a small q.
        return rows.y * q - (rows.trials - rows.y) * p, rows.trials * p * q

    def cdf(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        y, m, q = rows.y, rows.trials, special.expit(-eta)
        return np.where(y < m, special.betainc(m - y, y + 1, q) if np.ndim(m) else q, 1.0)

    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        return 1.0 * random.binomial(np.asarray(rows.trials, int), special.expit(eta))


class Poisson(StandardFamily):
    """A count with the mean μ = exp(η), and the variance μ."""

    name, regression, kind = "poisson", "Poisson", Count()
    largest_steps, divisible = (-4.0, 2.0), True
    unbounded_rows = "is zero"
    formula = "Poisson(exp({eta}))"
    link = staticmethod(np.log)  # type: ignore[assignment]

    @staticmethod
    def inverse_link(eta: Numeric) -> Numeric:
        return np.exp(np.minimum(eta, _MOST_ETA))

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        return dist.Poisson(jax.numpy.exp(eta))

    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        return self.inverse_link(eta)

    def latent_variance(self, eta: Array, values: Values, rows: Rows) -> Numeric:
        """Use the log-normal approximation of Nakagawa, Johnson and Schielzeth (2017)."""
        mean = np.average(self.inverse_link(eta), axis=0, weights=rows.counts.ravel())
        return np.log1p(1 / mean + values.get("dispersion", 0.0))

    def start(self, rows: Rows) -> Array:
        return self.link((rows.y + 0.5) / rows.trials)

    def remedy(self) -> str:
        return f"Use family='negative_binomial'{flag('--family negative_binomial')}."

    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        return rows.y * eta - (self.inverse_link(eta) if xp is np else xp.exp(eta))

    def constant(self, rows: Rows) -> Numeric:
        return -special.gammaln(rows.y + 1)

    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        mean = self.inverse_link(eta)
        return rows.y - mean, mean

    def cdf(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        return special.pdtr(rows.y, self.inverse_link(eta))

    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        return np.asarray(random.poisson(np.minimum(self.inverse_link(eta), _MOST_DRAWN)), float)


class NegativeBinomial(Poisson):
    """A count with the mean μ = exp(η), and the variance μ + α·μ². α is the `dispersion`."""

    name, regression, divisible = "negative_binomial", "negative-binomial", False
    formula = "NegativeBinomial(mean μ = exp({eta}), variance μ + dispersion·μ²)"

    @classmethod
    def of(cls, dispersion: Any) -> Self:
        return cls({"sigma": 1.0, "dispersion": dispersion})

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        alpha = values["dispersion"]
        return dist.NegativeBinomialLogits(1 / alpha, eta + jax.numpy.log(alpha))

    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        mean = self.inverse_link(eta)
        return mean + values["dispersion"] * mean**2

    def remedy(self) -> str:
        return (
            "If you gave dispersion, leave it out to learn it. Otherwise look for outliers, and "
            "for a predictor or a random effect that is missing."
        )

    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        y, r = rows.y, 1 / values["dispersion"]
        odds = eta - xp.log(r)
        softplus = xp.where(odds >= 0, odds, 0.0) + xp.log1p(xp.exp(-xp.abs(odds)))
        return _log_rising_factorial(y, r, xp) + y * eta - (y + r) * softplus

    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        mean, alpha = self.inverse_link(eta), values["dispersion"]
        share = 1 / (1 + alpha * mean)
        return (rows.y - mean) * share, mean * share * (1 + alpha * rows.y) * share

    def cdf(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        alpha = values["dispersion"]
        return special.betainc(1 / alpha, rows.y + 1, 1 / (1 + alpha * self.inverse_link(eta)))

    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        alpha = values["dispersion"]
        rate = self.inverse_link(eta) * random.gamma(1 / alpha, alpha, eta.shape)
        return 1.0 * random.poisson(np.minimum(rate, _MOST_DRAWN))

    def widened(self, values: Values, eta: Array, projected: Array, rows: Rows) -> Values:
        """Return the dispersion that preserves y's weighted mean square about the projection."""
        mean, fitted = self.inverse_link(eta), self.inverse_link(projected)
        weights = rows.counts / (1 + values["dispersion"] * fitted) ** 2
        squares = self.variance(eta, values, rows) + (mean - fitted) ** 2 - fitted
        alpha = np.sum(weights * squares, axis=0) / np.sum(weights * fitted**2, axis=0)
        return {"dispersion": np.maximum(alpha, values["dispersion"])}

    def guess(self, sigma: float, rows: Rows) -> Values:
        return self.hyperparameters | ({} if self.known else {"dispersion": 0.5})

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


def _log_rising_factorial(y: Numeric, r: Numeric, xp: Any) -> Numeric:
    """Return log Γ(y + r) − log Γ(r) − y·log r, by Stirling's series where those terms cancel."""
    gammaln = special.gammaln if xp is np else jax.scipy.special.gammaln
    series = (y + r - 0.5) * xp.log1p(y / r) - y - y / (12 * r * (y + r))
    return xp.where(r > 1e3, series, gammaln(y + r) - gammaln(r) - y * xp.log(r))


FAMILIES: dict[str, type[StandardFamily]] = {
    family.name: family for family in (Binomial, Poisson, NegativeBinomial)
}
