"""Counts that are truncated at zero, which are the positive part of a hurdle model.

The count before truncation has the mean μ = exp(η), which is called its rate here. It is the number
of events up to the time 1 in a Poisson process, whose intensity has the variance α·μ². So a count
above zero is a first event before that time, and an ordinary count of the events after it.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ..._core.two_parts import PositiveCount
from ..._data.rows import Rows
from ..._util.types import Array, Numeric, Values
from .negative_binomial import NegativeBinomial
from .poisson import MOST_DRAWN, Poisson

_TINY = 1e-7  # Below this rate, a series gives the moments more digits than their formulas do.
_LEAST_ETA = -100.0  # This stands for the rate of zero, which fits a count of 1 best.
_REACH = 300.0  # Within this size of η, a rate and its square are neither zero nor infinite.


class TruncatedPoisson(Poisson):
    """A Poisson count, given that it is above zero. Its formulas allow for any dispersion α."""

    kind, divisible, unbounded_rows = PositiveCount(), False, "is at most 1"

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        whole = super().distribution(eta, values, rows)
        return _AboveZero(whole, jnp.exp(eta), self._alpha(values))

    def _alpha(self, values: Values) -> Numeric:
        """Return the dispersion, or None if there is none."""
        return None

    def _mixing(self, rate: Numeric, values: Values) -> Numeric:
        """Return α·μ."""
        return 0.0 if (alpha := self._alpha(values)) is None else alpha * rate

    def _above_zero(self, eta: Numeric, values: Values, xp: Any = np) -> Numeric:
        """Return the probability that the count before truncation is above zero."""
        return _chance(xp.exp(xp.clip(eta, -_REACH, _REACH)), self._alpha(values), xp)

    def _moments(self, eta: Numeric, values: Values) -> tuple[Array, Array]:
        """Return the mean less 1, and the variance."""
        rate, above = self.inverse_link(eta), self._above_zero(eta, values)
        mean, mixing = rate / above, self._mixing(rate, values)
        variance = mean * (1 + mixing - mean * (1 - above))
        tiny = (series := (rate + mixing) / 2) < _TINY
        return np.where(tiny, series, mean - 1), np.where(tiny, series, variance)

    def trial_mean(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        return np.maximum(self.inverse_link(eta) / self._above_zero(eta, values), 1.0)

    def eta_at(self, mean: Numeric, values: Values, rows: Rows) -> Numeric:
        """Find it by bisection. The rate is always below the mean."""
        low, high = np.array(_LEAST_ETA), np.log(np.maximum(mean, 1.0))
        for _ in range(55):
            middle = (low + high) / 2
            above = self._moments(middle, values)[0] > mean - 1
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return low

    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        return self._moments(eta, values)[1]

    def start(self, rows: Rows) -> Array:
        return self.link(rows.y / rows.trials - 0.7)

    def saturated(self, values: Values, rows: Rows) -> Array:
        counts, at = np.unique(rows.y, return_inverse=True)
        return self.eta_at(counts, values, rows)[at.reshape(rows.y.shape)]

    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        if xp is np and -5 < np.min(eta) <= np.max(eta) < _REACH:
            rate = np.exp(eta)  # No rate is small enough to need `expm1`, which is slow.
            return rows.y * eta - rate - np.log(1 - np.exp(-rate))
        eta = xp.clip(eta, -_REACH, _REACH)
        log_zero = -xp.exp(eta)
        return rows.y * eta + log_zero - xp.log(-xp.expm1(log_zero))

    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        """The log density is not always concave if α is large, so the curvature has a floor."""
        excess, variance = self._moments(eta, values)
        mixing, gap = self._mixing(self.inverse_link(eta), values), rows.y - 1 - excess
        curvature = np.maximum(variance + mixing * gap, variance / 10)
        return gap / (1 + mixing), curvature / (1 + mixing) ** 2

    def cdf(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        return 1 - self._beyond(eta, values, rows) / self._above_zero(eta, values)

    def _beyond(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """Return the probability that the count before truncation is above y."""
        return special.pdtrc(rows.y, self.inverse_link(eta))

    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        alpha = self._alpha(values)
        rest = _after_the_first(random.random(eta.shape), self.inverse_link(eta), alpha, np)
        if alpha is not None:
            rest = rest * random.gamma(1 / alpha + 1, alpha, eta.shape)
        return np.add(1.0, random.poisson(np.minimum(rest, MOST_DRAWN)))


class TruncatedNegativeBinomial(TruncatedPoisson, NegativeBinomial):
    """A negative-binomial count, given that it is above zero."""

    def _alpha(self, values: Values) -> Numeric:
        return values["dispersion"]

    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        eta = xp.maximum(eta, -_REACH)
        whole = NegativeBinomial.kernel(self, eta, values, rows, xp)
        return whole - xp.log(self._above_zero(eta, values, xp))

    def _beyond(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        alpha = values["dispersion"]
        return special.betainc(rows.y + 1, 1 / alpha, special.expit(eta + np.log(alpha)))

    def widened(self, values: Values, eta: Array, projected: Array, rows: Rows) -> Values:
        """Widen it as the count before truncation would be."""
        return NegativeBinomial(self.hyperparameters).widened(values, eta, projected, rows)


def _chance(rate: Numeric, alpha: Numeric, xp: Any) -> Numeric:
    """Return the probability of any event. An `alpha` of None stands for the Poisson."""
    return -xp.expm1(-(rate if alpha is None else xp.log1p(alpha * rate) / alpha))


def _after_the_first(uniform: Numeric, rate: Numeric, alpha: Numeric, xp: Any) -> Numeric:
    """Draw the time of the first event, and return the rate of the count that follows it."""
    hazard = -xp.log1p(-uniform * _chance(rate, alpha, xp))
    if alpha is None:
        return xp.maximum(rate - hazard, 0.0)
    used = xp.expm1(alpha * hazard) / alpha
    return xp.maximum(rate - used, 0.0) / (1 + alpha * used)


class _AboveZero(dist.Distribution):
    """A count of the `whole` distribution, which has this `rate`, given that it is above zero."""

    support = dist.constraints.positive_integer
    pytree_data_fields = ("whole", "rate", "alpha")

    def __init__(self, whole: dist.Distribution, rate: Numeric, alpha: Numeric) -> None:
        self.whole, self.rate, self.alpha = whole, rate, alpha
        super().__init__(whole.batch_shape, validate_args=False)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        return self.whole.log_prob(value) - jnp.log(_chance(self.rate, self.alpha, jnp))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        (time, intensity, count), shape = jax.random.split(key, 3), sample_shape + self.batch_shape
        rest = _after_the_first(jax.random.uniform(time, shape), self.rate, self.alpha, jnp)
        if self.alpha is not None:
            rest *= self.alpha * jax.random.gamma(intensity, 1 / self.alpha + 1, shape)
        return 1 + jax.random.poisson(count, rest)
