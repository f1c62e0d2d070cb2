"""What is checked row by row: σ_i, weights and counts, and missing or infinite values."""

from typing import Any

import numpy as np
import pandas as pd

from .._util.errors import InputError
from .._util.threads import slices
from .._util.types import Array
from .tables import (
    all_numeric,
    check_aligned,
    floats,
    is_numeric,
    numeric_column,
    row_name,
    select,
    vector,
)

LARGEST = 1e50
"""Numbers stay within 1/LARGEST and LARGEST, so that products of their squares fit a float."""


def row_values(
    arguments: dict[str, Any], table: Any, frame: pd.DataFrame, *, zero_sigma: bool = False
) -> dict[str, Array]:
    """`row_sigma`, `weights` and `counts` as checked vectors, from numbers or columns' names."""
    if "row_sigma" in arguments and "weights" in arguments:
        raise InputError(
            "Give row_sigma (known standard deviations) or weights (relative precisions), not both."
        )
    values = {}
    for name, given in arguments.items():
        if isinstance(given, str):
            called = f"{name} (column {given!r})"
            column = numeric_column(select(frame, (given,))[given], called)
        else:
            check_aligned(table, given, called := name)
            column = vector(given, name, frame.index)
        zero_allowed = zero_sigma or name != "row_sigma"
        wrong = ((column < 1 / LARGEST) | (column > LARGEST)) & ~((column == 0) & zero_allowed)
        if wrong.any():
            at = int(wrong.argmax())
            raise InputError(
                f"{called} is {column[at]:g} in {row_name(frame.index, at)}, but must be "
                f"{'zero or ' if zero_allowed else ''}positive (from {1 / LARGEST:g} to "
                f"{LARGEST:g}). Correct or remove that row."
            )
        values[name] = column
    return values


def incomplete(
    frame: pd.DataFrame,
    values: dict[str, Array],
    missing: str,
    among: Array | bool = True,
    clean: bool = False,
) -> tuple[Array, list[str]]:
    """Which rows lack a value, and in which columns; an error unless `missing="drop"`.

    An infinite value is always an error: it is a fault in the data, not a gap. A frame known to be
    `clean` is not searched.
    """
    suspects = [(name, column) for name, column in values.items() if not _finite(column)]
    if not (clean or _plainly_finite(frame)):
        suspects += [(name, frame[name]) for name in frame.columns]
    rows, columns = np.zeros(len(frame), dtype=bool), []
    for name, column in suspects:
        called = f"Column {name!r}" if isinstance(column, pd.Series) else name
        if isinstance(column, pd.Series) and not is_numeric(column):
            lacking = _blank(column) & among
        else:
            numbers = floats(column)
            if (infinite := np.isinf(numbers) & among).any():
                row = row_name(frame.index, int(infinite.argmax()))
                raise InputError(f"{called} is infinite in {row}. Correct or remove that row.")
            lacking = np.isnan(numbers) & among
        if lacking.any():
            if missing != "drop":
                more = f" and {lacking.sum() - 1:,} more" if lacking.sum() > 1 else ""
                raise InputError(
                    f"{called} has a missing value in "
                    f"{row_name(frame.index, int(lacking.argmax()))}{more}. Fill in the gaps, or "
                    "leave out incomplete rows with missing='drop' (--drop-missing on the command "
                    "line)."
                )
            rows |= lacking
            columns.append(name)
    return rows, columns


def is_clean_matrix(data: Any) -> bool:
    return type(data) is np.ndarray and data.ndim == 2 and data.dtype == float and _finite(data)


def _finite(values: Array) -> bool:
    with np.errstate(all="ignore"):  # a sum is finite only if every term is
        return bool(np.isfinite((values @ np.ones(values.shape[-1])).sum()))


def _plainly_finite(frame: pd.DataFrame) -> bool:
    """One quick pass that spares clean numeric data the search by column."""
    if not all_numeric(frame):
        return False
    blocks = slices(len(frame), 2**22 // max(1, frame.shape[1]))
    return all(_finite(floats(frame.iloc[rows] if blocks[1:] else frame)) for rows in blocks)


def _blank(column: pd.Series) -> Array:
    try:
        blanks = [v for v in column.unique() if isinstance(v, str) and not v.strip()]
    except TypeError:  # unhashable values, refused later by name
        blanks = []
    lacking = column.isna()
    return (lacking | column.isin(blanks) if blanks else lacking).to_numpy()
