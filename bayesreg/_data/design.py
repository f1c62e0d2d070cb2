"""Reading the user's data into a design: a numeric row for each observation that is used."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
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
from .encoding.grouping import Grouping, GroupTerm, by_factor
from .encoding.imputation import imputing
from .encoding.trends import with_dates
from .formula import functions
from .formula.parser import Event, NoiseTerms, named_columns, parse_formula, parse_noise_terms
from .row_columns import ROW_COLUMNS, row_arguments
from .rows import Rows
from .schema import Schema as Schema
from .tables.binary import Outcomes, check_no_outcomes, coded, coded_vector
from .tables.column_types import is_numeric
from .tables.dates import in_days
from .tables.frames import Table, all_numeric, as_table, has_names, row_name, select
from .tables.row_values import (
    incomplete,
    is_clean_matrix,
    observation_columns,
    paired,
    precisions,
    row_values,
)
from .timeline import TimeColumns, Timeline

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
    time_columns: TimeColumns | None = None,
    two_labels: bool = False,
    quiet: bool = False,
    check_width: Callable[[int], None] = lambda columns: None,
    **columns: Any,
) -> Design | Emptied:
    """Read `(X, y)` or `(formula, table)`. Unless `quiet`, warn of any rows that are dropped.

    `check_width` may refuse the number of features before they are built. With `two_labels`, the
    response may be a binary variable written as text.
    """
    check_choice("missing", missing, "raise", "drop", "impute")
    if y is None:
        raise InputError("Give the data as (X, y), as (formula, table), or as one Compressed.")
    formula = X if isinstance(X, str) else None
    passed, impute = X if formula is None else y, missing == "impute"
    if (data := from_scipy(passed)) is not passed and impute:
        raise InputError(
            "A sparse matrix cannot be imputed. Fill in its missing values, or drop those rows."
        )
    if is_sparse(data):  # It may have millions of columns, whose names would take gigabytes.
        functions.check_width(data.shape[1])
    table = as_table(data)
    arguments = row_arguments(columns)
    named = {name: value for name, value in arguments.items() if isinstance(value, str)}
    roles = _roles(
        table, formula, y, named, noise_terms, time_columns.inputs if time_columns else ()
    )
    _check_together([*arguments, *(["censored"] if roles.event else [])], row_cov)

    # A matrix is used whole where pandas would only slow it down or make it dense.
    whole = roles.terms is None and len(roles.free) == len(table.names) and not impute
    whole = whole and (is_sparse(data) or is_clean_matrix(data))
    inputs = term_inputs(roles.noise) if whole else roles.inputs
    frame = table.read(_extended(inputs, named.values()), slice(None))
    vectors = {k: paired(v, k, data, table.labels) for k, v in arguments.items() if k not in named}
    values, outcomes = row_values(arguments | vectors, frame), Outcomes()
    if roles.response is None:
        if np.isscalar(y):
            raise InputError(f"y must hold one value for each row, not the single value {y!r}.")
        vector, outcomes = coded_vector(y) if two_labels else (y, ())
        check_no_outcomes(vector, "y")
        censoring.check_no_limits(vector, "y")
        values["y"] = paired(vector, "y", data, table.labels)
    elif not two_labels:
        _check_response_cells(roles.response, frame)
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
    frame = select(frame, inputs)

    predictors = set(inputs).difference(roles.needed)
    keep, dropped, unweighted = _usable(frame, values, missing, quiet, whole, predictors)
    if not keep.any():
        return Emptied(len(dropped), unweighted)
    timeline, times = Timeline.learn(time_columns, frame, keep) if time_columns else (None, {})
    if not keep.all():
        frame, values = frame[keep], {name: column[keep] for name, column in values.items()}
        data = data[keep] if whole else data

    # Whatever is learned from the columns, such as a spline's knots, counts each trial as a case.
    copies = values.get("counts")
    if "trials" in values:
        copies = values["trials"] * values.get("counts", 1.0)

    def prepared(terms: Sequence[Term]) -> Sequence[Term]:
        terms = with_dates(terms, frame, roles.written)
        return imputing(terms, frame, copies) if impute else terms

    terms = roles.terms
    if terms is None and (whole or (not impute and all_numeric(select(frame, roles.free)))):
        functions.check_width(len(roles.free), len(frame))
        check_width(len(roles.free))
        features = Encoding(roles.free)
    else:
        terms = [(Factor(name),) for name in roles.free] if terms is None else terms
        features = Encoding.learn(prepared(terms), frame, check_width, copies).completed()
        if features.smooths:  # No prior can leave fewer columns than these.
            fewest = features.without_redundant(range(len(features.names)), intercept=True)
            functions.check_smooth_width(len(fewest.names))
    noise = Encoding.learn(prepared(roles.noise), frame, counts=copies)
    noise = noise.without_redundant(range(len(noise.names)), intercept=True)
    if response := roles.response:
        response, values["y"], outcomes = _response(response, frame, copies, two_labels)
    if "censored" in values:
        values["censored"] = _sides(values, roles, frame)
    called = response.name if response else getattr(y, "name", None)
    groups = [
        Grouping.learn(same, frame, copies, lambda t: prepared(t)[: len(t)])
        for same in by_factor(roles.groups)
    ]
    schema = Schema(
        features,
        called if isinstance(called, str) and called else "y",
        noise,
        formula,
        roles.intercept,
        has_names(data),
        {name: named.get(name) for name in [*arguments, *["row_cov"] * (row_cov is not None)]},
        tuple(_one_number(factor, frame, copies, "offset") for factor in roles.offsets),
        response.state if response else "{}",
        tuple(grouping for grouping, _, _ in groups),
        outcomes,
        timeline=timeline,
        event=roles.event.status if roles.event else None,
    )
    X = data if whole else features.encode(frame)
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
        columns=observation_columns(values) | times,
        kept=None if keep.all() else keep,
        inputs={} if whole else _inputs(schema, frame),
    )
    if row_cov is None:
        return rows
    return rows.correlated(read_covariance(row_cov, table.labels, schema.named, keep))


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


def _check_response_cells(response: Factor, frame: pd.DataFrame) -> None:
    """Refuse text that calls for the binomial family, or for censoring."""
    if not response.computed:
        check_no_outcomes(frame[response.name], response.name)
    for name in _without(response.inputs, response.label_inputs):
        censoring.check_no_limits(frame[name], name)


def _sides(values: dict[str, Array], roles: "_Roles", frame: pd.DataFrame) -> Array:
    """Return the codes for censoring of the response, given those of the column that it reads."""
    response, y, sign = roles.response, values["y"], 1
    if response and response.computed and len(response.inputs) == 1 and not roles.event:
        column = frame[response.inputs[0]]
        sign = censoring.direction(column, y) if is_numeric(column) else 1
    censoring.check_sides(values["censored"], sign * y, values.get("counts", np.ones(len(y))))
    return sign * values["censored"] + 0.0


def _inputs(schema: Schema, frame: pd.DataFrame) -> dict[str, Any]:
    """Copy the predictors that cannot be read back from X, which marginal effects need.

    Dates become numbers of days, unless some term reads them as they are.
    """
    frame = in_days(frame, schema.counted_dates)
    plain, types = schema.features.plain_columns, zip(frame.columns, frame.dtypes, strict=True)
    truths = {name for name, dtype in types if dtype.kind == "b"}
    return {n: frame[n].array.copy() for n in schema.inputs if n not in plain or n in truths}


class _Roles(NamedTuple):
    """The part that each column of the table plays in the model."""

    response: Factor | None  # None if y was passed as a vector
    terms: list[Term] | None  # None means every free column, untransformed
    intercept: bool
    offsets: tuple[Factor, ...]
    noise: list[Term]
    groups: list[GroupTerm]
    free: tuple[str, ...]
    inputs: tuple[str, ...]  # all the columns that are read
    times: tuple[str, ...]  # those that give a row's time and its series
    event: Event | None
    written: frozenset[str]  # the columns that are named, and not only taken in by a dot

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns that are never imputed."""
        response = tuple(filter(None, [self.response, self.event and self.event.status]))
        return (
            term_inputs([self.offsets, response, *(group.by for group in self.groups)]) + self.times
        )


def _roles(
    table: Table,
    formula: str | None,
    y: Any,
    named: dict[str, str],
    noise: NoiseTerms,
    times: tuple[str, ...],
) -> _Roles:
    # As in R, a formula's dot takes in the column of an offset.
    taken = [column for name, column in named.items() if name != "offset" or formula is None]
    free = _without(table.variables, [*taken, *times])
    if formula is None:
        response = Factor(y) if isinstance(y, str) else None
        terms, intercept, offsets, groups = None, True, tuple[Factor, ...](), list[GroupTerm]()
        event = None
    else:
        response, terms, intercept, offsets, groups, event = parse_formula(
            formula, free, table.names
        )
    of_response = response.inputs if response else ()
    of_status = event.status.inputs if event else ()
    free = _without(free, of_response + of_status)
    functions.check_width(len(free if terms is None else terms))
    of_noise = parse_noise_terms(noise, free, table.names)
    grouped = [term for group in groups for term in (group.by, *group.slopes)]
    read = _extended(
        free if terms is None else term_inputs(terms), term_inputs([offsets, *of_noise, *grouped])
    )
    if response and set(of_response) <= set(read):
        warn(
            f"The predictors use {listed(of_response)}, from which the response {response.name} is "
            "computed, so the model cannot predict new responses. Remove those terms, unless that "
            "is intended."
        )
    inputs = _extended(read, [*of_response, *of_status, *times])
    written = frozenset(named_columns(formula, noise, table.names))
    return _Roles(
        response, terms, intercept, offsets, of_noise, groups, free, inputs, times, event, written
    )


def _usable(
    frame: pd.DataFrame,
    values: dict[str, Array],
    missing: str,
    quiet: bool,
    clean: bool,
    predictors: set[str],
) -> tuple[Array, pd.Index, int]:
    """Return which rows to keep, the labels of incomplete rows, and how many have zero weight."""
    counted = _counted(values, frame)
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
            f"{listed(where)}: {row_name(dropped, 0)}{' and others' * (len(dropped) > 1)}."
        )
    return counted & ~lacking, dropped, int(np.sum(~counted))


def _counted(values: dict[str, Array], frame: pd.DataFrame) -> Array:
    counted = np.ones(len(frame), dtype=bool)
    for name in values.keys() & {"weights", "counts", "trials"}:
        counted &= values[name] != 0
    return counted


def _without(names: Iterable[str], unwanted: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(itertools.filterfalse(set(unwanted).__contains__, names))


def _extended(names: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    return names + tuple(name for name in dict.fromkeys(more) if name not in names)


def _response(
    factor: Factor, frame: pd.DataFrame, counts: Array | None, two_labels: bool
) -> tuple[Factor, Array, Outcomes]:
    if two_labels:
        factor = factor.learn(frame, counts) if factor.computed else factor
        if factor.categorical or not factor.parts:
            column = factor.values(frame)
            return factor, *coded(column, factor.name, factor.order if factor.parts else None)
    factor = _one_number(factor, frame, counts, "response")
    return factor, factor.numbers(frame)[:, 0], ()


def _one_number(factor: Factor, frame: pd.DataFrame, counts: Array | None, role: str) -> Factor:
    factor = factor.learn(frame, counts) if factor.computed else factor
    if factor.parts:
        raise InputError(f"The {role} {factor.name} must be one number for each row.")
    return factor
