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
from .problem import Problem

_MOST_CELLS = 1000
_MOST_VALUES = 10  # of one column
_REPLICATES = 5  # rows for each combination of the columns, from which they are batches
_PIECES = 20  # of an exposure


def divided(problem: Problem, seed: int) -> Problem:
    """The same likelihood with each cell as several cases; the problem itself if it has none."""
    rows, family = problem.rows, problem.family
    if rows is None or family is None or not family.divisible:
        return problem
    sized = "trials" in rows.columns if family.bounded else rows.schema.has_offset
    if not (sized and _are_cells(rows)):
        return problem
    rows = _by_trial(rows) if family.bounded else _by_exposure(rows, seed)
    whole = Problem.of(
        replace(problem.data, _statistics=SufficientStatistics.of(rows)),
        rows,
        problem.joint,
        problem.noise_centre,
        problem.choices,
        problem.model,
    )
    return replace(whole, treatment=problem.treatment)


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
    """A row for each cell's failures and one for its successes, with their numbers as counts."""
    counts = np.column_stack([rows.trials - rows.y, rows.y])
    counts *= rows.counts[:, None]
    at, outcome = np.nonzero(counts)
    return replace(rows.take(at), y=1.0 * outcome, counts=counts[at, outcome], columns={})


def _by_exposure(rows: Design, seed: int) -> Design:
    """Equal pieces of each exposure. Events dealt to them at random are independent and Poisson."""
    random = np.random.default_rng([seed, 1])
    events = random.multinomial(rows.y.astype(np.int64), np.full(_PIECES, 1 / _PIECES))
    pieces = rows.take(np.repeat(np.arange(len(rows.y)), _PIECES))
    return replace(pieces, y=1.0 * events.ravel(), offset=pieces.offset - np.log(_PIECES))
