"""Under AR(1) errors, a row's error given those of the nearest known rows in its series."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..._core.problem import Problem
from ..._data.rows import Rows
from ..._data.statistics.by_series import correlations
from ..._data.tables.column_types import label, missing_in
from ..._data.tables.frames import Table
from ..._data.timeline import SERIES, TIME, Timeline, places
from ..._util.errors import InputError, listed, warn
from ..._util.threads import slices
from ..._util.types import Array, Values
from .fitted_rows import fitted_among
from .predictor import Predictor


def given_neighbours(
    known: Rows, predictor: Predictor, rows: Rows, forward: bool = False, most: int = 2**21
) -> Iterator[tuple[Array, Rows]]:
    """Yield the rows in parts, each conditional on the `known` rows just before and after it.

    A known row at the same time is not used, so for training rows this leaves each one out. With
    `forward`, no later row is used. Each part comes with its positions, and has `most` values.
    """
    time, rho = rows.columns[TIME], predictor.values[predictor.model.correlation_site]
    sides = _nearest(dict(known.columns), dict(rows.columns))[: 2 - forward]
    for block in slices(len(time), most // predictor.count + 1):
        pull, precision = 0.0, np.ones((1, 1))  # of the error, in units of its marginal variance
        for nearest in (side[block] for side in sides):
            other = known.take(np.maximum(nearest, 0))
            gap = np.abs(time[block] - other.columns[TIME]) * (nearest >= 0)
            r = correlations(rho, gap[:, None])
            pull = pull + r / (1 - r**2) * (other.y[:, None] - predictor.linear_predictor(other))
            precision = precision + r**2 / (1 - r**2)
        shift = pull / precision
        sd = np.broadcast_to(
            predictor.model.sigma(predictor.values) / np.sqrt(precision), shift.shape
        )
        yield (
            np.arange(*block.indices(len(time))),
            replace(rows.take(block), conditional=(shift, sd)),
        )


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


def forecast(
    problem: Problem,
    predictor: Predictor,
    table: Table,
    blocks: Iterable[tuple[Array, Rows]],
    most: int = 2**21,
) -> Iterator[tuple[Array, Rows]]:
    """Make each new row that comes after the end of its series conditional on that last row."""
    timeline, last = problem.schema.timeline, problem.last_rows.columns
    if timeline is None or (frame := _time_columns(timeline, table)) is None:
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


def _time_columns(timeline: Timeline, table: Table) -> pd.DataFrame | None:
    if not len(table.labels):
        return None
    if lacking := [name for name in timeline.inputs if name not in table.names]:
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
