"""Choose the density that NUTS will sample, by what the prior and the noise allow."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ..._core.hyper import HalfStudentT, Improper, bounds, is_learned
from ..._core.problem import Problem
from ..._util.types import Array, Values
from ...model import Spec
from ...models.noise import noise_scale
from ..gaussian.spectral import Dense, Spectral, padded
from .prefit import Prefit, prefit, prefit_noise
from .targets import Coordinates, Marginal, RowByRow, Target, Transport


class Plan(NamedTuple):
    route: str
    target: Target
    spread: Array  # a guess at the posterior sd of each coordinate
    finish: Callable[[Values, int, np.random.Generator], Values]  # the target's draws → the model's
    warmup: int
    acceptance: float


def make_plan(problem: Problem, near: Values | None = None) -> Plan:
    """`near` gives the hyperparameters' location, where an earlier run has found it."""
    fixed = {name: h for name, h in problem.spec.hyperparameters.items() if not is_learned(h)}
    known = (near or {}) | fixed
    return (_compressed if problem.plain_noise else _row_by_row)(problem, known)


def _compressed(problem: Problem, known: Values) -> Plan:
    reduced, prior = problem.reduced, problem.spec.prior
    fit = prefit(problem.spec, reduced, known)
    spec = replace(problem.spec, unit=problem.spec.unit[problem.penalized], penalized=None)
    width = len(spec.unit)
    coordinates, spread = _coordinates(spec, fit, {"sigma": fit.sigma} | known, {})
    if not prior.local and _free_to_trade(spec):
        coordinates, spread = _tied(fit), np.array([spread[0], (2 * reduced.dof) ** -0.5])

    target: Target
    if prior.local:
        route = "NUTS on the scales, with the coefficients integrated out"
        target = Marginal(spec, coordinates, _solver(spec.unit, fit, local=True), None, reduced.dof)
    elif prior.gaussian:
        route = "NUTS on the hyperparameters, with the coefficients integrated out"
        route = route if spec.learned else "exact draws from the Gaussian posterior"
        target = Marginal(spec, coordinates, fit.solver.marginal_only(), None, reduced.dof)
    else:
        route = "NUTS on transported coefficients, with the data compressed"
        target = Transport(spec, coordinates, fit.solver, fit.smoothing, reduced.dof)
        spread = np.append(spread, np.ones(width))

    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        values = spec.hyperparameters | {n: v[:, None] for n, v in draws.items() if v.ndim == 1}
        coef = draws.get("coef")
        if coef is None:
            z = fit.solver.aligned(random.standard_normal((count, width)))
            coef = fit.solver.transport(spec, values, values["sigma"], z, np).coef
        noise = values["sigma"] * random.standard_normal((count, len(reduced.flat_y) + 1))
        intercept, coef = reduced.complete(coef, noise)
        return draws | {"intercept": intercept, "coef": coef}

    return Plan(route, target, spread, finish, *_effort(spec))


def _row_by_row(problem: Problem, known: Values) -> Plan:
    fit, values, covariance = prefit_noise(problem, known)
    reduced, penalized = fit.reduced, problem.penalized
    order = np.argsort(penalized, kind="stable")
    mask = None if problem.spec.penalized is None else penalized[order]
    spec = replace(problem.spec, unit=problem.spec.unit[order], penalized=mask)
    coordinates, spread = _coordinates(spec, fit, values | known, covariance)

    rows = problem.model_arguments(problem.needing_rows("This noise model"))
    n = len(rows["y"])
    rows["X"] = (rows["X"] - reduced.centre[:-1])[:, order]
    rows["y"] = rows["y"] - reduced.centre[-1]
    rows["counts"] = np.ones(n) if rows["counts"] is None else rows["counts"]
    relative = noise_scale(values, rows["row_scale"], rows["Z"]) / fit.sigma
    rows["reference"] = rows["counts"] * relative**2 / rows["counts"].sum()
    # Rows seen zero times round n up, so that data of about the same length shares compiled code.
    step = 2 ** max(n.bit_length() - 4, 6)
    rows = {
        name: part
        if part is None
        else padded(part, step * -(-n // step), float(name == "row_scale"))
        for name, part in rows.items()
    }
    reference = rows.pop("reference")
    flat_root = solve_triangular(reduced.flat_R, np.eye(len(reduced.flat_R)))
    target = RowByRow(
        spec,
        coordinates,
        _solver(problem.spec.unit[penalized], fit, spec.prior.local),
        fit.smoothing,
        rows,
        reference if np.ndim(relative) else reference.sum(),
        flat_root @ reduced.flat_y,
        flat_root @ reduced.flat_X,
        flat_root,
        reduced.bias_sd,
    )

    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        coef = draws["coef"][:, np.argsort(order)]
        intercept = draws["intercept"] + reduced.centre[-1] - coef @ reduced.centre[:-1]
        return draws | {"intercept": intercept, "coef": coef}

    spread = np.append(spread, np.ones(len(order) + spec.intercept))
    route = "NUTS on transported coefficients, with the likelihood row by row"
    return Plan(route, target, spread, finish, *_effort(spec))


def _effort(spec: Spec) -> tuple[int, float]:
    """The warm-up's length and the acceptance rate to aim for."""
    return (300, 0.9) if spec.prior.local else (150, 0.8)


def _solver(unit: Array, fit: Prefit, local: bool) -> Spectral | Dense:
    if not local:
        return fit.solver
    # Cholesky loses the square of the signal-to-noise ratio, if the columns are nearly dependent.
    return Dense.of(fit.reduced, unit, by_qr=bool(np.linalg.norm(fit.reduced.y) > 1e4 * fit.sigma))


def _free_to_trade(spec: Spec) -> bool:
    """Whether both σ and s are learned under priors too vague to fight `_tied`."""
    vague = HalfStudentT | Improper
    return all(isinstance(spec.hyperparameters.get(n), vague) for n in ("sigma", "prior_scale"))


def _tied(fit: Prefit) -> Coordinates:
    ratio = fit.scale / fit.sigma
    relative = fit.sigma / np.sqrt(fit.solver.total_squares(ratio))
    return Coordinates({"prior_scale": np.log(ratio), "sigma": np.log(relative)}, {}, tied=True)


def _coordinates(
    spec: Spec, fit: Prefit, start: Values, covariance: Values
) -> tuple[Coordinates, Array]:
    scale = fit.scale / fit.sigma if spec.scale_by_sigma else fit.scale
    sds = {"sigma": (2 * max(fit.reduced.dof - fit.used, 1)) ** -0.5, "nu": 0.5}
    sds |= {"prior_scale": max(fit.used, 1) ** -0.5} if not spec.prior.local else {}
    sds |= {name: float(matrix[0, 0]) ** 0.5 for name, matrix in covariance.items()}
    if spec.prior.local:  # each coefficient starts with about the scale that the pre-fit gave it
        sizes = np.abs(fit.coef / spec.unit[len(spec.unit) - len(fit.coef) :]) + 1e-3 * fit.scale
        scale *= np.median(sizes) / fit.scale
        slab = np.sqrt(np.asarray(spec.learned["slab_scale"].base_dist.rate) / 2)
        start = {"local_scale": sizes / np.median(sizes), "slab_scale": slab} | start
    start = {"prior_scale": scale} | start
    centre, mixing, spread = {}, {}, []
    for name, prior in spec.learned.items():
        centre[name] = _unconstrained(np.asarray(start[name], float), *bounds(prior))
        if name == "noise_coef":
            mixing[name] = np.linalg.cholesky(covariance[name])
        spread.append(np.full(centre[name].size, 1.0 if name in mixing else sds.get(name, 0.7)))
    return Coordinates(centre, mixing), np.concatenate([[], *spread])


def _unconstrained(value: Array, lower: float, upper: float) -> Array:
    """The inverse of NumPyro's `biject_to`, for a value moved inside the bounds if need be."""
    if lower == -np.inf:
        return value
    if upper == np.inf:
        return np.log(np.maximum(value - lower, 0.01 * lower))
    share = np.clip((value - lower) / (upper - lower), 0.01 if lower else 1e-300, 0.99)
    return np.log(share / (1 - share))
