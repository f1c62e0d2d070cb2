"""A check for a sign constraint that the data contradict.

It is the score test of releasing one coefficient that the MAP holds at zero. It leaves out that
coefficient's own prior, whose learned scale collapses if the constraints forbid every real effect.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from ..._core.findings import Finding
from ..._core.problem import Problem
from ..._core.remedies import Option, Remedy
from ..._engine.gaussian.iterative import marginal_of
from ..._engine.mode.newton import Newton
from ..._util.errors import listed
from ..._util.types import Array
from ..fit import Fit
from ..summaries.signs import MOST_NAMED, names_of
from .trial import Trial

_FALSE_ALARMS, _MOST_OF_ONE = 0.01, 0.002  # in a fit, and for one coefficient, if they are zero


def contradicted_constraint(fit: Fit, trial: Trial) -> Finding | None:
    problem, constrained = fit.problem, fit.problem.columns.constrained
    if fit.mode is None or not len(held := problem.columns.at_bound(fit.mode.coef)):
        return None
    if problem.rows is None and (problem.groups or not problem.likelihood.compresses):
        return None
    estimate, error, dof = _released(fit, held)
    limit = stdtrit(dof, min(_FALSE_ALARMS / len(constrained), _MOST_OF_ONE))
    order = np.argsort(estimate / error)
    if not len(found := order[(estimate / error)[order] < limit]):
        return None
    names, k = [problem.names[j] for j in held[found]], found[0]
    cause = (
        f"The data contradict the constraint on {listed(names, 5)}. Without it, the coefficient "
        f"{f'of {names[0]!r} ' if names[1:] else ''}would be about {estimate[k]:.3g} (standard "
        f"error {error[k]:.2g}). Held at zero, it biases the other results."
    )
    advice = "Check how that column is coded, and whether the model lacks a confounder."
    features = problem.schema.features
    term = np.flatnonzero(np.array(features.term_of) == features.term_of[held[k]])
    finding = Finding("constraint", cause, advice, features.restricted(term).inputs[0])
    return trial.offer(finding, _without(problem, held[found], advice))


def _released(fit: Fit, held: Array) -> tuple[Array, Array, float]:
    """Return the estimate and the standard error of each of these coefficients if it alone is free.

    Their degrees of freedom come third.
    """
    assert fit.mode is not None
    problem = _as_least_squares(fit)
    sigma, columns = problem.sigma, fit.problem.columns
    reduced = problem.for_solver(sigma)
    is_held = np.isin(reduced.kept, held)
    others, free = reduced.X[:, ~is_held], reduced.kept[~is_held]
    # The other coefficients adjust freely if the rows allow that, and otherwise under their prior.
    sds = 1e8 / np.maximum(np.linalg.norm(others, axis=0), 1e-100)
    if len(free) > reduced.dof / 2:
        shrunk = np.isin(free, columns.shrunk)
        scales = fit.at_medians.joint.scales(fit.medians)[1] * columns.unit
        scales = scales[np.isin(columns.shrunk, free)]
        sds[shrunk] = np.hypot(scales, fit.mode.coef[free[shrunk]]) / sigma
    axes, singular, _ = np.linalg.svd(others * sds, full_matrices=False)
    both, left = np.c_[reduced.X[:, is_held], reduced.y], (1 + singular**2) ** -0.5
    both = both - axes * (1 - left) @ (axes.T @ both)
    X, y = both[:, :-1], both[:, -1]
    information = np.maximum(np.sum(X**2, axis=0), 1e-300)
    estimate, dof = y @ X / information, np.inf
    if fit.problem.likelihood.gaussian and problem.likelihood.sigma_site in fit.learned:
        # A contradicted constraint inflates σ, so it is estimated again without each one.
        dof = max(reduced.dof - np.sum(1 - left**2) - 1, 1.0)
        squares = y @ y + reduced.leftover - information * estimate**2
        sigma = np.sqrt(np.maximum(squares, 1e-15 * (y @ y) + 1e-300) / dof)
    return estimate, sigma / np.sqrt(information), dof


def _as_least_squares(fit: Fit) -> Problem:
    """Return the Gaussian problem that has the same MAP, with any random effects integrated out."""
    problem, values = fit.at_medians.adjusted(), fit.medians
    if problem.likelihood.needs_newton:
        solver = Newton(problem)
        solver.descend(problem.penalty, 1e-3)
        problem = solver.working()
    elif problem.likelihood.gaussian:
        problem = problem.as_gaussian(values)
    else:
        rows = fit.problem.training
        problem = problem.as_gaussian(values, rows.y - fit.predictor.mean_linear_predictor(rows))
    return marginal_of(problem, values).problem if problem.groups else problem


def _without(problem: Problem, contradicted: Array, advice: str) -> Iterator[Remedy]:
    """Yield the remedy that keeps all the other constraints, unless they are too many to name."""
    positive = problem.columns.positive.copy()
    positive[contradicted] = False
    kept = tuple(names_of(problem, np.flatnonzero(positive)))
    freed = ", ".join(names_of(problem, contradicted))
    note = f"But first {advice[0].lower()}{advice[1:]}"
    if 0 < len(kept) <= MOST_NAMED:
        yield Remedy(
            (Option("positive", kept),), f"let the effect of {freed} have either sign", note
        )
    yield Remedy((Option("positive", False),), "let every effect have either sign", note)
