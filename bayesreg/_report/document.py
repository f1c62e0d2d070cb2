"""The report: a first screen and sections for its reader, and then those for the analyst."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._analysis.checks.cautions import cautions_of
from .._analysis.checks.cautions import findings as findings_of
from .._analysis.checks.held_out import failure
from .._analysis.checks.residuals import reliable, validate
from .._analysis.fit import Fit
from .._analysis.selection.select import SelectionResult
from .._analysis.summaries import collinearity, meta
from .._analysis.summaries.derived import Function, assumed_signs, derived_draws
from .._analysis.summaries.importance import importance
from .._analysis.summaries.signs import is_one_sided
from .._analysis.summaries.summary import as_differences, marginals
from .._core.cells import by_trial
from .._display.labels import labelled
from .._util.atomic import check_writable, replacing
from .._util.errors import InputError, tail_probabilities
from .._util.progress import Progress
from .._util.threads import parallel_map, serial_blas
from . import (
    checks,
    comparisons,
    first_screen,
    groups,
    methods,
    paragraph,
    sections,
    selection,
    studies,
    terms,
    verdict,
)
from .effects import chosen
from .page import Block, Effect, Overview, Sentences, render
from .units import Units, estimate

Sections = dict[str, Callable[[], list[Block]]]
_OF_A_PROJECTION = "Cautions and remedies", "Model and data", "Missing values", "Coefficients"


def write(
    fit: Fit,
    path: str | os.PathLike[str],
    title: str | None = None,
    prob: float = 0.95,
    contrasts: Mapping[str, tuple[Any, ...]] | None = None,
    new_data: Any = None,
    derived: Mapping[str, Function] | None = None,
    *,
    command: str | None = None,
    search: SelectionResult | None = None,
    meta_analysis: bool | None = None,
    labels: Mapping[str, str] | None = None,
    effects: Any = None,
    accept: Mapping[int, str] | None = None,
) -> None:
    original, fit = fit, labelled(fit, labels)
    pooled = meta.is_meta(fit, meta_analysis)
    tail_probabilities(prob)
    check_writable(Path(path).expanduser())
    # What the user asked for comes first, so that a mistake in it costs no wait.
    compared = comparisons.requested(fit, {} if contrasts is None else contrasts)
    quantities = _derived(fit, {} if derived is None else derived, prob)
    asked: dict[str, list[Block]] = {
        "Comparisons": comparisons.tables(fit, compared, prob),
        "Derived quantities": [Sentences(quantities)] if quantities else [],
    }
    requested = None if effects is None else chosen(fit, effects, prob)
    findings, accept = findings_of(original), {} if accept is None else accept
    if findings:  # Otherwise the left-out rows may yet give one.
        verdict.accepted(findings, accept)
    predictions: list[Block] = []
    if new_data is not None:
        predictions, asked["The forecast"] = sections.predictions(fit, new_data, prob)

    # The cells of a table of trials are checked as the cases that they stand for.
    cases = by_trial(fit.problem)
    by_case = fit if cases is fit.problem else replace(fit, problem=cases)

    with serial_blas(), Progress("Report", 2, fit.settings.progress and "auto") as bar:
        validation = validate(by_case)
        held, has_residuals = reliable(validation), cautions_of(original).checked
        if held and not findings:  # The cautions had fewer rows, or none if those need refits.
            findings = list(filter(None, [failure(by_case, held)]))
        accepted = verdict.accepted(findings, accept)
        checked = verdict.in_prose(fit, findings, accepted, has_residuals)
        bar.advance()
        shown, columns = as_differences(fit)
        summary = marginals(shown.draws["coef"], prob)
        collinear_sets = collinearity.collinear_sets(fit, summary, prob)
        order = sections.column_order(shown, summary, columns)
        bar.advance()

        for_reader: Sections = {
            "Predictions": lambda: predictions,
            "The studies": lambda: studies.section(fit, prob) if pooled else [],
            "Differences between groups": lambda: groups.section(fit, prob),
            "Variable selection": lambda: selection.selection(fit, search),
            "Inclusion probabilities": lambda: selection.probabilities(fit),
            Units.of(fit).importance_heading: lambda: terms.by_importance(
                fit, importance(fit, prob), collinear_sets, prob
            ),
            "Correlated predictors": lambda: terms.moving_together(fit, collinear_sets, prob),
        }
        for_analyst: Sections = {
            "Cautions and remedies": lambda: checks.remedies(fit, findings, accepted),
            "Model and data": lambda: methods.model_and_data(fit),
            "Missing values": lambda: methods.imputation(fit),
            "Model adequacy": lambda: checks.model_adequacy(by_case, findings, validation, prob),
            "Influential rows": lambda: checks.influential_rows(by_case, validation),
            "Sensitivity to the prior": lambda: [
                *checks.prior_sensitivity(fit, summary),
                *(studies.other_priors(fit, prob) if pooled else []),
            ],
            "Sampler convergence": lambda: checks.convergence(fit),
            "Coefficients": lambda: sections.coefficients(shown, summary, order, prob),
            "Correlated coefficients": lambda: terms.correlated(shown, collinear_sets, order),
            "MAP against posterior": lambda: sections.map_against_posterior(fit, summary, prob),
            "Reproducing this fit": lambda: methods.reproduction(fit, command),
            "Methods": lambda: [*paragraph.paragraphs(fit, prob, held, checked)],
        }
        if fit.projected:
            for_analyst = {name: for_analyst[name] for name in _OF_A_PROJECTION}
        steps = for_reader | for_analyst
        # Figures take turns, but the sections' arithmetic can run beside them.
        built = parallel_map(lambda step: step(), list(steps.values()), most=4, progress=bar)
        parts = first_screen.results(fit, prob, pooled, asked, requested, collinear_sets, search)
        if fit.problem.names or not pooled:  # Otherwise a new study's interval says it.
            parts |= first_screen.accuracy(by_case, held, prob)

    judged = verdict.verdict(by_case, findings, accepted, held, has_residuals)
    overview = Overview(
        first_screen.title(fit, pooled) if title is None else str(title),
        first_screen.subtitle(fit, pooled),
        judged._replace(notes=[*verdict.steps(fit), *judged.notes]),
        parts,
    )
    present = {name: part for name, part in zip(steps, built, strict=True) if part}
    page = render(overview, present, len(present.keys() & for_reader.keys()))
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _derived(fit: Fit, derived: Mapping[str, Function], prob: float) -> list[Effect]:
    if not isinstance(derived, Mapping):
        raise InputError(
            'derived must be a dict from a description to a function, such as {"ratio": lambda p: '
            'p["a"] / p["b"]}.'
        )
    sentences = []
    for name, function in derived.items():
        labels, draws = derived_draws(fit, function)
        assumed = assumed_signs(fit, function, labels) & is_one_sided((draws > 0).mean((0, 1)))
        for k, label in enumerate(labels):
            before = f"{name}" if labels == ["derived"] else f"{name}, {label}"
            before += ", whose sign the model assumes:" if assumed[k] else ":"
            sentences.append(estimate(before, draws[..., k], prob))
    return sentences
