"""What a column holds: numbers, truth values or labels, whatever its container or file format."""

import math
import numbers
import unicodedata
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..._util.errors import InputError
from ..._util.types import Array

Kind = Literal["number", "truth", "label"]


class Numeral(str):
    """A file's cell in a column of numbers. As a level it is its text, so 3.1 is not 3.10."""

    __slots__ = ()


def kind(column: pd.Series) -> Kind:
    """Classify a column. Dates and lists count as labels, and are checked before they are used."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "number" if has_numerals(column) else "label"
    if dtype == np.dtype(object):
        types = set(map(type, column.dropna()))
        if types and types <= {bool, np.bool_}:
            return "truth"
        real = all(issubclass(t, numbers.Real | Decimal | np.bool_) for t in types)
        return "number" if real and np.timedelta64 not in types else "label"
    return "truth" if dtype.kind == "b" else "number" if dtype.kind in "iuf" else "label"


def has_numerals(column: pd.Series) -> bool:
    first = getattr(column.dtype, "categories", ())[:1]
    return any(isinstance(value, Numeral) for value in first)


def is_numeric(column: pd.Series) -> bool:
    """Return whether a column holds real numbers or truth values."""
    return kind(column) != "label"


def has_values(column: pd.Series) -> bool:
    """Return whether its labels come from numbers or truth values, which have no spelling."""
    return is_numeric(pd.Series(getattr(column.dtype, "categories", column)))


def is_text(value: Any) -> bool:
    """Return whether this is a string, or a column of strings."""
    if isinstance(value, pd.Series):
        value = getattr(value.dtype, "categories", value)
    if isinstance(value, pd.Series | pd.Index | np.ndarray):
        return pd.api.types.infer_dtype(value) in ("string", "bytes")
    return isinstance(value, str | bytes)


def label(value: Any) -> str:
    """Name a level. 2007 and 2007.0 are one level, since a missing value turns ints into floats."""
    if isinstance(value, float | np.floating | Decimal):
        if math.isfinite(value) and value == int(value):
            return str(int(value))
        return str(float(str(value)))  # the digits of a float32, and not of its float64
    return str(value)


def composed(text: str) -> str:
    """Return text in one Unicode form, since systems encode a letter such as ç in two ways."""
    return unicodedata.normalize("NFC", text)


def floats(data: pd.DataFrame | pd.Series) -> Array:
    """Return the values as float64, with NaN for every kind of missing value."""
    try:
        return data.to_numpy(dtype=float)
    except (TypeError, ValueError):  # pandas.NA has no float value
        return data.to_numpy(dtype=float, na_value=np.nan)
    except OverflowError:
        raise InputError("An integer is too large for a float. Change its units.") from None


def missing_in(column: pd.Series) -> Array:
    """Return which rows have no value, or only spaces."""
    if is_numeric(column):
        return np.isnan(floats(column))
    try:
        blanks = [v for v in column.unique() if isinstance(v, str) and not v.strip()]
    except (TypeError, ValueError):  # Unhashable values are refused later, by name.
        blanks = []
    lacking = column.isna()
    return (lacking | column.isin(blanks) if blanks else lacking).to_numpy()


def from_text(cells: Any, *, decimal: str = ".", as_label: bool = False) -> Any:
    """Convert an Arrow column of a file's cells, with nulls where missing, to a frame's column.

    It holds numbers or truth values if every cell is one. `as_label` keeps the spelling of numbers
    for use as a factor, and they still serve as numbers elsewhere.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    pointed = cells
    if decimal != ".":  # A point must then not be read as a decimal mark.
        pointed = pc.replace_substring(pc.replace_substring(cells, ".", "?"), decimal, ".")
    with suppress(pa.ArrowInvalid):
        values = pc.cast(pointed, pa.float64())
        return _numerals(pointed) if as_label else values.to_numpy(zero_copy_only=False)
    words = pc.ascii_lower(cells)
    if set(pc.unique(words).drop_null()[:3].to_pylist()) <= {"true", "false"}:
        return pd.BooleanDtype().__from_arrow__(pc.equal(words, "true"))
    return cells.to_numpy(zero_copy_only=False)


def _numerals(cells: Any) -> pd.Categorical:
    import pyarrow.compute as pc

    # 2007.0 is how a column of whole numbers with a missing value is written.
    cells = pc.replace_substring_regex(cells, r"^(-?[0-9]+)\.0$", r"\1")
    cells = pc.replace_substring_regex(cells, "^-0$", "0")
    distinct = pc.unique(cells).drop_null()
    codes = pc.index_in(cells, distinct).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(
        codes, pd.Index([Numeral(cell) for cell in distinct.to_pylist()], dtype=object)
    )


def from_arrow(column: Any) -> Any:
    """Convert a typed Arrow column to a frame's column, and keep every digit of its integers.

    Dates, lists and the like stay in Arrow's memory, where they cannot fail to convert.
    """
    import pyarrow as pa

    held, types = column.type, pa.types
    if types.is_floating(held):
        return column.to_numpy(zero_copy_only=False)
    if types.is_dictionary(held):
        with suppress(pa.ArrowException, ValueError, TypeError):  # it may hold what pandas cannot
            signed = pa.dictionary(pa.int64(), held.value_type, held.ordered)  # as pandas needs
            return column.cast(signed).to_pandas().array
        with suppress(pa.ArrowException):
            return from_arrow(column.cast(held.value_type))
    if types.is_decimal(held):
        text = column.cast(pa.string())
        return from_text(text, as_label=held.scale == 0)
    if types.is_integer(held) and column.null_count:
        nullable = pd.UInt64Dtype() if held == pa.uint64() else pd.Int64Dtype()
        return nullable.__from_arrow__(column)
    if types.is_boolean(held) and column.null_count:
        return pd.BooleanDtype().__from_arrow__(column)
    if types.is_null(held):
        return np.full(len(column), np.nan)
    plain = types.is_integer, types.is_boolean
    text = types.is_string, types.is_large_string, types.is_string_view
    if any(test(held) for test in plain + text):
        return column.to_numpy(zero_copy_only=False)
    return pd.arrays.ArrowExtensionArray(column)
