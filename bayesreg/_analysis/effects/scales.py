"""The scale of an answer: what a row's linear predictor η is turned into before it is averaged."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

from ..._data.rows import sample_positions
from ..._util.errors import check_choice
from ..._util.types import Array, Numeric
from ..fit import Fit
from ..predict.predictor import Predictor
from ..predict.transform import Transform, of_linear_predictor
from ..summaries.derived import lacking_moments
from .population import Population, RowsNeededError, with_noise

Curve = Callable[[Array, Numeric], Numeric]  # a row's value, from its η and the sd of its noise

_NODES = 2, 3, 5, 9, 17, 33, 65
_PROBED_ROWS = 100


class Scale(NamedTuple):
    """How η is turned into a row's value.

    Attributes:
        transform: The transform whose inverse gives a probability, a count or a median.
        nodes: For the mean of a transformed response, the number of Gauss–Hermite nodes with which
            its noise is integrated out. Otherwise it is 0.
        is_median: Whether the values are medians of the response, and differ from its means.
    """

    transform: Transform
    nodes: int = 0
    is_median: bool = False

    @property
    def is_linear(self) -> bool:
        return self.transform.is_linear

    def curve(self, predictor: Predictor) -> Curve:
        """Return the function that gives the rows' values under these draws."""
        inverse = self.transform.inverse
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


def scale_of(fit: Fit, scale: str, population: Population) -> tuple[Scale, Population]:
    """Return the scale that the user named, and the rows with whatever it needs of them."""
    check_choice("scale", scale, "fitted", "original", "median", "link")
    problem = fit.problem
    check_choice("Under this family, scale", scale, *problem.kind.scales)
    transform = of_linear_predictor(problem, "original" if scale == "median" else scale)
    if transform.is_linear:
        return Scale(transform), population
    if population.is_average_row:
        raise RowsNeededError.of("the training rows")
    if problem.kind.linked:  # The inverse link gives the mean itself.
        return Scale(transform), population
    medians, values = Scale(transform, is_median=True), fit.predictor.values
    if scale == "median" or not problem.likelihood.has_moment(transform.growth, values):
        return medians, population
    population = with_noise(fit, population)
    means = _integrated(fit.predictor, transform, population)
    return means or medians, population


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
