"""Figures for an ordered response, from plain arrays. Darker colours are higher levels.

`up_to` holds the lower limits, the means and the upper limits of the share at or below each
threshold, each by value and threshold.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from .._util.types import Array
from .canvas import GREY, SKY, blank, legend, tidy

_MOST_NAMED = 12  # levels in a legend, or along an axis


def colours(count: int) -> Array:
    return colormaps["YlGnBu"](np.linspace(0.18, 0.72, count))


def areas(axes: Any, x: Array, up_to: Array) -> None:
    """Stack the shares along a number, with dotted limits about each boundary between them."""
    lower, mean, upper = up_to
    shares = np.diff(mean, prepend=0, append=1).T
    axes.stackplot(x, shares, colors=colours(len(shares)), lw=0)
    axes.plot(x, mean, color="black", lw=0.7)
    axes.plot(x, np.hstack([lower, upper]), color="black", lw=0.6, ls=":")
    axes.set(ylim=(0, 1), xlim=(x[0], x[-1]) if len(x) > 1 else None)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def bars(axes: Any, labels: Sequence[str], up_to: Array) -> None:
    """Stack the shares in a bar for each label, with an interval for each boundary between them."""
    lower, mean, upper = up_to
    edges, y = np.pad(mean, [(0, 0), (1, 1)], constant_values=(0, 1)), np.arange(len(labels))
    for k, colour in enumerate(colours(edges.shape[1] - 1)):
        axes.barh(y, edges[:, k + 1] - edges[:, k], 0.75, edges[:, k], color=colour, ec="white")
    # Neighbouring intervals take turns above and below the middle, in case they overlap.
    heights = y[:, None] + 0.12 * (-1) ** np.arange(mean.shape[1])
    axes.hlines(heights.ravel(), lower.ravel(), upper.ravel(), color="black", lw=1)
    axes.set_yticks(y, labels)
    axes.set(xlim=(0, 1), ylim=(len(y) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def key(figure: Figure, title: str, levels: list[str]) -> None:
    shades, named = colours(len(levels)), _some(len(levels))
    columns = int(np.clip(70 // (max(map(len, levels)) + 6), 2, 7))
    # Matplotlib fills a legend down its columns, and a reader follows its lines.
    order = [k for column in range(columns) for k in named[column::columns]]
    figure.legend(
        [Patch(color=shades[k]) for k in order],
        [levels[k] for k in order],
        title=title,
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        fontsize=9,
        columnspacing=1.2,
    )


def calibration(
    predicted: Array, observed: Array, ends: Array, title: str, levels: list[str]
) -> Figure:
    """Plot observed against predicted shares. The arrays are by level and bin."""
    figure = blank(4.0)
    axes = tidy(figure.subplots(), "predicted share", "observed share")
    axes.axline((0, 0), slope=1, color=GREY, lw=0.8)
    for k, colour in enumerate(colours(len(levels))):
        axes.vlines(predicted[k], *ends[:, k], color=colour, lw=2.5)
        axes.plot(predicted[k], observed[k], "o", color=colour, ms=5, mec="black", mew=0.5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    key(figure, title, levels)
    return figure


def frequencies(y: Array, simulated: Array, response: str, levels: list[str]) -> Figure:
    """Plot the share of rows at each level, in the data and in simulated data."""

    def shares(values: Array) -> Array:
        return np.bincount(values.astype(int), minlength=len(levels)) / len(values)

    figure, named = blank(2.9), _some(len(levels))
    axes = tidy(figure.subplots(), response, "share of rows")
    for k, values in enumerate(simulated):
        label = None if k else "simulated from the fit"
        axes.plot(shares(values), color=SKY, alpha=0.5, lw=0.8, label=label)
    axes.plot(shares(y), "o", color=rcParams["text.color"], ms=4, label="observed")
    is_crowded = len(named) * max(map(len, levels)) > 55
    slant = {"rotation": 25, "ha": "right"} if is_crowded else {}
    axes.set_xticks(named, [levels[k] for k in named], **slant)
    axes.set_ylim(0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(figure, axes)
    return figure


def _some(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, _MOST_NAMED)).round().astype(int)
