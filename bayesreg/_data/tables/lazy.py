"""Dask collections whose rows belong together, evaluated so that the rows stay paired.

A join or a shuffle may order its rows differently each time that it runs. Dask's optimiser gives
each collection its own copy of such a step, with only the columns that it needs, and merges
partitions by their size. Collections that must agree row by row are therefore not optimised: their
common steps keep the same keys, and run once.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..._util.errors import listed, warn

# The tasks of Dask's disk and peer-to-peer shuffles, which keep rows in their order of arrival.
_UNORDERED = ("zpartd-", "shuffle-transfer-", "hash-join-transfer-")


def is_lazy(value: Any) -> bool:
    """Return whether `value` is a Dask array, data frame or series, without importing Dask."""
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "npartitions")


def partitions(collections: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    """Return the delayed blocks of rows of each collection, which must be computed in one call."""
    _warn_of_separate_shuffles(collections)
    blocks = {}
    for name, value in collections.items():
        is_array = hasattr(value, "numblocks")
        value = value.rechunk({1: -1}) if is_array and value.ndim > 1 else value
        delayed = value.to_delayed(optimize_graph=len(collections) == 1)
        blocks[name] = list(delayed.flat) if is_array else delayed
    return blocks


def computed_together(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return `values` with each Dask collection among them brought into memory."""
    lazy = {name: value for name, value in values.items() if is_lazy(value)}
    if not lazy:
        return dict(values)
    import dask

    whole = [dask.delayed(_joined)(*blocks) for blocks in partitions(lazy).values()]
    return {**values, **dict(zip(lazy, dask.compute(*whole), strict=True))}


def _joined(*blocks: Any) -> Any:
    if isinstance(blocks[0], pd.Series | pd.DataFrame):
        return pd.concat(blocks)
    from dask.array.core import concatenate_lookup  # It also knows masked and sparse arrays.

    return concatenate_lookup.dispatch(type(blocks[0]))(blocks) if blocks[1:] else blocks[0]


def _warn_of_separate_shuffles(collections: Mapping[Any, Any]) -> None:
    """Warn of arrays from separate shuffles, which were optimised when they were made."""
    if len(collections) < 2 or not any(hasattr(v, "numblocks") for v in collections.values()):
        return
    shuffles = {name: steps for name, v in collections.items() if (steps := _shuffles(v))}
    if len(set(shuffles.values())) > 1:
        warn(
            f"The rows of {listed(shuffles)} come from separate runs of a Dask join or shuffle, "
            "which may order them differently. Unless they were then sorted by a unique key, they "
            "are paired wrongly. Pass the data frame's columns without converting them to arrays, "
            "or persist() the data frame first."
        )


def _shuffles(collection: Any) -> frozenset[str]:
    names = {key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__()}
    return frozenset(name for name in names if str(name).startswith(_UNORDERED))
