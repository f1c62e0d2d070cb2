"""A QR factorisation in one pass, which reduces √Ω·[1, X, y] to a small triangular factor."""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from .._util.threads import cores_for, parallel_map, slices
from .._util.types import Array

# Cross-products are ten times quicker than QR but square the condition number. They are used only
# where that number, y included, is at most this, which leaves twelve digits of any result.
_SAFE_CONDITION = 100.0


def factorize(X: Any, y: Array, weights: Array | None, origin: Array) -> Array:
    """Return F with FᵀF = AᵀΩA for A = [1, X − origin, y − origin].

    The first column of F is (√Σω, 0, …). X is read only by slices of its rows.
    """
    n, width = len(y), X.shape[1] + 2

    def block(rows: slice, order: str = "C") -> Array:
        part = np.empty((rows.stop - rows.start, width), order=order)  # type: ignore[call-overload]
        part[:, 0] = 1.0
        np.subtract(X[rows], origin[:-1], out=part[:, 1:-1])
        np.subtract(y[rows], origin[-1], out=part[:, -1])
        if weights is not None:
            part *= np.sqrt(weights[rows])[:, None]
        return part

    if n < width:
        return _split_off_mean(block(slice(0, n)))

    # The work is divided by the data's shape alone, so the result does not depend on the cores.
    blocks = slices(n, max(2**16 // width, 4 * width))
    shares = [blocks[part] for part in slices(len(blocks), max(8, -(-len(blocks) // 16)))]
    layout = "F" if isinstance(X, np.ndarray) and X.flags.f_contiguous else "C"

    def cross_products(share: list[slice]) -> Array:
        total = np.zeros((width, width))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in share:
                part = block(rows, layout)
                total += part.T @ part
        return total

    def householder(share: list[slice]) -> Array:
        R = triangle(block(share[0], "F"))
        for rows in share[1:]:
            R = triangle(np.vstack([R, triangle(block(rows, "F"))]))
        return R

    if n >= 2000 and n >= 10 * width:
        R = _safe_cholesky(np.sum(parallel_map(cross_products, shares), axis=0))
        if R is not None:
            return R
    parts = parallel_map(householder, shares, most=4)
    return triangle(np.vstack(parts)) if parts[1:] else parts[0]


def triangle(matrix: Array) -> Array:
    """Return the R of a QR factorisation. The argument may be overwritten."""
    size = min(matrix.shape)
    if size == 0:
        return matrix[:0]
    with cores_for(matrix.shape):
        reflected, _, _ = lapack.dgeqrt(_panel(size), matrix, overwrite_a=True)
    return np.triu(reflected[:size])


def triangle_of_both(upper: Array, lower: Array) -> Array:
    """Return the R of two stacked square triangles, in a fifth of the time of `triangle`."""
    with cores_for(upper.shape):
        return lapack.dtpqrt(len(lower), _panel(len(upper)), upper, lower, True, True)[0]


def _panel(size: int) -> int:
    """Return the number of columns that LAPACK reflects at a time."""
    return min(size, 32 if size < 1000 else 96)


def _split_off_mean(matrix: Array) -> Array:
    """Apply one Householder reflection, which is enough when there are fewer rows than columns."""
    normal = matrix[:, 0].copy()
    normal[0] += np.linalg.norm(normal)
    matrix = blas.dger(-2 / (normal @ normal), normal @ matrix, normal, a=matrix.T, overwrite_a=1).T
    matrix[1:, 0] = 0.0
    return matrix


def _safe_cholesky(gram: Array) -> Array | None:
    norms = np.sqrt(np.diag(gram))
    if not np.all((norms > 1e-100) & (norms < 1e100)):
        return None
    correlation = gram / np.outer(norms, norms)
    eigenvalues = np.linalg.eigvalsh(correlation)
    if eigenvalues[0] * _SAFE_CONDITION**2 < eigenvalues[-1]:
        return None
    return np.linalg.cholesky(correlation).T * norms
