"""The x at which a monotone curve, or a limit of its band, reaches a given height."""

from collections.abc import Callable

import numpy as np

from ..._core.problem import Problem
from ..._util.errors import InputError
from ..._util.types import Array, Numeric
from .quantiles import quantiles

Draws = Callable[[Array], tuple[Array, Numeric]]  # η and a reading's noise, by x and draw

_POINTS, _BEYOND, _FINER = 120, 20, 16


class MonotoneCurve:
    """The median and the prediction band of a reading, along the training range of a column.

    The band continues for up to half that range on either side, as long as the curve keeps its
    direction, so that a reading near the last standard still gets both of its limits.
    """

    def __init__(
        self, problem: Problem, column: str, draws: Draws, tails: tuple[float, float]
    ) -> None:
        if column not in problem.ranges:
            raise InputError(
                f"This fit has not kept the range of {column!r}, which a curve needs. Fit it again."
            )
        low, high = problem.ranges[column][:2]
        logged = low > 0 and (column in problem.schema.features.logged or high > 50 * low)
        self._draws, self._tails = draws, tails

        def along(first: float, last: float, count: int) -> Array:
            shares = np.linspace(first, last, count)
            return low * (high / low) ** shares if logged else low + (high - low) * shares

        x = np.clip(along(0, 1, _POINTS), low, high)
        eta = draws(x)[0]
        self._sign = 1.0 if np.mean(eta[-1] - eta[0]) >= 0 else -1.0
        _check_monotone(column, x, self._sign * eta)
        below = self._continued(np.r_[low, along(0, -0.5, _BEYOND)[1:]], -self._sign)
        above = self._continued(np.r_[high, along(1, 1.5, _BEYOND)[1:]], self._sign)
        self._x = np.r_[below[::-1], x, above]
        self._band = band = self._band_at(self._x)
        # Beyond the data the band widens, and an edge that turns back there is not a new crossing.
        first, last = len(below), len(below) + len(x) - 1
        band[:, first::-1] = np.minimum.accumulate(band[:, first::-1], axis=1)
        band[:, last:] = np.maximum.accumulate(band[:, last:], axis=1)

    def inverse(self, target: float) -> Array:
        """Return the median and the limits. A limit that the band never reaches is infinite."""
        median, lower, upper = (self._crossing(k, self._sign * target) for k in range(3))
        if not np.isfinite(median):  # The interval is open towards where the curve would reach it.
            lower, upper = min(lower, self._x[-1]), max(upper, self._x[0])
        return np.array([median if np.isfinite(median) else np.nan, lower, upper])

    def _band_at(self, x: Array) -> Array:
        """Return the median, the top and the bottom of the band, turned so that they rise."""
        eta, noise = self._draws(x)
        return quantiles(self._sign * (eta + noise), (0.5, self._tails[1], self._tails[0])).T

    def _crossing(self, k: int, target: float) -> float:
        """Return where an edge of the band first reaches the target, or the bottom last does."""
        x, height = self._x, self._band[k]
        for finer in (True, False):
            reached = height >= target
            if k == 2:
                j = len(x) - int(np.argmin(reached[::-1])) if not reached.all() else 0
            else:
                j = int(np.argmax(reached)) if reached.any() else len(x)
            if j in (0, len(x)):
                return (-np.inf, np.inf)[bool(j)] if finer else float(x[min(j, len(x) - 1)])
            x, height = x[j - 1 : j + 1], height[j - 1 : j + 1]
            if finer:
                height = self._band_at(x := np.linspace(x[0], x[1], _FINER))[k]
        return float(np.interp(target, height, x))

    def _continued(self, x: Array, direction: float) -> Array:
        """Return those values beyond the first at which the curve still moves in this direction."""
        try:
            steps = direction * np.diff(self._draws(x)[0].mean(axis=1))
        except InputError:  # A term is not defined there.
            return x[:0]
        return x[1:][np.logical_and.accumulate(steps > 0)]


def _check_monotone(column: str, x: Array, rising: Array) -> None:
    """Refuse a curve that clearly falls anywhere. The wiggles of a flat stretch may pass."""
    mean = rising.mean(axis=1)
    peaks = np.flatnonzero(mean == np.maximum.accumulate(mean))
    peak = peaks[np.searchsorted(peaks, np.arange(len(x)), "right") - 1]
    falls = np.mean(rising[peak] > rising, axis=1) > 0.995
    if falls.any():
        deepest = int(np.argmax(falls * (mean[peak] - mean)))
        turn = x[peak[deepest]] if peak[deepest] else x[deepest]
        raise InputError(
            f"The curve is not monotone: it turns near {column} = {turn:.3g}, so a reading could "
            "come from either side. Fit the rows on one side of that."
        )
