"""Reading delimited text, such as CSV."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from ..._util.errors import InputError, listed
from ..._util.progress import Progress
from .header import Header, find_header, is_number
from .quotes import WHITESPACE, Dialect, TextBlock, stray_quote
from .source import SAMPLE_ROWS, Chunk, Sample, Source

BLOCK = 2**22  # characters
_SEPARATORS = (",", ";", "\t", "|")
_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")


def chunks(source: Source, bar: Progress) -> Iterator[Chunk]:
    sep = separator(source)
    dialect = Dialect(sep)
    sample = _sample(source, dialect)
    header = find_header(sample, source)
    if sep == ";" and source.decimal is None:
        _check_thousands(header, sample)
    with _opened(source, header.below - 1) as stream:
        size = max(BLOCK, BLOCK // 2000 * header.width)
        bar.extend(source.path.stat().st_size // size + 1)
        for block in dialect.blocks(stream, header.below, size):
            yield from header.apply(*_parsed(block, dialect, header.width, source))
            bar.advance()


def separator(source: Source) -> str:
    """Return the user's separator, or else the one that splits the most lines."""
    with _opened(source, source.skip) as stream:
        head = "".join(itertools.islice(filter(str.strip, stream), SAMPLE_ROWS))
    if "\0" in head:
        raise InputError(
            f"{source.path} has NUL characters, so it is damaged or is not {source.encoding} text. "
            "Remove them, or give its encoding, such as --encoding utf-16."
        )
    if source.sep:
        return source.sep
    lines = re.sub(r'(?<![^,;|\s])(?:"[^"]*+")++', "_", head).split("\n")
    scores = {sep: sum(sep in line for line in lines) for sep in _SEPARATORS}
    best = [sep for sep in scores if scores[sep] == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise InputError(
            f"{source.path} could be separated by {listed(best)}. Say which with --sep."
        )
    if _is_aligned(lines, best[0], source):
        raise InputError(f"{source.path} seems to be aligned with spaces. Pass --sep whitespace.")
    return best[0]


def has_decimal_commas(source: Source) -> bool:
    """Return whether a file with semicolons has a comma in some number, and a point in none."""
    if separator(source) != ";":
        return False
    cells = (cell.strip() for _, row in _sample(source, Dialect(";")) for cell in row)
    numbers = [cell for cell in cells if _DECIMAL.fullmatch(cell)]
    # The comma in 1,234 may mark thousands.
    certain = any(not re.search(r"(?<!\d)[1-9]\d{0,2},\d{3}$", cell) for cell in numbers)
    return certain and not any("." in cell for cell in numbers)


def _is_aligned(lines: list[str], sep: str, source: Source) -> bool:
    """Return whether the header and the rows below it only make sense when split at spaces."""
    first, *rows = (line.split() for line in lines)
    name = lines[0].strip()
    if sep in name or len(first) < 2:
        return False
    wanted = {column.casefold() for column in source.wanted([name])}
    if name.casefold() in wanted:
        return False
    if len(wanted.intersection(map(str.casefold, first))) > 1 and sep not in "".join(lines):
        return True
    # A row may have a label that the header does not name.
    like = [row for row in rows if len(row) - len(first) in (0, 1) and any(map(is_number, row))]
    return 2 * sum(not any(sep in (c[0], c[-1]) for c in row) for row in like) > len(rows)


@contextmanager
def _opened(source: Source, skip: int) -> Iterator[TextIO]:
    encoding = "utf-8-sig" if codecs.lookup(source.encoding).name == "utf-8" else source.encoding
    with io.TextIOWrapper(pa.input_stream(source.path), encoding) as stream:
        for _ in itertools.islice(stream, skip):
            pass
        yield stream


def _sample(source: Source, dialect: Dialect) -> Sample:
    with _opened(source, source.skip) as stream:
        blocks = dialect.blocks(stream, source.skip + 1, 2**14)
        rows = (row for block in blocks for row in dialect.rows(block))
        return list(itertools.islice((row for row in rows if "".join(row[1]).strip()), SAMPLE_ROWS))


def _check_thousands(header: Header, sample: Sample) -> None:
    """Refuse a cell such as 1.234 in a file with semicolons, where the point may mark thousands."""
    for j, name in header.names.items():
        cells = [row[j].strip() for line, row in sample if line > header.line and j < len(row)]
        dotted = [cell for cell in cells if "." in cell]
        if dotted and all(re.fullmatch(r"-?[1-9]\d{0,2}(\.\d{3})+", cell) for cell in dotted):
            raise InputError(
                f"In column {name!r}, the point in {dotted[0]} could mark decimals or thousands. "
                "Pass --decimal . for decimals, or save the file without thousands separators."
            )


def _parsed(
    block: TextBlock, dialect: Dialect, width: int, source: Source
) -> tuple[list[Any], Any]:
    """Return the columns of a block, and the lines of their rows."""
    from pyarrow import csv

    odd: list[Any] = []

    def on_ragged(row: Any) -> str:
        odd.append(row)
        return "error" if "".join(Dialect(dialect.delimiter).split(row.text)).strip() else "skip"

    data, positions = block.text.encode(), [str(j) for j in range(width)]
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=positions),
            csv.ParseOptions(
                delimiter=dialect.delimiter, ignore_empty_lines=False, invalid_row_handler=on_ragged
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        if not odd:
            raise
        raise _ragged(
            odd[-1], int(block.lines[odd[-1].number - 1]), dialect, width, source
        ) from None
    return table.columns, np.delete(block.lines, [row.number - 1 for row in odd])


def _ragged(row: Any, line: int, dialect: Dialect, width: int, source: Source) -> InputError:
    if breaks := row.text.count("\n"):
        fault = (
            f"runs on to line {line + breaks}, and leaves {row.actual_columns} cell(s) of {width}"
        )
        return stray_quote(line, fault)
    shown, remedy = row.text, f"quote cells that contain {dialect.delimiter!r}, or check --sep"
    if dialect.aligned:
        shown = " ".join(Dialect(dialect.delimiter).split(row.text))
        remedy = "quote cells that contain spaces, and write NA in empty ones"
    elif dialect.delimiter.isspace():
        remedy += f" (--sep {WHITESPACE} reads aligned columns)"
    return InputError(
        f"Line {line} of {source.path} has {row.actual_columns} cell(s) where the others have "
        f"{width}: {shown[:60]!r}. Remove any note below the table, {remedy}."
    )
