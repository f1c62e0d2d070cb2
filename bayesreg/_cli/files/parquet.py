"""Parquet, whose columns have types of their own."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from ..._util.progress import Progress
from .header import check_distinct
from .source import UNNAMED_INDEX, Chunk, Source

BATCH = 2**20  # cells


def chunks(source: Source, bar: Progress) -> Iterator[Chunk]:
    with _opened(source) as file:
        names = [name.strip() for name in file.schema_arrow.names]
        check_distinct(names, source.path)
        index = _index_columns(file.schema_arrow)
        start, size = 1, max(BATCH // max(len(names), 1), BATCH // 1000)
        bar.extend(-(-file.metadata.num_rows // size))
        for batch in file.iter_batches(size):
            if len(batch):
                batch.validate(full=True)
                cells = pa.table([_without_views(column) for column in batch.columns], names)
                yield Chunk(cells, pd.RangeIndex(start, start := start + len(batch)), index)
            bar.advance()


def cell_count(source: Source) -> int:
    with _opened(source) as file:
        return file.metadata.num_rows * file.metadata.num_columns


def _opened(source: Source) -> Any:
    from pyarrow import parquet

    return parquet.ParquetFile(
        source.path, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
    )


def _without_views(column: Any) -> Any:
    """Few of Arrow's functions take a view."""
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.large_binary()) if pa.types.is_binary_view(column.type) else column


def _index_columns(schema: Any) -> tuple[str, ...]:
    """The columns in which pandas has stored a frame's index."""
    metadata = schema.pandas_metadata
    stored = metadata.get("index_columns") if isinstance(metadata, dict) else None
    stored = stored if isinstance(stored, list) else []
    return tuple(n.strip() for n in schema.names if n in stored or n.startswith(UNNAMED_INDEX))
