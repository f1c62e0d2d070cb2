"""The report: a first screen for a manager, then the sections for a referee."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._analysis.checks import adequacy
from .._analysis.checks.residuals import reliable, validate
from .._analysis.fit import Fit
from .._analysis.selection.select import SelectionResult
from .._analysis.summaries import collinearity, meta
from .._analysis.summaries.derived import Function, derived_draws
from .._analysis.summaries.importance import importance
from .._analysis.summaries.summary import marginals
from .._analysis.validation.held_out import HeldOut
from .._core.cells import divided
from .._core.findings import Finding
from .._util.atomic import check_writable, replacing
from .._util.errors import InputError, tail_probabilities
from .._util.progress import Progress
from .._util.threads import parallel_map, serial_blas
from . import (
    checks,
    effects,
    groups,
    methods,
    sections,
    selection,
    studies,
    terms,
    treatment,
    verdict,
)
from .page import Block, Effect, Overview, Sentences, render
from .units import Units, counted, estimate

_ASSOCIATION = Effect(
    "", "This is association, not cause.", "Changing one of these need not change the outcome."
)


def write(
    fit: Fit,
    path: str | os.PathLike[str],
    title: str | None = None,
    prob: float = 0.95,
    contrasts: Mapping[str, tuple[Any, Any]] | None = None,
    new_data: Any = None,
    command: str | None = None,
    derived: Mapping[str, Function] | None = None,
    search: SelectionResult | None = None,
    meta_analysis: bool | None = None,
) -> None:
    pooled = meta.is_meta(fit, meta_analysis)
    tail_probabilities(prob)
    check_writable(Path(path).expanduser())
    # What the user asked for comes first, so that a mistake in it costs no wait.
    asked = {
        "Comparisons": _comparisons(fit, {} if contrasts is None else contrasts, prob),
        "Derived quantities": _derived(fit, {} if derived is None else derived, prob),
    }
    predictions = [] if new_data is None else sections.predictions(fit, new_data, prob)

    # The cells of a table of trials are checked as the cases that they stand for.
    binomial = fit.problem.family and fit.problem.family.bounded
    by_case = replace(fit, problem=divided(fit.problem, 0)) if binomial else fit

    with serial_blas(), Progress("Report", 2, fit.settings.progress and "auto") as bar:
        steps: dict[str, Callable[[], list[Block]]] = {
            "Predictions": lambda: predictions,
            "The studies": lambda: studies.section(fit, prob) if pooled else [],
            "Random effects": lambda: groups.section(fit, prob),
            "Variable selection": lambda: selection.selection(search),
            "Inclusion probabilities": lambda: selection.probabilities(fit),
            "What matters most": lambda: terms.by_importance(
                fit, importance(fit, prob), collinear_sets, prob
            ),
            "Correlated predictors": lambda: terms.moving_together(fit, collinear_sets, prob),
            "Model and data": lambda: methods.model_and_data(fit),
            "Missing values": lambda: methods.imputation(fit),
            "Model adequacy": lambda: checks.model_adequacy(by_case, findings, validation, prob),
            "Influential rows": lambda: checks.influential_rows(by_case, validation),
            "Sensitivity to the prior": lambda: checks.prior_sensitivity(fit, summary),
            "Sampler convergence": lambda: checks.convergence(fit),
            "Coefficients": lambda: sections.coefficients(fit, summary, order, prob),
            "Correlated coefficients": lambda: terms.correlated(fit, collinear_sets, order),
            "MAP against posterior": lambda: sections.map_against_posterior(fit, summary, prob),
            "Reproducing this fit": lambda: methods.reproduction(fit, command),
            "Methods": lambda: [methods.paragraph(fit, prob, reliable(validation))],
        }
        validation = validate(by_case)
        findings = adequacy.findings(by_case, held := reliable(validation))
        bar.advance()
        summary = marginals(fit.draws["coef"], prob)
        collinear_sets = collinearity.collinear_sets(fit, summary, prob)
        order = sections.column_order(fit, summary)
        bar.advance()
        # Figures take turns, but the sections' arithmetic can run beside them.
        built = parallel_map(lambda step: step(), list(steps.values()), most=4, progress=bar)
        overview = _overview(
            fit, by_case, asked, collinear_sets, findings, held, search, pooled, prob
        )
    overview = overview if title is None else overview._replace(title=str(title))
    page = render(overview, {name: part for name, part in zip(steps, built, strict=True) if part})
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _overview(
    fit: Fit,
    by_case: Fit,
    asked: dict[str, list[Effect]],
    collinear_sets: list[collinearity.CollinearSet],
    findings: list[Finding],
    held: HeldOut | None,
    search: SelectionResult | None,
    pooled: bool,
    prob: float,
) -> Overview:
    problem, units = fit.problem, Units.of(fit)
    largest = effects.largest_effects(fit, prob, collinear_sets)
    parts: dict[str, list[Block]] = {}
    if problem.treatment:
        parts[f"The effect of {problem.treatment.name}"] = treatment.first_screen(fit, prob)
    if pooled:
        parts["The pooled effect"] = [Sentences(studies.headlines(fit, prob))]
    elif not problem.names and problem.joint.intercept:
        parts["The overall level"] = [Sentences([effects.overall(fit, prob)])]
    parts |= {name: [Sentences(sentences)] for name, sentences in asked.items() if sentences}
    if mattering := selection.first_screen(fit, search):
        parts["Which terms matter"] = mattering
    if largest:
        kind = "Other associations" if problem.treatment else "Largest effects"
        blocks: list[Block] = [Sentences(largest), units.note, _ASSOCIATION]
        parts[f"{kind}, with everything else equal"] = blocks
    elif asked["Comparisons"] and not problem.treatment:
        parts["Comparisons"].append(_ASSOCIATION)
    if problem.groups and (shares := groups.headlines(fit, prob)):
        parts["How much the groups differ"] = [Sentences(shares)]
    if problem.names or not pooled:  # Otherwise a new study's interval says it.
        heading = "How well it predicts" if problem.family else "How far off one prediction may be"
        parts[heading] = [checks.precision(by_case, held, prob)]
    on = f" on {counted(len(problem.names), 'feature')}" * bool(problem.names)
    subtitle = (
        f"{methods.model_name(fit)} of {problem.schema.response}{on}, from "
        f"{counted(problem.data._rows, 'row')}. {methods.imputation_note(fit)}"
    )
    if problem.treatment:
        title = f"The effect of {problem.treatment.name} on"
    else:
        title = (
            "What goes with" if problem.names else "Meta-analysis of" if pooled else "The level of"
        )
    judged = verdict.verdict(by_case, findings, held)
    return Overview(f"{title} {units.name}", subtitle.strip(), judged, parts)


def _comparisons(fit: Fit, contrasts: Mapping[str, tuple[Any, Any]], prob: float) -> list[Effect]:
    if not isinstance(contrasts, Mapping) or not all(
        isinstance(p, tuple | list) and len(p) == 2 for p in contrasts.values()
    ):
        raise InputError("contrasts must be a dict from a description to a pair (rows_a, rows_b).")
    units, subject = Units.of(fit), "the first, compared with the second, goes with"
    return [units.contrast(fit, pair, f"{n}: {subject}", prob) for n, pair in contrasts.items()]


def _derived(fit: Fit, derived: Mapping[str, Function], prob: float) -> list[Effect]:
    if not isinstance(derived, Mapping):
        raise InputError(
            'derived must be a dict from a description to a function, such as {"ratio": lambda p: '
            'p["a"] / p["b"]}.'
        )
    sentences = []
    for name, function in derived.items():
        labels, draws = derived_draws(fit, function)
        for k, label in enumerate(labels):
            before = f"{name}:" if labels == ["derived"] else f"{name}, {label}:"
            sentences.append(estimate(before, draws[..., k], prob))
    return sentences
