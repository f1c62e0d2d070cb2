"""The line at a training row with its group's effect integrated out, and all else as drawn.

A small group's effect leans on each of its rows, too heavily for its draws to be reweighted.
"""

import numpy as np

from .._core import small
from .._core.problem import Problem
from .._data.terms.grouping import spans
from .._util.types import Array
from .predictive import Cases, Predictor

_LARGE = 1000  # rows, of a group that leans on none


def moments(problem: Problem, predictor: Predictor, which: Array) -> Array:
    """As for a `Conditional`. Of a row's groups, it is the smallest whose effect goes."""
    design, cases = problem.needing_rows("LOO"), Cases.training(problem, "LOO")
    levels, groupings = cases.rows.level, problem.schema.groups
    counts = np.ones(len(levels)) if design.counts is None else design.counts
    result = np.zeros((2, len(which), predictor.count))
    result[0] = design.y[which, None] - predictor.line(cases.take(which))
    sizes = np.array([np.bincount(level)[level[which]] for level in levels.T])
    for k, span in enumerate(spans(groupings)):
        order, root = np.argsort(levels[:, k], kind="stable"), predictor.roots[k]
        ends = np.append(0, np.cumsum(np.bincount(levels[:, k])))
        chosen = np.flatnonzero((sizes.argmin(axis=0) == k) & (sizes[k] <= _LARGE))
        for j in np.unique(levels[which[chosen], k]):
            members = order[ends[j] : ends[j + 1]]
            own = cases.take(members)
            Z, root_weight = (
                own.rows.varying[:, span],
                counts[members, None] ** 0.5 / predictor.scale(own),
            )
            rest = design.y[members, None] - predictor.line(own)
            rest += Z @ predictor.effects_of(k, j[None])[:, 0]
            along = np.einsum("ie,efs->fis", Z, root)  # the columns of z
            L = small.root_of_one_plus(along * root_weight, np)
            along = small.forward(L, along, np)
            mean = np.sum(along * np.sum(along * root_weight**2 * rest, 1, keepdims=True), axis=0)
            at = chosen[levels[which[chosen], k] == j]
            inner = np.searchsorted(members, which[at])
            result[:, at] = (rest - mean)[inner], np.sum(along**2, axis=0)[inner]
    return result
