"""Compressing a Dask collection: each partition where it lives, and then merges in a tree."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from ..._util.errors import InputError
from ..tables.lazy import is_lazy, partitions
from .compressed import Compressed
from .stream import Partial, compress_chunk

_BRANCHES = 4


def compress_collection(X: Any, y: Any, options: dict[str, Any]) -> Compressed:
    """Compress on whichever scheduler Dask is set to, such as the user's `distributed.Client`."""
    arguments = {"X": X, "y": y, **options}
    split = _split(arguments, "y" if isinstance(X, str) else "X")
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


def _split(arguments: dict[str, Any], table_name: str) -> dict[str, list[Any]]:
    """Return the part of each argument that goes with each partition of the table."""
    table = arguments[table_name]
    if not is_lazy(table):
        raise InputError("y is a Dask collection, so X must be one too.")
    by_row = {
        name: _chunked_like(table, name, value)
        for name, value in arguments.items()
        if dask.is_dask_collection(value) or np.ndim(value) > 0
    }
    blocks = partitions({name: value for name, value in by_row.items() if is_lazy(value)})
    count = len(blocks[table_name])  # The optimiser may have left fewer than `npartitions`.
    for name in by_row:
        if len(blocks.get(name, ())) != count:
            raise InputError(
                f"{name} must be a column's name, or a Dask collection with the table's "
                f"{table.numblocks[0] if isinstance(table, da.Array) else table.npartitions} "
                "partitions."
            )
    return {name: blocks.get(name, [value] * count) for name, value in arguments.items()}


def _chunked_like(table: Any, name: str, value: Any) -> Any:
    """Give `value` the table's chunks of rows, if the table is an array of known length."""
    if not isinstance(table, da.Array) or np.isnan(table.shape[0]) or hasattr(value, "divisions"):
        return value
    value = da.asarray(value)
    if value.shape[0] != table.shape[0]:
        raise InputError(f"{name} has {value.shape[0]:,} rows, but X has {table.shape[0]:,}.")
    return value.rechunk({0: table.chunks[0]})
