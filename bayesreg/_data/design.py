"""Reading the user's data into a design: a numeric row for each observation that is used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .._linalg.sparse import from_scipy, is_sparse
from .._util.errors import InputError, check_choice, listed, warn
from .._util.types import Array
from . import censoring
from .covariance import Covariance, read_covariance
from .encoding.assembly import Term
from .encoding.encoding import Encoding, term_inputs
from .encoding.factor import Factor
from .encoding.grouping import Grouping, by_factor
from .encoding.imputation import imputing
from .encoding.trends import with_dates
from .formula import functions
from .formula.parser import NoiseTerms
from .response import (
    Coding,
    Labels,
    censored_sides,
    check_response_cells,
    learned_response,
    one_number,
    response_vector,
)
from .roles import Roles, extended, roles_of
from .row_columns import ROW_COLUMNS, row_arguments
from .rows import Rows
from .schema import Schema
from .tables.dates import in_days
from .tables.frames import Table, all_numeric, as_table, has_names, row_name, select
from .tables.ordered import positions
from .tables.row_values import (
    incomplete,
    is_clean_matrix,
    observation_columns,
    paired,
    precisions,
    row_values,
)
from .timeline import TimeColumns, Timeline
from .x_sigma import X_SIGMA, entry_by_entry, sd_columns, sources

_MOST_COPIED = 2**25  # bytes


@dataclass(frozen=True, eq=False, kw_only=True)
class Design(Rows):
    """The training rows, with what is known of the table that they came from."""

    schema: Schema
    labels: pd.Index
    dropped: pd.Index  # the labels of the rows that were left out for missing values
    unweighted: int = 0  # the number of rows that were left out for a weight or count of zero
    kept: Array | None = None  # which of the table's rows these are, if not all
    borrowed: bool = False  # whether X may be the caller's own array, since it is too large to copy
    inputs: Mapping[str, Any] = field(default_factory=dict)  # the table's columns that X lacks

    def take(self, which: Array | slice) -> Self:
        inputs = {name: column[which] for name, column in self.inputs.items()}
        rows, labels = super().take(which), self.labels[which]
        rows = replace(rows, labels=labels, inputs=inputs, borrowed=False, kept=None)
        return rows.correlated(self.row_cov and self.row_cov.take(which, rows.labels))

    def table_column(self, name: str) -> Any:
        """Return a column of the user's table as an array, or None if it was not kept."""
        if name in self.inputs:
            return self.inputs[name]
        if (j := self.schema.features.plain_columns.get(name)) is not None:
            return self.X[:, j]
        sizes = {"counts": self.counts, "weights": self.weights, **self.columns}
        arguments = self.schema.row_arguments
        return next((sizes[n] for n in sizes if arguments.get(n) == name), None)

    def correlated(self, row_cov: Covariance | None) -> Self:
        return replace(self, row_cov=row_cov, weights=1 / row_cov.variances) if row_cov else self

    def detached(self) -> Self:
        """Return a design with its own copy of the caller's arrays, or with X as `borrowed`."""
        rows = replace(self, **self._mapped(np.copy, "Z", "level", "varying"))
        if is_sparse(self.X) or self.schema.features.terms:  # It was built when it was read.
            return rows
        if self.X.nbytes <= _MOST_COPIED:
            return replace(rows, X=self.X.copy())
        return replace(rows, borrowed=True)


class Emptied(NamedTuple):
    """Why the rows of a table were left out, when none of them remains."""

    dropped: int
    unweighted: int


def no_rows() -> InputError:
    return InputError(
        "There are no rows to fit: the data is empty, or every row has a missing value or zero "
        "weight."
    )


def design(
    X: Any,
    y: Any,
    *,
    row_cov: Any = None,
    missing: str = "raise",
    noise_terms: NoiseTerms = None,
    has_hurdle: bool = False,
    time_columns: TimeColumns | None = None,
    coding: Coding = Coding.NUMBERS,
    quiet: bool = False,
    check_width: Callable[[int], None] = lambda columns: None,
    **columns: Any,
) -> Design | Emptied:
    """Read `(X, y)` or `(formula, table)`. Unless `quiet`, warn of any rows that are dropped.

    `check_width` may refuse the number of features before they are built. `coding` says which
    labels the response may have. With `has_hurdle`, the `noise_terms` are those of a hurdle.
    """
    check_choice("missing", missing, "raise", "drop", "impute")
    if y is None:
        raise InputError("Give the data as (X, y), as (formula, table), or as one Compressed.")
    formula, impute = X if isinstance(X, str) else None, missing == "impute"
    data = _predictors(X if formula is None else y, impute)
    table, given = as_table(data), row_arguments(columns)
    arguments, x_sigma = entry_by_entry(given), given.get(X_SIGMA)
    named = {name: value for name, value in arguments.items() if isinstance(value, str)}
    times = time_columns.inputs if time_columns else ()
    roles = roles_of(table, formula, y, named, noise_terms, times, has_hurdle)
    _check_together([*given, "censored"] if roles.event else [*given], row_cov)

    cells = _read(data, table, y, roles, arguments, impute, coding)
    keep, dropped, unweighted = _usable(cells, roles, missing, quiet)
    if not keep.any():
        return Emptied(len(dropped), unweighted)
    timeline, steps = (
        Timeline.learn(time_columns, cells.frame, keep) if time_columns else (None, {})
    )
    cells = cells.take(keep)

    learner = _Learner(cells, roles, impute)
    features, noise = learner.features(check_width), learner.noise()
    called = getattr(y, "name", None)
    called = called if isinstance(called, str) and called else "y"
    response, values, labels = learner.response(coding, called)
    groups, frame = learner.groups(), cells.frame
    given |= {} if row_cov is None else {"row_cov": row_cov}
    elsewhere = *roles.needed, named.get("offset", "")
    schema = Schema(
        features=features,
        response=response.name if response else called,
        computed_response=bool(response and response.computed),
        response_state=response.state if response else "{}",
        outcomes=labels if coding is Coding.TWO_LABELS else (),
        levels=labels if coding is Coding.ORDERED_LEVELS else (),
        noise=noise,
        has_hurdle=has_hurdle,
        formula=formula,
        intercept=roles.intercept,
        named=has_names(data),
        row_arguments={name: named.get(name) for name in given},
        offsets=learner.offsets(),
        groups=tuple(grouping for grouping, _, _ in groups),
        timeline=timeline,
        event=roles.event.status if roles.event else None,
        x_sigma=sources(x_sigma, features, elsewhere) if x_sigma else {},
    )

    X = features.encode(frame) if cells.matrix is None else cells.matrix
    rows = Design(
        schema=schema,
        X=X if len(X) > X.shape[1] else np.asarray(X),  # A wide fit stores as many numbers anyway.
        y=values["y"],
        weights=precisions(values),
        counts=values.get("counts", 1.0),
        Z=np.asarray(noise.encode(frame)) if roles.noise else np.empty((len(frame), 0)),
        labels=frame.index,
        dropped=dropped,
        unweighted=unweighted,
        offset=schema.total_offset(frame, values.get("offset")),
        level=np.column_stack([level for _, level, _ in groups]) if groups else None,
        varying=np.hstack([varying for _, _, varying in groups]) if groups else None,
        columns=observation_columns(values) | steps | sd_columns(x_sigma, values, schema),
        kept=None if keep.all() else keep,
        inputs=_inputs(schema, frame) if cells.matrix is None else {},
    )
    if row_cov is None:
        return rows
    return rows.correlated(read_covariance(row_cov, table.labels, schema.named, keep))


class _Cells(NamedTuple):
    """What the model reads of a table, before anything is learned from it."""

    frame: pd.DataFrame
    values: dict[str, Array]  # the arguments for the rows, and y if it came as a vector
    labels: Labels  # those of such a y
    matrix: Any  # X itself, if it is used whole and `frame` lacks its columns

    def take(self, keep: Array) -> Self:
        if keep.all():
            return self
        values = {name: column[keep] for name, column in self.values.items()}
        matrix = None if self.matrix is None else self.matrix[keep]
        return self._replace(frame=self.frame[keep], values=values, matrix=matrix)


def _predictors(passed: Any, impute: bool) -> Any:
    """Return the user's table or matrix, with a SciPy matrix in our own sparse form."""
    if (data := from_scipy(passed)) is not passed and impute:
        raise InputError(
            "A sparse matrix cannot be imputed. Fill in its missing values, or drop those rows."
        )
    if is_sparse(data):  # It may have millions of columns, whose names would take gigabytes.
        functions.check_width(data.shape[1])
    return data


def _read(
    data: Any,
    table: Table,
    y: Any,
    roles: Roles,
    arguments: dict[str, Any],
    impute: bool,
    coding: Coding,
) -> _Cells:
    # A matrix is used whole where pandas would only slow it down or make it dense.
    whole = roles.terms is None and len(roles.free) == len(table.names) and not impute
    whole = whole and (is_sparse(data) or is_clean_matrix(data))
    inputs = term_inputs(roles.noise) if whole else roles.inputs
    named = {name: value for name, value in arguments.items() if isinstance(value, str)}
    frame = table.read(extended(inputs, named.values()), slice(None))
    vectors = {k: paired(v, k, data, table.labels) for k, v in arguments.items() if k not in named}
    values, labels = row_values(arguments | vectors, frame), Labels()
    if roles.response is None:
        vector, labels = response_vector(y, coding)
        values["y"] = paired(vector, "y", data, table.labels)
    else:
        check_response_cells(roles.response, frame, coding)
    if roles.event:
        values["censored"] = roles.event.side * censoring.codes_of_events(roles.event.status, frame)
    elif "censored" in values:
        censoring.check_name(arguments["censored"], values["censored"], table)
        blank = roles.response.lacking(frame) if roles.response else np.isnan(values["y"])
        censoring.check_limits_given(
            values["censored"], blank & _counted(values, frame), frame.index
        )
    if whole and is_sparse(data):
        values["X"] = data.worst()  # This represents each row in the search for missing values.
    return _Cells(select(frame, inputs), values, labels, data if whole else None)


class _Learner:
    """Learns levels, knots and the values to impute, for each part of the model."""

    def __init__(self, cells: _Cells, roles: Roles, impute: bool) -> None:
        self._cells, self._frame, self._roles, self._impute = cells, cells.frame, roles, impute
        self._counts = cells.values.get("counts")
        if "trials" in cells.values:  # Each trial counts as a case.
            self._counts = cells.values["trials"] * cells.values.get("counts", 1.0)

    def features(self, check_width: Callable[[int], None]) -> Encoding:
        terms, free, frame = self._roles.terms, self._roles.free, self._frame
        is_matrix = self._cells.matrix is not None
        if terms is None and (is_matrix or (not self._impute and all_numeric(select(frame, free)))):
            functions.check_width(len(free), len(frame))
            check_width(len(free))
            return Encoding(free)
        terms = [(Factor(name),) for name in free] if terms is None else terms
        features = Encoding.learn(self._prepared(terms), frame, check_width, self._counts)
        if (features := features.completed()).smooths:  # No prior can leave fewer columns.
            functions.check_smooth_width(len(_fewest_columns(features).names))
        return features

    def noise(self) -> Encoding:
        terms = self._prepared(self._roles.noise)
        return _fewest_columns(Encoding.learn(terms, self._frame, counts=self._counts))

    def response(self, coding: Coding, name: str) -> tuple[Factor | None, dict[str, Array], Labels]:
        """Return it, with the rows' values among which y and any codes for censoring are final."""
        factor, values, labels = self._roles.response, self._cells.values, self._cells.labels
        if factor:
            factor, y, labels = learned_response(factor, self._frame, self._counts, coding)
            values = values | {"y": y}
        elif coding is Coding.ORDERED_LEVELS and not labels:  # The rows that remain set the levels.
            y, labels = positions(pd.Series(values["y"], self._frame.index), name)
            values = values | {"y": y}
        if "censored" in values:
            values = values | {"censored": censored_sides(values, self._roles, self._frame)}
        return factor, values, labels

    def groups(self) -> list[tuple[Grouping, Array, Array]]:
        """Return each grouping, with the rows' levels and its varying columns."""
        return [
            Grouping.learn(same, self._frame, self._counts, lambda t: self._prepared(t)[: len(t)])
            for same in by_factor(self._roles.groups)
        ]

    def offsets(self) -> tuple[Factor, ...]:
        return tuple(
            one_number(f, self._frame, self._counts, "offset") for f in self._roles.offsets
        )

    def _prepared(self, terms: Sequence[Term]) -> Sequence[Term]:
        terms = with_dates(terms, self._frame, self._roles.written)
        return imputing(terms, self._frame, self._counts) if self._impute else terms


def _fewest_columns(encoding: Encoding) -> Encoding:
    return encoding.without_redundant(range(len(encoding.names)), intercept=True)


def _check_together(arguments: list[str], row_cov: Any) -> None:
    if arguments.count("censored") > 1:
        raise InputError("Surv says which rows are censored, so leave out censored.")
    if row_cov is not None and (clash := [name for name in arguments if name != "offset"]):
        needs = ROW_COLUMNS[clash[0]].needs
        remedy = "Use random effects in its place." if needs else "Put that into the matrix."
        raise InputError(
            f"row_cov gives every row's variance, so it cannot be combined with {clash[0]}. "
            + remedy
        )


def _inputs(schema: Schema, frame: pd.DataFrame) -> dict[str, Any]:
    """Copy the predictors that cannot be read back from X, which marginal effects need.

    Dates become numbers of days, unless some term reads them as they are.
    """
    frame = in_days(frame, schema.counted_dates)
    plain, types = schema.features.plain_columns, zip(frame.columns, frame.dtypes, strict=True)
    truths = {name for name, dtype in types if dtype.kind == "b"}
    return {n: frame[n].array.copy() for n in schema.inputs if n not in plain or n in truths}


def _usable(cells: _Cells, roles: Roles, missing: str, quiet: bool) -> tuple[Array, pd.Index, int]:
    """Return which rows to keep, the labels of incomplete rows, and how many have zero weight."""
    frame, values, clean = cells.frame, cells.values, cells.matrix is not None
    counted, predictors = _counted(values, frame), set(frame.columns).difference(roles.needed)
    filled = predictors if missing == "impute" else ()
    lacking, where = incomplete(frame, values, missing, counted, clean, filled, predictors)
    dropped = frame.index[lacking] if where else frame.index[:0]
    if len(dropped) == len(frame) > 0 and not quiet:
        raise InputError(
            f"There are no rows to fit: each has a missing value in {listed(where)}. Leave out "
            "any column that is empty."
        )
    if len(dropped) and not quiet:
        warn(
            f"Dropped {len(dropped):,} of {len(frame):,} rows for missing values in "
            f"{listed(where)}: {row_name(dropped, 0)}{' and others' if len(dropped) > 1 else ''}."
        )
    return counted & ~lacking, dropped, int(np.sum(~counted))


def _counted(values: dict[str, Array], frame: pd.DataFrame) -> Array:
    counted = np.ones(len(frame), dtype=bool)
    for name in values.keys() & {"weights", "counts", "trials"}:
        counted &= values[name] != 0
    return counted
