"""Rows to predict for, read exactly as the training rows were."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._linalg.sparse import from_scipy, is_sparse
from .._util.audience import flag
from .._util.errors import InputError, check_choice, listed, warn
from .._util.threads import slices
from .._util.types import Array
from .encoding.assembly import stored
from .encoding.encoding import Encoding, term_inputs
from .encoding.grouping import Grouping
from .encoding.levels import UnseenLevelError, same_numbers
from .encoding.unseen import Unseen, encode_with_unseen
from .extrapolation import Extrapolation
from .roles import extended
from .rows import Rows
from .schema import Schema
from .tables.column_types import is_numeric, missing_in
from .tables.dates import in_days
from .tables.frames import Table, as_table, check_columns, has_names, select
from .tables.row_values import (
    check_size,
    incomplete,
    observation_columns,
    paired,
    precisions,
    row_values,
)
from .x_sigma import X_SIGMA, check_fitted, entry_by_entry, sd_columns


def read_new_rows(
    schema: Schema,
    data: Any,
    missing: str = "raise",
    noise: bool = False,
    offset: Any = None,
    new_levels: str = "raise",
    any_group: bool = False,
    in_blocks: bool = True,
    extrapolation: Extrapolation | None = None,
    **arguments: Any,
) -> tuple[pd.Index, Iterator[tuple[Array, Rows]]]:
    """Return the input's row labels, and an iterator over its rows, encoded in blocks.

    With `any_group`, a grouping whose column the table lacks has no effect. With `extrapolation`,
    rows far outside the training data get a warning.
    """
    check_choice("missing", missing, "raise", "drop", "impute")
    check_choice("new_levels", new_levels, "raise", "prior")
    if missing == "impute" and not schema.imputes:
        raise InputError(
            "This fit did not learn values to impute. Fit it with missing='impute'"
            f"{flag('--missing impute')}."
        )
    filled = schema.fillable if missing != "drop" and schema.imputes else set()
    imputable = () if schema.imputes else schema.predictors
    data = from_scipy(data, copy=False)
    table = data if isinstance(data, Table) else table_of(schema, data)
    groups = _present(schema, table, any_group)
    inputs = replace(schema, groups=groups).inputs
    x_sigma = arguments.get(X_SIGMA)
    arguments = entry_by_entry(arguments) | {"offset": _offset(schema, offset, table)}
    check_fitted(x_sigma or {}, schema)
    named = {name: argument for name, argument in arguments.items() if isinstance(argument, str)}
    vectors = {
        name: paired(argument, name, data, table.labels)
        for name, argument in arguments.items()
        if argument is not None and name not in named
    }
    with_noise = schema.has_hurdle or (noise and set(schema.noise.inputs) <= set(table.names))
    features = schema.features
    whole = is_sparse(data) and schema.formula is None and not features.terms
    whole = whole and data.shape[1] == len(features.names)
    inputs = extended(() if whole else inputs, schema.noise.inputs if with_noise else ())
    width = data.csr.nnz // len(data) if whole else stored(features.terms) or len(features.names)

    def encoded() -> Iterator[tuple[Array, Rows]]:
        n, new = len(table.labels), _NewGroups()
        for rows in slices(n, max(2**21 // max(width, 32), 200) if in_blocks else n):
            positions = np.arange(*rows.indices(n))
            frame = table.read(extended(inputs, named.values()), rows)
            argument = named | {name: column[rows] for name, column in vectors.items()}
            values = row_values(argument, frame, zero_sigma=True)
            if whole:
                values["X"] = data[rows].worst()
            frame = select(frame, inputs)
            lacking, _ = incomplete(frame, values, missing, filled=filled, imputable=imputable)
            if lacking.any():
                frame, positions = frame[~lacking], positions[~lacking]
                values = {name: column[~lacking] for name, column in values.items()}
            if len(frame):
                values.pop("X", None)
                if filled:
                    _warn_of_new_missing(schema, frame)
                X, unseen = (
                    (data[positions], None) if whole else _encode(features, frame, new_levels)
                )
                check_size(X, frame.index)
                if extrapolation:
                    extrapolation.note(in_days(frame, schema.dates), X)
                Z = np.asarray(schema.noise.encode(frame)) if with_noise else None
                level, varying = group_columns(schema, frame) if groups else (None, None)
                new.note(schema, frame, level)
                encoded_rows = Rows(
                    X,
                    offset=schema.total_offset(frame, values.get("offset")),
                    weights=precisions(values),
                    Z=Z,
                    level=level,
                    varying=varying,
                    columns=observation_columns(values) | sd_columns(x_sigma, values, schema),
                    absolute="row_sigma" in values,
                    unseen=unseen,
                )
                yield positions, encoded_rows
        for sentence in [*new.sentences(n), *(extrapolation.sentences(n) if extrapolation else ())]:
            warn(sentence)

    return table.labels, encoded()


def table_of(schema: Schema, data: Any, filler: Mapping[str, Any] | None = None) -> Table:
    """Return new rows under the fit's names. `filler` supplies any column that they lack."""
    if isinstance(data, pd.Series) and schema.inputs and set(schema.inputs) <= set(data.index):
        data = data.to_frame().T.infer_objects()  # one row of a table
    elif not has_names(data) and len(schema.inputs) > 1 and _is_one_row(data):
        data = [list(data)]
    table = as_table(data)
    for date in (date for date in schema.dates if date.name in table.names):
        column = table.read((date.name,), slice(None))[date.name]
        if is_numeric(column) and not missing_in(column).all():  # 2024 would be a day of 1975.
            raise date.other_kind()
    if has_names(data) and schema.named and not set(filler or ()) <= set(table.names):
        names = (name for name in table.names if name not in table.row_labels)
        table = as_table(table.read(tuple(names), slice(None)).assign(**filler or {}))
    return _with_training_names(schema, table, has_names(data))


class _NewGroups:
    """A count of the rows whose groups the fit has not seen, with some of their labels."""

    def __init__(self) -> None:
        self._rows: Counter[Grouping] = Counter()
        self._labels: dict[Grouping, tuple[str, ...]] = {}

    def note(self, schema: Schema, frame: pd.DataFrame, level: Array | None) -> None:
        for grouping, codes in () if level is None else zip(schema.groups, level.T, strict=True):
            if (new := codes < 0).any():
                self._rows[grouping] += int(new.sum())
                self._labels.setdefault(grouping, grouping.labels_in(frame[new]))

    def sentences(self, total: int) -> Iterator[str]:
        for grouping, count in self._rows.items():
            labels = self._labels[grouping]
            twins = same_numbers(labels, grouping.levels)
            yield (
                f"{count:,} of {total:,} rows have a level of {grouping.name!r} that the fit has "
                f"not seen, such as {listed(labels[:3])}. They are predicted as new groups."
                + (
                    f" The fit has {listed(twins, 3)}: if that is meant, spell it the same way."
                    if twins
                    else ""
                )
            )


def new_groups(schema: Schema, data: Any) -> list[str]:
    """Return the sentences with which a prediction for this table would report unseen groups."""
    if not schema.groups:
        return []
    table, new = table_of(schema, data), _NewGroups()
    frame = table.read(term_inputs([grouping.by for grouping in schema.groups]), slice(None))
    frame = frame[~incomplete(frame, {}, "drop")[0]]
    new.note(schema, frame, np.column_stack([grouping.level(frame) for grouping in schema.groups]))
    return list(new.sentences(len(table.labels)))


def _present(schema: Schema, table: Table, any_group: bool) -> tuple[Grouping, ...]:
    lacking = [g for g in schema.groups if not set(term_inputs([g.by])).issubset(table.names)]
    if lacking and not any_group:
        try:
            check_columns(term_inputs([lacking[0].by]), table.names)
        except InputError as error:
            raise InputError(
                f"{error} New rows need their {lacking[0].name!r}. For a new group, give any label "
                "that the fit has not seen."
            ) from None
    return tuple(grouping for grouping in schema.groups if grouping not in lacking)


def group_columns(schema: Schema, frame: pd.DataFrame) -> tuple[Array, Array]:
    """Return the levels and the varying columns. A grouping that the frame lacks has no effect."""
    levels, columns, n = [], [], len(frame)
    for grouping in schema.groups:
        there = set(grouping.inputs) <= set(frame.columns)
        levels.append(grouping.level(frame) if there else np.zeros(n, int))
        columns.append(grouping.varying(frame) if there else np.zeros((n, len(grouping.effects))))
    check_size(varying := np.hstack(columns), frame.index)
    return np.column_stack(levels), varying


def _encode(features: Encoding, frame: pd.DataFrame, new_levels: str) -> tuple[Any, Unseen | None]:
    if new_levels == "prior":
        X, unseen = encode_with_unseen(features, frame)
        if unseen:
            check_size(unseen.X, frame.index)
        return X, unseen
    try:
        return features.encode(frame), None
    except UnseenLevelError as error:
        raise InputError(
            f"{error} If the factor is penalised, a posterior's predict(…, new_levels='prior')"
            f"{flag('--new-levels prior')} draws a new level's effect from its prior."
        ) from None


def _warn_of_new_missing(schema: Schema, frame: pd.DataFrame) -> None:
    complete = frame.columns.difference([fill.column for fill in schema.imputed], sort=False)
    if new := incomplete(frame[complete], {}, "drop")[1]:
        warn(
            f"New rows have missing values in {listed(new)}, which had none in the fit. They get "
            "the training median or commonest level, and their intervals do not allow for that."
        )


def _offset(schema: Schema, offset: Any, table: Table) -> Any:
    """Return the `offset` of new rows, which is by default the column that the fit used."""
    if "offset" not in schema.row_arguments:
        if offset is not None:
            raise InputError(
                "The fit was not given offset=, so new rows take none. An offset() in its formula "
                "is read from the table."
            )
        return None
    column = schema.row_arguments["offset"]
    if offset is None and column not in table.names:
        source = "" if column is None else f"the column {column!r}, or "
        raise InputError(
            f"The fit has an offset, so new rows need one too. Give {source}offset= as a number "
            "(0 for none), an array or a column's name."
        )
    return column if offset is None else offset


def _is_one_row(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and all(np.isscalar(value) for value in data)
    return getattr(data, "ndim", None) == 1


def _with_training_names(schema: Schema, table: Table, named: bool) -> Table:
    """Match columns by name if both sides have names, and otherwise by position."""
    inputs = schema.inputs
    if named and (schema.named or set(inputs) <= set(table.names)):
        return table
    if schema.formula is not None and schema.named:
        raise InputError(f"A fit from a formula needs a table with the columns {listed(inputs)}.")
    if schema.formula is not None:
        return table
    if len(table.variables) == len(schema.source):
        inputs = schema.source
    if len(table.variables) != len(inputs):
        raise InputError(
            f"The new data has {len(table.variables)} column(s), but the fit has {len(inputs)}: "
            f"{listed(inputs)}."
        )
    if table.names == list(inputs):
        return table
    theirs = dict(zip(inputs, table.variables, strict=True))

    def read(names: tuple[str, ...], rows: slice) -> pd.DataFrame:
        check_columns(names, inputs)
        return table.read(tuple(theirs[name] for name in names), rows).set_axis(list(names), axis=1)

    return Table(list(inputs), table.labels, read)
