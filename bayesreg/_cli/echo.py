"""A file's own cells, ready to be written again as CSV."""

import json
from typing import Any

import pandas as pd
import pyarrow as pa

from .._display.display import spreadsheet_text
from .._util.errors import InputError
from .files.source import Chunk


def echoed(chunk: Chunk) -> pd.DataFrame:
    names = set(chunk.names)
    every = zip(chunk.cells.column_names, chunk.cells.columns, strict=True)
    named = [(name, cells) for name, cells in every if name in names]
    columns = [_echoed(cells, name).set_axis(chunk.lines) for name, cells in named]
    table = pd.concat(columns, axis=1) if columns else pd.DataFrame(index=chunk.lines)
    return table.set_axis([spreadsheet_text(_text(name)) for name, _ in named], axis=1)


def _echoed(cells: Any, name: str) -> pd.Series:
    types = pa.types
    if types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if types.is_floating(cells.type):
        return pd.Series(cells.to_numpy())
    try:
        values = _values(cells)
    except (ValueError, OverflowError, LookupError, pa.ArrowException):
        try:  # Python has no year 10,000, and no time of day in nanoseconds
            unit = f" {cells.type.unit}" if types.is_duration(cells.type) else ""
            values = [text and text + unit for text in cells.cast(pa.string()).to_pylist()]
        except pa.ArrowException:
            raise InputError(f"Column {name!r} cannot be written as text. Remove it.") from None
    return pd.Series([spreadsheet_text(_text(value)) for value in values], dtype=object)


def _values(cells: Any) -> list[Any]:
    """Return the cells as Python values. The casts fail where something would be lost silently."""
    held, types = cells.type, pa.types
    if types.is_timestamp(held) or types.is_duration(held):
        held = pa.duration("ns") if types.is_duration(held) else pa.timestamp("ns", held.tz)
    if types.is_timestamp(held) or types.is_duration(held) or isinstance(held, pa.ExtensionType):
        times = cells.cast(held).to_pandas()
        return times.astype(str).astype(object).where(times.notna(), None).tolist()
    return (cells.cast(pa.time64("us")) if types.is_time(held) else cells).to_pylist()


def _text(value: Any) -> Any:
    if isinstance(value, str):  # the writer would leave a lone carriage return unquoted
        return value.replace("\r\n", "\n").replace("\r", "\n")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=lambda part: str(_text(part)))
    return value.hex() if isinstance(value, bytes) else value
