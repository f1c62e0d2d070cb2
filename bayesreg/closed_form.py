"""The textbook formulas, in plain NumPy.

Nothing here is shared with the engine, so each can be checked against the other. Throughout, Ω =
diag(weights), and "centred" means centred on the weighted means. With a known covariance `row_cov`
= V in place of weights, Ω = V⁻¹, which is generalised least squares.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._util.errors import InputError
from ._util.types import Array

__all__ = [
    "least_squares",
    "ridge",
    "ridge_log_marginal_likelihood",
    "ridge_posterior",
    "soft_threshold",
    "york",
]


class _Solution(NamedTuple):
    intercept: float
    coef: Array


class _Gaussian(NamedTuple):
    """`mean` and `covariance` are those of (b, θ₁, …, θ_p), with the intercept first."""

    intercept: float
    coef: Array
    mean: Array
    covariance: Array


class _Line(NamedTuple):
    """`covariance` is that of (b, θ), with the errors taken as known and not scaled by χ²."""

    intercept: float
    coef: Array
    covariance: Array
    chi_square: float


def least_squares(
    X: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None, row_cov: Any = None
) -> _Solution:
    """Solve weighted least squares: θ = (XᵀΩX)⁻¹XᵀΩy on centred data, and b = ȳ − x̄·θ.

    Args:
        X: The predictors, with one row for each observation and no column of ones.
        y: The response.
        weights: The weight ω_i of each row, such as 1/σ_i². The default is 1.
        row_cov: The covariance matrix V of the errors, in place of `weights`.

    Returns:
        A named tuple of the `intercept` and the array `coef`.
    """
    return ridge(X, y, 0.0, weights=weights, row_cov=row_cov)


def ridge(
    X: ArrayLike,
    y: ArrayLike,
    penalty: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept_penalty: float = 0.0,
    row_cov: Any = None,
) -> _Solution:
    """Minimise Σ ω_i r_i² + Σ λ_j θ_j² + λ₀b², for which θ = (XᵀΩX + Λ)⁻¹XᵀΩy on centred data.

    Args:
        X: The predictors, with one row for each observation and no column of ones.
        y: The response.
        penalty: The penalty λ, as one number or one for each column.
        weights: The weight ω_i of each row, such as 1/σ_i². The default is 1.
        intercept_penalty: The penalty λ₀ on the intercept. It acts as an extra row at the origin,
            so it makes the fit depend on where the origin is. Infinity forces b = 0.
        row_cov: The covariance matrix V of the errors, in place of `weights`.

    Returns:
        A named tuple of the `intercept` and the array `coef`.
    """
    X, y, x_mean, y_mean, _ = _centred(X, y, weights, intercept_penalty, row_cov)
    root = np.sqrt(_per_column(penalty, X))
    n, p = X.shape
    flat = root == 0
    if p > n > flat.sum():
        # The same minimum as a least-norm problem in √λ·θ and the residuals, with one equation for
        # each direction of the rows that the unpenalised columns cannot fit.
        basis, R_flat = _qr(X[:, flat])
        rest = np.linalg.qr(basis, mode="complete")[0][:, flat.sum() :]
        Q, R = np.linalg.qr(
            np.vstack([(X[:, ~flat] / root[~flat]).T @ rest, np.eye(rest.shape[1])])
        )
        coef = np.zeros(p)
        coef[~flat] = Q[: p - flat.sum()] @ np.linalg.solve(R.T, y @ rest) / root[~flat]
        coef[flat] = np.linalg.solve(R_flat, (y - X @ coef) @ basis)
    else:
        # Λ is p imaginary rows; QR of the stack avoids squaring the condition number.
        Q, R = _qr(np.vstack([X, np.diag(root)]))
        coef = np.linalg.solve(R, Q[:n].T @ y)
    return _Solution(float(y_mean - x_mean @ coef), coef)


def ridge_posterior(
    X: ArrayLike,
    y: ArrayLike,
    *,
    prior_scale: ArrayLike,
    sigma: float,
    weights: ArrayLike | None = None,
    row_cov: Any = None,
) -> _Gaussian:
    """Compute the exact posterior for θ_j ~ Normal(0, s_j²), a flat intercept and a known σ.

    The mean of θ is the ridge estimate for λ = σ²/s², and its covariance is σ²(XᵀΩX + Λ)⁻¹. Given
    θ, the intercept is Normal(ȳ − x̄·θ, σ²/Σω).

    Args:
        X: The predictors, with one row for each observation and no column of ones.
        y: The response.
        prior_scale: The prior sd s, as one number or one for each column.
        sigma: The noise sd σ. Use 1 if `row_cov` is the whole covariance of the errors.
        weights: The weight ω_i of each row. The default is 1.
        row_cov: The covariance matrix V of the errors, in place of `weights`.

    Returns:
        A named tuple of the posterior means `intercept` and `coef`, and the `mean` and `covariance`
        of all parameters together, with the intercept first.
    """
    if not (sigma > 0 and np.all(np.asarray(prior_scale, float) > 0)):
        raise InputError("sigma and prior_scale must be positive.")
    penalty = sigma**2 / np.asarray(prior_scale, float) ** 2
    intercept, coef = ridge(X, y, penalty, weights=weights, row_cov=row_cov)
    X, y, x_mean, _, total = _centred(X, y, weights, 0.0, row_cov)
    _, R = _qr(np.vstack([X, np.diag(np.sqrt(_per_column(penalty, X)))]))
    root = sigma * np.vstack([-x_mean, np.eye(len(coef))]) @ np.linalg.inv(R)
    covariance = root @ root.T
    covariance[0, 0] += sigma**2 / total
    return _Gaussian(intercept, coef, np.append(intercept, coef), covariance)


def ridge_log_marginal_likelihood(
    X: ArrayLike,
    y: ArrayLike,
    *,
    prior_scale: ArrayLike,
    sigma: float,
    weights: ArrayLike | None = None,
    row_cov: Any = None,
) -> float:
    """Compute log p(y) for θ_j ~ Normal(0, s_j²), a flat intercept of density 1 and a known σ.

    It is the joint density at the posterior mean, divided by the posterior's density there.

    Args:
        X: The predictors, with one row for each observation and no column of ones.
        y: The response.
        prior_scale: The prior sd s, as one number or one for each column. Infinity stands for
            a flat prior of density 1.
        sigma: The noise sd σ. Use 1 if `row_cov` is the whole covariance of the errors.
        weights: The weight ω_i of each row. The default is 1, and a row of weight 0 is left out.
        row_cov: The covariance matrix V of the errors, in place of `weights`.

    Returns:
        The log marginal likelihood, with every normalising constant.
    """
    if not (sigma > 0 and np.all(np.asarray(prior_scale, float) > 0)):
        raise InputError("sigma and prior_scale must be positive.")
    X, y, _, _, total = _centred(X, y, weights, 0.0, row_cov)
    penalty = _per_column(sigma**2 / np.asarray(prior_scale, float) ** 2, X)
    stack = np.vstack([X, np.diag(np.sqrt(penalty))])
    Q, R = _qr(stack)
    residual = np.append(y, 0 * penalty) - Q @ (y @ Q[: len(y)])
    omega = _weights(weights, len(y))
    omega, proper = omega[omega > 0], penalty[penalty > 0]
    log_det = (
        np.log(omega).sum() + np.log(proper).sum() - np.log(total) - np.log(np.diag(R) ** 2).sum()
    )
    if row_cov is not None:
        dense = row_cov.toarray() if hasattr(row_cov, "toarray") else row_cov
        log_det -= np.linalg.slogdet(dense).logabsdet
    dof = len(omega) - 1 - (len(penalty) - len(proper))
    return float(
        (log_det - dof * np.log(2 * np.pi * sigma**2) - residual @ residual / sigma**2) / 2
    )


def soft_threshold(value: ArrayLike, threshold: ArrayLike) -> Array:
    """Compute sign(z)·max(|z| − t, 0).

    Where XᵀΩX is diagonal, the lasso is θ_j = soft_threshold(x_jᵀΩy, λ/2) / x_jᵀΩx_j.

    Args:
        value: The number or array z.
        threshold: The threshold t.

    Returns:
        Each value moved towards zero by t, or zero if it is nearer than that.
    """
    value = np.asarray(value, float)
    return np.sign(value) * np.maximum(np.abs(value) - threshold, 0.0) + 0.0  # never -0.0


def york(x: ArrayLike, y: ArrayLike, *, x_sigma: ArrayLike, row_sigma: ArrayLike) -> _Line:
    """Fit York's line, which minimises χ² = Σ W_i r_i² with W_i = 1/(σ_y,i² + θ²σ_x,i²).

    It treats each true x as a free parameter, and the errors in x and y as independent. With equal
    errors in all rows it is Deming's regression.

    Args:
        x: The one predictor.
        y: The response.
        x_sigma: The sd of x, as one number or one for each row.
        row_sigma: The sd of y, as one number or one for each row.

    Returns:
        A named tuple of the `intercept`, the array `coef` that holds the slope, the `covariance` of
        those two, and `chi_square`, which has n − 2 degrees of freedom.
    """
    from scipy.optimize import brentq

    X, v, x_mean, y_mean, _ = _centred(x, y, None, 0.0)
    if X.shape[1] != 1 or not X.any():
        raise InputError("York's line needs one predictor, which must not be constant.")
    u, of_x, of_y = (
        X[:, 0],
        _variances("x_sigma", x_sigma, v),
        _variances("row_sigma", row_sigma, v),
    )
    if not np.all(of_x + of_y > 0):
        raise InputError("Each row needs an error in x or in y.")

    def at(slope: float) -> tuple[Array, float, Array, Array]:
        """Return the weights, the best intercept, the residuals and the adjusted x."""
        W = 1 / (of_y + slope**2 * of_x)
        residual = v - slope * u - (level := W @ (v - slope * u) / W.sum())
        return W, level, residual, u + slope * of_x * W * residual

    def descent(slope: float) -> float:
        """Return −½ dχ²/dθ."""
        W, _, residual, adjusted = at(slope)
        return W @ (residual * adjusted)

    # χ² may have several minima, so each is bracketed on a grid of directions.
    grid = np.tan(np.linspace(-1, 1, 400) * (np.pi / 2 - 1e-9)) * (v.std() or 1.0) / u.std()
    falls = np.array([descent(slope) > 0 for slope in grid])
    brackets = np.column_stack([grid[:-1], grid[1:]])[falls[:-1] & ~falls[1:]]
    if not len(brackets):
        raise InputError("York's line is vertical here, so it has no slope.")
    minima = [brentq(descent, *ends, xtol=1e-16 * grid[200], rtol=1e-15) for ends in brackets]
    chi_square, slope = min((at(slope)[0] @ at(slope)[2] ** 2, slope) for slope in minima)

    W, level, _, adjusted = at(slope)
    centre = W @ adjusted / W.sum()
    lever = np.array([-(centre + x_mean[0]), 1.0])
    covariance = np.outer(lever, lever) / (W @ (adjusted - centre) ** 2)
    covariance[0, 0] += 1 / W.sum()
    intercept = y_mean + level - slope * x_mean[0]
    return _Line(float(intercept), np.array([slope]), covariance, float(chi_square))


def _variances(name: str, sds: ArrayLike, y: Array) -> Array:
    sds = np.asarray(sds, float).reshape(-1)
    if len(sds) not in (1, len(y)) or not np.all(np.isfinite(sds) & (sds >= 0)):
        raise InputError(f"{name} must be one number ≥ 0, or one for each of {len(y)} rows.")
    return np.broadcast_to(sds**2, len(y))


def _lasso_given_signs(X: Array, y: Array, penalty: Array, signs: Array, weights: Array) -> Array:
    """Return θ_A = (X_AᵀΩX_A)⁻¹(X_AᵀΩy − λg/2) on the active set A, whose signs g are not zero."""
    X, y, *_ = _centred(X, y, weights, np.inf)
    active = (signs != 0) | (penalty == 0)
    norms = np.linalg.norm(X[:, active], axis=0)
    norms[norms == 0] = 1.0
    inverse = np.linalg.pinv(X[:, active] / norms, rcond=1e-13)  # tied columns share an effect
    coef = np.zeros(X.shape[1])
    coef[active] = inverse @ (y - inverse.T @ ((penalty * signs)[active] / 2 / norms)) / norms
    return coef


def _absorbed(A: Array, Z: Any) -> tuple[Array, Array]:
    """Eliminate the random effects u of the sparse columns Z from Henderson's equations.

    For any c, ‖Ac − Zu‖² + ‖u‖² is least at u = Bc, where it is ‖Sc‖². This returns S and B.
    """
    from scipy.sparse import eye_array, linalg

    system = (Z.T @ Z + eye_array(Z.shape[1])).tocsc()
    solve = linalg.splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0).solve
    B = solve(Z.T @ A)
    B += solve(Z.T @ (A - Z @ B) - B)  # removes the rounding error of the first
    return np.vstack([A - Z @ B, B]), B


def _centred(
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None,
    intercept_penalty: float,
    row_cov: Any = None,
) -> tuple[Array, Array, Array, float, float]:
    """Return √Ω(X − x̄), √Ω(y − ȳ), x̄, ȳ and Σω, including the row of the intercept's penalty."""
    y = np.asarray(y, float).reshape(-1)
    X = np.asarray(X, float)
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2 or len(X) != len(y):
        raise InputError(f"X has shape {X.shape}, but y has {len(y)} values: give one row each.")
    rows = np.column_stack([X, y])
    if not np.isfinite(rows).all():
        raise InputError("X and y must be finite: remove the rows with missing values.")
    if not intercept_penalty >= 0:
        raise InputError(f"intercept_penalty must not be negative, but is {intercept_penalty}.")
    omega, ones, mean = _weights(weights, len(y)), np.ones((len(y), 1)), np.zeros(rows.shape[1])
    if row_cov is not None:
        if weights is not None:
            raise InputError("Give weights or row_cov, not both.")
        ones, rows = np.hsplit(_whitened(row_cov, np.hstack([ones, rows])), [1])
    if intercept_penalty < np.inf:
        if intercept_penalty:
            rows, omega = np.vstack([rows, mean]), np.append(omega, intercept_penalty)
            ones = np.vstack([ones, 1.0])
        for _ in range(2):  # the second pass removes the rounding error of the first
            step = omega * ones[:, 0] @ rows / (omega * ones[:, 0] ** 2).sum()
            rows, mean = rows - ones * step, mean + step
    rows = np.sqrt(omega)[:, None] * rows
    return rows[:, :-1], rows[:, -1], mean[:-1], mean[-1], float(omega @ ones[:, 0] ** 2)


def _whitened(V: Any, A: Array) -> Array:
    """Return L⁻¹A for V = LLᵀ, computed block by block."""
    from scipy.linalg import solve_triangular
    from scipy.sparse import csgraph, csr_array

    if np.shape(V) != (len(A), len(A)):
        raise InputError(f"row_cov has shape {np.shape(V)}, but there are {len(A)} rows.")
    V, whitened = csr_array(V, dtype=float), np.empty_like(A)
    block = csgraph.connected_components(V, directed=False)[1]
    for rows in np.split(np.argsort(block), np.cumsum(np.bincount(block))[:-1]):
        covariance = V[rows][:, rows].toarray()
        sds = np.sqrt(np.abs(np.diag(covariance)))
        if not np.all(np.abs(covariance - covariance.T) <= 1e-6 * np.outer(sds, sds)):
            raise InputError("row_cov must be finite and symmetric.")
        try:
            whitened[rows] = solve_triangular(np.linalg.cholesky(covariance), A[rows], lower=True)
        except np.linalg.LinAlgError:
            raise InputError("row_cov is not positive definite.") from None
    return whitened


def _weights(weights: ArrayLike | None, n: int) -> Array:
    omega = np.ones(n) if weights is None else np.asarray(weights, float).reshape(-1)
    if len(omega) not in (1, n) or not np.all(np.isfinite(omega) & (omega >= 0)) or not omega.any():
        raise InputError(f"weights must be {n} finite numbers, none negative and not all zero.")
    return np.broadcast_to(omega, n)


def _per_column(penalty: ArrayLike, X: Array) -> Array:
    penalty = np.asarray(penalty, float)
    if penalty.shape not in ((), X.shape[1:]) or not np.all(np.isfinite(penalty) & (penalty >= 0)):
        raise InputError(
            f"penalty must be one number ≥ 0, or one for each of {X.shape[1]} columns."
        )
    return np.broadcast_to(penalty, X.shape[1])


def _qr(stack: Array) -> tuple[Array, Array]:
    Q, R = np.linalg.qr(stack)
    if np.any(np.abs(np.diag(R)) <= 1e-14 * np.linalg.norm(stack, axis=0)):
        raise InputError("The unpenalised columns are linearly dependent: drop or penalise some.")
    return Q, R
