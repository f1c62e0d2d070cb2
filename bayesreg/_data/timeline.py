"""Each row's series and its time in whole steps, for errors that are correlated in time."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .._util.audience import flag
from .._util.errors import InputError, warn
from .._util.types import Array, Values
from .encoding.factor import Factor
from .tables.column_types import floats, has_values, kind, label
from .tables.dates import DAY, Dates, microseconds, read_dates
from .tables.frames import row_name

SERIES, TIME = "series", "time"  # These name the arrays among the `columns` of some rows.
_LONGEST_GAP = 12  # steps
_CLOCKS = "local time", "UTC", "duration"
_LENGTHS = {"day": DAY, "hour": DAY // 24, "minute": 6 * 10**7, "second": 10**6, "microsecond": 1}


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
        unit: "number", "month", the microseconds of one of the `_CLOCKS`, or else the frequency of
            pandas periods.
        origin: The time at which step zero begins, in that unit.
        step: The length of one step, in that unit.
        phases: How far into a step the times of each series lie, if not all at its beginning.
        day_first: Whether dates were written as 31/01/2024, if the fit's rows showed that.
        time_of_day: For months, the one time of day at which all the rows lay, if there was one.
    """

    time: str | None
    series: Factor | None
    unit: str = "number"
    origin: int = 0
    step: int = 1
    phases: tuple[int, ...] = ()
    day_first: bool | None = None
    time_of_day: int | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return TimeColumns(self.time, self.series.name if self.series else None).inputs

    @property
    def step_name(self) -> str:
        """The length of one step in words, or nothing if it is 1 or one period."""
        if self.unit not in ("month", *_CLOCKS):
            return f"{self.step:,}" if self.step > 1 else ""
        lengths = {"month": 1} if self.unit == "month" else _LENGTHS
        unit, size = next((unit, size) for unit, size in lengths.items() if self.step % size == 0)
        return f"1 {unit}" if self.step == size else f"{self.step // size:,} {unit}s"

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
        timeline, times = timeline._fitted_to(kept[named.time], series)
        steps, rest = np.divmod(times - times.min(), timeline.step)
        phases = rest[np.unique(series, return_index=True)[1]].tolist() if rest.any() else []
        columns = {SERIES: series, TIME: steps}
        _check_gaps(named, kept.index, columns)
        return replace(timeline, origin=int(times.min()), phases=tuple(phases)), columns

    def series_of(self, frame: pd.DataFrame) -> Array:
        """Return each row's series. Those that the fit has not seen come after the others."""
        if self.series is None:
            return np.zeros(len(frame), int)
        return self.series.extended(frame).numbers(frame)[:, 0]

    def steps_of(self, column: pd.Series, series: Array, last: int) -> Array:
        """Return the steps of new rows, given the `last` step of the fit."""
        times = self._in_unit(column)
        if self.unit == "number" and self.origin >= 1000 and last <= 366:
            # A fit within one year has not shown the jump at its end. But 2100 is a plain year.
            fitted = self.origin + self.step * np.arange(last + 1)
            _check_not_digits_of_dates(column, np.append(fitted, times[times % 100 > 0]))
        steps, rest = np.divmod(times - self.origin, self.step)
        phases = np.array(self.phases or [0] * (len(self.series.parts) if self.series else 1))
        if (between := (series < len(phases)) & (rest != phases.take(series, mode="clip"))).any():
            raise _misplaced(column, between, "between two of the fit's steps")
        return steps

    def times_of(self, steps: Array, series: Array) -> pd.Index:
        """Invert `steps_of`. Months come back as periods, and rows in order are counted from 1."""
        phases = np.array(self.phases or [0]).take(series, mode="clip")
        times = self.origin + self.step * steps.astype(np.int64) + phases
        if self.unit == "number":
            return pd.Index(times if self.time else times + 1)
        if self.unit == "month":
            return pd.PeriodIndex.from_ordinals(times - (12 * 1970 + 1), freq="M")
        if self.unit in _CLOCKS:
            return pd.Index(times.astype("m8[us]" if self.unit == "duration" else "M8[us]"))
        frequency = pd.tseries.frequencies.to_offset(self.unit)
        return pd.PeriodIndex.from_ordinals(times * frequency.n, freq=frequency)

    def _fitted_to(self, column: pd.Series, series: Array) -> tuple[Self, Array]:
        """Return the timeline with its unit and its step, and the times in that unit."""
        if isinstance(column.dtype, pd.PeriodDtype):
            timeline = replace(self, unit=column.dt.freq.freqstr)
            return timeline, timeline._in_unit(column)
        if has_values(column):
            _check_not_digits_of_dates(column, times := self._in_unit(column))
            step = int(np.gcd.reduce(neighbours({SERIES: series, TIME: times})[1]))
            return replace(self, step=step if step > _LONGEST_GAP else 1), times
        dates = read_dates(column)
        unit, step = _unit_and_step(dates, series)
        if not step:
            raise InputError(
                f"The dates in {self.time!r} are not regularly spaced: within a series, they do "
                "not all lie on multiples of the shortest gap. Round them, as with .dt.round('h') "
                "or .dt.to_period('W'), or number the steps."
            )
        hours = np.unique(microseconds(dates.local) % DAY).tolist()
        hour = hours[0] if unit == "month" and len(hours) == 1 else None
        timeline = replace(self, unit=unit, step=step, day_first=dates.day_first, time_of_day=hour)
        return timeline, _counted(dates)[unit]

    def _in_unit(self, column: pd.Series) -> Array:
        if self.unit == "number":
            values = floats(column) if has_values(column) and kind(column) != "truth" else np.nan
            if np.all((values % 1 == 0) & (np.abs(values) < 2**53)):
                return np.asarray(values, np.int64)
        elif self.unit not in ("month", *_CLOCKS):
            with suppress(ValueError):  # A file has the periods as text.
                frequency = pd.tseries.frequencies.to_offset(self.unit)
                codes, distinct = pd.factorize(column)
                periods = pd.PeriodIndex(text := list(map(label, distinct)), freq=frequency)
                if list(map(str, periods)) == text:
                    return periods.asi8[codes] // frequency.n
        elif not has_values(column):
            dates = read_dates(column, self.day_first)
            if self.unit == "UTC" and dates.utc is None:
                raise InputError(
                    f"The fit's times in {self.time!r} had a time zone, and these have none. Give "
                    "them theirs, as with .dt.tz_localize, or write them as 2024-01-31T09:00+01:00."
                )
            zoned = self.time_of_day is not None and dates.utc is not None
            if zoned and (moved := microseconds(dates.local) % DAY != self.time_of_day).any():
                raise _misplaced(column, moved, "not at the fit's hour in the fit's zone")
            if self.unit in (counted := _counted(dates)):
                return counted[self.unit]
        raise InputError(
            f"The times in {self.time!r} must be whole numbers, periods, durations or dates, and "
            "of the same kind in new rows as in the fit. For years such as 1990.25, multiply by "
            "the number of steps in a year, and round."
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


def _counted(dates: Dates) -> dict[str, Array]:
    """Return the dates in each unit that they can be counted in. The last is elapsed time."""
    if dates.are_durations:
        return {"duration": microseconds(dates.local)}
    months = np.asarray(12 * dates.local.year + dates.local.month, np.int64)
    counted = {"month": months, "local time": microseconds(dates.local)}
    return counted if dates.utc is None else counted | {"UTC": microseconds(dates.utc)}


def _unit_and_step(dates: Dates, series: Array) -> tuple[str, int]:
    """Choose a unit in which every gap within a series is a multiple of the shortest, or step 0."""
    counted, steps = _counted(dates), {}
    previous, elapsed = neighbours({SERIES: series, TIME: [*counted.values()][-1]})
    for unit, times in counted.items():
        gaps = (times - times[previous])[elapsed > 0] if elapsed.any() else np.ones(1, int)
        if gaps.min() > 0 and not np.any(gaps % gaps.min()):
            steps[unit] = int(gaps.min())
    if "month" in steps:
        # A series keeps its day of the month, counted from either end, or moves it within a week.
        days = pd.DataFrame({0: dates.local.day, 1: dates.local.day - dates.local.days_in_month})
        drift = (days.groupby(series).max() - days.groupby(series).min()).min(axis=1).max()
        if drift > (6 if len(steps) == 1 else 0):
            del steps["month"]
    if "UTC" in steps and steps.get("local time", 0) % DAY:
        del steps["local time"]  # Days follow the local clock when it changes, but hours do not.
    return next(iter(steps.items()), ("", 0))


def _check_gaps(named: TimeColumns, labels: pd.Index, columns: Values) -> None:
    previous, gap = neighbours(columns)
    at = int(np.where(previous >= 0, gap, gap.max() + 1).argmin())
    if previous[at] < 0:
        return
    pair = f"{row_name(labels, int(previous[at]))} and {row_name(labels, at)}"
    if not gap[at]:
        other = "" if named.series else ", or give series= the column that separates them"
        raise InputError(
            f"{pair} have the same {named.time!r} in one series. Keep one row for each time{other}."
        )
    if (usual := np.median(gap[gap > 0])) > _LONGEST_GAP:
        warn(
            f"The values of {named.time!r} are usually {usual:,.0f} steps apart, and ρ is the "
            "correlation at a distance of one step, so its prior favours no correlation at all. "
            f"The closest are {pair}, at a distance of {gap[at]:,}. Correct any stray time, or "
            "number the steps 1, 2, 3 and so on."
        )


def _check_not_digits_of_dates(column: pd.Series, times: Array) -> None:
    """Refuse numbers such as 202352 or 0945, whose last digits never reach 60 in 100."""
    times = np.unique(times)
    for base in 10 ** np.arange(1, 9) if len(times) >= 8 or times[0] >= 1000 else ():
        gaps, crosses = np.diff(times), np.diff(times // base) > 0
        if np.all(times % base < 0.6 * base) and crosses.any() and not crosses.all():
            at = np.flatnonzero(crosses)[gaps[crosses].argmin()]
            if 2 * np.quantile(gaps[~crosses], 0.9, method="lower") < gaps[at] < base:
                raise InputError(
                    f"The numbers in {column.name!r} look like dates or times of day, since they "
                    f"jump from {times[at]} to {times[at + 1]}. Write them as 2024-01-31, 2024-W05 "
                    f"or 09:45:00{flag('or give --date-format')}, or number the steps."
                )


def _misplaced(column: pd.Series, wrong: Array, where: str) -> InputError:
    at = int(wrong.argmax())
    row = row_name(column.index, at)
    return InputError(f"{column.name!r} is {column.iloc[at]} in {row}, which is {where}.")
