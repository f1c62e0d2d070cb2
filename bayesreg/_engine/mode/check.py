"""Hold an estimate against the textbook's closed form and against the NumPyro model's density."""

from dataclasses import dataclass

import jax
import numpy as np

from ..._core.joint import Joint
from ..._core.problem import Problem
from ..._core.tracing import compiling
from ..._data.reduced import net_response
from ..._util.types import Array, Numeric, Values
from .solve import Mode, unfolded_mode

_MOST_VALUES = 10**7  # beyond this many, rows with the same likelihood stand in for the data


@dataclass(frozen=True)
class Check:
    """Differences are changes in the fit, as shares of the spread of y, and so have no units."""

    ok: bool
    closed_form: float
    """From the estimate to the closed form (for the lasso, the one on its active set)."""
    density: float
    """From the estimate to the density's peak: the largest Newton step along any one parameter."""
    tolerance: float
    """1e-9, plus the rounding error of evaluating b + x·θ."""

    def __bool__(self) -> bool:
        return self.ok


def check(problem: Problem, intercept: float, coef: Array) -> Check:
    if (treatment := problem.treatment) and treatment.adjusted:
        problem = problem.adjusted()
        along = unfolded_mode(problem, Mode(intercept, coef)).coef[len(coef) :]
        coef = treatment.unfolded(coef, along)
    joint, statistics, penalty = problem.joint, problem.statistics, problem.penalty
    centre, sigma = statistics.centre(joint.intercept), problem.sigma
    bias = intercept - centre[-1] + centre[:-1] @ coef
    data, weights = _centred_rows(problem, bias, coef)
    X, y, own = data["X"], data["y"], problem.own_rows(sigma)

    # The closed forms centre their rows, which the priors' rows must escape: centre beforehand.
    mean = np.average(np.c_[X, y], axis=0, weights=weights) * joint.intercept
    rows = np.vstack([np.c_[X, y] - mean, own])
    every = np.append(weights, np.ones(len(own)))
    exact_coef = penalty.closed_form(rows[:, :-1], rows[:, -1], coef, every)
    exact_bias = mean[-1] - mean[:-1] @ exact_coef
    # Half the objective's second derivative along the bias and along each coefficient.
    squares = np.einsum("i,ij,ij->j", weights, X, X)
    stiffness = penalty.curvature + np.sum(own[:, :-1] ** 2, axis=0)
    curvature, gap = np.append(weights.sum(), squares + stiffness), exact_coef - coef
    apart = np.sqrt(weights @ (exact_bias - bias + X @ gap) ** 2 + stiffness @ gap**2)

    # At a kink each side has its own slope, and the density must fall on both.
    kink = 1e-200 * (coef == 0)
    with compiling():
        right, left = (
            np.asarray(_slope(joint, data, np.append(bias, coef + side))) for side in (kink, -kink)
        )
    climb = np.maximum(np.maximum(right, -left), 0) * sigma**2
    # A column with no spread has no curvature either: there the estimate must simply be zero.
    steps = climb / np.sqrt(np.where(curvature > 0, curvature, 1.0))
    steps[1:][(curvature[1:] == 0) & (coef != 0)] = np.inf

    level = np.sqrt(weights.sum()) * (abs(intercept) + np.abs(statistics.mean[:-1]) @ np.abs(coef))
    size = np.sqrt(weights @ y**2) or level or 1.0
    level += np.sqrt(squares) @ np.abs(coef) + np.abs(own[:, -1]).sum()
    tolerance = 1e-9 + 1e-14 * level / size
    differences = float(apart / size), float(steps.max() / size)
    return Check(bool(np.max(differences) <= tolerance), *differences, float(tolerance))


@jax.jit
def _slope(joint: Joint, data: Values, at: Numeric) -> Numeric:
    return jax.grad(lambda at: joint.log_density({"intercept": at[0], "coef": at[1:]}, data))(at)


def _centred_rows(problem: Problem, bias: float, coef: Array) -> tuple[Values, Array]:
    """The data of the model's function, and the weight that each row has in a closed form."""
    likelihood, centre = problem.likelihood, problem.statistics.centre(problem.joint.intercept)
    if likelihood.compresses and (problem.rows is None or problem.rows.X.size > _MOST_VALUES):
        X, y, rows = problem.equivalent(centre)
    else:
        X, y, rows = problem.training("check() under this noise model")
        X, y = X - centre[:-1], net_response(problem.needing_rows("check()")) - centre[-1]
        rows = rows._replace(offset=None)
    weights = likelihood.working_weights(problem.joint.given, rows, y - bias - X @ coef)
    data = {"X": X, "y": y} | rows._asdict()
    return data, weights * (1.0 if rows.counts is None else rows.counts)
