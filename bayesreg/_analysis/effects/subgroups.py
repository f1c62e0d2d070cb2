"""The columns of `by`. Each is either set in every row, or divides the rows into subgroups."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.encoding.grouping import combinations_of
from ..._data.ranges import FEW
from ..._data.tables.column_types import floats, is_numeric, label, missing_in
from ..._data.tables.dates import in_days
from ..._data.tables.frames import has_names
from ..._util.errors import InputError
from ..._util.types import Array
from .population import Population, RowsNeededError
from .variables import Variable, factor_of, levels_of

MOST_SUBGROUPS = FEW


class By(NamedTuple):
    """The cells of a table for one value of its column.

    Attributes:
        labels: The label of each cell, or None if there is no `by`.
        settings: The combinations of the columns that are set.
        subgroup: The subgroup of each row, from the other columns.
        order: The position of each cell among the settings crossed with the subgroups.
        variables: The columns that are set.
        dividers: The names of the other columns.
        unnamed: Those of them that came as bare values, and were given a name here.
    """

    labels: pd.Index | None
    settings: list[dict[str, Any]]
    subgroup: Array
    order: Array
    variables: tuple[Variable, ...] = ()
    dividers: tuple[str, ...] = ()
    unnamed: tuple[str, ...] = ()

    def cell_of_rows(self, population: Population, at: Array) -> Array:
        """Return the cell that each of these rows belongs to as it is, or −1."""
        setting, known = np.zeros(len(at), int), np.ones(len(at), bool)
        for variable in self.variables:
            own = variable.positions(population.column(variable.name).iloc[at])
            setting, known = setting * len(variable.values) + own, known & (own >= 0)
        crossed = setting * (self.subgroup.max() + 1) + self.subgroup[at]
        return np.where(known, np.argsort(self.order)[crossed * known], -1)


def names_in(by: Any) -> list[str]:
    """Return the texts in `by` that may be names of columns."""
    parts = by if isinstance(by, list | tuple) and len(by) <= MOST_SUBGROUPS else [by]
    return [part for part in parts if isinstance(part, str)]


def columns_of(by: Any, population: Population) -> dict[str, pd.Series | None]:
    """Return each column of `by` under its name. None stands for a predictor of the model."""
    found: list[tuple[str, pd.Series | None]] = []
    for part in _parts(by, population):
        if isinstance(part, str):
            is_predictor = part in population.schema.inputs
            found.append((part, None if is_predictor else population.named(part, "by")))
            continue
        frame = population.pair(part, "by")
        for name, column in frame.items():
            if not has_names(part):
                found.append(("by", column.rename(None)))
            else:
                found.append((name, None if _is_predictor(name, column, population) else column))
    names = [name for name, _ in found]
    if twice := [name for name, column in found if column is None and names.count(name) > 1]:
        raise InputError(f"by has {twice[0]!r} twice. Give each column once, under its own name.")
    return {
        name if names.count(name) == 1 else f"{name} {k + 1}": column
        for k, (name, column) in enumerate(found)
    }


def _parts(by: Any, population: Population) -> Sequence[Any]:
    """Tell a list of columns from a list with a label for each row."""
    if by is None:
        return []
    if not isinstance(by, list | tuple):
        return [by]
    if any(map(pd.api.types.is_list_like, by)):
        return by
    known = {*population.schema.inputs, *(population.columns or ())}
    if len(by) < len(population.weights):  # It is too short to label the rows.
        return by if all(isinstance(part, str) for part in by) and len(by) < 10 else [by]
    return by if known >= set(by) and len(set(by)) == len(by) else [by]


def _is_predictor(name: str, column: pd.Series, population: Population) -> bool:
    """Return whether these are a predictor's own values, and not bands of it under its name."""
    if name not in population.schema.inputs:
        return False
    try:
        own = population.column(name)
        if column.dtype.kind in "mM":
            column = in_days(column.to_frame(name), population.schema.counted_dates)[name]
    except RowsNeededError:
        return False
    if is_numeric(own) and is_numeric(column):
        return np.array_equal(floats(own), floats(column), equal_nan=True)
    (mine, labels), (theirs, others) = (pd.factorize(c.mask(missing_in(c))) for c in (own, column))
    return np.array_equal(mine, theirs) and list(map(label, labels)) == list(map(label, others))


def cells_of(
    columns: dict[str, pd.Series | None],
    population: Population,
    settable: Callable[[str], Variable | None],
) -> By:
    """Return the cells. `settable` gives the variable of a predictor that is to be set."""
    if not columns:
        return By(None, [{}], np.zeros(len(population.weights), int), np.zeros(1, int))
    variables, values, codes = [], {}, {}
    for name, column in columns.items():
        if column is None and (variable := settable(name)):
            _check_few(name, len(variable.distinct) or np.inf)
            variables.append(variable._replace(values=variable.distinct))
            values[name] = variables[-1].labels.tolist()
        else:
            codes[name], values[name] = _coded(name, column, population)
    combinations, subgroup = np.empty((1, 0), int), np.zeros(len(population.weights), int)
    if codes:
        subgroup, by_column = combinations_of(list(codes.values()))
        combinations = np.transpose(by_column)
    chosen = list(itertools.product(*(range(len(v.values)) for v in variables)))
    _check_few(" and ".join(columns), len(chosen) * len(combinations))

    names = [*(variable.name for variable in variables), *codes]
    every = pd.DataFrame([(*a, *b) for a in chosen for b in combinations], columns=names)
    every = every.sort_values(list(columns))
    levels = [[values[name][k] for k in every[name]] for name in columns]
    indexes = [
        pd.Index(part, name=n, tupleize_cols=False) for n, part in zip(columns, levels, strict=True)
    ]
    return By(
        pd.MultiIndex.from_arrays(indexes) if indexes[1:] else indexes[0],
        [
            {v.name: v.cell(v.values[k]) for v, k in zip(variables, at, strict=True)}
            for at in chosen
        ],
        subgroup,
        every.index.to_numpy(),
        tuple(variables),
        tuple(codes),
        tuple(n for n, column in columns.items() if column is not None and column.name is None),
    )


def _check_few(name: str, count: float) -> None:
    if count > MOST_SUBGROUPS:
        raise InputError(
            f"by ({name}) has too many different values, as the limit is {MOST_SUBGROUPS}. Cut it "
            "into a few bands first, as in by=pd.qcut(table['age'], 3)."
        )


def _coded(name: str, column: pd.Series | None, population: Population) -> tuple[Array, list[Any]]:
    """Return each row's code and the values in order. A missing value is a subgroup of its own."""
    factor = factor_of(population.schema, name) if column is None else None
    dates = [
        date for date in population.schema.counted_dates if date.name == name and column is None
    ]
    column = population.column(name) if column is None else column
    codes, values = pd.factorize(column.mask(missing_in(column)), True, use_na_sentinel=False)
    _check_few(name, len(values))
    if factor:  # The order is that of the model's levels, whatever type holds them here.
        variable = levels_of(name, factor)
        known = variable.positions(pd.Series(values))
        if np.all(known >= 0):
            present = np.unique(known)
            return np.searchsorted(present, known)[codes], [variable.values[k] for k in present]
    return codes, (dates[0].dates(values) if dates else values).tolist()
