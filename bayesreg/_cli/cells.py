"""From a grid of text to a table: find the header, read the numbers, notice rows of totals."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._data.tables import row_name
from .._util.errors import InputError, listed, warn
from .._util.types import Array

_MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"])
_TOTAL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|sum)( \(.*\))?:?|summe|gesamt", re.IGNORECASE
)
_AVERAGE = re.compile(r"(mean|average|median|overall|all):?|total .*", re.IGNORECASE)
_COUNTER = re.compile(
    r"(.*[ _.])?(id|index|no\.?|nr\.?|number)|row|#|unnamed: 0|.*(?-i:[a-z]I[dD])", re.IGNORECASE
)

Sample = list[tuple[int, list[str]]]


class Header(NamedTuple):
    line: int
    names: dict[int, str]  # by position; columns without a name are not part of the table
    width: int  # of the rows below it

    def apply(self, columns: list[Any], lines: Array) -> Iterator[tuple[Any, pd.Index]]:
        """The named columns, trimmed and without empty rows, unless no row is left."""
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
        filled = np.array([pc.binary_length(column).to_numpy() > 0 for column in columns])
        for j in set(range(1, len(columns))) - self.names.keys():
            if filled[j].any():
                at = int(filled[j].argmax())
                raise InputError(
                    f"Line {lines[at]} has {columns[j][at].as_py()!r} in column {j + 1}, which has "
                    f"no name in line {self.line}. Name that column, or check --sep and --skip."
                )
        keep = filled.any(axis=0)
        cells = pa.table([columns[j] for j in self.names], list(self.names.values()))
        if keep.any():
            yield cells if keep.all() else cells.filter(keep), pd.Index(lines[keep], name="line")


def find_header(sample: Sample, path: Path) -> Header:
    """The first line that is not empty, once it is clear that it names the columns below it."""
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in sample]
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if len(rows) < 2:
        raise InputError(f"{path} needs a header and at least one row below it.")
    line, first = rows[0]
    width = Counter(len(cells) for _, cells in reversed(rows[1:])).most_common(1)[0][0]
    names = {j: name for j, name in enumerate(first) if name}
    lower = rows[len(rows) // 2 :]
    used = {j for _, cells in lower for j, cell in enumerate(cells) if cell}
    # An unnamed first column holds row labels, as pandas and R write them.
    unnamed = used - names.keys() - ({0} if not first[0] else set())
    numeric = {
        j for j in used if all(_is_number(cells[j]) for _, cells in lower if cells[j:] and cells[j])
    }
    for later, cells in rows[1 : min(len(rows) - 1, 30)]:
        complete = all(cells[j:] and cells[j] for j in used - {0} or used)
        if unnamed and complete and not any(_is_number(cells[j]) for j in numeric if cells[j:]):
            raise InputError(
                f"Line {line} of {path} ({listed(names.values(), 2)}) looks like a title, and line "
                f"{later} like the header. Pass --skip {later - 1}."
            )
    if all(map(_is_number, names.values())) or (
        numeric and all(_is_number(names.get(j, "")) for j in numeric)
    ):
        raise InputError(
            f"Line {line} of {path} holds numbers, not the names of columns. Add a header."
        )
    if max(names) >= width:
        raise InputError(
            f"The header of {path} names {max(names) + 1} columns, but its rows have {width} "
            "cell(s). Check --sep and --skip."
        )
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"More than one column of {path} is named {listed(twice)}. Rename one.")
    if 0 in used and 0 not in names:
        warn(f"The first column of {path} has no name, so it is taken for row labels and left out.")
    return Header(line, names, width)


def respelled(names: Sequence[str], wanted: Collection[str]) -> list[str]:
    """The header, with a name that lacks only the letter case of a wanted one given that case."""
    lacking = {name.casefold(): name for name in set(wanted).difference(names)}
    spellings = Counter(name.casefold() for name in {*names, *wanted})
    changes = {
        name: lacking[name.casefold()]
        for name in names
        if name.casefold() in lacking and spellings[name.casefold()] == 2 and name not in wanted
    }
    if changes:
        warn(f"Reading the column(s) {listed(changes)} as {listed(changes.values())}.")
    return [changes.get(name, name) for name in names]


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?", cell))


def check_thousands(header: Header, sample: Sample) -> None:
    """Beside semicolons, 1.234 is as likely to mean a thousand and more as one and a bit."""
    for j, name in header.names.items():
        cells = [row[j].strip() for line, row in sample if line > header.line and row[j:]]
        dotted = [cell for cell in cells if "." in cell]
        if dotted and all(re.fullmatch(r"-?[1-9]\d{0,2}(\.\d{3})+", cell) for cell in dotted):
            raise InputError(
                f"In column {name!r}, the point in {dotted[0]} could mark decimals or thousands. "
                "Pass --decimal . for decimals, or save the file without thousands separators."
            )


def typed(cells: Any, labels: pd.Index, decimal: str, text: Collection[str]) -> pd.DataFrame:
    def convert(name: str, column: Any) -> Array:
        column = pc.if_else(pc.is_in(column, _MISSING), None, column)
        if name not in text:
            numbers = column
            if decimal != ".":  # a point is then not a decimal mark, and must not pass for one
                numbers = pc.replace_substring(pc.replace_substring(column, ".", "?"), decimal, ".")
            with suppress(pa.ArrowInvalid):
                return pc.cast(numbers, pa.float64()).to_numpy()
            if set(pc.unique(pc.utf8_lower(column)).to_pylist()) <= {"true", "false", None}:
                return pc.cast(pc.equal(pc.utf8_lower(column), "true"), pa.float64()).to_numpy()
        return column.to_numpy()

    columns = {name: convert(name, cells[name]) for name in cells.column_names}
    return pd.DataFrame(columns, index=labels, copy=False)


class TotalsWatch:
    """Refuses a row of totals or averages, known by its label or by its arithmetic."""

    def __init__(self) -> None:
        self._sums = pd.Series(dtype=float)
        self._rows = 0
        self._last = pd.DataFrame()

    def see(self, frame: pd.DataFrame) -> pd.DataFrame:
        numbers = frame.select_dtypes("number")
        for name in frame.columns.difference(numbers.columns):
            self._check_labels(frame[name], _TOTAL, most=max(1, len(frame) // 3))
        self._sums = self._sums.add(numbers.sum(), fill_value=0)
        self._rows, self._last = self._rows + len(frame), frame
        return frame

    def finish(self) -> None:
        numbers = self._last.select_dtypes("number")
        for name in self._last.columns.difference(numbers.columns):
            self._check_labels(self._last[name], _AVERAGE, most=1, tail=3)
        if self._rows < 5 or numbers.empty:
            return
        last = numbers.iloc[-1].dropna().astype(float)
        above = self._sums[last.index] - last
        matches = int(np.sum(np.isclose(last, above, rtol=1e-4, atol=0) & (last != 0)))
        # One match in a short file may be chance; one in a long file, beyond 0/1 columns, is not.
        certain = self._rows >= 20 and np.any(np.isclose(last, above, rtol=1e-9) & (last.abs() > 1))
        if certain or (matches and 2 * matches > len(last)):
            self._refuse(self._last.index, len(self._last) - 1, "is the sum of the rows above it")

    def _check_labels(
        self, column: pd.Series, pattern: re.Pattern[str], most: int, tail: int = 0
    ) -> None:
        if column.dtype.kind != "O":
            return
        try:
            candidates = column.iloc[-tail:].unique()
        except TypeError:  # lists or records, which are refused by name if they are used
            return
        for value in candidates:
            if isinstance(value, str) and pattern.fullmatch(value):
                rows = np.flatnonzero(column.isin([value]))
                if len(rows) <= most:
                    self._refuse(
                        column.index, int(rows[0]), f"says {value!r} in column {column.name!r}"
                    )

    @staticmethod
    def _refuse(labels: pd.Index, position: int, reason: str) -> None:
        raise InputError(
            f"{row_name(labels, position).capitalize()} {reason}, so it looks like a total and not "
            "an observation. Remove it; if it is an observation, relabel it or move it up."
        )


def warn_of_counters(frame: pd.DataFrame, names: Collection[str]) -> None:
    """A numeric ID passes for a measurement, so say so where a column was not chosen by name."""
    for name in names:
        column = frame[name]
        suspect = column.dtype.kind in "iuf" and len(column) > 5 and _COUNTER.fullmatch(name)
        if suspect and column.is_unique and not (column.dropna() % 1).any():
            warn(f"Column {name!r} looks like an ID, and is fitted as a number. See --exclude.")
