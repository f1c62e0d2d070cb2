"""The linear predictor at a training row with its group's effect integrated out.

The effect of a small group depends too strongly on each of its rows for its draws to be reweighted.
All other parameters stay as they were drawn.
"""

import numpy as np

from ..._core.problem import Problem
from ..._data.encoding.grouping import spans
from ..._data.rows import Rows
from ..._linalg import batched
from ..._util.types import Array
from ..predict.predictor import Predictor

_LARGE = 1000  # In a group with more rows than this, no single row is influential.


def possible(problem: Problem) -> bool:
    """Return whether this works.

    With `row_cov`, the groups must be small and contain whole blocks.
    """
    levels = problem.by_level
    if levels.rows.row_cov is None:
        return True
    return levels.first is not None and max(levels.groups[levels.first].counts) <= _LARGE


def moments(problem: Problem, predictor: Predictor, which: Array) -> Array:
    """Return the moments of a `Conditional`, with each row's smallest group integrated out."""
    design, rows = problem.training, problem.training.marginal()
    levels, result = rows.level, np.zeros((2, len(which), predictor.count))
    result[0] = predictor.errors(rows.take(which))
    sizes = np.array([np.bincount(level)[level[which]] for level in levels.T])
    smallest = problem.by_level.first if design.row_cov else sizes.argmin(axis=0)
    for k, span in enumerate(spans(problem.schema.groups)):
        order = np.argsort(levels[:, k], kind="stable")
        ends = np.append(0, np.cumsum(np.bincount(levels[:, k])))
        chosen = np.flatnonzero((smallest == k) & (sizes[k] <= _LARGE))
        for j in np.unique(levels[which[chosen], k]):
            members = order[ends[j] : ends[j + 1]]
            group = rows.take(members)
            Z, noise = group.varying[:, span], predictor.scale(group) ** 2
            rest = predictor.errors(group)
            rest += Z @ predictor.effects_of(k, j[None])[:, 0]
            Z = np.einsum("ie,efs->fis", Z, predictor.roots[k])  # the columns of z
            if covariance := design.row_cov:
                along = Rows(members, weights=1 / covariance.variances[members])
                axes = covariance.axes[members][:, members].toarray()
                of_group = _correlated(Z, rest, noise, axes, predictor.scale(along) ** -2)
            else:
                copies = design.counts[members, None]
                of_group = _independent(Z, rest, copies / noise)
            at = chosen[levels[which[chosen], k] == j]
            result[:, at] = of_group[:, np.searchsorted(members, which[at])]
    return result


def _root(Z: Array, weighted: Array) -> Array:
    """Return the Cholesky factor of the precision of z. Both arguments are (effect, row, draw)."""
    return batched.cholesky(np.eye(len(Z))[..., None] + np.einsum("eis,fis->efs", Z, weighted), np)


def _independent(Z: Array, rest: Array, precision: Array) -> Array:
    Z = batched.forward(_root(Z, Z * precision), Z, np)
    mean = np.sum(Z * np.sum(Z * precision * rest, axis=1, keepdims=True), axis=0)
    return np.array([rest - mean, np.sum(Z**2, axis=0)])


def _correlated(Z: Array, rest: Array, noise: Array, axes: Array, precision: Array) -> Array:
    """Get moments that give independent rows with this `noise` the same left-out distribution."""
    weighted = axes.T @ (precision * (axes @ Z))
    weighted = batched.forward(_root(Z, weighted), weighted, np)
    pull = axes.T @ (precision * (axes @ rest))
    pull -= np.sum(weighted * np.sum(weighted * rest, axis=1, keepdims=True), axis=0)
    diagonal = (axes**2).T @ precision - np.sum(weighted**2, axis=0)
    return np.array([noise * pull, noise * (1 - noise * diagonal)])
