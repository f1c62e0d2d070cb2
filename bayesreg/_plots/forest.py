"""The forest plot of a meta-analysis."""

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure

from .._util.types import Array
from .canvas import BLUE, GREY, SKY, VERMILION, blank, legend, tidy
from .figures import Intervals


def forest_plot(
    reported: Intervals, share: Array, shrunken: Intervals | None, totals: Intervals, xlabel: str
) -> Figure:
    """Draw the plot. `totals` holds the pooled effect, and then that of any new study."""
    rows = np.arange(len(reported.names))
    below = len(rows) + 0.4 + np.arange(len(totals.names))
    figure, ink = blank(1.3 + min(0.3 * (below[-1] + 1), 9.6)), rcParams["text.color"]
    axes = tidy(figure.subplots(), xlabel)
    if reported.lower.min() < 0 < reported.upper.max():
        axes.axvline(0, color=GREY, lw=0.8)
    axes.axvline(totals.mean[0], color=VERMILION, lw=0.8, ls=":")
    apart = 0.0 if shrunken is None else 0.17
    axes.hlines(rows - apart, reported.lower, reported.upper, color=ink, lw=0.9)
    areas = 6 + 40 * share / share.max()
    axes.scatter(reported.mean, rows - apart, areas, color=ink, marker="s", label="reported")
    if shrunken is not None:
        axes.hlines(rows + apart, shrunken.lower, shrunken.upper, color=SKY, lw=2.5)
        axes.plot(shrunken.mean, rows + apart, "o", color=BLUE, ms=3.5, label="shrunken")
    diamond = [totals.lower[0], totals.mean[0], totals.upper[0], totals.mean[0]]
    axes.fill(diamond, below[0] + np.array([0, 0.35, 0, -0.35]), color=VERMILION, lw=0)
    axes.hlines(below[1:], totals.lower[1:], totals.upper[1:], color=VERMILION, lw=2.5)
    names = [*reported.names, *totals.names]
    axes.set_yticks([*rows, *below], names, size=10 if len(rows) < 40 else 8)
    axes.set_ylim(below[-1] + 0.7, -0.7)
    legend(figure, axes)
    return figure
