"""The mode under errors in x, where the variance of each row depends on θ, by Fisher scoring.

Each step is the exact Gaussian MAP of some working rows, and so has exact zeros.
"""

import numpy as np

from ..._core.problem import Problem
from ..._linalg.qr import triangle
from ..._util.errors import ConvergenceWarning, warn
from ..._util.types import Array, Values
from ..gaussian.fisher_scoring import Scoring, with_factor
from .quadratic import Mode, least_squares, log_prior
from .step_halving import halved


def scored_mode(problem: Problem, near: Mode | None) -> Mode:
    """Climb from the point `near`, or else from the mode that takes x to be exact."""
    origin, penalty = problem.statistics.origin, problem.penalty
    scoring = Scoring.of(problem, origin)

    def line_of(mode: Mode) -> Array:
        return np.append(mode.intercept + origin[:-1] @ mode.coef - origin[-1], mode.coef)

    def values_at(line: Array) -> Values:
        return problem.joint.hyperparameters | {"intercept": line[0], "coef": line[1:]}

    def height_at(share: float) -> float:
        reached = line + share * step
        prior = log_prior(problem, penalty, Mode(0.0, reached[1:]))
        return scoring.log_likelihood(values_at(reached)) + prior

    line, share, last = line_of(near or least_squares(problem, penalty)[0]), 1.0, None
    for _ in range(500):
        factor = triangle(np.asfortranarray(scoring.working_rows(values_at(line))))
        mode = least_squares(with_factor(problem, problem.sigma * factor), penalty)[0]
        step = line_of(mode) - line
        moved = factor[:, :-1] @ step
        # The intercept is rounded relative to the level of each column, and not to its spread.
        level = abs(factor[0, 0]) * np.abs(origin) @ np.abs(np.append(mode.coef, 1.0))
        if np.linalg.norm(moved) <= 1e-12 * np.linalg.norm(factor[:, -1]) + 1e-15 * level:
            return mode
        if last is not None and (change := (before := factor[:, :-1] @ last) - moved).any():
            # The information is not the curvature, so a secant sets the length of the step.
            secant = share * (before @ change) / (change @ change)
            share = min(secant, 4.0) if secant > 0 else 1.0
        share = float(halved(height_at, height_at(0.0), share)[0])
        line, last = line + share * step, step
    warn(
        "The search for the mode under errors in x did not converge in 500 steps. Report the "
        "posterior mean.",
        ConvergenceWarning,
    )
    return mode
