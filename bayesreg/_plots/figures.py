"""Figures from plain arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._analysis.predict.predictor import Summary
from .._util.types import Array
from .canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    blank,
    legend,
    plain,
    points,
    stacked,
    tidy,
)

MOST_ROWS, _MOST_PANELS = 30, 12


class Intervals(NamedTuple):
    """A posterior mean, a credible interval and any MAP for each coefficient."""

    names: Sequence[str]
    mean: Array
    lower: Array
    upper: Array
    mode: Array | None

    def take(self, which: Array) -> "Intervals":
        mode = None if self.mode is None else self.mode[which]
        names = [self.names[j] for j in which]
        return Intervals(names, self.mean[which], self.lower[which], self.upper[which], mode)

    def times(self, sds: Array) -> "Intervals":
        mode = None if self.mode is None else self.mode * sds
        return Intervals(self.names, self.mean * sds, self.lower * sds, self.upper * sds, mode)


class ErrorBars(NamedTuple):
    """The sds of some points along each axis, where they have any."""

    of_y: Array | None = None
    of_x: Array | None = None

    def draw(self, axes: Any, x: Array, y: Array) -> None:
        label: str | None = "error bars (1 sd)"
        if self.of_y is not None and len(x) <= 300:
            axes.vlines(x, y - self.of_y, y + self.of_y, color=GREY, lw=0.7, label=label)
            label = None
        if self.of_x is not None and len(x) <= 300:
            axes.hlines(y, x - self.of_x, x + self.of_x, color=GREY, lw=0.7, label=label)


def _bars(axes: Any, x: Array, all_of: Intervals, width: float) -> None:
    """Draw all intervals as one broken line, which is far quicker than one line for each."""
    ends = np.column_stack([all_of.lower, all_of.upper, np.full(len(x), np.nan)]).ravel()
    many = len(x) > 1000
    axes.plot(np.repeat(x, 3), ends, color=SKY, lw=width, solid_capstyle="butt", rasterized=many)
    axes.plot(x, all_of.mean, ".", color=BLUE, ms=3, rasterized=many)


def in_order(all_of: Intervals, ylabel: str = "", within: Any = None) -> Any:
    p, figure = len(all_of.names), within or blank(2.6)
    axes = tidy(figure.subplots(), f"all {p:,} features, in order", ylabel)
    axes.axhline(0, color=GREY, lw=0.8)
    _bars(axes, np.arange(p), all_of, np.clip(200 / p, 0.5, 2))
    return figure


def against_map(all_of: Intervals, within: Any = None) -> Any:
    assert all_of.mode is not None
    figure = within or blank(3.0)
    xlabel = f"MAP of all {len(all_of.names):,} coefficients, per sd of the column"
    axes = tidy(figure.subplots(), xlabel, "posterior")
    axes.axline((0, 0), slope=1, color=GREY, lw=0.8)
    _bars(axes, all_of.mode, all_of, 1)
    return figure


def coefficients(all_of: Intervals, xlabel: str, interval: str) -> Figure:
    """Draw a labelled row for each coefficient or an overview and the largest if there are many."""
    p = len(all_of.names)
    crowded = p > MOST_ROWS
    shown = all_of.take(np.argsort(-np.abs(all_of.mean))[:20]) if crowded else all_of
    height = 1.2 + 0.25 * len(shown.names)
    figure = blank(height + 2 * crowded)
    if crowded:
        top, bottom = stacked(figure, 2, height)
        in_order(all_of, within=top)
        axes = bottom.subplots()
        axes.set_title("the 20 largest", loc="left", size="medium")
    else:
        axes = figure.subplots()
    rows = np.arange(len(shown.names))
    axes.axvline(0, color=GREY, lw=0.8)
    axes.hlines(rows, shown.lower, shown.upper, color=SKY, lw=3.5, label=interval)
    axes.plot(shown.mean, rows, "o", color=BLUE, ms=5.5, label="posterior mean")
    if shown.mode is not None:
        axes.plot(shown.mode, rows, "x", color=VERMILION, ms=6, mew=1.6, label="MAP")
    axes.set_yticks(rows, shown.names)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    legend(bottom if crowded else figure, tidy(axes, xlabel))
    return figure


def map_vs_posterior(all_of: Intervals, draws: Array, sds: Array, interval: str) -> Figure:
    """Draw a panel for each coefficient, or an overview and the clearest if there are many."""
    assert all_of.mode is not None
    p, which = len(all_of.names), np.arange(len(all_of.names))
    if crowded := p > _MOST_PANELS:
        strong = np.argsort(-np.abs(all_of.mean) / (all_of.upper - all_of.lower + 1e-300))
        zeros = strong[all_of.mode[strong] == 0][:3]
        which = np.append(strong[~np.isin(strong, zeros)][: 9 - len(zeros)], zeros)
    columns = min(len(which), 3)
    lines = -(-len(which) // columns)
    height = 0.5 + 1.25 * lines + (lines == 1) * 0.5
    figure = blank(height + 2.6 * crowded)
    panels: Any = figure
    if crowded:
        top, panels = stacked(figure, 2.6, height)
        against_map(all_of.times(sds), top)
    for at, j in enumerate(which.tolist(), 1):
        axes = tidy(panels.add_subplot(lines, columns, at))
        x, density = _density(draws[:, j], *np.quantile(draws[:, j], [0.0005, 0.9995]))
        inside = (x >= all_of.lower[j]) & (x <= all_of.upper[j])
        axes.plot(x, density, color=BLUE, lw=1)
        axes.fill_between(x, density, where=inside, color=SKY, alpha=0.5, lw=0, label=interval)
        axes.axvline(all_of.mean[j], color=BLUE, lw=2.2, label="posterior mean")
        axes.axvline(all_of.mode[j], color=VERMILION, lw=1.6, ls=(0, (3, 2)), label="MAP")
        axes.set_title(all_of.names[j] + ("\nMAP = 0" if all_of.mode[j] == 0 else ""), size=9)
        axes.set(yticks=[], ylim=(0, None))
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.ticklabel_format(axis="x", scilimits=(-3, 5))
        axes.tick_params(labelsize=9)
    legend(panels, axes)
    return figure


def _density(values: Array, low: float, high: float) -> tuple[Array, Array]:
    """Return a kernel density estimate on a grid, with Silverman's bandwidth."""
    pad = 0.05 * (high - low) or 1e-3 * abs(low) or 1.0
    heights, edges = np.histogram((values - low + pad) / (high - low + 2 * pad), 160, (0, 1))
    quartiles = np.subtract(*np.quantile(values, [0.75, 0.25])) / 1.34
    bandwidth = 0.9 * (min(values.std(), quartiles) or values.std()) * len(values) ** -0.2
    span = high - low + 2 * pad
    kernel = np.exp(-0.5 * (np.arange(-159, 160) / np.clip(160 * bandwidth / span, 0.5, 40)) ** 2)
    smooth = np.convolve(heights, kernel / kernel.sum(), "valid")
    return low - pad + span * (edges[1:] + edges[:-1]) / 2, smooth * 160 / span / len(values)


def patterns(loadings: Array, ticks: Array, names: Sequence[str]) -> Figure:
    figure = blank(3.0)
    axes = tidy(figure.subplots(), f"the {loadings.shape[1]:,} columns", "relative change")
    axes.axhline(0, color=GREY, lw=0.8)
    for k, shape in enumerate(loadings[:4]):
        style = {"color": [BLUE, VERMILION, GREEN, PURPLE][k], "ls": ["-", "--", "-.", ":"][k]}
        axes.plot(shape / np.abs(shape).max(), lw=1.3, label=f"pattern {k + 1}", **style)
    is_long = max(map(len, names)) > 8
    axes.set_xticks(ticks, names, rotation=20 * is_long, ha="right" if is_long else "center")
    legend(figure, axes)
    return figure


def line_fit(
    x: Array,
    y: Array,
    side: Array,
    bars: ErrorBars,
    grid: Array,
    bands: Summary,
    labels: tuple[str, str, str],
) -> Figure:
    """Plot y against one predictor. `bands` holds the predictions at `grid`."""
    figure = blank(3.8)
    axes = tidy(figure.subplots(), *labels[:2])
    if np.isfinite(bands.obs_lower).all():
        limits = bands.obs_lower, bands.obs_upper
        axes.fill_between(
            grid, *limits, color=SKY, alpha=0.25, lw=0, label=f"{labels[2]} prediction"
        )
    axes.fill_between(
        grid, bands.lower, bands.upper, color=SKY, alpha=0.8, lw=0, label=f"{labels[2]} credible"
    )
    axes.plot(grid, bands.mean, color=BLUE, label="mean")
    bars.draw(axes, x, y)
    _responses(axes, x, y, side, color=rcParams["text.color"], zorder=3)
    legend(figure, axes)
    return figure


def _responses(axes: Any, x: Array, y: Array, side: Array, **style: Any) -> None:
    """Plot the responses. One that is only a limit points to the `side` of its true value."""
    points(axes, x[side == 0], y[side == 0], **style)
    for code, marker, label in ((-1, "v", "at or below"), (1, "^", "at or above")):
        if (at := side == code).any():
            axes.scatter(
                x[at], y[at], s=16, color=GREY, marker=marker, alpha=0.6, lw=0, label=label
            )


def observed_against_fitted(
    fitted: Array,
    y: Array,
    side: Array,
    response: str,
    kind: str = "fitted",
    bars: ErrorBars | None = None,
) -> Figure:
    figure = blank(3.8)
    axes = tidy(figure.subplots(), f"{kind} {response}", f"observed {response}")
    axes.axline((fitted.mean(), fitted.mean()), slope=1, color=GREY, lw=0.8)
    if bars:
        bars.draw(axes, fitted, y)
    _responses(axes, fitted, y, side)
    if axes.get_legend_handles_labels()[0]:
        legend(figure, axes)
    return figure


def residuals(
    fitted: Array,
    standardised: Array,
    expected: Array,
    labels: tuple[str, str] = ("residual / noise scale", "theoretical quantile"),
    xlabel: str = "fitted value",
) -> Figure:
    """Plot the residuals. `expected` holds the noise's quantiles for the sorted residuals."""
    figure = blank(2.9)
    left, right = figure.subplots(1, 2, sharey=True)
    tidy(left, xlabel, labels[0]).axhline(0, color=GREY, lw=0.8)
    left.xaxis.set_major_locator(MaxNLocator(4))
    points(left, fitted, standardised)
    tidy(right, labels[1]).axline((0, 0), slope=1, color=GREY, lw=0.8)
    points(right, expected, np.sort(standardised))
    return figure


def predictive(y: Array, simulated: Array, response: str) -> Figure:
    figure = blank(2.9)
    axes = tidy(figure.subplots(), response, "density")
    low, high = np.quantile(simulated, [0.002, 0.998])
    low, high = min(low, y.min()), max(high, y.max())
    for k, values in enumerate(simulated):
        label = None if k else "simulated from the fit"
        axes.plot(*_density(values, low, high), color=SKY, alpha=0.5, lw=0.8, label=label)
    axes.plot(*_density(y, low, high), color=rcParams["text.color"], lw=2, label="observed")
    axes.set(yticks=[], ylim=(0, None))
    legend(figure, axes)
    return figure


def path(
    penalties: Array, coef: Array, names: Sequence[str], held_out: tuple[Array, Array] | None
) -> Figure:
    order = np.argsort(penalties)
    penalties, coef = penalties[order], coef[order]
    figure = blank(3.4 if held_out is None else 5.2)
    heights = [2] if held_out is None else [2, 1]
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    axes = tidy(panels[0], ylabel="MAP, per sd of the column")
    named = np.argsort(-np.abs(coef).mean(axis=0))[:10]
    marker = "o" if len(penalties) == 1 else ""
    if len(names) > len(named):
        others = np.delete(coef, named, axis=1)
        axes.plot(penalties, others, color="#BBBBBB", lw=0.6, marker=marker, rasterized=True)
    colours = [BLUE, VERMILION, GREEN, ORANGE, PURPLE]
    lines = [
        axes.plot(
            penalties, coef[:, j], color=colours[k % 5], ls="-" if k < 5 else "--", marker=marker
        )[0]
        for k, j in enumerate(named)
    ]
    # A leading space, since Matplotlib leaves a label that starts with an underscore out.
    labels = [" " + plain(names[j], 18) for j in named]
    figure.legend(
        lines, labels, loc="outside right upper", frameon=False, fontsize=9, handletextpad=0.3
    )
    if held_out is not None:
        error, spread = (part[order] for part in held_out)
        lower = tidy(panels[1], ylabel="held-out error ± s.e.")
        lower.plot(penalties, error, color=BLUE, marker=marker)
        lower.fill_between(penalties, error - spread, error + spread, color=SKY, alpha=0.5, lw=0)
        for axes in panels:
            axes.axvline(penalties[error.argmin()], color=rcParams["text.color"], ls=":", lw=1)
    panels[-1].set(
        xscale="log",
        xlabel="penalty λ" + (" (dotted: smallest error)" if held_out is not None else ""),
    )
    return figure
