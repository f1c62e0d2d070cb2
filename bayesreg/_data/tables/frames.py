"""Reading whatever the user passes as a table into a pandas frame of the needed columns."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._linalg.sparse import SparseMatrix, from_scipy, is_scipy_sparse, is_sparse
from ..._util.errors import InputError, NotANumberError, listed, unknown_name
from ..._util.types import Array
from .column_types import floats, from_arrow, has_values, is_numeric
from .lazy import computed_together


class Table(NamedTuple):
    names: list[str]
    labels: pd.Index
    read: Callable[[tuple[str, ...], slice], pd.DataFrame]  # these columns of these rows
    row_labels: tuple[str, ...] = ()  # the columns that hold what was a pandas index

    @property
    def variables(self) -> list[str]:
        if not self.row_labels:
            return self.names
        return [name for name in self.names if name not in self.row_labels]


def has_names(data: Any) -> bool:
    """Return whether `data` is a table with named columns, as opposed to an array."""
    if isinstance(data, pd.Series):
        return isinstance(data.name, str)
    records = isinstance(data, np.ndarray) and bool(data.dtype.names)
    return records or isinstance(data, Mapping) or hasattr(data, "columns")


def as_frame(data: Any) -> pd.DataFrame:
    """Return a pandas view, with string names, of an array, a dict or any supported table."""
    table = as_table(data)
    return table.read(tuple(table.names), slice(None))


def as_column(y: Any) -> pd.DataFrame:
    """Do as `as_frame` does, but keep the order of a categorical that has no name."""
    y = pd.Series(y) if isinstance(y, pd.Categorical) else y
    return as_frame(y.to_frame() if hasattr(y, "to_frame") else y)


def as_table(data: Any) -> Table:
    """Wrap the data as `as_frame` does, but convert no column until it is asked for."""
    if type(data).__module__.startswith("dask"):
        raise InputError("Pass a Dask collection to bayesreg.compress, and fit what that returns.")
    if is_sparse(data := from_scipy(data)):
        return _from_sparse(data)
    if not has_names(data):
        return _from_pandas(_from_array(data), plain=True)
    if isinstance(data, pd.Series):
        data = data.to_frame()
    elif isinstance(data, np.ndarray):
        data = _from_mapping({name: data[name] for name in data.dtype.names or ()})
    elif isinstance(data, Mapping):
        data = _from_mapping(data)
    elif not isinstance(data, pd.DataFrame):
        return _from_narwhals(data)
    if data.columns.inferred_type != "string":
        unnamed = isinstance(data.columns, pd.RangeIndex)
        data = data.set_axis([f"x{c}" if unnamed else str(c) for c in data.columns], axis=1)
    if not data.columns.is_unique:
        twice = data.columns[data.columns.duplicated()].unique()
        raise InputError(f"More than one column is named {listed(twice)}. Rename or drop one.")
    return _from_pandas(data)


def first_rows(data: Any, count: int) -> tuple[Any, int]:
    """Return the first `count` rows of a table or a matrix, and its total number of rows."""
    if has_names(data):
        data = as_frame(data)
    elif is_scipy_sparse(data) and data.ndim == 2:
        return data.tocsr()[:count], data.shape[0]
    data = from_scipy(data)
    rows = data.iloc if isinstance(data, pd.Series | pd.DataFrame) else data
    return rows[:count], len(data)


def select(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """Return the named columns, without a copy if they are the whole frame."""
    present = frame.columns.tolist()
    if present == list(names):
        return frame
    check_columns(names, present)
    return frame[list(names)]


def check_columns(names: Iterable[str], present: Collection[str]) -> None:
    for name in sorted(set(names).difference(present)):
        raise unknown_name("column", name, present)


def row_name(labels: pd.Index, position: int) -> str:
    """Name a row as `row 4` or `row 'Oslo'`, or as `line 6` if the labels are line numbers."""
    label = labels[position : position + 1].tolist()[0]
    return f"{'line' if labels.name == 'line' else 'row'} {label!r}"


def crossed(outer: pd.Index, inner: pd.Index) -> pd.MultiIndex:
    """Return an entry for each label of `outer` with each of `inner`, which varies faster."""
    parts = outer.repeat(len(inner)), inner[np.tile(np.arange(len(inner)), len(outer))]
    return pd.MultiIndex.from_arrays(
        [part.get_level_values(k) for part in parts for k in range(part.nlevels)]
    )


def all_numeric(frame: pd.DataFrame) -> bool:
    return all(getattr(dtype, "kind", "O") in "biuf" for dtype in set(frame.dtypes.tolist()))


def number_columns(frame: pd.DataFrame) -> set[str]:
    """Return the columns that have a numeric dtype, without looking at any value."""
    dtypes = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    return {name for name, dtype in dtypes if getattr(dtype, "kind", "O") in "biuf"}


def numeric_column(column: pd.Series, name: str) -> Array:
    """Return a column as floats, or raise an error that names the first value that is no number."""
    if is_numeric(column):
        return floats(column)
    if isinstance(column.dtype, pd.CategoricalDtype) and has_values(column):
        raise NotANumberError(
            f"{name} must hold numbers, but is a Categorical. Convert it with .astype(float).",
            column.iloc[0],
        )
    present = column.notna().to_numpy()
    wrong = present & pd.to_numeric(column.astype(str), errors="coerce").isna().to_numpy()
    at = int(np.argmax(wrong if wrong.any() else present))
    raise NotANumberError(
        f"{name} must hold numbers, but {row_name(column.index, at)} has the "
        f"{'value' if wrong.any() else 'text'} {column.iloc[at]!r}. Correct it, or convert the "
        "column to numbers.",
        column.iloc[at],
    )


def _from_pandas(frame: pd.DataFrame, plain: bool = False) -> Table:
    def read(names: tuple[str, ...], rows: slice) -> pd.DataFrame:
        part = frame if rows == slice(None) else frame.iloc[rows]
        if plain or not any(map(_is_foreign, part.dtypes.tolist())):
            return select(part, names)
        check_columns(names, part.columns.tolist())  # pandas 2 cannot select big-endian columns
        columns = {
            name: _column(name, column.values) if _is_foreign(column.dtype) else column.array
            for name, column in ((name, part[name]) for name in names)
        }
        return pd.DataFrame(columns, index=part.index, copy=False)

    names = frame.columns.tolist()
    return Table(names, frame.index, read, () if plain else _unnamed_index(names))


def _is_foreign(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype) or (isinstance(dtype, np.dtype) and not dtype.isnative)


def _from_narwhals(data: Any) -> Table:
    import narwhals as nw

    try:
        table = nw.from_native(data, eager_only=True)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read a {type(data).__name__} as a table ({error}). Collect a lazy table first."
        ) from None
    present, labels = table.columns, pd.RangeIndex(len(table))

    def read(names: tuple[str, ...], rows: slice) -> pd.DataFrame:
        check_columns(names, present)
        part = table if rows == slice(None) else table[rows]
        columns = {name: _column(name, part.get_column(name).to_native()) for name in names}
        return pd.DataFrame(columns, index=labels[rows], copy=False)

    written = getattr(getattr(data, "schema", None), "pandas_metadata", None) or {}
    index = [name for name in written.get("index_columns", ()) if isinstance(name, str)]
    return Table(present, labels, read, (*index, *_unnamed_index(present)))


def _unnamed_index(names: list[str]) -> tuple[str, ...]:
    return tuple(filter(re.compile(r"__index_level_\d+__").fullmatch, names))


def _column(name: str, values: Any) -> Any:
    """Convert a column of a Polars, Arrow or pandas table to a form that pandas fully supports."""
    if in_pandas := isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
        values = values.__arrow_array__()
    elif hasattr(values, "to_arrow"):
        if re.match(r"Object|(?!Enum).*Int128", str(values.dtype)):  # Arrow has no such type
            return pd.Series(values.to_list(), dtype=object).array
        values = values.to_arrow()
    elif not _is_arrow(values):
        return _plain(values) if isinstance(values, np.ndarray) else values
    column = from_arrow(values)
    if isinstance(column, pd.Categorical) and not (column.ordered or in_pandas):
        # Its order was arbitrary.
        return column.reorder_categories(column.categories.sort_values())
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        with suppress(ValueError, NotImplementedError, OverflowError, LookupError):
            converted = values.to_pandas(date_as_object=in_pandas).array
            # pandas has no dtype of its own for days, and would add a time to their names.
            return column if in_pandas and str(values.type).startswith("date") else converted
        raise InputError(f"Column {name!r} holds {values.type}, not values. Leave it out.")
    return column


def _is_arrow(values: Any) -> bool:
    return type(values).__module__.startswith("pyarrow") and hasattr(values, "type")


def _plain(array: Array) -> Array:
    """Replace masked entries with NaN, and convert to native byte order, which FITS files lack."""
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(float if array.dtype.kind in "iuf" else object), np.nan)
    if array.dtype.kind == "V":
        return array.astype(object)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _from_sparse(matrix: SparseMatrix) -> Table:
    present, labels = _unnamed(matrix.shape[1]), pd.RangeIndex(len(matrix))

    def read(names: tuple[str, ...], rows: slice) -> pd.DataFrame:
        check_columns(names, present.tolist())
        values = np.asarray(matrix[rows, present.get_indexer(list(names))])
        return pd.DataFrame(values, labels[rows], list(names), copy=False)

    return Table(present.tolist(), labels, read)


def _from_array(data: Any) -> pd.DataFrame:
    try:
        array = np.asarray(_plain(data) if isinstance(data, np.ndarray) else data)
    except ValueError as error:
        raise InputError(f"The rows of the data differ in length: {error}") from None
    except Exception as error:  # whatever the container's own conversion raises
        raise InputError(f"Cannot read a {type(data).__name__} as an array: {error}") from None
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
    """Build a frame from a dict. Series are aligned by their labels, and scalars are repeated."""
    columns = {name: _mapped_column(name, v) for name, v in computed_together(data).items()}
    vectors = {name: v for name, v in columns.items() if pd.api.types.is_list_like(v)}
    if labels_differ(vectors) and not all(isinstance(v, pd.Series) for v in vectors.values()):
        raise InputError(
            "The dict has Series with different row labels, so its other columns cannot be paired "
            "with them. Give all as Series, or all as arrays."
        )
    try:
        return pd.DataFrame(columns, index=None if vectors else [0])
    except (ValueError, TypeError):
        shapes = {name: getattr(values, "shape", ()) for name, values in columns.items()}
        raise InputError(
            f"The columns must be vectors of one length, not {shapes}, and Series must have the "
            "same row labels, or no label twice."
        ) from None


def labels_differ(data: Mapping[Any, Any]) -> bool:
    indexes = [values.index for values in data.values() if isinstance(values, pd.Series)]
    return not all(index.equals(indexes[0]) for index in indexes)


def _mapped_column(name: Any, values: Any) -> Any:
    if isinstance(values, Mapping):  # as DataFrame.to_dict() gives
        return pd.Series(values)
    if _is_arrow(values) and hasattr(values, "null_count"):
        return pd.arrays.ArrowExtensionArray(values)
    if isinstance(values, np.ndarray) and values.ndim != 1:
        values = values.tolist()
    if isinstance(values, list | tuple):
        exact = any(type(value) is int and abs(value) > 2**53 for value in values)
        return pd.Series(values, dtype=object if exact else None).array
    return values if isinstance(values, pd.Series) else _column(name, values)
