"""Bridge sampling (Meng & Wong 1996), between a density's draws and a Gaussian fitted to them."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from ..._util.types import Array
from ..mcmc.convergence import standard_error


def log_normaliser(
    positions: Array,
    log_densities: Array,
    log_density: Callable[[Array], Array],
    random: np.random.Generator,
) -> tuple[float, float]:
    """Return the log of the density's integral, and its Monte Carlo standard error.

    `positions` are draws by chain, draw and coordinate, with their `log_densities`. The first half
    of each chain fits the Gaussian, and the second half enters the estimate.
    """
    half, size = positions.shape[1] // 2, positions.shape[2]
    fitted, rest = positions[:, :half].reshape(-1, size), positions[:, half:]
    mean, covariance = fitted.mean(axis=0), np.atleast_2d(np.cov(fitted.T))
    # The coordinates are nearly uncorrelated, and in many of them most correlations are noise.
    kept = 1 / (1 + (20 * size / len(fitted)) ** 2)
    root = np.linalg.cholesky(kept * covariance + (1 - kept) * np.diag(np.diag(covariance)))

    def log_gaussian(z: Array) -> Array:
        return -(np.sum(z**2, axis=1) + size * np.log(2 * np.pi)) / 2 - np.log(np.diag(root)).sum()

    z = random.standard_normal((rest[..., 0].size, size))
    of_proposals = np.nan_to_num(log_density(mean + z @ root.T) - log_gaussian(z), nan=-np.inf)
    z = solve_triangular(root, (rest.reshape(-1, size) - mean).T, lower=True).T
    of_draws = log_densities[:, half:].ravel() - log_gaussian(z)

    value = float(np.median(of_draws))
    for _ in range(1000):
        above, below = expit(of_proposals - value) + 1e-300, expit(value - of_draws) + 1e-300
        value += (step := np.log(above.mean() / below.mean()))
        if abs(step) < 1e-9:
            break
    # This is the relative error of Frühwirth-Schnatter (2004), with the draws' autocorrelation.
    of_chains = standard_error(below.reshape(*rest.shape[:2], 1)).item() / below.mean()
    return value, float(np.sqrt(above.var() / len(above) / above.mean() ** 2 + of_chains**2))
