"""Whether the rows of a fit are still those that its statistics came from."""

from dataclasses import replace

import numpy as np

from ..._util import streams
from ..._util.errors import InputError
from ..design import Design
from .compressed import SufficientStatistics


def are_unchanged(rows: Design, statistics: SufficientStatistics) -> bool:
    """Compare the sums of squares and products of 1, y and one random mixture of the columns.

    That takes one pass over X, and notices any edit that is larger than its rounding errors.
    """
    sds, origin = statistics.spread(True), statistics.origin
    sizes = np.where(sds > 0, sds, np.maximum(np.abs(origin), 1.0))
    mix = streams.fixed().uniform(1, 2, len(sds) - 1) / sizes[:-1]
    with np.errstate(all="ignore"):
        try:
            now = SufficientStatistics.of(replace(rows, X=(rows.X @ mix)[:, None]))
        except InputError:  # A value is no longer finite.
            return False
    factor = statistics.factor
    then = np.column_stack([factor[:, 0], factor[:, 1:-1] @ mix, factor[:, -1]])
    then[0, 1:] += then[0, 0] * (np.array([origin[:-1] @ mix, origin[-1]]) - now.origin)
    expected, found = then.T @ then, now.factor.T @ now.factor
    norms = np.sqrt(np.maximum(np.diag(expected), [0.0, expected[0, 0], 0.0]))
    rounding = 1e-11 + 1e-14 * np.abs(origin[:-1]) @ mix
    return bool(np.all(np.abs(found - expected) <= rounding * np.outer(norms, norms)))
