"""The mode under plain Gaussian noise, which is also one step towards that of any likelihood."""

from typing import NamedTuple

import numpy as np

from ..._core.penalty import Penalty
from ..._core.problem import Problem
from ..._data.statistics.partialled_out import PartialledOut
from ..._util.types import Array, Values
from ..gaussian.iterative import marginal_of


class Mode(NamedTuple):
    intercept: float
    coef: Array
    tied: Array = np.empty(0, dtype=int)  # the columns among which the mode is not unique
    effects: Values = {}  # noqa: RUF012
    gaps: Values = {}  # between any thresholds, by their site  # noqa: RUF012


def least_squares(
    problem: Problem, penalty: Penalty, start: Array | None = None
) -> tuple[Mode, PartialledOut]:
    """Solve penalised least squares. A warm `start` may be quicker, but does not look for ties."""
    marginal = marginal_of(problem, problem.joint.hyperparameters) if problem.groups else None
    reduced = (marginal.problem if marginal else problem).for_solver(problem.sigma)
    coef, tied = np.zeros(len(reduced.kept)), np.empty(0, dtype=int)
    if reduced.X.size and start is None:
        coef, tied = penalty[reduced.kept].solve(reduced.X, reduced.y)
    elif reduced.X.size and start is not None:
        coef = penalty[reduced.kept].near(reduced.X, reduced.y, start[reduced.kept])
    intercept, coef = reduced.complete(coef)
    effects = marginal.effects(intercept, coef) if marginal else {}
    return Mode(float(intercept), coef, reduced.kept[tied], effects), reduced


def log_prior(problem: Problem, penalty: Penalty, mode: Mode) -> float:
    """Return the log prior density at the mode, up to a constant."""
    custom = problem.custom_prior_rows(1.0) @ np.append(mode.coef, -1)
    effects = sum(np.sum(z**2) for z in problem.groups.standardised(mode.effects).values())
    return float(-(penalty.value(mode.coef) / problem.sigma**2 + custom @ custom + effects) / 2)
