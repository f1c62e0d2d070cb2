"""Converting a chunk's cells to a frame: which are missing, and what type the others have."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._data.tables.column_types import composed, floats, from_arrow, from_text, is_numeric
from ..._data.tables.frames import numeric_column, row_name
from ..._util.errors import InputError, listed, warn
from ..._util.types import Array
from .header import is_number
from .source import SAMPLE_ROWS, Chunk, Source
from .xlsx import uncalculated_formula

_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"}
_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"


@dataclass(frozen=True)
class Reading:
    """Which of a file's columns are read, and as what. The others may hold anything."""

    source: Source
    columns: Sequence[str]
    missing: str = "raise"
    labels: Collection[str] = ()  # those that make factors, so that 3.1 is not 3.10
    words: Collection[str] = ()  # those known to hold text, whatever one chunk of them looks like
    numbers: Collection[str] = ()  # those that should hold numbers
    levels: Mapping[str, Collection[str]] = field(default_factory=dict)  # the levels of a saved fit
    quiet: bool = False  # whether to pass over spreadsheet errors without a warning
    weights: Collection[str] = ()  # a row in which one of these is 0 may lack anything
    time: str | None = None  # the column of times, in which --date-format applies to numbers too
    # For a column whose cells hold a number among other signs, the substitution that leaves it.
    rewritten: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    def frame(self, chunk: Chunk) -> pd.DataFrame:
        columns, missing_rows = {}, {}
        for name in self.columns:
            cells, missing = self.present(chunk, name)
            if missing.any():
                missing_rows[name] = missing
            columns[name] = self._typed(name, self._rewritten(name, cells))
        frame = pd.DataFrame(columns, index=chunk.lines, copy=False)
        for name in self.numbers:
            _check_stray_words(frame[name])
        counted = np.ones(len(frame), dtype=bool)
        for name in self.weights:
            if is_numeric(frame[name]):
                counted &= floats(frame[name]) != 0
        for name, missing in missing_rows.items() if not self.source.is_parquet else ():
            rows = missing & counted
            self._explain(frame[name], chunk.cells[name].filter(rows), chunk.lines[rows])
        return frame

    def present(self, chunk: Chunk, name: str) -> tuple[Any, Array]:
        """Return a column's cells with null for each marker of a missing value, and their rows."""
        cells = self._column(chunk, name)
        if (missing := self._missing(name, cells)).any():
            cells = cells.take(pa.array(np.arange(len(cells)), mask=missing))
        return cells, missing

    def check_units(self, chunk: Chunk) -> None:
        """Refuse a first row that has words above the columns of numbers."""
        if self.source.is_parquet or len(chunk.lines) < 2:
            return
        markers, top = self.source.markers | _ERRORS | {""}, {}
        for name in self.columns:
            head = self._rewritten(name, self._column(chunk, name)[:SAMPLE_ROWS])
            first = head[0].as_py()
            if name not in self.labels and name not in self.words and first not in markers:
                below = (cell for cell in head[1:].to_pylist() if cell not in markers)
                if is_number(first) or (is_number(next(below, "")) and all(map(is_number, below))):
                    top[name] = first
        units = [cell for cell in top.values() if not is_number(cell)]
        if len(units) > 1 or len(units) == len(top) == 1:
            raise InputError(
                f"Line {chunk.lines[0]} has {listed(units, 3)} above columns of numbers, so it "
                "looks like a row of units or a second header. Remove it. If it is a row with "
                "missing values, list their markers with --na."
            )

    def _column(self, chunk: Chunk, name: str) -> Any:
        """Return the cells of a column that is used, which must be the only one of its name."""
        path = self.source.path
        if len(chunk.cells.schema.get_all_field_indices(name)) > 1:
            raise InputError(f"More than one column of {path} is named {name!r}. Rename one.")
        if name in chunk.uncalculated:
            raise uncalculated_formula(path, f"{chunk.uncalculated[name]} (column {name!r})")
        return chunk.cells[name]

    def _rewritten(self, name: str, cells: Any) -> Any:
        if name not in self.rewritten:
            return cells
        return pc.replace_substring_regex(cells.cast(pa.string()), *self.rewritten[name])

    def _typed(self, name: str, cells: Any) -> Any:
        if cells.null_count == len(cells):
            return np.full(len(cells), np.nan)
        cells = _composed(cells) if is_text(cells.type) else cells
        if (dates := self._dates(name, cells)) is not None:
            return dates
        if self.source.is_parquet and name not in self.rewritten:
            return _from_parquet(name, cells)
        if name in self.words:
            return cells.to_numpy()
        return from_text(cells, decimal=self.source.decimal or ".", as_label=name in self.labels)

    def _dates(self, name: str, cells: Any) -> Any:
        """Return the cells in ISO 8601 if `--date-format` is for this column, or else None."""
        written = self.source.date_format
        if not written or not (is_text(cells.type) or pa.types.is_integer(cells.type)):
            return None
        text = pd.Series(cells.cast(pa.string()).to_numpy(), dtype=object)
        if name != self.time and (name in self.labels or text.dropna().map(is_number).all()):
            return None
        try:
            iso = {cell: _iso(cell, written) for cell in text.dropna().unique()}
        except ValueError as error:
            if name != self.time:
                return None
            raise InputError(f"--date-format does not fit column {name!r}: {error}.") from None
        return text.map(iso).to_numpy(object)

    def _missing(self, name: str, cells: Any) -> Array:
        source = self.source
        markers = source.markers if source.is_parquet else source.markers | _ERRORS | {""}
        if source.na is None:
            markers = markers.difference(self.levels.get(name, ()))
        missing = np.zeros(len(cells), dtype=bool)
        if markers and pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if markers and is_text(cells.type):
            missing = pc.is_in(cells, pa.array(markers, cells.type)).to_numpy()
        if source.na:
            # A marker is typed as on the command line, or as in the file.
            typed = pa.array([marker.replace(source.decimal or ".", ".") for marker in markers])
            if len(codes := _numbers(typed, ".").drop_null()):
                missing = missing | _equals(cells, codes, source.decimal or ".")
        return missing

    def _explain(self, column: pd.Series, cells: Any, lines: pd.Index) -> None:
        """Say why cells are missing, where that may come as a surprise."""
        for cell in pc.unique(cells).to_pylist():
            where = row_name(lines, pc.index(cells, cell).as_py())
            imputed = self.missing == "impute" and cell in self.source.markers
            if cell in _ERRORS and not (self.missing == "drop" or imputed):
                raise InputError(
                    f"Column {column.name!r} has the spreadsheet error {cell} in {where}. Correct "
                    "the formula there, or leave out such rows with --drop-missing."
                    + (
                        f" To impute it, list it with --na {cell!r}."
                        if self.missing == "impute"
                        else ""
                    )
                )
            if cell in _ERRORS - self.source.markers and not self.quiet:
                warn(f"Dropping the rows with the spreadsheet error {cell} in {column.name!r}.")
            elif cell and self.missing == "raise" and not (self.source.na or is_numeric(column)):
                raise InputError(
                    f"Column {column.name!r} has a missing value in {where}, written {cell!r}. If "
                    "that is a level, list the file's own markers of missing values with --na "
                    "(--na '' for none). If not, pass --drop-missing or --missing impute."
                )


def is_text(held: Any) -> bool:
    return pa.types.is_string(held) or pa.types.is_large_string(held)


def _iso(cell: str, written: str) -> str:
    date = datetime.strptime(cell, written)
    if cell.isdecimal() and date.strftime(written) != cell:  # 130 could be 13:00 or 1:30.
        raise ValueError(f"{cell!r} lacks a leading zero, so it has several readings")
    return date.isoformat()


def _composed(cells: Any) -> Any:
    """Apply `composed` to a column of text."""
    if pc.all(pc.string_is_ascii(cells)).as_py():
        return cells
    distinct = pc.unique(cells).drop_null()
    normalised = list(map(composed, distinct.to_pylist()))
    return pc.take(pa.array(normalised, cells.type), pc.index_in(cells, distinct))


def _check_stray_words(column: pd.Series) -> None:
    """Refuse words among numbers, which an expression would fail on or would join as text."""
    if not is_numeric(column):
        head = column.dropna().iloc[:SAMPLE_ROWS].astype(str)
        if 2 * sum(map(is_number, head)) > len(head):
            numeric_column(column, f"Column {column.name!r}")


def _from_parquet(name: str, cells: Any) -> Any:
    if pa.types.is_date(cells.type):  # as a level, a day has no hour
        with suppress(ValueError, OverflowError):
            return cells.to_pandas().to_numpy()
    if isinstance(cells.type, pa.ExtensionType):  # such as the periods of pandas
        return cells.to_pandas().array
    column = from_arrow(cells)
    if not (is_text(cells.type) or column.dtype.kind in "biuf"):
        try:  # as a level or in a message, each value must have a spelling
            pd.Series(column).drop_duplicates().astype(str)
        except (ValueError, TypeError, OverflowError, NotImplementedError, pa.ArrowException):
            raise InputError(
                f"Column {name!r} holds values that are neither numbers nor labels ({cells.type}). "
                "Convert it, or leave it out."
            ) from None
    return column


def _numbers(cells: Any, decimal: str) -> Any:
    """Return the cells as numbers, with null where a cell is not one."""
    if decimal != ".":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), decimal, ".")
    with suppress(pa.ArrowInvalid):
        return pc.cast(cells, pa.float64())
    return pc.cast(pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None), pa.float64())


def _equals(cells: Any, codes: Any, decimal: str) -> Array:
    """Return which cells have the numeric value of a code, however they spell it."""
    held = cells.type
    if is_text(held):
        cells = _numbers(cells, decimal)
    elif pa.types.is_decimal(held):
        cells = _numbers(cells.cast(pa.string()), ".")
    elif not (pa.types.is_integer(held) or pa.types.is_floating(held)):
        return np.zeros(len(cells), dtype=bool)
    values = cells.to_numpy()
    with np.errstate(over="ignore"):  # in single precision, -999.9 is another number
        return np.isin(
            values, codes.to_numpy().astype(values.dtype if values.dtype.kind == "f" else float)
        )
