"""Random effects integrated out at fixed sds and σ, where they only change the rows' covariance.

They can then be absorbed into the statistics, on which every solver works unchanged.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from ..._core.problem import Problem
from ..._core.random_effects import NO_RANDOM_EFFECTS
from ..._util.types import Array, Values
from .serial import equations_for


class Marginal:
    """The `problem` with the effects integrated out, at the σ and the scales in `values`."""

    def __init__(self, problem: Problem, values: Values) -> None:
        self._equations = equations = equations_for(problem).at(values, np)
        self._roots, self._sigma = problem.groups.roots(values), problem.likelihood.sigma(values)
        width, count = equations.width - equations.crossed, equations.crossed
        upper, _ = equations.triangle(
            self._roots, self._sigma, np.ones(width), np.empty((0, width))
        )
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
        origin, equations, roots = self.problem.statistics.origin, self._equations, self._roots
        parameters = np.append(intercept - origin[-1] + origin[:-1] @ coef, coef)
        pull = self._border @ np.append(-parameters, 1.0) / self._sigma
        z = solve_triangular(self._crossed, pull + noise(len(pull)))
        others = equations.coefficients(z, roots, self._sigma, np)
        by_grouping = equations.of_others(others, roots)
        if normals := {k: noise(shape) for k, shape in equations.eliminated.shapes.items()}:
            given = np.append(others, parameters)
            standard, _ = equations.eliminated.draw(roots, self._sigma, given, normals, np)
            by_grouping |= {k: roots[k] @ part for k, part in standard.items()}
        every = (effect for k in sorted(by_grouping) for effect in by_grouping[k])
        return dict(zip(self.problem.groups.sites, every, strict=True))

    @property
    def used(self) -> float:
        """The approximate number of degrees of freedom that the effects take."""
        eliminated = self._equations.eliminated.degrees_of_freedom(self._roots, self._sigma)
        return eliminated + float(np.sum(1 - np.diag(self._crossed) ** -2.0))


def net_of(problem: Problem, residual: Array, effects: Values) -> Array:
    """Subtract these random effects from the residuals of the training rows."""
    if not effects:
        return residual
    rows = problem.training
    return residual - problem.groups.contribution(effects, rows.level, rows.varying)
