"""The plan for errors in x, under which the slopes are tied to the likelihood's hyperparameters.

A smaller true sd asks for a steeper slope, and that leaves less of the scatter to σ. So b and θ are
reparameterised by their marginal approximation, and the hyperparameters by theirs given b and θ.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..._core.observation import ObservationModel
from ..._util.types import Numeric, Values
from ..gaussian.fisher_scoring import Scoring, of_likelihood
from . import row_by_row
from .coordinates import Coordinates
from .densities import Reparameterised
from .planning import Plan, Planning


class Sheared(Reparameterised):
    """A target whose first coordinates u give the likelihood's hyperparameters.

    On their unconstrained scale those are `shear`·(u, b, θ, 1). The other coordinates are those of
    `joint`, which has a fixed Gaussian noise in place of the `likelihood`.
    """

    rows: Values  # the keywords of the model's function, which that noise does not read
    likelihood: ObservationModel
    noise_coordinates: Coordinates
    shear: Numeric

    def _unpack(self, position: Numeric) -> tuple[Values, Numeric]:
        u, rest = jnp.split(position, [len(self.shear)])
        values, log_det = super()._unpack(rest)
        free = self.shear @ jnp.hstack([u, values["intercept"], values["coef"], 1.0])
        joint = of_likelihood(self.joint, self.likelihood)
        noise, log_jacobian = self.noise_coordinates.constrain(joint, None, free)
        return values | noise, log_det + log_jacobian

    def log_density(self, position: Numeric) -> Numeric:
        values, log_jacobian = self._unpack(position)
        joint = replace(self.joint, likelihood=self.likelihood)
        return joint.log_density(values, self.rows) + log_jacobian

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._unpack(position)
        learned = replace(self.joint, likelihood=self.likelihood).learned
        return {name: values[name] for name in (*learned, "intercept", "coef")}


def plan(planning: Planning) -> Plan:
    problem, fit, reduced = planning.problem, planning.fit, planning.fit.problem.reduced
    plain = replace(problem.joint, likelihood=problem.likelihood.plain(fit.values))
    inner = row_by_row.plan(replace(planning, problem=replace(problem, joint=plain)))

    order, centre = np.concatenate([reduced.flat, reduced.kept]), reduced.centre
    scoring = Scoring.of(problem, centre)
    count = len(free := scoring.unconstrained(fit.values))
    top = scoring.factor(fit.values | {"intercept": 0.0, "coef": fit.coef}, free)[:count]
    line = top[:, count + np.append(0, 1 + order)]
    shear = np.linalg.solve(top[:, :count], np.column_stack([np.eye(count), -line, top[:, -1]]))
    parts = dict(vars(inner.target))
    rows, flats = parts.pop("data"), parts.pop("flats")
    target = Sheared(
        **parts,
        data={},
        flats=replace(flats, reference=1.0),
        rows=rows if scoring.rows.has_counts else rows | {"counts": rows["counts"] > 0},
        likelihood=problem.likelihood.on_columns(centre[:-1], order).for_sampling(),
        noise_coordinates=scoring.coordinates(fit.values),
        shear=shear,
    )
    sds = np.append(np.ones(count), inner.sds)
    return inner._replace(target=target, sds=sds, moving=np.ones(len(sds), bool))
