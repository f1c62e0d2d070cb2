"""The checks of each row: its σ_i, weight, count and offset, and missing or infinite values."""

import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._linalg.sparse import is_sparse
from ..._util.audience import flag
from ..._util.errors import InputError, listed, warn
from ..._util.threads import slices
from ..._util.types import Array
from ..row_columns import ROW_COLUMNS
from .column_types import floats, is_numeric, kind, missing_in
from .frames import all_numeric, as_frame, labels_differ, number_columns, numeric_column, row_name

LARGEST = 1e50
"""Numbers stay within 1/LARGEST and LARGEST, so that products of their squares fit a float."""

MOST_COUNTED = 1e10
"""The greatest count, or number of trials. Beyond it their log density loses its last digits."""


_NOT_IMPUTED = " The fit imputes its predictors, but never a group's label, an offset or a weight."


def paired(values: Any, name: str, data: Any, labels: pd.Index) -> Array:
    """Get one float for each row of the data, from a number or anything of shape (n,) or (n, 1)."""
    if name in ROW_COLUMNS and ROW_COLUMNS[name].codes:
        _check_codes(name, as_frame([values] if np.ndim(values) == 0 else values).iloc[:, 0])
    if isinstance(values, numbers.Real):
        return np.full(len(labels), float(values))
    if isinstance(data, Mapping) and labels_differ(data) and not _has_labels(values):
        raise InputError(
            f"The dict has Series with different row labels, so {name} cannot be paired with "
            "them by position. Put it in the dict as a Series, and give its name."
        )
    if type(values) is np.ndarray and values.shape == (len(labels),) and values.dtype.kind in "iuf":
        return values.astype(float, copy=False)
    frame = as_frame(values)
    if frame.shape != (len(labels), 1):
        raise InputError(
            f"{name} has {len(frame):,} rows and {frame.shape[1]} column(s), but needs one value "
            f"for each of the {len(labels):,} rows of the data."
        )
    if _has_labels(data) and _has_labels(values) and not labels.equals(frame.index):
        check_labels(labels, frame.index, name)
    return numeric_column(frame.iloc[:, 0].set_axis(labels), name)


def _has_labels(data: Any) -> bool:
    parts = data.values() if isinstance(data, Mapping) else [data]
    return any(isinstance(part, pd.Series | pd.DataFrame) for part in parts)


def check_labels(mine: pd.Index, theirs: pd.Index, name: str) -> None:
    """Check the labels of rows that are paired by position. Lagged rows get only a warning."""
    mine, theirs = mine.to_flat_index(), theirs.to_flat_index()
    remedy = "Align it with .loc[table.index], or pass .to_numpy() to pair the rows by position."
    if theirs.isin(mine).all():
        raise InputError(f"{name} has the same row labels as the table, in another order. {remedy}")
    # A default RangeIndex gives no warning, unless the other index looks like it with rows removed.
    for fresh, other in ((mine, theirs), (theirs, mine)):
        thinned = other.dtype.kind in "iu" and other.is_monotonic_increasing
        if fresh.equals(pd.RangeIndex(len(fresh))) and not (thinned and other[0] < len(other)):
            return
    at = next((j for j, (a, b) in enumerate(zip(mine, theirs, strict=True)) if str(a) != str(b)), 0)
    warn(
        f"The rows of {name} are paired with the table's by position, but their labels differ: "
        f"{listed(theirs[at : at + 3])} against {listed(mine[at : at + 3])}. {remedy}"
    )


def row_values(
    arguments: dict[str, str | Array], frame: pd.DataFrame, *, zero_sigma: bool = False
) -> dict[str, Array]:
    """Read and check the arguments that give each row a number, from vectors or columns' names."""
    if "row_sigma" in arguments and "weights" in arguments:
        raise InputError(
            "Give row_sigma (known standard deviations) or weights (relative precisions), not both."
        )
    values = {}
    for name, argument in arguments.items():
        called = f"{name} (column {argument!r})" if isinstance(argument, str) else name
        values[name] = (
            numeric_column(frame[argument], called) if isinstance(argument, str) else argument
        )
        column, allowed = values[name], ROW_COLUMNS[name.partition("[")[0]].values
        if allowed == "code":
            _check_codes(
                name,
                frame[argument] if isinstance(argument, str) else pd.Series(column, frame.index),
            )
        if allowed in ("real", "code"):
            continue
        zero_allowed = zero_sigma or allowed != "positive"
        wrong = ((column < 1 / LARGEST) | (column > LARGEST)) & ~((column == 0) & zero_allowed)
        if wrong.any():
            at = int(wrong.argmax())
            raise InputError(
                f"{called} is {column[at]:g} in {row_name(frame.index, at)}, but must be "
                f"{'zero or ' if zero_allowed else ''}positive (from {1 / LARGEST:g} to "
                f"{LARGEST:g}). Correct or remove that row."
            )
        if allowed == "whole":
            check_whole(column, frame.index, called)
    return values


def precisions(values: dict[str, Array]) -> Array | None:
    """Return the weights ω_i, which are 1/σ_i² if the values include `row_sigma`."""
    with np.errstate(divide="ignore"):
        return values["row_sigma"] ** -2.0 if "row_sigma" in values else values.get("weights")


def observation_columns(values: dict[str, Any]) -> dict[str, Array]:
    """Return those of the values that only some observation models read."""
    return {
        name: values[name]
        for name, column in ROW_COLUMNS.items()
        if column.needs and name in values
    }


def _check_codes(name: str, column: pd.Series) -> None:
    """Refuse unknown codes, and truth values, which would silently stand for the codes 0 and 1."""
    codes = ROW_COLUMNS[name].codes
    meanings = "; ".join(f"{code} where {meaning}" for code, meaning in codes.items())
    if kind(column) == "truth":
        raise InputError(
            f"{name} holds truth values, which do not give the side of the limit. Give {meanings}."
        )
    values = numeric_column(column, name)
    if (wrong := ~(np.isin(values, list(codes)) | np.isnan(values))).any():
        row = row_name(column.index, int(wrong.argmax()))
        raise InputError(f"{name} is {values[wrong][0]:g} in {row}. Give {meanings}.")


def check_whole(values: Array, labels: pd.Index, name: str, hint: str = "") -> None:
    """Refuse values that are not whole numbers in range. Missing values are allowed."""
    if (wrong := (values < 0) | (values > np.floor(values)) | (values > MOST_COUNTED)).any():
        at = int(wrong.argmax())
        raise InputError(
            f"{name} is {float(values[at])!r} in {row_name(labels, at)}, but must be a whole "
            f"number from 0 to {MOST_COUNTED:g}. {hint or 'Correct or remove that row.'}"
        )


def check_size(values: Any, labels: pd.Index, what: str = "A value") -> None:
    """Refuse a vector or a matrix that has an enormous value, and name its row."""
    sizes = values.worst() if is_sparse(values) else np.abs(values)
    if (huge := sizes.reshape(len(labels), -1).max(axis=1, initial=0) > LARGEST).any():
        row = row_name(labels, int(huge.argmax()))
        raise InputError(f"{what} in {row} exceeds the limit of {LARGEST:g}. Correct it.")


def incomplete(
    frame: pd.DataFrame,
    values: dict[str, Array],
    missing: str,
    among: Array | bool = True,
    clean: bool = False,
    filled: Collection[str] = (),
    imputable: Collection[str] = (),
) -> tuple[Array, list[str]]:
    """Return which rows lack a value and in which columns, or raise if `missing="raise"`.

    An infinite value is always an error, since it is a fault in the data. A frame that is known to
    be `clean` is not searched, and the columns that will be `filled` do not count. The error
    suggests imputation only for the `imputable` columns.
    """
    suspects = [(name, column) for name, column in values.items() if not _finite(column)]
    if not (clean or _plainly_finite(frame)):
        suspects += [(name, frame[name]) for name in _doubtful(frame)]
    rows, columns = np.zeros(len(frame), dtype=bool), []
    for name, column in suspects:
        called = f"Column {name!r}" if isinstance(column, pd.Series) else name
        if isinstance(column, pd.Series) and not is_numeric(column):
            lacking = missing_in(column) & among
        else:
            numbers = floats(column) if isinstance(column, pd.Series) else column
            if (infinite := np.isinf(numbers) & among).any():
                row = row_name(frame.index, int(infinite.argmax()))
                raise InputError(f"{called} is infinite in {row}. Correct or remove that row.")
            lacking = np.isnan(numbers) & among
        if lacking.any() and not (isinstance(column, pd.Series) and name in filled):
            if missing == "raise":
                more = f" and {lacking.sum() - 1:,} more" if lacking.sum() > 1 else ""
                hint = _NOT_IMPUTED if filled else ""
                if name in imputable:
                    hint = (
                        f" A model fitted with missing='impute'{flag('--missing impute')} fills in "
                        "its predictors."
                    )
                raise InputError(
                    f"{called} has a missing value in "
                    f"{row_name(frame.index, int(lacking.argmax()))}{more}. Fill it in, or leave "
                    f"out incomplete rows with missing='drop'{flag('--drop-missing')}.{hint}"
                )
            rows |= lacking
            columns.append(name)
    return rows, columns


def is_clean_matrix(data: Any) -> bool:
    return type(data) is np.ndarray and data.ndim == 2 and data.dtype == float and _finite(data)


def _finite(values: Array) -> bool:
    with np.errstate(all="ignore"):  # A sum is finite only if every term is.
        return bool(np.isfinite((values @ np.ones(values.shape[-1])).sum()))


def _plainly_finite(frame: pd.DataFrame) -> bool:
    """Check in one quick pass that all is finite, which saves a search column by column."""
    if not all_numeric(frame):
        return False
    blocks = slices(len(frame), 2**22 // max(1, frame.shape[1]))
    return all(_finite(floats(frame.iloc[rows] if blocks[1:] else frame)) for rows in blocks)


def _doubtful(frame: pd.DataFrame) -> list[str]:
    """Return the columns that are not plainly finite numbers, and so need a search."""
    names, numeric = frame.columns.tolist(), number_columns(frame)
    plain, finite = [name for name in names if name in numeric], set[str]()
    for part in slices(len(plain), 2**22 // max(1, len(frame))):
        block = frame[plain[part]]
        finite.update(block.columns[np.isfinite(floats(block)).all(axis=0)].tolist())
    return [name for name in names if name not in finite]
