"""The figure of a forward search, from plain arrays."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._util.types import Array
from .canvas import BLUE, GREY, SKY, VERMILION, blank, legend, tidy

MOST_SHOWN = 40


def by_size(
    names: Sequence[str], panels: dict[str, tuple[Array, Array]], suggested: int | None
) -> Figure:
    """Draw a row for each size.

    Each panel holds differences from the full model, and their errors.
    """
    figure, rows = blank(1.3 + 0.2 * len(names)), np.arange(len(names))
    both = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, (difference, error)) in zip(both, panels.items(), strict=True):
        tidy(axes, title).axvline(0, color=GREY, lw=0.8, label="the full model")
        axes.hlines(rows, difference - error, difference + error, color=SKY, lw=3)
        axes.plot(difference, rows, "o", color=BLUE, ms=4)
        if suggested is not None and suggested < len(names):
            axes.axhline(suggested, color=VERMILION, lw=1, ls=":", label="suggested size")
        axes.xaxis.set_major_locator(MaxNLocator(3))
    both[0].set_yticks(rows, [f"{name}  {k}" for k, name in enumerate(names)], size=9)
    both[0].set_ylim(len(rows) - 0.4, -0.6)
    legend(figure, both[0])
    return figure
