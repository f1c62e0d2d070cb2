"""Reading a column of dates or durations, whether they are typed or written as text."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._util.audience import flag
from ..._util.errors import InputError
from ..._util.types import Array
from .column_types import floats, is_numeric, is_text, label, missing_in

DAY = 86_400 * 10**6  # microseconds
_PLAIN = r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?"
_DURATION = r"-?\d+ days?\b|\d+:\d\d:\d\d(?:\.\d+)?$"
_WITH_YEAR = r"(?<!\d)(?:\d{4}|\d{8})(?!\d)"
_WITH_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
_YEAR_LAST = r"(?<![-/.:\d])(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4})(?!\d)"


class AmbiguousDatesError(InputError):
    """Some text is dates, but it does not say which."""


class Dates(NamedTuple):
    """Some dates, or durations.

    Attributes:
        local: What each row's own clock shows, without a zone. It is a `TimedeltaIndex` for
            durations.
        utc: The same instants in UTC, or None if they have no zone.
        day_first: Whether 01/02/2024 is in February, or None if nothing has shown that.
    """

    local: Any
    utc: Any = None
    day_first: bool | None = None

    @property
    def are_durations(self) -> bool:
        return isinstance(self.local, pd.TimedeltaIndex)


class DateColumn(NamedTuple):
    """A column of dates that a term reads as a number: the days since 1970 began, as in R."""

    name: str
    durations: bool = False  # These are counted in days too.
    day_first: bool | None = None

    def days(self, column: pd.Series) -> Array:
        """Return the days on the local clock, with NaN where missing. Numbers are days already."""
        if is_numeric(column):
            return floats(column)
        known, days = ~missing_in(column), np.full(len(column), np.nan)
        if known.any():
            dates = read_dates(column[known], self.day_first)
            if dates.are_durations != self.durations:
                raise self.other_kind()
            days[known] = microseconds(dates.local) / DAY
        return days

    def dates(self, days: Any) -> pd.Index:
        """Invert `days`, to the nearest millisecond."""
        elapsed = pd.Index(np.round(np.atleast_1d(days) * DAY / 1000).astype("timedelta64[ms]"))
        return elapsed if self.durations else elapsed + np.datetime64(0, "ms")

    def merged(self, other: "DateColumn") -> "DateColumn":
        """Return what one pass over the rows of two chunks would have learned."""
        if self.durations != other.durations:
            raise self.other_kind()
        if {self.day_first, other.day_first} == {True, False}:
            raise AmbiguousDatesError(
                f"The dates in {self.name!r} have the day first in one chunk, and the month first "
                "in another. Write them as 2024-01-31."
            )
        return other if self.day_first is None else self

    def other_kind(self) -> InputError:
        held = "durations, such as '2 days'" if self.durations else "dates, such as 2024-01-31"
        return InputError(f"Column {self.name!r} must hold {held}, as it did in the fit.")


def in_days(frame: pd.DataFrame, dates: Sequence[DateColumn]) -> pd.DataFrame:
    """Return the frame with numbers of days in place of any of these columns that it has."""
    present = [date for date in dates if date.name in frame]
    frame = frame.copy(deep=False) if present else frame
    for date in present:
        frame[date.name] = date.days(frame[date.name])
    return frame


def written(value: Any) -> str:
    """Write a value of a column. A date at midnight needs no time."""
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return value.date().isoformat()
    return label(value)


def microseconds(times: Any) -> Array:
    try:
        return times.as_unit("us").asi8
    except ValueError:
        raise InputError(f"Column {times.name!r} has a time beyond the year 290,000.") from None


def read_dates(column: pd.Series, day_first: bool | None = None) -> Dates:
    """Read a column that has no missing value. `day_first` is what earlier rows have shown."""
    if column.dtype.kind == "m":
        return Dates(pd.TimedeltaIndex(column), None, day_first)
    if column.dtype.kind == "M":
        dates = pd.DatetimeIndex(column)
        return Dates(dates.tz_localize(None), dates.tz and dates.tz_convert(None), day_first)
    codes, distinct = pd.factorize(column)
    if is_text(distinct) and distinct.astype("string[pyarrow]").str.fullmatch(_PLAIN).all():
        with suppress(ValueError):  # This commonest form is read thirty times as fast.
            dates = pd.to_datetime(distinct.astype(str), format="ISO8601")
            return Dates(dates[codes], None, day_first)
    text = pd.Series([str(cell).strip() for cell in distinct], dtype=object, name=column.name)
    if text.str.match(_DURATION).all():
        with suppress(ValueError):
            return Dates(pd.TimedeltaIndex(text)[codes], None, day_first)
    day_first = _day_first(text, day_first)
    iso = text.str.replace(_YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)
    local = _parsed(iso.str.replace(_WITH_ZONE, r"\1", regex=True))
    zoned = iso.str.count(_WITH_ZONE).to_numpy() > 0
    if (unread := local.isna() | (zoned != zoned[0])).any():
        raise InputError(
            f"{column.name!r} has {text[unread.argmax()]!r}, which is not a date with its year in "
            f"four digits, or is not written like the others. {_format_remedy()}"
        )
    return Dates(local[codes], _parsed(iso)[codes] if zoned[0] else None, day_first)


def _format_remedy() -> str:
    day_first = "'%d/%m/%Y'"
    return (
        "Write them as 2024-01-31, or give their format, as in "
        f"pd.to_datetime(…, format={day_first}){flag(f'--date-format {day_first}')}."
    )


def _parsed(text: pd.Series) -> pd.DatetimeIndex:
    """Return the start of each date, week, month or quarter in UTC, or NaT if it is none."""
    text = text.str.replace(r"^(\d{4})[ -]?([QW])", r"\1-\2", regex=True)
    text = text.str.replace(r"/\d{4}-\d\d-\d\d$", "", regex=True)  # A week, as pandas writes it.
    text = text.where(text.str.contains(_WITH_YEAR))  # pandas would guess the year or the century.
    if text.str.fullmatch(r"\d{4}-W\d\d?", na=False).all():
        return pd.DatetimeIndex(pd.to_datetime(text + "-1", format="%G-W%V-%u", errors="coerce"))
    if text.str.fullmatch(r"\d{4}-Q[1-4]", na=False).all():
        return pd.PeriodIndex(text, freq="Q").to_timestamp()
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    # The lenient parser would read 2012-13 as the 13th of January.
    if (others := dates.isna() & ~text.str.fullmatch(r"\d{4}[-/.Q\d]*", na=True)).any():
        dates = pd.to_datetime(
            text.where(others | dates.notna()), format="mixed", errors="coerce", utc=True
        )
    return pd.DatetimeIndex(dates).tz_convert(None)


def _day_first(text: pd.Series, known: bool | None) -> bool | None:
    """Return whether the day comes before the month, which any number above 12 shows."""
    first, second, _ = text.str.extract(_YEAR_LAST).astype(float).to_numpy().T
    shown = {order for order, day in ((True, first), (False, second)) if np.any(day > 12)}
    orders = shown if known is None else shown | {known}
    if len(orders) > 1:
        example = text[np.argmax((first if known is False else second) > 12)]
        raise AmbiguousDatesError(
            f"Some dates in {text.name!r}, such as {example!r}, have the day and the month in "
            "another order than the rest, or than those of the fit. Write them as 2024-01-31."
        )
    if not orders and (unclear := np.abs(first - second) > 0).any():
        raise AmbiguousDatesError(
            f"The dates in {text.name!r}, such as {text[unclear.argmax()]!r}, could have the day "
            f"or the month first. {_format_remedy()}"
        )
    return next(iter(orders), None)
