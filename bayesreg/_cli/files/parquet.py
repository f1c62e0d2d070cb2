"""Parquet, whose columns have types of their own: one file, or a folder of parts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from ..._util.errors import InputError, listed
from ..._util.progress import Progress
from .source import UNNAMED_INDEX, Chunk, Source

BATCH = 2**20  # cells


class _Part(NamedTuple):
    path: Path
    schema: Any
    rows: int
    width: int
    keys: dict[str, Any]  # the columns that a path such as year=2024/part-0.parquet holds


def chunks(source: Source, bar: Progress) -> Iterator[Chunk]:
    parts, key_fields = _parts(source.path)
    schema = _common_schema(parts)
    key_fields = [field for field in key_fields if field.name not in schema.names]
    names = [field.name.strip() for field in (*schema, *key_fields)]
    index = _index_columns(schema)
    categorical = tuple(name for name in _categorical_columns(schema) if name in names)
    start, size = 1, max(BATCH // max(len(names), 1), BATCH // 1000)
    bar.extend(sum(-(-part.rows // size) for part in parts))
    for part in parts:
        with _opened(part.path) as file:
            for batch in file.iter_batches(size):
                if rows := len(batch):
                    batch.validate(full=True)
                    if batch.schema != schema:
                        batch = batch.select(schema.names).cast(schema)
                    columns = [_without_views(column) for column in batch.columns]
                    for field in key_fields:
                        key = pa.scalar(part.keys.get(field.name), field.type)
                        columns.append(pa.repeat(key, rows))
                    lines = pd.RangeIndex(start, start := start + rows)
                    yield Chunk(pa.table(columns, names), lines, index, categorical=categorical)
                bar.advance()


def cell_count(source: Source) -> int:
    return sum(part.rows * part.width for part in _parts(source.path)[0])


def _parts(path: Path) -> tuple[list[_Part], list[Any]]:
    """Return the files of a table, and the fields that the names of their folders hold."""
    if not path.is_dir():
        return [_part(path, {})], []
    from pyarrow import dataset

    folder = dataset.dataset(path, format="parquet", partitioning="hive")
    if not folder.files:
        raise InputError(f"The folder {path} holds no Parquet files.")
    parts = _with_keys(folder)
    keys = {name for part in parts for name in part.keys}
    fields = [field for field in folder.schema if field.name in keys]
    if not fields:
        return parts, []
    # Arrow reads k=007 and k=7 as one number. Where that merges folders, the keys are labels.
    as_text = dataset.partitioning(pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive")
    spelled = _with_keys(dataset.dataset(path, as_text.schema, partitioning=as_text))
    for j, name in enumerate(field.name for field in fields):
        if len({p.keys.get(name) for p in spelled}) > len({p.keys.get(name) for p in parts}):
            fields[j] = pa.field(name, pa.dictionary(pa.int32(), pa.string()))
            for part, twin in zip(parts, spelled, strict=True):
                part.keys[name] = twin.keys.get(name)
    return parts, fields


def _with_keys(folder: Any) -> list[_Part]:
    """Return a folder's files in the order of writing, in which part.2 comes before part.10."""
    from pyarrow.dataset import get_partition_keys

    def order(file: Any) -> list[Any]:
        pieces = re.split(r"([0-9]+)", file.path)
        return [int(piece) if j % 2 else piece for j, piece in enumerate(pieces)]

    files = sorted(folder.get_fragments(), key=order)
    return [_part(Path(file.path), get_partition_keys(file.partition_expression)) for file in files]


def _part(path: Path, keys: dict[str, Any]) -> _Part:
    with _opened(path) as file:
        metadata = file.metadata
        return _Part(path, file.schema_arrow, metadata.num_rows, metadata.num_columns, keys)


def _common_schema(parts: list[_Part]) -> Any:
    """Return types that hold every part, such as floats if only some parts have integers."""
    first = parts[0]
    if all(part.schema == first.schema for part in parts):
        return first.schema
    for part in parts:
        if unshared := set(first.schema.names) ^ set(part.schema.names):
            raise InputError(
                f"Only one of {first.path} and {part.path} has the column(s) "
                f"{listed(sorted(unshared))}. Give all files in the folder the same columns."
            )
    return pa.unify_schemas([part.schema for part in parts], promote_options="permissive")


def _opened(path: Path) -> Any:
    from pyarrow import parquet

    return parquet.ParquetFile(
        path, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
    )


def _without_views(column: Any) -> Any:
    """Convert view types, which few of Arrow's functions accept."""
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.large_binary()) if pa.types.is_binary_view(column.type) else column


def _index_columns(schema: Any) -> tuple[str, ...]:
    """Return the columns in which pandas has stored a frame's index."""
    stored = _pandas_metadata(schema, "index_columns")
    return tuple(n.strip() for n in schema.names if n in stored or n.startswith(UNNAMED_INDEX))


def _categorical_columns(schema: Any) -> list[str]:
    """Get the Categorical columns from pandas' metadata, since Parquet may store plain numbers."""
    return [
        str(column.get("field_name")).strip()
        for column in _pandas_metadata(schema, "columns")
        if isinstance(column, dict) and column.get("pandas_type") == "categorical"
    ]


def _pandas_metadata(schema: Any, key: str) -> list[Any]:
    metadata = schema.pandas_metadata
    entries = metadata.get(key) if isinstance(metadata, dict) else None
    return entries if isinstance(entries, list) else []
