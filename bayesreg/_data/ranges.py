"""The range of each numeric predictor in the training rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._linalg.sparse import is_sparse
from .design import Design
from .tables.column_types import floats, is_numeric


class Range(NamedTuple):
    low: float
    high: float
    sd: float  # This is rough, and only tells how long the tails are.

    def merged(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high), max(self.sd, other.sd))


Ranges = Mapping[str, Range]


def ranges_of(rows: Design) -> Ranges:
    ranges, labels = {}, rows.schema.label_columns
    if plain := rows.schema.features.plain_columns:
        X = rows.X.csr if is_sparse(rows.X) else rows.X
        low, high = (
            end.toarray().ravel() if is_sparse(rows.X) else end for end in (X.min(0), X.max(0))
        )
        sd = np.asarray(rows.X[:: rows.X.size // 10**6 + 1]).std(axis=0)
        ranges = {name: Range(low[j], high[j], sd[j]) for name, j in plain.items()}
    for name, column in rows.inputs.items():
        if name not in labels and is_numeric(series := pd.Series(column)):
            values = floats(series)
            ranges[name] = Range(np.nanmin(values), np.nanmax(values), float(np.nanstd(values)))
    return ranges
