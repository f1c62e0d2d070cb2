"""A projection as a fit of its own, which reads only its own columns."""

from dataclasses import replace

import numpy as np

from ..._core.columns import Columns
from ..._core.findings import Cautions
from ..._core.joint import JointModel
from ..._core.problem import Problem, UnknownModel
from ..._engine.mcmc.convergence import mixing
from ..._engine.mcmc.run import side_by_side
from ..._util.threads import serial_blas
from ..._util.types import Array
from ..checks.cautions import cautions_of
from ..checks.structure import AFTER_SELECTION
from ..fit import Fit
from .projection import projector_of


def submodel(fit: Fit, kept: Array, error: tuple[float, float]) -> Fit:
    """Project onto the `kept` columns. `error` is the held-out rmse there, and with all."""
    problem, shape = fit.problem, fit.draws["coef"].shape[:2]
    with serial_blas():
        projector = projector_of(problem, fit.predictor)
        projector.move_to(kept)
        moved = projector.projected(fit.predictor, exact=True)
    draws = {
        name: np.ascontiguousarray(part).reshape(*shape, *part.shape[2:])
        for name, part in moved.draws.items()
        if name not in problem.prior.hyperparameters | problem.columns.smooth_scales
    }
    effects = {site: draws.pop(site) for site in problem.groups.sites}

    none, schema = np.empty(0, int), problem.schema
    schema = replace(schema, features=schema.features.restricted(kept), source=schema.inputs)
    data = replace(
        problem.data,
        _schema=schema,
        _statistics=problem.statistics.columns(kept),
        _ranges=problem.ranges,
    )
    prior = problem.refittable._unshrunk(
        Columns(none, 1.0 * none, none, 1.0 * none, 1.0 * none, len(kept))
    )
    joint = JointModel.of(prior, moved.joint.likelihood, problem.joint.intercept, problem.groups)
    choices = problem.choices._replace(standardized=False, by_term=False, plug_in_sigma=False)
    refusal = UnknownModel("A projection cannot be refitted. Fit its full model, and select again.")
    small = Problem.of(data, None, joint, problem.noise_centre, choices, refusal)
    run = fit.run._replace(draws=draws, effects=effects, mixing=mixing(side_by_side(draws)), edf={})
    diagnostics = replace(fit.diagnostics, chi_square=None, inclusion_mcse=None)
    parts = {"problem": small, "run": run, "mode": None, "diagnostics": diagnostics}
    rows = problem.training
    inputs = {
        n: rows.table_column(n)
        for n in schema.inputs
        if n in rows.inputs or n not in schema.features.plain_columns
    }
    inputs = {name: column for name, column in inputs.items() if column is not None}
    rows = replace(rows, schema=schema, X=rows.X[:, kept], inputs=inputs, borrowed=False)
    found, checked = cautions_of(fit)
    found = tuple(finding for finding in found if finding.code != "shrinkage")
    parts["stored_cautions"] = Cautions((AFTER_SELECTION, *found), checked)
    parts |= {"call": None, "projected_rows": rows, "projected_error": error}
    return replace(fit, **parts, stored_hash=fit.data_hash, projected=True)  # type: ignore[arg-type]
