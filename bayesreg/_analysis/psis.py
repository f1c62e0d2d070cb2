"""Pareto-smoothed importance weights (Vehtari et al. 2024), for many rows at once.

They are tested against ArviZ, which takes one row at a time.
"""

import numpy as np

from .._util.types import Array


def smoothed(log_ratios: Array) -> tuple[Array, Array]:
    """Weights that sum to one along each row, and each row's Pareto k: inf where the fit fails."""
    rows, draws = log_ratios.shape
    count = int(np.ceil(min(draws / 5, 3 * draws**0.5)))
    weights = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True))
    at = np.argpartition(weights, -count - 1, axis=1)[:, -count - 1 :]
    at = np.take_along_axis(at, np.take_along_axis(weights, at, 1).argsort(axis=1), 1)
    tail = np.take_along_axis(weights, at, 1)
    with np.errstate(all="ignore"):
        k, scale = _pareto_fit(tail[:, 1:] - tail[:, :1])
        growth = -np.log1p(-(np.arange(count) + 0.5) / count)
        expected = tail[:, :1] + scale[:, None] * np.expm1(k[:, None] * growth) / k[:, None]
    fitted = np.isfinite(expected).all(axis=1) & (scale > 0)
    smooth = np.where(fitted[:, None], np.minimum(expected, 1.0), tail[:, 1:])
    weights[np.arange(rows)[:, None], at[:, 1:]] = smooth
    even = tail[:, 0] > 1 - 1e-9  # a row that no draw affects has no tail to fit
    weights /= weights.sum(axis=1, keepdims=True)
    return weights, np.where(even, 0.0, np.where(fitted, k, np.inf))


def _pareto_fit(excess: Array) -> tuple[Array, Array]:
    """Zhang and Stephens' (2009) shape and scale, from sorted rows; the shape is pulled to ½."""
    n = excess.shape[1]
    points = 30 + int(n**0.5)
    steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    grid = 1 / excess[:, -1:] + steps / (3 * excess[:, int(n / 4 + 0.5) - 1, None])
    shapes = np.stack([np.log1p(-b[:, None] * excess).mean(axis=1) for b in grid.T], axis=1)
    fit = n * (np.log(-grid / shapes) - shapes - 1)
    share = np.exp(fit - fit.max(axis=1, keepdims=True))
    b = np.sum(grid * share, axis=1) / share.sum(axis=1)
    k = np.log1p(-b[:, None] * excess).mean(axis=1)
    return (n * k + 5) / (n + 10), -k / b
