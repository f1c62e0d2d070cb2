"""A large matrix that is mostly zeros, which the rest of the package can treat as an array."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._util.errors import InputError
from .._util.threads import slices
from .._util.types import Array

SMALL = 2**22
"""A matrix of up to this many cells is always dense."""

FILLED = 0.1
"""With more than this share of nonzeros, dense arithmetic is the quicker."""

_MOST_DENSE = 500_000_000


class SparseMatrix(NDArrayOperatorsMixin):
    """A read-only CSR matrix.

    Indexing and `@` keep it sparse, and other operations make it dense.
    """

    ndim = 2

    def __init__(self, csr: Any) -> None:
        self.csr, self.shape = csr, csr.shape
        self.size = int(self.shape[0]) * int(self.shape[1])

    @classmethod
    def of(cls, values: Array, columns: Array, starts: Array, width: int) -> "SparseMatrix":
        """Build it from its entries in row order, and the position at which each row starts."""
        from scipy.sparse import csr_array

        return cls(csr_array((values, columns, starts), shape=(len(starts) - 1, width)))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """Select rows and columns. A single row or column is returned as a dense vector."""
        keys = key if isinstance(key, tuple) else (key, slice(None))
        single = [isinstance(part, int | np.integer) for part in keys]
        rows, columns = ([part] if one else part for part, one in zip(keys, single, strict=True))
        csr = self.csr if _is_all(rows) else self.csr[rows]
        csr = csr if _is_all(columns) else csr[:, columns]
        if any(single):
            return csr.toarray()[tuple(0 if one else slice(None) for one in single)]
        return SparseMatrix(csr)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.size > _MOST_DENSE:
            raise InputError(
                f"This needs the {len(self):,} × {self.shape[1]:,} design as a dense matrix of "
                f"{self.size * 8e-9:,.0f} GB, which exceeds the limit of {_MOST_DENSE:,} values. "
                "Use fewer rows, or see what keeps it sparse (docs/large-data.md, 'Sparse data')."
            )
        return self.csr.toarray().astype(dtype or float, copy=False)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        if function is np.matmul and not options:
            left, right = operands
            return self.csr @ np.asarray(right) if left is self else np.asarray(left) @ self.csr
        operands = tuple(np.asarray(part) if is_sparse(part) else part for part in operands)
        return getattr(function, method)(*operands, **options)

    def sum(self, axis: int) -> Array:
        return self.csr.sum(axis=axis)

    def worst(self) -> Array:
        """Return the largest absolute value in each row, which is NaN if the row has a NaN."""
        sizes, starts = np.zeros(len(self)), self.csr.indptr
        filled = np.flatnonzero(np.diff(starts))
        sizes[filled] = np.maximum.reduceat(np.abs(self.csr.data), starts[filled])
        return sizes


def _is_all(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


def is_sparse(X: Any) -> bool:
    return isinstance(X, SparseMatrix)


def is_scipy_sparse(data: Any) -> bool:
    """Return whether `data` is a SciPy sparse matrix, without importing SciPy."""
    return any(kind.__module__.startswith("scipy.sparse") for kind in type(data).__mro__)


def from_scipy(data: Any, copy: bool = True) -> Any:
    """Convert a SciPy sparse matrix, which becomes dense if it is small.

    Return other data as is.
    """
    if not is_scipy_sparse(data):
        return data
    if data.dtype.kind not in "biuf":
        raise InputError(f"A sparse matrix must hold real numbers, not {data.dtype}.")
    if data.ndim != 2 or int(data.shape[0]) * int(data.shape[1]) <= SMALL:
        return data.toarray().astype(float, copy=False)
    from scipy.sparse import csr_array

    csr = csr_array(data, dtype=float)
    if copy or not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return SparseMatrix(csr)


def packed(X: Any) -> dict[str, Array]:
    """Return the arrays that store X in a file."""
    if not is_sparse(X):
        return {"X": X}
    shape, csr = np.array(X.shape), X.csr
    return {
        "X_values": csr.data,
        "X_columns": csr.indices,
        "X_starts": csr.indptr,
        "X_shape": shape,
    }


def unpacked(saved: Mapping[str, Array]) -> Any:
    if "X" in saved:
        return saved["X"]
    width = int(saved["X_shape"][1])
    X = SparseMatrix.of(saved["X_values"], saved["X_columns"], saved["X_starts"], width)
    X.csr.check_format()  # SciPy does not check an index when it uses it
    return X


def pieces(values: Any) -> Iterator[bytes]:
    """Yield the bytes of a vector or a matrix, for a hash."""
    for part in packed(values).values():
        for block in slices(len(part), 4096):
            yield part[block].astype("<f8").tobytes()
