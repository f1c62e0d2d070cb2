"""A projection as a fit of its own, which reads only its own columns."""

from dataclasses import replace

import numpy as np

from ..._core.columns import Columns
from ..._core.joint import JointModel
from ..._core.problem import Problem, UnknownModel
from ..._data.encoding.assembly import width
from ..._data.encoding.encoding import Encoding, term_label
from ..._engine.mcmc.convergence import mixing
from ..._engine.mcmc.run import side_by_side
from ..._util.threads import serial_blas
from ..._util.types import Array
from ..fit import Fit
from .projection import projector_of


def submodel(fit: Fit, kept: Array) -> Fit:
    problem, shape = fit.problem, fit.draws["coef"].shape[:2]
    with serial_blas():
        projector = projector_of(problem, fit.predictor)
        projector.move_to(kept)
        moved = projector.projected(fit.predictor, exact=True)
    draws = {
        name: np.ascontiguousarray(part).reshape(*shape, *part.shape[2:])
        for name, part in moved.draws.items()
        if name not in problem.prior.hyperparameters
    }
    effects = {site: draws.pop(site) for site in problem.groups.sites}

    none, schema = np.empty(0, int), problem.schema
    schema = replace(schema, features=_with_columns(schema.features, kept), source=schema.inputs)
    data = replace(problem.data, _schema=schema, _statistics=problem.statistics.columns(kept))
    prior = problem.refittable._unshrunk(
        Columns(none, 1.0 * none, none, 1.0 * none, 1.0 * none, len(kept))
    )
    joint = JointModel.of(prior, moved.joint.likelihood, problem.joint.intercept, problem.groups)
    choices = problem.choices._replace(standardized=False, by_term=False, plug_in_sigma=False)
    refusal = UnknownModel("A projection cannot be refitted. Fit its full model, and select again.")
    small = Problem.of(data, None, joint, problem.noise_centre, choices, refusal)
    run = fit.run._replace(draws=draws, effects=effects, mixing=mixing(side_by_side(draws)))
    diagnostics = replace(fit.diagnostics, chi_square=None, inclusion_mcse=None)
    parts = {"problem": small, "run": run, "mode": None, "diagnostics": diagnostics}
    return replace(fit, **parts, stored_hash=fit.data_hash, projected=True)  # type: ignore[arg-type]


def _with_columns(features: Encoding, kept: Array) -> Encoding:
    """Return the encoding of the `kept` columns, which must be whole terms."""
    names, labels = tuple(features.names[j] for j in kept), {features.term_of[j] for j in kept}
    terms = tuple(term for term in features.terms if term_label(term) in labels)
    if features.kept is None:
        return Encoding(names, terms)
    owners = np.repeat([term in terms for term in features.terms], list(map(width, features.terms)))
    places = np.cumsum(owners) - 1
    return Encoding(names, terms, tuple(int(places[j]) for j in features.kept if owners[j]))
