"""Random effects integrated out by conjugate gradients, where too many are crossed to factorise.

Each iteration reads only the sparse table of cross counts. There is no log determinant, so this
serves fixed sds: the MAP, projections and the sensitivity to the prior.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.problem import Problem
from ..._data.statistics.weighted import weighted_blocks
from ..._linalg.qr import triangle
from ..._util.errors import InputError
from ..._util.types import Array, Values
from .marginal import Marginal


class IterativeMarginal(Marginal):
    def __init__(self, problem: Problem, values: Values) -> None:
        from scipy import sparse

        rows, origin, terms = problem.training, problem.statistics.origin, problem.groups.terms
        sds = [values[term.sds[0]] / problem.likelihood.sigma(values) for term in terms]
        self._sizes = [term.levels for term in terms]
        self._sds = np.repeat(sds, self._sizes)
        Z = problem.by_level.weighted_columns() @ sparse.diags_array(self._sds)
        A = np.vstack([block for _, block in weighted_blocks(rows, origin)])
        absorbed, self._solutions = eliminated(A, Z)
        self._gains = (Z**2).sum(axis=0)
        factor = triangle(np.asfortranarray(absorbed))
        self.problem = problem.with_statistics(replace(problem.statistics, factor=factor))

    def effects(
        self, intercept: float, coef: Array, random: np.random.Generator | None = None
    ) -> Values:
        assert random is None
        origin = self.problem.statistics.origin
        parameters = np.append(intercept - origin[-1] + origin[:-1] @ coef, coef)
        every = self._sds * (self._solutions @ np.append(-parameters, 1.0))
        parts = np.split(every, np.cumsum(self._sizes[:-1]))
        return dict(zip(self.problem.groups.sites, parts, strict=True))

    @property
    def used(self) -> float:
        return float(np.sum(self._gains / (1 + self._gains)))


def marginal_of(problem: Problem, values: Values) -> Marginal:
    """Integrate the random effects out, in the way that their number allows."""
    is_large = problem.groups and problem.by_level.is_too_large
    return (IterativeMarginal if is_large else Marginal)(problem, values)


def eliminated(A: Array, Z: Any) -> tuple[Array, Array]:
    """Return S and B, where ‖Ac − Zu‖² + ‖u‖² is least at u = Bc, and is then ‖Sc‖²."""
    from scipy.sparse import diags_array, eye_array, linalg

    system = (Z.T @ Z + eye_array(Z.shape[1])).tocsr()
    jacobi, B = diags_array(1 / system.diagonal()), np.zeros((Z.shape[1], A.shape[1]))
    for _ in range(2):  # The second pass removes the error of the first.
        for j, pull in enumerate((Z.T @ (A - Z @ B) - B).T):
            step, unfinished = linalg.cg(system, pull, rtol=1e-8, maxiter=20_000, M=jacobi)
            if unfinished:
                raise InputError(
                    "The equations of the crossed groupings could not be solved, because the noise "
                    "is tiny beside their effects. Give a larger sigma, or drop a grouping."
                )
            B[:, j] += step
    return np.vstack([A - Z @ B, B]), B
