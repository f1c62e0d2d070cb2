"""Compress a Dask collection: each partition where it lives, then merges in a tree."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from .._util.errors import InputError
from .compressed import Compressed
from .stream import Partial, compress_chunk

_BRANCHES = 4


def compress_collection(X: Any, y: Any, options: dict[str, Any]) -> Compressed:
    """Runs on whichever scheduler Dask is set to, such as the user's `distributed.Client`."""
    arguments = {"X": X, "y": y, **options}
    table = y if isinstance(X, str) else X
    if not dask.is_dask_collection(table):
        raise InputError("y is a Dask collection, so X must be one too.")
    split = {name: _partitions(name, value, table) for name, value in arguments.items()}
    parts = [
        dask.delayed(_compress_partition)(i, **dict(zip(split, values, strict=True)))
        for i, values in enumerate(zip(*split.values(), strict=True))
    ]
    while len(parts) > 1:
        groups = range(0, len(parts), _BRANCHES)
        parts = [dask.delayed(sum)(parts[i + 1 : i + _BRANCHES], parts[i]) for i in groups]
    return parts[0].compute().finish()


def _compress_partition(number: int, **arguments: Any) -> Partial:
    try:
        return compress_chunk(**arguments)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None


def _partitions(name: str, value: Any, table: Any) -> list[Any]:
    """The part of an argument that goes with each partition of the table."""
    is_array = isinstance(table, da.Array)
    count = table.numblocks[0] if is_array else table.npartitions
    if not dask.is_dask_collection(value) and np.ndim(value) == 0:
        return [value] * count
    if is_array and not np.isnan(table.shape[0]) and not hasattr(value, "divisions"):
        value = da.asarray(value)
        if value.shape[0] != table.shape[0]:
            raise InputError(f"{name} has {value.shape[0]:,} rows, but X has {table.shape[0]:,}.")
        value = value.rechunk({0: table.chunks[0]})
    if isinstance(value, da.Array):
        value = value.rechunk({1: -1}) if value.ndim > 1 else value
    parts = list(np.ravel(value.to_delayed())) if isinstance(value, da.Array) else None
    parts = parts or (value.to_delayed() if dask.is_dask_collection(value) else [])
    if len(parts) != count:
        raise InputError(
            f"{name} must be a column's name, or a Dask collection with the table's {count} "
            "partitions."
        )
    return parts
