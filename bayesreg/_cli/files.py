"""Read CSV, TSV, Excel and Parquet files in chunks, with rows labelled by their line numbers."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._data.terms.levels import label
from .._util.errors import InputError, listed, unknown_name
from .cells import check_thousands, find_header, typed

_SEPARATORS = (",", ";", "\t", "|")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_SAMPLE_ROWS = 200

Chunk = tuple[Any, pd.Index]  # an Arrow table of cells as the file has them, and its line numbers


def _joined(parts: list[Chunk]) -> Chunk:
    labels = parts[0][1].append([labels for _, labels in parts[1:]])
    return pa.concat_tables(cells for cells, _ in parts), labels


@dataclass(frozen=True)
class Source:
    path: Path
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip: int = 0
    sheet: str | None = None

    @property
    def is_text(self) -> bool:
        return not (self._is_parquet or self.path.suffix.lower() in _WORKBOOKS)

    @property
    def _is_parquet(self) -> bool:
        return self.path.suffix.lower() in (".parquet", ".pq")

    def is_large(self) -> bool:
        """Whether it has more than about ten million cells."""
        if self._is_parquet:
            with self._reading():
                shape = self._parquet().metadata
            return shape.num_rows * shape.num_columns > 10**7
        return self.is_text and self.path.is_file() and self.path.stat().st_size > 10**8

    def chunks(self) -> Iterator[Chunk]:
        read = self._text if self.is_text else self._columns if self._is_parquet else self._workbook
        held: list[Chunk] = []
        with self._reading():
            for chunk in read():
                held.append(chunk)
                if len(held) > 2:
                    yield held.pop(0)
        if held:  # the last may be so short that a factor in it would look like an ID
            yield _joined(held)

    def frame(self, cells: Any, labels: pd.Index, text: Collection[str] = ()) -> pd.DataFrame:
        """Cells as numbers wherever a whole column is numbers, except in the `text` columns."""
        if self._is_parquet:
            return cells.to_pandas(ignore_metadata=True).set_axis(labels)
        return typed(cells, labels, self.decimal or ".", text)

    def whole(self) -> pd.DataFrame:
        parts = list(self.chunks())
        if not parts:
            raise InputError(f"{self.path} has no rows below its header.")
        return self.frame(*_joined(parts))

    def separator(self) -> str:
        """The given one, or else the one that splits the most lines."""
        if self.sep:
            return self.sep

        def agreement(sep: str) -> int:
            return sum(len(cells) > 1 for _, cells in self._sample(sep))

        scores = {sep: agreement(sep) for sep in _SEPARATORS}
        best = [sep for sep in scores if scores[sep] == max(scores.values())]
        if len(best) > 1 and scores[best[0]]:
            raise InputError(
                f"{self.path} could be separated by {listed(best)}. Say which with --sep."
            )
        return best[0]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        if not self.path.is_file():
            raise InputError(f"There is no file {self.path}.")
        try:
            yield
        except InputError:
            raise
        except (ValueError, LookupError, OSError, csv.Error, pa.ArrowException) as error:
            if isinstance(error, UnicodeError | LookupError) or "UTF8" in str(error):
                raise InputError(
                    f"{self.path} is not {self.encoding} text. Give its encoding, such as "
                    "--encoding cp1252 (Excel on Windows) or --encoding utf-16."
                ) from None
            raise InputError(f"Cannot read {self.path}: {error}") from None

    def _sample(self, sep: str) -> list[tuple[int, list[str]]]:
        """The first rows after the skipped lines, each with the number of its last line."""
        with io.TextIOWrapper(pa.input_stream(self.path), self.encoding, newline="") as text:
            lines = (line.lstrip("\ufeff") for line in itertools.islice(text, self.skip, None))
            reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")
            rows = [
                (self.skip + reader.line_num, row) for row in itertools.islice(reader, _SAMPLE_ROWS)
            ]
        if any("\0" in cell for _, row in rows for cell in row):
            raise UnicodeError
        return rows

    def _text(self) -> Iterator[Chunk]:
        from pyarrow import csv as arrow_csv

        sep = self.separator()
        sample = self._sample(sep)
        header = find_header(sample, self.path)
        if sep == ";" and self.decimal is None:
            check_thousands(header, sample)
        skipped: list[int] = []
        ragged: list[Any] = []

        def on_ragged(row: Any) -> str:
            blank = not re.sub(rf'[\s"{re.escape(sep)}]', "", row.text)
            (skipped if blank else ragged).append(row.number if blank else row)
            return "skip" if blank else "error"

        positions = [str(j) for j in range(header.width)]
        options = (
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=max(2**22, 2000 * header.width),
                skip_rows=header.line,
                column_names=positions,
                encoding=self.encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=sep,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
        start = header.line + 1
        try:
            for batch in arrow_csv.open_csv(self.path, *options):
                lines = np.arange(start, start + len(batch) + len(skipped))
                lines = lines[~np.isin(lines, skipped)][: len(batch)]
                if len(lines):
                    start = lines[-1] + 1
                    yield from header.apply(batch.columns, lines)
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise InputError(
                f"Line {ragged[0].number} of {self.path} has {ragged[0].actual_columns} cell(s) "
                f"where the others have {header.width}: {ragged[0].text[:60]!r}. Remove any note "
                f"below the table, quote cells that contain {sep!r}, or give the separator with "
                "--sep."
            ) from None

    def _workbook(self) -> Iterator[Chunk]:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            book = CalamineWorkbook.from_path(self.path)
            names = book.sheet_names
            if self.sheet is not None and self.sheet not in names:
                raise unknown_name("sheet", self.sheet, names)
            sheets = [
                book.get_sheet_by_name(name) for name in ([self.sheet] if self.sheet else names)
            ]
        except CalamineError as error:
            raise InputError(f"Cannot read {self.path} as a workbook: {error}") from None
        filled = [sheet for sheet in sheets if sheet.width] or sheets[:1]
        if len(filled) > 1:
            raise InputError(
                f"{self.path} has the sheets {listed(s.name for s in filled)}. Choose with --sheet."
            )

        def text(cell: Any) -> str:
            return (
                label(cell).replace(".", self.decimal or ".")
                if isinstance(cell, float)
                else str(cell)
            )

        grid = enumerate(filled[0].to_python(skip_empty_area=False), 1)
        rows = [(line, [text(cell) for cell in row]) for line, row in grid if line > self.skip]
        header = find_header(rows[:_SAMPLE_ROWS], self.path)
        lines, body = zip(*(row for row in rows if row[0] > header.line), strict=True)
        yield from header.apply(
            [pa.array(column) for column in zip(*body, strict=True)], np.array(lines)
        )

    def _parquet(self) -> Any:
        from pyarrow import parquet

        return parquet.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False)

    def _columns(self) -> Iterator[Chunk]:
        file = self._parquet()
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        start = 1
        for batch in file.iter_batches(max(2**20 // max(len(names), 1), 1000), columns=names):
            cells = pa.Table.from_batches([batch]).rename_columns([name.strip() for name in names])
            yield cells, pd.RangeIndex(start, start := start + len(batch))
