"""The report's sections of results: predictions, coefficients and the MAP."""

from typing import Any

import numpy as np
import pandas as pd

from .._analysis.fit import Fit, parameter_labels
from .._analysis.predict import prediction
from .._analysis.summaries import importance
from .._analysis.summaries.summary import Marginals, as_differences, summarize
from .._core.true_predictors import SD
from .._data.new_rows import new_groups
from .._data.row_columns import ROW_COLUMNS
from .._data.tables.frames import first_rows, has_names
from .._data.x_sigma import sds_among
from .._display import hurdle, wording
from .._display.display import number
from .._display.labels import name_of, response_name
from .._engine.mcmc.convergence import standard_error
from .._engine.mode.check import check as check_estimate
from .._plots import plots
from .._util.errors import InputError
from .._util.types import Array
from . import forecast
from .main_effect import handful
from .page import Alert, Block, Table, first, picture, supported
from .units import Units, alike, joined, probability

_MOST_COEFFICIENTS, _MOST_ROWS, _FEW = 1000, 25, 30


def predictions(fit: Fit, new_data: Any, prob: float) -> tuple[list[Block], list[Block]]:
    """Return the section of predictions, and their figure if they are a forecast."""
    if fit.problem.schema.unnamed_offset:
        raise InputError(
            "new_data cannot bring an offset that the fit had as an array. Make it a column of "
            "both tables, and fit with its name as offset."
        )
    data, total = first_rows(new_data, 200)
    keywords: dict[str, Any] = {name: None for name, c in ROW_COLUMNS.items() if c.for_new_rows}
    for name, column in fit.problem.schema.row_arguments.items():
        if name in keywords and has_names(data) and column in data:
            keywords[name] = column
    keywords["x_sigma"] = sds_among(fit.problem.schema, data if has_names(data) else ())
    units, kind, unseen = Units.of(fit), fit.problem.kind, ""
    plain = units.transform.is_identity or kind.linked
    options: dict[str, Any] = keywords | {
        "scale": "fitted" if plain else "original",
        "moments": False,
        "missing": "impute" if fit.problem.schema.imputes else "drop",
    }
    try:
        options["extrapolation"] = far = fit.problem.extrapolation()
        table = prediction.predict(fit, data, prob, **options)
    except InputError:  # any cause but an unseen level is raised again
        options["extrapolation"] = far = fit.problem.extrapolation()
        table = prediction.predict(fit, data, prob, new_levels="prior", **options)
        unseen = (
            "Some rows have a level that the fit has not seen. It is taken to be like the other "
            "levels, which widens those rows' intervals. Check that it is not a misspelling."
        )
    sentences = far.sentences(len(table) // (len(fit.problem.schema.levels) or 1))
    alerts = [
        *map(Alert, filter(None, [unseen, *new_groups(fit.problem.schema, data), *sentences]))
    ]
    if levels := fit.problem.schema.levels:
        return [*alerts, _by_level(table, levels, total, prob)], []
    known, drawn = table["lower"].notna().to_numpy(), []
    if times := forecast.times_of(fit, data, known):
        drawn = forecast.figure(fit, times, table[known], prob)
        labels = np.array(table.index.to_flat_index(), object)
        labels[known] = times.labels
        table.index = pd.Index(labels, name=name_of(fit, times.name))
    rows = []
    for label, row in table.iterrows():
        centre = row["mean" if plain else "median"]
        average = _ends(row, "")
        one = _ends(row, "obs_")
        error = min(centre - row["lower"], row["upper"] - centre) / 100
        rows.append([label, supported(centre, error), average, one])
    note = first(total, len(rows), "first rows")
    note += f"Both are {100 * prob:g}% intervals."
    note += " A prediction is a median: half of such cases lie above it." if not plain else ""
    if true := [n for n in fit.problem.schema.x_sigma if n not in (keywords["x_sigma"] or ())]:
        note += f" The values of {joined([name_of(fit, n) for n in true])} are taken as exact."
    note += " A row with a missing value has no prediction." if table["lower"].isna().any() else ""
    such = f"{'average' if plain else 'median'} of such cases"
    predicted = units.centre if kind.linked else f"predicted {units.name}"
    head = [table.index.name or "row", predicted, such, "one such case"]
    if kind.has_outcomes and not keywords["trials"]:
        head, rows = head[:-1], [row[:-1] for row in rows]  # one case is simply a yes or a no
        note = note.replace("Both are", "These are")
    return [*alerts, Table(head, rows, note, shown=10)], drawn


def _by_level(table: pd.DataFrame, levels: tuple[str | int, ...], total: int, prob: float) -> Table:
    """Tabulate the predictions of an ordered response, with a column for each level."""
    labels = table.index.droplevel(-1)[:: len(levels)]
    percent = 100 * table[["mean", "lower", "upper"]].to_numpy().reshape(len(labels), -1, 3)
    rows = [
        [label, *("–" if np.isnan(p[0]) else "{}% ({}% to {}%)".format(*alike(*p)) for p in row)]
        for label, row in zip(labels, percent, strict=True)
    ]
    note = first(total, len(rows), "first rows")
    note += f"Each is the probability of that level, with its {100 * prob:g}% interval."
    note += " A row with a missing value has no prediction." if np.isnan(percent).any() else ""
    return Table([labels.name or "row", *map(str, levels)], rows, note, shown=10)


def _ends(row: pd.Series, prefix: str) -> str:
    ends = row[f"{prefix}lower"], row[f"{prefix}upper"]
    if np.isnan(ends).any():
        return "–"
    error = (ends[1] - ends[0]) / 200
    error = 1.0 if prefix and not np.any(np.mod(ends, 1)) else error  # counts
    return " to ".join(supported(end, error if np.isfinite(error) else 0) for end in ends)


def column_order(fit: Fit, summary: Marginals, shown: Array) -> list[int]:
    """Order the `shown` columns by effect, largest first, and put the rarest levels last."""
    few = _counts(fit) < handful(fit)
    sizes = np.abs(summary.mean) * importance.column_sds(fit)
    return shown[np.lexsort([-sizes[shown], few[shown]])].tolist()


def _counts(fit: Fit) -> np.ndarray:
    """Return the number of rows of each level, and NaN for any other column."""
    counts, totals = np.full(len(fit.problem.names), np.nan), importance.column_totals(fit)
    for term in importance.terms(fit.problem.schema.features):
        if term.has_cells:
            counts[term.columns] = totals[term.columns]
    return counts


def coefficients(fit: Fit, summary: Marginals, order: list[int], prob: float) -> list[Block]:
    counts, many = _counts(fit), len(order) > _FEW
    at = np.array(order[:_MOST_COEFFICIENTS] if many else sorted(order), dtype=int)
    if many:  # the first few by size, and the rest where they can be looked up
        at[15:].sort()
    table, start = summarize(fit, prob, columns=at), len(fit.problem.intercept_labels)
    table, of_hurdle = hurdle.apart(fit.problem, table)
    counted, sds = bool(np.isfinite(counts).any()), parameter_labels(fit.problem, {SD: None})
    rows = []
    for k, row in enumerate(table.itertuples(), -start):
        signed = k < len(at) or (": " in row.Index and row.Index not in sds)
        count = counts[at[k]] if 0 <= k < len(at) else np.nan
        rows.append(
            [
                *_estimate(fit, row),
                _sign(row.prob_positive) if signed else "",
                *(["" if np.isnan(count) else f"{count:,.10g}"] if counted else []),
            ]
        )
    note = "The 15 largest come first, other than levels with a handful of rows. " if many else ""
    note += first(len(order), len(at), "largest coefficients") + (
        f"In units of {wording.link_name(fit.problem)} for each unit of a column, with "
        f"equal-tailed {100 * prob:g}% intervals. Each row is rounded to the digits that its Monte "
        "Carlo error supports."
    )
    shown = len(rows) - len(at) + 15 if many else len(rows)
    if many:
        rows = rows[:start] + rows[start + len(at) :] + rows[start : start + len(at)]
    head = [
        "parameter",
        "posterior mean",
        "posterior sd",
        "lower limit",
        "upper limit",
        "P(>\N{NO-BREAK SPACE}0)",
        *(["rows"] if counted else []),
    ]
    blocks: list[Block] = [Table(head, rows, note, shown)]
    if order:
        caption = (
            "Each coefficient times the sd of its column, so that their sizes can be compared."
        )
        blocks.insert(
            0,
            picture(lambda: plots.coefficients(fit, prob, True, summary, np.sort(order)), caption),
        )
    if not len(of_hurdle):
        return blocks
    name = response_name(fit)
    rows = [[*_estimate(fit, r), probability(r.prob_positive)] for r in of_hurdle.itertuples()]
    note = "In units of log odds for each unit of a column."
    whether: list[Block] = [f"Whether {name} is above zero:", Table(head[:6], rows, note, _FEW)]
    return [f"How large {name} is, where it is above zero:", *blocks, *whether]


def _estimate(fit: Fit, row: Any) -> list[str]:
    """Write a summary's row: its name, mean, sd and limits."""
    values = row.mean, row.sd, row.lower, row.upper
    return [name_of(fit, row.Index), *(supported(value, row.mcse) for value in values)]


def _sign(prob_positive: float) -> str:
    return "assumed" if np.isnan(prob_positive) else probability(prob_positive)


def map_against_posterior(original: Fit, summary: Marginals, prob: float) -> list[Block]:
    fit, shown = as_differences(original)
    mode, names = fit.mode, fit.problem.names
    if mode is None or not names:
        return [fit.problem.prior.no_mode or ""] if names else []
    penalty, linked = fit.at_medians.penalty, fit.problem.kind.linked
    gap = (mode.coef - summary.mean) / np.where(summary.sd > 0, summary.sd, np.inf)
    at = shown[np.argsort(-np.abs(gap[shown]))[:_MOST_ROWS]] if len(shown) > 13 else shown
    errors = standard_error(fit.draws["coef"][..., at]) if len(at) else ()
    rows = [
        [
            name_of(fit, names[j]),
            supported(mode.coef[j], error) if mode.coef[j] else "0",
            supported(summary.mean[j], error),
            supported(gap[j], 0.1),
            *(number(weight, 3) for weight in penalty.weights[:, j]),
        ]
        for j, error in zip(at, errors, strict=True)
    ]
    misfit, variance = ("the deviance", "") if linked else ("Σω_i r_i²", "σ²")
    if fit.problem.schema.x_sigma:  # S_i depends on θ, so its logarithm stays.
        misfit = "σ²Σ(r_i²/S_i + log S_i), where S_i is a row's variance given its measured x,"
    note = first(len(shown), len(rows), "widest gaps")
    note += f"The MAP minimises {misfit} + Σ{penalty.formula}"
    if len(fit.problem.columns.custom):
        note += f", plus {variance}(θ_j − mean)²/sd² for each custom prior or smooth"
    if fit.problem.groups:
        note += f", plus {variance}uᵀΣ⁻¹u for each group's effects"
    note += ", with λ in the data's own units."
    if len(fit.problem.columns.constrained):
        note += " It is the minimum among the values that the constraints allow."
    assert original.mode
    notes = wording.map_notes(original.at_medians, original.mode.coef, fit.learned)
    caption = "Each coefficient's posterior beside its MAP."
    blocks: list[Block] = [
        " ".join(["The MAP is the single most probable set of coefficients.", *notes]),
    ]
    if rows:
        head = ["coefficient", "MAP", "posterior mean", "gap in sds", *penalty.symbols]
        blocks.append(picture(lambda: plots.map_vs_posterior(fit, prob, summary, shown), caption))
        blocks.append(Table(head, rows, note, shown=10))
    try:
        check = check_estimate(original.at_medians, original.mode)
    except InputError as error:
        return [*blocks, f"The MAP was not checked. {error}"]
    exact = "the solution of its optimality conditions" if linked else "the closed form"
    result = (
        f"check() {'passed' if check.ok else 'FAILED'}: the MAP differs from {exact} by "
        f"{check.closed_form:.0e}, and from the peak of the NumPyro model's density by "
        f"{check.density:.0e}, relative to the spread of y (tolerance {check.tolerance:.0e})."
    )
    return [*blocks, result if check.ok else Alert(result)]
