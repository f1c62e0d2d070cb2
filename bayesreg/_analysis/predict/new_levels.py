"""The coefficient of a level that the fit has not seen, which is drawn from its prior."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from ..._core.columns import Columns
from ..._core.hyperparameters import is_learned
from ..._core.tracing import compiling
from ..._util import streams
from ..._util.errors import InputError
from ..._util.types import Array, Values
from ..fit import Fit
from ..summaries.inclusion import selects
from ..summaries.prior_draws import draw_sites, prior_key, unknown_prior


def unseen_draws(fit: Fit, names: Sequence[str], terms: Sequence[str]) -> Array:
    """Return a row of draws for each name. A name gets the same draws in every call."""
    problem, count = fit.problem, fit.predictor.count
    units = {term: _unit(fit, term, name) for name, term in zip(names, terms, strict=True)}
    if selects(problem):
        return np.array([_of_slab(fit, n, t, units[t]) for n, t in zip(names, terms, strict=True)])
    vectors = [name for name in problem.prior.hyperparameters if problem.displays[name].dimension]
    if not all(is_learned(problem.prior.hyperparameters[name]) for name in vectors):
        raise unknown_prior(problem)
    shared = {name: fit.predictor.values[name] for name in fit.learned if name not in vectors}
    result, none = np.empty((len(names), count)), np.empty(0)
    with compiling():
        for row, name, term in zip(result, names, terms, strict=True):
            columns = Columns(np.zeros(1, int), units[term], none.astype(int), none, none, 1)
            joint = replace(problem.joint, prior=replace(problem.prior, columns=columns))
            key = jax.random.fold_in(prior_key(fit.settings.seed), zlib.crc32(name.encode()))
            keys = jax.random.split(key, count + len(vectors))
            local: Values = {}
            for site, key in zip(vectors, keys[count:], strict=True):  # their entries are alike
                prior = problem.prior.hyperparameters[site]
                enough = prior.sample(key, (count // prior.shape()[0] + 1,))
                local[site] = enough.reshape(-1, 1)[:count]
            sites = draw_sites(replace(joint, intercept=False), shared | local, keys[:count])
            row[:] = sites["coef"][:, 0]
    return result


def _of_slab(fit: Fit, name: str, term: str, unit: Array) -> Array:
    """Draw from the slab, but return zero in the draws that exclude the whole term."""
    problem, values = fit.problem, fit.predictor.values
    kept = values["coef"][:, problem.schema.features.term_of.index(term)] != 0
    random = streams.named(fit.settings.seed, name)
    return kept * unit * problem.joint.scales(values)[1] * random.standard_normal(len(kept))


def _unit(fit: Fit, term: str, name: str) -> Array:
    """Return the unit of a new level's prior. If the levels' units differ, it takes the largest."""
    columns, term_of = fit.problem.columns, np.array(fit.problem.schema.features.term_of)
    shrunk = term_of[columns.shrunk] == term
    if term in term_of[columns.constrained]:
        raise InputError(
            f"The fit has not seen {name!r}, and positive constrains the levels of {term!r} that "
            "it has seen. Leave that term out of positive, or leave out those rows."
        )
    if not 0 < shrunk.sum() == np.sum(term_of == term):
        raise InputError(
            f"The fit has not seen {name!r}, and {term!r} is not penalised, so it has no prior for "
            "a new level. Fit Ridge, Lasso or Horseshoe with that term left out of unpenalized, "
            "priors and treatment; or leave out those rows."
        )
    return columns.unit[shrunk].max(keepdims=True)
