"""Choosing rows with unequal probabilities, so that a weighted sum has a known, small error."""

import numpy as np

from ..._util.types import Array

ALL_UP_TO = 1000
"""A subgroup of up to this many rows is not subsampled."""

ERROR = 0.07
"""The error's sd as a share of the posterior sd. It widens an interval by a quarter of 1%."""

_FEWEST = 250  # At least this many rows are drawn by their weight, and as many by their size.


def weights(own: Array, sizes: Array, subgroup: Array, order_by: Array) -> Array:
    """Return wᵢ/πᵢ for the rows that are drawn, and 0 for the others.

    `sizes` are the rows' terms of the sum, in posterior sds. Systematic sampling along `order_by`
    spreads the sample evenly, and needs no random numbers.
    """
    result = np.zeros(len(own))
    order = np.lexsort([order_by, subgroup])
    order = order[own[order] > 0]
    for at in np.split(order, np.flatnonzero(np.diff(subgroup[order])) + 1):
        chance = _probabilities(own[at], sizes[at]) if len(at) > ALL_UP_TO else np.ones(len(at))
        crossed = np.diff(np.floor(np.cumsum(chance * (chance < 1)) + 0.5), prepend=0) > 0
        drawn = crossed | (chance == 1)
        result[at[drawn]] = own[at[drawn]] / chance[drawn]
    return result


def _probabilities(weights: Array, sizes: Array) -> Array:
    """Return probabilities πᵢ = min(1, qᵢ/t) in proportion to the sizes qᵢ, with a floor.

    The variance of the sum is then Σ qᵢ²(1/πᵢ − 1), which is Σ (t·qᵢ − qᵢ²) over the qᵢ below t.
    The threshold t is the largest that keeps it within ERROR².
    """
    sizes, chance = np.where(np.isfinite(sizes), sizes, np.inf), _FEWEST * weights / weights.sum()
    q = np.sort(sizes[(sizes > 0) & (sizes < 1e100)])
    if len(q):
        thresholds = (ERROR**2 + np.cumsum(q**2)) / np.cumsum(q)
        last = np.flatnonzero(thresholds >= q)[-1] if np.any(thresholds >= q) else 0
        chance = np.maximum(chance, sizes / min(thresholds[last], q[: last + 1].sum() / _FEWEST))
    return np.where(sizes < 1e100, np.minimum(chance, 1.0), 1.0)
