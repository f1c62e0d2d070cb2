"""The plan for plain Gaussian noise, whose likelihood needs only one triangular factor."""

from dataclasses import replace

import numpy as np

from ..._core.hyperparameters import Start, is_vague
from ..._core.joint import JointModel
from ..._core.tracing import tracing
from ..._util.types import Array, Values
from ..gaussian.approximation import padded, room
from ..mcmc.local_scales.target import GibbsLocalScales
from ..route import Approximation, Method
from .coordinates import Coordinates, ProductCoordinates, RatioCoordinates, SoftplusCoordinates
from .densities import SCALE, Collapsed, Reparameterised, ScaleMixture, Target
from .planning import Plan, Planning


def plan(planning: Planning) -> Plan:
    problem, fit, route = planning.problem, planning.fit, planning.route
    reduced, width = problem.reduced, len(problem.reduced.kept)
    joint, starts = problem.joint.on_last_of(width), planning.starts
    if route.method is Method.LOCAL_SCALES and (local := planning.structure.local):
        joint = joint.condition({local: starts[local].value})
    coordinates, sds = _coordinates(planning, joint, starts)
    target = _target(planning, joint, coordinates)

    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        draws = dict(draws)
        sigma = np.reshape(joint.likelihood.sigma(joint.fixed | draws), (-1, 1))
        if "coef" not in draws:  # One matrix product draws them all.
            with tracing():
                scale = draws.pop(SCALE) if joint.learned else target.scale(joint.fixed)
            z = random.standard_normal((count, width))
            draws["coef"] = fit.spectral.draws(np.asarray(scale).reshape(-1, 1), sigma, z)
        noise = sigma * random.standard_normal((count, len(reduced.flat) + 1))
        intercept, coef = reduced.complete(draws["coef"], noise)
        return draws | {"intercept": intercept, "coef": coef}

    return planning.plan(target, sds, finish, width if isinstance(target, Reparameterised) else 0)


def _coordinates(
    planning: Planning, joint: JointModel, starts: dict[str, Start]
) -> tuple[Coordinates, Array]:
    if planning.route.method is Method.LOCAL_SCALES:
        return ProductCoordinates.of(joint, starts)
    coordinates, sds = SoftplusCoordinates.of(joint, starts)
    # Informative priors would curve the ridge along which σ and s trade off again.
    vague = {name for name, prior in joint.learned.items() if is_vague(prior)}
    sigma_site, fit = joint.likelihood.sigma_site, planning.fit
    spectral = planning.route.approximation is Approximation.SPECTRAL
    if not (spectral and vague == {sigma_site, joint.prior.scale_site} == joint.learned.keys()):
        return coordinates, sds
    sds[list(joint.learned).index(sigma_site)] = (2 * planning.problem.reduced.dof) ** -0.5
    return RatioCoordinates.at(joint, fit.spectral, *fit.estimate[:2]), sds


def _target(planning: Planning, joint: JointModel, coordinates: Coordinates) -> Target:
    problem, fit, route = planning.problem, planning.fit, planning.route
    reduced, approximation = problem.reduced, planning.approximation
    if route.method is Method.REPARAMETERISED:
        joint = replace(joint, likelihood=problem.noise.compressed(reduced.leftover, reduced.dof))
        rows = room(*reduced.X.shape)
        data = {"X": padded(reduced.X, rows), "y": padded(reduced.y, rows)}
        return Reparameterised(joint, coordinates, approximation, None, fit.kink, data, None)
    if route.method is Method.SCALE_MIXTURE:
        least = fit.spectral.marginal_only()
        latent = np.stack([least.singular, least.y])
        return ScaleMixture(joint, coordinates, least, None, reduced.dof, latent=latent)
    if route.approximation is Approximation.SPECTRAL:
        approximation = fit.spectral.marginal_only()
    target = Collapsed(joint, coordinates, approximation, planning.unit, reduced.dof)
    if route.method is Method.LOCAL_SCALES and (local := planning.structure.local):
        return GibbsLocalScales.of(target, problem.joint.learned[local], local, fit.estimate)
    return target
