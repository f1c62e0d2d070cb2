"""A predictor as the user knows it: one column of the table, with its levels or its range."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.design import Design
from ..._data.encoding.factor import Factor
from ..._data.encoding.levels import level_codes
from ..._data.formula.expressions import declared_column
from ..._data.schema import Schema
from ..._data.tables.column_types import floats, kind, label, missing_in
from ..._util.errors import InputError, unknown_name
from ..._util.types import Array
from ..fit import Fit
from .oscillations import unaliased
from .population import Population, RowsNeededError, population_of

GRID = 25
MOST_VALUES = 1000


class Variable(NamedTuple):
    """A column of the user's table.

    Attributes:
        name: Its name.
        values: Its levels, its distinct values if they are few, or else a grid over its range.
        is_factor: Whether the values are levels.
        missing_level: The level that stands for a missing value, if there is one.
        period: The period of its terms, if the values are those of one period.
    """

    name: str
    values: list[Any]
    is_factor: bool
    missing_level: str | None = None
    period: float | None = None

    @property
    def is_continuous(self) -> bool:
        return not self.is_factor and len(self.values) > 2

    def folded(self, x: Array) -> Array:
        """Move some values of a periodic number into its one period."""
        return self.values[0] + (x - self.values[0]) % self.period if self.period else x

    def grid(self, points: int, logarithmic: bool) -> "Variable":
        """Return it with about this many values along an axis, if it is continuous."""
        if not self.is_continuous or len(self.values) >= points:
            return self
        low, high = self.values[0], self.values[-1]
        if logarithmic:
            return self._replace(values=np.geomspace(low, high, points).tolist())
        near = np.geomspace(1e-4, 1e-2, 4)  # A root or a reciprocal is steep at one end.
        shares = np.unique([*np.linspace(0, 1, points), *near, *(1 - near)])
        return self._replace(values=np.interp(shares, [0, 1], [low, high]).tolist())

    def at(self, wanted: Any) -> "Variable":
        """Return it with the values that the user asked for."""
        wanted = [wanted] if np.ndim(wanted) == 0 else list(wanted)
        if not self.is_factor:
            return self._replace(values=numbers_of(self.name, wanted))
        if not wanted:
            raise InputError(f"at must list some levels of {self.name!r}.")
        levels = tuple(map(label, self.values))
        codes = level_codes(pd.Series(wanted, dtype=object), self.name, levels)
        return self._replace(values=[self.values[code] for code in codes])


def numbers_of(name: str, wanted: Any) -> list[float]:
    values = np.atleast_1d(wanted)
    if values.dtype.kind not in "biuf" or values.ndim > 1 or not np.isfinite(values).all():
        raise InputError(f"{name!r} holds numbers, so at must list finite numbers, not {wanted!r}.")
    if not len(values):
        raise InputError(f"at must list some values of {name!r}.")
    return values.tolist()


def check_predictor(schema: Schema, column: Any) -> None:
    if not isinstance(column, str) or column not in schema.inputs:
        raise unknown_name("predictor", column, schema.inputs)


def factor_of(schema: Schema, column: str) -> Factor | None:
    """Return the factor that reads this column's own levels, if there is one."""
    for factor in schema.factors:
        own = declared_column(factor.name) if factor.computed else factor.name
        if factor.categorical and own == column:
            return factor
    return None


def declared_variable(schema: Schema, column: str) -> Variable | None:
    """Return the column with the levels that the fit learned, if it is a factor."""
    if (factor := factor_of(schema, column)) is None:
        return None
    missing = factor.missing_level if factor.marks_missing(-1) else None
    levels: list[Any] = [level for level in factor.parts if level != missing]
    if factor.by_value and set(levels) <= {"False", "True"}:
        levels = [level == "True" for level in levels]
    elif factor.by_value:
        with suppress(ValueError):
            numbers = pd.to_numeric(levels).tolist()
            levels = numbers if list(map(label, numbers)) == levels else levels
    return Variable(column, levels + [missing] * bool(missing), True, missing)


def variable_of(fit: Fit, column: str, population: Population, at: Any = None) -> Variable:
    """Return the column with the values in `at`, or else with those that it has in these rows."""
    variable = declared_variable(fit.problem.schema, column)
    if variable is None:
        try:
            variable = _observed(column, population.read([column])[column])
        except RowsNeededError:
            if at is not None and all(not isinstance(value, str) for value in np.ravel(at)):
                return Variable(column, numbers_of(column, at), False)
            variable = _remembered(fit, column)
        if len(variable.values) == 1 and not isinstance(population.rows, Design):
            with suppress(RowsNeededError):  # Such rows as the treated ones have a single value.
                variable = variable_of(fit, column, population_of(fit))
    if at is not None:
        variable = variable.at(at)
    elif variable.is_continuous and len(variable.values) == GRID:
        values, period = unaliased(fit.problem.schema, column, variable.values, MOST_VALUES)
        variable = variable._replace(values=values, period=period)
    if len(variable.values) > MOST_VALUES:
        raise InputError(
            f"That is {len(variable.values):,} values of {column!r}, and the limit is "
            f"{MOST_VALUES:,}. Choose some with at=."
        )
    return variable


def _observed(name: str, column: pd.Series) -> Variable:
    column = column[~missing_in(column)]
    if not len(column):
        raise InputError(f"{name!r} has no value in these rows. Give its values as at=.")
    if kind(column) != "number":
        return Variable(name, pd.factorize(column, sort=True)[1].tolist(), True)
    values = floats(column)
    distinct = np.unique(values[:1000])
    if len(distinct) <= GRID and len(distinct := np.unique(values)) <= GRID:
        return Variable(name, distinct.tolist(), False)
    return Variable(name, np.linspace(values.min(), values.max(), GRID).tolist(), False)


def _remembered(fit: Fit, name: str) -> Variable:
    """Return a numeric column as a fit without rows knows it."""
    moments = moments_of(fit, name)
    if name in fit.problem.ranges:
        low, high, _ = fit.problem.ranges[name]
    elif moments:  # The older saved formats do not record the range.
        low, high = moments[0] + np.array([-2, 2]) * moments[1]
        low, high = (
            (0, 1) if np.isclose(moments[1] ** 2, moments[0] * (1 - moments[0])) else (low, high)
        )
    else:
        raise RowsNeededError.of(f"the values of {name!r}")
    # Only a column with two values has the largest variance that its range allows.
    two = moments and np.isclose(moments[1] ** 2, (moments[0] - low) * (high - moments[0]), atol=0)
    return Variable(name, np.linspace(low, high, 2 if two else GRID).tolist(), False)


def moments_of(fit: Fit, name: str) -> tuple[float, float] | None:
    """Return the mean and sd of a column, if it is also a column of the design."""
    if (j := fit.problem.schema.features.plain_columns.get(name)) is None:
        return None
    statistics = fit.problem.statistics
    return statistics.origin[j] + statistics.plain_mean[j], statistics.spread(True)[j]


def level_counts(fit: Fit, variable: Variable, population: Population) -> Array:
    """Return the number of cases at each value, or infinity if that is not known."""
    schema, statistics = fit.problem.schema, fit.problem.statistics
    factor = factor_of(schema, variable.name)
    if factor and (factor,) in schema.features.terms:
        columns = [j for j, term in enumerate(schema.features.term_of) if term == factor.name]
        counts = (statistics.origin + statistics.plain_mean)[columns] * statistics.count
        if len(counts) == len(factor.parts) - 1:  # The reference level has no column.
            counts = np.append(statistics.count - counts.sum(), counts)
        if len(counts) == len(variable.values):
            return np.round(counts, 6) + 0.0
    if not variable.is_factor and (moments := moments_of(fit, variable.name)):
        share = (moments[0] - variable.values[0]) / np.ptp(variable.values)
        return np.round(statistics.count * np.array([1 - share, share]), 6)
    with suppress(RowsNeededError):
        column = population.read([variable.name])[variable.name]
        return np.array([population.rows.observations[column == v].sum() for v in variable.values])
    return np.full(len(variable.values), np.inf)
