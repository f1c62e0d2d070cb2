"""Read delimited text, workbooks and Parquet in chunks, with rows labelled by their lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from ..._util.errors import InputError, warn
from ..._util.progress import Progress
from . import parquet, text, workbook
from .header import respelled
from .quotes import Dialect
from .source import Chunk, Source, joined


def read(source: Source, bar: Progress) -> Iterator[Chunk]:
    """Yield the file's chunks. There is at least one, and none of them is empty."""
    reader = parquet if source.is_parquet else text
    held: list[Chunk] = []
    with _reading(source):
        for chunk in workbook.chunks(source) if source.is_workbook else reader.chunks(source, bar):
            held.append(chunk)
            if len(held) > 2:
                yield held.pop(0)
        if not held:
            raise InputError(f"{source.path} has no rows below its header.")
        # The last may be so short that a factor in it would look like an ID.
        yield joined(held)._replace(last=True)


def with_decimal_mark(source: Source) -> Source:
    """Return the source with decimal commas, if no mark was given and its cells leave no doubt."""
    if source.decimal or not source.is_text:
        return source
    with _reading(source):
        if not text.has_decimal_commas(source):
            return source
    warn(f"Reading the commas in the numbers of {source.path} as decimal marks.")
    return replace(source, decimal=",")


def spelled_as_wanted(source: Source, chunk: Chunk) -> list[str]:
    """Return the names of a chunk's columns, in the letter case that the command looks for."""
    return respelled(chunk.cells.column_names, source.wanted(chunk.names))


def output_separator(source: Source) -> str:
    """Return the separator for a table that repeats the file's own cells."""
    if not source.is_text:
        return ";" if source.decimal == "," else ","
    return Dialect(text.separator(source)).delimiter


def is_large(source: Source) -> bool:
    """Return whether the file has more than about ten million cells."""
    with _reading(source):
        if source.is_parquet:
            return parquet.cell_count(source) > 10**7
        return source.is_text and source.path.stat().st_size > 10**8


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    if source.path.is_dir():
        if not source.is_parquet:
            raise InputError(
                f"{source.path} is a folder. Give a file, or a folder of Parquet files whose name "
                "ends in .parquet."
            )
    elif not source.path.is_file():
        raise InputError(f"There is no file {source.path}.")
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, OSError, pa.ArrowException) as error:
        if source.is_text and isinstance(error, UnicodeError | LookupError):
            raise InputError(
                f"{source.path} is not {source.encoding} text. Give its encoding, such as "
                "--encoding cp1252 (Excel on Windows) or --encoding utf-16."
            ) from None
        raise InputError(f"Cannot read {source.path}: {error}") from None
