"""The negative-binomial family, for counts that vary more than a Poisson allows."""

from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ..._data.rows import Rows
from ..._util.types import Array, Numeric, Values
from .families import DispersedFamily
from .poisson import MOST_DRAWN, Poisson


class NegativeBinomial(DispersedFamily, Poisson):
    """A count with the mean μ = exp(η), and the variance μ + α·μ². α is the `dispersion`."""

    name, regression, divisible = "negative_binomial", "negative-binomial", False
    formula = "NegativeBinomial(mean μ = exp({eta}), variance μ + dispersion·μ²)"

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        alpha = values["dispersion"]
        return dist.NegativeBinomialLogits(1 / alpha, eta + jax.numpy.log(alpha))

    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        mean = self.inverse_link(eta)
        return mean + values["dispersion"] * mean**2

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
        return 1.0 * random.poisson(np.minimum(rate, MOST_DRAWN))

    def widened(self, values: Values, eta: Array, projected: Array, rows: Rows) -> Values:
        """Return the dispersion that preserves y's weighted mean square about the projection."""
        mean, fitted = self.inverse_link(eta), self.inverse_link(projected)
        weights = rows.counts / (1 + values["dispersion"] * fitted) ** 2
        squares = self.variance(eta, values, rows) + (mean - fitted) ** 2 - fitted
        alpha = np.sum(weights * squares, axis=0) / np.sum(weights * fitted**2, axis=0)
        return {"dispersion": np.maximum(alpha, values["dispersion"])}

    def rough_dispersion(self, rows: Rows) -> float:
        return 0.5


def _log_rising_factorial(y: Numeric, r: Numeric, xp: Any) -> Numeric:
    """Return log Γ(y + r) − log Γ(r) − y·log r, by Stirling's series where those terms cancel."""
    gammaln = special.gammaln if xp is np else jax.scipy.special.gammaln
    series = (y + r - 0.5) * xp.log1p(y / r) - y - y / (12 * r * (y + r))
    return xp.where(r > 1e3, series, gammaln(y + r) - gammaln(r) - y * xp.log(r))
