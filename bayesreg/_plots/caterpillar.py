"""The caterpillar plot of a grouping's random effects."""

import numpy as np
from matplotlib.figure import Figure

from .canvas import BLUE, GREY, SKY, blank, tidy
from .figures import Intervals

MOST_NAMED, _MOST_SHOWN, _ABREAST = 52, 500, 3


def caterpillars(panels: list[Intervals], titles: list[str], grouping: str, xlabel: str) -> Figure:
    """Draw a panel for each effect.

    A few levels are named in one order, and many are ranked in each.
    """
    count, lines = len(panels[0].mean), -(-len(panels) // _ABREAST)
    named = count <= MOST_NAMED
    ranks = np.linspace(0, count - 1, min(count, _MOST_SHOWN)).astype(int)
    figure = blank(0.5 + lines * (0.7 + 0.17 * count if named else 3.0))
    grid = figure.subplots(lines, min(len(panels), _ABREAST), sharey=True, squeeze=False).ravel()
    for axes, panel, title in zip(grid, panels, titles, strict=False):
        order = np.argsort((panels[0] if named else panel).mean)[ranks]
        tidy(axes).set_title(title, size=10)
        axes.axvline(0, color=GREY, lw=0.8)
        width = np.clip(150 / len(ranks), 0.4, 2.5)
        axes.hlines(ranks + 1, panel.lower[order], panel.upper[order], color=SKY, lw=width)
        axes.plot(panel.mean[order], ranks + 1, "o", color=BLUE, ms=3.5 if named else 1.5)
        if named:
            axes.set_yticks(ranks + 1, [panel.names[j] for j in order], size=8)
    for axes in grid[len(panels) :]:
        axes.remove()
    shown = f"{len(ranks):,} of " if len(ranks) < count else ""
    figure.supylabel(
        grouping if named else f"{grouping}\n{shown}{count:,} levels, by rank", size=10, ma="center"
    )
    figure.supxlabel(xlabel, size=10)
    return figure
