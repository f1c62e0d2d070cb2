"""The posterior and the marginal likelihood at each of a grid of penalties, for a fixed σ."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..._core.problem import Problem
from ..._util.errors import ConvergenceWarning, warn
from ..._util.progress import Progress
from ..._util.streams import Stream
from ..._util.types import Array
from ..gaussian.spectral import SpectralApproximation
from ..initialise.initial_fit import initial_fit
from ..mcmc.convergence import MIN_ESS, ROUGH_R_HAT
from ..mcmc.run import Settings
from ..targets.structure import structure_of
from .marginal_likelihood import estimate, gaussian_constant

TAILS = 0.025, 0.975


class PosteriorPath(NamedTuple):
    """The first three have a row for each penalty and a column for each coefficient."""

    mean: Array
    lower: Array
    upper: Array
    log_marginal_likelihood: Array


def is_exact(problem: Problem) -> bool:
    structure = structure_of(problem.joint)
    return problem.likelihood.compresses and structure.gaussian and structure.one_scale


def probable_sigma(problem: Problem) -> float:
    """Return the most probable σ if it and the prior's scale are both learned."""
    return initial_fit(problem, {}).estimate.sigma


def posterior_along(problem: Problem, grid: Array, seed: int) -> PosteriorPath:
    """The grid holds multiples of the problem's own penalty."""
    if is_exact(problem):
        return _exact(problem, grid)
    random, settings = Stream.PATH.of(seed), Settings(seed=seed, progress=False)
    summaries, values, unmixed = [], [], []
    with Progress("Sampling along the path", len(grid)) as bar:
        for factor in grid:
            value, _, _, run = estimate(problem.rescaled(factor), settings, random)
            assert run is not None
            draws = run.draws["coef"].reshape(-1, len(problem.names))
            summaries.append([draws.mean(axis=0), *np.quantile(draws, TAILS, axis=0)])
            values.append(value)
            diverged = np.any(run.statistics.get("diverging", False))
            if diverged or run.mixing.ess.min() < MIN_ESS or run.mixing.r_hat.max() > ROUGH_R_HAT:
                unmixed.append(factor)
            bar.advance()
    if unmixed:
        warn(
            f"At {len(unmixed)} of {len(grid)} penalties, from {min(unmixed):.4g} to "
            f"{max(unmixed):.4g}, the chains mixed slowly, so those intervals are imprecise. Use "
            "fit() at any of them that matters.",
            ConvergenceWarning,
        )
    if lacking := int(np.isnan(values).sum()):
        warn(
            f"At {lacking} of {len(grid)} penalties the marginal likelihood could not be estimated "
            "reliably, and is NaN. Choose the penalty by cv_error."
        )
    mean, lower, upper = np.swapaxes(summaries, 0, 1)
    return PosteriorPath(mean, lower, upper, np.array(values))


def _exact(problem: Problem, grid: Array) -> PosteriorPath:
    """One SVD gives ridge's Gaussian posterior at every penalty."""
    sigma, scale = problem.joint.scales(problem.joint.fixed)
    unit = structure_of(problem.joint).unit
    reduced, scales = problem.shrunk_only(sigma), scale / np.sqrt(grid)[:, None]
    spectral = SpectralApproximation.of(reduced.X, reduced.y, reduced.leftover, unit, 0 * unit)
    mean = reduced.complete(spectral.mean(scales / sigma))[1]

    # The flat coefficients are linear in the shrunk ones and in noise of their own.
    origin = reduced.complete(0 * unit)[1]
    directions = (reduced.complete(unit * spectral.basis)[1] - origin) ** 2
    variance = sigma**2 * spectral.moments(scales / sigma)[1] @ directions
    inverse = np.linalg.inv(reduced.flat_R)
    variance[:, reduced.flat] += sigma**2 * np.sum(inverse**2, axis=1)
    if len(spectral.basis) < len(unit):  # Outside the basis, the coefficients keep their prior.
        prior = np.empty(len(origin))
        prior[reduced.kept] = unit**2
        prior[reduced.flat] = (inverse @ reduced.flat_X) ** 2 @ unit**2
        variance += scales**2 * np.maximum(prior - directions.sum(axis=0), 0)

    value = spectral.log_marginal_likelihood(scales, sigma, np) - reduced.dof * np.log(sigma)
    value += gaussian_constant(problem, reduced) + np.log(sigma / problem.columns.custom_sd).sum()
    lower, upper = (mean + ndtri(tail) * np.sqrt(variance) for tail in TAILS)
    return PosteriorPath(mean, lower, upper, value)
