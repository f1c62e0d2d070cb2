"""Excel and OpenDocument workbooks, read as the text that their cells would have in a CSV file."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from ..._data.kinds import label
from ..._util.errors import InputError, listed, unknown_name
from . import xlsx
from .header import find_header
from .source import SAMPLE_ROWS, Chunk, Source


def chunks(source: Source) -> Iterator[Chunk]:
    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return label(cell).replace(".", source.decimal or ".")
        return str(cell).replace("\r\n", "\n")

    with _reading(source.path):
        sheet = _sheet(source)
        grid = [list(map(text, row)) for row in sheet.to_python(skip_empty_area=False)]
        for row, column, error in xlsx.error_cells(source.path, sheet.name):
            grid[row][column] = error
    rows = [row for row in enumerate(grid, 1) if row[0] > source.skip and any(row[1])]
    header = find_header(rows[:SAMPLE_ROWS], source)
    lines, body = zip(*(row for row in rows if row[0] >= header.below), strict=True)
    columns = [pa.array(column) for column in zip(*body, strict=True)]
    yield from header.apply(columns, np.array(lines))


def _sheet(source: Source) -> Any:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_path(source.path)
    names = book.sheet_names
    if source.sheet is not None and source.sheet not in names:
        raise unknown_name("sheet", source.sheet, names)
    names = [source.sheet] if source.sheet else names
    for name in names:
        xlsx.check_extent(source.path, name)
    sheets = [book.get_sheet_by_name(name) for name in names]
    filled = [sheet for sheet in sheets if sheet.width]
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
