"""Hold an estimate against the textbook's closed form and against the NumPyro model's density."""

from dataclasses import dataclass, replace

import jax
import numpy as np
from numpyro.infer.util import log_density

from ... import closed_form
from ..._core.problem import Problem
from ..._util.types import Array, Numeric, Values
from ...model import Spec, regression
from ..posterior.kernel import tracing
from .solve import penalties, working_weights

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
    spec, statistics = problem.spec, problem.statistics
    centre = statistics.centre(spec.intercept)
    arguments, weights = _centred_rows(problem, intercept, coef)
    X, y = arguments["X"], arguments["y"]
    bias = intercept - centre[-1] + centre[:-1] @ coef
    penalty = penalties(problem)

    options: Values = {"weights": weights, "intercept_penalty": 0.0 if spec.intercept else np.inf}
    if spec.prior.power == 2:
        exact = closed_form.ridge(X, y, penalty, **options)
    else:
        exact = closed_form._lasso_given_signs(X, y, penalty, np.sign(coef), **options)
    # Half the objective's second derivative along the bias and along each coefficient.
    stiffness = penalty * (spec.prior.power == 2)
    curvature = np.append(weights.sum(), np.einsum("i,ij,ij->j", weights, X, X) + stiffness)
    gap = exact.coef - coef
    apart = np.sqrt(weights @ (exact.intercept - bias + X @ gap) ** 2 + stiffness @ gap**2)

    # At a kink each side has its own slope, and the density must fall on both.
    kink = 1e-200 * (coef == 0)
    with tracing():
        right, left = (
            np.asarray(_slope(spec, arguments, np.append(bias, coef + side)))
            for side in (kink, -kink)
        )
    climb = np.maximum(np.maximum(right, -left), 0) * spec.hyperparameters["sigma"] ** 2
    # A column with no spread has no curvature either: there the estimate must simply be zero.
    steps = climb / np.sqrt(np.where(curvature > 0, curvature, 1.0))
    steps[1:][(curvature[1:] == 0) & (coef != 0)] = np.inf

    level = np.sqrt(weights.sum()) * (abs(intercept) + np.abs(statistics.mean[:-1]) @ np.abs(coef))
    size = np.sqrt(weights @ y**2) or level or 1.0
    tolerance = 1e-9 + 1e-14 * (level + np.sqrt(curvature[1:] - stiffness) @ np.abs(coef)) / size
    differences = float(apart / size), float(steps.max() / size)
    return Check(bool(np.max(differences) <= tolerance), *differences, float(tolerance))


@jax.jit
def _slope(spec: Spec, arguments: Values, at: Numeric) -> Numeric:
    def density(at: Numeric) -> Numeric:
        parameters = {"intercept": at[0], "coef": at[1:]}
        return log_density(regression, (), {"spec": spec, **arguments}, parameters)[0]

    return jax.grad(density)(at)


def _centred_rows(problem: Problem, intercept: float, coef: Array) -> tuple[Values, Array]:
    """The model's arguments, and the weight that each row has in a closed form."""
    statistics, bias = problem.statistics, problem.spec.intercept
    if problem.plain_noise and (problem.rows is None or problem.rows.X.size > _MOST_VALUES):
        arguments = problem.equivalent_arguments(statistics.centre(bias))
        return arguments, arguments["counts"] / arguments["row_scale"] ** 2
    rows = problem.needing_rows("check() under this noise model")
    weights = working_weights(problem, problem.spec.hyperparameters, intercept + rows.X @ coef)
    centre = statistics.centre(bias)
    centred = replace(rows, X=rows.X - centre[:-1], y=rows.y - centre[-1])
    return problem.model_arguments(centred), weights * (1.0 if rows.counts is None else rows.counts)
