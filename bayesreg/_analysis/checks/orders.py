"""The orders in time that a table suggests: those of its columns of times, and of its rows.

A column may hold times if it has dates, or numbers in even steps that no series repeats.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import combinations, islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ..._core.remedies import NewColumn
from ..._data.statistics.by_series import whitening_matrix
from ..._data.tables.column_types import floats, has_values, is_text, missing_in
from ..._data.tables.dates import read_dates
from ..._data.timeline import SERIES, TIME, neighbours
from ..._util.types import Array
from .cases import Cases, centred_ranks
from .table import UNREADABLE, Labels

_MOST_TIMES, _MOST_SERIES, _MOST_PAIRED, _MOST_FOR_EACH = 20, 30, 8, 3
_KNOWN, _UNIQUE = 0.9, 0.97  # These shares of a column's times must be known, and not repeated.
_EVEN = 0.6  # This share of the steps must be equal.
_TIME_NAME = re.compile(r"(?i)time|date|year|month|week|day|hour|quarter|period|wave|^(t|yr)$")
_DATE = re.compile(r"\d{4}|\d:\d\d")


class Order(NamedTuple):
    """A way to order the cases.

    Attributes:
        time: The column of times, or None for the order of the rows.
        series: The columns that together name each series.
        previous: The position of each case's predecessor, or −1.
        codes: Each case's series.
        is_sure: Whether it is known to be an order in time, and not only the order of some codes.
        made: How to make the column of times, if the table lacks it.
    """

    time: str | None
    series: tuple[str, ...]
    previous: Array
    codes: Array
    is_sure: bool = False
    made: NewColumn | None = None

    def whitening(self, rho: float) -> Any:
        """Return the sparse matrix that turns AR(1) errors in this order into their innovations."""
        return whitening_matrix(self.previous, rho * (self.previous >= 0))


class _Times(NamedTuple):
    """A column that may hold times.

    They are `declared` by dates or by their name. That settles only what the values cannot:
    whether uneven steps are times, and whether a response that never falls was sorted.
    """

    name: str
    values: Array
    declared: bool
    made: NewColumn | None = None


_FOUND: WeakKeyDictionary[Cases, list[Order]] = WeakKeyDictionary()


def orders_of(cases: Cases) -> list[Order]:
    """Return each order of time that the table suggests, and last those of its rows."""
    if cases not in _FOUND:
        _FOUND[cases] = [] if cases.problem.training.has_counts else list(_orders(cases))
    return _FOUND[cases]


def _orders(cases: Cases) -> Iterator[Order]:
    count, series = len(cases.positions), _series(cases)
    found = (_as_times(name, column) for name, column in table_columns(cases).items())
    times = sorted(filter(None, found), key=lambda time: not time.declared)[:_MOST_TIMES]
    sure = list[Array]()
    for time in [*times, *_months(cases, times)]:
        for names, codes in islice(_series_for(time, series), _MOST_FOR_EACH):
            previous = _previous(time, codes)
            counts_rows = np.array_equal(np.diff(time.values), np.diff(cases.positions))
            is_counter = counts_rows and 0 <= time.values[0] - cases.positions[0] <= 1
            is_sure = time.declared or (time.name in cases.predictors and not names)
            if np.any(previous >= 0) and (
                is_sure or not (is_counter or _by_response(cases, previous))
            ):
                sure += [time.values] if is_sure else []
                yield Order(time.name, names, previous, codes, is_sure, time.made)
    grouped = {grouping.name for grouping in cases.problem.schema.groups}
    blocks = [
        ((name,), labels.codes)
        for name, labels in series.items()
        if name in grouped
        or (name not in cases.predictors and labels.is_contiguous and not cases.leaks(labels))
    ]
    for names, codes in [((), np.zeros(count, int)), *blocks[: 2 * _MOST_FOR_EACH]]:
        previous = neighbours({SERIES: codes, TIME: cases.positions})[0]
        now = np.flatnonzero(previous >= 0)
        in_time = any(np.all(time[now] > time[previous[now]]) for time in sure)
        if in_time or not _by_response(cases, previous):
            yield Order(None, names, previous, codes, in_time)


def table_columns(cases: Cases) -> dict[str, pd.Series]:
    """Return the columns that may be times, with dates where a term has counted them in days."""
    columns = dict(cases.columns)
    for date in cases.problem.schema.dates:
        if date.name in columns:
            days = date.days(columns[date.name])
            columns[date.name] = pd.Series(date.dates(days), name=date.name)
    return columns


def _series(cases: Cases) -> dict[str, Labels]:
    """Return the columns that may name series, with the model's own groupings first."""
    found = {
        grouping.name: Labels(cases.rows.level[:, k])
        for k, grouping in enumerate(cases.problem.schema.groups)
        if len(grouping.by) == 1 and not grouping.by[0].computed
    }
    found |= {name: labels for name, labels in cases.labels.items() if name not in found}
    long = [
        n for n, s in found.items() if 1 < len(s.sizes) <= len(s.codes) / 4 and s.codes.min() >= 0
    ]
    return {name: found[name] for name in long[:_MOST_SERIES]}


def _series_for(time: _Times, series: dict[str, Labels]) -> Iterator[tuple[tuple[str, ...], Array]]:
    """Yield the fewest columns within whose levels hardly a time is repeated."""
    ranks = pd.factorize(time.values)[0]
    known, distinct = ranks >= 0, ranks.max() + 1

    def separates(codes: Array) -> bool:
        if (codes.max() + 1) * distinct < _UNIQUE * known.sum():
            return False
        cells = (codes * distinct + ranks)[known]
        return all(len(pd.unique(part)) >= _UNIQUE * len(part) for part in (cells[:300], cells))

    if separates(one := np.zeros(len(ranks), int)):
        yield (), one
        return
    names = [name for name in series if name != time.name]
    if single := [name for name in names if separates(series[name].codes)]:
        yield from (((name,), series[name].codes) for name in single)
        return
    for outer, inner in combinations(names[:_MOST_PAIRED], 2):
        if len(series[outer].sizes) * len(series[inner].sizes) * distinct >= _UNIQUE * known.sum():
            codes = series[inner].within(series[outer].codes).codes
            if codes.max() < len(codes) / 4 and separates(codes):
                yield (outer, inner), codes


def _previous(time: _Times, series: Array) -> Array:
    """Return the case one usual step before each one, or −1."""
    alone = np.isnan(time.values)  # Each of these is a series of its own.
    series = np.where(alone, series.max() + np.cumsum(alone), series)
    previous, gap = neighbours({SERIES: series, TIME: np.nan_to_num(time.values)})
    usual = np.median(gap[gap > 0]) if gap.any() else 0
    near = (gap > 0) & (gap <= 1.5 * usual)
    # Uneven fractions are more likely durations, and uneven whole numbers are measurements.
    even = np.sum(np.isclose(gap, usual, 0.1, 0)) >= _EVEN * np.count_nonzero(gap)
    if not (even or (time.declared and not np.any(time.values % 1 > 0))):
        near[:] = False
    return np.where(near, previous, -1)


def _by_response(cases: Cases, previous: Array) -> bool:
    """Return whether this order sorts the rows by y, by a measure of y, or by their censoring."""
    y, now = cases.rows.y, np.flatnonzero(previous >= 0)
    before, side = previous[now], cases.problem.likelihood.unbounded(cases.rows)
    if not cases.problem.kind.discrete and 0 < np.sum(side[now] != side[before]) <= 2:
        return True
    steps = np.sign(y[now] - y[before])
    in_cell = np.isclose(cases.fitted[now], cases.fitted[before], rtol=1e-12, atol=0)
    if 2 * in_cell.sum() > len(steps):
        steps = steps[in_cell]
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    if min(rises, falls) < 0.1 * (rises + falls) or rises + falls <= 0.05 * len(steps):
        return True
    if len(now) < len(y) - 1:
        return False
    # Sorted by a measure of itself, y is a steady rise plus noise. A random walk can rise as
    # steadily, but its successive changes are not negatively correlated.
    y = y[np.argsort(places_in_series(previous)[0])]
    rise, changes = abs(np.corrcoef(centred_ranks(y), np.arange(len(y)))[0, 1]), np.diff(y)
    return bool(rise > 0.9 and changes[1:] @ changes[:-1] < -0.25 * changes @ changes)


def places_in_series(previous: Array) -> tuple[Array, Array]:
    """Return how many cases precede each one without a break, and the first of those."""
    first = np.where(previous >= 0, previous, np.arange(len(previous)))
    steps = (previous >= 0).astype(int)
    for _ in range(len(previous).bit_length()):  # Each pass looks twice as far back.
        steps, first = steps + steps[first], first[first]
    return steps, first


def _as_times(name: str, column: pd.Series) -> _Times | None:
    """Read a column that may hold times. Dates become their ranks, and a missing time is NaN."""
    declared = bool(_TIME_NAME.search(name))
    with suppress(*UNREADABLE):
        known, values = ~missing_in(column), np.full(len(column), np.nan)
        dated = column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)
        if known.mean() < _KNOWN:
            return None
        if not dated and has_values(column):
            values[known] = floats(column[known])
            if np.isinf(values).any() or len(steps := np.diff(np.unique(values[known]))) < 2:
                return None
            even = np.mean(np.isclose(steps, np.median(steps), 0.1, 0)) >= _EVEN
            return _Times(name, values, declared) if declared or even else None
        if dated or (is_text(column) and _DATE.search(str(column[known].iloc[0]))):
            dates = read_dates(column[known])
            values[known] = pd.factorize(dates.local if dates.utc is None else dates.utc, True)[0]
            return _Times(name, values, True)
    return None


def _months(cases: Cases, times: list[_Times]) -> Iterator[_Times]:
    """Yield the count of months or quarters that a column of them makes with a column of years."""
    whole = [t for t in times if t.name in cases.labels and not np.isnan(t.values).any()]
    for year in (t for t in whole if t.values.min() >= 1000 and t.values.max() < 3000):
        for part in (t for t in whole if t.values.min() == 1 and t.values.max() in (4, 12)):
            per_year, name = int(part.values.max()), cases.trial.call.unused_name("step")
            meaning = f"holds {per_year}·{year.name} + {part.name}"
            compute = partial(_counted, year.name, part.name, per_year)
            made = NewColumn(name, meaning, compute, (year.name, part.name))
            yield _Times(name, per_year * year.values + part.values, True, made)


def _counted(year: str, part: str, per_year: int, table: pd.DataFrame) -> Array:
    return per_year * floats(table[year]) + floats(table[part])
