"""Rows with binomial trials or a Poisson exposure, divided into cases that folds can share.

Such a row is either a batch or a cell of a table. A new observation would be a new batch, which may
differ from the others by more than its family allows, so batches are held out whole. But a new case
would fall in one of the same cells, about which the other cells may say nothing.
"""

from dataclasses import replace

import numpy as np

from .._data.design import Design
from .._data.folds import case_count
from .._data.statistics.compressed import SufficientStatistics
from .._util.streams import Stream
from .problem import Problem

_MOST_CELLS = 1000
_MOST_VALUES = 10  # A column with this many distinct values is continuous.
_REPLICATES = 5  # With this many rows for each combination of the columns, rows are batches.
_PIECES = 20  # An exposure is split into this many pieces.


def divided(problem: Problem, seed: int) -> Problem:
    """Get the same likelihood with each cell split into cases, or `problem` if it has no cells."""
    rows = problem.rows
    if rows is None or not (problem.likelihood.divisible and problem.kind.has_exposure):
        return by_trial(problem)
    are_cells = rows.schema.has_offset and _are_cells(rows)
    return _on(problem, _by_exposure(rows, seed)) if are_cells else problem


def by_trial(problem: Problem) -> Problem:
    """Get the same likelihood with each cell of trials split into cases, or else `problem`."""
    rows = problem.rows
    are_cells = rows is not None and "trials" in rows.columns and _are_cells(rows)
    return _on(problem, _by_trial(problem.training)) if are_cells else problem


def _on(problem: Problem, rows: Design) -> Problem:
    data = replace(problem.data, _statistics=SufficientStatistics.of(rows))
    return replace(problem.on(data, rows, problem.joint), treatment=problem.treatment)


def _are_cells(rows: Design) -> bool:
    n = len(rows.y)
    levels = np.empty((n, 0)) if rows.level is None else rows.level
    # A random effect for each row is the model's own statement that the rows are batches.
    if n > _MOST_CELLS or any(len(np.unique(level)) == n for level in levels.T):
        return False
    X = np.asarray(rows.X)
    if np.any(np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0) >= _MOST_VALUES):
        return False
    combinations = {row.tobytes() for row in np.hstack([X, levels]) + 0.0}
    return case_count(rows) < _REPLICATES * len(combinations)


def _by_trial(rows: Design) -> Design:
    """Split each cell into a row of failures and a row of successes, each with its count."""
    counts = np.column_stack([rows.trials - rows.y, rows.y])
    counts *= rows.counts[:, None]
    at, outcome = np.nonzero(counts)
    return replace(rows.take(at), y=1.0 * outcome, counts=counts[at, outcome], columns={})


def _by_exposure(rows: Design, seed: int) -> Design:
    """Split each exposure into equal pieces and deal its events to them at random.

    By Poisson thinning, the counts of the pieces are independent and Poisson.
    """
    random = Stream.POISSON_THINNING.of(seed)
    events = random.multinomial(rows.y.astype(np.int64), np.full(_PIECES, 1 / _PIECES))
    pieces = rows.take(np.repeat(np.arange(len(rows.y)), _PIECES))
    return replace(pieces, y=1.0 * events.ravel(), offset=pieces.offset - np.log(_PIECES))
