"""The report's sections of results and checks."""

from typing import Any

import numpy as np

from .._analysis import adequacy, prediction
from .._analysis.fit import Fit
from .._analysis.loo import reliable_k
from .._analysis.sensitivity import sensitivity
from .._analysis.summary import compare_map, summarize
from .._data.tables import as_frame, has_names
from .._engine.mode.check import check as check_estimate
from .._engine.posterior.convergence import MAX_R_HAT, MIN_ESS
from .._util.errors import InputError
from . import plots, wording
from .display import number
from .page import Alert, Block, Facts, Table, picture, supported

_MOST_COEFFICIENTS, _MOST_ROWS = 1000, 25


def _first(count: int, shown: int, what: str) -> str:
    return f"The table shows the {shown:,} {what}, of {count:,}. " if shown < count else ""


def predictions(fit: Fit, new_data: Any, prob: float) -> list[Block]:
    if prediction.unnamed_offset(fit.problem.schema):
        raise InputError(
            "new_data cannot bring an offset that the fit had as an array. Make it a column of "
            "both tables, and fit with its name as offset."
        )
    frame = as_frame(new_data) if has_names(new_data) else None
    data = new_data[:200] if frame is None else frame.iloc[:200]
    given = dict.fromkeys(["row_sigma", "weights", "offset"])
    for name, column in fit.problem.schema.row_arguments.items():
        if name in given and frame is not None and column in frame:
            given[name] = column
    table = prediction.predict(fit, data, prob, missing="raise", **given)
    rows = []
    for label, row in table.iterrows():
        mean, lower, upper = (supported(row[n], row["sd"] / 50) for n in ("mean", "lower", "upper"))
        low, high = (supported(row[n], row["obs_sd"] / 50) for n in ("obs_lower", "obs_upper"))
        rows.append(
            [
                label,
                mean,
                f"{lower} to {upper}",
                "–" if np.isnan(row["obs_sd"]) else f"{low} to {high}",
            ]
        )
    note = (
        _first(len(new_data if frame is None else frame), len(rows), "first rows")
        + f"Both are {100 * prob:g}% intervals."
    )
    return [Table(["row", "prediction", "average of such cases", "one such case"], rows, note)]


def coefficients(fit: Fit, prob: float) -> list[Block]:
    table, names = summarize(fit, prob), fit.problem.names
    strength = (table["mean"] / table["sd"]).abs()[names]
    table = table.drop(strength.sort_values(ascending=False).index[_MOST_COEFFICIENTS:])
    rows = [
        [
            label,
            *(supported(row[name], row["mcse"]) for name in ("mean", "sd", "lower", "upper")),
            _probability(row["prob_positive"])
            if label in strength or label == "(intercept)" or ": " in label
            else "",
        ]
        for label, row in table.iterrows()
    ]
    note = _first(len(names), _MOST_COEFFICIENTS, "clearest coefficients") + (
        f"In the data's own units, with equal-tailed {100 * prob:g}% intervals. Each row is "
        "rounded to the digits that its Monte Carlo error supports."
    )
    blocks: list[Block] = [Table(["", "mean", "sd", "lower", "upper", "P(> 0)"], rows, note)]
    if names:
        caption = (
            "Each coefficient times the sd of its column, so that their sizes can be compared."
        )
        blocks.insert(
            0, picture(lambda: plots.coefficients(fit, prob, True, browser=True), caption)
        )
    return blocks


def _probability(value: float) -> str:
    return "> 0.99" if value > 0.99 else "< 0.01" if value < 0.01 else f"{value:.2f}"


def map_against_posterior(fit: Fit, prob: float) -> list[Block]:
    mode, names = fit.mode, fit.problem.names
    if mode is None or not names:
        return [fit.problem.prior.no_mode or ""] if names else []
    penalty = fit.held.penalty
    weights = dict(zip(penalty.symbols, penalty.weights, strict=True))
    table = compare_map(fit, prob).loc[names].assign(**weights, mcse=summarize(fit, prob)["mcse"])
    if len(table) > _MOST_ROWS:
        table = table.loc[table["gap_in_sd"].abs().nlargest(_MOST_ROWS).index]
    rows = [
        [
            label,
            "0" if row["map_is_zero"] else supported(row["map"], row["mcse"]),
            supported(row["mean"], row["mcse"]),
            supported(row["gap_in_sd"], 0.1),
            *(number(row[symbol], 3) for symbol in weights),
        ]
        for label, row in table.iterrows()
    ]
    note = (
        _first(len(names), len(rows), "widest gaps")
        + f"The MAP minimises Σω_i r_i² + Σ{penalty.formula}"
        + ", plus σ²(θ_j − mean)²/sd² for each prior of its own"
        * bool(len(fit.problem.columns.own))
        + ", with λ in the data's own units."
    )
    blocks: list[Block] = [
        " ".join(
            [
                "The MAP is the single most probable set of coefficients.",
                *wording.map_notes(fit.held, mode.coef, fit.learned),
            ]
        ),
        picture(
            lambda: plots.map_vs_posterior(fit, prob, browser=True),
            "Each coefficient's posterior beside its MAP.",
        ),
        Table(["", "MAP", "mean", "gap in sds", *weights], rows, note),
    ]
    try:
        check = check_estimate(fit.held, mode.intercept, mode.coef)
    except InputError as error:
        return [*blocks, str(error)]
    result = (
        f"check() {'passed' if check.ok else 'FAILED'}: the MAP differs from the closed form by "
        f"{check.closed_form:.0e}, and from the peak of the NumPyro model's density by "
        f"{check.density:.0e}, relative to the spread of y (tolerance {check.tolerance:.0e})."
    )
    return [*blocks, result if check.ok else Alert(result)]


def prior_sensitivity(fit: Fit) -> list[Block]:
    if not len(fit.problem.columns.shrunk):
        return ["No coefficient is penalised, so there is no prior scale to vary."]
    try:
        means, method = sensitivity(fit)
    except InputError as error:
        return [str(error)]
    draws, names = fit.predictor.values["coef"], fit.problem.names
    mean, sd = draws.mean(axis=0), np.maximum(draws.std(axis=0), 1e-300)
    shift = np.maximum(np.abs(means["half"] - mean), np.abs(means["double"] - mean)) / sd
    shown = np.argsort(-shift)[:_MOST_ROWS] if len(names) > _MOST_ROWS else range(len(names))
    columns = {"half": means.pop("half"), "as fitted": mean} | means
    rows = [
        [
            names[j],
            *(supported(column[j], sd[j] / 30) for column in columns.values()),
            f"{shift[j]:.1f}",
        ]
        for j in shown
    ]
    worst = (
        f"The largest shift is {shift.max():.1f} posterior sds, for {names[int(shift.argmax())]}."
    )
    return [
        method,
        Alert(f"The prior matters here. {worst}") if shift.max() > 1 else worst,
        Table(
            ["", *columns, "shift in sds"],
            rows,
            _first(len(names), len(rows), "largest shifts") + "Posterior means.",
        ),
    ]


def model_adequacy(
    fit: Fit, findings: list[adequacy.Finding], validation: adequacy.Validation | None, prob: float
) -> list[Block]:
    blocks: list[Block] = [Alert(finding.detail) for finding in findings]
    if fit.diagnostics.chi_square:
        blocks.append(fit.diagnostics._lines()[1])
    if fit.problem.rows is None:
        return [
            *blocks,
            "Residuals, the predictive check and LOO need the training rows, which this fit does "
            "not include.",
        ]
    n = len(fit.problem.rows.y)
    if not findings and n >= 20:
        blocks.append("The residuals show no changing spread, heavy tails or curvature.")
    blocks += [
        picture(lambda: plots.fit(fit, prob, browser=True), "The data and the fit."),
        picture(
            lambda: plots.residuals(fit),
            "Residuals should form a level band (left) and follow the line (right).",
        ),
        picture(
            lambda: plots.predictive(fit, browser=True),
            "Predictive check: the data should look like data simulated from the fit.",
        ),
    ]
    if validation is None:
        return [*blocks, "There are too few draws for leave-one-out cross-validation."]
    left = validation.typical
    elpd, error = np.array(left.total(left.elpd)) / left.counts.sum()
    high = int(np.sum(left.pareto_k > reliable_k(fit.predictor.count)))
    facts = {}
    for level in (0.5, prob):
        covered = np.average(np.abs(left.pit - 0.5) <= level / 2, weights=left.counts)
        facts[f"{100 * level:g}% intervals"] = f"cover {covered:.1%} of left-out rows"
    mean_square = np.average(left.residual**2, weights=left.counts)
    facts["Error"] = f"{number(np.sqrt(mean_square), 3)} (root mean square)"
    facts["elpd per row"] = f"{supported(elpd, error / 10)} ± {supported(error, error / 10)}"
    facts["Pareto k"] = (
        f"too high for {high:,} rows, whose results are optimistic"
        if high
        else "reliable for every row"
    )
    rows = "each row" if n == len(left.elpd) else f"each of a random {len(left.elpd):,} rows"
    return [
        *blocks,
        f"Leave-one-out cross-validation (PSIS-LOO) predicts {rows} from all the others:",
        Facts(facts),
    ]


def influential_rows(fit: Fit, validation: adequacy.Validation | None) -> list[Block]:
    design = fit.problem.rows
    if design is None or validation is None:
        return []
    left, (fitted, residual) = validation.suspects, adequacy.residuals_of(fit)
    influence, kind = left.in_sample - left.elpd, design.labels.name or "row"

    def cells(i: int) -> list[Any]:
        values = (
            supported(v[i], np.abs(design.y - fitted).mean() / 100) for v in (design.y, fitted)
        )
        return [design.labels[i], *values, supported(residual[i], 0.1)]

    head = [kind, "observed", "fitted", "scaled residual"]
    rows = [
        [
            *cells(validation.suspect_rows[k]),
            f"{influence[k]:.2g}",
            supported(left.pareto_k[k], 0.01),
        ]
        for k in np.argsort(-influence)[:5]
    ]
    note = (
        "Influence is how much a row's log density falls when it is left out; over all rows it "
        "sums to the effective number of parameters. A Pareto k above "
        f"{reliable_k(fit.predictor.count):.2g} marks a row that the fit leans on."
    )
    blocks: list[Block] = [Table([*head, "influence", "Pareto k"], rows, note)]
    law, values = fit.problem.likelihood, fit.held.joint.given
    if law.robust:
        weight = law.weight(residual, values) / law.weight(np.zeros(1), values)
        discounted = np.argsort(weight)[: int(np.sum(weight < 0.2))]
        blocks.append(
            f"Student-t noise discounted {len(discounted):,} row(s) to under a fifth of the weight "
            "of a row on the line."
        )
        if len(discounted):
            rows = [[*cells(i), f"{weight[i]:.2g}"] for i in discounted[:100]]
            blocks.append(
                Table(
                    [*head, "weight"],
                    rows,
                    _first(len(discounted), len(rows), "most discounted rows"),
                )
            )
    return blocks


def correlated(fit: Fit) -> list[Block]:
    names, draws = fit.problem.names, fit.predictor.values["coef"]
    if len(names) < 2:
        return []
    centred = draws - draws.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    correlation = np.triu(centred.T @ centred, 1)
    first, second = np.nonzero(np.abs(correlation) > 0.7)
    if not len(first):
        return ["No two coefficients have a posterior correlation beyond ±0.7."]
    strongest = np.argsort(-np.abs(correlation[first, second]))[:10]
    rows = [
        [f"{names[i]} and {names[j]}", supported(correlation[i, j], 0.01)]
        for i, j in zip(first[strongest], second[strongest], strict=True)
    ]
    return [
        "The data cannot tell these coefficients apart well. Read each pair together: their sum or "
        "difference is far better known than either.",
        Table(
            ["pair", "correlation"],
            rows,
            _first(len(first), len(rows), "strongest pairs beyond ±0.7"),
        ),
    ]


def convergence(fit: Fit) -> list[Block]:
    diagnostics, settings = fit.diagnostics, fit.settings
    facts = {
        "Method": diagnostics.route,
        "Draws": f"{settings.chains} chains of {settings.draws:,}"
        + f", after {fit.run.warmup:,} of warm-up" * bool(fit.run.warmup),
        "Largest R̂": f"{diagnostics.max_r_hat:.3f} (should be at most {MAX_R_HAT})",
        "Least bulk ESS": f"{diagnostics.min_ess:,.0f} (should be at least {MIN_ESS})",
        "Divergences": f"{diagnostics.divergences:,} (should be 0)",
    }
    return [
        "These say whether the draws represent the posterior, not whether the model suits the "
        "data.",
        *map(Alert, diagnostics._sampling),
        Facts(facts),
    ]
