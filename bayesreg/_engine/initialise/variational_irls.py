"""Variational IRLS: Gaussian approximations to the rows of a likelihood such as a GLM's.

The curvature at the mode is a poor guide where the columns nearly separate the outcomes. So the
slope and the curvature are averaged over a Gaussian about each row's η, by Gauss–Hermite
quadrature.
"""

import numpy as np

from ..._core.hyperparameters import Start
from ..._core.problem import Problem
from ..._util.types import Array, Values
from .irls import IRLS

_NODES, _SHARES = np.polynomial.hermite_e.hermegauss(7)
_SHARES = _SHARES / _SHARES.sum()


def typical_sigma(problem: Problem) -> float:
    """Return the σ of plain Gaussian noise if no column explains y."""
    y = problem.statistics.matrix(problem.joint.intercept)[:, -1]
    return float(np.linalg.norm(y) / np.sqrt(problem.statistics.count)) or 1.0


class VariationalIRLS(IRLS):
    """It keeps a mean and an sd for each row's η."""

    most_steps = 25

    response: Array

    def __init__(self, problem: Problem, known: Values) -> None:
        model, rows = problem.likelihood.condition(known), problem.training
        self._model, self._rows, self._moves = model, rows, 0
        self._flats = len(problem.reduced.flat) + problem.joint.intercept
        self._eta, self._sd = model.start(rows), np.zeros(len(rows.y))
        guess = model.guess(typical_sigma(problem), rows)
        self.noise = {name: Start(value) for name, value in guess.items()}
        self._linearise()

    def update(self, residual: Array, used: float) -> bool:
        model, rows, before = self._model, self._rows, self._precision
        scale, total = model.scale(self.values, rows), rows.counts * before
        self._moves += 1
        step, pace = (rows.y - residual - self._eta) / scale, 1.0 if self._moves < 6 else 0.5
        self._eta = self._eta + pace * scale * np.clip(step, *model.largest_steps)
        self._variance = _common_variance(total, used + self._flats, np.median(scale))
        self._sd += pace * ((total + 1 / self._variance) ** -0.5 - self._sd)
        if model.rough_gaps or not model.known:
            self.noise = model.estimated(self._nodes(), _SHARES, self.values, rows)
        self._linearise()
        # A dispersion may still be far from its estimate when η has stopped moving.
        change = 1.0 if model.known else (rows.counts @ self._precision) / total.sum()
        return bool(np.average(step**2, weights=total) < 0.05**2 and abs(np.log(change)) < 0.2)

    def stretch(self, shrunk: float, used: float) -> float | None:
        """Return the `share` of a `ScaleExpanded`, if the rows give little but the sign of η.

        The shrunk coefficients take `shrunk` of the `used` degrees of freedom.
        """
        model, rows = self._model, self._rows
        ends = model.unbounded(rows)
        if not np.any(ends > 0) or np.any(model.has_density(rows)):
            return None
        noise = model.latent_variance(self._eta, self.values, rows)
        uncertain = np.average(ends != 0, weights=rows.counts) / (1 + noise / self._variance)
        return float(uncertain * shrunk / max(used + self._flats, 1))

    def _linearise(self) -> None:
        model, values, rows = self._model, self.values, self._rows
        slopes = (_SHARES @ part for part in model.slopes(self._nodes(), values, rows))
        eta = self._eta - rows.offset
        self.weights, self.response = model.newton_step(eta, values, rows, *slopes)
        self._precision = self.weights / model.sigma(values) ** 2

    def _nodes(self) -> Array:
        return self._eta + _NODES[:, None] * self._sd


def _common_variance(precision: Array, used: float, scale: float) -> float:
    """Return the variance that the other rows leave to a row's η, if it is the same for all.

    It is the one at which the leverages sum to `used`.
    """
    least = min(1e-6 * scale**2, 1 / precision.sum())
    variances = np.geomspace(least, 1e2 * scale**2, 50)
    leverages = [np.sum(precision * v / (1 + precision * v)) for v in variances]
    return float(np.exp(np.interp(used, leverages, np.log(variances))))
