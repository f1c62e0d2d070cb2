"""Iteratively reweighted least squares (IRLS), which also learns the noise's hyperparameters.

An initial fit alternates two steps. It fits plain Gaussian noise under the working weights, and
then it updates those weights from the residuals.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ..._core.hyperparameters import Start
from ..._core.problem import Problem
from ..._util.types import Array, Values


class IRLS(ABC):
    """A Gaussian approximation to each row's likelihood.

    Attributes:
        noise: The estimates of the observation model's hyperparameters.
        weights: The working weights.
        response: The working response, or None if it is the response itself.
    """

    most_steps: ClassVar[int]

    noise: dict[str, Start]
    weights: Array
    response: Array | None = None

    @property
    def values(self) -> Values:
        return {name: start.value for name, start in self.noise.items()}

    @abstractmethod
    def update(self, residual: Array, used: float) -> bool:
        """Learn from a fit under the present weights, and return whether they have settled.

        `used` is the degrees of freedom of its shrunk coefficients and its random effects.
        """


class NoiseIRLS(IRLS):
    """The IRLS for additive noise, in which only the weights change."""

    most_steps = 12

    def __init__(
        self, problem: Problem, known: Values, residual: Array, sigma: float | None, used: float
    ) -> None:
        """Start from the residuals of some fit, with its `sigma` if it has one."""
        self._problem, self._known, rows = problem, known, problem.training
        if sigma is None:
            relative = np.abs(residual) * np.sqrt(rows.precisions)
            sigma = float(1.5 * np.median(relative) or relative.mean() or 1.0)
        guess = problem.noise.guess(sigma, rows)
        self.noise = {name: Start(known.get(name, value)) for name, value in guess.items()}
        self._previous = np.ones(len(residual))
        self._reweight(residual, used)

    def update(self, residual: Array, used: float) -> bool:
        if np.mean(np.abs(np.log(self.weights / self._previous))) < 0.01:
            return True
        self._previous = self.weights
        self._reweight(residual, used)
        return False

    def _reweight(self, residual: Array, used: float) -> None:
        problem, rows = self._problem, self._problem.training
        # Residuals are smaller than the noise by the share of the rows that the fit has used up.
        spare = max(problem.reduced.dof - used, 1.0) / problem.statistics.count
        residual = residual / np.sqrt(min(spare, 1.0))
        residual = rows.row_cov.axes @ residual if rows.row_cov else residual
        self.noise = problem.noise.refined(self.values, residual, rows, self._known)
        self.weights = problem.noise.working_weights(self.values, rows, residual)
