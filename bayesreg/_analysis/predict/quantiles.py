"""Quantiles along the rows of a matrix of draws, as `np.quantile` gives them but far faster.

These functions reorder each row in place, unless they say otherwise.
"""

from collections.abc import Sequence

import numpy as np

from ..._util.types import Array


def quantiles(draws: Array, levels: Sequence[float]) -> Array:
    return _at_ranks(draws, np.array(levels) * (draws.shape[1] - 1))


def tail_quantiles(draws: Array, tails: tuple[float, float]) -> Array:
    """Return two tail quantiles of rows that are centred near zero, by selection and not a sort.

    NumPy selects among integers three times as fast as among floats. Read as unsigned integers, the
    most negative floats are the largest. Read as signed ones, the most positive are.
    """
    result = np.empty((len(draws), 2))
    for side, (kind, level) in enumerate([("u", 1 - tails[0]), ("i", tails[1])]):
        keys, at = draws.view(f"{kind}{draws.itemsize}"), level * (draws.shape[1] - 1)
        keys.partition(k := int(at), axis=1)
        inner = draws[:, k].astype(float)
        if k + 1 == draws.shape[1] or np.any(np.signbit(inner) == side):
            return quantiles(draws, tails)
        outer = keys[:, k + 1 :].min(axis=1).view(draws.dtype)
        result[:, side] = inner + (at - k) * (outer - inner)
    return result


def tails_of_sum(draws: Array, errors: Array, tails: tuple[float, float]) -> Array:
    """Return the tail quantiles of `draws + errors`, and leave both unchanged.

    `errors` may be a single row. The quantile of the sums lies within the draws' range of that of
    the errors. If that range is narrow, as after a fit to many rows, only a few sums need sorting.
    """
    if len(errors) == 1:
        ranked, reach = np.sort(errors[0]), np.ptp(draws)
        at = np.array(tails) * (len(ranked) - 1)
        low, high = ranked[at.astype(int)] - reach, ranked[np.ceil(at).astype(int)] + reach
        near = [
            np.flatnonzero((a <= errors) & (errors <= b)) for a, b in zip(low, high, strict=True)
        ]
        if 4 * sum(map(len, near)) < len(ranked) and np.isfinite(reach):
            sums = [draws.take(which, axis=1) + errors[0, which] for which in near]
            return np.hstack(list(map(_at_ranks, sums, (at - ranked.searchsorted(low))[:, None])))
    return tail_quantiles(draws + errors, tails)


def _at_ranks(draws: Array, at: Array) -> Array:
    draws.sort(axis=1)
    below, above = draws[:, np.floor(at).astype(int)], draws[:, np.ceil(at).astype(int)]
    with np.errstate(invalid="ignore"):  # between infinite draws
        return np.where(np.isinf(below), below, below + at % 1 * (above - below))
