"""Responses simulated from the prior. A flat prior has no draws, so its parameters are held."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp

from ..._core.family import pooled
from ..._core.hyperparameters import Improper
from ..._core.prior import SelectionPrior
from ..._core.problem import Problem
from ..._core.tracing import compiling
from ..._core.true_predictors import as_exact
from ..._engine.initialise.variational_irls import typical_sigma
from ..._linalg import batched
from ..._util.errors import listed
from ..._util.streams import Stream
from ..._util.types import Array, Values
from ..summaries.prior_draws import draw_sites, prior_key, proper_part
from .correlated import errors_of
from .prediction import check_matrix_size
from .predictor import Predictor


class Simulated(NamedTuple):
    y: Array  # by draw and row
    held: str  # a sentence on the parameters that were held


def prior_predictive(problem: Problem, which: Array, count: int, seed: int) -> Simulated:
    """Simulate the responses of the training rows at the positions `which`."""
    check_matrix_size(count, max(len(which), len(problem.names)), "Ask for fewer draws.")
    random, (joint, proper) = Stream.PRIOR_PREDICTIVE.of(seed), proper_part(problem)
    gaps = joint.likelihood.rough_gaps
    sigmas = [n for n, p in joint.learned.items() if isinstance(p, Improper) and n not in gaps]
    held = {name: typical_sigma(problem) for name in sigmas}
    constants = {name: np.full((count, *np.shape(v)), v) for name, v in (held | gaps).items()}
    with compiling():
        keys = jax.random.split(prior_key(seed), count)
        sites = draw_sites(joint, constants, keys)
        draws = {name: np.asarray(part) for name, part in sites.items()}
    if isinstance(joint.prior, SelectionPrior):
        kept = [joint.prior.columns.kept(flags) for flags in draws[joint.prior.included_site]]
        draws["coef"] = draws[joint.prior.slab_site] * kept

    coef, statistics = np.zeros((count, len(problem.names))), problem.statistics
    coef[:, proper] = draws.get("coef", 0.0)
    draws |= constants | {"coef": coef}
    if problem.joint.intercept:
        level = _level(problem) if _has_level(problem) else 0.0
        draws["intercept"] = level - coef @ (statistics.origin + statistics.plain_mean)[:-1]
    draws |= _random_effects(problem, problem.joint.fixed | draws, count, random)
    predictor = Predictor(problem.joint, {name: part[None] for name, part in draws.items()})
    with np.errstate(over="ignore"):
        # Under their vague prior, the true predictors would lie far from the measured ones.
        exact = replace(problem, rows=as_exact(problem.training))
        responses = errors_of(exact, predictor).replicated(which, random)
        return Simulated(responses.T, _statement(problem, held))


def _has_level(problem: Problem) -> bool:
    """Return whether y can place the intercept. All zeros, or all successes, cannot."""
    rows = problem.training
    return bool(rows.y.any() and np.any(rows.y < problem.kind.limits[1] * rows.trials))


def _level(problem: Problem) -> float:
    """Return the linear predictor, without the offset, that gives the average row the mean of y."""
    rows = problem.main_part.training
    total = pooled(rows)
    level = problem.likelihood.link(total.y / total.trials).item()
    if problem.kind.has_levels:
        level = problem.likelihood.typical(rows)
    if problem.kind.has_exposure:  # The average row has the mean exposure.
        return level - logsumexp(rows.offset, b=rows.counts / rows.counts.sum())
    return level - np.average(rows.offset, weights=rows.observations)


def _random_effects(
    problem: Problem, values: Values, count: int, random: np.random.Generator
) -> Values:
    effects: Values = {}
    for term, root in zip(problem.groups.terms, problem.groups.roots(values), strict=True):
        z = random.standard_normal((len(term.effects), count, term.levels))
        effects |= zip(term.sites, batched.applied(np.atleast_3d(root)[..., None], z), strict=True)
    return effects


def _statement(problem: Problem, held: Values) -> str:
    parts = []
    if problem.kind.has_levels:
        parts.append("the thresholds so that the average row has the observed shares of the levels")
    elif problem.joint.intercept:
        level = (
            "the mean of y" if _has_level(problem) else "a linear predictor of 0 plus its offset"
        )
        parts.append(f"the intercept so that the average row has {level}")
    if len(flat := problem.reduced.flat):
        parts.append(f"the coefficients of {listed(problem.names[j] for j in flat)} at 0")
    if problem.treatment and problem.treatment.adjusted:
        parts.append("the treatment's adjustment at 0")
    if problem.schema.x_sigma:
        parts.append(f"the true {listed(problem.schema.x_sigma)} at the measured values")
    parts += [f"{name} at the sd of y, {value:.4g}" for name, value in held.items()]
    return f"A flat prior has no draws, so these hold {'; '.join(parts)}." if parts else ""
