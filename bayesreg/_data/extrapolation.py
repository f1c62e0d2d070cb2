"""Finding new rows that lie far outside the training data, where a model is only a guess."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._linalg.sparse import is_sparse
from .._util.errors import warn
from .._util.types import Array
from .ranges import Range, Ranges
from .schema import Schema
from .tables.column_types import floats

_EXTREME = 3  # One row is enough for a warning if it lies this many margins outside.


class Extrapolation:
    """A count of such rows, by the column that puts them outside."""

    def __init__(self, schema: Schema, ranges: Ranges, cases: float) -> None:
        factors = [factor for part in schema.regressions for factor in part.factors]
        self._plain = schema.features.plain_columns
        bounded = {name for f in factors if not f.period for name in f.inputs}
        bounded.update(*(part.plain_columns for part in schema.regressions))
        self._ranges = {name: extent for name, extent in ranges.items() if name in bounded}
        self._names = sorted(self._ranges, key=lambda name: name not in self._plain)
        self._at = [self._plain[name] for name in self._names if name in self._plain]
        self._limits = np.reshape(
            [_limits(self._ranges[n], cases, len(self._names)) for n in self._names], (-1, 2)
        ).T
        for k, name in enumerate(self._names):
            low, high = self._ranges[name][:2]
            is_logged = any(name in part.logged for part in schema.regressions)
            if is_logged and low > 0:  # Towards zero a logarithm has no end.
                self._limits[0, k] = low * (low / high) ** (0.5 + 10 / max(cases, 1))
        self._dates = {date.name: date for date in schema.dates}
        self._rows, self._by_column = 0, Counter[str]()
        self._cases, self._extreme = cases, False

    def note(self, frame: pd.DataFrame, X: Any) -> None:
        """Count the rows of a block, given its columns of the table and its encoding."""
        rows, columns, values = map(np.concatenate, zip(*self._far_cells(frame, X), strict=True))
        self._rows += len(np.unique(rows))
        for k in np.unique(columns):
            name, far = self._names[k], values[columns == k]
            self._by_column[name] += len(far)
            ends = np.array(self._ranges[name][:2])
            low, high = ends + _EXTREME * (self._limits[:, k] - ends)
            self._extreme |= bool(far.min() < low or far.max() > high)

    def warn_of(self, name: str, values: Array) -> None:
        """Warn if a column is to be set to values that lie far outside its range."""
        if name in self._names:
            low, high = self._limits[:, self._names.index(name)]
            if len(far := values[(values < low) | (values > high)]):
                warn(
                    f"{self._written(name, far[0], 6)} lies far outside the training data in "
                    f"{name!r}, which ran from {self._span(name)}. The means there extrapolate, "
                    "and assume that the model still holds."
                )

    def _span(self, name: str) -> str:
        return " to ".join(self._written(name, end, 4) for end in self._ranges[name][:2])

    def _written(self, name: str, value: float, digits: int) -> str:
        date = self._dates.get(name)
        return date.dates(value).astype(str)[0] if date else f"{value:.{digits}g}"

    def _far_cells(self, frame: pd.DataFrame, X: Any) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the rows, the columns and the values of the cells beyond the limits."""
        low, high = self._limits[:, : len(self._at)]
        if is_sparse(X):
            cells = X[:, self._at].csr.tocoo()
            far = (cells.data < low[cells.col]) | (cells.data > high[cells.col])
            yield cells.row[far], cells.col[far], cells.data[far]
        else:
            plain = X if self._at == list(range(X.shape[1])) else X[:, self._at]
            rows, columns = np.nonzero((plain < low) | (plain > high))
            yield rows, columns, plain[rows, columns]
        for k in range(len(self._at), len(self._names)):
            values = floats(frame[self._names[k]])
            rows = np.flatnonzero((values < self._limits[0, k]) | (values > self._limits[1, k]))
            yield rows, np.full(len(rows), k), values[rows]

    def sentences(self, total: int) -> list[str]:
        # Of rows that are like the training rows, this many exceed a column's maximum by chance.
        by_chance = total / (self._cases + 1)
        if not self._extreme and max(self._by_column.values(), default=0) <= by_chance:
            return []
        (name, _), *others = self._by_column.most_common()
        columns = "columns" if len(others) > 1 else "column"
        more = f", and in {len(others)} more {columns}" if others else ""
        return [
            f"{self._rows:,} of {total:,} rows lie far outside the training data in {name!r}, "
            f"which ran from {self._span(name)}{more}. Their predictions extrapolate, and "
            "their intervals assume that the model still holds there. Check their units, or fit "
            "data that covers them."
        ]


def _limits(extent: Range, cases: float, columns: int) -> tuple[float, float]:
    """Return the ends of what is not far outside.

    Long tails, few rows and many columns leave more room, as each makes a new extreme likelier.
    """
    if extent.low == extent.high == 0:  # such as a word that no training text has
        return -np.inf, np.inf
    width = extent.high - extent.low
    of_a_normal = 1.7 * np.sqrt(2 * np.log(max(cases, 2))) * extent.sd
    tails = np.clip(width / of_a_normal, 1, 100) if of_a_normal else 1.0
    margin = 0.5 * width * tails**3 * (1 + (20 + 10 * np.log(columns)) / max(cases, 1))
    skewed = 0 <= extent.low < extent.sd / 4 and width > 4.5 * extent.sd  # as amounts often are
    return extent.low - margin, extent.high + max(margin, 3 * width * skewed)
