"""The binomial family, which is logistic regression."""

from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy import special

from ..._core.kinds import Binary
from ..._data.rows import Rows
from ..._util.types import Array, Numeric, Values
from .families import StandardFamily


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
