"""Variational IRLS: Gaussian approximations to the rows of a log-concave likelihood.

The curvature at the mode is a poor guide where the columns nearly separate the outcomes. So the
slope and the curvature are averaged over a Gaussian about each row's η, by Gauss–Hermite
quadrature.
"""

import numpy as np

from ..._core.hyperparameters import Start
from ..._core.observation import ObservationModel
from ..._core.problem import Problem
from ..._util.types import Array, Values

_NODES, _SHARES = np.polynomial.hermite_e.hermegauss(7)
_SHARES = _SHARES / _SHARES.sum()


def typical_sigma(problem: Problem) -> float:
    """Return the σ of plain Gaussian noise if no column explains y."""
    y = problem.statistics.matrix(problem.joint.intercept)[:, -1]
    return float(np.linalg.norm(y) / np.sqrt(problem.statistics.count)) or 1.0


class VariationalIRLS:
    """The mean and sd of each row's η, with the observation model's hyperparameters as `noise`."""

    def __init__(self, problem: Problem, model: ObservationModel) -> None:
        self._model, self._rows, self._moves = model, problem.training, 0
        self._eta, self._sd = model.start(self._rows), np.zeros(len(self._rows.y))
        guess = model.guess(typical_sigma(problem), self._rows)
        self.noise = {name: Start(value) for name, value in guess.items()}

    @property
    def values(self) -> Values:
        return {name: start.value for name, start in self.noise.items()}

    def working(self) -> tuple[Array, Array]:
        model, values, rows = self._model, self.values, self._rows
        slopes = (_SHARES @ part for part in model.slopes(self._nodes(), values, rows))
        weights, response = model.newton_step(self._eta - rows.offset, values, rows, *slopes)
        self._precision = weights / model.sigma(values) ** 2
        return weights, response

    def move(self, eta: Array, used: float) -> float:
        """Move towards a fit that took `used` degrees of freedom, and return a typical step."""
        rows, precision, self._moves = self._rows, self._precision, self._moves + 1
        scale, total = self._model.scale(self.values, rows), rows.counts * precision
        step, pace = (eta + rows.offset - self._eta) / scale, 1.0 if self._moves < 6 else 0.5
        self._eta = self._eta + pace * scale * np.clip(step, *self._model.largest_steps)
        # The leverages sum to `used`. The other rows are taken to leave each the same variance.
        variances = np.geomspace(1e-6, 1e2, 50) * np.median(scale) ** 2
        leverages = [np.sum(total * v / (1 + total * v)) for v in variances]
        self._variance = np.exp(np.interp(used, leverages, np.log(variances)))
        self._sd += pace * ((total + 1 / self._variance) ** -0.5 - self._sd)
        if not self._model.known:
            self.noise = self._model.estimated(self._nodes(), _SHARES, self.values, rows)
        return float(np.sqrt(np.average(step**2, weights=total)))

    @property
    def uncertain_share(self) -> float:
        """The share of η in the latent variance, for rows that give only the sign of η."""
        unbounded = np.average(self._model.unbounded(self._rows) != 0, weights=self._rows.counts)
        noise = self._model.latent_variance(self._eta, self.values, self._rows)
        return float(unbounded * self._variance / (self._variance + noise))

    def _nodes(self) -> Array:
        return self._eta + _NODES[:, None] * self._sd
