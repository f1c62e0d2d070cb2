"""The tables of marginal means and marginal effects."""

import itertools
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.tables.column_types import label
from ..._util.errors import InputError, check_choice, tail_probabilities
from ..._util.types import Array
from ..fit import Fit
from ..predict.predictor import Predictor
from ..predict.transform import Transform, of_linear_predictor
from ..summaries.summary import marginals
from .averages import Intervention
from .population import Population, RowsNeededError, population_of
from .variables import Variable, check_predictor, declared_variable, numbers_of, variable_of

_MOST_PAIRED = 100


class Margins(NamedTuple):
    """The draws behind a table, by value, subgroup and draw."""

    values: pd.Index
    subgroups: pd.Index | None
    draws: Array

    def table(self, prob: float, pairwise: bool = False) -> pd.DataFrame:
        index, draws = self.values, self.draws.reshape(-1, self.draws.shape[-1])
        if self.subgroups is not None:
            index = pd.MultiIndex.from_product([index, self.subgroups])
        if pairwise:
            index, draws = _pairs(index, draws)
        mean, sd, lower, _, upper = marginals(draws.T, prob)
        columns = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
        return pd.DataFrame(columns | {"prob_positive": np.mean(draws > 0, axis=1)}, index)


class Question(NamedTuple):
    """A predictor, the rows to average over, and the scale of the answer.

    Without `random_slopes`, the effect is that in the population of groups, and not in the fitted
    ones.
    """

    fit: Fit
    variable: Variable
    population: Population
    transform: Transform
    random_slopes: bool = True

    @classmethod
    def of(
        cls,
        fit: Fit,
        column: str,
        by: Any = None,
        at: Any = None,
        scale: str = "fitted",
        data: Any = None,
        weights: Any = None,
        random_slopes: bool = True,
    ) -> "Question":
        check_predictor(fit.problem.schema, column)
        if isinstance(by, str) and by == column:
            raise InputError(f"by must be another column than {column!r}, which is being set.")
        transform, filler = of_linear_predictor(fit.problem, scale), {}
        if declared := declared_variable(fit.problem.schema, column):
            filler = {column: declared.values[0]}
        elif at is not None:
            with suppress(InputError):  # It may hold labels, which an expression compares.
                filler = {column: numbers_of(column, at)[0]}
        population = population_of(fit, by, data, weights, scale == "link", filler)
        variable = variable_of(fit, column, population, at)
        return cls(fit, variable, population, transform, random_slopes)

    def means(self, predictor: Predictor | None = None) -> Margins:
        """Return the adjusted means. `predictor` may hold fewer draws than the fit."""
        variable, population = self.variable, self.population

        values = pd.Index(variable.values, name=variable.name, tupleize_cols=False)
        return Margins(values, population.subgroups, self._setting(predictor).means(variable))

    def warn_of_extrapolation(self) -> None:
        if not self.variable.is_factor:
            values = np.array(self.variable.values, float)
            self.fit.problem.extrapolation().warn_of(self.variable.name, values)

    def effects(self) -> Margins:
        """Return each level's difference from the first, or the average slope of a number."""
        variable, population = self.variable, self.population
        if variable.is_factor:
            values, subgroups, draws = self.means()
            return Margins(values[1:], subgroups, draws[1:] - draws[0])
        if len(variable.values) == 2 or population.is_average_row:
            draws = self._secant()
        else:
            draws = self._setting().slopes()
        return Margins(pd.Index([variable.name]), population.subgroups, draws[None])

    def _setting(self, predictor: Predictor | None = None) -> Intervention:
        fit, variable, population, transform, random_slopes = self
        return Intervention(fit, variable.name, population, transform, predictor, random_slopes)

    def _secant(self) -> Array:
        """Return the slope between the two values of a column, or that of a straight line."""
        values, draws = self.variable.values, self.means().draws
        if not is_straight(values, draws):
            raise RowsNeededError.of(f"the values of {self.variable.name!r}")
        return (draws[-1] - draws[0]) / (values[-1] - values[0])


def is_straight(values: list[float], draws: Array) -> bool:
    """Return whether the means at these values lie on a straight line, in every draw."""
    slopes = np.diff(draws, axis=0) / np.diff(values)[:, None, None]
    return bool(np.ptp(slopes, axis=0).max() <= 1e-6 * np.abs(slopes).max())


def marginal_means(fit: Fit, prob: float, pairwise: bool, **question: Any) -> pd.DataFrame:
    _check(prob, pairwise)
    asked = Question.of(fit, **question)
    schema = fit.problem.schema
    if asked.population.is_average_row and schema.has_offset and not pairwise:
        raise RowsNeededError.of("the offset")
    means = asked.means()
    asked.warn_of_extrapolation()
    return means.table(prob, pairwise)


def marginal_effects(fit: Fit, prob: float, pairwise: bool, **question: Any) -> pd.DataFrame:
    _check(prob, pairwise)
    return Question.of(fit, **question).effects().table(prob, pairwise)


def treatment_column(fit: Fit) -> str | None:
    """Return the column of the table that is the treatment, if it is a single one."""
    treatment, features = fit.problem.treatment, fit.problem.schema.features
    if treatment is None:
        return None
    inputs = set(features.restricted(treatment.columns).inputs).difference(treatment.modifiers)
    return inputs.pop() if len(inputs) == 1 else None


def _check(prob: float, pairwise: bool) -> None:
    tail_probabilities(prob)
    check_choice("pairwise", pairwise, True, False)


def _pairs(index: pd.Index, draws: Array) -> tuple[pd.Index, Array]:
    """Subtract each row from every later one."""
    if not 2 <= len(index) <= _MOST_PAIRED:
        raise InputError(
            f"pairwise needs a table of 2 to {_MOST_PAIRED} rows, and this one has {len(index):,}. "
            "Choose the rows with at= and by=."
        )
    names = [", ".join(map(label, row if isinstance(row, tuple) else [row])) for row in index]
    first, second = np.transpose(list(itertools.combinations(range(len(index)), 2)))
    labels = [f"{names[j]} - {names[i]}" for i, j in zip(first, second, strict=True)]
    return pd.Index(labels, name="contrast"), draws[second] - draws[first]
