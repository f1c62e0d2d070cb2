"""Where else a robust likelihood may have a mode.

Least squares passes through a row of high leverage, and reweighting then never lets it go. So the
search also starts from subsets of the rows that are likely to be clean, as high-breakdown
estimators do (Rousseeuw & Van Driessen 2006), and keeps the climbs that end somewhere else.
"""

import numpy as np
from scipy import linalg

from ..._core.problem import Problem
from ..._data.reduced import net_response
from ..._util.types import Array

_NU = 2.0  # of the Student-t in the search: heavy enough to let go of a cluster
_MOST_ROWS = 1500
_MOST_ELEMENTAL = 20  # beyond this many columns, a random subset is seldom clean


def other_residuals(problem: Problem) -> list[Array]:
    """The residuals of up to two fits in other basins than the one that holds least squares."""
    design, random = problem.needing_rows("This noise model"), np.random.default_rng(0)
    X, y, n = design.X, net_response(design), len(design.y)
    root = np.ones(n) if design.weights is None else np.sqrt(design.weights)
    centre = problem.statistics.centre(problem.joint.intercept)
    spread = problem.statistics.spread(problem.joint.intercept)
    unit = np.where(spread > 0, spread, 1.0)

    def scaled(rows: Array | slice) -> tuple[Array, Array]:
        A = (X[rows] - centre[:-1]) / unit[:-1]
        A = np.c_[A, np.ones((len(A), int(problem.joint.intercept)))]
        return A * root[rows, None], (y[rows] - centre[-1]) * root[rows]

    # A sample keeps the rows that are furthest out: least squares' basin may rest on them alone.
    most = max(_MOST_ROWS, 8 * X.shape[1])
    rows: Array | slice = slice(None)
    if n > most:
        far = np.einsum("ij,ij->i", *[(X - centre[:-1]) / unit[:-1]] * 2) * root**2
        rows = np.union1d(random.choice(n, most, replace=False), np.argsort(-far)[:20])
    A, b = scaled(rows)
    if len(b) < 4 or not A.size or not b.any():
        return []
    search = _Search(A, b, np.ones(len(b)) if design.counts is None else design.counts[rows])
    found = [search.climb(search.solve(np.ones(len(b))))]
    for coef in sorted(map(search.climb, search.starts(random)), key=search.cost):
        if len(found) < 3 and all(search.divided(coef, other) for other in found):
            found.append(coef)
    if len(found) == 1:
        return []
    A, b = scaled(slice(None))
    return [(b - A @ coef) / root for coef in found[1:]]


class _Search:
    def __init__(self, A: Array, b: Array, counts: Array) -> None:
        self.A, self.b, self.counts = A, b, counts
        n, p = A.shape
        self.half = min((n + p + 1) // 2, int(0.9 * n))
        self.ridge = np.mean(A**2) * counts.mean() * (1e-9 if n > 2 * p else 0.1 * p)
        self.least = 1e-9 * np.abs(b).mean()

    def solve(self, weights: Array) -> Array:
        root = np.sqrt(weights * self.counts)
        A, b = self.A * root[:, None], self.b * root
        wide = A.shape[0] < A.shape[1]
        gram = A @ A.T if wide else A.T @ A
        gram[np.diag_indices(len(gram))] += self.ridge + 1e-14 * np.trace(gram)
        factor = linalg.cho_factor(gram, check_finite=False)
        return linalg.cho_solve(factor, b) @ A if wide else linalg.cho_solve(factor, b @ A)

    def starts(self, random: np.random.Generator) -> list[Array]:
        """Fits to the rows nearest the middle, and to the best of many smallest subsets."""
        A, b, (n, p) = self.A, self.b, self.A.shape
        apart = np.abs(np.c_[A, b] - np.median(np.c_[A, b], axis=0))
        typical = np.median(apart, axis=0)
        apart = (apart[:, typical > 0] / typical[typical > 0]) ** 2
        distances = [apart.sum(axis=1), apart[:, :-1].max(axis=1, initial=0)]
        starts = [self.solve(self._nearest(distance)) for distance in distances]
        if p <= _MOST_ELEMENTAL and n > 2 * p:
            subsets = random.integers(n, size=(200, p))
            fits = np.einsum("kij,kj->ki", np.linalg.pinv(A[subsets]), b[subsets])
            medians = np.partition(np.abs(b - fits @ A.T), self.half - 1)[:, self.half - 1]
            starts += list(fits[np.argsort(medians)[:3]])
        for _ in range(2):
            starts = [self.solve(self._nearest(np.abs(b - A @ coef))) for coef in starts]
        return starts

    def _nearest(self, distance: Array) -> Array:
        return 1.0 * (distance <= np.partition(distance, self.half - 1)[self.half - 1])

    def _scale(self, coef: Array) -> tuple[Array, float]:
        size = np.abs(self.b - self.A @ coef)
        return size, max(np.partition(size, self.half - 1)[self.half - 1] / 0.8, self.least)

    def climb(self, coef: Array) -> Array:
        for _ in range(30):
            size, scale = self._scale(coef)
            previous, coef = coef, self.solve((_NU + 1) / (_NU + (size / scale) ** 2))
            if np.abs(self.A @ (coef - previous)).max() < 0.02 * scale:
                break
        return coef

    def cost(self, coef: Array) -> float:
        """Minus the log likelihood, at about the best scale for this fit."""
        size, scale = self._scale(coef)
        scales = scale * np.exp(np.linspace(-1.5, 1, 26))[:, None]
        losses = (_NU + 1) / 2 * np.log1p((size / scales) ** 2 / _NU) + np.log(scales)
        return float(np.min(losses @ self.counts))

    def divided(self, one: Array, other: Array) -> bool:
        """Whether some row is on one line and far off the other, with a ridge between them."""
        (first, scale), (second, other_scale) = self._scale(one), self._scale(other)
        ratio = (1 + (first / scale) ** 2) / (1 + (second / other_scale) ** 2)
        if np.abs(np.log(ratio)).max() < np.log(10):
            return False
        # Letting go of one far row happens within a tiny part of the way.
        near = np.geomspace(1e-6, 0.5, 20)
        costs = np.array(
            [self.cost(one + share * (other - one)) for share in (0, *near, *(1 - near[::-1]), 1)]
        )
        rise = np.minimum(
            costs - np.minimum.accumulate(costs), costs - np.minimum.accumulate(costs[::-1])[::-1]
        )
        return bool(rise.max() > 0.5)
