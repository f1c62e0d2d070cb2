"""Checks that need no draws: a binary response under additive noise, and χ² under known noise."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from ..._core.call import Call
from ..._core.findings import Finding
from ..._core.problem import Problem
from ..._core.refusals import least_squares_residual, within_groups
from ..._core.remedies import Option, Remedy, Response
from ..._data.formula.expressions import quoted
from ..._data.schema import Schema
from ..._data.tables.column_types import label
from ..predict.transform import transform_of
from .errors_in_x import york_chi_square
from .trial import Trial


def binary_response(problem: Problem, trial: Trial | None = None) -> Finding | None:
    statistics, rows = problem.statistics, problem.rows
    if max(problem.data._rows, statistics.count) < 10 or problem.likelihood.needs_newton:
        return None
    if rows is not None:
        binary = len(np.unique(rows.y[:50])) <= 2 and len(np.unique(rows.y)) == 2
    else:  # Only zeros and ones have this variance, but for a coincidence.
        mean = (statistics.origin + statistics.plain_mean)[-1]
        variance = statistics.plain_squares[-1] / statistics.count
        binary = statistics.origin[-1] in (0, 1) and 0 < mean < 1
        binary = binary and math.isclose(variance, mean * (1 - mean), rel_tol=1e-9)
    if not binary:
        return None
    finding = Finding(
        "binary response",
        f"{problem.schema.response!r} has only two values, as a binary response does. A linear "
        "model can give it probabilities below 0 or above 1, and its intervals are unreliable.",
        "Code it as 0 and 1 for family='binomial', which takes no option for the noise.",
    )
    trial = trial or Trial(Call.without_table(problem), problem)
    return trial.offer(finding, _logistic(problem))


def _logistic(problem: Problem) -> Iterator[Remedy]:
    family, prose = Option("family", "binomial"), "used logistic regression"
    if problem.rows is None or np.isin(problem.rows.y, (0, 1)).all():
        yield Remedy((family,), prose, "That is logistic regression.")
    elif not problem.schema.computed_response:
        event = f"I({quoted(problem.schema.response)} == {label(problem.rows.y.max())})"
        yield Remedy((Response(event), family), prose, "That is logistic regression.")


def chi_square(problem: Problem) -> tuple[float, float] | None:
    """Return the χ² of the unpenalised fit, which is valid under any prior, and its df."""
    if problem.likelihood.true_predictors:
        return york_chi_square(problem)
    known = problem.likelihood.known and not problem.choices.plug_in_sigma
    if not (known and problem.likelihood.gaussian):
        return None
    if problem.groups and problem.likelihood.correlation_site:
        return None
    problem = problem.as_gaussian(problem.likelihood.hyperparameters)
    if problem.groups:
        rank, residual, _ = within_groups(problem)
        dof = problem.statistics.count - rank
    else:
        rank, residual = least_squares_residual(problem.reduced)
        dof = problem.reduced.dof - rank
    return (float(residual / problem.sigma) ** 2, float(dof)) if dof >= 1 else None


def chi_square_sentence(value: float, dof: float) -> str:
    chance = chdtrc(dof, value)
    p = "< 1e-300" if chance < 1e-300 else f"= {chance:.{2 if chance < 0.99 else 4}g}"
    return f"χ² is {value:,.1f} on {dof:,.10g} df (χ²/df = {value / dof:.2f}, p {p})."


def excess_scatter(problem: Problem, trial: Trial, value: float, dof: float) -> Finding | None:
    """Report a χ² that is both significant and large.

    On many rows, any rounded σ is significant.
    """
    chance = chdtrc(dof, value)
    # With errors in x, a steeper slope takes up any excess, so a smaller one matters.
    has_errors = bool(problem.schema.x_sigma)
    if value > (1.2 if has_errors else 1.5) * dof and chance < 0.01:
        direction = "more"
        effect = "narrow, and a slope may be too steep" if has_errors else "narrow"
    elif value < 0.4 * dof and chance > 0.999 and dof >= 5:
        direction, effect = "less", "wide"
    else:
        return None
    known = problem.schema.known_noise
    check = {
        None: "The value of sigma may be wrong.",
        "row_sigma": "Check that row_sigma holds standard deviations, not variances.",
        "row_cov": "Check that row_cov holds variances and covariances, in the order of the rows.",
    }[known]
    if has_errors:
        check += " Check the standard deviations in x_sigma too."
    # What to check belongs with the cause, since it comes before any remedy.
    cause = (
        f"The rows scatter {direction} than the stated noise allows (χ² {value:,.1f} on "
        f"{dof:,.10g} df), so the intervals are too {effect}."
    )
    cause, remedies = " ".join([cause, *_transform_advice(problem.schema), check]), []
    if known is None:
        learned = Option(problem.likelihood.sigma_site, None)
        remedies = [Remedy((learned,), "learned the size of the noise")]
    elif direction == "more":
        prose, note = (
            "added a variance between the rows",
            "That allows for real scatter between rows.",
        )
        changes = trial.noise(lambda model, noise: model._with_scatter(noise))
        remedies = [Remedy((errors,), prose, note) for errors in changes]
    return trial.offer(Finding("stated noise", cause, ""), remedies)


def _transform_advice(schema: Schema) -> list[str]:
    """Name a transformed response as the likely cause of a bad χ²."""
    transform = transform_of(schema)
    if transform and transform.is_identity:
        return []
    advice = [
        "A likely cause is the transform: the stated noise must be on the scale of "
        f"{schema.response}, and not in the units of the raw values."
    ]
    if transform and transform.log_base and math.isclose(transform.log_base, math.e):
        advice.append(f"Under a natural log, divide each raw sd by its {transform.name}.")
    return advice
