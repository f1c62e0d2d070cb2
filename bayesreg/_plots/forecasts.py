"""The figure of a forecast, from plain tables."""

from typing import NamedTuple

import pandas as pd
from matplotlib import rcParams
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .canvas import BLUE, SKY, blank, legend, tidy

_FEWEST_PAST = 60  # The past is cut to so many points, or to five for each one of the forecast.


class Series(NamedTuple):
    name: str
    past: pd.Series  # by time
    forecast: pd.DataFrame  # by time: the lower limit, the centre and the upper limit


def over_time(every: list[Series], time: str, response: str) -> Figure:
    columns, lines = min(len(every), 2), (len(every) + 1) // 2
    figure = blank(3.0 if lines == 1 else 4.6)
    for k, (name, past, forecast) in enumerate(every):
        axes = tidy(figure.add_subplot(lines, columns, k + 1), time, "" if k % 2 else response)
        axes.set_title(name, size="medium")
        is_recent = past.index >= forecast.index[0]
        is_recent[-(is_recent.sum() + max(_FEWEST_PAST, 5 * len(forecast))) :] = True
        past, x = past[is_recent], _positions(forecast.index)
        style = {"marker": "o", "ms": 2.5, "lw": 0.9 if past.index.is_unique else 0}
        axes.plot(_positions(past.index), past, color=rcParams["text.color"], label="data", **style)
        if len(forecast) > 2:
            axes.fill_between(x, forecast[0], forecast[2], color=SKY, alpha=0.5, lw=0)
        else:
            axes.vlines(x, forecast[0], forecast[2], color=SKY, lw=4)
        axes.plot(x, forecast[1], color=BLUE, marker="o", ms=3, label="forecast")
        if isinstance(x, pd.DatetimeIndex):
            axes.xaxis.set_major_locator(
                ticks := AutoDateLocator(minticks=3, maxticks=8 // columns + 2)
            )
            axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
        else:
            axes.xaxis.set_major_locator(MaxNLocator(8 // columns, integer=True))
    legend(figure, axes)
    return figure


def _positions(times: pd.Index) -> pd.Index:
    """Convert periods to the dates on which they begin, and durations to days."""
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp()
    return times / pd.Timedelta(days=1) if isinstance(times, pd.TimedeltaIndex) else times
