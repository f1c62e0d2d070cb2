"""The beta family, for proportions strictly between 0 and 1 (Ferrari and Cribari-Neto, 2004)."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ..._core.kinds import Proportion
from ..._data.rows import Rows
from ..._util.types import Array, Numeric, Values
from .families import ContinuousFamily, stirling_error

_LEAST, _MOST = 1e-300, 1 - 2**-53  # the floats that lie inside the range


class Beta(ContinuousFamily):
    """A proportion with the mean μ = logistic(η), and the variance μ(1 − μ)·α/(1 + α).

    α is the `dispersion`. It is the inverse of the precision, so the shapes are μ/α and (1 − μ)/α.
    """

    name, regression, kind, largest_steps = "beta", "beta", Proportion(), (-2.0, 2.0)
    formula = "Beta(mean logistic({eta}), precision 1/dispersion)"
    link, inverse_link = staticmethod(special.logit), staticmethod(special.expit)  # type: ignore[assignment]

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        return dist.Beta(*_shapes(eta, values, jnp))

    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        return special.expit(eta) * special.expit(-eta) / (1 + 1 / values["dispersion"])

    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        """Write the density by Stirling's formula, so that no large terms cancel if α is small."""
        (a, b), total = _shapes(eta, values, xp), 1 / values["dispersion"]
        log_a, log_b = xp.log(a / total), xp.log(b / total)
        fit = a * (xp.log(rows.y) - log_a) + b * (xp.log1p(-rows.y) - log_b)
        errors = stirling_error(total, xp) - stirling_error(a, xp) - stirling_error(b, xp)
        return fit + (log_a + log_b + xp.log(total)) / 2 + errors

    def constant(self, rows: Rows) -> Numeric:
        return -np.log(rows.y) - np.log1p(-rows.y) - np.log(2 * np.pi) / 2

    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        """The log density is convex in places, so its curvature is kept above zero."""
        a, b = _shapes(eta, values)
        rate = a * b / (a + b)  # of a, as η rises
        slope = rate * (special.logit(rows.y) - special.digamma(a) + special.digamma(b))
        # This is rate²·(ψ′(a) + ψ′(b)), with ψ′(x) = 1/x² + ψ′(1 + x) in case x is tiny.
        information = sum((rate / x) ** 2 + rate**2 * special.polygamma(1, 1 + x) for x in (a, b))
        return slope, np.maximum(information - slope * (b - a) / (a + b), information / 20)

    def pseudo_response(self, eta: Array, values: Values, rows: Rows) -> Array:
        """The slope is linear in logit y, so return the y that has its expected logit."""
        a, b = _shapes(eta, values)
        return np.clip(special.expit(special.digamma(a) - special.digamma(b)), _LEAST, _MOST)

    def saturated(self, values: Values, rows: Rows) -> Array:
        """Invert `pseudo_response` by bisection. The answer lies between 0 and logit y."""
        goal = special.logit(rows.y)
        eta, step = goal / 2, np.abs(goal) / 4
        for _ in range(40):
            a, b = _shapes(eta, values)
            eta = eta + step * np.sign(goal - special.digamma(a) + special.digamma(b))
            step = step / 2
        return eta

    def cdf(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        return special.betainc(*_shapes(eta, values), rows.y)

    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        return np.clip(random.beta(*_shapes(eta, values)), _LEAST, _MOST)

    def matching_dispersion(self, squares: Array, mean: Array, counts: Array) -> Numeric:
        share = np.minimum(np.average(squares / (mean * (1 - mean)), 0, counts), 0.99)
        return share / (1 - share)


def _shapes(eta: Numeric, values: Values, xp: Any = np) -> tuple[Numeric, Numeric]:
    odds = xp.exp(xp.clip(eta, -300.0, 300.0))
    b = 1 / (1 + odds) / values["dispersion"]
    return odds * b, b
