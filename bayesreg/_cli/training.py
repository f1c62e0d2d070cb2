"""The rows that `fit` reads from a file: whole, or chunk by chunk to the same effect."""

import itertools
import re
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from .._analysis.checks.table import MOST_COLUMNS
from .._data.encoding.levels import check_factor, ordered
from .._data.formula.functions import MAX_COLUMNS
from .._data.statistics.stream import Partial
from .._data.tables.column_types import Kind, is_numeric, is_text, kind, label
from .._data.tables.dates import AmbiguousDatesError
from .._data.tables.frames import numeric_column, row_name
from .._util.errors import DoubtfulFactorWarning, InputError, warn
from .._util.progress import Progress
from . import files
from .files.cells import Reading
from .files.source import Chunk, Source, joined
from .files.totals import TotalsWatch
from .limits import add_codes, find_limits
from .roles import ColumnRoles, aside, choose_columns, warn_of_counters


class _Undecided(Exception):
    """One chunk is not enough to decide what this column of text holds."""

    def __init__(self, column: pd.Series) -> None:
        self.column = column


def whole(source: Source, arguments: Namespace, bar: Progress) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the model's columns, and the others that may name or group the rows."""
    chunk = joined(list(_chunks(source, bar)))
    columns = choose_columns(arguments, chunk)
    reading, codes = find_limits(chunk, _reading(source, arguments, columns), columns.response)
    (frame,) = _frames([chunk], reading, columns)
    if codes is not None and columns.response:
        add_codes(frame, codes, columns.response, arguments)
    names = aside(arguments)
    names += [name for name in dict.fromkeys(arguments.by) if name not in (*names, *frame)]
    others = Reading(source, names, "drop", labels=names).frame(chunk)
    for name in [n for n in chunk.names if n not in frame and n not in others][:MOST_COLUMNS]:
        with suppress(InputError):
            others[name] = Reading(source, [name], "drop", quiet=True).frame(chunk)[name]
    if arguments.row_labels:
        frame.index = others.index = _labels(others[arguments.row_labels])
    return frame, others


def _labels(cells: pd.DataFrame) -> pd.Index:
    """Join the cells into row labels. One that is empty or repeated gets its line number."""
    rows = cells.to_numpy(object)
    words = pd.Series([" ".join(label(cell) for cell in row if not pd.isna(cell)) for row in rows])
    unclear = words.duplicated(keep=False) | (words == "")
    numbered = (words + [f" ({row_name(cells.index, j)})" for j in words.index]).str.strip()
    return pd.Index(words.mask(unclear, numbered))


def streamed(
    source: Source, arguments: Namespace, compress: Callable[[pd.DataFrame], Partial], bar: Progress
) -> Partial:
    """Compress the file by chunks.

    If the chunks disagree on what a column holds, that column is read whole to decide, and the
    compression starts again.
    """
    first = next(chunks := _chunks(source, bar))
    columns = choose_columns(arguments, first)
    reading = _reading(source, arguments, columns)
    chunks = itertools.chain([first], chunks)
    del first
    while True:
        try:
            return _compressed(_frames(chunks, reading, columns), columns, compress)
        except _Undecided as undecided:
            name = str(undecided.column.name)
            if name in columns.numbers:
                numeric_column(undecided.column, f"Column {name!r}")
            reading = replace(reading, words={*reading.words, name})
            if name in columns.bare:
                check_factor(_whole_column(reading, undecided.column, bar), name)
                warnings.filterwarnings(
                    "ignore", f".*{re.escape(repr(name))}", DoubtfulFactorWarning
                )
            chunks = _chunks(source, bar)


def _chunks(source: Source, bar: Progress) -> Iterator[Chunk]:
    names = None
    for chunk in files.read(source, bar):
        names = names or files.spelled_as_wanted(source, chunk)
        yield chunk.renamed(names)


def _reading(source: Source, arguments: Namespace, columns: ColumnRoles) -> Reading:
    sizes = arguments.weights, arguments.counts, arguments.trials
    weights = [name for name in sizes if name is not None]
    return Reading(
        source,
        columns.used,
        arguments.missing,
        labels=columns.labels,
        numbers=columns.numbers,
        weights=weights,
        time=arguments.time,
    )


def _check_top(first: Chunk, reading: Reading) -> None:
    reading.check_units(first)
    for name in reading.columns:
        if cell := first.merged_numbers.get(name):
            warn(
                f"The number in cell {cell} (column {name!r}) is merged over several rows, and "
                "each of them is fitted with it. If they are one observation, keep only one row."
            )


def _frames(
    chunks: Iterable[Chunk], reading: Reading, columns: ColumnRoles
) -> Iterator[pd.DataFrame]:
    totals = TotalsWatch()
    for number, chunk in enumerate(chunks):
        if number == 0:
            _check_top(chunk, reading)
        frame = reading.frame(chunk)
        totals.see(chunk, frame)
        if chunk.last:
            totals.finish()
        for name in columns.bare.intersection(chunk.categorical):
            if is_numeric(frame[name]):
                frame[name] = frame[name].astype("category")
        if number == 0:
            warn_of_counters(frame, columns.unnamed)
        for name in columns.bare.intersection(reading.words):  # judged already, so a factor
            factor = frame[name].astype("category").cat.rename_categories(label)
            frame[name] = factor.cat.reorder_categories(ordered(factor.cat.categories))
        unread = pd.DataFrame(np.nan, frame.index, columns.subtracted)
        yield pd.concat([frame, unread], axis=1) if columns.subtracted else frame


def _compressed(
    frames: Iterable[pd.DataFrame],
    columns: ColumnRoles,
    compress: Callable[[pd.DataFrame], Partial],
) -> Partial:
    total = Partial()
    seen: dict[str, tuple[Kind, pd.Series]] = {}
    for frame in frames:
        for _, column in frame.items():
            _check_kind(column, seen)
        try:
            total += compress(frame)
        except AmbiguousDatesError:
            raise
        except InputError:
            for name in columns.used:
                if name in columns.bare and not _passes(frame[name]):
                    raise _Undecided(frame[name]) from None
            raise
    return total


def _check_kind(column: pd.Series, seen: dict[str, tuple[Kind, pd.Series]]) -> None:
    name, held = str(column.name), kind(column)
    if name not in seen:
        if column.notna().any():
            seen[name] = held, column.iloc[: 0 if held == "number" else None].copy()
    elif held != seen[name][0] and column.notna().any():
        raise _Undecided((seen[name][1] if held == "number" else column).dropna().astype(str))


def _passes(column: pd.Series) -> bool:
    """Return whether one chunk of a column of text is acceptable as a factor."""
    if column.dtype != "category" and is_text(column := column.dropna()) and len(column):
        try:
            check_factor(column, str(column.name))
        except InputError:
            return False
    return True


def _whole_column(reading: Reading, sample: pd.Series, bar: Progress) -> pd.Series:
    """Get a text column from all chunks, or the sample if it has too many levels for a factor."""
    name = str(sample.name)
    reading = replace(reading, columns=[name], numbers=(), weights=(), missing="drop")
    parts, levels = [], set()
    for chunk in _chunks(reading.source, bar):
        parts.append(reading.frame(chunk)[name].dropna().astype("category"))
        levels.update(parts[-1].cat.categories)
        if len(levels) > MAX_COLUMNS:
            return sample.dropna()
    return pd.concat([part.astype(object) for part in parts])
