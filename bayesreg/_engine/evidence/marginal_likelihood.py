"""The log marginal likelihood, with every constant. A flat prior has density 1 in the user's units.

It is the integral of the density that NUTS samples, in which most parameters are already integrated
out or close to standard normal, times the constants that this density leaves out.
"""

from typing import NamedTuple

import jax
import numpy as np

from ..._core.problem import Problem
from ..._core.refusals import check_learnable
from ..._core.tracing import compiling
from ..._data.statistics.partialled_out import PartialledOut
from ..._util.errors import InputError
from ..._util.progress import Progress
from ..._util.types import Array, Numeric
from ..mcmc.choice import following
from ..mcmc.convergence import ROUGH_R_HAT
from ..mcmc.hamiltonian import HamiltonianSampler
from ..mcmc.run import Run, Settings
from ..route import Method
from ..targets.densities import Target
from ..targets.planning import Plan
from ..targets.plans import make_plans
from ..targets.structure import unsupported
from .bridge import log_normaliser

# Beyond this error the two densities overlap so little that the error itself is unsure.
MOST_ERROR = 0.15


class Evidence(NamedTuple):
    """An estimate, or NaN with the `doubt` that withholds it, and any draws that it came from."""

    value: float
    mcse: float
    doubt: str = ""
    run: Run | None = None


def estimate(problem: Problem, settings: Settings, random: np.random.Generator) -> Evidence:
    check_learnable(problem)
    plans = make_plans(problem)
    if plans[0].route.method is Method.PLAIN:
        raise unsupported(problem.joint, "the standard linear model that this integral needs")
    if plans[0].route.method is Method.SCALE_MIXTURE:
        return Evidence(np.nan, np.nan, "there are too many coefficients to integrate over")
    with Progress("Integrating", shown=settings.progress) as bar:
        sampler = following(plans, problem, settings, random, bar)
        run = sampler.collect(records := sampler.draw(settings.draws))
        while isinstance(careful := sampler.more_careful(run), HamiltonianSampler):
            sampler = careful
            run = sampler.collect(records := sampler.draw(settings.draws))
    if not isinstance(sampler, HamiltonianSampler):  # Everything is integrated out exactly.
        value = _log_density(plans[0], np.empty((1, 0))).item()
        return Evidence(value + _omitted(problem, plans[0]) - plans[0].log_padding, 0.0, run=run)
    if len(sampler.plans) > 1:
        return Evidence(np.nan, np.nan, "the posterior has several modes", run)
    if run.statistics["diverging"].any() or np.any(run.mixing.r_hat > ROUGH_R_HAT):
        return Evidence(np.nan, np.nan, "the sampler did not converge", run)

    (plan,) = sampler.plans
    value, mcse = log_normaliser(
        records.position[..., plan.moving],
        run.statistics["lp"],
        lambda positions: _log_density(plan, positions),
        random,
    )
    if not mcse <= MOST_ERROR:
        return Evidence(
            np.nan, np.nan, "the posterior is too far from Gaussian, in too many dimensions", run
        )
    return Evidence(value + _omitted(problem, plan) - plan.log_padding, mcse, run=run)


@jax.jit
def _log_densities(target: Target, positions: Numeric) -> Numeric:
    return jax.lax.map(target.log_density, positions)


def _log_density(plan: Plan, positions: Array) -> Array:
    """Evaluate the target where its padded coordinates are zero."""
    with compiling():
        return np.asarray(_log_densities(plan.target, plan.placed(positions)))


def _omitted(problem: Problem, plan: Plan) -> float:
    """Return the log of the factors that the plan's density leaves out."""
    if not (model := problem.likelihood).has_statistics:  # The sampler may use just the kernel.
        rows = problem.training
        anywhere = model.start(rows), plan.initial_fit.values, rows
        return float(rows.counts @ (model.log_density(*anywhere) - model.kernel(*anywhere)))
    return float(gaussian_constant(problem, plan.initial_fit.problem.reduced))


def gaussian_constant(problem: Problem, reduced: PartialledOut) -> float:
    """Return the factors of a Gaussian likelihood, and of its flat parameters, that lack σ."""
    total = -reduced.dof / 2 * np.log(2 * np.pi) + np.log(reduced.intercept_sd or 1.0)
    total -= np.log(np.abs(np.diag(reduced.flat_R))).sum()
    if not problem.schema.noise_arguments:
        return total
    if problem.rows is None:
        raise InputError(
            "The marginal likelihood needs each row's weight, and this fit has only their sums. "
            "Fit the table itself, or save the fit with rows=True."
        )
    return total + problem.rows.counts @ np.log(problem.rows.precisions) / 2
