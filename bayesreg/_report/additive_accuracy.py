"""What the report says of how well a fit predicts a response that is η plus noise."""

import numpy as np
from scipy.special import ndtri, stdtrit

from .._analysis.checks.cases import FEWEST_CASES
from .._analysis.checks.residuals import unseen_residuals
from .._analysis.fit import Fit
from .._analysis.validation.concordance import concordance
from .._analysis.validation.held_out import HeldOut, plain_average
from .._core.findings import Finding
from .._data.folds import case_count
from .._display.display import number
from .._display.labels import response_name
from .._plots import plots
from .._util.errors import tail_probabilities
from .._util.types import Array
from . import groups
from .counting import case_noun
from .page import Block, picture
from .units import Units, rough, slope_of

HEADING = "How far off one prediction may be"


def figures(fit: Fit, findings: list[Finding], held: HeldOut | None, prob: float) -> list[Block]:
    blocks: list[Block] = [*fit.problem.likelihood.notes(fit.problem.rows)]
    if not findings and case_count(fit.problem.training) >= FEWEST_CASES:
        blocks.append("The residuals show no heteroscedasticity, heavy tails or curvature.")
    if unseen := unseen_residuals(fit, held):
        blocks.append(
            "The fit follows its own rows closely, so these checks use each row's prediction from "
            "a fit that left it out."
        )
    if fit.problem.names:
        blocks.append(picture(lambda: plots.fit(fit, prob, True, unseen), "The data and the fit."))
    caption = "Residuals should form a level band (left) and follow the line (right)."
    blocks.append(picture(lambda: plots.residuals(fit, unseen), caption))
    caption = "Predictive check: the data should look like data simulated from the fit."
    return [*blocks, picture(lambda: plots.predictive(fit, browser=True), caption)]


def scores(fit: Fit, held: HeldOut, prob: float) -> dict[str, str]:
    if not is_censored(fit):
        return coverages(held, prob) | error(fit, held)
    share = concordance(fit, held)
    return {} if share is None else {"Concordance": f"{share:.3f} (Harrell's C)"}


def error(fit: Fit, held: HeldOut) -> dict[str, str]:
    return {"Error": f"{number(held.rmse, 3)} in {response_name(fit)} (root mean square)"}


def coverages(held: HeldOut, prob: float) -> dict[str, str]:
    return {
        f"{100 * level:g}% intervals": f"cover {held.coverage(level):.1%} of left-out rows"
        for level in (0.5, prob)
    }


def precision(fit: Fit, held: HeldOut, prob: float) -> str:
    if is_censored(fit):
        return _censored(fit, held, prob)
    units = Units.of(fit)
    counts, rows = held.scores.counts, fit.problem.training.marginal()
    scale = fit.problem.likelihood.scale(fit.medians, rows.take(held.positions))
    scale = scale * np.ones(len(counts))
    errors, count = np.abs(held.scores.residual) / scale, counts.sum()
    if count * (1 - prob) >= 5:
        reach = _quantile(errors, counts, prob)
    else:  # too few rows lie beyond that quantile to place it
        reach = stdtrit(max(count, 2), (1 + prob) / 2) * _rms(errors, counts)
    if count < FEWEST_CASES:  # their errors may all be small by luck
        cases = fit.problem.training.marginal().take(held.positions)
        bands = fit.predictor.summarize(cases, tail_probabilities(prob), observation=True)
        reach = max(reach, np.median((bands.obs_upper - bands.obs_lower) / 2 / scale))
    low, width, high = (reach * _quantile(scale, counts, level) for level in (0.05, 0.5, 0.95))
    uneven = high > 1.5 * low
    which = "a typical" if uneven else "one"
    sentences = [_expect(units, width, f"{which} new {case_noun(fit)}", prob)]
    if uneven:
        sentences.append(
            f"That ranges from {units.within(low)} for the most predictable cases to "
            f"{units.within(high)} for the least."
        )
    basis = (
        "With so few rows, that is rough." if count < FEWEST_CASES else _errors(fit, held, units)
    )
    if count >= FEWEST_CASES and unseen_residuals(fit, held):
        basis += " The fit is much closer to its own rows, so do not judge it by those."
    sentences.append(basis)
    if fit.problem.schema.x_sigma:
        sentences.append("That includes the errors of the measured predictors.")
    if fit.problem.training.row_cov:
        sentences.append("Each was predicted with the help of the rows correlated with it.")
    if site := fit.problem.likelihood.correlation_site:
        sentences.append(_forecasts(fit, held, fit.medians[site], prob))
    if fit.problem.groups:
        typical = (_quantile(scale, counts, 0.5) / _rms(scale, counts)) ** 2
        sentences.append(groups.new_group(fit, prob, typical))
    return " ".join(sentences)


def is_censored(fit: Fit) -> bool:
    return not fit.problem.likelihood.has_density(fit.problem.training).all()


def _censored(fit: Fit, held: HeldOut, prob: float) -> str:
    """The error of a censored row is unknown, so give a score that needs only the rows' order."""
    scale = np.median(fit.problem.likelihood.scale(fit.medians, fit.problem.training))
    reach = ndtri(tail_probabilities(prob)[1]) * scale
    sentences = [
        _expect(Units.of(fit), float(reach), f"one new {case_noun(fit)}", prob),
        "That is the model's own figure, since the errors of censored cases cannot be measured.",
    ]
    if (share := concordance(fit, held)) is not None:
        sentences.append(
            f"Given two cases whose order is known, the fit puts them in the right order "
            f"{share:.0%} of the time (the concordance), where a guess would do so half the time. "
            f"This was measured on rows left out of the fit ({held.method})."
        )
    if fit.problem.groups:
        sentences.append(groups.new_group(fit, prob))
    return " ".join(sentences)


def _forecasts(fit: Fit, held: HeldOut, rho: float, prob: float) -> str:
    far = ndtri(tail_probabilities(prob)[1]) * fit.at_medians.sigma
    near, far = (Units.of(fit).within(width) for width in (far * np.sqrt(1 - rho**2), far))
    between = "" if held.forward else "Each was predicted from the times before and after it. "
    return (
        f"{between}For a forecast, the model expects at least {near} one step ahead, and {far} far "
        "ahead."
    )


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
    y, counts = held.scores.predicted + held.scores.residual, held.scores.counts
    missed, plain = (
        _quantile(np.abs(units.level(y) - units.level(guess)), counts, 0.5)
        if not slope_of(units.transform)
        else float(units.size(_rms(y - guess, counts)))
        for guess in (held.scores.predicted, plain_average(fit, held))
    )
    measure = "root mean square" if slope_of(units.transform) else "median"
    text = (
        f"This was measured on rows left out of the fit ({held.method}). Their typical error "
        f"({measure}) was {rough(missed)}"
    )
    return (
        f"{text}, against {rough(plain)} for a plain average." if fit.problem.names else f"{text}."
    )


def precision_without_rows(fit: Fit, prob: float) -> str:
    problem, values = fit.problem, fit.predictor.values
    if problem.groups:
        return "That depends on whether the fit has seen the new case's group."
    if problem.schema.timeline:
        return "That depends on how far ahead the forecast is."
    if not problem.likelihood.compresses or problem.schema.noise_arguments:
        return "That depends on the new case's own noise."
    statistics, few = problem.statistics, fit.predictor.thinned(200).values["coef"]
    deviations = statistics.matrix(problem.joint.intercept)[:, :-1] @ (few - few.mean(axis=0)).T
    noise = np.mean(problem.likelihood.sigma(values) ** 2)
    unsure = (noise + np.sum(deviations**2) / len(few)) / statistics.count
    if unsure > 0.2 * noise:  # the mean leverage
        return (
            "That is not known: the fit depends heavily on each of its rows, and does not include "
            "them. Check it on rows that it has not seen."
        )
    reach = problem.noise.standard_quantile(np.array(tail_probabilities(prob)[1]), values)
    sentence = _expect(
        Units.of(fit), float(reach * np.sqrt(noise + unsure)), f"one new {case_noun(fit)}", prob
    )
    return f"{sentence} This is the model's own figure, which no held-out rows have tested."


def _quantile(values: Array, counts: Array, level: float) -> float:
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(counts[order]), level * counts.sum())]])


def _rms(values: Array, counts: Array) -> float:
    return float(np.sqrt(np.average(values**2, weights=counts)))
