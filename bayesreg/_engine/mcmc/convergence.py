"""R̂, effective sample size and Monte Carlo error, as defined by Vehtari et al. (2021).

They are computed here for all parameters at once, and tested against ArviZ,
whose import alone takes longer than a fit.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from ..._util.threads import parallel_map, slices
from ..._util.types import Array

MIN_ESS = 400
MAX_R_HAT = 1.01
ROUGH_R_HAT = 1.1  # enough for predictions


class Mixing(NamedTuple):
    ess: Array  # bulk
    r_hat: Array


def mixing(draws: Array) -> Mixing:
    """Return the ESS and R̂ of draws of shape (chain, draw, parameter), or NaN for a constant."""

    def of(columns: slice) -> Array:
        halves = _split(draws[..., columns])
        ranks = _normal_scores(halves)
        folded = _normal_scores(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
        result = np.array([_ess(ranks), np.fmax(_r_hat(ranks), _r_hat(folded))])
        return np.where(np.ptp(halves, axis=(1, 2)) > 0, result, np.nan)

    if draws.shape[1] < 4 or not draws.shape[2]:
        return Mixing(*np.full((2, draws.shape[2]), np.nan))
    size = 2**17 // (draws.shape[0] * draws.shape[1])
    return Mixing(*np.concatenate(parallel_map(of, slices(draws.shape[2], size)), axis=1))


def standard_error(draws: Array) -> Array:
    """Return the Monte Carlo standard error of each parameter's mean."""

    def of(columns: slice) -> Array:
        halves = _split(draws[..., columns])
        sd = halves.std(axis=(1, 2), ddof=1)
        return np.where(sd > 0, sd / np.sqrt(_ess(halves)), 0.0)

    if draws.shape[1] < 4 or not draws.shape[2]:
        return np.full(draws.shape[2], np.nan)
    size = 2**17 // (draws.shape[0] * draws.shape[1])
    return np.concatenate(parallel_map(of, slices(draws.shape[2], size)))


def _split(draws: Array) -> Array:
    """Split each chain in two, and return an array of shape (parameter, half-chain, draw)."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    return np.ascontiguousarray(np.moveaxis(halves, -1, 0))


@lru_cache(maxsize=4)
def _scores(count: int) -> Array:
    """Return the normal score of each rank 1, 1½, 2, …"""
    return ndtri((np.arange(2 * count - 1) / 2 + 1 - 3 / 8) / (count + 1 / 4))


def _normal_scores(halves: Array) -> Array:
    """Rank-normalise the draws. Ties, which rejected proposals leave, share their mean rank."""
    flat = halves.reshape(len(halves), -1)
    scores, table = np.empty_like(flat), _scores(flat.shape[1])
    for row, out in zip(flat, scores, strict=True):
        order = row.argsort()
        ranked = row[order]
        edges = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1], [True]]))
        out[order] = np.repeat(table[edges[:-1] + edges[1:] - 1], edges[1:] - edges[:-1])
    return scores.reshape(halves.shape)


def _r_hat(halves: Array) -> Array:
    n = halves.shape[2]
    within = halves.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(all="ignore"):
        return np.sqrt((n - 1) / n + halves.mean(axis=2).var(axis=1, ddof=1) / within)


def _ess(halves: Array) -> Array:
    """Estimate the effective sample size by Geyer's initial monotone sequence."""
    _, chains, n = halves.shape
    means = halves.mean(axis=2, keepdims=True)
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(halves - means, length)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), length)[:, :n] / n
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    with np.errstate(all="ignore"):
        correlation = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / total
    correlation[:, 0] = 1.0
    even = correlation[:, 0 : n // 2 * 2 : 2]
    pairs = even + correlation[:, 1 : n // 2 * 2 : 2]
    alive = np.logical_and.accumulate(pairs > 0, axis=1)
    alive[:, -1] = False
    last = np.take_along_axis(even, alive.sum(axis=1, keepdims=True), axis=1)[:, 0]
    time = -1 + 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=alive)
    return chains * n / np.maximum(time + np.maximum(last, 0), 1 / np.log10(chains * n))
