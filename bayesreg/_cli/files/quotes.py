"""Cut delimited text into blocks of whole rows, so that no quote can swallow one.

A parser takes all that follows an opening quote for one cell, whether or not the quote was meant.
So rows whose quotes are out of the ordinary are judged here first, and written again plainly.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow.compute as pc

from ..._util.errors import InputError
from ..._util.types import Array
from .header import is_number
from .source import MISSING

WHITESPACE = "whitespace"
_LONGEST_ROW = 2**24  # characters
_WITHIN = r'[^"]*+(?:""[^"]*+)*+'


class TextBlock(NamedTuple):
    text: str  # whole rows, with the dialect's `delimiter` between their cells
    lines: Array  # the line on which each row begins


class Dialect:
    def __init__(self, sep: str) -> None:
        self.aligned = sep == WHITESPACE
        self.delimiter = "\t" if self.aligned else sep
        ends = r" \t" if self.aligned else rf"\x{ord(sep):02x}"
        padding = "[ \t]*+" if self.aligned else "[" + " \t".replace(sep, "") + "]*+"
        between = f"[{ends}]{padding}"
        cell = rf'(?:"{_WITHIN}"|(?!"))[^{ends}\n]*+'
        self._row = re.compile(rf"{padding}{cell}(?:{between}{cell})*+\n")
        self._cells = re.compile(rf'{between}(?:"({_WITHIN})")?+([^{ends}]*+)')
        # Quotes are ordinary where they open a cell and close on the same line.
        self._all_ordinary = rf'^(("[^"\n]*")*[^"{ends}\n]*[{ends}\n])*$'
        self._ordinary = re.compile(rf'[^"]*+(?:(?<![^{ends}\n])(?:"[^"\n]*+")++[^"]*+)*+')

    def split(self, row: str) -> list[str]:
        """Return the cells of a row. A quote that is not closed counts as an ordinary character."""
        return [quoted.replace('""', '"') + rest for quoted, rest in self._parts(row)]

    def rows(self, block: TextBlock) -> Iterator[tuple[int, list[str]]]:
        plain = Dialect(self.delimiter)
        for line, row in zip(block.lines.tolist(), plain._row.finditer(block.text), strict=True):
            yield line, plain.split(row[0][:-1])

    def blocks(self, stream: TextIO, line: int, size: int) -> Iterator[TextBlock]:
        """Yield the rest of a stream that is positioned at the start of `line`."""
        rest = ""
        while more := stream.read(max(size, len(rest))) + stream.readline():
            text = rest + more + ("" if more.endswith("\n") else "\n")
            block, rest, line = self._block(text, line)
            if block.text:
                yield block
            if len(rest) > _LONGEST_ROW:
                break
        if rest:
            raise stray_quote(line, "is not closed")

    def _block(self, text: str, first: int) -> tuple[TextBlock, str, int]:
        """Return the whole rows of a text, any last row with an open quote, and that row's line."""
        pieces: list[str] = []
        continued: list[int] = []
        at, line = 0, first
        while at < len(text):
            stop = self._end_of_ordinary_rows(text, at)
            pieces.append(text[at:stop])
            at, line = stop, line + text.count("\n", at, stop)
            if not (match := self._row.match(text, at)):
                break
            row = match[0][:-1]
            parts = self._parts(row)
            if breaks := row.count("\n"):
                self._check_breaks(row.split("\n"), parts, line)
                continued += range(line + 1, line + breaks + 1)
            cells = [quoted + rest.replace('"', '""') for quoted, rest in parts]
            pieces.append('"' + f'"{self.delimiter}"'.join(cells) + '"\n')
            at, line = match.end(), line + breaks + 1
        lines = np.delete(np.arange(first, line), np.array(continued, dtype=int) - first)
        return TextBlock("".join(pieces), lines), text[at:], line

    def _end_of_ordinary_rows(self, text: str, at: int) -> int:
        if self.aligned:
            return at
        # Arrow's engine is the quicker where every cell is quoted, but cannot say where it fails.
        if not at and (
            '"' not in text or pc.match_substring_regex(text, self._all_ordinary).as_py()
        ):
            return len(text)
        match = self._ordinary.match(text, at)
        return max(at, text.rfind("\n", at, match.end() if match else at) + 1)

    def _parts(self, row: str) -> list[tuple[str, str]]:
        """Return, for each cell, what is within its quotes and what follows them."""
        return self._cells.findall(self.delimiter + (row.rstrip(" \t") if self.aligned else row))

    def _check_breaks(self, lines: list[str], parts: list[tuple[str, str]], line: int) -> None:
        """Refuse a quoted cell that swallows several rows of the table.

        Lines of text are allowed.
        """
        closed_midway = any(rest.strip() for quoted, rest in parts if "\n" in quoted)
        if closed_midway or self._are_rows(lines, [quoted or rest for quoted, rest in parts]):
            last = line + len(lines) - 1
            raise stray_quote(line, f"runs on to line {last}, over what look like rows")

    def _are_rows(self, lines: list[str], cells: list[str]) -> bool:
        """Return whether two lines are each as wide as the row, and have numbers where it has."""
        lines = [line for line in lines if line.strip()]
        least = 0 if self.aligned else len(cells) - 1
        wide = [line for line in lines if line.count(self.delimiter) >= least]
        if len(wide) < 2:
            return False
        rows = [row for row in map(self.split, wide) if len(row) >= len(cells)]
        # Cells that follow the quote are counted from the right, as it may hold separators.
        broken = next(j for j, cell in enumerate(cells) if "\n" in cell)
        numeric = [
            j - len(cells) * (j > broken) for j, cell in enumerate(cells) if is_number(cell.strip())
        ]
        if not numeric:
            alike = max(Counter(map(len, rows)).values(), default=0)
            return alike > max(1, len(lines) / 2)

        def numbers(row: list[str]) -> int:
            values = (row[j].strip() for j in numeric)
            return sum(not cell or cell in MISSING or is_number(cell) for cell in values)

        return sum(2 * numbers(row) > len(numeric) for row in rows) > 1


def stray_quote(line: int, fault: str) -> InputError:
    return InputError(
        f'A quote (") in line {line} {fault}. Remove it, or put its cell in quotes and double the '
        'quote inside: "5"" wide". If the cell is right, save the table as xlsx or Parquet.'
    )
