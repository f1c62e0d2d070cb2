"""The one door for data: arrays, tables, formulas, Dask collections or a `Compressed`."""

from typing import Any

from .._errors import InputError
from .compressed import Compressed
from .design import Design, design


def compress(
    X: Any,
    y: Any = None,
    *,
    row_sigma: Any = None,
    weights: Any = None,
    counts: Any = None,
    missing: str = "raise",
) -> Compressed:
    """Reduce `(X, y)` or `(formula, table)` to O(p²) numbers that give the same fit.

    Results of separate chunks merge with `+`. Dask arrays and data frames are compressed where
    their partitions live, and merged in a tree.
    """
    options = {"row_sigma": row_sigma, "weights": weights, "counts": counts, "missing": missing}
    if any(hasattr(part, "__dask_graph__") and hasattr(part, "npartitions") for part in (X, y)):
        from .distributed import compress_collection

        return compress_collection(X, y, options)
    return read(X, y, **options)[0]


def read(X: Any, y: Any, **options: Any) -> tuple[Compressed, Design | None]:
    """The data's statistics, and its rows if it has any."""
    if isinstance(X, Compressed):
        extra = [name for name in ("row_sigma", "weights", "counts") if options[name] is not None]
        if y is not None or extra:
            raise InputError("A Compressed holds y and the weights already: give those to compress.")
        return X, None
    rows = design(X, y, **options)
    if rows is None:
        raise no_rows()
    return Compressed._of(rows), rows


def no_rows() -> InputError:
    return InputError("There are no rows to fit: the data is empty, or every row was left out.")
