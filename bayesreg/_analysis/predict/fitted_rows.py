"""Telling a fit's own rows from later ones, when the only time is the order of the rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._core.problem import Problem
from ..._data.rows import Rows
from ..._data.timeline import SERIES, TIME, places
from ..._util import streams
from ..._util.audience import flag
from ..._util.errors import InputError
from ..._util.types import Array


def fitted_among(
    problem: Problem, labels: pd.Index, series: Array, blocks: Sequence[tuple[Array, Rows]]
) -> Array:
    """Return which rows of a table were fitted. Refuse rows that could just as well be new.

    They are recognised by their predictors, if those tell the rows of a series apart. A fit that
    has kept only the last row of each series recognises only a series that is there in full.
    """
    known = problem.rows or problem.last_rows
    theirs, marks = _marks(known, known.columns[SERIES]), np.full(len(labels), np.nan)
    for positions, rows in blocks:
        marks[positions] = _marks(rows, series[positions])
    tolerance = 1e-12 * np.abs(theirs).max()

    def confirmed(at: Array) -> Array:
        """Return which rows have a position among the known ones, if all those are equal."""
        paired = (at >= 0) & ~np.isnan(marks)
        return paired & np.all(np.abs(marks - theirs[at])[paired] <= tolerance)

    place = places(series)
    in_time = pd.MultiIndex.from_arrays([known.columns[SERIES], known.columns[TIME]])
    in_place = confirmed(in_time.get_indexer(pd.MultiIndex.from_arrays([series, place])))
    if problem.rows is None:
        ends = np.full(series.max() + 1, -1)
        ends[series[in_place]] = place[in_place]
        fitted = place <= ends[series]
        return _if_clear(fitted, _are_distinctive(marks[fitted], series[fitted]), "")

    distinctive = _are_distinctive(theirs, known.columns[SERIES])
    own = problem.rows.labels.to_flat_index()
    if own.is_unique and (fitted := confirmed(own.get_indexer(labels.to_flat_index()))).any():
        vary = len(np.unique(theirs)) > len(problem.last_rows.y)
        clear = distinctive or (vary and fitted.sum() == len(own))
        return _if_clear(fitted, clear, " To forecast them, give them an index of their own.")
    if distinctive and not in_place.any() and len(np.unique(marks)) == len(marks) > 1:
        found = pd.Index(np.unique(theirs)).get_indexer(marks, "nearest", tolerance=tolerance)
        return np.full(len(marks), np.all(found >= 0) and len(np.unique(theirs)) == len(theirs))
    return in_place & distinctive


def _marks(rows: Rows, series: Array) -> Array:
    """Return a number for each row, which differs if the series or any predictor does."""
    mix = streams.fixed().uniform(1, 2, rows.X.shape[1] + 1)
    return rows.X @ mix[1:] + rows.offset + mix[0] * series


def _are_distinctive(marks: Array, series: Array) -> bool:
    return len(np.unique(marks)) > max(len(marks) / 2, len(np.unique(series)))


def _if_clear(fitted: Array, clear: bool, remedy: str) -> Array:
    if fitted.any() and not clear:
        raise InputError(
            "These rows have the same predictors as rows of the fit, which has no column of times. "
            "So they could be those rows, or the next ones. Fit with AR1Noise(time=…)"
            f"{flag('--time')}. For the regression's own prediction, pass group_effects=False"
            f"{flag('--no-group-effects')}.{remedy}"
        )
    return fitted
