"""One predictor as the report shows it: its adjusted means, and comparisons between them."""

import calendar
import itertools
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._analysis.effects.population import RowsNeededError
from .._analysis.effects.question import Question, is_straight
from .._analysis.effects.scales import Named, Scale
from .._analysis.effects.variables import (
    Variable,
    factor_of,
    level_counts,
    moments_of,
    needs_typical_group,
    variable_of,
)
from .._analysis.fit import Fit
from .._analysis.predict.predictor import Predictor
from .._analysis.summaries import importance
from .._data.tables.column_types import floats
from .._data.tables.dates import written
from .._display.display import number
from .._display.labels import name_of
from .._plots.effects import COLOURS, Panel, panel_of
from .._util.errors import InputError
from .._util.types import Array
from . import counting, hurdle
from .comparisons import TYPICAL, Comparison
from .counting import case_noun, counted
from .units import Units

_MOST_LEVELS = 12  # in a figure


def handful(fit: Fit) -> float:
    """Return the number of cases below which an effect gets no headline."""
    return float(np.clip(fit.problem.statistics.count // 20, 5, 20))


def _in_calendar_order(levels: list[Any]) -> list[Any] | None:
    """Order the names of months or of days, which the alphabet would scramble."""
    for names in (calendar.month_name, calendar.month_abbr, calendar.day_name, calendar.day_abbr):
        if set(levels) <= set(names):
            return sorted(levels, key=list(names).index)
    return None


def _rise(question: Question, predictor: Predictor | None = None) -> Array:
    """Return the mean at the second value less that at the first, by cell and draw."""
    low, high = question.means(predictor, differences=True).draws
    return high - low


class Step(NamedTuple):
    """A move from one value of a predictor to another, whose effect is multiplied by `times`."""

    words: str
    low: Any
    high: Any
    times: float = 1.0
    positions: tuple[int, ...] = ()  # of the two among the levels, with the high one first
    is_widest: bool = False  # whether the two were picked as the highest and the lowest mean


class MainEffect:
    """It raises `RowsNeededError` if the fit has not kept what the means depend on.

    Attributes:
        ask: A function of `by`, `at` and `scale` that returns the question about this predictor.
        is_typical: Whether the means are those of a typical group.
    """

    def __init__(self, fit: Fit, column: str) -> None:
        self.fit, self.column, self.name = fit, column, name_of(fit, column)
        self.is_typical = needs_typical_group(fit, column)
        self.ask = partial(Question.of, fit, column, group_effects=not self.is_typical)
        self._question = self.ask(scale=Units.of(fit).linear_scale)
        self.variable = self._question.variable
        self._few_draws = self._question.means(fit.predictor.thinned(100), differences=True).draws
        self.means = self._few_draws[:, 0].mean(axis=1)  # These are rough, and only set an order.

    @cached_property
    def counts(self) -> Array:
        """The number of cases at each level, or at each of two values."""
        return level_counts(self.fit, self.variable, self._question.population)

    @cached_property
    def partners(self) -> list[str]:
        """The other predictors with which this one interacts."""
        features = self.fit.problem.schema.features
        inputs = features.restricted(features.reading(self.column)).inputs
        return [name for name in inputs if name != self.column]

    @property
    def has_means(self) -> bool:
        """Whether the means themselves are known, and not only their differences."""
        population = self._question.population
        on_eta = Units.of(self.fit).eta_has_origin
        return not population.unknown_offset and (on_eta or not population.is_average_row)

    @property
    def dependents(self) -> list[str]:
        """The predictors that this factor determines, whose effects are part of its own."""
        return list(next(iter(self._question.dependents.get(self.column, {None: {}}).values())))

    @property
    def spread(self) -> float:
        """The sd of the adjusted means over the cases, without any level that has a handful."""
        if self.variable.is_continuous:
            at = self._quantiles((np.arange(50) + 0.5) / 50)
            if np.ptp(at[5:-5]) < 0.1 * np.ptp(self.variable.values):  # The grid is too coarse.
                finer, few = (
                    self._question.at(self.variable.at(at[::2])),
                    self.fit.predictor.thinned(100),
                )
                return float(finer.means(few, differences=True).draws.mean(-1).std())
            return float(np.std(np.interp(at, self.variable.values, self.means)))
        common = np.where(self.counts >= handful(self.fit), np.minimum(self.counts, 1e300), 0.0)
        if np.count_nonzero(common) < 2:
            return 0.0
        centre = np.average(self.means, weights=common)
        return float(np.sqrt(np.average((self.means - centre) ** 2, weights=common)))

    def headline(self, prob: float) -> Comparison:
        """Return the one comparison that says most."""
        step, features = self._main_step(), self.fit.problem.schema.features
        terms = {features.term_of[j] for j in features.reading(self.column)}
        by_chance = step.is_widest and not (
            importance.evident(self.fit, terms, prob)
            or hurdle.is_evident(self.fit, self.column, prob)
        )
        return self._compared(step)[0]._replace(by_chance=by_chance)

    def comparisons(self, *by: str) -> list[Comparison]:
        """Compare each level with the first, overall and then in the subgroups of each `by`."""
        is_few = not self.variable.is_continuous and len(self.means) <= _MOST_LEVELS
        steps = [self._between(k, 0) for k in range(1, len(self.means))] if is_few else []
        return [
            comparison
            for step in steps or [self._main_step()]
            for cells in [None, *map(self._subgroups, by)]
            for comparison in self._compared(step, cells)
        ]

    def _subgroups(self, by: str) -> Any:
        """Return `by` as a question takes it. A number with many values is cut into thirds."""
        if by == self.column or by not in self.fit.problem.schema.inputs:
            return by
        variable = variable_of(self.fit, by, None)
        if variable.is_factor or 0 < len(variable.distinct) <= len(COLOURS):
            return by
        values = floats(self._question.population.column(by))
        codes, edges = pd.qcut(values, 3, labels=False, retbins=True, duplicates="drop")
        ends = [self._written(variable, edge, 3) for edge in edges]
        names = [f"{low} to {high}" for low, high in itertools.pairwise(ends)]
        codes = np.nan_to_num(codes, nan=-1).astype(int)
        return {by: pd.Categorical.from_codes(codes, pd.Index(names).unique())}

    def _main_step(self) -> Step:
        if self.variable.is_factor and len(self.means) > 2:
            common = np.flatnonzero(self.counts >= min(handful(self.fit), np.sort(self.counts)[-2]))
            top, bottom = common[np.argsort(self.means[common])[[-1, 0]]]
            return self._between(top, bottom)._replace(is_widest=True)
        if not self.variable.is_continuous:
            return self._between(1, 0)
        if is_straight(self.variable.values, self._few_draws) and not Units.of(self.fit).mean_scale:
            return self._per_step()
        rises = np.diff(self.means)
        turns = min(rises[rises > 0].sum(), -rises[rises < 0].sum()) > 0.05 * np.ptp(self.means)
        low, high = self._rounded(self._extremes() if turns else self._quartiles())
        words = " against ".join(self._written(self.variable, end, 6) for end in (high, low))
        words += ", the top and the bottom of its curve" if turns else ""
        return Step(words, low, high, is_widest=bool(turns))

    @staticmethod
    def _written(variable: Variable, value: float, digits: int) -> str:
        return written(variable.at([value]).labels[0]) if variable.date else number(value, digits)

    def _between(self, one: int, other: int) -> Step:
        values, labels = self.variable.values, self.variable.labels[[one, other]]
        words = " against ".join(map(written, labels))
        return Step(words, values[other], values[one], positions=(one, other))

    def panel(self, prob: float, by: str | None = None) -> Panel | None:
        """Return its figure, with a line for each level of `by`, or of a factor it interacts with.

        There is none if the level of the means depends on what the fit has not kept.
        """
        if not self.has_means:
            return None
        schema, units, at = self.fit.problem.schema, Units.of(self.fit), None
        if self.variable.is_factor and len(self.means) > _MOST_LEVELS:
            commonest = np.sort(np.argsort(-self.counts, kind="stable")[:_MOST_LEVELS])
            at = [self.variable.values[k] for k in commonest]
        is_cut, at = at is not None, at or _in_calendar_order(self.variable.values)
        levels = {n: len(f.parts) for n in self.partners if (f := factor_of(schema, n))}
        fewer = len(COLOURS) if self.variable.is_continuous else min(len(self.means) - 1, 3)
        scale = "link" if self._question.population.is_average_row else units.figure_scale
        try:
            question = self.ask(None, at, scale)
        except RowsNeededError:  # A curved scale needs each row's true values.
            question = self.ask(None, at, scale := "link")
        for name in [by] if by else (name for name, count in levels.items() if count <= fewer):
            with suppress(InputError):  # One factor may determine the other.
                divided = self.ask(self._subgroups(name), at, scale)
                if len(divided.by.order) <= len(COLOURS) and (by or not divided.by.dividers):
                    question = divided
                    break
        panel = panel_of(question, scale, prob, browser=True)
        if not np.isfinite(panel.bands).all():  # Some rows lie beyond the range of the transform.
            panel = panel_of(question.on_link(), "link", prob, browser=True)
        # The rows would hide the intervals of levels.
        if panel.levels is not None and not self.fit.problem.kind.discrete:
            panel = panel._replace(observed=None)
        remarks = [
            text for text, holds in (("commonest", is_cut), (TYPICAL, self.is_typical)) if holds
        ]
        return panel._replace(name=f"{panel.name} ({', '.join(remarks)})") if remarks else panel

    def _compared(self, step: Step, by: Any = None) -> list[Comparison]:
        """Return the difference over a step, in each cell of `by` if there is one."""

        @cache
        def ask(scale: Named) -> tuple[Array, Question]:
            question = self.ask(by, [step.low, step.high], scale)
            return step.times * _rise(question), question

        def difference(cell: int, scale: Named) -> tuple[Array, Scale]:
            draws, question = ask(scale)
            return draws[cell], question.scale

        question, found = ask("link")[1], []
        cells = question.by.labels
        for k, cell in enumerate([None] if cells is None else cells):
            subject = f"{self.name}: {step.words}"
            if cells is not None:
                subject = f"… where {name_of(self.fit, str(cells.name))} is {written(cell)}"
            subject += f" ({sizes})" if (sizes := self._sizes(step, question, k)) else ""
            found.append(Comparison.of(self.fit, subject, partial(difference, k), self.is_typical))
        assumed = ask(Units.of(self.fit).linear_scale)[1].assumed(_rise)
        return list(map(Comparison.assuming, found, np.broadcast_to(assumed, len(found))))

    def _sizes(self, step: Step, question: Question, cell: int) -> str:
        """Say how many cases or groups lie at each end of a step between levels, in one cell."""
        if not step.positions:
            return ""
        population = question.population
        with suppress(RowsNeededError):
            own = self.variable.positions(population.column(self.column))
            inside = question.by.cell_of_rows(population, np.arange(len(own))) == cell
            return counting.sizes(self.fit, [inside & (own == k) for k in step.positions])
        first, second = self.counts[list(step.positions)]
        is_known = np.isfinite(first + second) and question.by.labels is None
        return f"{first:,.10g} and {counted(second, case_noun(self.fit))}" if is_known else ""

    def _per_step(self) -> Step:
        low, high = self.variable.values[0], self.variable.values[-1]
        sd = np.std(self._quantiles((np.arange(50) + 0.5) / 50)) or (high - low) / 4
        step = 10.0 ** np.floor(np.log10(2.5 * sd))  # It is round, and within the range.
        words = (
            f"each {counted(step, 'day')}"
            if self.variable.date
            else f"each increase of {step:,.15g}"
        )
        return Step(words, low, high, step / (high - low))

    def _quartiles(self) -> Array:
        """Return the quartiles, or two quantiles further out if those are equal."""
        pairs = (self._quantiles(np.array([tail, 1 - tail])) for tail in (0.25, 0.05, 0.0))
        return next(ends for ends in pairs if ends[0] < ends[1])

    def _extremes(self) -> Array:
        """Return where the curve is lowest and highest, leaving out the tails of the data."""
        at = self._quantiles(np.linspace(0.025, 0.975, 39))
        at = at if np.ptp(at) else np.array(self.variable.values)
        means = np.interp(at, self.variable.values, self.means)
        return at[[means.argmin(), means.argmax()]]

    def _rounded(self, ends: Array) -> tuple[float, float]:
        """Return round values near these two."""
        unit = 10.0 ** np.floor(np.log10(np.ptp(ends) / 3))
        if self.variable.values[0] >= 0 and ends.min() > 0:  # A small value is not rounded to zero.
            unit = np.minimum(unit, 10.0 ** np.floor(np.log10(ends)))
        values = self.variable.values
        least, most = np.ceil(values[0] / unit - 1e-9), np.floor(values[-1] / unit + 1e-9)
        low, high = np.clip(np.round(ends / unit), least, most) * unit
        return float(low), float(high)

    def _quantiles(self, levels: Array) -> Array:
        population, values = self._question.population, self.variable.values
        with suppress(RowsNeededError):
            cases = population.rows.sample_of_cases(100_000)
            x = self.variable.folded(floats(population.column(self.column))[cases])
            weights = np.broadcast_to(population.rows.trials, len(population.weights))[cases]
            known = ~np.isnan(x)
            return np.quantile(x[known], levels, weights=weights[known], method="inverted_cdf")
        mean, sd = moments_of(self.fit, self.column) or (np.mean(values), np.ptp(values) / 4)
        return np.clip(mean + sd * 3 * (levels - 0.5), values[0], values[-1])
