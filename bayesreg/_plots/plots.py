"""From a fit to the arrays and labels that each figure draws."""

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from .._analysis.checks.calibration import Forecasts
from .._analysis.checks.residuals import Residuals, quantile_residuals, residuals_of
from .._analysis.fit import Fit
from .._analysis.predict.correlated import errors_of
from .._analysis.selection.select import SelectionResult
from .._analysis.summaries import group_effects, meta, summary
from .._analysis.summaries.collinearity import CollinearSet
from .._analysis.validation.held_out import HeldOut
from .._core.refusals import check_mode
from .._core.true_predictors import as_exact
from .._data.rows import Rows, sample_positions
from .._data.x_sigma import X_SIGMA
from .._display.hurdle import rows_of_hurdle
from .._display.labels import name_of, response_name, term_name
from .._display.wording import link_name
from .._util import streams
from .._util.errors import InputError, tail_probabilities
from .._util.types import Array
from . import discrete, figures, shares
from .canvas import plain
from .caterpillar import MOST_NAMED, caterpillars
from .effects import level_names
from .figures import Intervals
from .forest import forest_plot
from .sizes import MOST_SHOWN, by_size

_MOST_POINTS = 3000
_NO_COEFFICIENTS = "The model has no coefficients to plot. For a smooth, use plot_effect."


def _marginals(fit: Fit, prob: float, most: int, reported: summary.Marginals | None) -> Intervals:
    """Return the intervals. The report passes its own marginals, and a browser draws its text."""
    if not len(fit.problem.schema.features.outside_smooths):
        raise InputError(_NO_COEFFICIENTS)
    summarised = reported or summary.marginals(fit.draws["coef"], prob)
    names = [plain(name_of(fit, name), most, bool(reported)) for name in fit.problem.names]
    return Intervals(
        names, summarised.mean, summarised.lower, summarised.upper, fit.mode and fit.mode.coef
    )


def _sds(fit: Fit) -> np.ndarray:
    return fit.problem.statistics.spread(fit.problem.joint.intercept)[:-1]


def coefficients(
    fit: Fit,
    prob: float,
    standardized: bool,
    reported: summary.Marginals | None = None,
    shown: Array | None = None,
) -> Figure:
    if fit.problem.kind.has_hurdle and not reported:
        return _of_both_parts(fit, prob, standardized)
    all_of = _marginals(fit, prob, 28, reported)
    all_of = all_of.times(_sds(fit)) if standardized else all_of
    all_of = all_of.take(fit.problem.schema.features.outside_smooths if shown is None else shown)
    if reported and len(all_of.names) > figures.MOST_ROWS:  # its table names the largest
        return figures.in_order(all_of, "change per sd")
    response = plain(name_of(fit, link_name(fit.problem)), 18, bool(reported))
    xlabel = f"change in {response} per {'sd' if standardized else 'unit'}"
    return figures.coefficients(all_of, xlabel, f"{100 * prob:g}% interval")


def _of_both_parts(fit: Fit, prob: float, standardized: bool) -> Figure:
    table = summary.summarize(fit, prob, standardized)
    own = np.array(fit.problem.names)[fit.problem.schema.features.outside_smooths]
    if not (labels := [*own, *list(rows_of_hurdle(fit.problem))[1:]]):
        raise InputError(_NO_COEFFICIENTS)
    names, table = [plain(label, 28) for label in labels], table.loc[labels]
    mean, lower, upper, mode = (table[c].to_numpy() for c in ("mean", "lower", "upper", "map"))
    per = "sd" if standardized else "unit"
    xlabel = f"change per {per} in the {link_name(fit.problem)}, or in the hurdle's log odds"
    intervals = Intervals(names, mean, lower, upper, fit.mode and mode)
    return figures.coefficients(intervals, xlabel, f"{100 * prob:g}% interval")


def map_vs_posterior(
    fit: Fit, prob: float, reported: summary.Marginals | None = None, shown: Array | None = None
) -> Figure:
    check_mode(fit.problem.prior)
    all_of = _marginals(fit, prob, 24, reported)
    draws, sds = fit.predictor.values["coef"], _sds(fit)
    shown = fit.problem.schema.features.outside_smooths if shown is None else shown
    if len(shown) < len(sds):
        all_of, draws, sds = all_of.take(shown), draws[:, shown], sds[shown]
    if reported and len(all_of.names) > figures.MOST_ROWS:
        return figures.against_map(all_of.times(sds))
    return figures.map_vs_posterior(all_of, draws, sds, f"{100 * prob:g}% interval")


def calibration(fit: Fit, prob: float, held: HeldOut | None, browser: bool = False) -> Figure:
    kind, forecasts = fit.problem.kind, Forecasts.of(fit, held)
    z = special.ndtri(tail_probabilities(prob)[1])
    if kind.has_levels:
        bins = forecasts.level_bins(fit)
        ends = np.clip([bins.observed - z * bins.error, bins.observed + z * bins.error], 0, 1)
        return shares.calibration(bins.predicted, bins.observed, ends, *level_names(fit, browser))
    bins = forecasts.bins()
    ends = np.clip(bins.observed + np.outer([-z, z], bins.error), *kind.limits)
    name = "probability" if kind.has_outcomes else plain(response_name(fit), 28, browser)
    roc = forecasts.roc() if kind.has_outcomes else None
    return discrete.calibration(bins.predicted, bins.observed, ends, name, roc)


def fit(fit: Fit, prob: float, browser: bool = False, unseen: Residuals | None = None) -> Figure:
    # The points of such a response would lie in a few rows, and hide each other.
    if fit.problem.kind.discrete or fit.problem.kind.has_hurdle:
        return calibration(fit, prob, None)
    design, schema = fit.problem.training, fit.problem.schema
    which = design.sample_of_cases(_MOST_POINTS)
    response, tails = plain(response_name(fit), 28, browser), tail_probabilities(prob)
    which = unseen.positions if unseen else which
    y, side = design.y[which], fit.problem.likelihood.unbounded(design)[which]
    if unseen:
        return figures.observed_against_fitted(
            unseen.fitted, y, side, response, "held-out prediction of"
        )
    if len(fit.problem.names) != 1 or schema.has_offset or schema.groups:
        fitted, bars = residuals_of(fit).fitted[which], _error_bars(fit, which, of_fitted=True)
        return figures.observed_against_fitted(fitted, y, side, response, bars=bars)
    x = design.X[:, 0]
    grid = np.linspace(x.min(), x.max(), 100)
    known = design.weights is None and schema.noise.names in ((), schema.features.names)
    Z = grid[:, None] - fit.problem.noise_centre if schema.noise.names else None
    rows = Rows(grid[:, None], Z=Z)
    # A band for the true x would not hold the measured points.
    bands = fit.predictor.summarize(rows, tails, observation=known and not schema.x_sigma)
    labels = plain(name_of(fit, fit.problem.names[0]), 40, browser), response, f"{100 * prob:g}%"
    return figures.line_fit(x[which], y, side, _error_bars(fit, which), grid, bands, labels)


def _error_bars(fit: Fit, which: Array, of_fitted: bool = False) -> figures.ErrorBars:
    """Return the rows' sds along y, and along the one predictor or else the fitted values."""
    rows, model = fit.problem.training, fit.problem.likelihood
    if (truth := model.true_predictors) is None:
        is_shown = fit.problem.schema.known_noise and not of_fitted
        return figures.ErrorBars(rows.marginal().weights[which] ** -0.5 if is_shown else None)
    rows, sds = rows.take(which), rows.columns[X_SIGMA][which]
    is_known = fit.problem.schema.known_noise
    of_y = rows.weights**-0.5 if is_known else model.scale(fit.medians, as_exact(rows))
    return figures.ErrorBars(
        of_y, truth.variance(fit.medians, sds) ** 0.5 if of_fitted else sds[:, 0]
    )


def residuals(fit: Fit, unseen: Residuals | None = None) -> Figure:
    rows = fit.problem.training
    positions, fitted, standardised = (unseen or residuals_of(fit)).of_cases(
        rows, max(len(rows.y), 100_000)
    )
    n = len(fitted)
    if fit.problem.kind.linked:
        which = sample_positions(n, _MOST_POINTS)
        expected = special.ndtri((np.arange(len(which)) + 0.5) / len(which))
        labels = "quantile residual", "normal quantile"
        return figures.residuals(
            fitted[which],
            quantile_residuals(fit, positions[which]),
            expected,
            labels,
            fit.problem.kind.fitted_name,
        )
    # The extremes are what the plot is for, so a sample always keeps them.
    order = np.argsort(standardised)
    ranks = np.unique(np.r_[0 : min(n, 50), max(n - 50, 0) : n, sample_positions(n, _MOST_POINTS)])
    expected = fit.problem.noise.standard_quantile((ranks + 0.5) / n, fit.medians)
    return figures.residuals(fitted[order[ranks]], standardised[order[ranks]], expected)


def predictive(fit: Fit, browser: bool = False) -> Figure:
    # A density cannot show a mass at zero, and a hurdle's intercept reproduces its size anyway.
    above_zero = fit.problem.kind.has_hurdle and not fit.problem.kind.discrete
    fit = fit.main_part if above_zero else fit
    design = fit.problem.training
    which = design.sample_of_cases(_MOST_POINTS)
    few, random = fit.predictor.thinned(40), streams.fixed()
    simulated = errors_of(fit.problem, few).replicated(which, random).T
    rows = design.marginal().take(which)
    eta, values = fit.predictor.mean_linear_predictor(rows), fit.medians
    y, name = fit.problem.likelihood.completed(eta, values, rows), response_name(fit)
    if (kind := fit.problem.kind).has_levels:
        return shares.frequencies(y, simulated, *level_names(fit, browser))
    if kind.discrete:
        return discrete.frequencies(y, simulated, plain(name, 40, browser))
    (y, label), (simulated, _) = (kind.for_density(part, name) for part in (y, simulated))
    label = plain(label, 40, browser) + (", where it is above zero" if above_zero else "")
    return figures.predictive(y, simulated, label)


def groups(fit: Fit, name: str | None, prob: float, browser: bool = False) -> Figure:
    table, panels = group_effects.group_effects(fit, name, prob), {}
    for effect, rows in table.groupby("effect", sort=False):
        names = [plain(str(level), 24, browser) for level in rows.index[: MOST_NAMED + 1]]
        ends = (rows[column].to_numpy() for column in ("mean", "lower", "upper"))
        panels[str(effect)] = Intervals(names, *ends, None)  # type: ignore[call-arg]
    titles = [plain(name_of(fit, effect), 24, browser) for effect in panels]
    grouping = plain(name_of(fit, str(table.index.name)), 28, browser)
    response = plain(name_of(fit, link_name(fit.problem)), 24, browser)
    xlabel = f"effect on {response}, with {100 * prob:g}% intervals"
    return caterpillars(list(panels.values()), titles, grouping, xlabel)


def selection(search: SelectionResult, browser: bool = False) -> Figure:
    table = search.table[: MOST_SHOWN + 1]
    names = [
        "(none)",
        *(
            plain(term_name(search.fit, term) if browser else term, 22, browser)
            for term in table["term"][1:]
        ),
    ]
    panels = {
        title: (table[f"{name}_diff"].to_numpy(), table[f"{name}_diff_se"].to_numpy())
        for title, name in (("difference in elpd", "elpd"), ("difference in error", "rmse"))
    }
    return by_size(names, panels, search.suggested_size)


def patterns(fit: Fit, collinear: CollinearSet) -> Figure:
    loadings = np.array([pattern.loadings for pattern in collinear.patterns])
    # Scattered columns have no order of their own, so they take that of the first pattern.
    scattered = np.ptp(collinear.columns) >= 1.05 * len(collinear.columns)
    order = np.argsort(loadings[0]) if scattered else np.arange(len(collinear.columns))
    ticks = np.linspace(0, len(order) - 1, 5).astype(int)
    names = [
        plain(name_of(fit, fit.problem.names[j]), 14, True) for j in collinear.columns[order[ticks]]
    ]
    return figures.patterns(loadings[:, order], ticks, names)


def forest(fit: Fit, prob: float, browser: bool = False) -> Figure:
    studies, pooled, problem = meta.studies(fit), meta.pool(fit), fit.problem
    labels = problem.training.labels
    names = [plain(str(label), 32, browser) for label in labels[studies.positions]]
    reach = special.ndtri(tail_probabilities(prob)[1]) * studies.sigma
    reported = Intervals(names, studies.y, studies.y - reach, studies.y + reach, None)

    def intervals(names: list[str], draws: np.ndarray) -> Intervals:
        summarised = summary.marginals(draws, prob)
        return Intervals(names, summarised.mean, summarised.lower, summarised.upper, None)

    totals = {"pooled" + (", at average moderators" if problem.names else ""): pooled.pooled}
    totals |= {"a new study": pooled.new_study} if meta.has_scatter(fit) else {}
    xlabel = f"{plain(response_name(fit), 28, browser)}, with {100 * prob:g}% intervals"
    xlabel += (
        f"\n(the {len(names)} most precise of {len(labels):,})" if len(names) < len(labels) else ""
    )
    return forest_plot(
        reported,
        studies.share,
        intervals(names, studies.shrunken) if meta.has_scatter(fit) else None,
        intervals(list(totals), np.column_stack(list(totals.values()))),
        xlabel,
    )
