"""Columns of the user's table as arrays of numbers, for a fit that is saved with its rows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._data.tables.column_types import floats, has_numerals, kind, label
from .._util.types import Values


def written(columns: Mapping[str, Any]) -> tuple[list[Any], Values]:
    """Return each column's name, distinct values and categories, and its numbers or codes."""
    records, arrays = [], {}
    for k, (name, array) in enumerate(columns.items()):
        column, values = pd.Series(array), None
        # Whole numbers may be codes that are too long for a float.
        if kind(column) == "number" and column.dtype.kind == "f":
            arrays[f"input{k}"] = floats(column)
        else:
            in_order = kind(column) == "truth" or column.dtype == "category"
            arrays[f"input{k}"], distinct = pd.factorize(column, sort=in_order)
            exact = not has_numerals(column)
            values = [
                v if exact and isinstance(v, int | float) else label(v) for v in distinct.tolist()
            ]
        records.append([name, values, values if column.dtype == "category" else None])
    return records, arrays


def read(records: Iterable[Any], arrays: Values) -> dict[str, Any]:
    columns = {}
    for k, (name, values, categories) in enumerate(records):
        column = arrays[f"input{k}"]
        if values is not None:
            column = pd.Series(np.array([*values, None], object)[column]).infer_objects().array
        columns[name] = pd.Categorical(column, categories) if categories else column
    return columns
