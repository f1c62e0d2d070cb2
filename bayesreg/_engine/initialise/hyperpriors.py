"""The log priors of hyperparameters, up to a constant, for searches that run in NumPy.

The usual priors are written out, since any other must be compiled.
"""

from typing import Any

import jax
import numpy as np
from numpyro.distributions import HalfNormal, LogNormal, Uniform, Weibull

from ..._core.hyperparameters import HalfStudentT, Improper, bounds, is_learned
from ..._core.tracing import compiling
from ..._util.types import Array

_log_prob = jax.jit(lambda prior, at: prior.log_prob(at))


def log_scale_prior(prior: Any, values: Array) -> Array:
    """Return the log prior, with steep walls at the ends of its support to keep a search inside."""
    if isinstance(prior, Improper):
        return prior.power * np.log(values)
    if isinstance(prior, HalfStudentT):
        return -(prior.df + 1) / 2 * np.log1p((values / prior.scale) ** 2 / prior.df)
    if type(prior) is HalfNormal:
        return -((values / float(prior.scale)) ** 2) / 2
    if type(prior) is LogNormal:
        logs = np.log(values)
        return -logs - ((logs - float(prior.loc)) / float(prior.scale)) ** 2 / 2
    if type(prior) is Weibull:
        shape = float(prior.concentration)
        return (shape - 1) * np.log(values) - (values / float(prior.scale)) ** shape
    lower, upper = bounds(prior)
    inside = np.clip(values, lower * (1 + 1e-9), upper * (1 - 1e-9))
    with compiling():
        density = np.asarray(_log_prob(prior, inside))
    return np.fmax(density, -1e100) - 1e6 * np.log(values / inside) ** 2


def log_prior_of_log(prior: Any, values: Array) -> Array:
    """Return the log prior of the logs of these scales, which is −∞ outside its support."""
    lower, upper = bounds(prior)
    is_inside = (lower < values) & (values < upper)
    return np.where(is_inside, log_scale_prior(prior, values) + np.log(values), -np.inf)


def log_correlation_prior(prior: Any, rho: float) -> float:
    if type(prior) is Uniform or not is_learned(prior):
        return 0.0
    with compiling():
        return float(np.fmax(np.asarray(_log_prob(prior, rho)), -1e6))
