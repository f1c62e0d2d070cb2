"""Whatever the user passes as a table or a column, as a pandas frame or a float vector."""

import numbers
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from .._util.errors import InputError, listed, unknown_name
from .._util.threads import slices
from .._util.types import Array
from .kinds import floats, is_numeric


def has_names(data: Any) -> bool:
    """Whether `data` is a table with named columns, as opposed to an array."""
    if isinstance(data, pd.Series):
        return isinstance(data.name, str)
    return isinstance(data, Mapping) or hasattr(data, "columns")


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas view of an array, a dict, or a pandas, Polars or Arrow table, with str names."""
    if type(data).__module__.startswith("dask"):
        raise InputError("Pass a Dask collection to bayesreg.compress, and fit what that returns.")
    if not has_names(data):
        return _from_array(data)
    if isinstance(data, pd.Series):
        data = data.to_frame()
    elif isinstance(data, Mapping):
        data = _from_mapping(data)
    elif not isinstance(data, pd.DataFrame):
        data = _from_narwhals(_narwhals(data))
    if data.columns.inferred_type != "string":
        unnamed = isinstance(data.columns, pd.RangeIndex)
        data = data.set_axis([f"x{c}" if unnamed else str(c) for c in data.columns], axis=1)
    if not data.columns.is_unique:
        twice = data.columns[data.columns.duplicated()].unique()
        raise InputError(f"More than one column is named {listed(twice)}. Rename or drop one.")
    return data


def frames(data: Any, size: int) -> tuple[pd.Index, Iterator[pd.DataFrame]]:
    """The row labels of a table, and its rows in blocks, converted one block at a time."""
    if hasattr(data, "columns") and not isinstance(data, pd.DataFrame):
        table = _narwhals(data)
        labels = pd.RangeIndex(len(table))
        blocks = slices(len(table), size)
        return labels, (_from_narwhals(table[rows]).set_axis(labels[rows]) for rows in blocks)
    frame = as_frame(data)
    return frame.index, (frame.iloc[rows] for rows in slices(len(frame), size))


def select(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """The named columns, without a copy where they are all that there is."""
    present = frame.columns.tolist()
    if present == list(names):
        return frame
    check_columns(names, present)
    return frame[list(names)]


def check_columns(names: Iterable[str], present: list[str]) -> None:
    for name in set(names).difference(present):
        raise unknown_name("column", name, present)


def row_name(labels: pd.Index, position: int) -> str:
    """`row 4`, `row 'Oslo'`, or `line 6` where the labels are a file's line numbers."""
    label = labels[position : position + 1].tolist()[0]
    return f"{'line' if labels.name == 'line' else 'row'} {label!r}"


def all_numeric(frame: pd.DataFrame) -> bool:
    return all(getattr(dtype, "kind", "O") in "biuf" for dtype in set(frame.dtypes.tolist()))


def numeric_column(column: pd.Series, name: str) -> Array:
    """A column that must hold numbers; the error names the first value that is not one."""
    if is_numeric(column):
        return floats(column)
    given = column.notna().to_numpy()
    wrong = given & pd.to_numeric(column.astype(str), errors="coerce").isna().to_numpy()
    at = int(np.argmax(wrong if wrong.any() else given))
    raise InputError(
        f"{name} must hold numbers, but {row_name(column.index, at)} has the "
        f"{'value' if wrong.any() else 'text'} {column.iloc[at]!r}. Correct it, or convert the "
        "column to numbers."
    )


def vector(values: Any, name: str, labels: pd.Index) -> Array:
    """One float for each row, from a number or anything of shape (n,) or (n, 1)."""
    if isinstance(values, numbers.Real):
        return np.full(len(labels), float(values))
    if type(values) is np.ndarray and values.shape == (len(labels),) and values.dtype.kind in "iuf":
        return values.astype(float, copy=False)
    frame = as_frame(values)
    if frame.shape != (len(labels), 1):
        raise InputError(
            f"{name} has {len(frame):,} rows and {frame.shape[1]} column(s), but needs one value "
            f"for each of the {len(labels):,} rows of the data."
        )
    return numeric_column(frame.iloc[:, 0].set_axis(labels), name)


def check_aligned(table: Any, values: Any, name: str) -> None:
    """Rows are paired by position, so two pandas objects must not list them in different orders."""
    if all(isinstance(part, pd.Series | pd.DataFrame) for part in (table, values)):
        mine, theirs = table.index, values.index
        if len(mine) == len(theirs) and not mine.equals(theirs) and theirs.isin(mine).all():
            raise InputError(
                f"{name} has the same row labels as the table, in another order. Align it with "
                ".loc[table.index], or pass .to_numpy() to pair the rows by position."
            )


def _from_array(data: Any) -> pd.DataFrame:
    if hasattr(data, "tocsr"):
        raise InputError("Sparse matrices are not supported. Convert with X.toarray().")
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"The rows of the data differ in length: {error}") from None
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim not in (1, 2):
        raise InputError(
            f"Expected a table, or an array of shape (rows, columns), not {type(data).__name__} "
            f"of shape {array.shape}."
        )
    if array.dtype.kind in "US":  # NumPy would have turned the numbers of a mixed list into text
        array = np.asarray(data, dtype=object)
    array = array[:, None] if array.ndim == 1 else array
    index = data.index if isinstance(data, pd.Series) else None
    return pd.DataFrame(array, index=index, columns=_unnamed(array.shape[1]), copy=False)


@lru_cache(maxsize=8)
def _unnamed(width: int) -> pd.Index:
    return pd.Index([f"x{j}" for j in range(width)], dtype=object)


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    one_row = all(np.ndim(values) == 0 for values in data.values())
    try:
        return pd.DataFrame(dict(data), index=[0] if one_row else None)
    except ValueError:
        shapes = {name: np.shape(values) for name, values in data.items()}
        raise InputError(f"The columns must be vectors of one length, not {shapes}.") from None


def _narwhals(data: Any) -> Any:
    import narwhals as nw

    try:
        return nw.from_native(data, eager_only=True)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read a {type(data).__name__} as a table ({error}). Collect a lazy table first."
        ) from None


def _from_narwhals(table: Any) -> pd.DataFrame:
    import narwhals as nw

    def convert(series: Any) -> Any:
        if series.dtype.is_numeric():
            return series.cast(nw.Float64).to_numpy()
        if series.dtype == nw.Enum:
            return pd.Categorical(series.to_list(), categories=series.dtype.categories)
        if series.dtype == nw.Categorical:
            return pd.Categorical(series.to_list())
        return series.to_numpy()

    columns = {series.name: convert(series) for series in table.iter_columns()}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
