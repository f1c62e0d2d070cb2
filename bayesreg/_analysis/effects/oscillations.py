"""A grid for a number whose terms oscillate, which a few even steps would alias."""

from contextlib import suppress

import numpy as np
import pandas as pd

from ..._data.encoding.factor import Factor
from ..._data.schema import Schema
from ..._util import streams
from ..._util.errors import InputError

_PER_TURN = 3  # A curve needs this many values from one turning point to the next.
_PROBES = 4000


def fine_enough_grid(
    schema: Schema, name: str, grid: list[float], most: int
) -> tuple[list[float], float | None]:
    """Return a grid that can follow the terms, and their period if it covers just one.

    Unless all the terms share a period, it covers as much of the end of the range as `most` values
    can follow.
    """
    low, high = grid[0], grid[-1]
    factors = [f for f in schema.factors if name in f.inputs and not f.indicator]
    periods = {f.period if f.smoothed == name else None for f in factors}
    if len(periods) == 1 and (period := periods.pop()) and high - low > 2 * period:
        low = period * np.ceil(low / period)
        return np.linspace(low, low + period, len(grid)).tolist(), period
    curves = [f for f in factors if f.computed and f.inputs == (name,) and not f.categorical]
    with suppress(InputError):  # A term may be undefined between the values of the rows.
        while (needed := _PER_TURN * _turns(curves, name, low, high)) > most:
            low = high - 0.9 * (high - low) * most / needed
        if needed >= _PER_TURN * len(grid):
            return np.linspace(low, high, needed).tolist(), None
    return grid, None


def _turns(curves: list[Factor], name: str, low: float, high: float) -> int:
    """Return the largest number of turning points that any of their columns has in this range."""
    if not curves:
        return 0
    # Random values cannot fall into step with a cycle.
    frame = pd.DataFrame({name: np.sort(streams.fixed().uniform(low, high, _PROBES))})
    values = np.hstack([curve.numbers(frame) for curve in curves])
    steps = np.diff(values, axis=0)
    signs = np.sign(steps) * (np.abs(steps) > 1e-12 * np.abs(values).max(axis=0))
    return int(np.sum(signs[1:] * signs[:-1] < 0, axis=0).max())
