"""The whitened ridge problem in NumPy: minimise ‖b − Aw‖² + ‖w‖².

It is also the Gaussian posterior for w ~ Normal(0, I) and b ~ Normal(Aw, I).
"""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .._util.threads import cores_for
from .._util.types import Array
from .qr import triangle, triangle_of_both

_MANY_COLUMNS = 500


def solve(A: Array, b: Array) -> Array:
    """Return the minimiser, with the accuracy of a QR factorisation."""
    n, p = A.shape
    if not A.size:
        return np.zeros(p)
    if n >= p:
        if n == p > _MANY_COLUMNS and not np.tril(A, -1).any():
            R = triangle_of_both(np.block([[A, b[:, None]], [np.zeros(p + 1)]]), np.eye(p + 1))
        else:
            R = triangle(np.block([[A, b[:, None]], [np.eye(p), np.zeros((p, 1))]]))
        return linalg.solve_triangular(R[:p, :p], R[:p, p], check_finite=False)
    kernel = A @ A.T + np.eye(n)
    root, failed = lapack.dpotrf(kernel)
    if not failed and lapack.dpocon(root, np.abs(kernel).sum(axis=0).max())[0] > 1e-4:
        return lapack.dpotrs(root, b)[0] @ A
    # The least-norm solution of [A, I]·(w, r) = b. Sorting keeps large columns from swamping small.
    stack = np.vstack([A.T, np.eye(n)])
    order = np.argsort(-np.abs(stack).max(axis=1), kind="stable")
    Q, R, pivots = linalg.qr(stack[order], mode="economic", pivoting=True, check_finite=False)
    return (Q @ linalg.solve_triangular(R, b[pivots], trans="T"))[np.argsort(order)[:p]]


def moments(A: Array, b: Array) -> tuple[Array, Array]:
    """Return the posterior mean and variance of each w_j. A leverage is one minus a variance."""
    n, p = A.shape
    if not A.size:
        return np.zeros(p), np.ones(p)
    short = A if n >= p else A.T
    identity = np.eye(min(n, p))
    root, failed = lapack.dpotrf(short.T @ short + identity)
    if failed or np.min(np.diag(root) / np.abs(root).max(axis=0)) < 1e-4:
        root = triangle(np.vstack([short, identity]))
    inverse = lapack.dtrtri(root)[0]
    if n >= p:
        return inverse @ ((A @ inverse).T @ b), np.einsum("ij,ij->i", inverse, inverse)
    gain = inverse.T @ A
    return (b @ inverse) @ gain, np.maximum(1 - np.einsum("ij,ij->j", gain, gain), 1e-15)


def svd(A: Array) -> tuple[Array, Array, Array]:
    """Return the thin SVD.

    Small singular values are accurate even if columns differ vastly in size.
    """
    n, p = A.shape
    if not A.size:
        return np.empty((n, 0)), np.empty(0), np.empty((0, p))
    with cores_for(A.shape):
        if not _graded(A):
            return np.linalg.svd(A, full_matrices=False)
        # One-sided Jacobi, with row and column pivoting and no cut-off for small values.
        tall = A if n >= p else A.T
        singular, left, right, work, _, _ = lapack.dgejsv(tall, joba=2, jobr=0, jobp=0)
    singular = singular * (work[0] / work[1])
    return (left, singular, right.T) if n >= p else (right, singular, left.T)


def rotated_svd(A: Array, b: Array) -> tuple[Array, Array, Array]:
    """Return `svd` with Uᵀb in place of U, which takes half the time for a large square A.

    The eigenvectors V of AᵀA are quick to find. They make the columns of AV orthogonal, except for
    those a thousand times shorter than the longest. So the triangular factor of AV is diagonal, to
    1e-13 of A, apart from its last block, which is decomposed in the same way.
    """
    n, p = A.shape
    if n != p or p <= _MANY_COLUMNS or _graded(A) or not A.any():
        left, singular, basis = svd(A)
        return left.T @ b, singular, basis
    with cores_for(A.shape):
        unit = A / np.abs(A).max()
        squares, vectors = linalg.eigh((unit.T @ unit).T, overwrite_a=True, driver="evd")
        basis = np.ascontiguousarray(vectors.T[::-1])
        del unit, vectors
        R = triangle(np.vstack([basis @ A.T, b.T]).T)
    k = int(np.sum(squares > 1e-6 * squares[-1]))
    rotated, singular = R[:, p:].copy(), np.abs(np.diag(R))
    rotated[:k] *= np.sign(np.diag(R))[:k, None]
    rotated[k:], singular[k:], turn = rotated_svd(R[k:, k:p], rotated[k:])
    basis[k:] = turn @ basis[k:]
    return rotated.reshape(b.shape), singular, basis


def _graded(A: Array) -> bool:
    sizes = np.abs(A).max(axis=0)
    return sizes.max() >= 1e5 * np.min(sizes, where=sizes > 0, initial=np.inf)
