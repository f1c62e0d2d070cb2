"""Predictions in the units of y, where the fit was to a transform of it."""

import numpy as np

from ..._data.rows import Rows
from ..._util.threads import parallel_map
from ..._util.types import Array
from ..summaries.derived import lacking_moments
from .predictor import Predictor
from .quantiles import quantiles
from .transform import Transform


def summarize_undone(
    predictor: Predictor,
    rows: Rows,
    tails: tuple[float, float],
    observation: bool,
    transform: Transform,
) -> Array:
    """Return the columns of `Predictor.summarize` on the original scale, with the median second.

    The back-transformed linear predictor is the median of y. The mean of y depends on the noise
    too, so it is that of a new observation.
    """
    result = np.full((len(rows.X), 8), np.nan)
    noise, model = predictor.even_noise, predictor.model
    has_mean, has_sd = (model.has_moment(k * transform.growth, predictor.values) for k in (1, 2))

    def fill(block: slice) -> None:
        part, out = rows.take(block), result[block]
        eta = predictor.linear_predictor(part)
        if observation:
            scale = predictor.scale(part)
            mean, _, sd, *limits = _describe(transform.inverse(eta + scale * noise), tails)
            if (exponential := transform.exponential) and model.normal_errors:
                mean, sd = _lognormal_moments(transform.inverse(eta), scale, *exponential)
            out[:, 0], out[:, 5] = mean if has_mean else np.nan, sd if has_sd else np.nan
            out[:, 6], out[:, 7] = limits
        mean, *rest = _describe(transform.inverse(eta), tails)
        out[:, 1:5] = np.column_stack(rest)
        if transform.is_identity:
            out[:, 0] = mean

    parallel_map(fill, predictor.blocks(len(rows.X)), most=8)
    return result


def _lognormal_moments(
    median: Array, scale: Array, rate: float, limit: float
) -> tuple[Array, Array]:
    """Return the mean and sd of y, with Gaussian noise integrated out in closed form.

    Draws of the noise would give them only roughly, since a log-normal's moments depend on its
    tail. Whether σ is too uncertain for them is decided from the noise alone, and so alike for each
    row.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        factor = np.exp((rate * scale) ** 2 / 2) * np.ones(median.shape[1])
        means = (median - limit) * factor
        variance = np.mean(means**2 * (factor**2 - 1), axis=1) + means.var(axis=1)
        no_mean, no_sd = lacking_moments(median, np.median(median, axis=1))
        no_mean |= lacking_moments(factor, np.median(factor, axis=1))[0]
        no_sd |= no_mean | lacking_moments(factor**4, np.median(factor**4, axis=1))[0]
        mean, sd = limit + means.mean(axis=1), np.sqrt(variance)
        return np.where(no_mean, np.nan, mean), np.where(no_sd, np.nan, sd)


def _describe(draws: Array, tails: tuple[float, float]) -> list[Array]:
    """Return the mean, median, sd and limits. A moment is NaN if a few draws would decide it."""
    median, lower, upper = quantiles(draws, (0.5, *tails)).T
    with np.errstate(invalid="ignore", over="ignore"):
        no_mean, no_sd = lacking_moments(draws, median)
        mean, sd = draws.mean(axis=1), draws.std(axis=1, ddof=int(draws.shape[1] > 1))
    return [np.where(no_mean, np.nan, mean), median, np.where(no_sd, np.nan, sd), lower, upper]
