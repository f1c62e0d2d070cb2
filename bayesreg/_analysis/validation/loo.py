"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, in blocks of rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from ..._core.problem import Problem
from ..._data.rows import Rows
from ..._util.errors import InputError, listed, warn
from ..._util.progress import Progress
from ..._util.threads import parallel_map
from ..._util.types import Array
from ..arviz import loo_result
from ..fit import Fit
from ..predict.correlated import errors_of
from ..predict.predictor import Predictor
from .integrated import Conditional, conditional
from .psis import smoothed, smoothed_means

_MOST_COPIES = 10**7


class LeftOut(NamedTuple):
    """The scores of one copy of each row, as predicted from all the other rows and copies."""

    elpd: Array
    in_sample: Array  # the same log density without leaving the row out
    pareto_k: Array
    pit: Array  # the probability of an observation below y_i
    predicted: Array
    residual: Array  # y_i, or a draw of it if it is not exact, less the predicted mean
    counts: Array
    worst: Array  # the largest residual under any draw of the hyperparameters; inf if unknown

    def take(self, which: Array) -> "LeftOut":
        return LeftOut(*(part[which] for part in self))

    def total(self, values: Array) -> tuple[float, float]:
        """Return the sum over all copies, and its standard error."""
        total = self.counts @ values
        return float(total), float(np.sqrt(self.counts @ (values - total / self.counts.sum()) ** 2))


def reliable_k(draws: int) -> float:
    """Return the largest Pareto k at which this many draws are reliable (Vehtari et al. 2024)."""
    return min(1 - 1 / np.log10(draws), 0.7)


def unreliable(fit: Fit, left: LeftOut) -> Array:
    return ~(left.pareto_k <= reliable_k(fit.predictor.count))


def leave_out(
    fit: Fit,
    which: Array | None = None,
    pit: bool = False,
    draws: Sequence[int] = (500, 2200),
    quick: bool = False,
) -> LeftOut:
    """Score the training rows at the positions `which`, or all of them, by PSIS-LOO.

    If the draws of θ cannot be reweighted for some row, θ is integrated out for the influential
    rows. Each draw may then cost a factorisation, so more `draws` are used only for rows that need
    them. If the result must be `quick`, fewer draws are reweighted, and only ridge is integrated.
    """
    design = fit.problem.training
    if fit.predictor.count < 100:
        raise InputError(f"LOO needs at least 100 draws, and this fit has {fit.predictor.count}.")
    which = np.arange(len(design.y)) if which is None else which
    with Progress("Leaving out", shown=fit.settings.progress and "auto") as bar:
        # The cdf is slow, and fewer draws are enough for a row with little influence.
        few = fit.predictor.thinned(1000) if pit and len(which) > 500 else fit.predictor
        few = fit.predictor.thinned(500) if quick else few
        left = _reweighted(fit.problem, few, which, pit, bar)
        if (
            not quick
            and few.count < fit.predictor.count
            and (again := ~(left.pareto_k <= 0.4)).any()
        ):
            redone = _reweighted(fit.problem, fit.predictor, which[again], pit, bar)
            for part, better in zip(left, redone, strict=True):
                part[again] = better
        again = unreliable(fit, left)
        if quick and again.mean() <= 0.1:
            return left
        if again.any():
            again |= (left.pareto_k > 0.5) | (left.in_sample - left.elpd > 0.5)
        for least in draws:
            if not again.any() or not (
                integrated := conditional(fit, int(again.sum()), least, quick)
            ):
                break
            _integrate(fit, integrated, which, left, np.flatnonzero(again), bar)
            if integrated.predictor.count >= min(fit.predictor.count, draws[-1]):
                break
            again &= (left.pareto_k > reliable_k(integrated.predictor.count)) & (left.pareto_k < 1)
    return left


def _reweighted(
    problem: Problem, predictor: Predictor, which: Array, pit: bool, bar: Progress
) -> LeftOut:
    counts, result = problem.training.counts[which], np.full((6, len(which)), np.nan)

    def fill(places: Array, rows: Rows, block: slice) -> None:
        part, at = rows.take(block), places[block]
        share, eta = np.minimum(counts[at, None], 1), predictor.linear_predictor(part)
        density = predictor.log_likelihood(part, eta)
        if np.all(share == 1) and not pit:
            result[:3, at] = smoothed_means(density)
            if np.isfinite(result[:2, at]).all():
                return
        result[1, at] = log_mean(density)
        weights, result[2, at] = smoothed(density * -share)
        result[0, at] = log_mean(density, weights)
        if pit:
            below, mean, observed = predictor.comparison(part, eta)
            result[3:, at] = [_average(v, weights) for v in (below, mean, observed - mean)]

    for places, rows in errors_of(problem, predictor).given_the_rest(which):
        blocks = predictor.blocks(len(places))
        parallel_map(partial(fill, places, rows), blocks, most=8, progress=bar)
    return LeftOut(*result, counts, np.full(len(which), np.inf))  # type: ignore[call-arg]


def _integrate(
    fit: Fit, integrated: Conditional, which: Array, left: LeftOut, among: Array, bar: Progress
) -> None:
    """Redo these entries of `left`, with importance weights on the hyperparameters alone."""
    rows, predictor = fit.problem.training.marginal(), integrated.predictor
    bar.extend(len(among))
    for at in (among[block] for block in predictor.blocks(len(among), 2**20)):
        share = np.minimum(left.counts[at, None], 1)
        noise = predictor.scale(rows.take(which[at])) ** 2
        error, variance = integrated.moments(which[at])
        others = 1 - share * variance / noise  # the other rows' share of the precision of η
        known = np.all(others > 1e-11, axis=1)
        others[~known], error[~known], variance[~known] = 1.0, 0.0, 0.0
        ratios = share * (np.log(noise) + error**2 / (others * noise)) - np.log(others)
        weights, k = smoothed(ratios / 2)
        error, sd = error / others, np.sqrt(noise + variance / others)
        density = predictor.noise.standard_log_density(error / sd, {}) - np.log(sd)
        left.elpd[at[known]] = log_mean(density, weights)[known]
        left.pareto_k[at] = np.where(known, k, np.inf)
        left.pit[at[known]] = _average(predictor.noise.standard_cdf(error / sd, {}), weights)[known]
        left.residual[at[known]] = _average(error, weights)[known]
        left.predicted[at[known]] = (rows.y[which[at]] - left.residual[at])[known]
        left.worst[at[known]] = np.abs(error).max(axis=1)[known]
        bar.advance(len(at))


def _average(values: Array, weights: Array) -> Array:
    return np.einsum("ij,ij->i", weights, values)


def log_mean(log_values: Array, weights: Array | None = None) -> Array:
    """Return the log of the mean of exp(`log_values`) along each row."""
    top = log_values.max(axis=1)
    relative = np.exp(log_values - top[:, None])
    if weights is None:
        return top + np.log(relative.mean(axis=1))
    # Where one draw has nearly all the weight and almost no density, the sum underflows.
    mean = _average(relative, weights)
    result = top + np.log(np.maximum(mean, 1e-300))
    if (lost := mean < 1e-200).any():
        result[lost] = logsumexp(log_values[lost], b=weights[lost], axis=1)
    return result


def warn_of_interpolation(fit: Fit) -> None:
    if fit.problem.schema.timeline:
        warn(
            "Under AR(1) errors, LOO measures interpolation: each row is predicted from the rows "
            "on both sides of it. For the error of a forecast, use cross_validate()."
        )


def loo(fit: Fit) -> Any:
    """Return ArviZ's LOO result.

    ArviZ sums pointwise values, so each copy of a row gets its own.
    """
    warn_of_interpolation(fit)
    left, labels = leave_out(fit), fit.problem.training.labels
    if (high := unreliable(fit, left)).any():
        warn(
            f"LOO is unreliable for {high.sum():,} of {len(high):,} rows (Pareto k above "
            f"{reliable_k(fit.predictor.count):.2g}): {listed(labels[high].tolist(), 5)}. Those "
            "rows are highly influential. Check them, or use cross_validate()."
        )
    elpd, error = left.total(left.elpd)
    at, pointwise = np.arange(len(labels)), left.elpd * left.counts
    if not np.any(left.counts % 1) and left.counts.sum() <= max(_MOST_COPIES, len(at)):
        at = np.repeat(at, left.counts.astype(int))
        pointwise = left.elpd[at]
    return loo_result(
        labels[at],
        pointwise,
        left.pareto_k[at],
        elpd=elpd,
        se=error,
        p=left.total(left.in_sample)[0] - elpd,
        n_samples=fit.predictor.count,
        n_data_points=len(at),
        warning=bool(high.any()),
        good_k=reliable_k(fit.predictor.count),
    )
