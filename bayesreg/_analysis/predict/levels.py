"""Predictions of an ordered response: the probability of each of its levels."""

from collections.abc import Iterable

import numpy as np

from ..._core.problem import Problem
from ..._data.rows import Rows
from ..._util.threads import parallel_map
from ..._util.types import Array
from .predictor import Predictor
from .quantiles import quantiles

COLUMNS = "mean", "sd", "lower", "upper"


def levels_on(problem: Problem, scale: str) -> int:
    """Return the number of levels by which results on this scale are given, which may be 0."""
    return 0 if scale == "link" else len(problem.schema.levels)


def probabilities(predictor: Predictor, rows: Rows, count: int) -> Array:
    """Return the probabilities of the `count` levels, by row, level and draw."""
    eta, model = predictor.linear_predictor(rows), predictor.cumulative
    return np.stack([model.probability(k, eta, predictor.values) for k in range(count)], axis=1)


def summarize(predictor: Predictor, rows: Rows, count: int, tails: tuple[float, float]) -> Array:
    """Return the `COLUMNS` of the probabilities, by row, level and column."""

    def of(block: slice) -> Array:
        draws = probabilities(predictor, rows.take(block), count).reshape(-1, predictor.count)
        moments = draws.mean(axis=1), draws.std(axis=1, ddof=int(predictor.count > 1))
        return np.column_stack([*moments, quantiles(draws, tails)]).reshape(-1, count, len(COLUMNS))

    return np.concatenate(parallel_map(of, predictor.blocks(len(rows.X), 2**16), most=8))


def as_levels(values: Array, levels: Iterable[str | int]) -> Array:
    """Write simulated positions as their levels. A response without levels is left as it is."""
    if not (levels := list(levels)):
        return values
    is_text = any(isinstance(level, str) for level in levels)
    table = np.array([*levels, np.nan], dtype=object if is_text else float)
    return table[np.nan_to_num(values, nan=-1).astype(int)]
