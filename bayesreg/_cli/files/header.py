"""Find the row that names the columns of a grid of text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._data.tables.column_types import composed
from ..._util.errors import InputError, listed, warn
from ..._util.types import Array
from .source import Chunk, Sample, Source

_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?")


class Header(NamedTuple):
    line: int
    below: int  # the line of the first row
    names: dict[int, str]  # by position; columns without a name are not part of the table
    width: int  # the number of cells in the rows below it

    def apply(self, columns: list[Any], lines: Array) -> Iterator[Chunk]:
        """Yield the named columns, trimmed and without empty rows, if any row is left."""
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
        filled = np.array([pc.binary_length(column).to_numpy() > 0 for column in columns])
        for j in sorted(set(range(1, len(columns))) - self.names.keys()):
            if filled[j].any():
                at = int(filled[j].argmax())
                short = j == len(self.names) == len(columns) - 1 and filled[j].all()
                labels = ' If the rows begin with labels, as in R, begin the header with "".'
                raise InputError(
                    f"Line {lines[at]} has {columns[j][at].as_py()!r} in column {j + 1}, which has "
                    f"no name in line {self.line}. Name that column, or check --sep and --skip."
                    + (labels if short else "")
                )
        names = {0: ""} | self.names
        cells = pa.table([columns[j] for j in names], list(names.values()))
        keep = filled.any(axis=0)
        if keep.any():
            cells = cells if keep.all() else cells.filter(keep)
            yield Chunk(cells, pd.Index(lines[keep], name="line"), () if names[0] else ("",))


def find_header(sample: Sample, source: Source) -> Header:
    """Take the first nonempty line as the header, unless it looks like a title or a row of data.

    A title is skipped if a later line names every column, and some that the command looks for.
    """
    path = source.path
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in sample]
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if len(rows) < 2:
        raise InputError(f"{path} needs a header and at least one row below it.")
    line, first = rows[0]
    widths = Counter(len(cells) for _, cells in reversed(rows[1:]))
    width = max(widths, key=lambda width: (widths[width], width == len(first)))
    names = {j: name for j, name in enumerate(first) if name}
    lower = rows[len(rows) // 2 :]
    used = {j for _, cells in lower for j, cell in enumerate(cells) if cell}
    # An unnamed first column holds row labels, as pandas and R write them.
    unnamed = used - names.keys() - ({0} if not first[0] else set())
    numeric = used - {j for _, row in lower for j, c in enumerate(row) if c and not is_number(c)}
    wanted = _folded(source.wanted(list(names.values())))
    present = wanted & _folded(first)
    for later, cells in rows[1 : min(len(rows) - 1, 30)]:
        complete = all(j < len(cells) and cells[j] for j in used - {0} or used)
        words = not any(is_number(cells[j]) for j in numeric if j < len(cells))
        named = wanted & _folded(cells)  # a factor's level may spell one name, but hardly all
        if (unnamed and complete and words and (named or not present)) or (
            named > present and (named == wanted or not present) and (words or len(named) > 1)
        ):
            if complete and words and named > present and (unnamed or numeric):
                warn(
                    f"Taking line {later} of {path} for the header, and skipping what is above it."
                )
                return find_header([row for row in sample if row[0] >= later], source)
            raise InputError(
                f"Line {line} of {path} ({listed(names.values(), 2)}) looks like a title, and line "
                f"{later} like the header. Pass --skip {later - 1}."
            )
    like_a_row = all(map(is_number, names.values())) or (
        numeric and all(is_number(names.get(j, "")) for j in numeric)
    )
    if like_a_row and not present:
        raise InputError(
            f"Line {line} of {path} holds numbers, not the names of columns. Add a header."
        )
    if max(names) >= width:
        raise InputError(
            f"The header of {path} names {max(names) + 1} columns, but its rows have {width} "
            "cell(s). Check --sep and --skip."
        )
    if 0 in used and 0 not in names:
        warn(f"The first column of {path} has no name, so it is taken for row labels and left out.")
    return Header(line, rows[1][0], names, width)


def respelled(names: Sequence[str], wanted: Collection[str]) -> list[str]:
    """Replace each name that differs from a wanted one only in letter case or Unicode form."""
    lacking = {_fold(name): name for name in set(wanted).difference(names)}
    spellings = Counter(map(_fold, {*names, *wanted}))
    changes = {
        name: lacking[_fold(name)]
        for name in names
        if _fold(name) in lacking and spellings[_fold(name)] == 2 and name not in wanted
    }
    if changes:
        warn(f"Reading the column(s) {listed(changes)} as {listed(changes.values())}.")
    return [changes.get(name, name) for name in names]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _folded(names: Iterable[str]) -> set[str]:
    return set(map(_fold, names))


def _fold(name: str) -> str:
    return composed(name).casefold()
