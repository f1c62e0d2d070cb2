"""The factor of `qr.factorize` for a sparse X, at a cost that depends on its nonzeros.

Cross-products are cheap here, but lose half the digits of nearly collinear columns. They are
therefore used only for a basis of sparse columns that are far from dependent. The rest (y, dense
columns and redundant ones) are regressed on that basis, and their residuals go through a QR
factorisation. These are Björck's corrected seminormal equations.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, lapack

from .._util.threads import slices
from .._util.types import Array
from .qr import triangle
from .sparse import FILLED, SparseMatrix

_LEAST_NEW = 1e-3  # A basis column has at least this share of its sum of squares to itself.


def factorize_sparse(X: SparseMatrix, y: Array, weights: Array | None, origin: Array) -> Array:
    """Return F with FᵀF = AᵀΩA for A = [1, X − origin, y − origin], as `factorize` does."""
    n, p = X.shape
    weights = np.ones(n) if weights is None else weights
    entries = np.bincount(X.csr.indices, minlength=p)
    thin = np.flatnonzero((entries > 0) & (entries <= FILLED * n))
    chosen, R = _basis(X[:, thin].csr if len(thin) < p else X.csr, weights)
    basis = thin[chosen]
    rest = np.setdiff1d(np.flatnonzero(entries), basis)

    def residuals(coef: Array) -> Iterator[tuple[Any, Array, Array]]:
        for rows in slices(n, max(2**18 // coef.shape[1], 2 * coef.shape[1])):
            block = X.csr[rows]
            known = block[:, basis]
            values = np.column_stack([block[:, rest].toarray(), y[rows]]) - origin[[*rest, p]]
            yield known, weights[rows, None], values - coef[0] - known @ coef[1:]

    coef = np.zeros((len(R), len(rest) + 1))
    for _ in range(2):  # the second round corrects the rounding of the first
        products = np.zeros_like(coef)
        for known, weight, residual in residuals(coef):
            products[0] += np.sum(weight * residual, axis=0)
            products[1:] += known.T @ (weight * residual)
        coef += cho_solve((R, False), products, check_finite=False)
    left = np.empty((0, coef.shape[1]))
    for _, weight, residual in residuals(coef):
        left = triangle(np.vstack([left, np.sqrt(weight) * residual]))

    factor = np.zeros((len(R) + len(left), p + 2), order="F")
    factor[: len(R), [0, *(basis + 1)]] = R
    factor[0, basis + 1] -= R[0, 0] * origin[basis]
    factor[:, [*(rest + 1), p + 1]] = np.vstack([R @ coef, left])
    return triangle(factor)


def _basis(csr: Any, weights: Array) -> tuple[Array, Array]:
    """Choose well-conditioned columns, and return them with the factor of √Ω·[1, those]."""
    root = np.sqrt(weights.sum())
    sums = weights @ csr / root
    gram = (csr.T @ csr.multiply(weights[:, None]).tocsr()).toarray()
    norms = np.sqrt(np.diag(gram))
    norms = np.where((norms > 1e-100) & (norms < 1e100), norms, np.inf)
    gram -= np.outer(sums, sums)
    gram /= np.outer(norms, norms)
    gram[np.isnan(gram)] = 0.0  # A column that overflows is refused later, by name.
    rank, order = 0, np.empty(0, dtype=int)
    if np.diag(gram).max(initial=0) > _LEAST_NEW:  # LAPACK does not test its first pivot.
        gram, order, rank, _ = lapack.dpstrf(gram, tol=_LEAST_NEW, overwrite_a=True)
    chosen = order[:rank] - 1
    R = np.zeros((rank + 1, rank + 1))
    R[0], R[1:, 1:] = [root, *sums[chosen]], np.triu(gram[:rank, :rank]) * norms[chosen]
    return chosen, R


def plain_moments(X: SparseMatrix, counts: Array, origin: Array) -> tuple[Array, Array]:
    """Return each column's mean, measured from the origin, and its Σk_i(x_i − mean)²."""
    csr, (n, p) = X.csr, X.shape
    k, shifted = np.repeat(counts, np.diff(csr.indptr)), csr.data - origin[csr.indices]

    def by_column(values: Array | None) -> Array:
        return np.bincount(csr.indices, values, p)

    zeros = np.where(by_column(None) < n, np.maximum(counts.sum() - by_column(k), 0), 0.0)
    mean = (by_column(k * shifted) - zeros * origin) / counts.sum()
    shifted -= mean[csr.indices]
    return mean, by_column(k * shifted**2) + zeros * (origin + mean) ** 2
