"""The report's sections on whether the fit can be trusted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._analysis.checks.misfit import chi_square_sentence
from .._analysis.checks.residuals import Validation, reliable, residuals_of
from .._analysis.checks.sensitivity import sensitivity
from .._analysis.fit import Fit
from .._analysis.summaries.summary import Marginals
from .._analysis.validation.held_out import HeldOut
from .._analysis.validation.loo import unreliable
from .._core.findings import Finding, Severity
from .._core.level_pairs import LevelPairs
from .._display.display import number
from .._display.labels import name_of, response_name
from .._engine.mcmc.convergence import MAX_R_HAT, MIN_ESS
from .._util.errors import InputError
from . import additive_accuracy, linked_accuracy, ordered_accuracy
from .page import Alert, Block, Facts, Table, first, supported

_MOST_ROWS = 25
_NO_ROWS = (
    "Residuals, the predictive check and LOO need the training rows, which this fit does not "
    "include."
)


def accuracy_of(fit: Fit) -> Any:
    """Return the module that describes the accuracy of this kind of response."""
    if fit.problem.kind.has_levels:
        return ordered_accuracy
    return linked_accuracy if fit.problem.kind.linked else additive_accuracy


def prior_sensitivity(fit: Fit, summary: Marginals) -> list[Block]:
    """Tabulate the means under other priors. `summary` is that of the coefficients as shown."""
    if not len(fit.problem.schema.features.outside_smooths):
        return []
    if not len(fit.problem.columns.shrunk):
        fixed = "".join(f" The prior of {part} is fixed." for part in fit.problem.kind.other_terms)
        return [f"No coefficient is penalised, so there is no prior scale to vary.{fixed}"]
    try:
        means, method = sensitivity(fit)
    except InputError as error:
        return [str(error)]
    pairs = LevelPairs.of(fit.problem)
    means = {name: pairs.moved(0.0, coef)[1][pairs.shown] for name, coef in means.items()}
    names = [name_of(fit, pairs.names[j]) for j in pairs.shown]
    mean, sd = summary.mean[pairs.shown], np.maximum(summary.sd[pairs.shown], 1e-300)
    shift = np.maximum(np.abs(means["half"] - mean), np.abs(means["double"] - mean)) / sd
    shown = np.argsort(-shift)[:_MOST_ROWS] if len(names) > 13 else range(len(names))
    columns = {"half the scale": means.pop("half"), "as fitted": mean}
    columns |= {"twice the scale": means.pop("double")} | means
    rows = [
        [names[j], *(supported(c[j], sd[j] / 30) for c in columns.values()), f"{shift[j]:.1f}"]
        for j in shown
    ]
    worst = f"The largest shift is {shift.max():.1f} posterior sds, for {names[shift.argmax()]}."
    note = first(len(names), len(rows), "largest shifts") + "These are posterior means."
    table = Table(["coefficient", *columns, "shift in sds"], rows, note, shown=10)
    return [method, Alert(f"The prior matters here. {worst}") if shift.max() > 1 else worst, table]


def remedies(fit: Fit, findings: list[Finding], accepted: Mapping[int, str]) -> list[Block]:
    blocks: list[Block] = [*map(Alert, fit.diagnostics._texts(Severity.SAMPLING))]
    blocks += [
        f"An earlier fit had this: {step.cause} The remedy was to {step.remedy.words}."
        for step in fit.steps
        if step.remedy
    ]
    for k, finding in enumerate(findings):
        is_accepted = k in accepted
        blocks.append(
            f"{finding.cause} Accepted: {accepted[k]}" if is_accepted else Alert(finding.text)
        )
    return blocks


def model_adequacy(
    fit: Fit, findings: list[Finding], validation: Validation | None, prob: float
) -> list[Block]:
    blocks: list[Block] = []
    if fit.diagnostics.chi_square:
        blocks.append(chi_square_sentence(*fit.diagnostics.chi_square))
    if fit.problem.rows is None:
        return [*blocks, _NO_ROWS]
    held = reliable(validation)
    section = accuracy_of(fit)
    blocks += section.figures(fit, findings, held, prob)
    if validation is None:
        return [*blocks, "There are too few rows or draws to leave any row out."]
    if held is None:
        note = f"There is no reliable measure of the error on new rows. {validation.held.note}"
        return [*blocks, Alert(note)]
    facts, scores = section.scores(fit, held, prob), held.scores
    if not unreliable(fit, scores).any():  # One doubtful row can be most of this sum.
        elpd, error = np.array(scores.total(scores.elpd)) / scores.counts.sum()
        facts["elpd per row"] = f"{supported(elpd, error / 10)} ± {supported(error, error / 10)}"
    every = len(fit.problem.rows.y) == len(scores.elpd)
    rows = "Each row" if every else f"Each of {len(scores.elpd):,} rows"
    how = f"{rows} was predicted from a fit without it ({held.method}). {held.note}"
    return [*blocks, how.strip(), Facts(facts)]


def precision(fit: Fit, held: HeldOut | None, prob: float) -> str:
    """Say how far off a prediction may be, for the first screen."""
    if fit.diagnostics._texts(Severity.SAMPLING):
        return "That is not known until the sampler converges."
    if fit.projected_error:
        short, full = (number(error, 3) for error in fit.projected_error)
        return (
            f"On cases left out of both the fit and the choice of terms, the typical error (root "
            f"mean square) in {response_name(fit)} was {short}, against {full} for the full model."
        )
    if fit.problem.rows is None and (text := accuracy_of(fit).precision_without_rows(fit, prob)):
        return text
    if held is None:
        return "That is not known: check the fit on rows that it has not seen."
    return accuracy_of(fit).precision(fit, held, prob)


def influential_rows(fit: Fit, validation: Validation | None) -> list[Block]:
    design = fit.problem.rows
    if design is None or validation is None:
        return []
    left, (_, fitted, residual) = validation.suspects, residuals_of(fit)
    influence, kind = left.in_sample - left.elpd, design.labels.name or "row"
    error, levels = np.abs(design.y - fitted).mean() / 100, design.schema.levels

    def cells(i: int) -> list[Any]:
        values = (
            levels[round(v[i])] if levels else supported(v[i], error) for v in (design.y, fitted)
        )
        return [design.labels[i], *values, supported(residual[i], 0.1)]

    head = [kind, "observed", "mean level" if levels else "fitted", "scaled residual"]
    rows = [
        [*cells(validation.suspect_rows[k]), number(influence[k], 2)]
        for k in np.argsort(-influence)[:5]
    ]
    note = (
        "Influence is about how much a row's log density falls when it is left out. Over all rows "
        "it sums to the effective number of parameters."
    )
    blocks: list[Block] = [Table([*head, "influence"], rows, note)]
    noise, eta = fit.problem.likelihood, fit.predictor.mean_linear_predictor(design)
    if (weight := noise.discounts(eta, fit.medians, design)) is not None:
        discounted = np.argsort(weight)[: int(np.sum(weight < 0.2))]
        blocks.append(
            f"{noise.label} discounted {len(discounted):,} row(s) to under a fifth of the weight "
            "of a row with no residual."
        )
        if len(discounted):
            rows = [[*cells(i), f"{weight[i]:.2g}"] for i in discounted[:100]]
            note = first(len(discounted), len(rows), "most discounted rows")
            blocks.append(Table([*head, "weight"], rows, note, shown=10))
    return blocks


def convergence(fit: Fit) -> list[Block]:
    diagnostics, settings = fit.diagnostics, fit.settings
    facts = {
        "Method": diagnostics.route,
        "Draws": f"{settings.chains} chains of {settings.draws:,}"
        + (f", after {fit.run.warmup:,} of warm-up" if fit.run.warmup else ""),
        "Largest R̂": f"{supported(diagnostics.max_r_hat, 0.001)} (should be at most {MAX_R_HAT})",
        "Smallest bulk ESS": f"{supported(diagnostics.min_ess, 1)} (should be at least {MIN_ESS})",
    }
    if "diverging" in fit.run.statistics:
        facts["Divergences"] = f"{diagnostics.divergences:,} (should be 0)"
    return [
        "These say whether the draws represent the posterior, not whether the model suits the "
        "data.",
        Facts(facts),
    ]
