"""Pareto-smoothed importance weights (Vehtari et al. 2024), for many rows at once.

They are tested against ArviZ, which takes one row at a time.
"""

import numpy as np

from ..._util.types import Array


def smoothed(log_ratios: Array) -> tuple[Array, Array]:
    """Return weights that sum to one along each row, and each row's Pareto k (inf on failure)."""
    weights = log_ratios - log_ratios.max(axis=1, keepdims=True)
    np.exp(weights, out=weights)
    cut = -_tail_length(weights) - 1
    at = np.argpartition(weights, cut, axis=1)[:, cut:]
    at = np.take_along_axis(at, np.take_along_axis(weights, at, 1).argsort(axis=1), 1)
    smooth, k = _smoothed_tail(np.take_along_axis(weights, at, 1))
    np.put_along_axis(weights, at[:, 1:], smooth, 1)
    weights *= 1 / weights.sum(axis=1, keepdims=True)
    return weights, k


def smoothed_means(log_density: Array) -> tuple[Array, Array, Array]:
    """Return the log mean density under `smoothed(-log_density)`, the same unweighted, and k.

    A raw weight times its density is constant, so the order of the draws need not be kept. The
    result is not finite if the densities span more than a float can hold.
    """
    least = log_density.min(axis=1)
    weights = least[:, None] - log_density
    np.exp(weights, out=weights)
    cut = -_tail_length(weights) - 1
    weights.view(np.int64).partition(cut, axis=1)  # positive floats rank as their bits do
    tail = np.sort(weights[:, cut:], axis=1)
    smooth, k = _smoothed_tail(tail)
    with np.errstate(all="ignore"):
        total = weights[:, : cut + 1].sum(axis=1) + smooth.sum(axis=1)
        products = weights.shape[1] + np.sum(smooth / tail[:, 1:] - 1, axis=1)
        plain = np.reciprocal(weights, out=weights).mean(axis=1)
        return least + np.log(products / total), least + np.log(plain), k


def tail_index(sizes: Array) -> Array:
    """Return the Pareto k of each row of positive draws.

    Moments of order 1/k and up are infinite.
    """
    tail = np.sort(sizes, axis=1)[:, -_tail_length(sizes) - 1 :]
    with np.errstate(all="ignore"):
        return _pareto_fit(tail[:, 1:] - tail[:, :1])[0]


def _tail_length(draws: Array) -> int:
    return int(np.ceil(min(draws.shape[1] / 5, 3 * draws.shape[1] ** 0.5)))


def _smoothed_tail(tail: Array) -> tuple[Array, Array]:
    """Smooth each row's largest weights, which run in order from the threshold up to 1."""
    count = tail.shape[1] - 1
    with np.errstate(all="ignore"):
        k, scale = _pareto_fit(tail[:, 1:] - tail[:, :1])
        growth = -np.log1p(-(np.arange(count) + 0.5) / count)
        expected = tail[:, :1] + scale[:, None] * np.expm1(k[:, None] * growth) / k[:, None]
    fitted = np.isfinite(expected).all(axis=1) & (scale > 0)
    smooth = np.where(fitted[:, None], np.minimum(expected, 1.0), tail[:, 1:])
    even = tail[:, 0] > 1 - 1e-9  # a row that no draw affects has no tail to fit
    return smooth, np.where(even, 0.0, np.where(fitted, k, np.inf))


def _pareto_fit(excess: Array) -> tuple[Array, Array]:
    """Estimate the Pareto shape and scale of sorted rows, after Zhang and Stephens (2009)."""
    n = excess.shape[1]
    points = 30 + int(n**0.5)
    steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    grid = 1 / excess[:, -1:] + steps / (3 * excess[:, int(n / 4 + 0.5) - 1, None])
    shapes = _sum_log1p(-grid, excess) / n
    fit = n * (np.log(-grid / shapes) - shapes - 1)
    share = np.exp(fit - fit.max(axis=1, keepdims=True))
    b = np.sum(grid * share, axis=1) / share.sum(axis=1)
    k = np.log1p(-b[:, None] * excess).mean(axis=1)
    return (n * k + 5) / (n + 10), -k / b


def _sum_log1p(slopes: Array, x: Array) -> Array:
    """Get Σ_j log(1 + b·x_j) for each slope b of each row, with one logarithm for eight terms."""
    rows, n = x.shape
    left = np.zeros((rows, n + -n % 8, 2))
    left[..., 0], left[:, :n, 1] = 1.0, x
    terms = left @ np.stack([np.ones_like(slopes), slopes], axis=1)
    products = terms.reshape(rows, 8, -1).prod(axis=1)
    return np.log(products).reshape(rows, -1, slopes.shape[1]).sum(axis=1)
