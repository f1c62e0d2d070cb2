"""The scale of an answer: what a row's linear predictor η is turned into before it is averaged."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import logit, ndtr

from ..._data.rows import Rows, sample_positions
from ..._util.errors import check_choice
from ..._util.types import Array, Numeric
from ..fit import Fit
from ..predict.predictor import Predictor
from ..predict.transform import Transform, of_linear_predictor
from ..summaries.derived import lacking_moments
from .population import Population, RowsNeededError, with_noise

Curve = Callable[[Array, Numeric], Numeric]  # a row's value, from its η and `Scale.of_noise`

_NODES = 2, 3, 5, 9, 17, 33, 65
_PROBED_ROWS = 100


class OfHurdle(Enum):
    """The scales on which the report finds a hurdle model's ratios, as differences."""

    LOG_MEAN = auto()  # the log of the average of the rows' overall means
    LOG_ODDS = auto()  # the average of the log odds of being above zero


Named = str | OfHurdle


class Scale(NamedTuple):
    """How η is turned into a row's value.

    Attributes:
        transform: The transform whose inverse gives a probability, a count or a median.
        nodes: For the mean of a transformed response, the number of Gauss–Hermite nodes with which
            its noise is integrated out. Otherwise it is 0.
        is_median: Whether the values are medians of the response, and differ from its means.
        of_parts: Under a hurdle, the function that gives a row's value from its mean above zero,
            and from the probability that it is above zero.
        is_logged: Whether the answer is the log of the average.
        levels: For the probabilities of an ordered response, the number of its levels.
        above: For one of the curves of which those are differences, the level that it is above.
    """

    transform: Transform
    nodes: int = 0
    is_median: bool = False
    of_parts: Curve | None = None
    is_logged: bool = False
    levels: int = 0
    above: int | None = None

    @property
    def is_linear(self) -> bool:
        return self.transform.is_linear

    @property
    def reads_noise(self) -> bool:
        """Whether a row's value depends on more than η, and so on any terms in `Rows.Z`."""
        return bool(self.nodes or self.of_parts)

    def of_noise(self, predictor: Predictor, rows: Rows) -> Array:
        """Return the sd of the rows' noise, or under a hurdle their probability of clearing it."""
        if self.of_parts:
            return predictor.two_parts.probability(predictor.values, rows.against_draws())
        return predictor.scale(rows)

    def curve(self, predictor: Predictor) -> Curve:
        """Return the function that gives the rows' values under these draws."""
        inverse = self.transform.inverse
        if of_parts := self.of_parts:
            model, values = predictor.two_parts, predictor.values
            return lambda eta, probability: of_parts(model.positive_mean(eta, values), probability)
        if (level := self.above) is not None:
            return lambda eta, sd: predictor.cumulative.above(level, eta, predictor.values)
        if not self.nodes:
            return lambda eta, sd: inverse(eta)
        if exponential := self.transform.exponential:  # The mean of a log-normal is exact.
            return lambda eta, sd: inverse(eta + exponential[0] * sd**2 / 2)
        z, weights = hermegauss(self.nodes)
        # The noise is symmetric, and its lower tail is the one that floats can resolve.
        errors = [
            -np.sign(node) * predictor.noise.standard_quantile(ndtr(-abs(node)), predictor.values)
            for node in z
        ]
        pairs = list(zip(weights / weights.sum(), errors, strict=True))
        return lambda eta, sd: sum(weight * inverse(eta + sd * error) for weight, error in pairs)


def scale_of(fit: Fit, scale: Named, population: Population) -> tuple[Scale, Population]:
    """Return the scale of this name, and the rows with whatever it needs of them."""
    if isinstance(scale, OfHurdle):
        overall, population = scale_of(fit, "fitted", population)
        if scale is OfHurdle.LOG_MEAN:
            return overall._replace(is_logged=True), population
        return overall._replace(of_parts=_log_odds), population
    check_choice("scale", scale, "fitted", "original", "median", "link")
    problem = fit.problem
    check_choice("Under this family, scale", scale, *problem.kind.scales)
    transform = of_linear_predictor(problem, "original" if scale == "median" else scale)
    if transform.is_linear:
        return Scale(transform), population
    if population.is_average_row:
        raise RowsNeededError.of("the training rows")
    if problem.kind.has_hurdle:
        return Scale(transform, of_parts=np.multiply), population
    if problem.kind.linked:  # The inverse link gives the mean itself.
        return Scale(transform, levels=len(problem.schema.levels)), population
    medians, values = Scale(transform, is_median=True), fit.predictor.values
    if scale == "median" or not problem.likelihood.has_moment(transform.growth, values):
        return medians, population
    population = with_noise(fit, population)
    means = _integrated(fit.predictor, transform, population)
    return means or medians, population


def _log_odds(positive_mean: Array, probability: Numeric) -> Numeric:
    return logit(np.clip(probability, 1e-300, 1 - 1e-15))


def _integrated(predictor: Predictor, transform: Transform, population: Population) -> Scale | None:
    """Return the scale of the mean with enough nodes, or None if a few draws would decide it."""
    rows = population.rows.take(sample_positions(len(population.weights), _PROBED_ROWS))
    eta, sd = predictor.mean_linear_predictor(rows)[:, None], predictor.scale(rows)
    with np.errstate(all="ignore"):
        few = predictor.thinned(20)
        values = [Scale(transform, k).curve(few)(eta, few.scale(rows)) for k in _NODES]
        error = [np.abs(found - values[-1]).mean() for found in values]
        tolerance = 1e-3 * np.abs(values[-1] - transform.inverse(eta)).mean()
        enough = [k for k, size in zip(_NODES, error, strict=True) if size <= tolerance]
        if not enough:
            return None
        scale = Scale(transform, enough[0])
        means = scale.curve(predictor)(eta, sd * np.ones(predictor.count))
        return None if lacking_moments(means, np.median(means, axis=1))[0].any() else scale
