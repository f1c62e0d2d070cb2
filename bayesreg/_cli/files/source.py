"""A file with the flags that say how to read it, and the chunks that it is read into."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
SAMPLE_ROWS = 200
UNNAMED_INDEX = "__index_level_"

Sample = list[tuple[int, list[str]]]  # the first rows, each with the line on which it begins


@dataclass(frozen=True)
class Source:
    path: Path
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip: int = 0
    sheet: str | None = None
    na: Sequence[str] | None = None
    date_format: str | None = None
    # Given a header, the columns that the command looks for. They help to tell a header from a row.
    wanted: Callable[[list[str]], set[str]] = lambda names: set()

    @property
    def is_parquet(self) -> bool:
        return self.path.suffix.lower() in (".parquet", ".pq")

    @property
    def is_workbook(self) -> bool:
        return self.path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")

    @property
    def is_text(self) -> bool:
        return not (self.is_parquet or self.is_workbook)

    @property
    def markers(self) -> set[str]:
        """The markers of a missing value. Parquet has nulls, so it has no default markers."""
        default = () if self.is_parquet else MISSING
        return {marker.strip() for marker in (default if self.na is None else self.na)}


class Chunk(NamedTuple):
    cells: Any  # an Arrow table, as the file has them; its column names may repeat
    lines: pd.Index
    row_labels: tuple[str, ...] = ()  # the columns that name the rows, such as a stored index
    last: bool = False
    categorical: tuple[str, ...] = ()  # the columns that the file declares to be factors
    # For each column that has one, the first cell that is a formula without a result, and the
    # first number that is merged over several rows.
    uncalculated: Mapping[str, str] = {}
    merged_numbers: Mapping[str, str] = {}

    def renamed(self, names: list[str]) -> "Chunk":
        new = dict(zip(self.cells.column_names, names, strict=True))
        return self._replace(
            cells=self.cells.rename_columns(names),
            row_labels=tuple(new[name] for name in self.row_labels),
            categorical=tuple(new[name] for name in self.categorical),
            uncalculated={new[name]: cell for name, cell in self.uncalculated.items()},
            merged_numbers={new[name]: cell for name, cell in self.merged_numbers.items()},
        )

    @property
    def names(self) -> list[str]:
        """The distinct names of the columns, leaving out row labels that the file does not name."""
        unnamed = {name for name in self.row_labels if name.startswith(UNNAMED_INDEX)}
        distinct = dict.fromkeys(self.cells.column_names)
        return [name for name in distinct if name and name not in unnamed]


def joined(parts: Sequence[Chunk]) -> Chunk:
    lines = parts[0].lines.append([part.lines for part in parts[1:]])
    return parts[-1]._replace(cells=pa.concat_tables(part.cells for part in parts), lines=lines)
