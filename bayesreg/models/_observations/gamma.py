"""The gamma family, for amounts above zero such as costs and durations."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ..._core.kinds import Positive
from ..._data.rows import Rows
from ..._util.types import Array, Numeric, Values
from .families import ContinuousFamily, capped_exp, stirling_error


class Gamma(ContinuousFamily):
    """An amount with the mean μ = exp(η), and the variance α·μ².

    α is the `dispersion`. Its root is the coefficient of variation, and its inverse is the shape.
    """

    name, regression, kind, largest_steps = "gamma", "gamma", Positive(), (-2.0, 4.0)
    formula = "Gamma(mean μ = exp({eta}), variance dispersion·μ²)"
    link, inverse_link = staticmethod(np.log), staticmethod(capped_exp)  # type: ignore[assignment]

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        shape = 1 / values["dispersion"]
        return dist.Gamma(shape, shape * jnp.exp(-eta))

    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        return values["dispersion"] * self.inverse_link(eta) ** 2

    def latent_variance(self, eta: Array, values: Values, rows: Rows) -> Numeric:
        """Return the variance of log y."""
        return special.polygamma(1, 1 / values["dispersion"])

    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        """Write the density in log(y/μ), so that no large terms cancel when α is small."""
        shape, gap = 1 / values["dispersion"], xp.minimum(xp.log(rows.y) - eta, 300.0)
        return shape * (gap - xp.expm1(gap)) + xp.log(shape) / 2 - stirling_error(shape, xp)

    def constant(self, rows: Rows) -> Numeric:
        return -np.log(rows.y) - np.log(2 * np.pi) / 2

    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        ratio, alpha = capped_exp(np.log(rows.y) - eta), values["dispersion"]
        return (ratio - 1) / alpha, ratio / alpha

    def cdf(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        shape = 1 / values["dispersion"]
        return special.gammainc(shape, shape * capped_exp(np.log(rows.y) - eta))

    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        alpha = values["dispersion"]
        return self.kind.inside(self.inverse_link(eta) * random.gamma(1 / alpha, alpha, eta.shape))

    def matching_dispersion(self, squares: Array, mean: Array, counts: Array) -> Numeric:
        return np.average(squares / mean**2, 0, counts)
