"""New rows as forecasts: under AR(1) errors, the nearest known rows of a series inform the next."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..._core.problem import Problem
from ..._core.refusals import MAX_VALUES
from ..._data.new_rows import read_new_rows, table_of
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._data.statistics.by_series import correlations
from ..._data.tables.column_types import label, missing_in
from ..._data.tables.frames import Table
from ..._data.timeline import SERIES, TIME, Timeline, places
from ..._util.errors import InputError, listed, warn
from ..._util.threads import slices
from ..._util.types import Array, Values
from .fitted_rows import fitted_among
from .predictor import Predictor

_MOST_VALUES = 2**21

Parts = Iterator[tuple[Array, Rows]]
"""Some rows in parts, each with its positions among them."""


def read_rows(
    problem: Problem,
    predictor: Predictor,
    X: Any,
    group_effects: bool,
    noise: bool = False,
    paths: bool = False,
    **options: Any,
) -> tuple[pd.Index, Parts]:
    """Return what `read_new_rows` does, with the rows as forecasts if the errors are AR(1).

    With `paths` they come in one part, since a path of correlated errors is drawn in one piece.
    """
    schema = problem.schema.for_groups(group_effects)
    X, whole = (table_of(schema, X), paths) if schema.timeline else (X, False)
    forecasts = bool(schema.timeline) and group_effects
    labels, blocks = read_new_rows(
        schema, X, noise=noise or forecasts, in_blocks=not whole, **options
    )
    parts = (
        (at, rows if rows.Z is None else replace(rows, Z=rows.Z - problem.noise_centre))
        for at, rows in blocks
    )
    most = MAX_VALUES if whole else _MOST_VALUES
    return labels, _forecast(problem, predictor, X, parts, most) if forecasts else parts


def given_neighbours(
    known: Rows, predictor: Predictor, rows: Rows, forward: bool = False, most: int = _MOST_VALUES
) -> Parts:
    """Yield the rows in parts, each conditional on the `known` rows just before and after it.

    A known row at the same time is not used, so for training rows this leaves each one out. With
    `forward`, no later row is used. Each part has about `most` values.
    """

    def marginal_sd(rows: Rows) -> Array:
        return predictor.scale(Rows(rows.X, Z=rows.Z))

    time, rho = rows.columns[TIME], predictor.values[predictor.model.correlation_site]
    before, after = _nearest(dict(known.columns), dict(rows.columns))
    for block in slices(len(time), most // predictor.count + 1):
        pull, precision = 0.0, np.ones((1, 1))  # of the error, in units of its marginal sd
        for nearest in [before[block]] if forward else [before[block], after[block]]:
            other = known.take(np.maximum(nearest, 0))
            gap = np.abs(time[block] - other.columns[TIME]) * (nearest >= 0)
            r = correlations(rho, gap[:, None])
            pull = pull + r / (1 - r**2) * predictor.errors(other) / marginal_sd(other)
            precision = precision + r**2 / (1 - r**2)
        sd = marginal_sd(part := rows.take(block))
        shift, sd = np.broadcast_arrays(sd * pull / precision, sd / np.sqrt(precision))
        yield np.arange(*block.indices(len(time))), replace(part, conditional=(shift, sd))


def _nearest(known: Values, wanted: Values) -> tuple[Array, Array]:
    """Return the positions of the known rows before and after each wanted one, or else −1."""
    times, ranks = np.unique(np.append(known[TIME], wanted[TIME]), return_inverse=True)
    keys = np.append(known[SERIES], wanted[SERIES]) * len(times) + ranks
    keys, asked = np.split(keys, [len(known[TIME])])
    order = np.append(np.argsort(keys, kind="stable"), -1)  # One step past either end gives −1.
    before = order[np.searchsorted(keys[order[:-1]], asked, "left") - 1]
    after = order[np.searchsorted(keys[order[:-1]], asked, "right")]
    same = (known[SERIES][side] == wanted[SERIES] for side in (before, after))
    return np.where(next(same), before, -1), np.where(next(same), after, -1)


def _forecast(
    problem: Problem,
    predictor: Predictor,
    table: Table,
    blocks: Iterable[tuple[Array, Rows]],
    most: int,
) -> Parts:
    """Make each new row that comes after the end of its series conditional on that last row."""
    timeline, last = problem.schema.timeline, problem.last_rows.columns
    if timeline is None or (frame := _time_columns(timeline, problem.schema, table)) is None:
        yield from blocks
        return
    series = timeline.series_of(frame)
    if timeline.series and (new := series >= len(timeline.series.parts)).any():
        names = frame[timeline.series.name][new].drop_duplicates().map(label)
        warn(
            f"{new.sum():,} of {len(new):,} rows have a series in {timeline.series.name!r} that "
            f"the fit has not seen, such as {listed(names[:3])}. They are predicted from the "
            "regression alone, and are not forecast."
        )
    if timeline.time is None:
        blocks = list(blocks)
        time = _in_order(last, series, fitted_among(problem, table.labels, series, blocks))
    else:
        time = timeline.steps_of(frame[timeline.time], series, int(last[TIME].max()))
    columns = {SERIES: series, TIME: time}
    for positions, rows in blocks:
        rows = replace(rows, columns={name: column[positions] for name, column in columns.items()})
        for at, part in given_neighbours(problem.last_rows, predictor, rows, True, most):
            # The paths of forecasts are independent of those of any earlier times.
            later = _nearest(dict(last), dict(part.columns))[0] >= 0
            paths = {**part.columns, SERIES: 2 * part.columns[SERIES] + later}
            yield positions[at], replace(part, columns=paths)


def _time_columns(timeline: Timeline, schema: Schema, table: Table) -> pd.DataFrame | None:
    if not len(table.labels):
        return None
    needed = dict.fromkeys(timeline.inputs + schema.noise.inputs)
    if lacking := [name for name in needed if name not in table.names]:
        warn(
            f"The new rows have no column {listed(lacking)}, so they are predicted from the "
            "regression alone, as for a time far from the data. Add it to get a forecast."
        )
        return None
    frame = table.read(timeline.inputs, slice(None))
    for name in (name for name in timeline.inputs if missing_in(frame[name]).any()):
        raise InputError(f"{name!r} is missing in some new rows. Fill it in, or leave them out.")
    return frame


def _in_order(last: Mapping[str, Array], series: Array, fitted: Array) -> Array:
    """Return steps that go on from the end of each series, after any of its `fitted` rows."""
    place = places(series)
    ends, repeated = np.zeros((2, max(series.max(), last[SERIES].max()) + 1), int)
    ends[last[SERIES]] = last[TIME]
    np.maximum.at(repeated, series[fitted], place[fitted] + 1)
    return (ends - repeated)[series] + 1 + place
