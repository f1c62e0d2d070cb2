"""Quick fits in NumPy that tell the sampler where to start and how to scale its moves.

There is one for each mode that a search finds. None can change the posterior within a mode, so a
poor initial fit costs only time.
"""

import numpy as np

from ..._core.problem import Problem
from ..._util.types import Values
from ..targets.structure import PriorStructure, structure_of
from .errors_in_x import scored_fit
from .gaussian_noise import gaussian_fits
from .result import InitialFit
from .reweighting import linearised_fits, noise_fits


def initial_fits(
    problem: Problem, structure: PriorStructure, known: Values, near: InitialFit | None
) -> list[InitialFit]:
    """Return a fit of each mode. `known` holds the hyperparameters that are not estimated."""
    if problem.likelihood.has_statistics:
        fits = gaussian_fits(problem, structure, known)
    elif problem.likelihood.true_predictors:
        fits = [scored_fit(problem, structure, known)]
    elif problem.likelihood.needs_newton:
        fits = linearised_fits(problem, structure, known)
    else:
        fits = noise_fits(problem, structure, known, near)
    return [fit for i, fit in enumerate(fits) if all(_apart(fit, other) for other in fits[:i])]


def initial_fit(problem: Problem, known: Values | None = None) -> InitialFit:
    """Return an initial fit of the first mode. By default the fixed hyperparameters are `known`."""
    known = problem.joint.fixed if known is None else known
    return initial_fits(problem, structure_of(problem.joint), known, None)[0]


def _apart(one: InitialFit, other: InitialFit) -> bool:
    """Return whether two initial fits are many posterior sds from each other."""
    a, b = one.estimate, other.estimate
    matrix = one.problem.statistics.matrix(one.problem.joint.intercept)[:, :-1]
    centres = (fit.shrunk_only.centre for fit in (one, other))
    shift = np.subtract(*centres) @ np.append(-one.coef, 1)
    squares = np.sum((matrix @ (one.coef - other.coef)) ** 2)
    squares += shift**2 * one.problem.statistics.total_weight
    distance = squares / min(a.sigma, b.sigma) ** 2
    return distance > 9 or abs(np.log(a.scale / b.scale)) > 1.5
