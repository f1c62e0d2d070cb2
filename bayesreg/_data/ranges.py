"""The range of each numeric predictor in the training rows, and its values if they are few."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._linalg.sparse import is_sparse
from .design import Design
from .tables.column_types import floats, is_numeric, kind

FEW = 50
"""A column with more distinct values than this is known only by its range."""


class Range(NamedTuple):
    low: float
    high: float
    sd: float  # This is rough, and only tells how long the tails are.
    values: tuple[float, ...] = ()  # This is empty if they are many, or were not looked for.

    def merged(self, other: "Range") -> "Range":
        both = sorted({*self.values, *other.values}) if self.values and other.values else []
        ends = min(self.low, other.low), max(self.high, other.high)
        return Range(*ends, max(self.sd, other.sd), tuple(both) if len(both) <= FEW else ())


Ranges = Mapping[str, Range]


def range_of(column: pd.Series) -> Range:
    """Describe a column of numbers or truth values, without its missing ones."""
    x = floats(column)
    x = x[~np.isnan(x)]
    values = _few_values(x)
    return Range(
        x.min(), x.max(), x.std(), tuple(map(bool, values)) if kind(column) == "truth" else values
    )


def ranges_of(rows: Design, every_value: bool = False) -> Ranges:
    """Return the ranges.

    The values of X's own columns take another pass, so only `every_value` asks for them.
    """
    ranges, labels = {}, rows.schema.label_columns
    if plain := rows.schema.features.plain_columns:
        X = rows.X.csr if is_sparse(rows.X) else rows.X
        low, high = (
            end.toarray().ravel() if is_sparse(rows.X) else end for end in (X.min(0), X.max(0))
        )
        sd = np.asarray(rows.X[:: rows.X.size // 10**6 + 1]).std(axis=0)
        X = X.tocsc() if every_value and is_sparse(rows.X) else X
        for name, j in plain.items():
            values = _few_values(_entries(X, j)) if every_value else ()
            ranges[name] = Range(low[j], high[j], sd[j], values)
    for name, column in rows.inputs.items():
        if name not in labels and is_numeric(series := pd.Series(column)):
            ranges[name] = range_of(series)
    return ranges


def _entries(X: Any, j: int) -> Any:
    """Return a column of an array, or of a CSC matrix with only one of its zeros."""
    if isinstance(X, np.ndarray):
        return X[:, j]
    stored = X.data[X.indptr[j] : X.indptr[j + 1]]
    return stored if len(stored) == X.shape[0] else np.append(stored, 0.0)


def _few_values(x: Any) -> tuple[float, ...]:
    if len(np.unique(x[:1000])) > FEW or len(distinct := pd.unique(x)) > FEW:
        return ()
    return tuple(sorted(distinct.tolist()))
