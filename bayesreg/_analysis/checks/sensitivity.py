"""A prior sensitivity analysis of the coefficients."""

from dataclasses import replace

import numpy as np

from ..._core.prior import NonSmoothPrior, SelectionPrior
from ..._core.problem import Problem
from ..._core.refusals import EXACT
from ..._data.encoding.encoding import MAX_COLUMNS
from ..._engine.gaussian.iterative import marginal_of
from ..._engine.initialise.initial_fit import initial_fit
from ..._engine.mcmc.run import Settings
from ..._engine.mcmc.sample import sample
from ..._engine.mode.solve import find_mode
from ..._engine.targets.structure import structure_of
from ..._util.errors import InputError
from ..._util.threads import parallel_map
from ..._util.types import Array
from ..fit import Fit
from ..summaries.inclusion import selects

_MOST_UNPENALISED = 1000  # columns


def sensitivity(fit: Fit) -> tuple[dict[str, Array], str]:
    """Return the posterior means under other priors, by name, and a sentence on the method."""
    prior, values, gaussian = fit.problem.prior, fit.predictor.values, _with_gaussian_noise(fit)
    factors = {"half": 0.5, "double": 2.0}
    weights = [prior.widened(values, factor) for factor in factors.values()]
    if weights[0] is not None:
        shares = np.array(weights)
        reweighted = shares @ values["coef"] / shares.sum(axis=1, keepdims=True)
        means = dict(zip(factors, reweighted, strict=True))
        method = "The draws are reweighted to a prior on the global scale half and twice as wide."
    elif gaussian is None and fit.problem.rows is not None:
        return _shifted(fit, factors)
    elif gaussian is None:
        raise InputError("Refitting this model needs the training rows.")
    else:
        site = prior.scale_site
        scale = gaussian.joint.hyperparameters[site]
        if isinstance(prior, SelectionPrior):  # its share is integrated out, and stays so
            share = prior.share_site
            gaussian = gaussian.condition({share: prior.hyperparameters[share]})
        others = [gaussian.condition({site: factor * scale}) for factor in factors.values()]
        means = dict(zip(factors, parallel_map(_refitted, others), strict=True))
        method = "The model is refitted with the prior scale held at half and at twice its value"
        method += " (the posterior median)." if site in fit.draws else "."
        if _is_propagated(fit.problem):
            method += " Those means are approximate, by expectation propagation."
        if not fit.problem.likelihood.has_statistics:
            method += " The noise is held as fitted, in the form of a weight for each row."
        if fit.problem.groups:
            method += " The sds of the random effects are held at their medians."
    if gaussian is None or len(gaussian.names) > _MOST_UNPENALISED:
        return means, method
    unpenalised = _least_squares(gaussian, near=fit.predictor.values["coef"].mean(axis=0))
    if unpenalised is None:
        return means, f"{method} There is no unpenalised fit: the columns are linearly dependent."
    name = "unpenalised, of any sign" if len(fit.problem.columns.constrained) else "unpenalised"
    return means | {name: unpenalised}, method


def _is_propagated(problem: Problem) -> bool:
    """Return whether the initial fit finds the posterior mean by expectation propagation."""
    return isinstance(problem.prior, NonSmoothPrior) or problem.columns.positive is not None


def _shifted(fit: Fit, factors: dict[str, float]) -> tuple[dict[str, Array], str]:
    """Shift the posterior means by differences of approximate means, whose errors nearly cancel."""
    problem, site = fit.at_medians.adjusted(), fit.problem.prior.scale_site
    mean = fit.predictor.values["coef"].mean(axis=0)

    def at(factor: float) -> Array:
        other = problem.condition({site: factor * problem.joint.hyperparameters[site]})
        return fit.problem.folded(initial_fit(other).coef)

    error = at(1.0) - mean
    median = " (the posterior median)" if site in fit.draws else ""
    method = (
        f"The prior scale is held at half and at twice its value{median}. The shifts in the means "
        "come from a Gaussian approximation to the posterior."
    )
    return {name: at(factor) - error for name, factor in factors.items()}, method


def _least_squares(problem: Problem, near: Array) -> Array | None:
    """Return the unpenalised fit, if there is one.

    Directions that it cannot identify stay `near`.
    """
    intercept = problem.joint.intercept
    needed = len(problem.schema.features.without_redundant(range(MAX_COLUMNS), intercept).names)
    matrix = problem.statistics.matrix(intercept)
    X, y = matrix[:, :-1], matrix[:, -1]
    norms = np.linalg.norm(X, axis=0)
    if len(X) < needed or not norms.all():
        return None
    step, _, rank, _ = np.linalg.lstsq(X / norms, y - X @ near, rcond=EXACT)
    return near + step / norms if rank == needed else None


def _with_gaussian_noise(fit: Fit) -> Problem | None:
    if fit.problem.likelihood.needs_newton or fit.problem.likelihood.true_predictors:
        return None
    problem, likelihood = fit.at_medians, fit.at_medians.noise
    if problem.rows is None:
        return problem if likelihood.compresses and not problem.groups else None
    if not likelihood.compresses:
        rows = problem.training
        residual = rows.y - fit.predictor.mean_linear_predictor(rows)
        problem = problem.as_gaussian(likelihood.hyperparameters, residual)
    problem = marginal_of(problem, fit.medians).ungrouped if problem.groups else problem
    plain = replace(problem.joint, likelihood=likelihood.plain(likelihood.hyperparameters))
    return replace(problem, joint=plain, levels=None)


def _refitted(problem: Problem) -> Array:
    """Return the posterior mean of a problem whose hyperparameters are all fixed."""
    solved = problem.adjusted(rows=False)
    structure = None if selects(solved) else structure_of(solved.joint)
    if structure and structure.gaussian:
        coef = find_mode(solved).coef
    elif _is_propagated(solved):
        # Expectation propagation is as accurate as a thousand draws, and far quicker.
        coef = initial_fit(solved).coef
    else:
        settings = Settings(draws=500, chains=2, warmup=100, progress=False)
        coef = sample(solved, settings).draws["coef"].mean(axis=(0, 1))
    return problem.folded(coef)
