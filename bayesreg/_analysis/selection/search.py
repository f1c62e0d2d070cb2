"""Forward search, which adds the term that brings the projection nearest to the full fit.

An interaction enters after its main effects, which may do nothing alone. So it competes together
with those that it still needs, by their gain for each term. If they win, the best of them enters.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ..._core.problem import Problem
from ..._util.threads import slices
from ..._util.types import Array
from ..summaries import importance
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
            k: [j for j, other in enumerate(factors) if other < whole_term]
            for k, whole_term in enumerate(factors)
            if len(whole_term) > 1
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
        # Each term's columns with those of its parts, in batches of one width.
        by_width: dict[int, dict[int, list[int]]] = defaultdict(dict)
        for at in range(len(self.free)):
            whole = [j for k in (at, *self._parts.get(at, ())) for j in self.free[k].columns]
            by_width[len(whole)][at] = whole
        self._alike = [(np.array(list(b)), np.array(list(b.values()))) for b in by_width.values()]

    def columns(self, chosen: list[int]) -> Array:
        terms = self.forced + [self.free[k] for k in chosen]
        return np.array(sorted(j for term in terms for j in term.columns), dtype=int)

    def forward(self, projector: Projector, size: int) -> Iterator[list[int]]:
        """Yield the chosen terms at each size from 0, with the projector moved to them."""
        chosen: list[int] = []
        while True:
            projector.move_to(self.columns(chosen))
            yield list(chosen)
            if len(chosen) == size:
                return
            chosen.append(self._next(self._gains(projector), set(chosen)))

    def _next(self, gains: Array, chosen: set[int]) -> int:
        lacking = {k: [j for j in parts if j not in chosen] for k, parts in self._parts.items()}
        gains[list(chosen)] = -np.inf
        gains[list(lacking)] /= [1 + len(parts) for parts in lacking.values()]
        best = int(gains.argmax())
        while lacking.get(best):
            best = max(lacking[best], key=gains.__getitem__)
        return best

    def _gains(self, projector: Projector) -> Array:
        """Return what each term, with its parts, explains of the rest.

        Under a family it is a score test.
        """
        metric, gains = projector.metric, np.empty(len(self.free))
        basis, X = metric.basis(projector.kept)[0], metric.X.T / metric.norms[:, None]
        X -= X @ basis @ basis.T
        dropped = projector.mean.copy()
        dropped[projector.kept] = 0.0
        pull = X @ (metric.y + metric.X @ dropped)
        for at, columns in self._alike:
            width = columns.shape[1]
            for block in slices(len(at), 2**22 // (width * max(X.shape[1], width))):
                part, slope = X[columns[block]], pull[columns[block]]
                gram = part @ part.swapaxes(1, 2) + 100 * NEGLIGIBLE**2 * np.eye(width)
                step = np.linalg.solve(gram, slope[..., None])[..., 0]
                gains[at[block]] = np.sum(slope * step, axis=1)
        return gains
