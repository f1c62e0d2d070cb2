"""Whether to trust the fit, and how far off a prediction may be. Both rest on held-out rows."""

import numpy as np
from scipy.special import stdtrit

from .._analysis.checks.adequacy import Finding, Validation, unseen_residuals
from .._analysis.fit import Fit
from .._analysis.predict import prediction
from .._analysis.predict.predictor import Cases
from .._analysis.validation.held_out import HeldOut
from .._util.errors import tail_probabilities
from .._util.types import Array
from . import groups
from .effects import joined
from .page import Verdict
from .units import Units, rough, slope_of

_FEW = 20  # rows


def verdict(fit: Fit, findings: list[Finding], validation: Validation | None) -> Verdict:
    problems, rows = fit.diagnostics.problems, fit.problem.rows
    if fit.diagnostics._sampling:
        return Verdict("bad", "Do not rely on this fit: the sampler did not converge.", problems)
    if fit.diagnostics._misfit:
        return Verdict("bad", "Do not rely on these intervals.", problems)
    modes = np.bincount(np.ravel(fit.run.statistics.get("mode", 0)).astype(int))
    if np.sum(modes >= 0.01 * modes.sum()) > 1:
        reasons = [*fit.run.notes, *(finding.detail for finding in findings)]
        return Verdict("caution", "The data allow more than one explanation.", reasons)
    if findings:
        found = joined(list(dict.fromkeys(finding.headline for finding in findings)))
        reason = f"The computation converged, but {found}. “Model adequacy” below gives the remedy."
        return Verdict(
            "caution", "Use this fit with caution.", [reason, *fit.diagnostics._cautions]
        )
    if rows is None:
        why = "this fit does not include its rows"
    elif len(rows.y) < _FEW:
        why = "there are too few rows"
    elif validation is None or not validation.held.reliable:
        why = "there is no reliable measure of its error on new rows"
    else:
        reason = (
            "The computation converged, the residuals show no clear misfit, and the "
            f"{'predictions' if fit.problem.family else 'intervals'} "
            f"held for rows that were left out ({validation.held.method})."
        )
        return Verdict("good", "The fit passed its checks.", [reason])
    reason = f"Whether the model suits the data is unchecked: {why}."
    return Verdict("caution", "The computation converged.", [reason])


def precision(fit: Fit, validation: Validation | None, prob: float) -> str:
    if fit.diagnostics._sampling:
        return "That is not known until the sampler converges."
    if fit.problem.rows is None:
        return _without_rows(fit, prob)
    if validation is None or not validation.held.reliable:
        return "That is not known: check the fit on rows that it has not seen."
    held, units = validation.held, Units.of(fit)
    counts, rows = held.scores.counts, Cases.training(fit.problem, "A held-out error").rows
    scale = fit.problem.likelihood.scale(
        fit.at_medians.joint.hyperparameters, rows.take(held.positions)
    )
    scale = scale * np.ones(len(counts))
    errors, count = np.abs(held.scores.residual) / scale, counts.sum()
    if count * (1 - prob) >= 5:
        reach = _quantile(errors, counts, prob)
    else:  # too few rows lie beyond that quantile to place it
        reach = stdtrit(max(count, 2), (1 + prob) / 2) * _rms(errors, counts)
    if count < _FEW:  # their errors may all be small by luck
        cases = Cases.training(fit.problem, "A prediction interval").take(held.positions)
        bands = fit.predictor.summarize(cases, tail_probabilities(prob), observation=True)
        reach = max(reach, np.median((bands[:, 6] - bands[:, 5]) / 2 / scale))
    low, width, high = (reach * _quantile(scale, counts, level) for level in (0.05, 0.5, 0.95))
    uneven = high > 1.5 * low
    sentences = [_expect(units, width, "a typical new case" if uneven else "one new case", prob)]
    if uneven:
        sentences.append(
            f"That ranges from {units.within(low)} for the most predictable cases to "
            f"{units.within(high)} for the least."
        )
    basis = "With so few rows, that is rough." if count < _FEW else _errors(fit, held, units)
    if count >= _FEW and unseen_residuals(fit, validation):
        basis += " The fit is much closer to its own rows, so do not judge it by those."
    sentences.append(basis)
    if fit.problem.rows.row_cov:
        sentences.append("Each was predicted with the help of the rows correlated with it.")
    if fit.problem.groups:
        sentences.append(groups.new_group(fit, prob))
    return " ".join(sentences)


def _expect(units: Units, width: float, case: str, prob: float) -> str:
    sentence = (
        f"For {case}, expect {units.name} within about {units.within(width)} of the prediction, "
        f"{100 * prob:g}% of the time."
    )
    if slope_of(units.transform) or np.isnan(units.typical):
        return sentence
    low, typical, high = np.sort(units.level(units.typical + np.array([-width, 0, width])))
    return (
        f"{sentence} For a prediction of {rough(typical)}, that is {rough(low)} to {rough(high)}."
    )


def _errors(fit: Fit, held: HeldOut, units: Units) -> str:
    design, counts = fit.problem.needing_rows("A held-out error"), held.scores.counts
    y = design.y[held.positions]
    offset = np.zeros(len(y)) if design.offset is None else design.offset[held.positions]
    average = offset + np.average(y - offset, weights=counts)
    missed, plain = (
        _quantile(np.abs(units.level(y) - units.level(guess)), counts, 0.5)
        if not slope_of(units.transform)
        else float(units.size(_rms(y - guess, counts)))
        for guess in (y - held.scores.residual, average)
    )
    measure = "root mean square" if slope_of(units.transform) else "median"
    text = (
        f"This was measured on rows left out of the fit ({held.method}). Their typical error "
        f"({measure}) was {rough(missed)}"
    )
    return text + f", against {rough(plain)} for a plain average" * bool(fit.problem.names) + "."


def _without_rows(fit: Fit, prob: float) -> str:
    problem, values = fit.problem, fit.predictor.values
    if problem.groups:
        return "That depends on whether the fit has seen the new case's group: see predict()."
    if not problem.likelihood.compresses or prediction.precisions(problem.schema):
        return "That depends on the new case's own noise: see predict()."
    statistics, few = problem.statistics, fit.predictor.thinned(200).values["coef"]
    line = statistics.matrix(problem.joint.intercept)[:, :-1] @ (few - few.mean(axis=0)).T
    noise = np.mean(problem.likelihood.sigma(values) ** 2)
    unsure = (noise + np.sum(line**2) / len(few)) / statistics.count
    if unsure > 0.2 * noise:  # the mean leverage
        return (
            "That is not known: the fit leans on each of its rows, and does not include them. "
            "Check it on rows that it has not seen."
        )
    reach = problem.noise.quantile(np.array(tail_probabilities(prob)[1]), values)
    sentence = _expect(Units.of(fit), float(reach * np.sqrt(noise + unsure)), "one new case", prob)
    return f"{sentence} This is the model's own figure, which no held-out rows have tested."


def _quantile(values: Array, counts: Array, level: float) -> float:
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(counts[order]), level * counts.sum())]])


def _rms(values: Array, counts: Array) -> float:
    return float(np.sqrt(np.average(values**2, weights=counts)))
