"""Rows with known σ_i, read as the studies of a meta-analysis.

Study i has a true effect of its linear predictor plus Normal(0, τ²), and reports that effect with
the standard error σ_i.
"""

from typing import NamedTuple

import numpy as np

from ..._core.hyperparameters import bounds, is_learned
from ..._core.tracing import compiling
from ..._data.design import Design
from ..._data.rows import Rows
from ..._util import streams
from ..._util.errors import InputError, check_choice
from ..._util.types import Array
from ..fit import Fit
from ..validation.psis import smoothed

MOST_STUDIES = 60


class Meta(NamedTuple):
    """Vectors of draws, at the studies' average moderators and without any offset."""

    pooled: Array
    tau: Array
    i_squared: Array  # the share of a typical study's variance that is τ²
    new_study: Array  # its true effect


class Studies(NamedTuple):
    positions: Array  # among the rows
    y: Array
    sigma: Array
    share: Array  # of the total precision, at the median τ
    shrunken: Array  # (draw, study): its true effect


def is_meta(fit: Fit, requested: bool | None = None) -> bool:
    """Return whether to present a meta-analysis.

    By default, only a fit with a scatter between its rows and no predictors is one.
    """
    problem = fit.problem
    check_choice("meta_analysis", requested, None, True, False)
    needs = {
        "each study's standard error as row_sigma": "row_sigma" in problem.schema.row_arguments,
        "the training rows": problem.rows is not None,
        "exactly reported effects": not problem.likelihood.needs_newton,
        "exact moderators, and so no x_sigma": not problem.schema.x_sigma,
        "two studies or more": problem.data._rows > 1,
        "an intercept": problem.joint.intercept,
        "independent studies, and so no random effects": not problem.groups,
    }
    lacking = [need for need, met in needs.items() if not met]
    if requested and lacking:
        raise InputError(f"A meta-analysis needs {lacking[0]}. Refit, or leave that option out.")
    if requested is None:
        return not (lacking or problem.names) and has_scatter(fit)
    return requested


def has_scatter(fit: Fit) -> bool:
    return fit.problem.noise.scatter_site in fit.problem.noise.hyperparameters


def _tau(fit: Fit) -> Array:
    tau = fit.predictor.values.get(fit.problem.noise.scatter_site, 0.0)
    return tau * np.ones(fit.predictor.count)


def _training(fit: Fit) -> Design:
    if "row_sigma" not in fit.problem.schema.row_arguments or fit.problem.likelihood.needs_newton:
        raise InputError(
            "A forest plot needs each study's exact effect, and its standard error as row_sigma."
        )
    if fit.problem.groups:
        raise InputError("A forest plot is for independent studies. Use plot_group_effects.")
    if fit.problem.schema.x_sigma:
        raise InputError("A forest plot cannot be combined with x_sigma. Use plot_fit.")
    return fit.problem.training


def pool(fit: Fit) -> Meta:
    rows, predictor, tau = _training(fit), fit.predictor, _tau(fit)
    pooled = predictor.linear_predictor(Rows((rows.counts @ rows.X)[None] / rows.counts.sum()))[0]
    typical = _typical_variance(fit, rows.X, rows)
    return Meta(pooled, tau, tau**2 / (tau**2 + typical), pooled + tau * predictor.even_noise)


def _typical_variance(fit: Fit, X: Array, rows: Rows) -> float:
    """Return the typical within-study variance of Higgins and Thompson (2002)."""
    precision, statistics = rows.weights, fit.problem.statistics
    A = np.column_stack([np.ones(len(X)), np.asarray(X) - statistics.mean[:-1]])
    A *= np.sqrt(rows.counts * precision)[:, None]
    left, singular, _ = np.linalg.svd(A / np.maximum(np.linalg.norm(A, axis=0), 1e-300), False)
    left = left[:, singular > 1e-10]
    spare = statistics.count - left.shape[1]
    return spare / (precision @ (rows.counts - np.sum(left**2, axis=1))) if spare > 0 else np.nan


def studies(fit: Fit) -> Studies:
    """Return all the studies, or the most precise of many."""
    rows, predictor, tau = _training(fit), fit.predictor, _tau(fit)
    at = np.sort(np.argsort(-rows.weights, kind="stable")[:MOST_STUDIES])
    weight = rows.counts / (1 / rows.weights + np.median(tau) ** 2)
    eta, sigma = predictor.linear_predictor(rows.take(at)).T, rows.weights[at] ** -0.5
    total = sigma**2 + tau[:, None] ** 2
    reliability, residual = tau[:, None] ** 2 / total, rows.y[at] - eta
    # Under heavy tails a far study's variances are both larger, by the inverse of its weight.
    inflation = 1 / predictor.noise.weight((residual / np.sqrt(total)).T, predictor.values).T
    noise = predictor.noise.standard_sample(streams.fixed(), eta.T.shape, predictor.values).T
    shrunken = eta + reliability * residual + np.sqrt(reliability * inflation) * sigma * noise
    return Studies(at, rows.y[at], sigma, weight[at] / weight.sum(), shrunken)


def other_priors(fit: Fit) -> dict[str, Array | None]:
    """Resample the draws for other priors on τ, or give None where too few draws have weight."""
    likelihood, tau = fit.problem.noise, _tau(fit)
    prior = likelihood.hyperparameters.get(likelihood.scatter_site)
    if prior is None or not is_learned(prior):
        return {}
    names = "half as wide", "twice as wide", "flat"
    if bounds(prior) != (0, np.inf):  # the others would reach where there are no draws
        return dict.fromkeys(names)
    with compiling():
        fitted, narrow, wide = np.asarray(prior.log_prob(tau * np.array([[1], [2], [0.5]])))
    weights, pareto_k = smoothed(np.array([narrow, wide, 0 * fitted]) - fitted)
    good = (pareto_k <= 0.7) & (1 / np.sum(weights**2, axis=1) >= 400)
    # A flat prior needs three spare studies for a proper posterior, and five for a usable tail.
    good[2] &= fit.problem.reduced.dof >= 5
    even = (np.arange(len(tau)) + 0.5) / len(tau)
    return {
        name: np.searchsorted(np.cumsum(weight), even) if usable else None
        for name, weight, usable in zip(names, weights, good, strict=True)
    }
