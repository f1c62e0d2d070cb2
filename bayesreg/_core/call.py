"""A call of `fit` as a value, so that it can be changed, tried and made again."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._data.encoding.encoding import term_text
from .._data.formula import editing
from .._data.formula.expressions import quoted
from .._data.formula.parser import has_dot, parse_formula
from .._data.row_columns import row_arguments
from .._data.schema import Schema
from .._data.statistics.compressed import Compressed
from .._data.tables.frames import as_frame, as_table, has_names
from .._data.x_sigma import X_SIGMA, entry_by_entry
from .._linalg.sparse import from_scipy, is_scipy_sparse, is_sparse
from .._util.errors import InputError
from .._util.types import Array
from .problem import Problem, UnknownModel

_MOST_COPIED = 2**19  # cells
_MOST_SPELLED_OUT = 6  # A formula that is written for the user has a dot in place of more terms.


@dataclass(frozen=True, eq=False)
class Call:
    """The model, the data and the arguments of one fit.

    Attributes:
        model: The user's model, or None if it is not known.
        formula: The formula, or None if the data were given as X and y.
        table: The table of a formula, or X. It is None if the fit has no table.
        y: The response or its column's name, if there is no formula.
        arguments: The keywords of `fit`.
        aside: Further columns of the same rows, which the model sees only if it comes to name them.
        schema: What the fit learned of the table.
        removed: The terms that have since been taken out of the formula.
        added: Those that have been put in.
    """

    model: Any
    formula: str | None
    table: Any = None
    y: Any = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    aside: pd.DataFrame | None = None
    schema: Any = None
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, arguments: Mapping[str, Any]) -> Self:
        """Read the two forms that `fit` takes, which are `(formula, table)` and `(X, y)`."""
        formula, table, y = (X, y, None) if isinstance(X, str) else (None, X, y)
        return cls(model, formula, table, y, arguments)

    @classmethod
    def without_table(cls, problem: Problem) -> Self:
        """Return what a problem alone says of its call."""
        model, schema = problem.model, problem.schema
        known = None if isinstance(model, UnknownModel) else model
        arguments = {name: column or name for name, column in schema.row_arguments.items()}
        return cls(known, schema.formula, arguments=arguments, schema=schema)

    @property
    def data(self) -> tuple[Any, Any]:
        """The first two arguments of `fit`."""
        return (self.table, self.y) if self.formula is None else (self.formula, self.table)

    def kept(self, schema: Schema) -> Self:
        """Return the call for a fit to keep. Only data that are too large to copy are shared."""
        return replace(
            self,
            table=None if isinstance(self.table, Compressed) else _snapshot(self.table),
            y=_snapshot(self.y),
            arguments={name: _snapshot(value) for name, value in self.arguments.items()},
            schema=schema,
            removed=(),
            added=(),
        )

    def on_rows(self, at: Array) -> Self:
        """Return the call for the rows at these positions of the table."""
        given = row_arguments(self.arguments)
        rows = {name: _rows_of(value, at) for name, value in given.items() if name != X_SIGMA}
        if X_SIGMA in given:
            rows[X_SIGMA] = {name: _rows_of(sd, at) for name, sd in given[X_SIGMA].items()}
        parts = {name: _rows_of(getattr(self, name), at) for name in ("table", "y", "aside")}
        return replace(self, **parts, arguments={**self.arguments, **rows})

    def with_formula(self) -> Self:
        """Return the same call as a formula and a table."""
        if self.formula is not None:
            return self
        if self.table is None or is_sparse(from_scipy(self.table)):
            raise InputError("A formula needs a table.")
        table, response = as_frame(self.table), self.schema.response
        if not isinstance(self.y, str):
            response = self.unused_name(response)
            table = table.assign(**{response: as_frame(self.y).iloc[:, 0].array})
        terms = self._intended_terms()
        right = " + ".join(terms) if 0 < len(terms) <= _MOST_SPELLED_OUT else "."
        return replace(self, formula=f"{quoted(response)} ~ {right}", table=table, y=None)

    def with_terms(self, old: tuple[str, ...], new: tuple[str, ...]) -> Self:
        """Return the call with the `new` terms in place of the `old`."""
        call = self.with_formula()
        assert call.formula is not None
        formula = editing.with_terms(call.formula, old, new, call.columns)
        return replace(call, formula=formula, removed=call.removed + old, added=call.added + new)

    def with_columns(self, names: Iterable[str]) -> Self:
        """Return the call as a formula whose table has these columns, from `aside` if need be."""
        call = self.with_formula()
        lacking = [name for name in names if name not in call.columns]
        if call.aside is None or not lacking:
            return call
        return call.with_values({name: call.aside[name].array for name in lacking})

    def with_values(self, columns: Mapping[str, Any]) -> Self:
        call = self.with_formula()
        return replace(call, table=as_frame(call.table).assign(**columns))

    def settled(self) -> Self:
        """Return the call with whatever makes a dot stand for the intended terms.

        A dot drops a predictor that becomes a grouping or a time, and takes in a new column.
        """
        if self.formula is None or self.table is None or not has_dot(self.formula):
            return self
        rows = entry_by_entry(row_arguments(self.arguments)).items()
        taken = {value for name, value in rows if isinstance(value, str) and name != "offset"}
        taken.update(self.model._times)
        columns = self.columns
        free = [name for name in columns if name not in taken]
        found = dict.fromkeys(map(term_text, parse_formula(self.formula, free, columns).terms))
        intended = self._intended_terms()
        lost = [f"+ {term}" for term in intended if term not in found]
        stray = [f"- {term}" for term in found if term not in intended and term not in self.added]
        return replace(self, formula=" ".join([self.formula, *lost, *stray]))

    @property
    def columns(self) -> list[str]:
        """The names of the table's columns."""
        if self.table is None:
            raise InputError("A formula needs a table.")
        return as_table(self.table).names

    def unused_name(self, name: str) -> str:
        """Return this name for a new column, with underscores after it if it is taken."""
        taken = {*self.columns, *(() if self.aside is None else self.aside.columns)}
        while name in taken:
            name += "_"
        return name

    def _intended_terms(self) -> dict[str, None]:
        """Return those terms of the fit that have not been removed."""
        terms = (t for t in self.schema.features._spelled_out() if not any(f.indicator for f in t))
        return dict.fromkeys(text for text in map(term_text, terms) if text not in self.removed)


def _rows_of(data: Any, at: Array) -> Any:
    if data is None or np.isscalar(data):
        return data
    if isinstance(data, pd.Series):
        return data.iloc[at]
    if has_names(data):
        return as_frame(data).iloc[at]
    return data.tocsr()[at] if is_scipy_sparse(data) else np.asanyarray(data)[at]


def _snapshot(data: Any) -> Any:
    """Copy small data, so that the caller's later edits do not reach them."""
    if isinstance(data, Mapping):
        return {name: _snapshot(column) for name, column in data.items()}
    small = np.prod(getattr(data, "shape", ())) <= _MOST_COPIED
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.copy(deep=bool(small))
    return copy.copy(data) if small and isinstance(data, list | np.ndarray) else data
