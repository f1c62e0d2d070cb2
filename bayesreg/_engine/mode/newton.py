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
from .working import split, working_problem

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
        gaps = self._model.rough_gaps
        self._solution = Mode(0.0, np.zeros(len(problem.names)), effects=effects, gaps=gaps)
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
        return self._solved(problem.penalty) if penalty.sparse else self._solution

    def start_from_some_rows(self, penalty: Penalty) -> None:
        problem, n = self._problem, len(self._rows.y)
        if n < _MANY * (len(problem.names) + 1) or problem.groups or len(problem.reduced.flat):
            return
        some = problem.training.take(np.sort(streams.fixed().choice(n, n // 10)))
        if len(np.unique(some.y)) >= max(len(problem.schema.levels), 2):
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
            self._last = self.working(), self.point.mode.gaps
            self._solution = self._solved(penalty, self._solution.coef)
            sizes.append(self._move(penalty, self._solution))
            if sizes[-1] < tolerance and _error_left(sizes) < tolerance ** (5 / 3):
                return True
        return False

    def working(self) -> Problem:
        mode, eta, _ = self.point
        return working_problem(self._problem, eta, self._values | mode.gaps, self._shares)

    def _solved(self, penalty: Penalty, start: Array | None = None) -> Mode:
        """Return the mode of the last working problem, which may have columns for gaps."""
        (working, gaps), count = self._last, len(self._problem.names)
        if more := len(working.names) - count:
            penalty = penalty.among(count + more, np.arange(count))
            start = None if start is None else np.pad(start, (0, more))
        mode = least_squares(working, penalty, start)[0]
        coef, gaps = split(mode.coef, gaps)
        return mode._replace(coef=coef, gaps=gaps)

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
        sizes = [step / self._model.scale(self._values, self._rows)]
        sizes += [np.log(gaps / now.mode.gaps[site]) for site, gaps in goal.gaps.items()]
        return max(float(np.abs(size).max()) for size in sizes)

    def _height(self, penalty: Penalty, point: Point) -> float:
        return point.fit + log_prior(self._problem, penalty, point.mode)

    def _at(self, mode: Mode) -> Point:
        rows, eta = self._rows, mode.intercept + self._rows.X @ mode.coef
        if mode.effects:
            eta += self._problem.groups.contribution(mode.effects, rows.level, rows.varying)
        density = self._model.kernel(eta + rows.offset, self._values | mode.gaps, rows)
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
    gaps = {site: old * (other.gaps[site] / old) ** share for site, old in one.gaps.items()}
    intercept, coef = mixed(one.intercept, other.intercept), mixed(one.coef, other.coef)
    return Mode(intercept, coef, effects=effects, gaps=gaps)
