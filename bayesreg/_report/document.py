"""The report: a first screen for a manager, then the sections for a referee."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._analysis import adequacy, prediction
from .._analysis.fit import Fit
from .._analysis.loo import reliable_k
from .._analysis.predictive import Cases
from .._util.atomic import check_writable, replacing
from .._util.errors import InputError, tail_probabilities
from .._util.threads import serial_blas
from . import effects, methods, sections
from .page import Block, Overview, render, supported


def write(
    fit: Fit,
    path: str | os.PathLike[str],
    title: str | None = None,
    prob: float = 0.95,
    contrasts: Mapping[str, tuple[Any, Any]] | None = None,
    new_data: Any = None,
    command: str | None = None,
) -> None:
    tail_probabilities(prob)
    check_writable(Path(path).expanduser())
    problem, response = fit.problem, fit.problem.schema.response
    contrasts = {} if contrasts is None else contrasts
    if not isinstance(contrasts, Mapping) or not all(
        isinstance(p, tuple | list) and len(p) == 2 for p in contrasts.values()
    ):
        raise InputError("contrasts must be a dict from a description to a pair (rows_a, rows_b).")
    compared = [
        effects.difference(
            f"{name}: the first, compared with the second,",
            prediction.contrast_draws(fit, *pair),
            response,
            prob,
        )
        for name, pair in contrasts.items()
    ]
    predictions = [] if new_data is None else sections.predictions(fit, new_data, prob)

    with serial_blas():
        findings = adequacy.findings(fit)
        validation = (
            adequacy.validate(fit)
            if problem.rows is not None and fit.predictor.count >= 100
            else None
        )
        parts: dict[str, list[Block]] = {
            "Predictions": predictions,
            "Model and data": methods.model_and_data(fit),
            "Coefficients": sections.coefficients(fit, prob),
            "MAP against posterior": sections.map_against_posterior(fit, prob),
            "Sensitivity to the prior": sections.prior_sensitivity(fit),
            "Model adequacy": sections.model_adequacy(fit, findings, validation, prob),
            "Influential rows": sections.influential_rows(fit, validation),
            "Correlated coefficients": sections.correlated(fit),
            "Sampler convergence": sections.convergence(fit),
            "Reproducing this fit": methods.reproduction(fit, command),
            "Methods": [methods.paragraph(fit, prob)],
        }
    features = len(problem.names)
    overview = Overview(
        f"What goes with {response}" if title is None else str(title),
        f"{methods.model_name(fit)} of {response} on {features:,} feature{'s' * (features != 1)}, "
        f"from {problem.data._rows:,} rows.",
        *_verdict(fit, findings),
        effects.largest_effects(fit, prob),
        compared,
        _precision(fit, validation, prob),
    )
    page = render(overview, {name: blocks for name, blocks in parts.items() if blocks})
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _verdict(fit: Fit, findings: list[adequacy.Finding]) -> tuple[str, str, list[str]]:
    if fit.diagnostics._sampling:
        return (
            "bad",
            "Do not rely on this fit: the sampler did not converge.",
            fit.diagnostics.problems,
        )
    if fit.diagnostics._misfit:
        return "bad", "Do not rely on these intervals.", fit.diagnostics.problems
    if modes := [note for note in fit.run.notes if " modes, " in note]:
        details = [finding.detail for finding in findings]
        return "caution", "The data allow more than one explanation.", modes + details
    if findings:
        found = " and ".join(finding.headline for finding in findings)
        reason = f"The computation converged, but {found}. “Model adequacy” below gives the remedy."
        return "caution", "Use this fit with caution.", [reason]
    if fit.problem.rows is None or len(fit.problem.rows.y) < 20:
        why = (
            "this fit does not include its rows"
            if fit.problem.rows is None
            else "there are too few rows"
        )
        return (
            "caution",
            "The computation converged.",
            [f"Whether the model suits the data is unchecked: {why}."],
        )
    return (
        "good",
        "The fit passed its checks.",
        ["The computation converged, and the residuals show no clear misfit."],
    )


def _precision(fit: Fit, validation: adequacy.Validation | None, prob: float) -> str:
    problem, tails = fit.problem, tail_probabilities(prob)
    statistics, values = problem.statistics, fit.predictor.values

    def sentence(width: float, case: str) -> str:
        shown = supported(width, width / 100)
        return (
            f"For {case}, expect {problem.schema.response} within about ±{shown} of the "
            f"prediction, {100 * prob:g}% of the time."
        )

    if problem.rows is None:
        if not problem.likelihood.compresses or prediction.precisions(problem.schema):
            return "That depends on the new case's own noise: see predict()."
        few = fit.predictor.thinned(200).values["coef"]
        line = statistics.matrix(problem.joint.intercept)[:, :-1] @ (few - few.mean(axis=0)).T
        noise = np.mean(problem.likelihood.sigma(values) ** 2)
        variance = noise + (noise + np.sum(line**2) / len(few)) / statistics.count
        return sentence(
            problem.likelihood.quantile(np.array(tails[1]), values) * np.sqrt(variance),
            "one new case",
        )

    rows = Cases.training(problem, "A prediction interval").take(
        adequacy.some_rows(len(problem.rows.y), 500)
    )
    bands = fit.predictor.summarize(rows, tails, observation=True)
    low, width, high = np.quantile((bands[:, 6] - bands[:, 5]) / 2, [0.05, 0.5, 0.95])
    if validation and np.mean(validation.typical.pareto_k > reliable_k(fit.predictor.count)) > 0.1:
        return sentence(width, "a case like those fitted") + (
            " New cases may be much further off: the fit leans heavily on single rows, so check it "
            "on held-out data."
        )
    if high > 1.5 * low:
        return (
            f"{sentence(width, 'a typical new case')} That ranges from ±{supported(low, low / 100)}"
            f" for the most predictable cases to ±{supported(high, high / 100)} for the least."
        )
    return sentence(width, "one new case")
