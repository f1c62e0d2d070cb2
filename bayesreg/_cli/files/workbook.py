"""Excel and OpenDocument workbooks, read as the text that their cells would have in a CSV file."""

import io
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
        for row, column, error in _error_cells(source.path, sheet.name):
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
    sheets = [book.get_sheet_by_name(name) for name in ([source.sheet] if source.sheet else names)]
    filled = [sheet for sheet in sheets if sheet.width]
    if not filled:
        raise InputError(f"{source.path} needs a header and at least one row below it.")
    if len(filled) > 1:
        raise InputError(
            f"{source.path} has the sheets {listed(s.name for s in filled)}. Choose with --sheet."
        )
    return filled[0]


def _error_cells(path: Path, sheet: str) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of each #DIV/0! and the like, which calamine gives as empty."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        part = _part(archive, sheet)
        if part is None or b't="e"' not in (xml := archive.read(part)):
            return
        row = column = -1
        for event, node in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
            match event, node.tag.rpartition("}")[2]:
                case "start", "row":
                    row, column = int(node.get("r", row + 2)) - 1, -1
                case "end", "c":
                    letters = node.get("r", "").rstrip("0123456789").upper()
                    column = _column(letters) if letters else column + 1
                    if node.get("t") == "e" and (error := node.findtext("{*}v")):
                        yield row, column, error
                case "end", "row":
                    node.clear()


def _part(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """Where an xlsx file keeps a sheet. Other kinds of workbook have no such part."""
    if "xl/workbook.xml" not in archive.namelist():
        return None
    book, links = (
        ElementTree.fromstring(archive.read(name))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    entries = (node for node in book.iterfind("{*}sheets/{*}sheet") if node.get("name") == sheet)
    keys = {value for node in entries for key, value in node.items() if key.endswith("}id")}
    targets = (link.get("Target", "") for link in links if link.get("Id") in keys)
    return next((t[1:] if t.startswith("/") else f"xl/{t}" for t in targets), None)


def _column(letters: str) -> int:
    return sum((ord(letter) - ord("@")) * 26**k for k, letter in enumerate(reversed(letters))) - 1


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from python_calamine import CalamineError

    damage = CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError
    try:
        yield
    except BaseException as error:  # a panic in calamine is no Exception, and has no public class
        if isinstance(error, damage) or type(error).__name__ == "PanicException":
            raise InputError(f"Cannot read {path} as a workbook: {error}") from None
        raise
