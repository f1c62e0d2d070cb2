"""The single entry point for data: arrays, tables, formulas, Dask collections or a `Compressed`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .._util.audience import flag
from .._util.errors import InputError
from .design import Design, design, no_rows
from .formula.parser import group_terms, has_survival
from .ranges import ranges_of
from .row_columns import row_arguments
from .statistics.compressed import Compressed
from .tables.lazy import is_lazy
from .tables.row_values import observation_columns


def compress(
    X: Any,
    y: Any = None,
    *,
    row_sigma: Any = None,
    weights: Any = None,
    counts: Any = None,
    offset: Any = None,
    censored: Any = None,
    x_sigma: Any = None,
    missing: str = "raise",
) -> Compressed:
    """Reduce a data set to O(p²) sufficient statistics, which give the same fit as its rows.

    Results of separate chunks merge with `+`. Dask arrays and data frames are compressed where
    their partitions live, and merged in a tree.

    Args:
        X: The predictors as an array or a table, or else a formula such as "y ~ a + b".
        y: The response or its column's name, or the table if `X` is a formula.
        row_sigma: Each row's known noise sd σ_i, as an array or a column's name.
        weights: Each row's relative precision, if σ itself is unknown.
        counts: How many times each row was observed (frequency weights).
        offset: A known part of the linear predictor, with a coefficient of 1.
        censored: This is always refused, since a censored likelihood needs every row.
        x_sigma: This is always refused, for the same reason.
        missing: Whether a missing value is an error ("raise"), or its row is left out ("drop").

    Returns:
        A `Compressed`, which `fit`, `map` and `path` take in place of the data.
    """
    options = row_arguments(locals()) | {"missing": missing}
    check_not_imputing(missing)
    for name in ["Surv"] if has_survival(X) else observation_columns(options):
        raise InputError(
            f"{name} needs every row, and a Compressed keeps none. Fit the table itself."
        )
    if isinstance(X, str) and group_terms(X):
        raise InputError(
            "Random effects need each row's level, which a Compressed lacks. Fit the table itself."
        )
    if is_lazy(X) or is_lazy(y):
        from .statistics.distributed import compress_collection

        return compress_collection(X, y, options)
    data, rows = read(X, y, lambda columns: None, **options)
    return data if rows is None else replace(data, _ranges=ranges_of(rows))


def check_not_imputing(missing: str) -> None:
    if isinstance(missing, str) and missing == "impute":
        raise InputError(
            "Imputation needs the medians of all rows, which chunks and a Compressed lack. Fit the "
            f"table whole{flag('--no-stream')}, fill in the missing values first, or "
            "drop incomplete rows."
        )


def read(
    X: Any, y: Any, check_width: Callable[[int], None], **options: Any
) -> tuple[Compressed, Design | None]:
    """Return the data's statistics, and its rows if it has any.

    `check_width` may refuse it first.
    """
    if isinstance(X, Compressed):
        if options.get("row_cov") is not None:
            raise InputError("row_cov needs the rows, and a Compressed keeps none. Fit the table.")
        if y is not None or row_arguments(options):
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
