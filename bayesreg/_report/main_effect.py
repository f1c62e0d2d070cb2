"""One predictor as the report shows it: its adjusted means, and comparisons between them."""

from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._analysis.effects.population import RowsNeededError
from .._analysis.effects.question import Question, is_straight
from .._analysis.effects.scales import Scale
from .._analysis.effects.variables import factor_of, level_counts, moments_of, needs_typical_group
from .._analysis.fit import Fit
from .._data.tables.column_types import floats
from .._data.tables.dates import written
from .._display.display import number
from .._display.labels import name_of
from .._plots.effects import COLOURS, Panel, panel_of
from .._util.errors import InputError
from .._util.types import Array
from .comparisons import TYPICAL, Comparison
from .units import Units, counted

_MOST_LEVELS = 12  # in a figure


def handful(fit: Fit) -> float:
    """Return the number of cases below which an effect gets no headline."""
    return float(np.clip(fit.problem.statistics.count // 20, 5, 20))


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
        self._question = self.ask(scale="link")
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

    def headline(self) -> Comparison | None:
        """Return one comparison, or None for a curve that turns, which only a figure can show."""
        if self.variable.is_factor and len(self.means) > 2:
            common = np.flatnonzero(self.counts >= handful(self.fit))
            top, bottom = common[np.argsort(self.means[common])[[-1, 0]]]
            return self.between(top, bottom)
        if not self.variable.is_continuous:
            return self.between(1, 0)
        if is_straight(self.variable.values, self._few_draws) and not Units.of(self.fit).mean_scale:
            return self._per_step()
        rises = np.diff(self.means)
        if min(rises[rises > 0].sum(), -rises[rises < 0].sum()) > 0.05 * np.ptp(self.means):
            return None
        low, high = self._round_values()
        ends = self.variable.at([high, low]).labels
        words = (written(end) if self.variable.date else number(end, 6) for end in ends)
        return self._compared(" against ".join(words), low, high)

    def between(self, one: int, other: int) -> Comparison:
        """Compare the values at these two positions."""
        values, counts = self.variable.values, self.counts[[one, other]]
        words = " against ".join(map(written, self.variable.labels[[one, other]]))
        if np.isfinite(counts).all():
            words += f" ({counts[0]:,.10g} and {counted(counts[1], 'case')})"
        return self._compared(words, values[other], values[one])

    def panel(self, prob: float) -> Panel | None:
        """Return its figure, with a line for each level of a factor that it interacts with.

        There is none if the level of the means depends on an offset that the fit has not kept.
        """
        if self._question.population.unknown_offset:
            return None
        schema, units, at = self.fit.problem.schema, Units.of(self.fit), None
        if self.variable.is_factor and len(self.means) > _MOST_LEVELS:
            commonest = np.sort(np.argsort(-self.counts, kind="stable")[:_MOST_LEVELS])
            at = [self.variable.values[k] for k in commonest]
        levels = {n: len(f.parts) for n in self.partners if (f := factor_of(schema, n))}
        fewer = len(COLOURS) if self.variable.is_continuous else min(len(self.means) - 1, 3)
        scale = "link" if self._question.population.is_average_row else units.figure_scale
        question = self.ask(None, at, scale)
        for by in (name for name, count in levels.items() if count <= fewer):
            with suppress(InputError):  # One factor may determine the other.
                if not (divided := self.ask(by, at, scale)).by.dividers:
                    question = divided
                    break
        panel = panel_of(question, scale, prob, browser=True)
        # The rows would hide the intervals of levels.
        if panel.levels is not None and not self.fit.problem.kind.discrete:
            panel = panel._replace(observed=None)
        remarks = [text for text, holds in (("commonest", at), (TYPICAL, self.is_typical)) if holds]
        return panel._replace(name=f"{panel.name} ({', '.join(remarks)})") if remarks else panel

    def _compared(self, words: str, low: Any, high: Any, times: float = 1.0) -> Comparison:
        def difference(scale: str) -> tuple[Array, Scale]:
            question = self.ask(at=[low, high], scale=scale)
            draws = question.means(differences=True).draws
            return times * (draws[1, 0] - draws[0, 0]), question.scale

        subject = f"{self.name}: {words}"
        return Comparison.of(self.fit, subject, difference, self.is_typical)

    def _per_step(self) -> Comparison:
        low, high = self.variable.values[0], self.variable.values[-1]
        sd = np.std(self._quantiles((np.arange(50) + 0.5) / 50)) or (high - low) / 4
        step = 10.0 ** np.floor(np.log10(2.5 * sd))  # It is round, and within the range.
        words = (
            f"each {counted(step, 'day')}"
            if self.variable.date
            else f"each increase of {step:,.15g}"
        )
        return self._compared(words, low, high, step / (high - low))

    def _round_values(self) -> tuple[float, float]:
        """Return two round values near the quartiles, or further out if those are equal."""
        for tail in (0.25, 0.05, 0.0):
            low, high = self._quantiles(np.array([tail, 1 - tail]))
            if low < high:
                break
        unit = 10.0 ** np.floor(np.log10((high - low) / 3))
        ends = np.array([low, high])
        if self.variable.values[0] >= 0 and low > 0:  # A small quartile is not rounded to zero.
            unit = np.minimum(unit, 10.0 ** np.floor(np.log10(ends)))
        ends = np.round(ends / unit) * unit
        low, high = np.clip(ends, self.variable.values[0], self.variable.values[-1])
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
