"""The ordinal family: the cumulative logit, or proportional odds (McCullagh, 1980).

y is the position of a level, from 0, and P(y ≤ k) = logistic(c_k − x·θ), with flat thresholds c.

The rest of the package expects an intercept b. So the thresholds are written as c = d − b, where
the cuts d have a weighted mean of zero and follow from the gaps between them. That change of
variables is linear, so b and the gaps are flat too. `reported` takes results back to c.

Between the cuts d₋ < d₊, the probability of a level is a product of three factors:

    logistic(d₊ − η) · logistic(η − d₋) · (1 − exp(d₋ − d₊)).

No difference of probabilities is needed, so no digits are lost in the tails.
"""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ..._core.cumulative import THRESHOLD, Cumulative, GapColumns
from ..._core.hyperparameters import HyperparameterDisplay, Improper, Start
from ..._core.kinds import Ordered
from ..._data.design import Design
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._engine.mode.step_halving import halved
from ..._util.errors import InputError
from ..._util.types import Array, Numeric, Values
from .families import StandardFamily

_FAR = 1e30  # This stands for the infinite cuts below the lowest level and above the highest.


class Ordinal(StandardFamily, Cumulative):
    """Its hyperparameters are the learned `gaps`, and the levels' observed `shares`.

    The shares only decide where the cuts are centred, and do not affect the posterior.
    """

    name, regression, kind = "ordinal", "ordinal logistic", Ordered()
    largest_steps = -2.0, 2.0

    def for_rows(self, rows: Design, intercept: bool) -> Self:
        if not intercept:
            raise InputError(
                "Under family='ordinal' the thresholds take the intercept's place, and cannot be "
                "left out. Remove intercept=False, or the 0 or −1 in the formula."
            )
        shares = np.bincount(rows.y.astype(int), rows.counts) / rows.counts.sum()
        gaps = Improper(0, len(shares) - 2)
        return type(self)({"sigma": 1.0, "gaps": gaps, "shares": shares})

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        logs = _log_probability(eta[..., None], *self._by_level(values["gaps"], jnp), xp=jnp)
        return _Level(logs, validate_args=False)

    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        has_draws = xp is np and np.ndim(values["gaps"]) == 2
        if has_draws and max(np.abs(eta).max(initial=0), values["gaps"].sum(1).max()) < 300:
            return self._without_overflow(eta, values, rows)
        lower, upper, width = self._by_row(values, rows, xp)
        return _log_probability(eta, lower, upper, width, xp)

    def _without_overflow(self, eta: Array, values: Values, rows: Rows) -> Array:
        """Return `kernel` for many draws, with one exponential and few temporary arrays."""
        lower, upper, width = self._by_level(values["gaps"])
        y, odds = rows.y[:, 0].astype(int), np.exp(eta)
        over = np.exp(-upper)[y] * odds
        over += 1
        under = np.divide(np.exp(lower)[y], odds, out=odds)
        under += 1
        over *= under
        return np.subtract(width[y], np.log(over, out=over), out=over)

    def constant(self, rows: Rows) -> Numeric:
        return 0.0

    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        lower, upper, _ = self._by_row(values, rows)
        slope = special.expit(lower - eta) - special.expit(eta - upper)
        return slope, _logistic_density(eta - lower) + _logistic_density(eta - upper)

    def cdf(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        return special.expit(self._by_row(values, rows)[1] - eta)

    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        latent = random.logistic(eta)
        return sum((latent > cut for cut in self.cuts(values)), np.zeros(eta.shape))

    def cuts(self, values: Values) -> Array:
        return self._spacing(np) @ np.transpose(values["gaps"])

    def above(self, level: int, eta: Numeric, values: Values) -> Array:
        odds = np.exp(np.minimum(self.cuts(values)[level] - eta, 700.0))  # quicker than expit
        return 1 / (1 + odds)

    def probability(self, level: int, eta: Numeric, values: Values) -> Array:
        lower, upper, width = (part[level] for part in self._by_level(values["gaps"]))
        return special.expit(upper - eta) * special.expit(eta - lower) * np.exp(width)

    def trial_mean(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        """Return the expected position of the level."""
        return sum(self.above(k, eta, values) for k in self._positions[:-1])

    def eta_at(self, mean: Numeric, values: Values, rows: Rows) -> Numeric:
        """Bisect. The answer lies between those that the lowest and the highest cut alone give."""
        cuts = self.cuts(values)
        eta, step = self.link(mean) + (cuts[0] + cuts[-1]) / 2, (cuts[-1] - cuts[0]) / 4
        for _ in range(50):
            eta, step = eta + step * np.sign(mean - self.trial_mean(eta, values, rows)), step / 2
        return eta

    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        mean = self.mean(eta, values, rows)
        return sum((k - mean) ** 2 * self.probability(k, eta, values) for k in self._positions)

    def latent_variance(self, eta: Array, values: Values, rows: Rows) -> Numeric:
        return np.pi**2 / 3

    def information(self, eta: Array, values: Values, rows: Rows) -> Array:
        """Return (1 − Σp³)/3 over the probabilities p of the levels."""
        each = np.array([self.probability(k, eta, values) for k in self._positions])
        return np.maximum(np.sum(each * (1 - each**2), axis=0) / 3, 1e-300)

    def residuals(self, eta: Array, values: Values, rows: Rows) -> Array:
        """Return the standardised scores, which assume no distance between the levels."""
        return self.slopes(eta, values, rows)[0] / np.sqrt(self.information(eta, values, rows))

    def link(self, mean: Numeric) -> Numeric:  # type: ignore[override]
        """Return `eta_at` as it would be if the cuts coincided, which ranks the means alike."""
        return special.logit(np.clip(mean / self._positions[-1], 1e-12, 1 - 1e-12))

    def inverse_link(self, eta: Numeric) -> Numeric:  # type: ignore[override]
        return self._positions[-1] * special.expit(eta)

    def pseudo_response(self, eta: Array, values: Values, rows: Rows) -> Array:
        raise NotImplementedError("No single level has the expected slope.")

    def start(self, rows: Rows) -> Array:
        shares = self.hyperparameters["shares"]
        middles = special.logit(np.cumsum(shares) - shares / 2)
        return middles[rows.y.astype(int)] + self.typical(rows)

    def typical(self, rows: Rows) -> float:
        return float(-self._centring(np) @ self._marginal_thresholds)

    def unbounded(self, rows: Rows) -> Array:
        return 1.0 * (rows.y == self._positions[-1]) - (rows.y == 0)

    def saturated(self, values: Values, rows: Rows) -> Array:
        lower, upper, _ = self._by_row(values, rows)
        return np.where(ends := self.unbounded(rows), ends * 1e3, (lower + upper) / 2)

    def deviance(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """A saturated model could move the cuts too, and so give every row a probability of 1."""
        return -2 * self.kernel(eta, values, rows)

    def guess(self, sigma: float, rows: Rows) -> Values:
        return self.hyperparameters | self.rough_gaps

    @property
    def rough_gaps(self) -> Values:
        return {"gaps": np.diff(self._marginal_thresholds)}

    def estimated(self, eta: Array, shares: Array, values: Values, rows: Rows) -> dict[str, Start]:
        """Take a step of Newton's method in the logs of the gaps."""
        gaps, gradient, precision = values["gaps"], 0.0, 0.0
        for share, node in zip(shares, eta, strict=True):
            slope, curvature = self.slopes(node, values, rows)
            X, mean, sd = self.gap_columns(node, values, rows)
            gradient += share * ((rows.counts * slope) @ X + mean / sd**2)
            precision += share * ((rows.counts * curvature * X.T) @ X + np.diag(sd**-2))
        covariance = np.linalg.inv(precision)
        step = np.clip(covariance @ gradient, -2.0, 2.0)

        def fit(length: float) -> float:
            kernel = self.kernel(eta, {"gaps": gaps * np.exp(length * step)}, rows)
            return float(shares @ kernel @ rows.counts)

        gaps = gaps * np.exp(halved(fit, fit(0.0), tries=10)[0] * step)
        starts = {name: Start(value) for name, value in values.items()}
        return starts | {"gaps": Start(gaps, 1.0, np.linalg.cholesky(covariance))}

    def gap_columns(self, eta: Array, values: Values, rows: Rows) -> GapColumns:
        """Split each row's quadratic in its two cuts into one in their mean and one in their gap.

        That mean is weighted by the curvatures, so that the two parts have no cross term.
        """
        gaps, y = values["gaps"], rows.y.astype(int)
        lower, upper, _ = self._by_row(values, rows)
        below, above = _logistic_density(eta - lower), _logistic_density(eta - upper)
        share = np.where(y == 0, 1.0, above / np.maximum(below + above, 1e-300))  # of the upper cut
        stretch = np.pad(self._spacing(np) * gaps, [(1, 1), (0, 0)], "edge")
        X = -(share[:, None] * stretch[y + 1] + (1 - share[:, None]) * stretch[y])

        def total(part: Numeric) -> Array:
            return np.bincount(y, rows.counts * part, len(gaps) + 2)[1:-1]

        pull = (1 - share) * special.expit(eta - upper) + share * special.expit(lower - eta)
        odds = np.exp(-gaps) / -np.expm1(-gaps)
        gradient = gaps * (total(pull) + total(1.0) * odds)
        precision = gaps**2 * (total(share * below) + total(1.0) * odds * (1 + odds)) + 1e-30
        return GapColumns(X, gradient / precision, precision**-0.5)

    def separable(self, X: Array, rows: Rows) -> tuple[Array, Array]:
        """Give each row one entry for its upper cut and one for its lower, which may both move."""
        y, cuts = rows.y.astype(int), np.eye(len(self._positions) - 1)[:, 1:]
        below, above = np.flatnonzero(y < len(cuts)), np.flatnonzero(y > 0)
        entries = np.block([[cuts[y[below]], X[below]], [cuts[y[above] - 1], X[above]]])
        return entries, np.repeat([-1.0, 1.0], [len(below), len(above)])

    def indispensable(self, rows: Rows, at: Array, counts: Array) -> Array:
        y = rows.y.astype(int)
        taken = np.bincount(y[at], counts, len(self._positions))
        return (taken >= np.bincount(y, rows.counts) * (1 - 1e-12))[y[at]]

    def reported(self, values: Values) -> Values:
        if "intercept" not in values:
            return values
        cuts = np.asarray(values["gaps"]) @ self._spacing(np).T
        thresholds = cuts - np.asarray(values["intercept"])[..., None]
        others = {n: v for n, v in values.items() if n not in ("intercept", "gaps", "shares")}
        return {THRESHOLD: thresholds} | others

    def displays(self, schema: Schema) -> dict[str, HyperparameterDisplay]:
        middle = tuple(map(str, schema.levels[1:-1]))
        return super().displays(schema) | {
            "gaps": HyperparameterDisplay(dimension="gap", labels=middle, hidden=True),
            "shares": HyperparameterDisplay(hidden=True),
        }

    def statement(self, mean: str, schema: Schema) -> str:
        eta = mean.removeprefix("intercept + ")
        return f"cumulative logit, with P(level ≤ k) = logistic(threshold_k − ({eta}))"

    @property
    def _positions(self) -> range:
        return range(len(self.hyperparameters["shares"]))

    @property
    def _marginal_thresholds(self) -> Array:
        """The thresholds of the model without predictors."""
        return special.logit(np.cumsum(self.hyperparameters["shares"])[:-1])

    def _centring(self, xp: Any) -> Numeric:
        """Return the cuts' weights in their mean. They leave b nearly independent of the gaps."""
        shares = xp.asarray(self.hyperparameters["shares"])
        below = np.tri(len(shares) - 1, len(shares)) @ shares
        weights = below * (1 - below) * (shares[:-1] + shares[1:])
        return weights / weights.sum()

    def _spacing(self, xp: Any) -> Numeric:
        """Return the matrix that takes the gaps to the cuts."""
        sums = np.tri(len(self._positions) - 1, len(self._positions) - 2, -1)
        return sums - self._centring(xp) @ sums

    def _by_level(self, gaps: Numeric, xp: Any = np) -> tuple[Numeric, Numeric, Numeric]:
        """Return d₋, d₊ and the log of the third factor, by level and then by any draw."""
        gaps = xp.asarray(gaps).T
        cuts, far = self._spacing(xp) @ gaps, xp.full_like(gaps[:1], _FAR)
        widths = xp.concatenate([0 * far, xp.log(-xp.expm1(-gaps)), 0 * far])
        return xp.concatenate([-far, cuts]), xp.concatenate([cuts, far]), widths

    def _by_row(self, values: Values, rows: Rows, xp: Any = np) -> Any:
        """Return `_by_level` for the level of each row. Against draws, y must be one column."""
        parts = self._by_level(values["gaps"], xp)
        if xp is not np:  # XLA cannot fuse the gradient of an index.
            is_level = 1.0 * (rows.y[:, None] == np.array(self._positions))
            return tuple(is_level @ part for part in parts)
        y = np.asarray(rows.y).astype(int)
        return tuple(part[y if part.ndim == 1 else y[:, 0]] for part in parts)


class _Level(dist.CategoricalLogits):
    """A categorical distribution whose values may be floats, as every response here is."""

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        return super().log_prob(jnp.asarray(value).astype(int))


def _log_probability(
    eta: Numeric, lower: Numeric, upper: Numeric, width: Numeric, xp: Any
) -> Numeric:
    under, over = lower - eta, eta - upper
    s, t = xp.exp(-xp.abs(under)), xp.exp(-xp.abs(over))
    return width - (under >= 0) * under - (over >= 0) * over - xp.log1p(s + t + s * t)


def _logistic_density(z: Array) -> Array:
    tail = np.exp(-np.abs(z))
    return tail / (1 + tail) ** 2
