"""Choose the density that NUTS will sample, by what the model's function and its noise allow."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from scipy.linalg import solve_triangular

from ..._core.findings import Finding
from ..._core.hyperparameters import Start, is_vague
from ..._core.observation import function_arguments
from ..._core.prior import NonSmoothPrior
from ..._core.problem import Problem
from ..._core.tracing import compiling, tracing
from ..._data.statistics.by_series import BySeries
from ..._util.types import Array, Numeric, Values
from ..gaussian.approximation import GaussianApproximation, padded, room
from ..gaussian.bordered import BorderedApproximation
from ..gaussian.dense import DenseApproximation
from ..gaussian.effects import Effects
from ..gaussian.scale_expanded import ScaleExpanded
from ..initialise.initial_fit import InitialFit, initial_fits
from ..mcmc.local_scales.target import GibbsLocalScales
from . import mixed_models, padding
from .coordinates import (
    Coordinates,
    InnovationCoordinates,
    ProductCoordinates,
    RatioCoordinates,
    SoftplusCoordinates,
)
from .densities import SCALE, Collapsed, FlatApproximation, Reparameterised, ScaleMixture, Target
from .plain import Unchanged
from .single_precision import SinglePrecision
from .sparse_product import operator
from .structure import PriorStructure, structure_of, unsupported

_FOLLOWED = 48  # Up to this many columns, the approximation may follow the variance components.
_WELL_KNOWN = 0.05  # a posterior sd of a log scale, or of the logit of ρ
_INTEGRATED = 150  # Up to this many, a factorisation at every step is quicker than moving θ.

_VERY_WIDE = 1000  # From this many columns, Gibbs steps are quicker than NUTS on θ.

Finish = Callable[[Values, int, np.random.Generator], Values]


class Plan(NamedTuple):
    route: str
    target: Target
    spread: Array  # a guess at the posterior sd of each coordinate
    finish: Finish  # converts the target's draws to the model's
    initial_fit: InitialFit
    findings: tuple[Finding, ...] = ()


def make_plans(
    problem: Problem, estimates: Values | None = None, near: InitialFit | None = None
) -> list[Plan]:
    """Get a plan for each mode, or for the mode `near`, given the `estimates` of an earlier run."""
    known, structure = (estimates or {}) | problem.joint.fixed, structure_of(problem.joint)
    fits = initial_fits(problem, structure, known, near)
    if not structure.linear:
        return [_plain(problem, fits[0], known)]
    if len(fits) > 1:  # Jumps between modes need every coordinate, and no other moves.
        structure = structure._replace(local=None, as_declared=False)
    if not _sweeps_well(problem, fits[0]):
        structure = structure._replace(local=None)
    plan = _absorbed if problem.has_variance_components else _compressed
    plan = plan if problem.likelihood.has_statistics else _row_by_row
    return [plan(problem, structure, fit, known) for fit in fits]


def _sweeps_well(problem: Problem, fit: InitialFit) -> bool:
    """Return whether Gibbs sweeps help.

    NUTS is quick on few columns, and precise data loses digits.
    """
    precise = np.linalg.norm(fit.shrunk_only.y) < 2e3 * fit.rough.sigma
    return bool(
        precise and len(problem.columns.shrunk) > 20 and not problem.has_variance_components
    )


def is_very_wide(problem: Problem) -> bool:
    rank, width = problem.reduced.X.shape
    return bool(rank and width >= max(_VERY_WIDE, 4 * rank) and problem.joint.learned)


def _suits_mixture(problem: Problem, structure: PriorStructure, fit: InitialFit) -> bool:
    """Return whether to sample a prior with a kink as a scale mixture of Gaussians.

    That is quicker on very wide data. It squares the singular values, so these must not be so
    unequal that the smallest are lost while they still matter.
    """
    prior = problem.prior
    kinked = isinstance(prior, NonSmoothPrior) and structure.as_declared and prior.rates[0]
    if not (kinked and is_very_wide(problem)):
        return False
    singular = fit.spectral.singular[: len(problem.reduced.y)]
    return bool(singular.max() < 1e4 * max(singular.min(), fit.rough.sigma / fit.rough.scale))


def _approximation(fit: InitialFit, structure: PriorStructure) -> GaussianApproximation:
    reduced, columns = fit.problem.reduced, fit.problem.columns
    if not structure.one_scale:
        return DenseApproximation.of(reduced, columns, fit.rough.sigma)
    if len(columns.custom):
        return BorderedApproximation.of(reduced, columns, fit.spectral.profile, fit.spectral.offset)
    return fit.spectral


def _follows(fit: InitialFit, effects: Effects) -> bool:
    """Return whether the approximation should change with the variance components.

    That takes a factorisation at every step, and gains nothing if the data all but fix them.
    """
    learned = fit.problem.joint.learned
    spreads = [start.spread for name, start in (fit.components or {}).items() if name in learned]
    few = len(fit.problem.reduced.kept) + effects.crossed <= _FOLLOWED
    return few and max(spreads, default=0.0) > _WELL_KNOWN


def _starts(problem: Problem, fit: InitialFit, known: Values) -> dict[str, Start]:
    spread = (2 * max(fit.shrunk_only.dof - fit.rough.used, 1)) ** -0.5
    noise = fit.noise or {problem.likelihood.sigma_site: Start(fit.rough.sigma, spread)}
    starts = noise | (fit.components or {}) | (fit.noise or {}) | problem.prior.start(fit.rough)
    return {n: start._replace(value=known.get(n, start.value)) for n, start in starts.items()}


def _unit(structure: PriorStructure) -> Array | None:
    return structure.unit if structure.gaussian and len(structure.unit) else None


def _compressed(
    problem: Problem, structure: PriorStructure, fit: InitialFit, known: Values
) -> Plan:
    reduced = problem.reduced
    width = len(problem.reduced.kept)
    approximation = _approximation(fit, structure)
    joint, starts = problem.joint.on_last_of(width), _starts(problem, fit, known)
    if structure.local:
        joint = joint.condition({structure.local: starts[structure.local].value})
    kind: type[Coordinates] = ProductCoordinates if structure.local else SoftplusCoordinates
    coordinates, spread = kind.of(joint, starts)
    # Informative priors would curve the ridge along which σ and s trade off again.
    vague = {name for name, prior in joint.learned.items() if is_vague(prior)}
    both = {joint.likelihood.sigma_site, joint.prior.scale_site}
    spectral = approximation is fit.spectral
    if spectral and vague == both == joint.learned.keys():
        coordinates = RatioCoordinates.at(joint, fit.spectral, *fit.rough[:2])
        spread[list(joint.learned).index(joint.likelihood.sigma_site)] = (2 * reduced.dof) ** -0.5

    target: Target
    if spectral and _suits_mixture(problem, structure, fit):
        route = "NUTS on the hyperparameters, with Gibbs steps for the coefficients"
        least = fit.spectral.marginal_only()
        latent = np.stack([least.singular, least.y])
        target = ScaleMixture(joint, coordinates, least, None, reduced.dof, latent=latent)
    elif structure.gaussian:
        moved = "hyperparameters" if structure.one_scale else "scales"
        route = f"NUTS on the {moved}, with the coefficients integrated out"
        route = route if joint.learned else "exact draws from the Gaussian posterior"
        marginal = fit.spectral.marginal_only() if spectral else approximation
        target = Collapsed(joint, coordinates, marginal, _unit(structure), reduced.dof)
        if structure.local:
            route = "Gibbs sweeps and HMC on the scales, with the coefficients integrated out"
            prior = problem.joint.learned[structure.local]
            target = GibbsLocalScales.of(target, prior, structure.local, fit.rough)
    else:
        route = "NUTS on reparameterised coefficients, with the data compressed"
        joint = replace(joint, likelihood=problem.noise.compressed(reduced.leftover, reduced.dof))
        X, y = (padded(part, room(len(part), width)) for part in (reduced.X, reduced.y))
        target = Reparameterised(
            joint, coordinates, approximation, None, fit.smoothing, {"X": X, "y": y}, None
        )
        spread = np.append(spread, np.ones(width))
    if spectral and structure.as_declared:
        target, spread = padding.of_spectral(target, spread)
        target = SinglePrecision.if_quicker(target, fit)

    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        draws = dict(draws)
        sigma = np.reshape(joint.likelihood.sigma(joint.fixed | draws), (-1, 1))
        if "coef" not in draws and not spectral:  # Nothing is learned.
            keys = random.integers(2**32, size=(count, 2), dtype=np.uint32)
            with compiling():
                draws["coef"] = np.asarray(_exact_draws(target, keys)["coef"])
        elif "coef" not in draws:
            with tracing():
                scale = draws.pop(SCALE) if joint.learned else target.scale(joint.fixed)
            z = random.standard_normal((count, width))
            draws["coef"] = fit.spectral.draws(np.asarray(scale).reshape(-1, 1), sigma, z)
        noise = sigma * random.standard_normal((count, len(reduced.flat) + 1))
        return draws | dict(
            zip(
                ("intercept", "coef"),
                reduced.complete(draws["coef"][:, :width], noise),
                strict=True,
            )
        )

    return Plan(route, target, spread, finish, fit)


@jax.jit
def _exact_draws(target: Target, keys: Numeric) -> Values:
    keys = jax.random.wrap_key_data(keys, impl="threefry2x32")
    return jax.vmap(lambda key: target.parameters(np.empty(0), key))(keys)


def _absorbed(problem: Problem, structure: PriorStructure, fit: InitialFit, known: Values) -> Plan:
    """Plan a model with Gaussian errors, and with random effects, smooths or autocorrelation."""
    width = len(problem.reduced.kept)
    effects = mixed_models.effects_of(fit)
    dof = problem.reduced.dof
    joint, approximation = problem.joint.on_last_of(width), mixed_models.mixed(fit, effects)
    approximation = replace(approximation, effects=approximation.effects.for_fused_kernel())
    groups, renamed = joint.groups.anonymous()
    joint, original = replace(joint, groups=groups), {new: old for old, new in renamed.items()}
    starts = {renamed.get(n, n): start for n, start in _starts(problem, fit, known).items()}
    coordinates, spread = SoftplusCoordinates.of(joint, starts)
    if isinstance(problem.levels, BySeries):
        coordinates = InnovationCoordinates.where_useful(
            joint, coordinates, problem.levels.usual_gap
        )
    and_effects = " and random effects" * bool(problem.groups)
    target: Target
    if structure.gaussian and (width <= _INTEGRATED or not (structure.one_scale and joint.learned)):
        route = f"NUTS on the scales, with the coefficients{and_effects} integrated out"
        route = route if joint.learned else "exact draws from the Gaussian posterior"
        target = mixed_models.CollapsedMixed(
            joint, coordinates, approximation, _unit(structure), dof
        )
        if structure.as_declared and not problem.likelihood.correlation_site:
            target = padding.of_mixed(target)
    else:
        rest = "random effects integrated out" if problem.groups else "data compressed"
        route = f"NUTS on reparameterised coefficients, with the {rest}"
        of_coef = approximation if _follows(fit, effects) else _approximation(fit, structure)
        moved = of_coef, _unit(structure), fit.smoothing
        absorbed = approximation.effects, approximation.mean, dof
        target = mixed_models.EffectsMarginalised(joint, coordinates, *moved, {}, None, *absorbed)
        spread = np.append(spread, np.ones(width))

    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        if not draws:  # nothing is learned
            keys = random.integers(2**32, size=(count, 2), dtype=np.uint32)
            with compiling():
                draws = jax.tree.map(np.asarray, _exact_draws(target, keys))
        draws = {original.get(name, name): part for name, part in draws.items()}
        draws["coef"] = draws["coef"][:, :width]
        return mixed_models.completed(fit.problem, effects, draws, random)

    return Plan(route, target, spread, finish, fit)


def _row_by_row(
    problem: Problem, structure: PriorStructure, fit: InitialFit, known: Values
) -> Plan:
    reduced, joint = fit.problem.reduced, problem.joint.on_last_of(problem.columns.count)
    order, centre = np.concatenate([reduced.flat, reduced.kept]), reduced.centre
    coordinates, spread = SoftplusCoordinates.of(joint, _starts(problem, fit, known))
    rows = joint.likelihood.centred(problem.training, centre[-1])
    n = len(rows.y)
    joint = replace(joint, likelihood=joint.likelihood.for_sampling())
    relative = joint.likelihood.scale(fit.values, rows) / fit.rough.sigma
    # Rows with a count of zero pad the data, so that similar lengths share compiled code.
    length = n if rows.row_cov else n + -n % 2 ** max(n.bit_length() - 4, 6)

    reference = rows.counts * relative**2 / rows.counts.sum()
    root = solve_triangular(reduced.flat_R, np.eye(len(reduced.flat)))
    flats = FlatApproximation(
        padded(reference, length) if np.ndim(relative) else reference.sum(),
        root @ reduced.flat_y,
        root @ reduced.flat_X,
        root,
        reduced.intercept_sd,
        np.log(np.abs(np.diag(root))).sum() + np.log(reduced.intercept_sd or 1.0),
    )
    data = function_arguments(rows) | {"counts": rows.counts}
    for name in data.keys() - {"X", "row_axes"}:
        # A copy of the first row's response has a finite density under any likelihood.
        is_copied = name in ("y", "row_scale", *joint.likelihood.columns)
        data[name] = padded(data[name], length, data[name][0] if is_copied else 0.0)
    data["X"] = operator((rows.X - centre[:-1])[:, order], length)
    approximation, unit = _approximation(fit, structure), _unit(structure)
    target = Reparameterised(joint, coordinates, approximation, unit, fit.smoothing, data, flats)
    if problem.groups:
        effects = mixed_models.effects_of(fit)
        target = mixed_models.NonCentred.of(target, effects, mixed_models.prior_mean(problem))
        if _follows(fit, effects):
            target = replace(target, approximation=mixed_models.mixed(fit, effects))
    if fit.stretch is not None and structure.one_scale and joint.prior.scale_site in joint.learned:
        target = replace(
            target, approximation=ScaleExpanded(target.approximation, fit.rough.scale, fit.stretch)
        )

    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        coef = draws["coef"][:, np.argsort(order)]
        intercept = draws["intercept"] + centre[-1] - coef @ centre[:-1]
        return draws | {"intercept": intercept, "coef": coef}

    spread = np.append(spread, np.ones(len(order) + joint.intercept + joint.groups.count))
    moved = "coefficients" + " and random effects" * bool(problem.groups)
    route = f"NUTS on reparameterised {moved}, with the likelihood row by row"
    return Plan(route, target, spread, finish, fit)


def _plain(problem: Problem, fit: InitialFit, known: Values) -> Plan:
    joint, statistics, name = problem.joint, fit.problem.statistics, problem.joint.function.__name__
    if problem.rows is None:
        raise unsupported(joint, "the linear model that compressed data and a treatment need")
    coordinates, spread = Coordinates.of(joint, _starts(problem, fit, known))
    centre = statistics.centre(joint.intercept)
    norms = np.linalg.norm(statistics.matrix(joint.intercept), axis=0)
    centres = {t.standard: np.zeros((len(t.effects), t.levels)) for t in joint.groups.terms}
    centres |= {"coef": fit.coef} | ({"intercept": centre[-1]} if joint.intercept else {})
    scales = dict.fromkeys(centres, 1.0) | {
        "coef": fit.rough.sigma / np.where(norms > 0, norms, fit.rough.sigma)[:-1],
        "intercept": fit.rough.sigma / np.sqrt(statistics.total_weight),
    }
    data = function_arguments(problem.rows) | {"X": np.asarray(problem.rows.X)}
    target = Unchanged(joint, coordinates, fit.spectral, None, data, centres, scales, centre[:-1])
    finding = Finding(
        "function",
        f"The function {name} is not the standard linear model, because its mean or its noise was "
        "edited. The draws follow it, but the MAP, the predictions and the checks do not.",
        "For those, use NumPyro's own tools on numpyro_model().",
    )
    spread = np.append(spread, np.ones(sum(map(np.size, centres.values()))))
    route = "plain NUTS on the model's function"
    return Plan(route, target, spread, lambda draws, count, random: draws, fit, (finding,))
