"""A quick, rough fit in NumPy that tells the sampler where to start and how to scale its moves.

Nothing here can change the posterior: a poor pre-fit costs only time.
"""

from typing import NamedTuple

import numpy as np

from ..._core.hyper import is_learned
from ..._core.problem import Problem
from ..._data.reduced import Reduced
from ..._util.types import Array, Values
from ...model import Spec
from ...models.noise import noise_scale
from ..gaussian import whitened as ridge
from ..gaussian.spectral import Spectral
from ..mode.solve import reweighted, working_weights
from .targets import Smoothing


class Prefit(NamedTuple):
    reduced: Reduced
    sigma: float
    scale: float  # the common scale s, times σ if it is measured in those units
    coef: Array  # the penalised coefficients, roughly at their mean
    used: float  # the degrees of freedom that they take
    solver: Spectral  # for the Gaussian that stands in for the prior
    smoothing: Smoothing | None = None  # for a prior with a kink


def prefit(spec: Spec, reduced: Reduced, known: Values) -> Prefit:
    """`known` holds the values of σ and s that are not to be estimated."""
    unit = spec.unit[reduced.penalized]
    solver = Spectral.of(reduced, unit, np.zeros(len(unit)))
    sigma, scale = _best_on_grid(solver, reduced.dof, known, spec.scale_by_sigma)
    gain = (scale / sigma * solver.singular) ** 2
    w = (scale / sigma) ** 2 * solver.singular * solver.y / (1 + gain)
    rough = Prefit(
        reduced, sigma, scale, unit * (w @ solver.basis), np.sum(gain / (1 + gain)), solver
    )
    return rough if spec.prior.gaussian else _propagate(spec, rough, known)


def _best_on_grid(
    solver: Spectral, dof: float, known: Values, by_sigma: bool
) -> tuple[float, float]:
    """σ and s at the peak of a Gaussian prior's evidence, under vague priors on their logs."""
    total = float(solver.total_squares(0.0))
    typical = known.get("sigma") or np.sqrt(total / max(dof, 1)) or 1.0
    given = known.get("prior_scale", None if len(solver.singular) else 1.0)
    steps = np.exp(np.arange(-8.0, 32.0, 0.25))
    if given is None:
        ratio = steps / (solver.singular.max() or 1.0)
    elif by_sigma:
        ratio = np.array([given])
    else:
        ratio = given / typical * (np.ones(1) if "sigma" in known else steps)
    squares = solver.total_squares(ratio[:, None])
    if "sigma" in known:
        sigma = np.full(len(ratio), known["sigma"])
    elif given is not None and not by_sigma and len(solver.singular):
        sigma = given / ratio
    else:
        sigma = np.sqrt(np.maximum(squares, 1e-30 * typical**2) / max(dof - 1, 1))
    log_det = np.log1p((ratio[:, None] * solver.singular) ** 2).sum(axis=1)
    log_posterior = -0.5 * (log_det + squares / sigma**2) - (dof - 1) * np.log(sigma)
    log_posterior -= 2 * np.log1p((sigma / typical) ** 2 / 3)
    if given is None:  # as if under a half-Cauchy at which the columns could explain all of y
        signal = (ratio * sigma) ** 2 * (solver.singular @ solver.singular or 1.0)
        signal /= max(total, typical**2)
        log_posterior += 0.5 * np.log(signal) - np.log1p(signal)
    best = int(np.argmax(log_posterior))
    return float(sigma[best]), float(sigma[best] * ratio[best])


def _propagate(spec: Spec, start: Prefit, known: Values) -> Prefit:
    """Expectation propagation: for each coefficient, the Gaussian that best replaces its prior.

    One Gaussian of the prior's variance fails under a strong penalty. A coefficient held near zero
    then feels the prior's kink, and a large one feels only its slope, with no curvature at all.
    """
    reduced, sigma, scale = start.reduced, start.sigma, start.scale
    unit = spec.unit[reduced.penalized]
    X = reduced.X * unit
    precision, shift = np.full(len(unit), 0.5), np.zeros(len(unit))  # of t = θ/(s·unit)
    for _ in range(60):
        sd, centre = precision**-0.5, shift / precision
        w, left = ridge.moments(X * (scale / sigma * sd), (reduced.y - scale * X @ centre) / sigma)
        mean, used = centre + sd * w, float(np.sum(1 - left))
        coef = scale * unit * mean
        # Divide each site out, multiply the true prior in, and match the moments.
        cavity = np.maximum(precision * (1 / left - 1), 1e-6)
        cavity_shift = mean * (cavity + precision) - shift
        target, variance, size = spec.prior.tilted(cavity, cavity_shift)
        wanted = np.clip(1 / variance - cavity, 0.1 / (1 + target**2), 10.0)
        change = np.abs(wanted - precision) / (cavity + precision)
        change = max(change.max(), np.max(np.abs(target - mean) / np.sqrt(variance)) / 3)
        precision += 0.6 * (wanted - precision)
        shift += 0.6 * (target * (cavity + wanted) - cavity_shift - shift)

        old_sigma, old_scale = sigma, scale
        if "sigma" not in known:
            # MacKay's update, for the mode of log σ: that of σ itself may be zero on wide data.
            estimate = np.sqrt((reduced.squares(coef) + sigma**2) / max(reduced.dof - used, 0.1))
            sigma = float(np.clip(estimate, sigma / 1.5, sigma * 1.5))
        if "prior_scale" not in known:
            scale *= float(np.clip((size.sum() + 1) / (len(size) + 1), 0.5, 2))
        elif spec.scale_by_sigma:
            scale = known["prior_scale"] * sigma
        if max(change, abs(sigma / old_sigma - 1), abs(scale / old_scale - 1)) < 0.03:
            break
    solver = Spectral.of(reduced, unit / np.sqrt(precision), shift / np.sqrt(precision))
    smoothing = Smoothing(0.2 * np.sqrt(np.clip(variance, 1e-12, 1)), np.linalg.norm(X, axis=0))
    return Prefit(reduced, sigma, scale, coef, used, solver, smoothing)


class NoisePrefit(NamedTuple):
    fit: Prefit  # under the working weights
    values: Values  # the noise's hyperparameters
    covariance: Values  # roughly, of the logs of its learned scales, and of γ


def prefit_noise(problem: Problem, known: Values) -> NoisePrefit:
    """Alternate between the coefficients, under working weights, and the noise of the residuals."""
    spec, rows = problem.spec, problem.needing_rows("This noise model")
    prior_known = {name: known[name] for name in known.keys() & {"prior_scale"}}
    fit = prefit(spec, problem.reduced, prior_known)
    typical = fit.sigma * np.sqrt(problem.statistics.count / problem.statistics.total_weight)
    guesses = {
        "sigma": fit.sigma,
        "scatter": typical / 2,
        "nu": 5.0,
        "noise_coef": 0 * problem.noise_centre,
    }
    values = {
        name: known.get(name, guesses[name]) for name in guesses if name in spec.hyperparameters
    }
    weights = np.ones(len(rows.y))
    for _ in range(12):
        centre = fit.reduced.centre
        fitted = (rows.X - centre[:-1]) @ fit.reduced.complete(fit.coef)[1]
        # Residuals are smaller than the noise by the share of the rows that the fit has used up.
        spare = max(fit.reduced.dof - fit.used, 1.0) / problem.statistics.count
        residual = (rows.y - centre[-1] - fitted) / np.sqrt(min(spare, 1.0))
        values, covariance = _score_noise(problem, values, residual, known)
        previous, weights = weights, working_weights(problem, values, rows.y - residual)
        fit = prefit(spec, reweighted(problem, weights), prior_known | {"sigma": values["sigma"]})
        if np.mean(np.abs(np.log(weights / previous))) < 0.01:
            break
    return NoisePrefit(fit, values, covariance)


def _score_noise(
    problem: Problem, values: Values, residual: Array, known: Values
) -> tuple[Values, Values]:
    """A few steps of Fisher scoring for the noise's scales, and ν from a grid."""
    spec, values = problem.spec, dict(values)
    arguments = problem.model_arguments(problem.needing_rows("This noise model"))
    counts = np.ones(len(residual)) if arguments["counts"] is None else arguments["counts"]
    covariance = {}

    def standardised() -> tuple[Array, Array]:
        scale = noise_scale(values, arguments["row_scale"], arguments["Z"]) * np.ones(len(residual))
        return residual / scale, scale

    for _ in range(4):
        for name in ("sigma", "scatter", "noise_coef"):
            if not is_learned(spec.hyperparameters.get(name)):
                continue
            t, scale = standardised()
            if name == "noise_coef":  # `slope` is that of log scale_i
                slope, vague = arguments["Z"], spec.hyperparameters[name].scale ** -2
                pull = -vague * values[name]
            else:
                share = (values[name] / scale) ** 2 if name == "scatter" else np.ones(len(t))
                slope, vague, pull = share[:, None], np.ones(1), np.ones(1)
            covariance[name] = np.linalg.inv(2 * (slope.T * counts) @ slope + np.diag(vague))
            step = covariance[name] @ (
                counts * (spec.law.weight(t, values) * t**2 - 1) @ slope + pull
            )
            step /= max(1.0, np.abs(slope @ step).max())
            if name not in known:
                values[name] = (
                    values[name] + step if name == "noise_coef" else values[name] * np.exp(step[0])
                )
        if "nu" in values and "nu" not in known:
            t, grid = standardised()[0], 2 + np.geomspace(0.05, 60, 12)
            fit = [counts @ spec.law.log_density(t, {"nu": nu}) for nu in grid]
            values["nu"] = grid[np.argmax(fit + 2 * np.log(grid - 2) - 0.1 * grid)]
    return values, covariance
