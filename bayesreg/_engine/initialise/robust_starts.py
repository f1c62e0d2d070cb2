"""Robust starts, which find the other modes that a heavy-tailed likelihood may have.

Least squares passes through a row of high leverage, and reweighting then never discounts it. So the
search starts from subsets of the rows that are likely to be clean, as high-breakdown estimators do
(Rousseeuw & Van Driessen 2006), and keeps the fits that end somewhere else.
"""

import numpy as np
from scipy import linalg

from ..._core.problem import Problem
from ..._util import streams
from ..._util.types import Array, Numeric, Values

_MOST_ROWS = 1500
_MOST_ELEMENTAL = 20  # beyond this many columns, a random subset is seldom clean


def other_residuals(problem: Problem, residual: Array) -> list[Array]:
    """Get the residuals of up to two fits that treat other rows as outliers than this one does."""
    X, training = problem.training.X, problem.training
    likelihood = problem.noise
    intercept = problem.joint.intercept
    random = streams.fixed()
    centre, spread = problem.statistics.centre(intercept), problem.statistics.spread(intercept)[:-1]
    values, fixed = likelihood.heaviest(training)
    root = np.ones(len(X)) / likelihood.scale(values, training)
    A = np.c_[
        (X - centre[:-1]) / np.where(spread > 0, spread, 1.0), np.ones((len(X), int(intercept)))
    ]
    A *= root[:, None]
    b = (training.net_response - centre[-1]) * root
    counts = training.counts
    if len(b) < 4 or not A.size or not b.any():
        return []

    # A sample keeps the rows that are furthest out, since a mode may rest on them alone.
    rows: Array | slice = slice(None)
    if len(b) > (most := max(_MOST_ROWS, 8 * A.shape[1])):
        far = np.argsort(-np.einsum("ij,ij->i", A, A))[:20]
        rows = np.union1d(random.choice(len(b), most, replace=False), far)
    search = _Search(problem, values, fixed, A[rows], b[rows], counts[rows])
    seen = [(residual * root)[rows]]
    residuals: list[Array] = []
    for coef in sorted(map(search.climb, search.starts(random)), key=search.cost):
        if len(residuals) < 2 and all(
            search.differ(search.residual(coef), other) for other in seen
        ):
            seen.append(search.residual(coef))
            residuals.append((b - A @ coef) / root)
    return residuals


class _Search:
    """Rough robust fits of b on A. Their noise has a common scale, which is 1 if `fixed`."""

    def __init__(
        self, problem: Problem, values: Values, fixed: bool, A: Array, b: Array, counts: Array
    ) -> None:
        self.noise, self.values, self.fixed = problem.noise, values, fixed
        self.A, self.b, self.counts, (n, p) = A, b, counts, A.shape
        self.half = min((n + p + 1) // 2, int(0.9 * n))
        self.ridge = np.mean(A**2) * counts.mean() * (1e-12 if n > 2 * p else 0.1 * p)
        self.least = 1e-9 * np.abs(b).mean()

    def residual(self, coef: Array) -> Array:
        return self.b - coef @ self.A.T

    def solve(self, weights: Array) -> Array:
        root = np.sqrt(weights * self.counts)
        A, b = self.A * root[:, None], self.b * root
        wide = A.shape[0] < A.shape[1]
        gram = A @ A.T if wide else A.T @ A
        gram[np.diag_indices(len(gram))] += self.ridge + 1e-14 * np.trace(gram)
        factor = linalg.cho_factor(gram, check_finite=False)
        return linalg.cho_solve(factor, b) @ A if wide else linalg.cho_solve(factor, b @ A)

    def starts(self, random: np.random.Generator) -> list[Array]:
        """Return fits to the most central half of the rows, and to the best elemental subsets."""
        A, b, (n, p) = self.A, self.b, self.A.shape
        apart = np.abs(np.c_[A, b] - np.median(np.c_[A, b], axis=0))
        typical = np.median(apart, axis=0)
        apart = (apart[:, typical > 0] / typical[typical > 0]) ** 2
        distances = [apart.sum(axis=1), apart[:, :-1].max(axis=1, initial=0)]
        starts = [self.solve(self._nearest(distance)) for distance in distances]
        for _ in range(2):
            starts = [self.solve(self._nearest(np.abs(self.residual(coef)))) for coef in starts]
        if p <= _MOST_ELEMENTAL and n > 2 * p:
            subsets = random.integers(n, size=(200, p))
            fits = np.einsum("kij,kj->ki", np.linalg.pinv(A[subsets]), b[subsets])
            residuals = self.residual(fits)
            chosen: list[int] = []
            for k in np.argsort(self._cost(residuals, self._scale(residuals)[:, None]))[:80]:
                if len(chosen) < 4 and all(self.differ(residuals[k], residuals[j]) for j in chosen):
                    chosen.append(k)
            starts += list(fits[chosen])
        return starts

    def _nearest(self, distance: Array) -> Array:
        return 1.0 * (distance <= np.partition(distance, self.half - 1)[self.half - 1])

    def _scale(self, residual: Array) -> Numeric:
        if self.fixed:
            return np.ones(residual.shape[:-1])
        middle = np.partition(np.abs(residual), self.half - 1)[..., self.half - 1]
        return np.maximum(middle / 0.8, self.least)

    def climb(self, coef: Array) -> Array:
        residual = self.residual(coef)
        for _ in range(30):
            scale, previous = self._scale(residual), residual
            coef = self.solve(self.noise.weight(residual / scale, self.values))
            residual = self.residual(coef)
            if np.abs(residual - previous).max() < 0.02 * scale:
                break
        return coef

    def _cost(self, residual: Array, scale: Array) -> Array:
        density = self.noise.standard_log_density(residual / scale, self.values)
        return (np.log(scale) - density) @ self.counts

    def cost(self, coef: Array) -> float:
        """Return minus the log likelihood, at roughly the best scale for this fit."""
        residual, factors = self.residual(coef), np.exp(np.linspace(-1, 1, 11) * (not self.fixed))
        return float(self._cost(residual, self._scale(residual) * factors[:, None]).min())

    def differ(self, one: Array, other: Array) -> bool:
        """Return whether some row is near one fit and far from the other, or the scales differ."""
        scales = self._scale(one), self._scale(other)
        ratio = (1 + (one / scales[0]) ** 2) / (1 + (other / scales[1]) ** 2)
        return bool(np.abs(np.log(ratio)).max() > np.log(10) or max(scales) > 1.5 * min(scales))
