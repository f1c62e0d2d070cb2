"""The MAP: the mode of (b, θ) given the hyperparameters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core.problem import Problem
from ..._data.compressed import Statistics
from ..._data.reduced import Reduced
from ..._util.errors import ConvergenceWarning, InputError, warn
from ..._util.types import Array, Values
from ...models.noise import noise_scale
from ..gaussian import whitened as ridge
from .active_set import Lasso


class Mode(NamedTuple):
    intercept: float
    coef: Array
    tied: Array  # the columns among which the mode is not unique


def penalties(problem: Problem) -> Array:
    """λ_j in the user's units, for a problem whose hyperparameters are all fixed."""
    spec, values = problem.spec, problem.spec.hyperparameters
    scale = spec.common_scale(values) * spec.unit
    return np.where(problem.penalized, spec.prior.penalty(scale, values["sigma"]), 0.0)


def depends_on_learned(problem: Problem) -> bool:
    """Whether the MAP cannot be found without first sampling the hyperparameters."""
    spec = problem.spec
    sigma_cancels = not problem.penalized.any() or (spec.scale_by_sigma and spec.prior.power == 2)
    return bool(spec.learned.keys() - ({"sigma"} if sigma_cancels and spec.law.gaussian else set()))


def find_mode(problem: Problem, start: tuple[float, Array] | None = None) -> Mode:
    """The mode of a problem whose hyperparameters are all fixed.

    Under Student-t noise there may be several. Reweighted least squares then climbs to the one
    nearest to `start`, or to the Gaussian-noise fit.
    """
    penalty, power = penalties(problem), problem.spec.prior.power
    if problem.plain_noise:
        return solve(problem.reduced, penalty, power)
    rows, values = problem.needing_rows("The MAP"), problem.spec.hyperparameters
    fitted = None if start is None else start[0] + rows.X @ start[1]
    weights = working_weights(problem, values, fitted)
    for _ in range(2000):
        reduced = reweighted(problem, weights)
        mode = solve(reduced, penalty, power)
        fitted = (rows.X - reduced.centre[:-1]) @ mode.coef
        previous, weights = weights, working_weights(problem, values, fitted, reduced.centre[-1])
        if np.abs(weights / previous - 1).max() < 1e-11:
            break
    else:
        if np.abs(weights / previous - 1).max() > 1e-6:
            warn(
                "The search for the mode under Student-t noise had not settled after 2,000 rounds. "
                "Report the posterior mean, or fix nu at a larger value.",
                ConvergenceWarning,
            )
    return mode


def solve(reduced: Reduced, penalty: Array, power: int | None) -> Mode:
    """Minimise Σω·r² + Σλ_j|θ_j|^power."""
    penalty, tied = penalty[reduced.penalized], np.empty(0, dtype=int)
    if not reduced.X.size:
        coef = np.zeros(len(penalty))
    elif power == 2:
        coef = ridge.solve(reduced.X * penalty**-0.5, reduced.y) * penalty**-0.5
        coef[~reduced.X.any(axis=0)] = 0.0
    else:
        coef, tied = Lasso(reduced.X, reduced.y).solve(penalty)
    intercept, coef = reduced.complete(coef)
    return Mode(float(intercept), coef, np.flatnonzero(reduced.penalized)[tied])


def working_weights(
    problem: Problem, values: Values, fitted: Array | None, level: float = 0
) -> Array:
    """The ω_i under which plain Gaussian noise has this noise's slope at `level + fitted`."""
    rows = problem.needing_rows("This noise model")
    arguments = problem.model_arguments(rows)
    scale = noise_scale(values, arguments["row_scale"], arguments["Z"]) * np.ones(len(rows.y))
    weights = (values["sigma"] / scale) ** 2
    if fitted is None:
        return weights
    return weights * problem.spec.law.weight((rows.y - level - fitted) / scale, values)


def reweighted(problem: Problem, weights: Array) -> Reduced:
    rows = replace(problem.needing_rows("This noise model"), weights=weights)
    return Reduced.of(Statistics.of(rows), problem.penalized, problem.spec.intercept)


def with_plug_in_sigma(problem: Problem) -> Problem:
    """For `penalty=λ` without `sigma`: hold σ at √(Σω·r²/(N − df)) of the MAP, and keep λ."""
    reduced, spec = problem.reduced, problem.spec
    penalty = penalties(problem)[problem.penalized]
    coef = find_mode(problem).coef[problem.penalized]
    if spec.prior.power == 2:
        used = float(np.sum(1 - ridge.moments(reduced.X * penalty**-0.5, reduced.y)[1]))
    else:
        active = reduced.X[:, coef != 0]
        used = np.linalg.matrix_rank(active / np.linalg.norm(active, axis=0)) if active.size else 0
    left, squares = reduced.dof - used, reduced.squares(coef)
    total = reduced.squares(0 * coef) + reduced.flat_y @ reduced.flat_y
    if left < 1 - 1e-9 or squares <= 1e-26 * total:
        cause = f"{max(left, 0):.2g} degrees of freedom" if left < 1 - 1e-9 else "no residual"
        raise InputError(
            f"At this penalty the MAP leaves {cause}{' (y is constant)' * (not total)}, so σ "
            "cannot be estimated. Give sigma, or a larger penalty."
        )
    if left < 30:
        warn(
            f"σ is estimated from only {left:.3g} degrees of freedom and then treated as known, so "
            "the intervals may be too narrow. Give sigma, or drop penalty to learn both."
        )
    sigma = float(np.sqrt(squares / left))
    values = {"sigma": sigma}
    if problem.penalized.any():
        unit_penalty = spec.prior.penalty(spec.hyperparameters["prior_scale"], 1.0)
        values["prior_scale"] = spec.prior.scale_for(unit_penalty, sigma)
    return problem.holding(values)
