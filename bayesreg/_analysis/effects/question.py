"""A question about a population: the columns to set, the rows to average over, and a scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..._core.refusals import MAX_VALUES
from ..._data.encoding.grouping import Grouping
from ..._util.errors import InputError, listed
from ..._util.types import Array
from ..fit import Fit
from ..predict.predictor import Predictor
from ..summaries import signs
from . import slopes, subgroups
from .by_level import averages_on
from .confounding import Confounding, DeterminedError
from .intervention import Intervention, Setting
from .measured import over_true_values
from .population import Population, RowsNeededError, population_of
from .scales import Named, Scale, scale_of
from .subgroups import By
from .variables import MOST_VALUES, Variable, check_predictor, variable_of


class Margins(NamedTuple):
    """The draws behind a table, by value of its column, cell of `by` and draw.

    The probabilities of an ordered response have an axis for its levels, before the last.
    """

    values: pd.Index
    cells: pd.Index | None
    draws: Array


@dataclass(frozen=True, eq=False)
class Question:
    """What the average prediction would be if a column had each of some values.

    Attributes:
        fit: The fit that answers.
        variable: The column, with the values that were asked for.
        population: The rows to average over.
        scale: The scale of the answer.
        by: The cells into which the answer is divided.
        anchors: A few of the column's default values, at which a subsample is planned.
        dependents: For each factor that is set, the values at each level of the predictors that it
            determines. They are set together with it.
    """

    fit: Fit
    variable: Variable
    population: Population
    scale: Scale
    by: By
    anchors: list[Any]
    dependents: dict[str, dict[Any, Setting]]

    @classmethod
    def of(
        cls,
        fit: Fit,
        column: str,
        by: Any = None,
        at: Any = None,
        scale: Named = "fitted",
        data: Any = None,
        weights: Any = None,
        group_effects: bool = True,
        for_effects: bool = False,
    ) -> Self:
        """Read the arguments of `marginal_means`. `for_effects` keeps each subgroup's own rows."""
        schema = fit.problem.schema.for_groups(group_effects)
        check_predictor(schema, column)
        confounding, whole = Confounding(fit.problem), variable_of(fit, column, data, at)
        if factors := confounding.determiner_of(column):
            raise DeterminedError.of(column, factors)
        variable = whole if at is None else whole.at(at)
        if len(variable.values) > MOST_VALUES:
            raise InputError(
                f"That is {len(variable.values):,} values of {column!r}, and the limit is "
                f"{MOST_VALUES:,}. Choose some with at=."
            )

        def settable(name: str) -> Variable | None:
            if for_effects or name not in schema.inputs or confounding.determiner_of(name):
                return None
            return variable_of(fit, name, data)

        named = [v for name in subgroups.names_in(by) if (v := settable(name))]
        named += [] if for_effects and whole.is_continuous else [whole]
        placeholders = {v.name: v.labels[0] for v in named}
        population = population_of(
            fit, data, weights, scale, group_effects, placeholders=placeholders
        )
        columns = subgroups.columns_of(by, population)
        if column in columns and columns[column] is None:
            raise InputError(f"by must be another column than {column!r}, which is being set.")
        cells = subgroups.cells_of(columns, population, settable)
        asked = {column, *(name for name, values in columns.items() if values is None)}
        dependents = {
            factor.name: _dependents(fit, population, factor, names, asked)
            for factor in (whole, *cells.variables)
            if factor.is_factor and (names := confounding.determined_by(factor.name))
        }
        on_scale, population = scale_of(fit, scale, population)
        population = over_true_values(fit, population, on_scale, placeholders)
        ends = np.unique(np.linspace(0, len(whole.values) - 1, 3, dtype=int))
        anchors = [whole.values[k] for k in ends]
        return cls(fit, variable, population, on_scale, cells, anchors, dependents)

    def at(self, variable: Variable) -> Self:
        return replace(self, variable=variable)

    def on_link(self) -> Self:
        return replace(self, scale=scale_of(self.fit, "link", self.population)[0])

    def means(self, predictor: Predictor | None = None, differences: bool = False) -> Margins:
        """Return the adjusted means. `predictor` may hold fewer draws than the fit.

        With `differences`, the means may all be off by a part of η that the rows lack.
        """
        variable, by, predictor = self.variable, self.by, predictor or self.fit.predictor
        cells = len(variable.values) * len(by.order) * max(self.scale.levels, 1)
        if cells * predictor.count > MAX_VALUES:
            raise InputError(
                f"{predictor.count:,} draws for {cells:,} means exceed the limit of {MAX_VALUES:,} "
                "values. Choose fewer with at= and by=."
            )
        of = self._intervention(differences)
        averages = averages_on(of, self.scale, predictor, by.subgroup, self._shares())
        drawn = None
        if not self.scale.is_linear:
            anchors = [self._setting(value, by.settings[-1]) for value in self.anchors]
            levels = np.eye(len(anchors))
            drawn = averages.subsample(anchors, np.vstack([levels, np.diff(levels, axis=0)]))
        settings = [self._setting(value, s) for value in variable.values for s in by.settings]
        draws = averages.under(settings, drawn)
        draws = draws.reshape(len(variable.values), -1, *draws.shape[2:])
        return Margins(variable.labels, by.labels, draws[:, by.order])

    def effects(self, predictor: Predictor | None = None) -> Margins:
        """Return each level's difference from the first, or the average slope of a number."""
        variable, values = self.variable, self.variable.values
        if len(values) < 2:
            raise InputError(
                f"{variable.name!r} has one value in the training rows, so the data say nothing of "
                "its effect."
            )
        name = pd.Index([variable.name])
        if variable.is_continuous and not self.population.is_average_row:
            return Margins(name, *self._slopes(predictor or self.fit.predictor))
        levels, cells, draws = self.means(predictor, differences=True)
        if variable.is_factor:
            with np.errstate(invalid="ignore"):
                return Margins(levels[1:], cells, draws[1:] - draws[0])
        if not is_straight(values, draws):
            raise RowsNeededError.of(f"the values of {variable.name!r}")
        return Margins(name, cells, (draws[-1:] - draws[0]) / (values[-1] - values[0]))

    def assumed(self, differences: Callable[[Self, Predictor], Array]) -> Array:
        """Mark the differences whose sign follows from the constraints on the coefficients.

        They are judged on the link scale. A column that also acts beside η is free to do so.
        """
        if self.acts_beside_eta(self.variable.name):
            return np.zeros((), bool)
        return signs.assumed(
            self.fit.problem, self.fit.predictor, partial(differences, self.on_link())
        )

    def acts_beside_eta(self, *columns: str) -> bool:
        """Return whether any of these columns also changes the answer through noise or a hurdle."""
        inputs = self.population.schema.noise.inputs
        return self.scale.reads_noise and not set(columns).isdisjoint(inputs)

    def warn_of_extrapolation(self) -> None:
        if not self.variable.is_factor:
            values = np.array(self.variable.values, float)
            self.fit.problem.extrapolation().warn_of(self.variable.name, values)

    def _slopes(self, predictor: Predictor) -> tuple[pd.Index | None, Array]:
        """Return the cells that have a slope, and its draws. An imputed row has none."""
        of, name, by = self._intervention(differences=True), self.variable.name, self.by
        below, above = slopes.ends(of, self.variable)
        known = ~np.isnan(below)
        weights = self._shares(known) / np.where(known, above - below, 1.0)
        averages = averages_on(of, self.scale, predictor, by.subgroup, weights)
        settings = [{name: below}, {name: above}]
        lower, upper = averages.under(settings, averages.subsample(settings, np.array([[-1, 1]])))
        present = (np.bincount(by.subgroup, weights) > 0)[by.order]
        if not present.any():
            raise InputError(f"{name!r} is missing in every row, so it has no slope there.")
        cells = None if by.labels is None else by.labels[present]
        with np.errstate(invalid="ignore"):  # Both may be infinite, which the table explains.
            return cells, (upper - lower)[None, by.order[present]]

    def _intervention(self, differences: bool) -> Intervention:
        columns = [self.variable.name, *(variable.name for variable in self.by.variables)]
        columns += [n for levels in self.dependents.values() for n in next(iter(levels.values()))]

        def cancels(grouping: Grouping) -> bool:
            return set(columns).isdisjoint(grouping.inputs)

        self.population.check_known(cancels if differences and self.scale.is_linear else None)
        return Intervention(self.fit, self.population, columns, with_noise=self.scale.reads_noise)

    def _shares(self, counted: Array | bool = True) -> Array:
        """Return each row's share of the weight of its subgroup, among those that are counted."""
        weights, subgroup = self.population.weights, self.by.subgroup
        if not np.bincount(subgroup, weights).all():
            raise InputError(
                f"Every row of one subgroup of {listed(self.by.dividers)} has no weight."
            )
        totals = np.bincount(subgroup, weights * counted)
        return weights * counted / np.where(totals > 0, totals, 1.0)[subgroup]

    def _setting(self, value: Any, others: Setting) -> Setting:
        setting = {self.variable.name: self.variable.cell(value), **others}
        for name, levels in self.dependents.items():
            if setting[name] not in levels:
                raise RowsNeededError.of(f"a row in which {name!r} is {setting[name]!r}")
            setting |= levels[setting[name]]
        return setting


def _dependents(
    fit: Fit, population: Population, factor: Variable, names: list[str], asked: set[str]
) -> dict[Any, Setting]:
    """Return these columns' values at each level of the factor that determines them."""
    if both := asked.intersection(names):
        raise InputError(
            f"{factor.name!r} determines {listed(sorted(both))}, so most of their combinations "
            "cannot exist. Ask about one of them."
        )
    source = population if fit.averaged_rows is None else population_of(fit)
    frame = source.read([factor.name, *names])
    levels, first = np.unique(factor.positions(frame[factor.name]), return_index=True)
    rows = frame.drop(columns=factor.name).iloc[first].to_dict("records")
    return {factor.cell(factor.values[k]): row for k, row in zip(levels, rows, strict=True)}


def is_straight(values: list[float], draws: Array) -> bool:
    """Return whether the means at these values lie on a straight line, in every draw."""
    slopes = np.diff(draws, axis=0) / np.diff(values)[:, None, None]
    return bool(np.ptp(slopes, axis=0).max() <= 1e-6 * np.abs(slopes).max())
