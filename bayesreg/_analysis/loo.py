"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, in blocks of rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from .._util.errors import InputError, listed, warn
from .._util.progress import Progress
from .._util.threads import parallel_map
from .._util.types import Array
from .arviz import loo_result
from .fit import Fit
from .predictive import Cases
from .psis import smoothed, smoothed_means

_MOST_COPIES = 10**7


class LeftOut(NamedTuple):
    """For one copy of each row, as predicted from all the other rows and copies."""

    elpd: Array
    in_sample: Array  # the same log density without leaving the row out
    pareto_k: Array
    pit: Array  # the probability of an observation below y_i
    residual: Array  # y_i less the predicted mean
    counts: Array

    def total(self, values: Array) -> tuple[float, float]:
        """The sum over all copies, and its standard error."""
        total = self.counts @ values
        return float(total), float(np.sqrt(self.counts @ (values - total / self.counts.sum()) ** 2))


def reliable_k(draws: int) -> float:
    """The Pareto k up to which this many draws give a usable estimate (Vehtari et al. 2024)."""
    return min(1 - 1 / np.log10(draws), 0.7)


def leave_out(fit: Fit, which: Array | None = None, pit: bool = False) -> LeftOut:
    """For the training rows at the positions `which`, or for all."""
    rows, design, predictor = Cases.training(fit.problem, "LOO"), fit.problem.rows, fit.predictor
    assert design is not None
    if predictor.count < 100:
        raise InputError(f"LOO needs at least 100 draws, and this fit has {predictor.count}.")
    which = np.arange(len(design.y)) if which is None else which
    counts = np.ones(len(which)) if design.counts is None else design.counts[which]
    result = np.full((5, len(which)), np.nan)

    def fill(block: slice) -> None:
        part, share = rows.take(which[block]), np.minimum(counts[block, None], 1)
        density, residual = predictor.log_likelihood(part, design.y[which[block]])
        if not pit and np.all(share == 1):
            result[:3, block] = smoothed_means(density)
            if np.isfinite(result[:2, block]).all():
                return
        result[1, block] = log_mean(density)
        weights, result[2, block] = smoothed(density * -share)
        result[0, block] = log_mean(density, weights)
        if pit:
            below = predictor.law.cdf(residual, predictor.values)
            result[3, block] = np.einsum("ij,ij->i", weights, below)
            result[4, block] = np.einsum("ij,ij->i", weights, residual * predictor.scale(part))

    with Progress("Leaving out", shown=fit.settings.progress and "auto") as bar:
        parallel_map(fill, predictor.blocks(len(which)), most=8, progress=bar)
    return LeftOut(*result, counts)  # type: ignore[call-arg]


def log_mean(log_values: Array, weights: Array | None = None) -> Array:
    """Along each row."""
    top = log_values.max(axis=1)
    relative = np.exp(log_values - top[:, None])
    if weights is None:
        return top + np.log(relative.mean(axis=1))
    # Where one draw has nearly all the weight and next to no density, the sum underflows.
    mean = np.einsum("ij,ij->i", weights, relative)
    result = top + np.log(np.maximum(mean, 1e-300))
    if (lost := mean < 1e-200).any():
        result[lost] = logsumexp(log_values[lost], b=weights[lost], axis=1)
    return result


def _unreliable(fit: Fit, left: LeftOut, name: str = "") -> int:
    limit = reliable_k(fit.predictor.count)
    high = ~(left.pareto_k <= limit)
    if high.any():
        labels = fit.problem.needing_rows("LOO").labels[high].tolist()
        warn(
            f"LOO{name} is unreliable for {high.sum():,} of {len(high):,} rows (Pareto k above "
            f"{limit:.2g}): {listed(labels, 5)}. The fit leans heavily on them. Check them, try "
            "StudentNoise, or cross-validate by refitting."
        )
    return int(high.sum())


def loo(fit: Fit) -> Any:
    """ArviZ sums the pointwise values, so each copy of a row gets one, as in `to_arviz`."""
    left, labels = leave_out(fit), fit.problem.needing_rows("LOO").labels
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
        warning=_unreliable(fit, left) > 0,
        good_k=reliable_k(fit.predictor.count),
    )


def compare(fits: Mapping[Any, Fit]) -> pd.DataFrame:
    (first_name, first), *others = (
        (name, fit.problem.needing_rows("LOO")) for name, fit in fits.items()
    )
    for name, rows in others:
        a, b = (np.ones(len(r.y)) if r.counts is None else r.counts for r in (first, rows))
        if not (np.array_equal(first.y, rows.y) and np.array_equal(a, b)):
            raise InputError(
                f"{first_name!r} ({len(first.y):,} rows) and {name!r} ({len(rows.y):,} rows) were "
                "fitted to different rows or responses, so their LOO scores cannot be compared. "
                "Fit both to the same rows, in the same order."
            )
    left = {name: leave_out(fit) for name, fit in fits.items()}
    ranked = sorted(left, key=lambda name: -left[name].total(left[name].elpd)[0])
    table = [
        (
            rank,
            *left[name].total(left[name].elpd),
            left[name].total(left[name].in_sample - left[name].elpd)[0],
            *left[name].total(left[name].elpd - left[ranked[0]].elpd),
            _unreliable(fits[name], left[name], f" of {name!r}"),
        )
        for rank, name in enumerate(ranked)
    ]
    columns = ["rank", "elpd", "se", "p_loo", "elpd_diff", "diff_se", "unreliable_rows"]
    return pd.DataFrame(table, index=ranked, columns=columns)
