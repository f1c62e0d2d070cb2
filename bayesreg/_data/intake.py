"""The one door for data: arrays, tables, formulas, Dask collections or a `Compressed`."""

from collections.abc import Callable
from typing import Any

from .._util.errors import InputError
from .design import Design, design, no_rows
from .formula.parser import group_terms
from .statistics.compressed import Compressed
from .tables.lazy import is_lazy


def compress(
    X: Any,
    y: Any = None,
    *,
    row_sigma: Any = None,
    weights: Any = None,
    counts: Any = None,
    offset: Any = None,
    missing: str = "raise",
) -> Compressed:
    """Reduce `(X, y)` or `(formula, table)` to O(p²) numbers that give the same fit.

    Results of separate chunks merge with `+`. Dask arrays and data frames are compressed where
    their partitions live, and merged in a tree.
    """
    options = {"row_sigma": row_sigma, "weights": weights, "counts": counts, "offset": offset}
    options["missing"] = missing
    check_not_imputing(missing)
    if isinstance(X, str) and group_terms(X):
        raise InputError(
            "Group terms need each row's level, which a Compressed lacks. Fit the table itself."
        )
    if is_lazy(X) or is_lazy(y):
        from .statistics.distributed import compress_collection

        return compress_collection(X, y, options)
    return read(X, y, lambda columns: None, **options)[0]


def check_not_imputing(missing: str) -> None:
    if isinstance(missing, str) and missing == "impute":
        raise InputError(
            "Imputation needs the medians of all rows, which chunks and a Compressed lack. Fit the "
            "table whole (--no-stream on the command line), fill in the gaps first, or drop "
            "incomplete rows."
        )


def read(
    X: Any, y: Any, check_width: Callable[[int], None], **options: Any
) -> tuple[Compressed, Design | None]:
    """The data's statistics, and its rows if it has any. `check_width` may refuse it first."""
    if isinstance(X, Compressed):
        by_row = [y, *map(options.get, ("row_sigma", "weights", "counts", "offset", "trials"))]
        if options.get("row_cov") is not None:
            raise InputError("row_cov needs the rows, and a Compressed keeps none. Fit the table.")
        if any(value is not None for value in by_row):
            raise InputError(
                "A Compressed holds y, the weights and any offset already: give those to compress."
            )
        check_not_imputing(options["missing"])
        check_width(len(X.names))
        return X, None
    rows = design(X, y, check_width=check_width, **options)
    if not isinstance(rows, Design):
        raise no_rows()
    return Compressed._of(rows), rows
