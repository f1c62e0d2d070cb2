"""Draws from the prior, and the log prior of the posterior's draws, from the model's function.

A flat parameter has neither, so those columns and an improper σ are left out.
"""

from dataclasses import replace

import jax
import numpy as np
from numpyro import handlers

from ..._core.hyperparameters import Improper
from ..._core.joint import JointModel
from ..._core.problem import Problem, UnknownModel
from ..._core.tracing import compiling
from ..._util import streams
from ..._util.errors import InputError
from ..._util.types import Array, Numeric, Values
from ..fit import Fit
from .inclusion import selects


def prior_groups(fit: Fit) -> dict[str, Values]:
    """Return ArviZ's `prior` and `log_prior`, with `coef` for the columns that are not flat."""
    problem, values = fit.problem, fit.predictor.values
    if problem.joint.learned.keys() != set(fit.learned):
        raise unknown_prior(problem)
    if selects(problem):
        raise InputError(
            "The spike and slab's prior has point masses, and so no log density. Leave out "
            "prior=True; NumPyro's Predictive can draw from numpyro_model()."
        )
    if problem.treatment and problem.treatment.adjusted:
        raise InputError(
            "With a treatment the coefficients' prior is flat along the treatment's own fit, so it "
            "has no draws. Leave out prior=True."
        )
    joint, proper = proper_part(problem)
    flat = {
        name for name, distribution in joint.learned.items() if isinstance(distribution, Improper)
    }
    names = [name for name in fit.learned if name not in flat] + (["coef"] if len(proper) else [])
    if not names:
        raise InputError("Every parameter of this model has a flat prior, which has no draws.")
    drawn = {name: values[name] for name in fit.learned} | {"coef": values["coef"][:, proper]}
    # Coefficients measured in units of a flat σ have a density given σ, but no draws.
    drawable = [name for name in names if not (name == "coef" and flat and joint.prior.in_sigmas)]
    with compiling():
        keys = jax.random.split(prior_key(fit.settings.seed), fit.predictor.count)
        held = {name: drawn[name] for name in drawn.keys() - drawable}
        groups = {
            "prior": (draw_sites(joint, held, keys), drawable),
            "log_prior": (_densities(joint, drawn), names),
        }
    shape = fit.draws["coef"].shape[:2]
    return {
        group: {n: np.asarray(arrays[n]).reshape(*shape, *arrays[n].shape[1:]) for n in kept}
        for group, (arrays, kept) in groups.items()
        if kept
    }


def prior_key(seed: int) -> Numeric:
    """Return the JAX key for draws from the prior, whichever generator is JAX's default."""
    return jax.random.wrap_key_data(streams.prior_key_data(seed), impl="threefry2x32")


def proper_part(problem: Problem) -> tuple[JointModel, Array]:
    """Return the model without its intercept and flat columns, and the positions of the others."""
    prior = replace(problem.prior, columns=problem.columns.without_flat())
    return replace(problem.joint, prior=prior, intercept=False), np.sort(problem.columns.proper)


@jax.jit
def draw_sites(joint: JointModel, held: Values, keys: Numeric) -> Values:
    """Draw the sites that are not `held`, once for each key and row of `held`."""
    to_draw = {"coef": None} if joint.prior.columns.count else {}

    def one(held: Values, key: Numeric) -> Values:
        with handlers.seed(rng_seed=key):
            sites = joint.condition(held).prior_sites(to_draw)
        return {name: site["value"] for name, site in sites.items()}

    return jax.vmap(one)(held, keys)


@jax.jit
def _densities(joint: JointModel, drawn: Values) -> Values:
    def one(values: Values) -> Values:
        sites = joint.prior_sites(values)
        return {name: sites[name]["fn"].log_prob(value) for name, value in values.items()}

    return jax.vmap(one)(drawn)


def unknown_prior(problem: Problem) -> InputError:
    """Return the error for a loaded fit whose file holds a median in place of some prior."""
    assert isinstance(problem.model, UnknownModel)
    return InputError(problem.model.reason)
