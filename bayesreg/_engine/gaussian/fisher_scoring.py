"""Fisher scoring under errors in x, written as a weighted least-squares problem.

A Gaussian with the residual r and the variance S gives two working rows. That of its mean has the
response r/√S, and that of its variance has (r²/S − 1)/√2. Together they have the gradient of its
log density, and its Fisher information. A row of data has one such Gaussian for y given the
measured predictors, and one for each of those.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit

from ..._core.correlations import Correlations, from_free
from ..._core.hyperparameters import Start, bounds
from ..._core.joint import JointModel
from ..._core.problem import Problem
from ..._core.true_predictors import Measurements, TruePredictors
from ..._data.rows import Rows
from ..._data.x_sigma import X_SIGMA
from ..._linalg.qr import triangle
from ..._util.types import Array, Values
from ..targets.coordinates import Coordinates

_STEP = 1e-5  # of a numerical derivative


@dataclass(frozen=True, eq=False)
class Scoring:
    """The likelihood of some rows, whose X and y are measured from an origin.

    Each `values` holds the hyperparameters, θ as "coef", and the "intercept" from that origin.
    `free` holds the likelihood's learned hyperparameters as one unconstrained vector.
    """

    joint: JointModel  # without the hyperparameters of the prior
    truth: TruePredictors
    rows: Rows

    @classmethod
    def of(cls, problem: Problem, origin: Array) -> Self:
        likelihood = problem.likelihood.on_columns(origin[:-1])
        assert likelihood.true_predictors
        rows = likelihood.centred(problem.training, origin[-1])
        rows = replace(rows, X=np.asarray(rows.X) - origin[:-1])
        return cls(of_likelihood(problem.joint, likelihood), likelihood.true_predictors, rows)

    def log_likelihood(self, values: Values) -> float:
        """Return the part of the log likelihood that depends on b and θ."""
        residual, sd = self._of_response(values, self.rows)
        return float(-self.rows.counts @ ((residual / sd) ** 2 / 2 + np.log(sd)))

    def working_rows(self, values: Values) -> Array:
        """Return the weighted [1, X, y] whose least-squares fit is the next b and θ."""
        rows, truth = self.rows, self.truth
        residual, sd = self._of_response(values, rows)
        of_mean = np.column_stack([np.ones(len(sd)), truth.calibrated(values, rows), rows.y])
        slope = 2 * truth.covariances(values, rows)
        response = residual**2 - sd**2 + slope @ values["coef"]
        of_variance = np.column_stack([np.zeros(len(sd)), slope, response])
        root = (np.sqrt(rows.counts) / sd)[:, None]
        return np.vstack([of_mean * root, of_variance * root / (np.sqrt(2) * sd[:, None])])

    def factor(self, values: Values, free: Array) -> Array:
        """Return the triangular factor of the working rows for [a step in `free`, b, θ, y]."""
        steps = _STEP * self._units
        nearby = {name: np.asarray(value)[None] for name, value in values.items()}
        nearby |= self.constrained(free + np.vstack([0 * free, np.diag(steps)]))
        residuals, sds = self._of_all(nearby, self.rows.against_draws())
        t, root = residuals / sds[..., :1], np.sqrt(self.rows.counts)[:, None]
        changes = t[..., :1] - t[..., 1:], np.log(sds[..., 1:] / sds[..., :1]) * np.sqrt(2)
        responses = t[..., :1], (t[..., :1] ** 2 - 1) / np.sqrt(2)

        count, length = len(free), 2 * residuals[..., 0].size
        whole = np.zeros((length + count, count + len(values["coef"]) + 2), order="F")
        whole[:length, :count] = (np.stack(changes, 1) * root / steps).reshape(length, count)
        whole[:length, -1] = (np.stack(responses, 1) * root).ravel()
        whole[: 2 * len(root), count:] = self.working_rows(values)
        # These rows stand for vague priors, which keep a scale or a correlation off its bounds.
        whole[length:, :count] = np.diag(~self.is_location)
        whole[length:, -1] = np.where(self._ends[:, 1] < np.inf, -np.tanh(free), ~self.is_location)
        return triangle(whole)

    def coordinates(self, values: Values) -> Coordinates:
        """Return the sampler's coordinates for `free`, which are zero at these values."""
        return Coordinates.of(self.joint, {name: Start(v) for name, v in values.items()})[0]

    def unconstrained(self, values: Values) -> Array:
        return np.concatenate([[], *map(np.ravel, self.coordinates(values).centre.values())])

    def constrained(self, free: Array) -> Values:
        """Invert `unconstrained` along the last axis."""
        values, start = {}, 0
        for name, prior in self.joint.learned.items():
            part = free[..., start : (start := start + int(np.prod(prior.shape())))]
            values[name] = _constrained(prior, part, *self._ends[start - 1]).reshape(
                free.shape[:-1] + prior.shape()
            )
        return values

    @cached_property
    def is_location(self) -> Array:
        """Which entries of `free` have no bounds, and so have the units of the data."""
        return self._ends[:, 0] == -np.inf

    @cached_property
    def _ends(self) -> Array:
        priors = self.joint.learned.values()
        each = (np.broadcast_to(_bounds(prior), (*prior.shape(), 2)) for prior in priors)
        return np.vstack([np.empty((0, 2)), *each])

    @cached_property
    def _units(self) -> Array:
        units = (
            np.full(prior.shape(), prior.scale if _bounds(prior)[0] == -np.inf else 1.0)
            for prior in self.joint.learned.values()
        )
        return np.hstack([[], *units])

    def _of_response(self, values: Values, rows: Rows) -> tuple[Array, Array]:
        """Return the residual of y and its sd."""
        model = self.joint.likelihood
        eta = values["intercept"] + rows.X @ values["coef"].T + model.shift(values, rows)
        return rows.y - eta, model.scale(values, rows)

    def _of_all(self, values: Values, rows: Rows) -> tuple[Array, ...]:
        """Return the residuals and the sds of y, and then of each column with errors."""
        given = Measurements(values, rows.columns[X_SIGMA])
        residuals = given.residuals(self.truth.departures(values, rows.X))
        of_x = residuals, [np.sqrt(variance) for variance in given.variances]
        parts = zip(self._of_response(values, rows), of_x, strict=True)
        return tuple(np.stack(np.broadcast_arrays(y, *x)) for y, x in parts)


def of_likelihood(joint: JointModel, likelihood: Any) -> JointModel:
    """Return a model whose only hyperparameters are those of this likelihood."""
    return replace(joint, prior=replace(joint.prior, hyperparameters={}), likelihood=likelihood)


def with_factor(problem: Problem, factor: Array) -> Problem:
    """Return the problem whose statistics are a factor of working rows, from the same origin."""
    return problem.with_statistics(replace(problem.statistics, factor=factor))


def _bounds(prior: Any) -> tuple[float, float]:
    return (-1.0, 1.0) if isinstance(prior, Correlations) else bounds(prior)


def _constrained(prior: Any, free: Array, lower: float, upper: float) -> Array:
    """Apply NumPyro's `biject_to`, in NumPy."""
    if isinstance(prior, Correlations):
        return from_free(free, np)[0]
    if upper < np.inf:
        return lower + (upper - lower) * expit(free)
    return free if lower == -np.inf else lower + np.exp(free)
