"""The estimate of σ at the MAP, for a model that has a penalty and no `sigma`."""

import numpy as np
from scipy.linalg import solve_triangular

from ..._core.hyperparameters import Improper
from ..._core.problem import Problem
from ..._util.errors import InputError, warn
from ..gaussian.iterative import marginal_of
from ..initialise.initial_fit import initial_fit
from ..initialise.variance_components import most_probable
from ..initialise.variational_irls import typical_sigma
from .newton import Newton
from .quadratic import least_squares


def with_plug_in_sigma(problem: Problem) -> Problem:
    """For a penalty without `sigma`, fix σ at √(Σω·r²/(N − df)) of the MAP, and keep λ."""
    if not problem.choices.plug_in_sigma:
        return problem
    solved = problem.adjusted(rows=False)
    if solved.likelihood.needs_newton:
        return problem.rescaled(sigma=_plug_in_sigma_by_newton(solved))
    if solved.has_variance_components:  # They are held at their most probable values.
        starts = most_probable(solved, solved.columns.unit, solved.groups.fixed)
        values = {name: start.value for name, start in starts.items()}
        solved = solved.with_smooths_at(values)
        solved = marginal_of(solved, values).ungrouped if solved.groups else solved
    return problem.rescaled(sigma=_plug_in_sigma(solved))


def _plug_in_sigma(problem: Problem) -> float:
    plain, custom = problem.keeping_constrained().reduced, problem.columns.custom
    total = plain.squares(np.zeros(len(plain.kept))) + plain.flat_y @ plain.flat_y
    sigma = float(np.sqrt(total / problem.statistics.count)) or 1.0
    for _ in range(500 if len(custom) else 1):  # under priors of their own, the MAP depends on σ
        mode, reduced = least_squares(problem.rescaled(sigma=sigma), problem.penalty)
        coef, squares = mode.coef[reduced.kept], plain.squares(mode.coef[plain.kept])
        used = problem.penalty[reduced.kept].degrees_of_freedom(reduced.X, coef)
        # Each such coefficient takes a degree of freedom, less the leverage of its prior's row.
        rows = problem.custom_prior_rows(sigma)[:, reduced.flat]
        used += rows.any(axis=1).sum()
        used -= np.sum(solve_triangular(reduced.flat_R, rows.T, trans="T") ** 2)
        left = plain.dof - used
        constant = "" if total else " (y is constant)"
        if left < 1 - 1e-9:
            raise _unknown_sigma(f"{max(left, 0):.2g} degrees of freedom{constant}")
        if squares <= 1e-26 * total:
            raise _unknown_sigma(f"no residual{constant}")
        previous, sigma = sigma, float(np.sqrt(squares / left))
        if abs(sigma / previous - 1) < 1e-13:
            break
    if left < 30:
        warn(
            f"σ is estimated from only {left:.3g} degrees of freedom and then treated as known, so "
            "the intervals may be too narrow. Give sigma, or leave out penalty to learn both."
        )
    return sigma


def _plug_in_sigma_by_newton(problem: Problem) -> float:
    """Return the maximum-likelihood σ at the MAP times √(N/(N − df)), iterated to a fixed point."""
    rows, site, sigma = problem.training, problem.likelihood.sigma_site, typical_sigma(problem)
    model = problem.likelihood.condition({site: Improper(-1)})
    for _ in range(100):
        fixed = problem.rescaled(sigma=sigma)
        if fixed.has_variance_components:
            starts = initial_fit(fixed).components or {}
            fixed = fixed.condition({name: start.value for name, start in starts.items()})
        solver = Newton(fixed)
        solver.descend(fixed.penalty, 1e-6)
        working, (mode, eta, _) = solver.working(), solver.point
        marginal = marginal_of(working, fixed.joint.hyperparameters) if fixed.groups else None
        reduced = (marginal.problem if marginal else working).for_solver(sigma)
        used = fixed.penalty[reduced.kept].degrees_of_freedom(reduced.X, mode.coef[reduced.kept])
        left = problem.keeping_constrained().reduced.dof - used - (marginal.used if marginal else 0)
        if left < 1:
            raise _unknown_sigma(f"{max(left, 0):.2g} degrees of freedom")
        values = fixed.joint.hyperparameters
        estimate = model.estimated((eta + rows.offset)[None], np.ones(1), values, rows)[site].value
        previous, sigma = sigma, float(estimate * np.sqrt(problem.statistics.count / left))
        if abs(sigma / previous - 1) < 1e-6:
            break
    return sigma


def _unknown_sigma(left: str) -> InputError:
    return InputError(
        f"At this penalty the MAP leaves {left}, so σ cannot be estimated. Give sigma, or a larger "
        "penalty."
    )
