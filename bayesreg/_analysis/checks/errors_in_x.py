"""χ² with errors in both x and y, and a check that the errors in x are not overstated."""

import numpy as np
from scipy.special import chdtrc

from ..._core.effective_variance import least_chi_square
from ..._core.findings import Finding
from ..._core.hyperparameters import is_learned
from ..._core.problem import Problem
from ..._core.true_predictors import as_exact
from ..._data.x_sigma import X_SIGMA
from ..._util.errors import listed


def york_chi_square(problem: Problem) -> tuple[float, float] | None:
    """Return York's χ² and its df, if the noise of y is known."""
    return None if _learns_noise(problem) else _without_learned_noise(problem)


def overstated_errors(problem: Problem) -> Finding | None:
    """Report rows that lie closer to the fit than the errors allow, whatever else is learned."""
    if not (problem.likelihood.true_predictors and _learns_noise(problem)):
        return None
    value, dof = _without_learned_noise(problem) or (np.inf, 1.0)
    if value > 0.7 * dof or chdtrc(dof, value) < 0.999:
        return None
    names = list(problem.schema.x_sigma)
    cause = (
        f"The rows scatter less than their stated errors allow (χ² {value:,.1f} on {dof:,.10g} df, "
        f"with no further noise), so the correction for the errors in {listed(names)} is wrong."
    )
    advice = (
        "Check that x_sigma holds standard deviations in the column's units, and that the errors "
        "in x are independent of those in y."
    )
    return Finding("stated noise", cause, advice, names[0])


def _noise(problem: Problem) -> dict[str, object]:
    noise = problem.noise
    sites = noise.hyperparameters.keys() & {noise.sigma_site, noise.scatter_site}
    return {name: noise.hyperparameters[name] for name in sites}


def _learns_noise(problem: Problem) -> bool:
    return any(map(is_learned, _noise(problem).values()))


def _without_learned_noise(problem: Problem) -> tuple[float, float] | None:
    rows, truth = problem.training, problem.likelihood.true_predictors
    assert truth
    known = {name: 0.0 if is_learned(value) else value for name, value in _noise(problem).items()}
    centre, constant = problem.statistics.centre(problem.joint.intercept), problem.joint.intercept
    X = np.column_stack([np.full(len(rows.y), 1.0 * constant), np.asarray(rows.X) - centre[:-1]])
    of_x = np.pad(rows.columns[X_SIGMA] ** 2 @ truth.selector, [(0, 0), (1, 0)])
    of_y = problem.likelihood.scale(known, as_exact(rows)) ** 2
    value, dof = least_chi_square(X, rows.net_response - centre[-1], of_x, of_y, rows.counts)
    return (value, dof) if dof >= 1 else None
