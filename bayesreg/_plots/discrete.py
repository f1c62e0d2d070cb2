"""Figures for a binary response or a count, from plain arrays."""

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._util.types import Array
from .canvas import BLUE, GREY, SKY, blank, legend, tidy


def calibration(
    predicted: Array, observed: Array, ends: Array, name: str, roc: tuple[Array, Array] | None
) -> Figure:
    figure = blank(3.1 if roc else 3.6)
    panels = figure.subplots(1, 1 + bool(roc), squeeze=False)[0]
    axes = tidy(panels[0], f"predicted {name}", "observed")
    axes.axline((0, 0), slope=1, color=GREY, lw=0.8)
    axes.vlines(predicted, *ends, color=SKY, lw=3)
    axes.plot(predicted, observed, "o", color=BLUE, ms=4.5)
    if roc:
        axes = tidy(panels[1], "false positive rate", "true positive rate")
        axes.axline((0, 0), slope=1, color=GREY, lw=0.8)
        axes.plot(*roc, color=BLUE)
    return figure


def frequencies(y: Array, simulated: Array, response: str) -> Figure:
    """Plot the share of rows at each count or range of counts. The last point includes the tail."""
    low, high = min(y.min(), simulated.min()), max(np.quantile(y, 0.99), y.min() + 1)
    width = np.ceil((high - low + 1) / 40)

    def shares(values: Array) -> Array:
        at = ((np.minimum(values, high) - low) // width).astype(int)
        counts = np.bincount(at, minlength=int((high - low) // width) + 1)
        return counts / counts.sum()

    figure, observed = blank(2.9), shares(y)
    x = low + width * np.arange(len(observed)) + (width - 1) / 2
    tail = max(y.max(), simulated.max()) > high
    axes = tidy(
        figure.subplots(),
        response + (" (the last includes all above)" if tail else ""),
        "share of rows",
    )
    for k, values in enumerate(simulated):
        label = None if k else "simulated from the fit"
        axes.plot(x, shares(values), color=SKY, alpha=0.5, lw=0.8, label=label)
    axes.plot(x, observed, "o", color=rcParams["text.color"], ms=4, label="observed")
    axes.set_ylim(0)
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    legend(figure, axes)
    return figure
