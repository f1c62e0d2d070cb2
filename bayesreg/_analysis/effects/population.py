"""The rows that an effect is averaged over, with their weights and their random effects.

Every table, figure and contrast gets its rows here. A population either knows each row's weight
and groups, or says what it lacks.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._core.true_predictors import as_exact
from ..._data.alignment import aligned
from ..._data.design import Design
from ..._data.encoding.encoding import term_inputs
from ..._data.encoding.grouping import INTERCEPT, Grouping
from ..._data.new_rows import read_new_rows, table_of
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._data.tables.dates import in_days
from ..._data.tables.frames import as_table, has_names, numeric_column
from ..._data.tables.row_values import incomplete, precisions, row_values
from ..._util.errors import InputError, listed, warn
from ..._util.types import Array, Values
from ..fit import Fit
from ..predict.prediction import with_unseen_draws


class RowsNeededError(InputError):
    """The answer depends on columns that neither the fit nor the rows at hand have."""

    @classmethod
    def of(cls, what: str) -> "RowsNeededError":
        return cls(
            f"This needs {what}, which the fit has not kept. Pass a table as data=, or save the "
            "fit with rows=True."
        )


class GroupsNeededError(InputError):
    """The answer depends on the groups of a table's rows, and the table lacks them."""


class WeightsNeededError(InputError):
    """The answer depends on the weights of a table's rows, and the table lacks them."""


@dataclass(frozen=True, eq=False)
class Population:
    """Some rows with their weights.

    Attributes:
        schema: The fit's schema. For a typical group it has no random effects.
        rows: The encoded rows.
        weights: The weight of each row in an average.
        read: A function that returns the named columns of the user's table for these rows.
        pair: A function that pairs the values of an argument, which it names, with these rows.
        name: What messages call these rows.
        unknown_groups: The groupings whose random effects the rows lack.
        unknown_offset: Whether the rows lack their offset.
        columns: The names of a table's columns, or None for the training rows.
        is_average_row: Whether the fit has no rows, so that its average row stands for them.
        level_shares: For the average row, each random intercept's share of the cases by level.
    """

    schema: Schema
    rows: Rows
    weights: Array
    read: Callable[[Sequence[str]], pd.DataFrame]
    pair: Callable[[Any, str], pd.DataFrame]
    name: str = "the training rows"
    unknown_groups: tuple[Grouping, ...] = ()
    unknown_offset: bool = False
    columns: Collection[str] | None = None
    is_average_row: bool = False
    level_shares: Values = field(default_factory=dict)

    def column(self, name: str) -> pd.Series:
        return self.read([name])[name]

    def named(self, name: str, argument: str) -> pd.Series:
        """Return the column that an argument names, which need not be one of the model's."""
        try:
            return self.column(name)
        except RowsNeededError:
            if name in self.schema.inputs or self.is_average_row:
                raise
        raise InputError(
            f"{name!r} is not a predictor, and a fit keeps no other columns. Pass the column "
            f"itself, as in {argument}=table[{name!r}], or the table as data=."
        )

    def check_known(self, cancels: Callable[[Grouping], bool] | None = None) -> None:
        """Refuse an answer that depends on an offset or on random effects that the rows lack.

        A difference on a linear scale passes `cancels`, which tells if a grouping drops out of it.
        The offset always does.
        """
        needed = [g for g in self.unknown_groups if not (cancels and cancels(g))]
        if needed and self.is_average_row:
            raise RowsNeededError(
                f"This needs each row's {needed[0].name!r}, which the fit has not kept. Pass a "
                "table as data=, save the fit with rows=True, or pass group_effects=False for a "
                "typical group."
            )
        if needed:
            raise GroupsNeededError(
                f"The answer depends on the random effects of {needed[0].name!r}, and {self.name} "
                f"lacks {listed(term_inputs([needed[0].by]))}. Add that to it, or pass "
                "group_effects=False for a typical group."
            )
        if self.unknown_offset and not cancels:
            if self.is_average_row:
                raise RowsNeededError.of("the offset")
            raise RowsNeededError(
                f"The answer depends on the offset, which came as an array, so {self.name} cannot "
                "bring it. Make it a column of both tables, and fit with its name as offset."
            )


def population_of(
    fit: Fit,
    data: Any = None,
    weights: Any = None,
    scale: Any = "fitted",
    group_effects: bool = True,
    **reading: Any,
) -> Population:
    """Return the rows of `data`, or else the training rows. `reading` is for `_of_table`.

    By default a row counts by its cases. On the link scale, a count's exposure counts too.
    """
    schema = fit.problem.schema.for_groups(group_effects)
    if data is not None:
        population = _of_table(fit, schema, data, **reading)
    elif (rows := fit.averaged_rows) is not None:
        population = _of_training(schema, rows)
    else:
        population = _of_statistics(fit, schema)

    if weights is not None:
        weights = _given_weights(population, weights)
    else:
        weights = population.weights if data is None else _cases(population)
        if scale == "link" and fit.problem.kind.has_exposure:
            weights = weights * _exposures(population)
    if not weights.any():
        raise InputError(f"There is no row with a weight above zero in {population.name}.")
    return replace(population, weights=weights)


def _of_training(schema: Schema, rows: Design) -> Population:
    def read(names: Sequence[str]) -> pd.DataFrame:
        columns = {name: rows.table_column(name) for name in names}
        if lacking := [name for name, column in columns.items() if column is None]:
            raise RowsNeededError.of(f"the column {listed(lacking)}")
        return pd.DataFrame(columns, rows.labels, copy=False)

    own = as_exact(rows.marginal())
    groups = {"level": own.level, "varying": own.varying} if schema.groups else {}
    sizes = {"counts": own.counts, "weights": own.weights, "columns": own.columns}
    plain = Rows(own.X, own.y, offset=own.offset, Z=own.Z, **sizes, **groups)
    return Population(schema, plain, rows.observations, read, lambda v, n: aligned(rows, v, n))


def _of_statistics(fit: Fit, schema: Schema) -> Population:
    def read(names: Sequence[str]) -> pd.DataFrame:
        if names:
            raise RowsNeededError.of(f"the column {listed(names)}")
        return pd.DataFrame(index=[0])

    def pair(values: Any, name: str) -> pd.DataFrame:
        raise RowsNeededError.of("the training rows")

    statistics, terms = fit.problem.statistics, fit.problem.groups.terms
    return Population(
        schema,
        Rows((statistics.origin + statistics.plain_mean)[None, :-1]),
        np.ones(1),
        read,
        pair,
        unknown_groups=tuple(g for g in schema.groups if g.effects != (INTERCEPT,)),
        unknown_offset=schema.has_offset,
        is_average_row=True,
        level_shares={
            term.sites[0]: np.divide(grouping.counts, sum(grouping.counts))
            for grouping, term in zip(schema.groups, terms, strict=False)
            if grouping.effects == (INTERCEPT,)
        },
    )


def _of_table(
    fit: Fit,
    schema: Schema,
    data: Any,
    name: str = "data",
    placeholders: Mapping[str, Any] = {},
    missing: str = "drop",
    new_levels: str = "raise",
) -> Population:
    """Read a table. It may lack the columns that will be set, which have `placeholders`."""
    present = as_table(data).names if has_names(data) else placeholders
    lacking = {column: value for column, value in placeholders.items() if column not in present}
    table = table_of(schema, data, lacking)
    offset = schema.row_arguments.get("offset")
    if offset and offset not in table.names:
        raise InputError(f"{name} lacks the fit's offset. Add the column {offset!r} to it.")
    _, blocks = read_new_rows(
        schema,
        table if lacking else data,  # A sparse matrix stays sparse only if it is passed as it is.
        "impute" if schema.imputes else missing,
        offset=0.0 if schema.unnamed_offset else None,
        new_levels=new_levels,
        any_group=True,
        in_blocks=False,
        extrapolation=fit.problem.extrapolation(ignored=placeholders),
    )
    if not (read_rows := list(blocks)):
        raise InputError(f"{name} has no complete row to average over.")
    ((kept, rows),) = read_rows
    if dropped := len(table.labels) - len(kept):
        warn(f"Dropped {dropped:,} of the {len(table.labels):,} rows of {name} for missing values.")

    def read(names: Sequence[str]) -> pd.DataFrame:
        frame = in_days(table.read(tuple(names), slice(None)), schema.counted_dates)
        return frame.iloc[kept] if dropped else frame

    def pair(values: Any, called: str) -> pd.DataFrame:
        labels = table.labels
        every = Design(
            X=np.empty((len(labels), 0)), schema=schema, labels=labels, dropped=labels[:0]
        )
        return aligned(every, values, called).iloc[kept]

    return Population(
        schema,
        with_unseen_draws(fit, rows),
        np.ones(len(kept)),
        read,
        pair,
        name,
        tuple(g for g in schema.groups if not set(term_inputs([g.by])) <= set(table.names)),
        schema.unnamed_offset,
        table.names,
    )


def with_noise(fit: Fit, population: Population) -> Population:
    """Add to a table's rows what the sd of their noise depends on, or refuse."""
    if population.columns is None:
        return population
    schema, arguments = population.schema, population.schema.noise_arguments
    for argument, column in [*arguments.items(), *(("", name) for name in schema.noise.inputs)]:
        if column not in population.columns:
            remedy = (
                f"Add the column {column!r} to {population.name}"
                if column
                else f"The fit had {schema.known_noise or argument} as an array, which a table "
                "cannot bring. Use the training rows"
            )
            raise RowsNeededError(
                f"The mean of a row on the original scale depends on its noise. {remedy}, or pass "
                "scale='median'."
            )
    frame = population.read(list(dict.fromkeys([*arguments.values(), *schema.noise.inputs])))  # type: ignore[list-item]
    values = row_values(arguments, frame, zero_sigma=True)  # type: ignore[arg-type]
    incomplete(frame, values, "raise", filled=schema.fillable)
    Z = np.asarray(schema.noise.encode(frame)) - fit.problem.noise_centre
    noise = {"weights": precisions(values), "Z": Z, "absolute": "row_sigma" in values}
    return replace(population, rows=replace(population.rows, **noise))  # type: ignore[arg-type]


def _cases(population: Population) -> Array:
    """Return the number of cases in each row of a table, from the fit's counts and trials."""
    cases, arguments = population.weights, population.schema.row_arguments
    for argument in [name for name in ("counts", "trials") if name in arguments]:
        column = arguments[argument]
        if column and column in (population.columns or ()):
            cases = cases * _checked(population.column(column), column)
        elif len(cases) > 1:
            source = f"add the column {column!r} to it, or " if column else ""
            raise WeightsNeededError(
                f"The fit's rows have {argument}, and those of {population.name} are not known. "
                f"To average over cases, {source}pass their numbers as weights=. To count the rows "
                "equally, pass weights=1."
            )
    return cases


def _exposures(population: Population) -> Array:
    offset = population.rows.offset
    if population.unknown_offset and len(offset) > 1:
        raise WeightsNeededError(
            f"On the link scale a row counts by its exposure, which {population.name} cannot "
            "bring, since the offset came as an array. Pass the exposures as weights=, or "
            "weights=1."
        )
    return np.exp(offset - offset.max())


def _given_weights(population: Population, weights: Any) -> Array:
    if isinstance(weights, str):
        return _checked(population.named(weights, "weights"), "weights")
    if np.isscalar(weights) or getattr(weights, "ndim", None) == 0:
        return _checked(
            pd.Series(np.asarray(weights).item(), range(len(population.weights))), "weights"
        )
    frame = population.pair(weights, "weights")
    if frame.shape[1] != 1:
        raise InputError(
            f"weights has {frame.shape[1]} columns, but a row has one weight. Pass one column, or "
            "their product."
        )
    return _checked(frame.iloc[:, 0], "weights")


def _checked(column: pd.Series, name: str) -> Array:
    values = numeric_column(column, name)
    if not np.all((values >= 0) & (values < np.inf)):
        raise InputError(f"{name} must be finite in every row, and not negative.")
    return values
