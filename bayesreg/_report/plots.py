"""From a fit to the arrays and labels that each figure draws."""

import numpy as np
from matplotlib.figure import Figure

from .._analysis.adequacy import residuals_of, some_rows
from .._analysis.fit import Fit
from .._analysis.predictive import Cases
from .._analysis.summary import marginals
from .._core.likelihood import Rows
from .._core.refusals import check_mode
from .._util.errors import InputError, tail_probabilities
from . import figures
from .canvas import plain
from .figures import Marginals

_MOST_POINTS = 3000


def _marginals(fit: Fit, prob: float, most: int, browser: bool) -> Marginals:
    if not fit.problem.names:
        raise InputError("The model has no coefficients to plot.")
    found = marginals(fit.draws["coef"], prob)
    names = [plain(name, most, browser) for name in fit.problem.names]
    return Marginals(names, found.mean, found.lower, found.upper, fit.mode and fit.mode.coef)


def _sds(fit: Fit) -> np.ndarray:
    return fit.problem.statistics.spread(fit.problem.joint.intercept)[:-1]


def _brief(fit: Fit, browser: bool) -> bool:
    """In the report, a table names the coefficients that stand out among many."""
    return browser and len(fit.problem.names) > figures.MOST_ROWS


def coefficients(fit: Fit, prob: float, standardized: bool, browser: bool = False) -> Figure:
    all_of = _marginals(fit, prob, 28, browser)
    all_of = all_of.times(_sds(fit)) if standardized else all_of
    if _brief(fit, browser):
        return figures.in_order(all_of, "change per sd")
    response = plain(fit.problem.schema.response, 18, browser)
    xlabel = f"change in {response} per {'sd' if standardized else 'unit'}"
    return figures.coefficients(all_of, xlabel, f"{100 * prob:g}% interval")


def map_vs_posterior(fit: Fit, prob: float, browser: bool = False) -> Figure:
    check_mode(fit.problem.prior)
    all_of = _marginals(fit, prob, 24, browser)
    if _brief(fit, browser):
        return figures.against_map(all_of.times(_sds(fit)))
    return figures.map_vs_posterior(
        all_of, fit.predictor.values["coef"], _sds(fit), f"{100 * prob:g}% interval"
    )


def fit(fit: Fit, prob: float, browser: bool = False) -> Figure:
    design, schema = fit.problem.needing_rows("plot_fit"), fit.problem.schema
    which = some_rows(len(design.y), _MOST_POINTS)
    response, tails = plain(schema.response, 28, browser), tail_probabilities(prob)
    if len(fit.problem.names) != 1 or design.offset is not None:
        return figures.observed_against_fitted(
            residuals_of(fit)[0][which], design.y[which], response
        )
    x = design.X[:, 0]
    grid = np.linspace(x.min(), x.max(), 100)
    known = design.weights is None and schema.noise.names in ((), schema.features.names)
    Z = grid[:, None] - fit.problem.noise_centre if schema.noise.names else None
    rows = Cases(grid[:, None], Rows(Z=Z))
    bands = fit.predictor.summarize(rows, tails, observation=known)
    errors = (
        design.weights[which] ** -0.5
        if design.weights is not None and "row_sigma" in schema.row_arguments
        else None
    )
    labels = plain(fit.problem.names[0], 40, browser), response, f"{100 * prob:g}%"
    return figures.line_fit(x[which], design.y[which], errors, grid, bands, labels)


def residuals(fit: Fit) -> Figure:
    fitted, standardised = residuals_of(fit)
    n = len(fitted)
    # The extremes are what the plot is for, so a sample always keeps them.
    order = np.argsort(standardised)
    ranks = np.unique(np.r_[0 : min(n, 50), max(n - 50, 0) : n, some_rows(n, _MOST_POINTS)])
    expected = fit.problem.likelihood.quantile((ranks + 0.5) / n, fit.held.joint.given)
    return figures.residuals(fitted[order[ranks]], standardised[order[ranks]], expected)


def predictive(fit: Fit, browser: bool = False) -> Figure:
    design = fit.problem.needing_rows("A predictive check")
    which = some_rows(len(design.y), _MOST_POINTS)
    rows = Cases.training(fit.problem, "A predictive check").take(which)
    simulated = fit.predictor.thinned(40).observations(rows, np.random.default_rng(0)).T
    counts = None if design.counts is None else design.counts[which]
    return figures.predictive(
        design.y[which], simulated, counts, plain(fit.problem.schema.response, 40, browser)
    )
