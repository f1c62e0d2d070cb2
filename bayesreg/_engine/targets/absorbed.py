"""The plan for Gaussian errors, with random effects, smooths or autocorrelation.

The effects are integrated out, so NUTS never has to move one. They are drawn exactly afterwards.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._data.statistics.by_series import BySeries
from ..._linalg import batched
from ..._util.threads import parallel_map, slices
from ..._util.types import Array, Numeric, Values
from ..gaussian.elimination.nested_sums import NestedSums
from ..gaussian.elimination.one_grouping import OneGrouping, Roots
from ..gaussian.equations import MixedModelEquations
from ..gaussian.mixed import MixedApproximation
from ..gaussian.regression import regression_of
from ..route import Method
from .coordinates import InnovationCoordinates, SoftplusCoordinates
from .densities import Collapsed, Target, WithEffects
from .planning import Plan, Planning

OTHERS = "(others)"  # This records the crossed groupings' effects and the flat parameters' noise.
_ELIMINATED = "(eliminated {})"  # This records a grouping's effects, if their factors depend on ρ.


class CollapsedMixed(Collapsed):
    """The target for a Gaussian prior, in which θ and all effects are integrated out."""

    approximation: MixedApproximation

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._hyperparameters(position)
        approximation = self.approximation.at(self.joint, values)
        sigma = self.joint.likelihood.sigma(values)
        z = jax.random.normal(key, (approximation.equations.width - 1,))
        unknowns, coef = approximation.drawn(self.scale(values), sigma, z)
        equations = approximation.equations.condition(coef - approximation.mean)
        return _recorded(self, equations, values | {"coef": coef}, unknowns, key)


class EffectsMarginalised(WithEffects):
    """The target for any other prior. θ is reparameterised, and the effects are integrated out."""

    dof: Numeric

    def log_density(self, position: Numeric) -> Numeric:
        values, log_jacobian = self._unpack(position)
        sigma = self.joint.likelihood.sigma(values)
        log_marginal = regression_of(*self._given(values, values["coef"]), sigma).log_integral()
        log_marginal -= self.dof * jnp.log(sigma)
        return self.joint.log_prior(values) + log_marginal + log_jacobian

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._unpack(position)
        equations, roots = self._given(values, values["coef"])
        regression = regression_of(equations, roots, self.joint.likelihood.sigma(values))
        unknowns, _ = regression.transform(jax.random.normal(key, (equations.width - 1,)))
        return _recorded(self, equations, values, unknowns, key)


def _recorded(
    target: Target, equations: MixedModelEquations, values: Values, unknowns: Numeric, key: Any
) -> Values:
    """Return the record of a draw. `equations` is conditional on θ, and has no columns for it."""
    joint, eliminated = target.joint, equations.eliminated
    roots, sigma = joint.groups.roots(values, jnp), joint.likelihood.sigma(values)
    others = equations.coefficients(unknowns, roots, sigma, jnp)
    drawn = {name: values[name] for name in (*joint.learned, "coef")} | {OTHERS: others}
    if joint.likelihood.correlation_site and eliminated.shapes:
        noise = {
            k: jax.random.normal(jax.random.fold_in(key, 2 + k), shape)
            for k, shape in eliminated.shapes.items()
        }
        standard, _ = eliminated.draw(roots, sigma, others, noise, jnp)
        drawn |= {_ELIMINATED.format(k): roots[k] @ z for k, z in standard.items()}
    return drawn


def plan(planning: Planning) -> Plan:
    problem, width = planning.problem, len(planning.problem.reduced.kept)
    joint, starts, original = planning.anonymous(problem.joint.on_last_of(width))
    coordinates, sds = SoftplusCoordinates.of(joint, starts)
    if isinstance(problem.levels, BySeries):
        gap = problem.levels.usual_gap
        coordinates = InnovationCoordinates.where_useful(joint, coordinates, gap)

    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        return completed(planning, {original.get(n, n): part for n, part in draws.items()}, random)

    approximation, unit, dof = planning.approximation, planning.unit, problem.reduced.dof
    if planning.route.method is not Method.REPARAMETERISED:
        assert isinstance(approximation, MixedApproximation)
        collapsed = CollapsedMixed(joint, coordinates, approximation, unit, dof)
        return planning.plan(collapsed, sds, finish)
    target = EffectsMarginalised(
        joint,
        coordinates,
        approximation,
        unit,
        kink=planning.fit.kink,
        data={},
        flats=None,
        equations=planning.marginal_equations,
        mean=planning.prior_mean,
        dof=dof,
    )
    return planning.plan(target, sds, finish, width)


def completed(planning: Planning, draws: Values, random: np.random.Generator) -> Values:
    """Add the flat parameters and all the effects to the target's records."""
    gaussian, equations = planning.fit.problem, planning.equations
    others, coef = draws.pop(OTHERS), draws["coef"]
    count, values = len(coef), gaussian.joint.fixed | draws
    noise = np.pad(others[:, equations.crossed :], [(0, 0), (int(not gaussian.joint.intercept), 0)])
    draws["intercept"], draws["coef"] = gaussian.reduced.complete(coef, noise)
    roots = [
        np.broadcast_to(np.atleast_3d(root), (*root.shape[:2], count))
        for root in gaussian.groups.roots(values)
    ]
    effects = {k: part.swapaxes(1, 2) for k, part in equations.of_others(others.T, roots).items()}
    if gaussian.likelihood.correlation_site:
        for k in equations.eliminated.shapes:
            effects[k] = draws.pop(_ELIMINATED.format(k)).swapaxes(0, 1)
    elif equations.eliminated.shapes:
        sigma = np.broadcast_to(gaussian.likelihood.sigma(values), count)
        given = np.hstack([others, coef - planning.prior_mean])
        eliminated = equations.eliminated
        if NestedSums.suits(eliminated) and not equations.by_qr:
            eliminated = NestedSums(**vars(eliminated))
        effects |= _eliminated_effects(eliminated, roots, sigma, given, random)
    for k, part in effects.items():
        draws |= zip(gaussian.groups.terms[k].sites, part, strict=True)
    return draws


def _eliminated_effects(
    eliminated: OneGrouping, roots: Roots, sigma: Array, given: Array, random: np.random.Generator
) -> dict[int, Array]:
    """Draw each eliminated grouping's effects, as an array of shape (effect, draw, level)."""
    shapes, count = eliminated.shapes, len(given)
    effects = {k: np.empty((size, count, levels)) for k, (size, levels) in shapes.items()}

    def fill(work: tuple[slice, np.random.Generator]) -> None:
        at, part = work[0], [root[..., work[0]] for root in roots]
        noise = {k: work[1].standard_normal(array[:, at].shape) for k, array in effects.items()}
        for k, z in eliminated.draw(part, sigma[at], given[at], noise, np)[0].items():
            effects[k][:, at] = batched.applied(part[k][..., None], z)

    blocks = slices(count, 2**17 // eliminated.R.size)
    parallel_map(fill, list(zip(blocks, random.spawn(len(blocks)), strict=True)), most=4)
    return effects
