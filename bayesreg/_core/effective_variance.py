"""The least χ² of a linear relation whose points have errors in every coordinate (York 1966)."""

import numpy as np

from .._util.types import Array, Numeric


def least_chi_square(
    X: Array, y: Array, x_variances: Array, y_variances: Numeric, counts: Array
) -> tuple[float, float]:
    """Minimise Σ k_i·r_i²/(Var y_i + Σ θ_j²·Var x_ij), and return it with its degrees of freedom.

    It is found by Gauss–Newton steps from the least-squares fit. X includes any constant column.
    """
    norms = np.linalg.norm(X, axis=0)
    norms[norms == 0] = 1.0
    X, x_variances = X / norms, x_variances / norms**2
    floor = 1e-18 * np.mean(y**2) + 1e-200  # A row may have no error at all.

    def at(coef: Array) -> tuple[float, Array, Array]:
        residuals, variances = y - X @ coef, y_variances + x_variances @ coef**2 + floor
        return float(counts @ (residuals**2 / variances)), residuals, variances

    coef, _, rank, _ = np.linalg.lstsq(X, y, rcond=1e-10)
    value, residuals, variances = at(coef)
    for _ in range(200):
        adjusted = X + x_variances * coef * (residuals / variances)[:, None]  # York's points
        root = np.sqrt(counts / variances)
        step = np.linalg.lstsq(adjusted * root[:, None], residuals * root, rcond=1e-13)[0]
        while (reached := at(coef + step))[0] > value * (1 + 1e-12):
            step /= 2
        coef, gain, (value, residuals, variances) = coef + step, value - reached[0], reached
        if gain <= 1e-11 * value:
            break
    return value, float(counts.sum() - rank)
