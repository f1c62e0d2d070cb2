"""The rows that a marginal mean averages over, with their weights and their subgroups."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.alignment import aligned
from ..._data.design import Design
from ..._data.encoding.encoding import term_inputs
from ..._data.new_rows import read_new_rows, table_of
from ..._data.rows import Rows
from ..._data.tables.column_types import missing_in
from ..._data.tables.frames import numeric_column
from ..._util.errors import InputError, listed, warn
from ..._util.types import Array
from ..fit import Fit

MOST_SUBGROUPS = 50


class Population(NamedTuple):
    """Some rows, of which each belongs to one subgroup.

    Attributes:
        rows: The encoded rows.
        read: A function that returns the named columns of the user's table for these rows.
        weights: The weight of each row in an average.
        subgroup: The position of each row's subgroup among `subgroups`.
        subgroups: The values of `by`, or None if all rows are averaged together.
        is_average_row: Whether the fit has no rows, so that its average row stands for them.
        absent: The grouping columns that the table lacks, whose effects are then zero.
    """

    rows: Rows
    read: Callable[[Sequence[str]], pd.DataFrame]
    weights: Array
    subgroup: Array
    subgroups: pd.Index | None = None
    is_average_row: bool = False
    absent: frozenset[str] = frozenset()

    def members(self) -> list[Array]:
        """Return the positions of each subgroup's rows, without those that have no weight."""
        count = 1 if self.subgroups is None else len(self.subgroups)
        return [np.flatnonzero((self.subgroup == k) & (self.weights > 0)) for k in range(count)]


class RowsNeededError(InputError):
    """The answer depends on columns of the table that the fit has not kept."""

    @classmethod
    def of(cls, what: str) -> "RowsNeededError":
        return cls(
            f"This needs {what}, which the fit has not kept. Pass a table as data=, or save the "
            "fit with rows=True."
        )


def population_of(
    fit: Fit,
    by: Any = None,
    data: Any = None,
    weights: Any = None,
    by_exposure: bool = False,
    filler: dict[str, Any] | None = None,
) -> Population:
    """Return the rows of `data`, or else the training rows.

    With `by_exposure`, a row of counts has the weight of its exposure. `filler` gives a value to a
    column that is about to be set anyway, and that `data` therefore need not have.
    """
    if data is not None:
        population, vector = _of_table(fit, data, filler or {})
    elif (rows := fit.averaged_rows) is not None:
        population, vector = _of_training(rows)
    else:
        population, vector = _of_statistics(fit)

    if weights is not None:
        population = population._replace(weights=_weights(population, vector, weights))
    elif by_exposure and fit.problem.family and not fit.problem.family.bounded:
        exposure = np.exp(population.rows.offset - population.rows.offset.max())
        population = population._replace(weights=population.weights * exposure)
    if by is not None:
        column = population.read([by])[by] if isinstance(by, str) else vector(by, "by")
        population = _divided(fit, population, column)
    if not all(map(len, population.members())):
        raise InputError("Every row of the table, or of one subgroup, has a weight of zero.")
    return population


Vector = Callable[[Any, str], pd.Series]  # It pairs the values of an argument with the rows.


def _of_training(rows: Design) -> tuple[Population, Vector]:
    def read(names: Sequence[str]) -> pd.DataFrame:
        columns = {name: rows.table_column(name) for name in names}
        if lacking := [name for name, column in columns.items() if column is None]:
            raise RowsNeededError.of(f"the column {listed(lacking)}")
        return pd.DataFrame(columns, rows.labels, copy=False)

    def vector(values: Any, name: str) -> pd.Series:
        return aligned(rows, values, name).iloc[:, 0]

    return Population(rows, read, rows.observations, np.zeros(len(rows.y), int)), vector


def _of_statistics(fit: Fit) -> tuple[Population, Vector]:
    def read(names: Sequence[str]) -> pd.DataFrame:
        if names:
            raise RowsNeededError.of(f"the column {listed(names)}")
        return pd.DataFrame(index=[0])

    def vector(values: Any, name: str) -> pd.Series:
        raise RowsNeededError.of("the training rows")

    statistics = fit.problem.statistics
    rows = Rows((statistics.origin + statistics.plain_mean)[None, :-1])
    return Population(rows, read, np.ones(1), np.zeros(1, int), is_average_row=True), vector


def _of_table(fit: Fit, data: Any, filler: dict[str, Any]) -> tuple[Population, Vector]:
    schema = fit.problem.schema
    if schema.unnamed_offset:
        raise InputError(
            "data cannot bring an offset that the fit had as an array. Make it a column of both "
            "tables, and fit with its name as offset."
        )
    table = table_of(schema, data, filler)
    missing = "impute" if schema.imputes else "drop"
    blocks = list(read_new_rows(schema, table, missing, any_group=True, in_blocks=False)[1])
    if not blocks:
        raise InputError("data has no complete row to average over.")
    ((kept, rows),) = blocks
    if dropped := len(table.labels) - len(kept):
        warn(f"Dropped {dropped:,} of the {len(table.labels):,} rows of data for missing values.")

    def read(names: Sequence[str]) -> pd.DataFrame:
        return table.read(tuple(names), slice(None)).iloc[kept]

    def vector(values: Any, name: str) -> pd.Series:
        every = Design(
            X=np.empty((len(table.labels), 0)),
            schema=schema,
            labels=table.labels,
            dropped=table.labels[:0],
        )
        return aligned(every, values, name).iloc[kept, 0]

    sizes = [schema.row_arguments.get(name) for name in ("counts", "trials")]
    cases = np.ones(len(kept))
    for name in (name for name in sizes if name and name in table.names):
        cases = cases * _checked(read([name])[name], name)
    absent = frozenset(term_inputs([g.by for g in schema.groups])).difference(table.names)
    return Population(rows, read, cases, np.zeros(len(kept), int), absent=absent), vector


def _weights(population: Population, vector: Vector, weights: Any) -> Array:
    if isinstance(weights, str):
        return _checked(population.read([weights])[weights], "weights")
    if np.ndim(weights) == 0:
        return _checked(pd.Series(weights, range(len(population.weights))), "weights")
    return _checked(vector(weights, "weights"), "weights")


def _checked(column: pd.Series, name: str) -> Array:
    values = numeric_column(column, name)
    if not np.all((values >= 0) & (values < np.inf)):
        raise InputError(f"{name} must be finite in every row, and not negative.")
    return values


def _divided(fit: Fit, population: Population, column: pd.Series) -> Population:
    """Divide the rows by the values of a column. A missing value is a subgroup of its own."""
    codes, values = pd.factorize(column.mask(missing_in(column)), True, use_na_sentinel=False)
    if len(values) > MOST_SUBGROUPS:
        raise InputError(
            f"by has {len(values):,} different values, and the limit is {MOST_SUBGROUPS}. Cut it "
            "into a few bands first, as in by=pd.qcut(table['age'], 3)."
        )
    subgroups = pd.Index(values.tolist(), name=column.name, tupleize_cols=False)
    return population._replace(subgroup=codes, subgroups=subgroups)
