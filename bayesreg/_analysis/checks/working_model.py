"""The fit as a Gaussian mixed model of its working response, which is refitted in milliseconds."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._data.encoding.grouping import spans
from ..._util.types import Array
from .cases import Cases, orthonormal

_MOST_CROSSED = 300  # Besides the largest grouping, only this many random effects are refitted.


class WorkingModel:
    """z = Xβ + Ru + ε, where β is flat, and u and ε are independent with one unknown variance."""

    def __init__(self, fixed: Array, random: Any, response: Array) -> None:
        self.fixed, self.random, self.response = fixed, random, response

    @classmethod
    def of(cls, cases: Cases, most_fixed: int) -> Self:
        """Return the model on the residuals' scale. Too many columns are left as fitted."""
        random, part = random_effects(cases)
        fixed = cases.basis
        if len(fixed.T) > most_fixed:
            fixed = cases.weighted(np.ones((len(part), 1)))
        response = cases.residual + cases.weighted(part[:, None])[:, 0]
        return cls(fixed, cases.weighted(random).tocsr(), response)

    def take(self, which: Array) -> Self:
        return type(self)(orthonormal(self.fixed[which]), self.random[which], self.response[which])

    def transformed(self, matrix: Any) -> Self:
        return type(self)(matrix @ self.fixed, matrix @ self.random, matrix @ self.response)

    def weighted(self, roots: Array) -> Self:
        """Return the model in which each case has the precision `roots`²."""
        column = roots[:, None]
        return type(self)(self.fixed * column, self.random * column, self.response * roots)

    def log_likelihood(self, sds: Array) -> float:
        """Return the restricted log likelihood, if each u has this multiple of the sd of ε."""
        factor, _, reduced = self._eliminated(sds)
        sign, log_determinant = np.linalg.slogdet(reduced[:-1, :-1])
        if sign <= 0:
            return -np.inf
        log_determinant += np.log(np.abs(factor.U.diagonal())).sum()
        squares = reduced[-1, -1] - reduced[-1, :-1] @ _coefficients(reduced)
        spare = len(self.response) - len(self.fixed.T)
        return -(log_determinant + spare * np.log(max(squares, 1e-300))) / 2

    def fitted(self) -> Array:
        """Return the best linear prediction of Xβ + Ru."""
        _, solved, reduced = self._eliminated(np.ones(self.random.shape[1]))
        coef = _coefficients(reduced)
        return self.fixed @ coef + self.random @ (solved @ np.append(-coef, 1.0))

    @cached_property
    def _products(self) -> tuple[Any, Array, Array, Array]:
        """RᵀR + I with the column of each of its entries, and the cross-products with [X, z]."""
        from scipy.sparse import eye_array

        dense = np.column_stack([self.fixed, self.response])
        gram = (self.random.T @ self.random + eye_array(self.random.shape[1])).tocsc()
        gram.sum_duplicates()
        column = np.repeat(np.arange(gram.shape[1]), np.diff(gram.indptr))
        return gram, column, self.random.T @ dense, dense.T @ dense

    def _eliminated(self, sds: Array) -> tuple[Any, Array, Array]:
        """Integrate out u. Return its precision's factor, the solves, and what [X, z] keeps."""
        from scipy.sparse.linalg import splu

        gram, column, crossed, dense = self._products
        precision, diagonal = gram.copy(), gram.indices == column
        precision.data = (gram.data - diagonal) * sds[column] * sds[gram.indices] + diagonal
        factor = splu(precision, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        crossed = crossed * sds[:, None]
        solved = factor.solve(crossed)
        return factor, solved, dense - crossed.T @ solved


def _coefficients(reduced: Array) -> Array:
    return np.linalg.lstsq(reduced[:-1, :-1], reduced[:-1, -1], rcond=1e-13)[0]


def by_level(level: Array, values: Array | None = None) -> Any:
    """Return a sparse column for each level, which has `values` or ones in its cases."""
    from scipy.sparse import csr_array

    values = (np.ones(len(level)) if values is None else values) * (level >= 0)
    codes = np.unique(level, return_inverse=True)[1]
    return csr_array((values, codes, np.arange(len(level) + 1)))


def random_effects(cases: Cases) -> tuple[Any, Array]:
    """Return columns for the fit's random effects at unit variance, and their part of η."""
    from scipy.sparse import csr_array, hstack

    problem, rows, count = cases.problem, cases.rows, len(cases.positions)
    blocks, part, room = [csr_array((count, 1))], np.zeros(count), _MOST_CROSSED
    terms, columns = problem.groups.terms if cases.in_sample else (), spans(problem.schema.groups)
    sizes = [term.levels * len(term.effects) for term in terms]
    for rank, k in enumerate(np.argsort(sizes)[::-1]):
        if rank and (sizes[k] > room):
            continue
        room -= sizes[k] if rank else 0
        level, varying = rows.level[:, k], rows.varying[:, columns[k]]
        blocks += [by_level(level, x) for x in (varying @ terms[k].root(cases.fit.medians)).T]
        for site, x in zip(terms[k].sites, varying.T, strict=True):
            part += x * cases.fit.run.effects[site].mean(axis=(0, 1))[level]
    return hstack(blocks, "csr"), part
