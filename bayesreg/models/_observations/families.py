"""The laws of a yes/no response and of a count. η is the line, with any offset."""

from typing import Any, ClassVar, Self

import jax.scipy.special
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ..._core.family import Family
from ..._core.hyperparameters import HyperparameterDisplay, Start, bounds, is_learned
from ..._core.observation import ObservationModel
from ..._data.schema import Schema
from ..._engine.initialise.variance_components import log_prior
from ..._util.types import Array, Numeric, Values
from .location_scale import NormalErrors

_MOST_ETA = 300.0  # keeps the square of a mean finite, far out in a line search
_MOST_DRAWN = 1e18  # the greatest mean from which NumPy draws a count


class Linked(Family):
    sigma_site = "sigma"
    formula: ClassVar[str]

    @classmethod
    def of(cls, dispersion: Any) -> Self:
        """The family with this value or prior for its dispersion, if it has one."""
        return cls({"sigma": 1.0})

    def plain(self, values: Values) -> ObservationModel:
        return NormalErrors({"sigma": 1.0})

    def displays(self, schema: Schema) -> dict[str, HyperparameterDisplay]:
        return {"sigma": HyperparameterDisplay("")}

    def statement(self, mean: str, schema: Schema) -> str:
        return self.formula.format(
            eta=mean, m="trials_i" if "trials" in schema.row_arguments else 1
        )


class Binomial(Linked):
    """Successes in m trials, each with the probability 1/(1 + exp(−η))."""

    name, regression, bounded = "binomial", "logistic", True
    formula = "Binomial({m}, logistic({eta}))"
    remedy = "Number the rows in a column, and add the group term (1 | row) to the formula."
    link, mean = staticmethod(special.logit), staticmethod(special.expit)  # type: ignore[assignment]

    def distribution(self, eta: Numeric, m: Numeric, values: Values) -> dist.Distribution:
        return dist.BinomialLogits(eta, m if np.ndim(m) == 0 else m.astype(int))

    def variance(self, eta: Numeric, m: Numeric, values: Values) -> Numeric:
        return m * special.expit(eta) * special.expit(-eta)

    def kernel(self, y: Numeric, eta: Numeric, m: Numeric, values: Values, xp: Any = np) -> Numeric:
        """y·η − m·log(1 + exp(η)), in a form that keeps the digits of a near certainty."""
        return xp.where(eta >= 0, y - m, y) * eta - m * xp.log1p(xp.exp(-xp.abs(eta)))

    def constant(self, y: Numeric, m: Numeric) -> Numeric:
        return -np.log1p(m) - special.betaln(y + 1, m - y + 1)

    def slopes(self, y: Array, eta: Array, m: Numeric, values: Values) -> tuple[Array, Array]:
        p, q = special.expit(eta), special.expit(-eta)  # 1 − p would lose a small q
        return y * q - (m - y) * p, m * p * q

    def cdf(self, y: Numeric, eta: Numeric, m: Numeric, values: Values) -> Array:
        q = special.expit(-eta)
        return np.where(y < m, special.betainc(m - y, y + 1, q) if np.ndim(m) else q, 1.0)

    def sample(self, random: np.random.Generator, eta: Array, m: Numeric, values: Values) -> Array:
        return 1.0 * random.binomial(np.asarray(m, int), special.expit(eta))

    def latent_variance(self, eta: Array, values: Values) -> Numeric:
        return np.pi**2 / 3


class Poisson(Linked):
    """A count with the mean μ = exp(η), and the variance μ."""

    name, regression, bounded = "poisson", "Poisson", False
    formula = "Poisson(exp({eta}))"
    remedy = "Use family='negative_binomial' (--family negative_binomial on the command line)."
    link = staticmethod(np.log)  # type: ignore[assignment]

    def distribution(self, eta: Numeric, m: Numeric, values: Values) -> dist.Distribution:
        return dist.Poisson(jax.numpy.exp(eta))

    @staticmethod
    def mean(eta: Numeric) -> Numeric:
        return np.exp(np.minimum(eta, _MOST_ETA))

    def variance(self, eta: Numeric, m: Numeric, values: Values) -> Numeric:
        return self.mean(eta)

    def kernel(self, y: Numeric, eta: Numeric, m: Numeric, values: Values, xp: Any = np) -> Numeric:
        return y * eta - (self.mean(eta) if xp is np else xp.exp(eta))

    def constant(self, y: Numeric, m: Numeric) -> Numeric:
        return -special.gammaln(y + 1)

    def slopes(self, y: Array, eta: Array, m: Numeric, values: Values) -> tuple[Array, Array]:
        mean = self.mean(eta)
        return y - mean, mean

    def cdf(self, y: Numeric, eta: Numeric, m: Numeric, values: Values) -> Array:
        return special.pdtr(y, self.mean(eta))

    def sample(self, random: np.random.Generator, eta: Array, m: Numeric, values: Values) -> Array:
        return np.asarray(random.poisson(np.minimum(self.mean(eta), _MOST_DRAWN)), float)

    def latent_variance(self, eta: Array, values: Values) -> Numeric:
        return np.log1p(1 / self.mean(eta).mean(axis=0) + values.get("dispersion", 0.0))


class NegativeBinomial(Poisson):
    """A count with the mean μ = exp(η), and the variance μ + α·μ². α is the `dispersion`."""

    name, regression, divisible = "negative_binomial", "negative-binomial", False
    formula = "NegativeBinomial(mean μ = exp({eta}), variance μ + dispersion·μ²)"
    remedy = (
        "If you gave dispersion, leave it out to learn it. Otherwise look for rows far from the "
        "rest, and for a column or a group term that is missing."
    )

    @classmethod
    def of(cls, dispersion: Any) -> Self:
        return cls({"sigma": 1.0, "dispersion": dispersion})

    def distribution(self, eta: Numeric, m: Numeric, values: Values) -> dist.Distribution:
        alpha = values["dispersion"]
        return dist.NegativeBinomialLogits(1 / alpha, eta + jax.numpy.log(alpha))

    def variance(self, eta: Numeric, m: Numeric, values: Values) -> Numeric:
        mean = self.mean(eta)
        return mean + values["dispersion"] * mean**2

    def kernel(self, y: Numeric, eta: Numeric, m: Numeric, values: Values, xp: Any = np) -> Numeric:
        r = 1 / values["dispersion"]
        odds = eta - xp.log(r)
        softplus = xp.where(odds >= 0, odds, 0.0) + xp.log1p(xp.exp(-xp.abs(odds)))
        return _rising(y, r, xp) + y * eta - (y + r) * softplus

    def slopes(self, y: Array, eta: Array, m: Numeric, values: Values) -> tuple[Array, Array]:
        mean, alpha = self.mean(eta), values["dispersion"]
        share = 1 / (1 + alpha * mean)
        return (y - mean) * share, mean * share * (1 + alpha * y) * share

    def cdf(self, y: Numeric, eta: Numeric, m: Numeric, values: Values) -> Array:
        alpha = values["dispersion"]
        return special.betainc(1 / alpha, y + 1, 1 / (1 + alpha * self.mean(eta)))

    def sample(self, random: np.random.Generator, eta: Array, m: Numeric, values: Values) -> Array:
        alpha = values["dispersion"]
        rate = self.mean(eta) * random.gamma(1 / alpha, alpha, eta.shape)
        return 1.0 * random.poisson(np.minimum(rate, _MOST_DRAWN))

    def widened(self, values: Values, eta: Array, projected: Array, copies: Array) -> Values:
        """It keeps a weighted mean square of y about the projected mean."""
        mean, fitted, alpha = self.mean(eta), self.mean(projected), values["dispersion"]
        weights = copies[:, None] / (1 + alpha * fitted) ** 2
        squares = self.variance(eta, 1.0, values) + (mean - fitted) ** 2 - fitted
        found = np.sum(weights * squares, axis=0) / np.sum(weights * fitted**2, axis=0)
        return {"dispersion": np.maximum(found, alpha)}

    def guess(self) -> Values:
        return (
            self.hyperparameters | {"dispersion": 0.5}
            if not self.known
            else dict(self.hyperparameters)
        )

    def refined(self, y: Array, eta: Array, copies: Array) -> dict[str, Start]:
        from scipy.optimize import minimize_scalar

        starts = super().refined(y, eta, copies)
        if not is_learned(prior := self.hyperparameters["dispersion"]):
            return starts

        def cost(at: float) -> float:
            fit = np.sum(copies * self.kernel(y, eta, 1.0, {"dispersion": np.exp(at)}))
            return float(-log_prior(prior, np.exp(at)) - at - fit)

        limits = np.log(np.clip(bounds(prior), 1e-13, 1e6))
        best = minimize_scalar(cost, bounds=limits, options={"xatol": 1e-3})
        bend = (cost(best.x + 0.1) + cost(best.x - 0.1) - 2 * best.fun) / 0.01
        return starts | {"dispersion": Start(np.exp(best.x), max(bend, 1.0) ** -0.5)}


def _rising(y: Numeric, r: Numeric, xp: Any) -> Numeric:
    """log Γ(y + r) − log Γ(r) − y·log r; by Stirling's series where those would cancel."""
    gammaln = special.gammaln if xp is np else jax.scipy.special.gammaln
    series = (y + r - 0.5) * xp.log1p(y / r) - y - y / (12 * r * (y + r))
    return xp.where(r > 1e3, series, gammaln(y + r) - gammaln(r) - y * xp.log(r))


FAMILIES: dict[str, type[Linked]] = {f.name: f for f in (Binomial, Poisson, NegativeBinomial)}
