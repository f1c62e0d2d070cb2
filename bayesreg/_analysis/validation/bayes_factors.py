"""A fit's marginal likelihood, and which pairs of fits a Bayes factor can compare."""

from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from ..._core.findings import Severity
from ..._core.hyperparameters import HalfStudentT, Improper, is_learned
from ..._core.problem import Problem
from ..._core.serialisation import describe
from ..._engine.evidence.marginal_likelihood import Evidence, estimate
from ..._util import streams
from ..._util.errors import InputError, listed
from ..._util.threads import serial_blas
from ..fit import Fit
from ..summaries.prior_draws import unknown_prior

_GIVE_A_PRIOR = "Give it a prior with priors={{{!r}: dist.Normal(0, …)}}"


def evidence_of(fit: Fit, factor: float = 1.0) -> Evidence:
    """Estimate the log marginal likelihood, with the scale of every proper prior times `factor`."""
    check_covered(fit)
    if fit.diagnostics._texts(Severity.SAMPLING):
        return Evidence(np.nan, np.nan, "the sampler did not converge")
    problem = fit.problem if factor == 1 else _widened(fit.problem, factor)
    # Two models get different random numbers, so that their errors are independent.
    model = repr([problem.choices.call, problem.schema.formula, problem.names])
    settings = replace(fit.settings, draws=max(fit.settings.draws, 2000 // fit.settings.chains))
    with serial_blas():
        return estimate(problem, settings, streams.named(fit.settings.seed, model))


def check_covered(fit: Fit) -> None:
    problem, instead = fit.problem, "To ask which model predicts better, use compare()."
    if problem.prior.no_mode:
        raise InputError(
            f"The marginal likelihood is not available under the {problem.prior.regression} prior. "
            f"Use Ridge, Lasso or ElasticNet. {instead}"
        )
    if problem.treatment and problem.treatment.adjusted:
        raise InputError(
            "A treatment's adjustment has a flat prior that was fitted to the data, so there is no "
            "marginal likelihood. Leave out treatment. "
            f"{_GIVE_A_PRIOR.format(problem.treatment.name)}."
        )
    if problem.schema.x_sigma:
        raise InputError(
            "With x_sigma the marginal likelihood would depend on the vague priors of the true "
            f"predictors, so it is not available. {instead}"
        )
    if problem.choices.plug_in_sigma:
        raise InputError(
            "With a penalty, σ was estimated from y and then held fixed, which a marginal "
            "likelihood cannot allow for. Give sigma, or use prior_scale in place of the penalty."
        )
    if problem.joint.learned.keys() != set(fit.learned):
        raise unknown_prior(problem)


def check_comparable(first: Problem, second: Problem) -> None:
    """Refuse two fits whose marginal likelihoods are densities of different things."""
    a, b = first.training, second.training
    sizes = ((rows.y, rows.counts, rows.trials * np.ones(len(rows.y))) for rows in (a, b))
    if not all(map(np.array_equal, *sizes)):
        raise InputError(
            f"The fits have different rows or responses ({len(a.y):,} and {len(b.y):,} rows), so "
            "they have no Bayes factor. Fit both to the same response in the same rows, in the "
            "same order, after dropping any row that is incomplete for either."
        )
    if first.kind.discrete != second.kind.discrete:
        raise InputError(
            "One fit gives the response a probability and the other a density, so they have no "
            "Bayes factor. Compare the rmse of their cross_validate() instead."
        )
    links = [problem.likelihood.inverse_link(np.float64(1)) for problem in (first, second)]
    if links[0] != links[1] or not np.array_equal(
        a.columns.get("censored", 0), b.columns.get("censored", 0)
    ):
        raise InputError(
            "The fits have different link functions or censoring, so their flat intercepts are in "
            "different units. Use compare(), or cross_validate()."
        )
    arbitrary = "A flat prior's height is arbitrary, and so would be the Bayes factor."
    if first.joint.intercept != second.joint.intercept:
        raise InputError(f"Only one fit has an intercept. {arbitrary} Give both one, or neither.")
    if _improper(first) != _improper(second):
        raise InputError(
            f"Only one fit has that improper prior on σ. {arbitrary} Give both the same sigma, "
            "such as 'jeffreys' or a NumPyro distribution."
        )
    flat = [
        {
            np.asarray(rows.X[:, j] + 0.0).tobytes(): problem.schema.features.term_of[j]
            for j in problem.reduced.flat
        }
        for problem, rows in ((first, a), (second, b))
    ]
    bounded = [
        {np.asarray(rows.X[:, j] + 0.0).tobytes() for j in problem.columns.constrained}
        for problem, rows in ((first, a), (second, b))
    ]
    for key in sorted(flat[0].keys() & flat[1].keys() & (bounded[0] ^ bounded[1])):
        raise InputError(
            f"{flat[0][key]!r} has a flat prior, which only one fit keeps positive. {arbitrary} "
            f"{_GIVE_A_PRIOR.format(flat[0][key])} in both fits."
        )
    if odd := [(flat[0] | flat[1])[key] for key in sorted(flat[0].keys() ^ flat[1].keys())]:
        smooths = {
            f.name for p in (first, second) for f in p.schema.features.factors if f.is_smooth
        }
        remedy = (
            f"{_GIVE_A_PRIOR.format(odd[0])} in that fit, with the size of effect that you expect."
        )
        if any(name in term for name in smooths for term in odd):
            remedy = "Fit both with Ridge, under which a smooth's straight part has a prior too."
        raise InputError(
            f"{listed(dict.fromkeys(odd))} has a flat prior in only one of the fits. {arbitrary} "
            f"{remedy}"
        )


def _improper(problem: Problem) -> dict[str, str]:
    learned = problem.joint.learned.items()
    return {name: describe(prior) for name, prior in learned if isinstance(prior, Improper)}


def _widened(problem: Problem, factor: float) -> Problem:
    """Multiply the prior sds of the coefficients, the smooths and the random effects."""
    columns = problem.columns
    columns = replace(columns, unit=factor * columns.unit, custom_sd=factor * columns.custom_sd)
    joint = replace(problem.joint, prior=replace(problem.prior, columns=columns))
    sds = [*columns.smooth_scales, *(site for term in joint.groups.terms for site in term.sds)]
    wider = {site: _times(joint.hyperparameters[site], factor) for site in sds}
    return replace(problem, joint=joint.condition(wider))


def _times(scale: Any, factor: float) -> Any:
    if isinstance(scale, HalfStudentT):
        return HalfStudentT(scale.df, factor * scale.scale)
    if type(scale) is dist.HalfNormal:
        return dist.HalfNormal(factor * float(scale.scale), validate_args=False)
    if is_learned(scale):
        stretch = dist.transforms.AffineTransform(0.0, factor, domain=scale.support)
        return dist.TransformedDistribution(scale, stretch, validate_args=False)
    return factor * scale
