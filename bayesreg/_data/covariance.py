"""A known covariance of the rows' errors, and the rotation that makes those independent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._util.errors import InputError, listed
from .._util.threads import cores_for
from .._util.types import Array
from .tables.frames import row_name
from .tables.row_values import LARGEST, check_labels

LARGEST_BLOCK = 5_000


@dataclass(frozen=True, eq=False)
class Covariance:
    """The eigendecomposition V = axesᵀ·diag(variances)·axes, computed block by block.

    A block is a set of rows that covariances connect, and axis i mixes only the rows in the block
    of row i. Both matrices are SciPy CSR arrays.
    """

    matrix: Any
    axes: Any
    variances: Array
    block: Array  # the block that each row belongs to

    @classmethod
    def of(cls, matrix: Any, labels: pd.Index) -> Self:
        """Decompose a symmetric matrix. `labels` name its rows in an error."""
        from scipy.sparse import csgraph, csr_array

        block = csgraph.connected_components(matrix, directed=False)[1]
        sizes, order = np.bincount(block), np.argsort(block, kind="stable")
        _check_block(sizes.max())
        variances, cells = np.empty(len(block)), []
        for size in np.unique(sizes):
            members = order[sizes[block[order]] == size]
            entries, dense = matrix[members][:, members].tocoo(), np.zeros((len(members), size))
            dense[entries.row, entries.col % size] = entries.data
            members = members.reshape(-1, size)
            with cores_for((size, size)):
                variances[members], vectors = np.linalg.eigh(dense.reshape(-1, size, size))
            _check_definite(variances[members], members, labels)
            parts = np.broadcast_arrays(vectors, members[:, None, :], members[:, :, None])
            cells.append([part.ravel() for part in parts])
        values, rows, columns = map(np.concatenate, zip(*cells, strict=True))
        return cls(matrix, csr_array((values, (rows, columns)), matrix.shape), variances, block)

    def take(self, rows: Array | slice, labels: pd.Index) -> Self:
        return self.of(self.matrix[rows][:, rows], labels)

    def rotated(self, which: Array | slice, values: Callable[[Array], Array]) -> Array:
        """Return these rows of axes·A, where `values` gives the rows of A at some positions."""
        return product(self.axes[which], values)


def product(matrix: Any, values: Callable[[Array], Array]) -> Array:
    """Multiply a sparse matrix by another, of which `values` supplies the needed rows."""
    needed = np.unique(matrix.indices)
    matrix = matrix[:, needed]
    dense = 10 * matrix.nnz > np.prod(matrix.shape)
    return (matrix.toarray() if dense else matrix) @ values(needed)


def read_covariance(row_cov: Any, labels: pd.Index, labelled: bool, keep: Array) -> Covariance:
    """Check the user's `row_cov`, which has a row for each label, and take the rows to `keep`."""
    from scipy.sparse import csr_array, diags_array, issparse

    n = len(labels)
    try:
        matrix = row_cov if issparse(row_cov) else np.asarray(row_cov, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(())
    if matrix.shape != (n, n) or matrix.dtype.kind == "c":
        found = f", but has the shape {matrix.shape}" if matrix.shape else ""
        raise InputError(
            f"row_cov must be a matrix of real numbers with a row and a column for each of the "
            f"{n:,} rows{found}. Join blocks with scipy.sparse.block_diag; for independent rows, "
            "give their sds as row_sigma."
        )
    if isinstance(row_cov, pd.DataFrame):
        for theirs in (row_cov.index, row_cov.columns):
            mine = labels if labelled else row_cov.index
            if not mine.equals(theirs) and (theirs is row_cov.index or theirs.isin(mine).all()):
                check_labels(mine, theirs, "row_cov")
    if not issparse(matrix) and n > LARGEST_BLOCK:
        _check_block(int(np.count_nonzero(matrix[keep.argmax()] * keep)))
    matrix, labels = csr_array(matrix, dtype=float)[keep][:, keep], labels[keep]
    matrix.sum_duplicates()
    matrix.eliminate_zeros()

    def refuse(entries: Any, wrong: Array, cause: str) -> None:
        if wrong.any():
            i, j = (int(at[wrong.argmax()]) for at in (entries.row, entries.col))
            where = " and ".join(dict.fromkeys(row_name(labels, k) for k in (i, j)))
            raise InputError(f"row_cov {cause.format(matrix[i, j], matrix[j, i], where=where)}")

    entries, diagonal = matrix.tocoo(), matrix.diagonal()
    refuse(entries, ~np.isfinite(entries.data), "is {0} for {where}. Fill in every entry.")
    if (wrong := (diagonal < LARGEST**-2) | (diagonal > LARGEST**2)).any():
        raise InputError(
            f"row_cov is not positive definite: the variance of {row_name(labels, wrong.argmax())} "
            f"is {diagonal[wrong][0]:g}, and must be from {LARGEST**-2:g} to {LARGEST**2:g}."
        )
    unit = diags_array(diagonal**-0.5)
    correlations = (unit @ matrix @ unit).tocoo()
    asymmetry = (correlations - correlations.T).tocoo()
    refuse(
        asymmetry,
        np.abs(asymmetry.data) > 1e-6,
        "is not symmetric: for {where} it has {0:.8g} on one side of the diagonal and {1:.8g} on "
        "the other. Give both triangles the same values.",
    )
    refuse(
        correlations,
        np.abs(correlations.data) > 1 + 1e-9,
        "is not positive definite: the covariance of {where}, {0:g}, means a correlation beyond "
        "±1. Check that the diagonal holds variances, and that the other entries are covariances.",
    )
    return Covariance.of(csr_array((matrix + matrix.T) / 2), labels)


def _check_block(size: int) -> None:
    if size > LARGEST_BLOCK:
        raise InputError(
            f"row_cov connects {size:,} rows in one block, and the limit is {LARGEST_BLOCK:,}. Set "
            "the covariances between blocks of rows to zero, or model them with random effects."
        )


def _check_definite(variances: Array, members: Array, labels: pd.Index) -> None:
    """Refuse blocks of one size unless they are positive definite. Eigenvalues come in order."""
    share = variances[:, 0] / variances[:, -1]
    if share.min() > 1e-13:
        return
    rows = listed(labels[members[share.argmin()]].tolist(), 5)
    cause = (
        "some combination of them has no variance, as when a row is repeated, or is the sum of "
        "others. Leave one out"
        if share.min() > -1e-13
        else f"their covariances contradict each other (an eigenvalue is "
        f"{variances[share.argmin(), 0]:.3g}). Check their signs, their order and any rounding"
    )
    raise InputError(f"row_cov is not positive definite in the block of rows {rows}: {cause}.")
