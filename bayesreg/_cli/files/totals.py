"""Detecting rows of totals or averages, by their labels and by their arithmetic.

A row labelled Total, Sum, Mean or the like stops a fit if such rows add up to the others, or if the
label is Subtotal or Grand total. So does a label that occurs once, at the foot of the table, in a
predictor or beside the columns' means. Any other single Total gets a warning. A last row that is
the sum of those above it stops a fit whatever its label.
"""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._data.tables.column_types import floats, is_numeric
from ..._data.tables.frames import row_name
from ..._data.tables.row_values import LARGEST
from ..._util.errors import InputError, warn
from ..._util.types import Array
from .cells import is_text
from .source import Chunk

_PLAINLY_TOTAL = r"(grand|sub|overall)[ -]?(totals?|sum)( \(.*\))?:?"
_TOTAL = rf"{_PLAINLY_TOTAL}|(totals?|sum)( \(.*\))?:?|summe|gesamt"
_AVERAGE = r"(mean|average|median|overall|all):?|total .*"
_FOOT = 3  # the last rows, where a table has its summaries


class TotalsWatch:
    """A search of each chunk for totals.

    A label seldom decides alone: `Total` is also a company.
    """

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()  # of each column and telling label
        self._first: dict[tuple[str, str], tuple[int, str]] = {}  # its position, and row's name
        self._rows = self._total_rows = 0
        # For each fitted column the sum and the number of its values: in all rows, and in totals.
        self._all: Any = 0.0
        self._totals: Any = 0.0
        self._last = pd.DataFrame()

    def see(self, chunk: Chunk, frame: pd.DataFrame) -> None:
        """Take in a chunk. `frame` has the columns that are fitted, and `chunk` has them all."""
        numeric = _numeric(frame)
        totals = np.zeros(len(frame), dtype=bool)
        for name, cells in zip(chunk.cells.column_names, chunk.cells.columns, strict=True):
            for label, rows in _telling(None if name in numeric else cells).items():
                self._counts[name, label] += len(rows)
                place = self._rows + int(rows[0]), row_name(frame.index, int(rows[0]))
                self._first.setdefault((name, label), place)
                totals[rows] |= _says(_TOTAL, label)
        self._all = self._all + _tally(numeric, frame)
        if totals.any():
            self._totals = self._totals + _tally(numeric, frame, totals)
        self._rows, self._total_rows = self._rows + len(frame), self._total_rows + totals.sum()
        self._last = frame.iloc[-_FOOT:].copy()

    def finish(self) -> None:
        adds_up = self._total_rows and self._totals_add_up()
        doubts = []
        for (name, label), (position, row) in sorted(self._first.items(), key=lambda s: s[1]):
            said = f"{row} says {label!r}" + (f" in column {name!r}" if name else "")
            count, from_end = self._counts[name, label], self._rows - position
            total, foot = _says(_TOTAL, label), from_end <= _FOOT
            plain = _says(_PLAINLY_TOTAL, label) and count <= max(1, self._rows // 3)
            apart = count == 1 and (foot or (total and position == 0))
            if (
                (total and adds_up)
                or plain
                or (apart and name in self._last)
                or (apart and foot and self._is_average(from_end))
            ):
                raise _refusal(said)
            if count == 1 and (total or foot):
                doubts.append(said)
        if self._rows >= 5 and self._last_is_sum():
            last = row_name(self._last.index, len(self._last) - 1)
            raise _refusal(f"{last} is the sum of the rows above it")
        for said in doubts[:1]:
            warn(f"The fit includes a row that may be a summary: {said}. Remove it if it is one.")

    def _totals_add_up(self) -> bool:
        """Test whether the totals equal the sum of the other rows, or a multiple with subtotals."""
        (sums, counts), (others, of_others) = self._totals, self._all - self._totals
        with np.errstate(all="ignore"):
            ratio, mean = sums / others, others / of_others
            # A year or an average in a row of totals says nothing either way.
            telling = (counts > 0) & (others != 0) & ~np.isclose(sums / counts, mean, rtol=1e-4)
            gap = np.abs(ratio[:, None] - [1, 2, 3]).min(axis=1)[telling]
        exact = (gap < 1e-6) & (np.abs(sums[telling]) > 10) & (5 * self._total_rows <= self._rows)
        return bool(2 * np.sum(gap < 1e-3) > len(gap) or exact.any())

    def _row(self, from_end: int) -> tuple[Array, Array, Array]:
        """Return the numbers in one of the last rows, and the sums and counts of those above it."""
        numeric = _numeric(last := self._last.iloc[-from_end:])
        values, present = _tally(numeric, last, slice(1))
        sums, counts = self._all - _tally(numeric, last)
        return values[present > 0], sums[present > 0], counts[present > 0]

    def _is_average(self, from_end: int) -> bool:
        values, sums, counts = self._row(from_end)
        # A mean is often rounded to two decimals.
        return 2 * np.isclose(values, sums / np.maximum(counts, 1), 1e-4, 5e-3).sum() > len(values)

    def _last_is_sum(self) -> bool:
        last, above, _ = self._row(1)
        matches = np.isclose(last, above, rtol=1e-4, atol=0) & (last != 0)
        # One match in a short file may be chance; one in a long file, beyond 0/1 columns, is not.
        certain = self._rows >= 20 and np.any(np.isclose(last, above, 1e-9, 0) & (abs(last) > 1))
        return bool(certain or (2 * matches.sum() > len(last) and np.any(last[matches] != 1)))


def _telling(cells: Any) -> dict[str, Array]:
    """Return the labels that may mark a summary, each with its rows."""
    if cells is not None and pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells is None or not is_text(cells.type):
        return {}
    matches = pc.match_substring_regex(cells, f"^({_TOTAL}|{_AVERAGE})$", ignore_case=True)
    rows = np.flatnonzero(matches.fill_null(False).to_numpy())
    labels = pd.Series(cells.take(rows).to_numpy(), dtype=object)
    return {label: rows[at] for label, at in labels.groupby(labels).indices.items()}


def _numeric(frame: pd.DataFrame) -> dict[Hashable, Array]:
    return {
        name: column.to_numpy() if column.dtype == float else floats(column)
        for name, column in frame.items()
        if is_numeric(column)
    }


def _tally(
    numeric: dict[Hashable, Array], frame: pd.DataFrame, rows: Array | slice = slice(None)
) -> Array:
    """Return the sum of each column's finite numbers and their count, as two rows."""
    tally = np.zeros((2, frame.shape[1]))
    for j, name in enumerate(frame.columns.tolist()):
        if name in numeric:
            values = numeric[name][rows]
            if not -LARGEST <= values.min() <= values.max() <= LARGEST:
                values = values[np.abs(values) <= LARGEST]
            tally[:, j] = values.sum(), len(values)
    return tally


def _says(pattern: str, label: str) -> bool:
    return bool(re.fullmatch(pattern, label, re.IGNORECASE))


def _refusal(reason: str) -> InputError:
    return InputError(
        f"{reason[0].upper()}{reason[1:]}, so it looks like a total and not an observation. Remove "
        "it; if it is an observation, relabel it or move it among the others."
    )
