"""A forecast: predictions for new rows that have times, drawn after the rows that were fitted."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._analysis.fit import Fit
from .._analysis.predict.transform import undoable
from .._data.tables.dates import written
from .._data.tables.frames import as_frame
from .._data.timeline import SERIES, TIME, places
from .._display.labels import name_of, response_name
from .._plots import forecasts
from .._plots.canvas import plain
from .._util.types import Array
from .page import Block, picture

_MOST_SERIES = 4


class Times(NamedTuple):
    """The time and the series of the training rows, and those of the new rows."""

    name: str
    past: pd.Index
    past_series: Array
    new: pd.Index
    new_series: Array
    series_names: dict[int, str]

    @property
    def labels(self) -> list[str]:
        """A label for each new row, from its series and its time."""
        names = (self.series_names.get(code) for code in self.new_series)
        pairs = zip(names, map(written, self.new), strict=True)
        return [f"{name}, {time}" if name else time for name, time in pairs]


def times_of(fit: Fit, data: Any, known: Array) -> Times | None:
    """Return the times of the `known` new rows, if the model has a timeline or one date."""
    schema, rows = fit.problem.schema, fit.problem.rows
    if rows is None or not (schema.timeline or len(schema.dates) == 1) or not known.any():
        return None
    frame = as_frame(data)[known]
    if not (timeline := schema.timeline):
        (date,) = schema.dates
        if (column := rows.table_column(date.name)) is None or date.name not in frame:
            return None
        past, new = (date.dates(date.days(pd.Series(c))) for c in (column, frame[date.name]))
        return Times(date.name, past, np.zeros(len(past), int), new, np.zeros(len(new), int), {})
    steps, series, codes = rows.columns[TIME], rows.columns[SERIES], timeline.series_of(frame)
    if timeline.time:
        ahead = timeline.steps_of(frame[timeline.time], codes, int(steps.max()))
    else:
        last = pd.Series(steps).groupby(series).max().reindex(codes, fill_value=-1)
        ahead = last.to_numpy() + 1 + places(codes)
    names = []
    if timeline.series:
        column = timeline.series.name
        names = [f"{name_of(fit, column)} {written(level)}" for level in frame[column]]
    past, new = timeline.times_of(steps, series), timeline.times_of(ahead, codes)
    named = dict(zip(codes, names, strict=False))
    return Times(timeline.time or "step", past, series, new, codes, named)


def figure(fit: Fit, times: Times, table: pd.DataFrame, prob: float) -> list[Block]:
    """Draw the `table` of predictions, unless several of its rows share a time and a series."""
    if pd.MultiIndex.from_arrays([times.new, times.new_series]).has_duplicates:
        return []
    rows, transform = fit.problem.training, undoable(fit.problem)
    y = transform.inverse(rows.y) if transform else rows.y / rows.trials
    prefix = (
        "obs_" if table["obs_lower"].notna().all() and not fit.problem.kind.has_outcomes else ""
    )
    centre = "median" if "median" in table else "mean"
    bands = table[[f"{prefix}lower", centre, f"{prefix}upper"]].to_numpy()
    codes = pd.unique(times.new_series)
    panels = [
        forecasts.Series(
            plain(times.series_names.get(code, ""), 30, True),
            pd.Series(y, times.past)[times.past_series == code].sort_index(),
            pd.DataFrame(bands, times.new)[times.new_series == code].sort_index(),
        )
        for code in codes[:_MOST_SERIES]
    ]
    names = (plain(n, 36, True) for n in (name_of(fit, times.name), response_name(fit, True)))
    caption = (
        f"The data, and the forecast with its {100 * prob:g}% interval for "
        f"{'one new value' if prefix else 'the average'}."
    )
    if len(codes) > len(panels):
        caption += f" These are the first {len(panels)} of {len(codes):,} series."
    return [picture(lambda: forecasts.over_time(panels, *names), caption)]
