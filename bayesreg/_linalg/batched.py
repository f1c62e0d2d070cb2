"""Batched linear algebra on small matrices, written out for either NumPy or JAX as `xp`.

The first two axes are those of a matrix, and any further axes are the batch. For a hundred thousand
2 × 2 matrices this is far quicker than LAPACK, and XLA can fuse it with the work around it.
"""

from typing import Any

import numpy as np

from .._util.types import Numeric


def product(A: Numeric, B: Numeric) -> Numeric:
    return sum(A[:, k, None] * B[None, k] for k in range(len(B)))


def applied(A: Numeric, b: Numeric) -> Numeric:
    """Return A·b for a vector b."""
    return sum(A[:, k] * b[k] for k in range(len(b)))


def transposed(A: Numeric) -> Numeric:
    return A.swapaxes(0, 1)


def cholesky(A: Numeric, xp: Any) -> Numeric:
    """Return the lower Cholesky factor. A direction without variance gets a tiny one."""
    columns = []
    for j in range(len(A)):
        below = (np.arange(len(A)) >= j).reshape(-1, *[1] * (A.ndim - 2))
        columns.append(column := A[:, j] * below / xp.sqrt(xp.maximum(A[j, j], 1e-30)))
        A = A - column[:, None] * column[None]
    return xp.stack(columns, 1)


def root_of_one_plus(T: Numeric, xp: Any) -> Numeric:
    """Return L with LLᵀ = I + TTᵀ. Givens rotations preserve I even where TTᵀ is far larger."""
    size = len(T)
    identity = np.eye(size).reshape(size, size, *[1] * (T.ndim - 2))
    columns = [identity[:, j] for j in range(size)]
    for k in range(T.shape[1]):
        rest = T[:, k]
        for j, column in enumerate(columns):
            length = xp.sqrt(column[j] ** 2 + rest[j] ** 2)
            cosine, sine = column[j] / length, rest[j] / length
            columns[j], rest = cosine * column + sine * rest, cosine * rest - sine * column
    return xp.stack(columns, 1)


def forward(L: Numeric, b: Numeric, xp: Any) -> Numeric:
    """Return L⁻¹b by forward substitution."""
    x: list[Numeric] = []
    for i in range(len(L)):
        x.append((b[i] - sum(L[i, k] * x[k] for k in range(i))) / L[i, i])
    return xp.stack(x) if x else b


def backward(L: Numeric, b: Numeric, xp: Any) -> Numeric:
    """Return L⁻ᵀb by back substitution."""
    return forward(transposed(L)[::-1, ::-1], b[::-1], xp)[::-1]


def log_det(L: Numeric, xp: Any) -> Numeric:
    return sum(xp.log(L[i, i]) for i in range(len(L)))
