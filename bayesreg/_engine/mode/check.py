"""Checking the MAP against the textbook's closed form and against the NumPyro model's density."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from scipy import linalg

from ... import closed_form
from ..._core.joint import JointModel
from ..._core.observation import function_arguments
from ..._core.problem import Problem
from ..._core.tracing import compiling
from ..._data.rows import Rows
from ..._util.types import Array, Numeric, Values
from ..gaussian.fisher_scoring import Scoring
from ..gaussian.iterative import eliminated
from ..gaussian.marginal import net_of
from .quadratic import Mode
from .solve import unfolded_mode

_MOST_VALUES = 10**7  # Larger data is replaced by a few rows with the same likelihood.


@dataclass(frozen=True, repr=False)
class Check:
    """The result of `Estimate.check`.

    Differences are changes in the fit, relative to the sd of y.
    """

    ok: bool
    closed_form: float
    """The distance to the closed form. For the lasso, that is the one on its active set."""
    density: float
    """The distance to the density's peak, as the largest Newton step along any one parameter."""
    tolerance: float
    """The largest distance that passes: 1e-9, plus the rounding error of evaluating b + x·θ."""
    _linked: bool = False  # Under a link there is no closed form, only optimality conditions.

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict, limit = ("agrees", "within") if self.ok else ("DOES NOT AGREE", "against")
        exact = "its optimality conditions" if self._linked else "its closed form"
        return (
            f"The MAP {verdict} with {exact} (to {self.closed_form:.1g}) and with the peak "
            f"of the NumPyro model (to {self.density:.1g}), {limit} a tolerance of "
            f"{self.tolerance:.1g}."
        )


def check(problem: Problem, mode: Mode) -> Check:
    """Check the mode of (b, θ), and that of any second part. Return the worse of the two."""
    checks = [_check(problem, mode)]
    if second := problem.likelihood.second_part(problem):
        held = problem.joint.hyperparameters[second.site]
        coef = linalg.solve_triangular(second.loadings, held, lower=True)
        checks.append(_check(second.problem, Mode(0.0, coef)))
    worst = max(checks, key=lambda one: (not one.ok, max(one.closed_form, one.density)))
    return replace(worst, _linked=problem.kind.linked)


def _check(problem: Problem, mode: Mode) -> Check:
    intercept, coef = mode.intercept, mode.coef
    if (treatment := problem.treatment) and treatment.adjusted:
        problem = problem.adjusted()
        coef = treatment.unfolded(coef, unfolded_mode(problem, mode).coef[len(coef) :])
    joint, statistics, penalty = problem.joint, problem.statistics, problem.penalty
    centre, sigma = statistics.centre(joint.intercept), problem.sigma
    if not joint.likelihood.gaussian:  # The mean of y may be on another scale, or far from η.
        centre = np.append(centre[:-1], intercept + centre[:-1] @ coef)
    centred_intercept = intercept - centre[-1] + centre[:-1] @ coef
    centred, A, Z = _working(problem, centre, Mode(centred_intercept, coef, effects=mode.effects))
    data = function_arguments(centred)
    joint = replace(joint, likelihood=joint.likelihood.on_columns(centre[:-1]))
    standard, custom = problem.groups.standardised(mode.effects), problem.custom_prior_rows(sigma)
    ones, X, y = A[:, 0], A[:, 1:-1], A[:, -1]

    rows, shares = A, np.empty((0, len(A.T)))
    if problem.groups:
        rows, shares = (eliminated if problem.by_level.is_too_large else closed_form._absorbed)(
            A, Z
        )
    # The rows of the custom priors must not be centred, so the others are centred here.
    mean = rows[:, 0] @ rows[:, 1:] / (rows[:, 0] @ rows[:, 0]) * joint.intercept
    rows = np.vstack([rows[:, 1:] - np.outer(rows[:, 0], mean), custom])
    exact_coef = penalty.closed_form(rows[:, :-1], rows[:, -1], coef, np.ones(len(rows)))
    exact_intercept = mean[-1] - mean[:-1] @ exact_coef
    # Half the objective's second derivative along the intercept, each coefficient and each σ·z.
    squares = np.einsum("ij,ij->j", X, X)
    stiffness = penalty.curvature + np.sum(custom[:, :-1] ** 2, axis=0)
    curvature, gap = np.append(ones @ ones, squares + stiffness), exact_coef - coef
    z = np.concatenate([[], *map(np.ravel, standard.values())])
    z_gap = shares @ np.r_[-exact_intercept, -exact_coef, 1] - sigma * z
    moved = (exact_intercept - centred_intercept) * ones + X @ gap + Z @ z_gap
    apart = np.sqrt(moved @ moved + stiffness @ gap**2 + z_gap @ z_gap)

    # At a kink each side has its own slope, and the density must fall on both.
    kink = 1e-200 * (coef == 0)
    with compiling():
        (right, by_z), (left, _) = (
            jax.tree.map(
                np.asarray, _slope(joint, data, np.append(centred_intercept, coef + side), standard)
            )
            for side in (kink, -kink)
        )
    bound = 1 + problem.columns.at_bound(coef)
    left = np.where(np.isin(np.arange(len(left)), bound), 0.0, left)  # A bound has only one side.
    climb = np.maximum(np.maximum(right, -left), 0) * sigma**2
    by_z = np.concatenate([[], *(np.abs(by_z[site]).ravel() for site in standard)])
    # A column with no spread has no curvature either: there the estimate must simply be zero.
    steps = climb / np.sqrt(np.where(curvature > 0, curvature, 1.0))
    steps[1:][(curvature[1:] == 0) & (coef != 0)] = np.inf
    steps = np.append(steps, sigma * by_z / np.sqrt(1 + (Z**2).sum(axis=0)))
    at = np.append(centred_intercept, coef)
    steps = np.append(steps, _gap_steps(joint, data, at, standard, centred.counts.sum()))

    level = np.linalg.norm(ones) * (abs(intercept) + np.abs(statistics.mean[:-1]) @ np.abs(coef))
    size = np.linalg.norm(y) or level or 1.0
    level += np.sqrt(squares) @ np.abs(coef) + np.abs(custom[:, -1]).sum()
    if joint.likelihood.needs_newton:  # A slope may be a difference of terms far above its weight.
        scale = joint.likelihood.scale(joint.hyperparameters, centred)
        level += sigma**2 * np.sum(centred.counts / scale) / np.linalg.norm(ones)
    tolerance = 1e-9 + 1e-14 * level / size
    differences = float(apart / size), float(steps.max() / size)
    return Check(bool(np.max(differences) <= tolerance), *differences, float(tolerance))


def _gap_steps(joint: JointModel, data: Values, at: Array, standard: Values, count: float) -> Array:
    """Return the steps along the logs of any gaps, whose curvature is about the count of cases."""
    gaps = {site: joint.hyperparameters[site] for site in joint.likelihood.rough_gaps}
    with compiling():
        slopes = (
            jax.tree.map(np.asarray, _gap_slope(gaps, joint, data, at, standard)) if gaps else {}
        )
    return np.concatenate([[], *(np.abs(gaps[site] * slopes[site]) for site in gaps)]) / count**0.5


@jax.jit
@jax.grad
def _gap_slope(
    gaps: Values, joint: JointModel, data: Values, at: Numeric, standard: Values
) -> Numeric:
    return joint.condition(gaps).log_density({"intercept": at[0], "coef": at[1:]} | standard, data)


@jax.jit
def _slope(
    joint: JointModel, data: Values, at: Numeric, standard: Values
) -> tuple[Numeric, Values]:
    def density(at: Numeric, standard: Values) -> Numeric:
        return joint.log_density({"intercept": at[0], "coef": at[1:]} | standard, data)

    return jax.grad(density, (0, 1))(at, standard)


def _working(problem: Problem, centre: Array, mode: Mode) -> tuple[Rows, Array, Any]:
    """Return the rows measured from `centre`, and the least-squares problem that has this mode."""
    if problem.likelihood.true_predictors:
        values = problem.joint.hyperparameters | {"intercept": mode.intercept, "coef": mode.coef}
        A = problem.sigma * (scoring := Scoring.of(problem, centre)).working_rows(values)
        return scoring.rows, A, A[:, :0]
    rows, weights, response = _centred_rows(
        problem, centre, mode.intercept, mode.coef, mode.effects
    )
    return rows, *_weighted(problem, rows, response, weights)


def _weighted(problem: Problem, rows: Rows, y: Array, weights: Array) -> tuple[Array, Any]:
    """Return √Ω·[1, X, y], and √Ω·ZΛ/σ, whose coefficients have a penalty of 1."""
    A = np.column_stack([np.ones(len(y)), rows.X, y])
    root = np.sqrt(weights * A[:, 0])
    whitening = problem.likelihood.whitening(problem.joint.hyperparameters, rows)
    if whitening is None and not problem.groups:
        return A * root[:, None], A[:, :0]
    from scipy import sparse

    weigh, parts = sparse.diags_array(root), [sparse.csr_array((len(A), 0))]
    if whitening is not None:
        weigh = whitening @ weigh
    for k, term in enumerate(problem.groups.terms):
        spread = sparse.kron(
            term.root(problem.groups.hyperparameters), sparse.eye_array(term.levels)
        )
        parts.append(problem.by_level.columns(k) @ spread / problem.sigma)
    return weigh @ A, weigh @ sparse.hstack(parts)


def _centred_rows(
    problem: Problem, centre: Array, intercept: float, coef: Array, effects: Values
) -> tuple[Rows, Array, Array]:
    """Return the rows measured from `centre`, and each one's working weight and response.

    If those depend on the estimate, it equals their closed form exactly when it is optimal.
    """
    likelihood = problem.likelihood
    unwieldy = problem.rows is None or problem.rows.X.size > _MOST_VALUES
    if likelihood.compresses and unwieldy and not problem.groups:
        rows = problem.equivalent(centre)
    else:
        # At log odds of exactly zero, JAX gives NumPyro's binomial the wrong slope.
        rows = likelihood.centred(problem.training, centre[-1] or 1e-150)
        rows = replace(rows, X=rows.X - centre[:-1])
    eta = -net_of(problem, -intercept - rows.X @ coef, effects)
    weights, response = likelihood.working(eta, problem.joint.hyperparameters, rows)
    return rows, weights * rows.counts, response
