"""The initial fit under errors in x, by Fisher scoring on all the parameters together."""

import numpy as np
from scipy.linalg import solve_triangular

from ..._core.hyperparameters import Start
from ..._core.problem import Problem
from ..._util.types import Values
from ..gaussian.fisher_scoring import Scoring, with_factor
from ..targets.structure import PriorStructure
from .gaussian_noise import gaussian_fits
from .result import InitialFit


def scored_fit(problem: Problem, structure: PriorStructure, known: Values) -> InitialFit:
    """Return a fit whose statistics hold what the data say of b and θ alone.

    The likelihood's hyperparameters are integrated out of them, to second order.
    """
    model, statistics = problem.likelihood, problem.statistics
    scoring, origin = Scoring.of(problem, statistics.origin), statistics.origin
    size = np.linalg.norm(statistics.matrix(problem.joint.intercept)[:, -1]) / statistics.count**0.5
    guess = model.guess(float(size) or 1.0, problem.training)
    free = scoring.unconstrained(guess | known)
    of_prior = {name: known[name] for name in known.keys() - guess.keys()}

    level = statistics.centre(problem.joint.intercept)[-1] - origin[-1]
    line, count = np.append(level, np.zeros(len(problem.names))), len(free)
    fit, share, last = None, 1.0, np.inf
    for _ in range(40):
        noise = guess | scoring.constrained(free)
        factor = scoring.factor(noise | {"intercept": line[0], "coef": line[1:]}, free)
        working = with_factor(problem, model.sigma(noise) * factor[count:, count:])
        held = of_prior | {model.sigma_site: model.sigma(noise)}
        fit = gaussian_fits(working, structure, held, fit and fit.estimate.scale)[0]
        intercept, coef = fit.shrunk_only.complete(fit.estimate.coef)
        goal = np.append(intercept + origin[:-1] @ coef - origin[-1], coef)
        top = factor[:count]
        step = solve_triangular(top[:, :count], top[:, -1] - top[:, count:-1] @ goal)
        distance = float(np.linalg.norm(factor[:, :-1] @ np.append(step, goal - line)))
        if distance < 0.3:
            break
        share, last = min(1.0, share * (0.5 if distance > last else 1.3)), distance
        taken = share / max(1.0, np.abs(step[~scoring.is_location]).max(initial=0))
        free, line = free + taken * step, line + taken * (goal - line)
    assert fit is not None
    return fit._replace(noise={name: Start(value) for name, value in noise.items()})
