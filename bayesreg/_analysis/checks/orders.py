"""The orders in time that a table suggests: those of its columns of times, and of its rows."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.statistics.by_series import whitening_matrix
from ..._data.tables.column_types import floats, has_values, is_text, missing_in
from ..._data.tables.dates import read_dates
from ..._data.timeline import SERIES, TIME, neighbours
from ..._util.types import Array
from .cases import TIME_NAME, UNREADABLE, Cases

_MOST_SERIES_TRIED = 20
_KNOWN, _UNIQUE = 0.9, 0.97  # These shares of a column's times must be known, and not repeated.


class Order(NamedTuple):
    """A way to order the cases, with the position of each one's predecessor, or −1."""

    time: str | None
    series: str | None
    previous: Array

    def whitening(self, rho: float) -> Any:
        """Return the sparse matrix that turns AR(1) errors in this order into their innovations."""
        return whitening_matrix(self.previous, rho * (self.previous >= 0))


def orders_of(cases: Cases) -> Iterator[Order]:
    """Yield each order of time that the table suggests, and last those of its rows."""
    count = len(cases.positions)
    series: dict[str | None, Array] = {None: np.zeros(count, int)}
    for k, grouping in enumerate(cases.problem.schema.groups):
        if len(grouping.by) == 1 and not grouping.by[0].computed:
            series[grouping.name] = cases.rows.level[:, k]
    columns, times = table_columns(cases), list[Array]()
    for name, column in columns.items():
        if (time := _as_time(name, column)) is None:
            continue
        times.append(time)
        if found := _series_for(name, time, series, columns):
            yield Order(name, found[0], _previous(time, found[1]))
    for label, codes in series.items():
        previous = neighbours({SERIES: codes, TIME: cases.positions})[0]
        now = np.flatnonzero(previous >= 0)
        if not _by_response(cases, now, previous[now]) or any(
            np.all(time[now] > time[previous[now]]) for time in times
        ):
            yield Order(None, label, previous)


def table_columns(cases: Cases) -> dict[str, pd.Series]:
    """Return the columns that may be times, with dates where a term has counted them in days."""
    columns = cases.predictors | cases.others
    for date in cases.problem.schema.dates:
        if date.name in columns:
            days = date.days(columns[date.name])
            columns[date.name] = pd.Series(date.dates(days), name=date.name)
    return columns


def _previous(time: Array, series: Array) -> Array:
    """Return the case one usual step before each one, or −1."""
    alone = np.isnan(time)  # Each of these is a series of its own.
    series = np.where(alone, series.max() + np.cumsum(alone), series)
    previous, gap = neighbours({SERIES: series, TIME: np.nan_to_num(time)})
    usual = np.median(gap[gap > 0]) if gap.any() else 0
    near = (gap > 0) & (gap <= 1.5 * usual)
    # Fractions are steps of time if they are evenly spaced, and otherwise more likely durations.
    if np.any(np.nan_to_num(time) % 1) and np.mean(np.isclose(gap, usual, 0.1, 0)) < 0.5:
        near[:] = False
    return np.where(near, previous, -1)


def _by_response(cases: Cases, now: Array, before: Array) -> bool:
    """Return whether the rows are sorted by y, overall or within cells, or by their censoring."""
    side = cases.problem.likelihood.unbounded(cases.rows)
    if not cases.problem.family and 0 < np.sum(side[now] != side[before]) <= 2:
        return True
    steps = np.sign(cases.rows.y[now] - cases.rows.y[before])
    in_cell = np.isclose(cases.fitted[now], cases.fitted[before], rtol=1e-12, atol=0)
    if 2 * in_cell.sum() > len(steps):
        steps = steps[in_cell]
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    return bool(min(rises, falls) < 0.1 * (rises + falls) or rises + falls <= 0.05 * len(steps))


def _as_time(name: str, column: pd.Series) -> Array | None:
    """Return a column as numbers if it holds dates, or if its name says that it holds times.

    Dates become their ranks, and a missing time is NaN.
    """
    dated = column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)
    if not (dated or TIME_NAME.search(name)):
        return None
    with suppress(*UNREADABLE):
        known, time = ~missing_in(column), np.full(len(column), np.nan)
        if dated or (is_text(column) and not has_values(column)):
            dates = read_dates(column[known])
            time[known] = pd.factorize(dates.local if dates.utc is None else dates.utc, True)[0]
        elif has_values(column):
            time[known] = floats(column[known])
        if np.mean(np.isfinite(time)) >= _KNOWN and not np.isinf(time).any():
            return time
    return None


def _series_for(
    name: str, time: Array, series: dict[str | None, Array], columns: dict[str, pd.Series]
) -> tuple[str | None, Array] | None:
    """Return the first column, if one is needed, within whose levels hardly a time is repeated."""
    ranks = pd.factorize(time)[0] + 1

    def candidates() -> Iterator[tuple[str | None, Array]]:
        yield from series.items()
        for other in [other for other in columns if other != name][:_MOST_SERIES_TRIED]:
            with suppress(*UNREADABLE):
                yield other, pd.factorize(columns[other])[0] + 1

    for label, codes in candidates():
        long = len(np.unique(codes)) <= len(codes) / 4
        cells = (codes * (len(ranks) + 1) + ranks)[ranks > 0]
        if long and len(np.unique(cells)) >= _UNIQUE * len(cells):
            return label, codes
    return None
