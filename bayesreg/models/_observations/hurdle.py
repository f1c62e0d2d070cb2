"""The hurdle families: a logistic regression of whether y is above zero, and a family above it.

The likelihood is the product of those two, and they share no parameter. So each part is also a
problem of its own, with its own posterior and its own mode.
"""

from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ..._core.hyperparameters import HyperparameterDisplay, Start, is_learned
from ..._core.level_differences import LevelDifferences
from ..._core.observation import SecondPart
from ..._core.problem import Problem
from ..._core.refusals import check_flat_columns
from ..._core.two_parts import AmountOrZero, CountOrZero, TwoParts
from ..._data.design import Design
from ..._data.encoding.encoding import Encoding
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._data.statistics.compressed import SufficientStatistics
from ..._engine.mode.solve import find_mode
from ..._util.errors import InputError
from ..._util.types import Array, Numeric, Values
from . import hurdle_odds
from .families import StandardFamily, capped_exp
from .gamma import Gamma
from .truncated import TruncatedNegativeBinomial, TruncatedPoisson

# A fit also keeps the mode of the coefficients, and the mean and the sd of their columns.
_COEF, _MODE, _MOMENTS = "hurdle_coef", "hurdle_mode", "hurdle_moments"


class HurdleFamily(TwoParts, StandardFamily):
    """y is above zero with the log odds a + z·γ, and then follows the family `above_zero`.

    `hurdle_coef` holds the intercept a, and then γ.
    """

    above_zero: ClassVar[type[StandardFamily]]
    hurdle_site = _COEF
    link, inverse_link = staticmethod(np.log), staticmethod(capped_exp)  # type: ignore[assignment]

    @classmethod
    def of(cls, dispersion: Any) -> Self:
        return cls(cls.above_zero.of(dispersion).hyperparameters)

    def for_rows(self, rows: Design, intercept: bool) -> Self:
        root = hurdle_odds.prior_root(rows)
        mode = root @ find_mode(hurdle_odds.problem_of(rows, root)).coef
        own = {_COEF: LevelDifferences(root), _MODE: mode, _MOMENTS: hurdle_odds.moments(rows)}
        return type(self)(self.hyperparameters | own)

    @property
    def _size(self) -> StandardFamily:
        """The family of the values above zero."""
        given = self.hyperparameters
        return self.above_zero({n: given[n] for n in given if n not in (_COEF, _MODE, _MOMENTS)})

    @property
    def keywords(self) -> set[str]:
        return super().keywords | {"Z"}

    def terms_centre(self, rows: Rows) -> Array:
        """Leave the columns as they are, so that the intercept is the log odds at their zero."""
        return np.zeros(rows.Z.shape[1])

    def log_odds(self, values: Values, rows: Rows) -> Numeric:
        coef = values[_COEF]
        coef = coef[None] if coef.ndim < np.ndim(rows.counts) else coef  # as if it were one draw
        intercept, slopes = coef[..., 0], coef[..., 1:]
        # A NumPyro function is given no Z if the hurdle has only an intercept.
        return intercept if rows.Z is None and not slopes.size else intercept + rows.Z @ slopes.T

    def positive_mean(self, eta: Numeric, values: Values) -> Numeric:
        return self._size.trial_mean(eta, values, Rows(None))

    def per_sd(self, coef: Array) -> Array:
        mean, sd = self.hyperparameters[_MOMENTS]
        slopes = coef[..., 1:]
        return np.concatenate([coef[..., :1] + slopes @ mean[:, None], slopes * sd], axis=-1)

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        return _Hurdle(self.log_odds(values, rows), self._size.distribution(eta, values, rows))

    def eta_at(self, mean: Numeric, values: Values, rows: Rows) -> Numeric:
        return self._size.eta_at(mean / self.probability(values, rows), values, rows)

    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        p, mean = self.probability(values, rows), self.positive_mean(eta, values)
        return p * (self._size.variance(eta, values, rows) + (1 - p) * mean**2)

    def latent_variance(self, eta: Array, values: Values, rows: Rows) -> Numeric:
        return self._size.latent_variance(eta, values, rows)

    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        above, odds = rows.y > 0, self.log_odds(values, rows)
        size = self._size.kernel(xp.where(above, eta, 0.0), values, _filled(rows, xp), xp)
        return xp.where(above, odds + size, 0.0) - xp.logaddexp(0.0, odds)

    def constant(self, rows: Rows) -> Numeric:
        return np.where(rows.y > 0, self._size.constant(_filled(rows)), 0.0)

    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        """A zero says nothing of η."""
        slope, curvature = self._size.slopes(eta, values, _filled(rows))
        return np.where(rows.y > 0, slope, 0.0), np.where(rows.y > 0, curvature, 0.0)

    def information(self, eta: Array, values: Values, rows: Rows) -> Array:
        return self.probability(values, rows) * self._size.information(eta, values, rows)

    def total_information(self, rows: Rows) -> float:
        return self._size.total_information(_above_zero(rows))

    def cdf(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        within = np.where(rows.y > 0, self._size.cdf(eta, values, _filled(rows)), 0.0)
        return 1 - self.probability(values, rows) * (1 - within)

    def cdf_range(self, eta: Numeric, values: Values, rows: Rows) -> tuple[Array, Array]:
        below, up_to = super().cdf_range(eta, values, rows)
        return np.where(rows.y > 0, below, 0.0), up_to

    def has_density(self, rows: Rows) -> Array:
        return (rows.y > 0) & (not self.kind.discrete)

    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        above = random.random(eta.shape) < self.probability(values, rows)
        return np.where(above, self._size.sample(random, eta, values, rows), 0.0)

    def start(self, rows: Rows) -> Array:
        return np.where(rows.y > 0, self._size.start(_filled(rows)), self.typical(rows))

    def typical(self, rows: Rows) -> float:
        return self._size.typical(_above_zero(rows))

    def unbounded(self, rows: Rows) -> Array:
        return self._size.unbounded(_filled(rows)) * (rows.y > 0)

    def saturated(self, values: Values, rows: Rows) -> Array:
        return self._size.saturated(values, _filled(rows))

    def guess(self, sigma: float, rows: Rows) -> Values:
        hurdle = self.modes if is_learned(self.hyperparameters[_COEF]) else {}
        return self.hyperparameters | hurdle | self._size.guess(sigma, _above_zero(rows))

    def estimated(self, eta: Array, shares: Array, values: Values, rows: Rows) -> dict[str, Start]:
        starts = super().estimated(eta, shares, values, rows)
        if not (size := self._size).known:
            starts |= size.estimated(eta[:, rows.y > 0], shares, values, _above_zero(rows))
        if is_learned(prior := self.hyperparameters[_COEF]):
            root = hurdle_odds.posterior_root(rows, prior.root, self.probability(values, rows))
            starts[_COEF] = Start(values[_COEF], 1.0, root)
        return starts

    @property
    def modes(self) -> Values:
        return {_COEF: self.hyperparameters[_MODE]}

    def second_part(self, problem: Problem) -> SecondPart:
        prior, rows = self.hyperparameters[_COEF], problem.training
        root = prior.root if is_learned(prior) else hurdle_odds.prior_root(rows)
        return SecondPart(hurdle_odds.problem_of(rows, root), _COEF, root)

    def main_part(self, problem: Problem) -> Problem:
        """Return the regression of the rows above zero, or refuse if they cannot determine it."""
        every, name = problem.training, problem.schema.response
        if not (above := every.y > 0).any():
            raise InputError(
                f"{name!r} is zero in every row, so nothing says how large it is above zero. Check "
                "that it is the right column."
            )
        kept = np.ones(len(above), bool) if every.kept is None else every.kept.copy()
        kept[kept] = above
        schema = replace(every.schema, noise=Encoding(()), has_hurdle=False)
        rows = every.take(np.flatnonzero(above))
        rows = replace(rows, schema=schema, kept=kept, Z=rows.Z[:, :0])
        statistics = SufficientStatistics.of(rows)
        flat = np.isin(np.arange(len(problem.names)), problem.reduced.flat)
        try:
            check_flat_columns(statistics, schema.features.names, flat, problem.joint.intercept, [])
        except InputError as error:
            raise InputError(
                f"The formula describes only the {len(rows.y):,} row(s) in which {name!r} is above "
                f"zero. {error}"
            ) from None
        data = replace(problem.data, _schema=schema, _statistics=statistics, _rows=len(rows.y))
        part = problem.on(data, rows, replace(problem.joint, likelihood=self._size))
        return replace(part, noise_centre=np.empty(0), treatment=problem.treatment)

    def check(self, problem: Problem) -> None:
        self._size.check(problem.main_part)

    def displays(self, schema: Schema) -> dict[str, HyperparameterDisplay]:
        sd = hurdle_odds.PRIOR_SD
        coef = HyperparameterDisplay(
            f"Normal(0, {sd}) for the log odds at the average row, and per sd of each term",
            "hurdle_term",
            ("intercept", *schema.noise.names),
            "hurdle",
            subject="the hurdle's coefficients",
            prior_in_words=f"Gaussian priors with standard deviation {sd}, on the scale of "
            "centred and standardised terms",
        )
        hidden = dict.fromkeys([_MODE, _MOMENTS], HyperparameterDisplay(hidden=True))
        return super().displays(schema) | hidden | {_COEF: coef}

    def statement(self, mean: str, schema: Schema) -> str:
        size = self._size.statement(mean, schema)
        truncated = ", truncated at zero" if self.kind.discrete else ""
        return f"above zero with the log odds (1, z_i)·{_COEF}, and then {size}{truncated}"


class HurdlePoisson(HurdleFamily):
    name, regression, kind = "hurdle_poisson", "Poisson hurdle", CountOrZero()
    above_zero, largest_steps = TruncatedPoisson, TruncatedPoisson.largest_steps


class HurdleNegativeBinomial(HurdlePoisson):
    name, regression = "hurdle_negative_binomial", "negative-binomial hurdle"
    above_zero = TruncatedNegativeBinomial


class HurdleGamma(HurdleFamily):
    name, regression, kind = "hurdle_gamma", "gamma hurdle", AmountOrZero()
    above_zero, largest_steps = Gamma, Gamma.largest_steps


HURDLES = {
    family.above_zero.name: family
    for family in (HurdlePoisson, HurdleNegativeBinomial, HurdleGamma)
}
"""The hurdle families, by the name of the family of their values above zero."""


def _filled(rows: Rows, xp: Any = np) -> Rows:
    """Return the rows with 1 in place of each zero, so that the other family can read them."""
    return Rows(None, xp.where(rows.y > 0, rows.y, 1.0))


def _above_zero(rows: Rows) -> Rows:
    """Return the rows that are above zero. If there is none, a row of 1 stands for them."""
    at = np.flatnonzero(rows.y > 0)
    if not len(at):
        return Rows(np.empty((1, 0)), np.ones(1))
    return Rows(np.empty((len(at), 0)), rows.y[at], rows.counts[at], rows.offset[at])


class _Hurdle(dist.Distribution):
    """Zero, or with these log odds a draw from the distribution `size`."""

    pytree_data_fields = ("log_odds", "size")

    def __init__(self, log_odds: Numeric, size: dist.Distribution) -> None:
        self.log_odds, self.size = log_odds, size
        super().__init__(size.batch_shape, validate_args=False)

    @property
    def support(self) -> Any:  # type: ignore[override]
        discrete = self.size.is_discrete
        return dist.constraints.nonnegative_integer if discrete else dist.constraints.nonnegative

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        above = self.log_odds + self.size.log_prob(jnp.where(value > 0, value, 1))
        return jnp.where(value > 0, above, 0.0) - jnp.logaddexp(0.0, self.log_odds)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        (whether, size), shape = jax.random.split(key), sample_shape + self.batch_shape
        above = jax.random.logistic(whether, shape) < self.log_odds
        return above * self.size.sample(size, sample_shape)
