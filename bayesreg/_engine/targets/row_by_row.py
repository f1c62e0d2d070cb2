"""The plan for a likelihood that reads every row at every step."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.linalg import solve_triangular

from ..._core.observation import ObservationModel, function_arguments
from ..._data.rows import Rows
from ..._util.types import Array, Numeric, Values
from ..gaussian.approximation import padded
from ..gaussian.regression import regression_of
from ..initialise.result import InitialFit
from .coordinates import SoftplusCoordinates
from .densities import FlatApproximation, Reparameterised, WithEffects
from .planning import Plan, Planning
from .sparse_product import operator


class NonCentred(WithEffects):
    """The target with random effects, which are reparameterised together with the coefficients."""

    def _before(
        self, values: Values, sigma: Numeric, coef: Numeric, z: Numeric
    ) -> tuple[Numeric, Values, Numeric]:
        (equations, roots), terms = self._given(values, coef), self.joint.groups.terms
        start, noise = equations.width - 1, {}
        unknowns, log_det = regression_of(equations, roots, sigma).transform(z[:start])
        standard = equations.of_others(unknowns, roots)
        for k, (size, levels) in equations.eliminated.shapes.items():
            noise[k] = z[start : (start := start + size * levels)].reshape(size, levels)
        if noise:
            given = equations.coefficients(unknowns, roots, sigma, jnp)
            more, log_slope = equations.eliminated.draw(roots, sigma, given, noise, jnp)
            standard, log_det = standard | more, log_det + log_slope
        sites = {terms[k].standard: part for k, part in standard.items()}
        return unknowns[equations.crossed :], sites, log_det

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._unpack(position)
        drawn = self._learned(values) | {name: values[name] for name in ("intercept", "coef")}
        return drawn | self.joint.groups.from_standard(values)


def plan(planning: Planning) -> Plan:
    problem, fit, reduced = planning.problem, planning.fit, planning.fit.problem.reduced
    order, centre = np.concatenate([reduced.flat, reduced.kept]), reduced.centre
    joint, starts, original = planning.anonymous(problem.joint.on_last_of(len(order)))
    coordinates, sds = SoftplusCoordinates.of(joint, starts)
    rows = joint.likelihood.centred(problem.training, centre[-1])
    joint = replace(joint, likelihood=joint.likelihood.for_sampling())
    # Rows with a count of zero pad the data, so that similar lengths share compiled code.
    n = len(rows.y)
    length = n if rows.row_cov else n + -n % 2 ** max(n.bit_length() - 4, 6)
    data = _row_values(joint.likelihood, rows, length)
    data["X"] = operator((rows.X - centre[:-1])[:, order], length)
    flats = _flat_approximation(fit, joint.likelihood, rows, length)
    approximation, unit = planning.approximation, planning.unit
    target = Reparameterised(joint, coordinates, approximation, unit, fit.kink, data, flats)
    if problem.groups:
        equations = planning.equations.quicker() or planning.equations
        target = NonCentred(**vars(target), equations=equations, mean=planning.prior_mean)

    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        draws = {original.get(name, name): part for name, part in draws.items()}
        coef = draws["coef"][:, np.argsort(order)]
        intercept = draws["intercept"] + centre[-1] - coef @ centre[:-1]
        return draws | {"intercept": intercept, "coef": coef}

    return planning.plan(target, sds, finish, len(order) + joint.intercept + joint.groups.count)


def _row_values(likelihood: ObservationModel, rows: Rows, length: int) -> Values:
    """Return the keywords of the model's function, with all but X padded to `length` rows."""
    data = function_arguments(rows) | {"counts": rows.counts}
    for name in data.keys() - {"X", "row_axes"}:
        # A copy of the first row's response has a finite density under any likelihood.
        is_copied = name in ("y", "row_scale", *likelihood.columns)
        data[name] = padded(data[name], length, data[name][0] if is_copied else 0.0)
    return data


def _flat_approximation(
    fit: InitialFit, likelihood: ObservationModel, rows: Rows, length: int
) -> FlatApproximation:
    reduced = fit.problem.reduced
    relative = likelihood.scale(fit.values, rows) / fit.estimate.sigma
    reference: Array = rows.counts * relative**2 / rows.counts.sum()
    root = solve_triangular(reduced.flat_R, np.eye(len(reduced.flat)))
    return FlatApproximation(
        padded(reference, length) if np.ndim(relative) else reference.sum(),
        root @ reduced.flat_y,
        root @ reduced.flat_X,
        root,
        reduced.intercept_sd,
        np.log(np.abs(np.diag(root))).sum() + np.log(reduced.intercept_sd or 1.0),
        float(len(root) + fit.problem.joint.intercept),
    )
