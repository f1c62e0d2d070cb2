"""Each row's series and its time in whole steps, for errors that are correlated in time."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .._util.errors import InputError, warn
from .._util.threads import ignoring
from .._util.types import Array, Values
from .encoding.factor import Factor
from .tables.column_types import floats, has_values, is_text, kind
from .tables.frames import row_name

SERIES, TIME = "series", "time"  # These name the arrays among the `columns` of some rows.
_LONGEST_STEP = 12
_UNITS = {
    "day": 864 * 10**8,
    "hour": 36 * 10**8,
    "minute": 6 * 10**7,
    "second": 10**6,
    "microsecond": 1,
}


class TimeColumns(NamedTuple):
    """The columns that the user named. Without `time`, the rows' order is their time."""

    time: str | None
    series: str | None

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(name for name in self if name is not None)


@dataclass(frozen=True)
class Timeline:
    """How to read the time and the series of any row.

    Attributes:
        time: The column of times, or None for the rows' order.
        series: The factor whose levels are the series, or None if there is one series.
        unit: "number", "month", "local time" or "UTC", or else the frequency of pandas periods.
            Local time is that of each clock, whatever its zone.
        origin: The time of step zero, in that unit.
        step: The length of one step, in that unit.
        date_format: How dates were written, if they were text in another form than ISO 8601.
    """

    time: str | None
    series: Factor | None
    unit: str = "number"
    origin: int = 0
    step: int = 1
    date_format: str | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return TimeColumns(self.time, self.series.name if self.series else None).inputs

    @property
    def step_name(self) -> str:
        """The length of one step in words, or nothing if the times are numbers or periods."""
        if self.unit == "month":
            return f"{self.step} month{'s' * (self.step > 1)}"
        if self.unit not in ("local time", "UTC"):
            return ""
        unit, size = next((unit, size) for unit, size in _UNITS.items() if self.step % size == 0)
        return f"{self.step // size:,} {unit}{'s' * (self.step > size)}"

    @classmethod
    def learn(cls, named: TimeColumns, frame: pd.DataFrame, keep: Array) -> tuple[Self, Values]:
        """Return the timeline, and the columns of the rows to `keep`. Dropped rows leave gaps."""
        kept = frame if keep.all() else frame[keep]
        timeline = cls(named.time, Factor(named.series).as_levels(kept) if named.series else None)
        series = timeline.series_of(kept)
        if named.time is None:
            labels = frame[named.series] if named.series else None
            order = np.arange(len(frame)) if labels is None else places(pd.factorize(labels)[0])
            return timeline, {SERIES: series, TIME: order[keep]}
        timeline = timeline._fitted_to(kept[named.time], series)
        columns = {SERIES: series, TIME: timeline.times_of(kept)}
        previous, gap = neighbours(columns)
        if (repeated := (previous >= 0) & (gap == 0)).any():
            rows = (
                row_name(kept.index, int(j)) for j in (previous[repeated][0], repeated.argmax())
            )
            remedy = (
                "Keep one row for each time"
                + ", or name the column that separates the series with series=" * (not named.series)
            )
            raise InputError(
                f"{' and '.join(rows)} have the same {named.time!r} in one series. {remedy}."
            )
        if gap.any() and (usual := np.median(gap[gap > 0])) > _LONGEST_STEP:
            closest = int(np.where(gap > 0, gap, gap.max()).argmin())
            pair = " and ".join(row_name(kept.index, int(j)) for j in (previous[closest], closest))
            warn(
                f"The values of {named.time!r} are usually {usual:,.0f} steps apart, and ρ is the "
                "correlation at a distance of one step, so its prior favours no correlation at "
                f"all. The closest are {pair}, at a distance of {gap[closest]:,}. Correct any "
                "stray time, or number the steps 1, 2, 3 and so on."
            )
        return timeline, columns

    def series_of(self, frame: pd.DataFrame) -> Array:
        """Return each row's series. Those that the fit has not seen come after the others."""
        if self.series is None:
            return np.zeros(len(frame), int)
        return self.series.extended(frame).numbers(frame)[:, 0]

    def times_of(self, frame: pd.DataFrame) -> Array:
        assert self.time is not None
        steps, rest = np.divmod(self._in_unit(frame[self.time]) - self.origin, self.step)
        if rest.any():
            raise InputError(
                f"{self.time!r} is {frame[self.time].iloc[rest.argmax()]} in "
                f"{row_name(frame.index, int(rest.argmax()))}, which is between two of the fit's "
                "steps."
            )
        return steps

    def _fitted_to(self, column: pd.Series, series: Array) -> Self:
        if isinstance(column.dtype, pd.PeriodDtype):
            return replace(self, unit=column.dt.freq.freqstr)
        if has_values(column):
            _check_not_dates(column)
            return self
        timeline = replace(self, date_format=_date_format(column))
        dates = _dates(column, timeline.date_format)
        local = dates.tz_localize(None)
        daily = len(np.unique(local - local.normalize())) == 1
        monthly = daily and (len(np.unique(local.day)) == 1 or local.is_month_end.all())
        unit = "month" if monthly else "local time" if daily or dates.tz is None else "UTC"
        timeline = replace(timeline, unit=unit)
        times = timeline._in_unit(column)
        step = int(np.gcd.reduce(times - times.min())) or 1
        gap = neighbours({SERIES: series, TIME: times})[1]
        if gap.any() and gap[gap > 0].min() > step:
            raise InputError(
                f"The dates in {self.time!r} are not regularly spaced: they do not all lie on "
                "multiples of the shortest gap. Round them, as with .dt.round('h') or "
                ".dt.to_period('M'), or number the steps."
            )
        return replace(timeline, origin=int(times.min()), step=step)

    def _in_unit(self, column: pd.Series) -> Array:
        if isinstance(column.dtype, pd.PeriodDtype) and self.unit == column.dt.freq.freqstr:
            return column.array.asi8 // column.dt.freq.n
        if self.unit == "number" and has_values(column) and kind(column) != "truth":
            values = floats(column)
            if np.all((values % 1 == 0) & (np.abs(values) < 2**53)):
                return values.astype(np.int64)
        elif self.unit in ("month", "local time", "UTC") and not has_values(column):
            dates = _dates(column, self.date_format)
            if self.unit == "month":
                return np.asarray(12 * dates.year + dates.month, np.int64)
            if self.unit == "UTC" and dates.tz is None:
                raise InputError(
                    f"The fit's times in {self.time!r} had a time zone, and these have none. Give "
                    "them theirs, as with .dt.tz_localize, or write them as 2024-01-31T09:00+01:00."
                )
            return (dates if self.unit == "UTC" else dates.tz_localize(None)).as_unit("us").asi8
        raise InputError(
            f"The times in {self.time!r} must be whole numbers, periods or regularly spaced dates, "
            "and of the same kind in new rows as in the fit. For years such as 1990.25, multiply "
            "by the number of steps in a year, and round."
        )


def places(series: Array) -> Array:
    """Return each row's position among the rows of its series."""
    return pd.Series(series).groupby(series).cumcount().to_numpy()


def neighbours(columns: Values) -> tuple[Array, Array]:
    """Return the position of each row's predecessor in time and the gap to it, or −1 and 0."""
    series, time = np.ravel(columns[SERIES]), np.ravel(columns[TIME])
    in_order = np.all(
        (series[1:] == series[:-1]) & (time[1:] > time[:-1]) | (series[1:] > series[:-1])
    )
    order = np.arange(len(time)) if in_order else np.lexsort([time, series])
    previous = np.empty(len(time), int)
    previous[order] = np.append(-1, np.where(np.diff(series[order]) == 0, order[:-1], -1))
    return previous, np.where(previous >= 0, time - time[previous], 0)


def _check_not_dates(column: pd.Series) -> None:
    """Refuse numbers such as 20241, 202401 or 20240131, which jump at the end of each year."""
    values = floats(column)
    months = values // 100 if values.min() >= 1e7 else values
    valid = (
        (months // 100 >= 1000)
        & (months // 100 < 3000)
        & (months % 100 >= 1)
        & (months % 100 <= 12)
    )
    quarters = (values // 10 >= 1000) & (values // 10 < 3000) & np.isin(values % 10, [1, 2, 3, 4])
    dated = valid.all() and np.all(values % 100 <= 31) and np.ptp(values // 100)
    if dated or (quarters.all() and np.ptp(values // 10)):
        raise InputError(
            f"The numbers in {column.name!r}, such as {values[0]:.0f}, look like dates, and would "
            "jump at the end of each month or year. Write them as 2024-01-31, or number the steps."
        )


def dates_in(column: pd.Series) -> pd.DatetimeIndex:
    """Read text as dates, in the one spelling that fits it all."""
    return _dates(column, _date_format(column))


def _dates(column: pd.Series, date_format: str | None) -> pd.DatetimeIndex:
    values = column if column.dtype.kind == "M" else column.astype(str).str.strip()
    # The offset from UTC changes with summer time.
    offsets = values.str.extract(r":\d\d(Z|[+-]\d\d:?\d\d)$")[0] if values is not column else None
    utc = offsets is not None and offsets.notna().all() and offsets.nunique() > 1
    for written in filter(None, [date_format, "ISO8601"]):
        with suppress(ValueError, TypeError):
            return pd.DatetimeIndex(pd.to_datetime(values, format=written, utc=utc))
    raise InputError(
        f"{column.name!r} must hold whole numbers, periods or dates in one spelling, such as "
        f"2024-01-31, and it begins with {column.iloc[0]!r}."
    )


def _date_format(column: pd.Series) -> str | None:
    """Return the one format in which all these texts are dates, unless that is ISO 8601."""
    if not is_text(column) or (text := column.astype(str).str.strip()).str.match(r"\d{4}-").all():
        return None
    readings = {}
    for day_first in (False, True):
        with ignoring(UserWarning, "Parsing dates"), suppress(ValueError):
            written = pd.tseries.api.guess_datetime_format(text.iloc[0], dayfirst=day_first)
            if written and not (day_first and written.startswith("%Y")):
                readings[written] = pd.to_datetime(text, format=written)
    first = next(iter(readings), None)
    if any(not dates.equals(readings[first]) for dates in readings.values()):
        raise InputError(
            f"The dates in {column.name!r}, such as {text.iloc[0]!r}, could have the day or the "
            "month first. Write them as 2024-01-31."
        )
    return first
