"""The MAP over the posterior's bands, along the penalty."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from .._engine.evidence.path import PosteriorPath
from .._util.types import Array
from .canvas import BLUE, GREEN, GREY, SKY, VERMILION, blank, legend, plain, stacked, tidy

MOST_PANELS = 12


def path_bands(
    penalties: Array,
    coef: Array,
    posterior: PosteriorPath,
    names: Sequence[str],
    held_out: tuple[Array, Array] | None,
) -> Figure:
    """Draw a panel for each coefficient, and below them the two criteria for the penalty."""
    order, ink = np.argsort(penalties), rcParams["text.color"]
    grid, coef = penalties[order], coef[order]
    mean, lower, upper, evidence = (part[order] for part in posterior)
    chosen = {}
    if held_out is not None:
        chosen["cross-validation"] = penalties[held_out[0].argmin()], ink, ":"
    if np.isfinite(evidence).any():
        chosen["marginal likelihood"] = grid[np.nanargmax(evidence)], GREEN, "-."

    across = min(len(names), 3)
    down = -(-len(names) // across)
    figure = blank((height := 1.1 + 1.2 * down) + 2.0)
    top, bottom = stacked(figure, height, 2.0)
    marker, panels = ("o" if len(grid) == 1 else ""), []
    for j, name in enumerate(names):
        panels.append(axes := tidy(top.add_subplot(down, across, j + 1)))
        axes.axhline(0, color=GREY, lw=0.6)
        axes.fill_between(
            grid, lower[:, j], upper[:, j], color=SKY, alpha=0.5, lw=0, label="95% interval"
        )
        axes.plot(grid, mean[:, j], color=BLUE, marker=marker, label="posterior mean")
        axes.plot(grid, coef[:, j], color=VERMILION, ls=(0, (3, 1.5)), marker=marker, label="MAP")
        axes.set_title(plain(name, 22), size=9)
        # A factor's level is as wide as its prior, which a weak penalty makes huge.
        usual = np.median(upper[:, j] - lower[:, j])
        if np.ptp([lower[:, j], upper[:, j]]) > 20 * usual:
            reach = min(usual, 5 * np.ptp(coef[:, j]) or usual)
            axes.set_ylim(coef[:, j].min() - reach, coef[:, j].max() + reach)
    top.supylabel("per sd of the column", size=10)

    criteria = bottom.subplots(1, 1 + (held_out is not None), squeeze=False)[0]
    tidy(criteria[-1], "penalty λ", "log marginal likelihood").plot(
        grid, evidence, color=GREEN, marker=marker
    )
    if held_out is not None:
        error, spread = (part[order] for part in held_out)
        tidy(criteria[0], "penalty λ", "held-out error ± s.e.").plot(
            grid, error, color=ink, marker=marker
        )
        criteria[0].fill_between(grid, error - spread, error + spread, color=GREY, alpha=0.3, lw=0)
    for axes in (*panels, *criteria):
        for name, (penalty, colour, style) in chosen.items():
            axes.axvline(penalty, color=colour, ls=style, lw=1, label=f"best by {name}")
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(numticks=4), minor_locator=NullLocator())
        axes.yaxis.set_major_locator(MaxNLocator(3))
        axes.tick_params(labelsize=8)
    legend(top, panels[0], 2)
    return figure
