"""The Poisson family, for counts."""

from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ..._core.kinds import Count
from ..._data.rows import Rows
from ..._util.types import Array, Numeric, Values
from .families import StandardFamily, capped_exp

MOST_DRAWN = 1e18  # the greatest mean from which NumPy draws a count


class Poisson(StandardFamily):
    """A count with the mean μ = exp(η), and the variance μ."""

    name, regression, kind = "poisson", "Poisson", Count()
    largest_steps, divisible = (-4.0, 2.0), True
    unbounded_rows = "is zero"
    formula = "Poisson(exp({eta}))"
    link, inverse_link = staticmethod(np.log), staticmethod(capped_exp)  # type: ignore[assignment]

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
        return np.asarray(random.poisson(np.minimum(self.inverse_link(eta), MOST_DRAWN)), float)
