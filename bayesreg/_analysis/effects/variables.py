"""A predictor as the user knows it: one column of the table, with its levels or its range.

These are facts of the training rows, whichever rows an average is taken over.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.encoding.factor import Factor
from ..._data.encoding.levels import level_codes
from ..._data.formula.expressions import declared_column
from ..._data.ranges import Range, range_of
from ..._data.schema import Schema
from ..._data.tables.column_types import is_numeric, label, missing_in
from ..._data.tables.dates import DateColumn
from ..._data.tables.frames import as_table
from ..._util.errors import InputError, unknown_name
from ..._util.types import Array
from ..fit import Fit
from .oscillations import fine_enough_grid
from .population import Population, RowsNeededError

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
        extent: The range of a number in the training rows.
        date: How to read and write its values, if they are dates that are counted in days.
    """

    name: str
    values: list[Any]
    is_factor: bool
    missing_level: str | None = None
    period: float | None = None
    extent: Range = Range(np.nan, np.nan, np.nan)
    date: DateColumn | None = None

    @property
    def labels(self) -> pd.Index:
        """Its values as the user would write them."""
        if self.date:
            return self.date.dates(self.values).rename(self.name)
        return pd.Index(self.values, name=self.name, tupleize_cols=False)

    @property
    def is_continuous(self) -> bool:
        return not self.is_factor and len(self.values) > 2

    @property
    def distinct(self) -> list[Any]:
        """All its levels or values, or nothing for a number that has many."""
        return self.values if self.is_factor else list(self.extent.values)

    def cell(self, value: Any) -> Any:
        """Return what a row of the table holds where it has this value."""
        return None if value == self.missing_level else value

    def positions(self, column: pd.Series) -> Array:
        """Return the position of each row's value among the values, or −1."""
        codes, present = pd.factorize(column.mask(missing_in(column)))
        known = {label(value): k for k, value in enumerate(self.values)}
        if not self.is_factor:
            present = [float(value) for value in present]
        at = [known.get(label(value), -1) for value in (*present, self.missing_level)]
        return np.array(at)[codes]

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
        wanted = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
        if not wanted or any(map(pd.api.types.is_list_like, wanted)):
            raise InputError(f"at must be a flat list of some values of {self.name!r}.")
        if self.is_factor:
            levels = tuple(map(label, self.values))
            codes = level_codes(pd.Series(wanted, dtype=object), self.name, levels)
            return self._replace(values=[self.values[code] for code in codes])
        values = np.array(wanted)
        if self.date and values.dtype.kind not in "biuf":
            values = self.date.days(pd.Series(wanted, name=self.name))
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise InputError(
                f"{self.name!r} holds numbers, so at must list finite numbers, not {wanted!r}."
            )
        return self._replace(values=values.tolist(), period=None)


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


def variable_of(fit: Fit, column: str, data: Any = None, at: Any = None) -> Variable:
    """Return a predictor with its default values.

    `data`, or else the numbers in `at`, stand in for what the fit has not kept.
    """
    schema, rows = fit.problem.schema, fit.averaged_rows
    if factor := factor_of(schema, column):
        return levels_of(column, factor)
    if rows is not None and (cells := rows.table_column(column)) is not None:
        variable = _of_cells(schema, column, pd.Series(cells))
    elif extent := _remembered(fit, column):
        variable = _of_range(schema, column, extent)
    elif data is not None and column in (table := as_table(data)).names:
        variable = _of_cells(
            schema, column, table.read((column,), slice(None))[column], every=False
        )
    elif at is not None and column not in schema.label_columns:
        wanted = Variable(column, [], False).at(at)
        variable = wanted._replace(extent=range_of(pd.Series(wanted.values, dtype=float)))
    else:
        raise RowsNeededError.of(f"the values of {column!r}")
    if date := next((date for date in schema.counted_dates if date.name == column), None):
        whole_days = np.unique(np.round(variable.values)).tolist()
        on_days = len(whole_days) == len(variable.values) and not np.any(
            np.mod(variable.extent[:2], 1)
        )
        return variable._replace(values=whole_days if on_days else variable.values, date=date)
    return variable


def levels_of(name: str, factor: Factor) -> Variable:
    missing = factor.missing_level if factor.marks_missing(-1) else None
    levels: list[Any] = [level for level in factor.parts if level != missing]
    if factor.by_value and set(levels) <= {"False", "True"}:
        levels = [level == "True" for level in levels]
    elif factor.by_value:
        with suppress(ValueError):
            numbers = pd.to_numeric(levels).tolist()
            levels = numbers if list(map(label, numbers)) == levels else levels
    return Variable(name, [*levels, missing] if missing else levels, True, missing)


def _of_cells(schema: Schema, name: str, column: pd.Series, every: bool = True) -> Variable:
    """Describe a column. Unless these are `every` training row, a number may have other values."""
    column = column[~missing_in(column)]
    if not len(column):
        raise InputError(f"{name!r} has no value in these rows.")
    if not is_numeric(column):
        return Variable(name, pd.factorize(column, sort=True)[1].tolist(), True)
    extent = range_of(column)
    return _of_range(schema, name, extent if every else extent._replace(values=()))


def _of_range(schema: Schema, name: str, extent: Range) -> Variable:
    if 0 < len(extent.values) <= GRID:
        truths = isinstance(extent.values[0], bool)
        return Variable(name, list(extent.values), truths, extent=extent)
    grid = np.linspace(extent.low, extent.high, GRID).tolist()
    values, period = fine_enough_grid(schema, name, grid, MOST_VALUES)
    return Variable(name, values, False, period=period, extent=extent)


def _remembered(fit: Fit, name: str) -> Range | None:
    """Return the range of a numeric column as a fit without rows knows it."""
    extent, moments = fit.problem.ranges.get(name), moments_of(fit, name)
    if not moments or (extent and extent.values):
        return extent
    mean, sd = moments
    # Only a column with two values has the largest variance that its range allows.
    low, high = (extent.low, extent.high) if extent else (0.0, 1.0)
    if np.isclose(sd**2, (mean - low) * (high - mean), atol=0):
        return Range(low, high, sd, tuple(sorted({low, high})))
    return extent or Range(mean - 2 * sd, mean + 2 * sd, sd)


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
    if len(variable.extent.values) == 2 and (moments := moments_of(fit, variable.name)):
        share = (moments[0] - variable.extent.low) / (variable.extent.high - variable.extent.low)
        return np.round(statistics.count * np.array([1 - share, share]), 6)
    with suppress(RowsNeededError):
        at = variable.positions(population.column(variable.name))
        return np.bincount(at + 1, population.rows.observations, len(variable.values) + 1)[1:]
    return np.full(len(variable.values), np.inf)


def needs_typical_group(fit: Fit, column: str) -> bool:
    """Return whether a result that nobody asked for gives this predictor for a typical group.

    With a random slope, the interval for the fitted groups alone would be too narrow for a reader
    who thinks of groups in general. Without the rows, no average over random slopes is known.
    """
    slopes = {n for g in fit.problem.schema.groups for part in g.parts for n in part.slopes.inputs}
    return column in slopes or bool(slopes and fit.averaged_rows is None)
