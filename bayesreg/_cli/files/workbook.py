"""Excel and OpenDocument workbooks, read as the text that their cells would have in a CSV file."""

import itertools
import zipfile
import zlib
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from ..._data.tables.column_types import label
from ..._util.errors import InputError, listed, unknown_name
from . import xlsx
from .header import Header, find_header, is_number
from .source import SAMPLE_ROWS, Chunk, Source

Cell = tuple[int, int]  # a row and a column, counted from 0
SheetRows = dict[int, list[str]]  # the rows that have cells, by their lines


def chunks(source: Source) -> Iterator[Chunk]:
    with _reading(source.path):
        sheet = _sheet(source)
        rows, uncalculated = _rows(sheet, source)
    # Without these formulas' results, the header cannot be found.
    if uncalculated and (len(rows) < 2 or uncalculated[0][0] < min(rows)):
        raise xlsx.uncalculated_formula(source.path, xlsx.cell_name(*uncalculated[0]))
    header = find_header(list(itertools.islice(rows.items(), SAMPLE_ROWS)), source)
    body = {line: row for line, row in rows.items() if line >= header.below}
    merged_numbers = _fill_merged(body, sheet.merged_cell_ranges if _tells_merges(source) else [])
    columns = [pa.array(column) for column in zip(*body.values(), strict=True)]
    for chunk in header.apply(columns, np.array(list(body))):
        yield chunk._replace(
            uncalculated=_first_in_each_column(uncalculated, header),
            merged_numbers=_first_in_each_column(merged_numbers, header),
        )


def _rows(sheet: Any, source: Source) -> tuple[SheetRows, list[Cell]]:
    """Return the rows below the skipped lines, and the cells with uncalculated formulas."""

    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return label(cell).replace(".", source.decimal or ".")
        return str(cell).replace("\r\n", "\n")

    grid = sheet.to_python(skip_empty_area=False)
    errors, uncalculated = xlsx.unread_cells(source.path, sheet.name)
    for row, column, error in errors:
        grid[row][column] = error
    for row, column in uncalculated:
        if row < len(grid) and column < len(grid[row]):
            grid[row][column] = ""
    rows = {
        line: list(map(text, row))
        for line, row in enumerate(grid, 1)
        if line > source.skip and row.count("") < len(row)
    }
    return rows, [cell for cell in uncalculated if cell[0] >= source.skip]


def _fill_merged(body: SheetRows, ranges: list[tuple[Cell, Cell]]) -> list[Cell]:
    """Copy each merged cell down the rows that it spans, and return the numbers so copied.

    A row with no cell of its own is not in `body`, so a record two rows tall stays one row. Nothing
    is copied sideways, because a value of one column is not a value of the next.
    """
    lines, numbers = list(body), []
    for (top, left), (bottom, _) in sorted(ranges):
        if top + 1 in body and left < len(body[top + 1]):
            value = body[top + 1][left]
            below = lines[bisect(lines, top + 1) : bisect(lines, bottom + 1)]
            empty = [line for line in below if not body[line][left]]
            for line in empty:
                body[line][left] = value
            if empty and is_number(value):
                numbers.append((top, left))
    return numbers


def _tells_merges(source: Source) -> bool:
    """Return whether calamine can report the merged cells of this kind of workbook."""
    return source.path.suffix.lower() != ".ods"


def _first_in_each_column(cells: list[Cell], header: Header) -> dict[str, str]:
    top_rows = {column: row for row, column in reversed(cells) if column in header.names}
    return {header.names[j]: xlsx.cell_name(row, j) for j, row in top_rows.items()}


def _sheet(source: Source) -> Any:
    """Return the sheet that was named, or else the only one with cells. Hidden sheets come last."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_path(source.path)
    names = book.sheet_names
    if source.sheet is not None and source.sheet not in names:
        raise unknown_name("sheet", source.sheet, names)

    def with_cells(names: list[str]) -> list[Any]:
        for name in names:
            xlsx.check_extent(source.path, name)
        sheets = (book.get_sheet_by_name(n, load_merged_cells=_tells_merges(source)) for n in names)
        return [sheet for sheet in sheets if sheet.width]

    if source.sheet:
        filled = with_cells([source.sheet])
    else:
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        filled = with_cells(visible) or with_cells(names)
    if not filled:
        raise InputError(f"{source.path} needs a header and at least one row below it.")
    if len(filled) > 1:
        raise InputError(
            f"{source.path} has the sheets {listed(s.name for s in filled)}. Choose with --sheet."
        )
    return filled[0]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from python_calamine import CalamineError

    of_zip = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError
    damage = CalamineError, ElementTree.ParseError, LookupError, *of_zip
    try:
        yield
    except BaseException as error:  # a panic in calamine is no Exception, and has no public class
        if isinstance(error, damage) or type(error).__name__ == "PanicException":
            raise InputError(f"Cannot read {path} as a workbook: {error}") from None
        raise
