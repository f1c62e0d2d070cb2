"""Random effects integrated out at fixed sds and σ, where they only change the rows' covariance.

They can then be absorbed into the statistics, on which every solver works unchanged.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from ..._core.problem import Problem
from ..._core.random_effects import NO_RANDOM_EFFECTS
from ..._linalg import batched
from ..._util.types import Array, Values
from .serial import effects_for


class Marginal:
    """The `problem` with the effects integrated out, at the σ and the scales in `values`."""

    def __init__(self, problem: Problem, values: Values) -> None:
        self._effects = effects = effects_for(problem).at(values, np)
        self._roots, self._sigma = problem.groups.roots(values), problem.likelihood.sigma(values)
        width, count = effects.width - effects.crossed, effects.crossed
        upper, _ = effects.triangle(self._roots, self._sigma, np.ones(width), np.empty((0, width)))
        self._crossed, self._border = upper[:count, :count], upper[:count, count:]
        self.problem = problem.with_statistics(
            replace(problem.statistics, factor=upper[count:, count:])
        )

    @property
    def ungrouped(self) -> Problem:
        """The problem without its random effects, for solvers that read only the statistics."""
        return replace(self.problem, joint=replace(self.problem.joint, groups=NO_RANDOM_EFFECTS))

    def effects(
        self, intercept: float, coef: Array, random: np.random.Generator | None = None
    ) -> Values:
        """Return the effects' mode given b and θ (Henderson's solution), or a `random` draw."""
        noise = random.standard_normal if random else np.zeros
        origin, effects, roots = self.problem.statistics.origin, self._effects, self._roots
        parameters = np.append(intercept - origin[-1] + origin[:-1] @ coef, coef)
        pull = self._border @ np.append(-parameters, 1.0) / self._sigma
        z = solve_triangular(self._crossed, pull + noise(len(pull)))
        others = effects.from_standard(z, roots, np)
        by_grouping = effects.of_others(others, roots)
        if effects.first is not None:
            standard, _ = effects.of_first(
                roots, self._sigma, np.append(others, parameters), noise(effects.R.shape[1:]), np
            )
            by_grouping[effects.first] = roots[effects.first] @ standard
        every = (effect for k in sorted(by_grouping) for effect in by_grouping[k])
        return dict(zip(self.problem.groups.sites, every, strict=True))

    @property
    def used(self) -> float:
        """The approximate number of degrees of freedom that the effects take."""
        root = batched.root_of_one_plus(self._effects.gain(self._roots, self._sigma, np), np)
        diagonal = np.append(np.diagonal(root), np.diag(self._crossed))
        return float(np.sum(1 - diagonal**-2.0))


def net_of(problem: Problem, residual: Array, effects: Values) -> Array:
    """Subtract these random effects from the residuals of the training rows."""
    if not effects:
        return residual
    rows = problem.training
    return residual - problem.groups.contribution(effects, rows.level, rows.varying)
