"""The mode of a likelihood that has only one, such as that of a GLM, by Newton's method (IRLS).

Each step is the exact Gaussian MAP for a working response and weights, and so has exact zeros. The
weights are positive, so every step starts uphill, and is halved until it ends no lower.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core.penalty import Penalty
from ..._core.problem import Problem
from ..._util import streams
from ..._util.errors import ConvergenceWarning, warn
from ..._util.types import Array, Numeric
from .quadratic import Mode, least_squares, log_prior
from .step_halving import halved

_MANY = 1000  # With this many rows for each column, a tenth of them give a cheap start.


class Point(NamedTuple):
    mode: Mode
    linear_predictor: Array  # at each row, without the offset
    fit: float  # the log likelihood, up to a constant


class Newton:
    """A solver for a problem with fixed hyperparameters.

    Each call starts where the last one ended.
    """

    def __init__(self, problem: Problem, shares: Array | float = 1.0) -> None:
        """`shares` multiplies each row's part in the likelihood."""
        self._problem, self._shares, self._rows = problem, shares, problem.training
        self._model, self._values = problem.likelihood, problem.joint.hyperparameters
        self._copies = shares * self._rows.counts
        effects = {s: np.zeros(term.levels) for term in problem.groups.terms for s in term.sites}
        self._solution = Mode(0.0, np.zeros(len(problem.names)), effects=effects)
        self.point = self._at(self._solution._replace(intercept=self._first_intercept()))

    def mode(self) -> Mode:
        problem, penalty = self._problem, self._problem.penalty
        self.start_from_some_rows(penalty)
        if not self.descend(penalty, 1e-6):
            warn(
                "The search for the mode did not converge in 200 steps. If the columns separate "
                "the outcomes, use a larger penalty.",
                ConvergenceWarning,
            )
        # Columns that tie under some weights do so under all, so the last step's will serve.
        return least_squares(self._last, problem.penalty)[0] if penalty.sparse else self._solution

    def start_from_some_rows(self, penalty: Penalty) -> None:
        problem, n = self._problem, len(self._rows.y)
        if n < _MANY * (len(problem.names) + 1) or problem.groups or len(problem.reduced.flat):
            return
        some = problem.training.take(np.sort(streams.fixed().choice(n, n // 10)))
        if np.ptp(some.y):
            rough = Newton(replace(problem, rows=some), 10.0)
            rough.descend(penalty, 0.5, 10)
            self._move(penalty, rough.point.mode)

    def extrapolate(self, penalty: Penalty, before: Mode) -> None:
        """Repeat the move from `before` to here, if that helps."""
        self._move(penalty, _between(before, self.point.mode, 2.0), 1)

    def descend(self, penalty: Penalty, tolerance: float, most: int = 200) -> bool:
        """Iterate, and return whether a step fell below `tolerance` and left a far smaller error.

        Under the exact curvature that error is about the square of the step. Under any other, such
        as the Fisher information, each step is only a fixed share of the one before.
        """
        sizes: list[float] = []
        for _ in range(most):
            self._last = self.working()
            self._solution = least_squares(self._last, penalty, self._solution.coef)[0]
            sizes.append(self._move(penalty, self._solution))
            if sizes[-1] < tolerance and _error_left(sizes) < tolerance ** (5 / 3):
                return True
        return False

    def working(self) -> Problem:
        weights, response = self._model.working(
            self.point.linear_predictor, self._values, self._rows
        )
        return self._problem.reweighted(weights * self._shares, response)

    def _move(self, penalty: Penalty, goal: Mode, tries: int = 60) -> float:
        """Move towards `goal` by step halving, and return the size of the whole step."""
        now, new = self.point, self._at(goal)
        step = new.linear_predictor - now.linear_predictor

        def height_at(share: float) -> float:
            nonlocal new
            if share < 1:
                new = self._at(_between(now.mode, goal, float(share)))
            return self._height(penalty, new)

        if halved(height_at, self._height(penalty, now), tries=tries)[0]:
            self.point = new
        return float(np.abs(step / self._model.scale(self._values, self._rows)).max())

    def _height(self, penalty: Penalty, point: Point) -> float:
        return point.fit + log_prior(self._problem, penalty, point.mode)

    def _at(self, mode: Mode) -> Point:
        rows, eta = self._rows, mode.intercept + self._rows.X @ mode.coef
        if mode.effects:
            eta += self._problem.groups.contribution(mode.effects, rows.level, rows.varying)
        density = self._model.kernel(eta + rows.offset, self._values, rows)
        return Point(mode, eta, float(np.sum(self._copies * density)))

    def _first_intercept(self) -> float:
        if not self._problem.joint.intercept:
            return 0.0
        rows = replace(self._rows, counts=self._copies)
        return self._model.typical(rows) - float(np.average(rows.offset, 0, rows.counts))


def _error_left(sizes: list[float]) -> float:
    """Extrapolate the size of the next step. Steps that no longer shrink are rounding error."""
    if len(sizes) < 2 or sizes[-1] >= sizes[-2]:
        return 0.0
    rate = sizes[-1] / sizes[-2]
    earlier = sizes[-2] / sizes[-3] if len(sizes) > 2 else rate
    return sizes[-1] * rate * min(rate / earlier, 1.0)


def _between(one: Mode, other: Mode, share: float) -> Mode:
    def mixed(a: Numeric, b: Numeric) -> Numeric:
        return a + share * (b - a)

    effects = {site: mixed(effect, other.effects[site]) for site, effect in one.effects.items()}
    return Mode(mixed(one.intercept, other.intercept), mixed(one.coef, other.coef), effects=effects)
