"""What calamine does not tell about a sheet of an xlsx file."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from ..._util.errors import InputError

_MOST_EMPTY_CELLS = 20_000_000


def check_extent(path: Path, sheet: str) -> None:
    """calamine fills the rectangle around all cells, and ends the process if that is too large."""
    xml = _xml(path, sheet)
    if not re.search(rb'r="(?:[A-Za-z]{3,}\d|[A-Za-z]*\d{6})', xml):
        return
    cells = re.findall(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Za-z]+)(\d+)"[^>]*(?<!/)>(?!</)', xml)
    letters = {column.decode().upper() for column, _ in cells}
    right, foot = max(letters, key=_column, default="A"), max((int(r) for _, r in cells), default=1)
    if (_column(right) + 1) * foot > 10 * len(cells) + _MOST_EMPTY_CELLS:
        raise InputError(
            f"The sheet {sheet!r} of {path} reaches to column {right} and row {foot:,}, but is "
            "nearly all empty. Delete the cells that lie far from the table."
        )


def error_cells(path: Path, sheet: str) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of each #DIV/0! and the like, which calamine gives as empty."""
    if b't="e"' not in (xml := _xml(path, sheet)):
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


def _xml(path: Path, sheet: str) -> bytes:
    """Empty for any other kind of workbook."""
    if not zipfile.is_zipfile(path):
        return b""
    with zipfile.ZipFile(path) as archive:
        parts = {name.lower(): name for name in archive.namelist()}
        index = [parts.get(name) for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")]
        if None in index:
            return b""
        book, links = (ElementTree.fromstring(archive.read(str(name))) for name in index)
        entries = (node for node in book.iterfind("{*}sheets/{*}*") if node.get("name") == sheet)
        keys = {value for node in entries for key, value in node.items() if key.endswith("}id")}
        targets = (link.get("Target", "").lower() for link in links if link.get("Id") in keys)
        part = parts.get("xl/" + next(targets, "").lstrip("/").removeprefix("xl/"))
        return archive.read(part) if part else b""


def _column(letters: str) -> int:
    return sum((ord(letter) - ord("@")) * 26**k for k, letter in enumerate(reversed(letters))) - 1
