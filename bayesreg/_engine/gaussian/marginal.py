"""At given sds and σ, groups only change the covariance of the rows.

So they can be absorbed into the statistics, on which every solver then works as it stands.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from ..._core.problem import Problem
from ..._core.random_effects import NO_RANDOM_EFFECTS
from ..._linalg import batched
from ..._util.types import Array, Values
from .effects import Effects


class Marginal:
    """`values` holds σ and the groups' scales. `problem` has the effects integrated out."""

    def __init__(self, problem: Problem, values: Values) -> None:
        self._effects = effects = Effects.of(problem.by_level)
        self._roots, self._sigma = problem.groups.roots(values), problem.likelihood.sigma(values)
        width, count = effects.width - effects.crossed, effects.crossed
        upper, _ = effects.triangle(self._roots, self._sigma, np.ones(width), np.empty((0, width)))
        self._crossed, self._border = upper[:count, :count], upper[:count, count:]
        self.problem = problem.with_statistics(
            replace(problem.statistics, factor=upper[count:, count:])
        )

    @property
    def ungrouped(self) -> Problem:
        """For solvers that need only the statistics."""
        return replace(self.problem, joint=replace(self.problem.joint, groups=NO_RANDOM_EFFECTS))

    def effects(self, intercept: float, coef: Array) -> Values:
        """Their mode given the bias and the coefficients, which is Henderson's solution."""
        origin, effects, roots = self.problem.statistics.origin, self._effects, self._roots
        eta = np.append(intercept - origin[-1] + origin[:-1] @ coef, coef)
        z = solve_triangular(self._crossed, self._border @ np.append(-eta, 1.0)) / self._sigma
        others = effects.from_standard(z, roots, np)
        found = effects.of_others(others, roots)
        if effects.first is not None:
            own, _ = effects.of_first(roots, self._sigma, np.append(others, eta), 0.0, np)
            found[effects.first] = roots[effects.first] @ own
        every = (effect for k in sorted(found) for effect in found[k])
        return dict(zip(self.problem.groups.sites, every, strict=True))

    @property
    def used(self) -> float:
        """About the degrees of freedom that the effects take."""
        root = batched.root_of_one_plus(self._effects.gain(self._roots, self._sigma, np), np)
        diagonal = np.append(np.diagonal(root), np.diag(self._crossed))
        return float(np.sum(1 - diagonal**-2.0))


def net_of(problem: Problem, residual: Array, effects: Values) -> Array:
    """The training rows' residuals, less these effects."""
    if not effects:
        return residual
    rows = problem.training
    return residual - problem.groups.contribution(effects, rows.level, rows.varying)
