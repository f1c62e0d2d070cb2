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
    """V = axesᵀ·diag(variances)·axes. A block is a set of rows that covariances connect.

    Both matrices are SciPy's CSR arrays. Axis i mixes only the rows of the block of row i.
    """

    matrix: Any
    axes: Any
    variances: Array
    block: Array  # of each row

    @classmethod
    def of(cls, matrix: Any, labels: pd.Index) -> Self:
        """`matrix` is symmetric. `labels` name its rows, should it not be positive definite."""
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
        """These rows of axes·A. `values` gives the rows of A at some positions."""
        return product(self.axes[which], values)


def product(matrix: Any, values: Callable[[Array], Array]) -> Array:
    """A sparse matrix times one of which `values` gives the rows, and only those that it needs."""
    needed = np.unique(matrix.indices)
    matrix = matrix[:, needed]
    return (matrix.toarray() if 10 * matrix.nnz > np.prod(matrix.shape) else matrix) @ values(
        needed
    )


def read_covariance(given: Any, labels: pd.Index, labelled: bool, keep: Array) -> Covariance:
    """Of the rows to `keep`, from `row_cov`, which has a row and a column for each label."""
    from scipy.sparse import csr_array, diags_array, issparse

    n = len(labels)
    try:
        matrix = given if issparse(given) else np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(())
    if matrix.shape != (n, n) or matrix.dtype.kind == "c":
        raise InputError(
            f"row_cov must be a matrix of real numbers with a row and a column for each of the "
            f"{n:,} rows{f', but has the shape {matrix.shape}' * bool(matrix.shape)}. Join blocks "
            "with scipy.sparse.block_diag; for independent rows, give their sds as row_sigma."
        )
    if isinstance(given, pd.DataFrame):
        for theirs in (given.index, given.columns):
            mine = labels if labelled else given.index
            if not mine.equals(theirs) and (theirs is given.index or theirs.isin(mine).all()):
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
    gaps = (correlations - correlations.T).tocoo()
    refuse(
        gaps,
        np.abs(gaps.data) > 1e-6,
        "is not symmetric: for {where} it has {0:.8g} on one side of the diagonal and {1:.8g} on "
        "the other. Fill in both triangles alike.",
    )
    refuse(
        correlations,
        np.abs(correlations.data) > 1 + 1e-9,
        "is not positive definite: the covariance of {where}, {0:g}, means a correlation beyond "
        "±1. Check that the diagonal holds variances, and the rest covariances.",
    )
    return Covariance.of(csr_array((matrix + matrix.T) / 2), labels)


def _check_block(size: int) -> None:
    if size > LARGEST_BLOCK:
        raise InputError(
            f"row_cov connects {size:,} rows in one block, and the limit is {LARGEST_BLOCK:,}. Set "
            "the covariances between blocks of rows to zero, or model them with group terms."
        )


def _check_definite(variances: Array, members: Array, labels: pd.Index) -> None:
    """For blocks of one size, each with its eigenvalues in order."""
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
