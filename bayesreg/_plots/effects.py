"""The figure of adjusted means: a curve with a band, or points with intervals."""

import textwrap
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from .._analysis.effects import notes
from .._analysis.effects.population import RowsNeededError
from .._analysis.effects.question import Question
from .._analysis.fit import Fit
from .._analysis.summaries.summary import marginals
from .._data.tables.column_types import floats
from .._data.tables.dates import written
from .._display.labels import mean_name, name_of, response_name
from .._util import streams
from .._util.errors import InputError, tail_probabilities
from .._util.types import Array
from . import shares
from .canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION, blank, plain, points, tidy

COLOURS = BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY
_LINES, _MARKERS = ("-", "--", "-.", ":", "-", "--"), "osD^vP"
_MOST_LEVELS, _MOST_POINTS, _POINTS_OF_CURVE = 60, 2000, 52
_MOST_TICKS = 300


class Observed(NamedTuple):
    """Some training cases. `y` is None if the response has no value on the figure's scale."""

    x: Array
    y: Array | None
    subgroup: Array


class Panel(NamedTuple):
    """One predictor's adjusted means.

    Attributes:
        name: The label of the predictor.
        response: The label of the means.
        x: The values of a number, or the positions of levels.
        levels: The labels of the levels, or None for a curve.
        bands: The lower limits, the means and the upper limits, each by value and subgroup.
        subgroups: The labels of the subgroups, if there are several.
        observed: The data, if it is known.
        is_probability: Whether the means are probabilities, and the data zeros and ones.
        logarithmic: Whether the number's axis is logarithmic.
        is_date: Whether the number counts the days since 1970 began, as Matplotlib's dates do.
        log_response: Whether the means are those of a response that was fitted by its logarithm.
        key: For the shares of an ordered response, its name and its levels. The `bands` are then
            of the share at or below each threshold, along a further axis.
    """

    name: str
    response: str
    x: Array
    levels: list[str] | None
    bands: Array
    subgroups: list[str]
    observed: Observed | None
    is_probability: bool
    logarithmic: bool
    is_date: bool
    log_response: bool
    key: tuple[str, list[str]] | None = None


def effect(fit: Fit, column: str, prob: float, at: Any, scale: str, **rows: Any) -> Figure:
    tail_probabilities(prob)
    question = Question.of(fit, column, at=at, scale=scale, **rows)
    variable, subgroups = question.variable, question.by.labels
    if subgroups is not None and len(subgroups) > len(COLOURS):
        raise InputError(
            f"by has {len(subgroups)} values, and a figure can tell {len(COLOURS)} apart. Merge "
            "some, or use marginal_means."
        )
    if variable.is_factor and len(variable.values) > _MOST_LEVELS:
        raise InputError(
            f"{column!r} has {len(variable.values):,} levels, and a figure can show "
            f"{_MOST_LEVELS}. Choose some with at=."
        )
    if not variable.is_factor and at is not None:
        question = question.at(variable._replace(values=sorted(variable.values)))
    figure = panels([panel_of(question, scale, prob, refine=at is None)])
    question.warn_of_extrapolation()
    kind = "medians" if question.scale.is_median else "shares" if question.scale.levels else "means"
    group = (
        ""
        if question.population.schema.groups == fit.problem.schema.groups
        else " in a typical group"
    )
    lines = [f"Adjusted {kind}{group}, with {100 * prob:g}% intervals"]
    notes.of_scale(question.fit.problem, question.scale, scale)
    lines += [textwrap.fill(plain(note, 400), 90) for note in notes.unadjusted(question)]
    figure.supxlabel("\n".join(lines), size="small", color=GREY)
    return figure


def panel_of(
    question: Question, scale: str, prob: float, refine: bool = True, browser: bool = False
) -> Panel:
    fit, variable = question.fit, question.variable
    logged = variable.is_continuous and variable.name in fit.problem.schema.features.logged
    logarithmic = logged and 0 < 50 * variable.values[0] < variable.values[-1]
    variable = variable.grid(_POINTS_OF_CURVE, logarithmic) if refine else variable
    predictor = fit.predictor.thinned(1000) if browser and variable.is_continuous else None
    _, subgroups, draws = question.at(variable).means(predictor)
    draws = np.cumsum(draws, axis=2)[:, :, :-1] if question.scale.levels else draws
    with np.errstate(invalid="ignore"):  # A mean is infinite beyond the range of a transform.
        summary = marginals(draws.reshape(-1, draws.shape[-1]).T, prob)
    bands = np.reshape([summary.lower, summary.mean, summary.upper], (3, *draws.shape[:-1]))
    levels = [plain(written(value), 24, browser) for value in variable.labels]
    kind, response = fit.problem.kind, mean_name(fit, scale)
    return Panel(
        plain(name_of(fit, variable.name), 36, browser)
        + (", over one period" if variable.period else ""),
        plain(f"median {response}" if question.scale.is_median else response, 40, browser),
        np.array(variable.values) if variable.is_continuous else np.arange(len(levels)),
        None if variable.is_continuous else levels,
        bands,
        [] if subgroups is None else _legend(fit, subgroups, browser),
        _observed(question, scale),
        kind.is_share and scale != "link",
        logarithmic,
        bool(variable.date and not variable.date.durations),
        bool(question.scale.transform.log_base and not kind.discrete),
        level_names(fit, browser) if question.scale.levels else None,
    )


def level_names(fit: Fit, browser: bool) -> tuple[str, list[str]]:
    """Return the name of an ordered response, and those of its levels."""
    levels = [plain(str(level), 24, browser) for level in fit.problem.schema.levels]
    return plain(response_name(fit), 40, browser), levels


def _legend(fit: Fit, cells: pd.Index, browser: bool) -> list[str]:
    """Return the title of the legend, and then its entries."""
    rows = [[name_of(fit, str(name)) for name in cells.names]]
    rows += [list(map(written, cell if cells.nlevels > 1 else [cell])) for cell in cells]
    return [", ".join(plain(text, 24, browser) for text in row) for row in rows]


def _observed(question: Question, scale: str) -> Observed | None:
    population, variable = question.population, question.variable
    if (rows := population.rows).y is None:
        return None
    with suppress(RowsNeededError):
        at = rows.sample_of_cases(_MOST_POINTS)
        column = population.column(variable.name).iloc[at]
        if variable.is_continuous:
            x = variable.folded(floats(column))
        else:
            x = np.where((positions := variable.positions(column)) < 0, np.nan, positions)
        y, linked = (rows.y / rows.trials)[at], question.fit.problem.kind.linked
        if not linked:
            y = question.scale.transform.inverse(y)
        known, on_scale = np.isfinite(x), not (linked and scale == "link")
        cell = question.by.cell_of_rows(population, at)
        known &= cell >= 0
        return Observed(x[known], y[known] if on_scale else None, cell[known])
    return None


def panels(every: list[Panel]) -> Figure:
    """Draw one panel with its data, or several small ones that mark only where the data lie."""
    if key := every[0].key:
        return _stacked(every, key)
    alone = len(every) == 1
    lines = [every[k : k + 2] for k in range(0, len(every), 2)]
    heights = [max(_height(panel, alone) for panel in line) for line in lines]
    figure = blank(sum(heights))
    grid = figure.add_gridspec(len(lines), 1 if alone else 2, height_ratios=heights)
    for k, panel in enumerate(every):
        axes = figure.add_subfigure(grid[k]).subplots() if not alone else figure.subplots()
        (_curve if panel.levels is None else _levels)(axes, panel, alone)
        if panel.subgroups:
            style: Any = {"frameon": False, "fontsize": 8 + alone, "title_fontsize": 8 + alone}
            if panel.levels is None or alone:
                axes.legend(title=panel.subgroups[0], **style)
            else:  # Inside, its markers could be mistaken for estimates.
                axes.figure.legend(
                    title=panel.subgroups[0], loc="outside lower right", ncols=2, **style
                )
        if not alone:
            axes.tick_params(labelsize=8)
            for text in (axes.xaxis.label, axes.yaxis.label):
                text.set(size=8, wrap=True)
    return figure


def _stacked(every: list[Panel], key: tuple[str, list[str]]) -> Figure:
    """Draw the shares of the levels of an ordered response, with a panel for each subgroup."""
    every = [
        panel._replace(bands=panel.bands[:, :, k], subgroups=_title(panel, k))
        for panel in every
        for k in range(panel.bands.shape[2])
    ]
    alone, lines = len(every) == 1, [every[k : k + 2] for k in range(0, len(every), 2)]
    heights = [
        max(2.2 + alone if p.levels is None else 1.0 + 0.25 * len(p.levels) for p in line)
        for line in lines
    ]
    figure = blank(sum(heights) + 0.8)
    grid = figure.add_gridspec(len(lines), 1 if alone else 2, height_ratios=heights)
    for k, panel in enumerate(every):
        axes, titles = figure.add_subplot(grid[k]), panel.subgroups
        if panel.levels is None:
            shares.areas(tidy(axes, panel.name, "share"), panel.x, panel.bands)
            _number_axis(axes, panel, alone)
            if panel.observed and not titles:
                _rug(axes, panel.observed.x, "black")
        else:
            shares.bars(tidy(axes, "share"), panel.levels, panel.bands)
            titles = [panel.name, *titles]
        axes.set_title(", where ".join(titles), loc="left", size=9 + alone, wrap=True)
        axes.tick_params(labelsize=8 + alone)
        for text in (axes.xaxis.label, axes.yaxis.label):
            text.set(size=8 + 2 * alone)
    shares.key(figure, *key)
    return figure


def _title(panel: Panel, subgroup: int) -> list[str]:
    return [f"{panel.subgroups[0]} is {panel.subgroups[subgroup + 1]}"] if panel.subgroups else []


def _height(panel: Panel, alone: bool) -> float:
    if panel.levels is None:
        return 3.6 if alone else 2.2
    rows = len(panel.levels) * (1 + panel.bands.shape[2]) / 2
    if alone:
        return min(1.3 + 0.3 * rows, 12)
    return max(1.0 + 0.16 * rows, 1.6) + 0.45 * bool(panel.subgroups)  # The legend goes below.


def _curve(axes: Any, panel: Panel, with_data: bool) -> None:
    tidy(axes, panel.name, panel.response)
    for k, (lower, mean, upper) in enumerate(np.moveaxis(panel.bands, 2, 0)):
        name = " " + panel.subgroups[k + 1] if panel.subgroups else None
        axes.fill_between(panel.x, lower, upper, color=COLOURS[k], alpha=0.25, lw=0, zorder=2)
        axes.plot(panel.x, mean, color=COLOURS[k], ls=_LINES[k], label=name, zorder=3)
    if panel.is_probability:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    _number_axis(axes, panel, with_data)
    if with_data and _spans_decades(panel):
        axes.set_yscale("log")
        _log_ticks(axes.yaxis, with_data)
    if (observed := panel.observed) is None:
        return
    if with_data and observed.y is not None:
        for k in range(panel.bands.shape[2]):
            x, y = observed.x[observed.subgroup == k], observed.y[observed.subgroup == k]
            if panel.is_probability and len(x):
                x, y = _binned(x, y)
            points(axes, x, y, color=COLOURS[k] if panel.subgroups else GREY, zorder=1)
    if not with_data or observed.y is None or panel.is_probability:
        _rug(axes, observed.x, GREY)


def _number_axis(axes: Any, panel: Panel, large: bool) -> None:
    if panel.logarithmic:
        axes.set_xscale("log")
        _log_ticks(axes.xaxis, large)
    elif panel.is_date:
        locator = AutoDateLocator(minticks=2, maxticks=7 if large else 5)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(7 if large else 4))


def _rug(axes: Any, x: Array, colour: str) -> None:
    ranks = np.linspace(0, len(x) - 1, min(len(x), _MOST_TICKS), dtype=int)
    rug = np.unique(np.sort(x)[ranks])
    style = {"color": colour, "alpha": 0.5, "ms": 5, "transform": axes.get_xaxis_transform()}
    axes.plot(rug, np.full(len(rug), 0.015), "|", **style)


def _spans_decades(panel: Panel) -> bool:
    """Return whether the largest values of a log response would flatten the means."""
    y = panel.observed and panel.observed.y
    return panel.log_response and y is not None and len(y) > 0 and 0 < 50 * y.min() < y.max()


def _log_ticks(axis: Any, large: bool) -> None:
    axis.set(major_locator=LogLocator(numticks=7 if large else 4))
    axis.set_major_formatter("{x:,.10g}")


def _binned(x: Array, y: Array) -> tuple[Array, Array]:
    """Return the share of events in up to ten bins that hold equally many cases."""
    bins = pd.qcut(x, int(np.clip(len(x) // 20, 1, 10)), labels=False, duplicates="drop")
    means = pd.DataFrame({"x": x, "y": y}).groupby(np.nan_to_num(bins)).mean()
    return means["x"].to_numpy(), means["y"].to_numpy()


def _levels(axes: Any, panel: Panel, with_data: bool) -> None:
    tidy(axes, panel.response).set_title(panel.name, loc="left", size=9 + with_data)
    count, observed = panel.bands.shape[2], panel.observed
    shifts = 0.6 * ((np.arange(count) + 0.5) / count - 0.5)
    for k, (lower, mean, upper) in enumerate(np.moveaxis(panel.bands, 2, 0)):
        name = " " + panel.subgroups[k + 1] if panel.subgroups else None
        axes.hlines(panel.x + shifts[k], lower, upper, color=COLOURS[k], lw=2, zorder=3)
        style = {"color": COLOURS[k], "ms": 5, "mec": "white", "mew": 0.5, "zorder": 4}
        axes.plot(mean, panel.x + shifts[k], _MARKERS[k], label=name, **style)
    if with_data and observed and observed.y is not None:
        place, y = observed.x + shifts[observed.subgroup], observed.y
        if panel.is_probability:
            shares = pd.Series(y).groupby(place).mean()
            axes.plot(shares, shares.index, "x", color=GREY, label="observed share")
            axes.legend(frameon=False, fontsize=9)
        else:
            jitter = streams.fixed().uniform(-0.2, 0.2, len(y)) / count
            points(axes, y, place + jitter, color="#BBBBBB", zorder=1)
    if panel.is_probability:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(7 if with_data else 3))
    if with_data and _spans_decades(panel):
        axes.set_xscale("log")
        _log_ticks(axes.xaxis, with_data)
    axes.set_yticks(panel.x, panel.levels)
    axes.set_ylim(len(panel.x) - 0.5, -0.5)
