"""What calamine does not report about a sheet of an xlsx file."""

import io
import re
import zipfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ..._util.errors import InputError

_MOST_EMPTY_CELLS = 20_000_000


class Unread(NamedTuple):
    """The cells that calamine gives as empty or as 0. Rows and columns count from 0."""

    errors: list[tuple[int, int, str]]  # the row, column and text of each #DIV/0! and the like
    uncalculated: list[tuple[int, int]]  # formulas whose result the file does not hold


def check_extent(path: Path, sheet: str) -> None:
    """Refuse a huge and nearly empty sheet, whose whole rectangle calamine would try to fill."""
    xml, _ = _xml(path, sheet)
    very_far = re.search(rb'r="(?:[A-Za-z]{3,}\d|[A-Za-z]*\d{6})', xml)
    wide_and_long = re.search(rb'r="[A-Za-z]{2}\d', xml) and re.search(rb'r="[A-Za-z]*\d{5}', xml)
    if not (very_far or wide_and_long):  # the sheet lies within A1:ZZ9999 or A1:Z99999
        return
    cells = re.findall(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Za-z]+)(\d+)"[^>]*(?<!/)>(?!</)', xml)
    letters = {column.decode().upper() for column, _ in cells}
    right, foot = max(letters, key=_column, default="A"), max((int(r) for _, r in cells), default=1)
    if (_column(right) + 1) * foot > 10 * len(cells) + _MOST_EMPTY_CELLS:
        raise InputError(
            f"The sheet {sheet!r} of {path} reaches to column {right} and row {foot:,}, but is "
            "nearly all empty. Delete the cells that lie far from the table."
        )


def unread_cells(path: Path, sheet: str) -> Unread:
    """Find the errors and the uncalculated formulas of a sheet.

    A library that writes a formula cannot calculate it. openpyxl stores no result. XlsxWriter
    stores 0, unless it is given the result, and marks the workbook to be calculated on opening.
    """
    xml, awaits_calculation = _xml(path, sheet)
    unread = Unread([], [])
    if b't="e"' not in xml and not re.search(rb"<(?:\w+:)?f[\s>]", xml):
        return unread
    row = column = -1
    for event, node in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
        match event, node.tag.rpartition("}")[2]:
            case "start", "row":
                row, column = int(node.get("r", row + 2)) - 1, -1
            case "end", "c":
                letters = node.get("r", "").rstrip("0123456789").upper()
                column = _column(letters) if letters else column + 1
                children = {child.tag.rpartition("}")[2]: child for child in node}
                result = children["v"].text if "v" in children else None
                if node.get("t") == "e" and result:
                    unread.errors.append((row, column, result))
                elif (formula := children.get("f")) is not None:
                    empty_text = node.get("t") in ("str", "inlineStr")
                    placeholder = awaits_calculation and result == "0" and node.get("t") != "b"
                    if placeholder or not (result or empty_text):
                        unread.uncalculated.extend((row, j) for j in _filled_by(formula, column))
            case "end", "row":
                node.clear()
    return unread


def uncalculated_formula(path: Path, cell: str) -> InputError:
    return InputError(
        f"The formula in cell {cell} of {path} has not been calculated, as happens when a script "
        "writes the file. Open the file in a spreadsheet program, recalculate it (Ctrl+Shift+F9 in "
        "LibreOffice) and save it; or write values in place of the formulas."
    )


def cell_name(row: int, column: int) -> str:
    """Name a cell as a spreadsheet does. Row 1 and column 27, counted from 0, are AB2."""
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def _filled_by(formula: ElementTree.Element, column: int) -> range:
    """Return the columns that a formula fills.

    Only the first cell of an array holds its formula.
    """
    corners = re.findall("[A-Z]+", formula.get("ref", "")) if formula.get("t") == "array" else []
    return range(column, (_column(corners[-1]) if corners else column) + 1)


def _xml(path: Path, sheet: str) -> tuple[bytes, bool]:
    """Return an xlsx sheet's XML, or nothing, and whether it is calculated on opening."""
    if not zipfile.is_zipfile(path):
        return b"", False
    with zipfile.ZipFile(path) as archive:
        parts = {name.lower(): name for name in archive.namelist()}
        index = [parts.get(name) for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")]
        if None in index:
            return b"", False
        book, links = (ElementTree.fromstring(archive.read(str(name))) for name in index)
        entries = (node for node in book.iterfind("{*}sheets/{*}*") if node.get("name") == sheet)
        keys = {value for node in entries for key, value in node.items() if key.endswith("}id")}
        targets = (link.get("Target", "").lower() for link in links if link.get("Id") in keys)
        part = parts.get("xl/" + next(targets, "").lstrip("/").removeprefix("xl/"))
        on_load = book.find("{*}calcPr[@fullCalcOnLoad]")
        awaits_calculation = on_load is not None and on_load.get("fullCalcOnLoad") in ("1", "true")
        return archive.read(part) if part else b"", awaits_calculation


def _column(letters: str) -> int:
    return sum((ord(letter) - ord("@")) * 26**k for k, letter in enumerate(reversed(letters))) - 1
