"""Forward search: which term, added next, brings the projection nearest to the full fit?"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .._core.problem import Problem
from .._util.types import Array
from . import importance
from .projection import NEGLIGIBLE, Projector


class Candidates:
    """A fit's terms: those that always stay in, and those to choose among."""

    def __init__(self, problem: Problem) -> None:
        terms = importance.terms(problem.schema.features)
        stays = np.zeros(len(problem.names), bool)
        if len(problem.columns.shrunk):  # where nothing is penalised, all are alike
            stays[problem.reduced.flat] = True
        if problem.treatment:
            stays[problem.treatment.columns] = True
        factors = [set(term.factors) for term in terms]
        parts = {
            k: [j for j, other in enumerate(factors) if other < own]
            for k, own in enumerate(factors)
            if len(own) > 1
        }
        forced = {k for k, term in enumerate(terms) if stays[term.columns].any()}
        forced.update(j for k in list(forced) for j in parts.get(k, ()))
        free = [k for k in range(len(terms)) if k not in forced]
        place = {k: at for at, k in enumerate(free)}
        self.forced, self.free = ([terms[k] for k in ks] for ks in (sorted(forced), free))
        self._parts = {
            place[k]: [place[j] for j in parts[k] if j in place]
            for k in place.keys() & parts.keys()
        }
        by_width = defaultdict(list)
        for at, term in enumerate(self.free):
            by_width[len(term.columns)].append(at)
        self._alike = [
            (at, np.array([self.free[k].columns for k in at])) for at in by_width.values()
        ]

    def columns(self, chosen: list[int]) -> Array:
        terms = self.forced + [self.free[k] for k in chosen]
        return np.array(sorted(j for term in terms for j in term.columns), dtype=int)

    def forward(self, projector: Projector, size: int) -> Iterator[list[int]]:
        """The chosen terms at each size from 0, with the projector moved to them."""
        chosen: list[int] = []
        while True:
            projector.move_to(self.columns(chosen))
            yield list(chosen)
            if len(chosen) == size:
                return
            gains = self._gains(projector)
            gains[chosen] = -np.inf
            gains[
                [k for k, parts in self._parts.items() if not set(parts) <= set(chosen)]
            ] = -np.inf
            chosen.append(int(gains.argmax()))

    def _gains(self, projector: Projector) -> Array:
        """What each term explains of the rest. Under a family that is the score statistic."""
        metric, gains = projector.metric, np.empty(len(self.free))
        basis, X = metric.basis(projector.kept)[0], metric.X.T / metric.norms[:, None]
        X -= X @ basis @ basis.T
        dropped = projector.mean.copy()
        dropped[projector.kept] = 0.0
        pull = X @ (metric.y + metric.X @ dropped)
        for at, columns in self._alike:
            own, slope = X[columns], pull[columns]
            gram = own @ own.swapaxes(1, 2) + 100 * NEGLIGIBLE**2 * np.eye(columns.shape[1])
            gains[at] = np.sum(slope * np.linalg.solve(gram, slope[..., None])[..., 0], axis=1)
        return gains
