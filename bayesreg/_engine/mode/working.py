"""The working problem of IRLS: the Gaussian regression that approximates a likelihood near a point.

The gaps between the thresholds of an ordered response are its last coefficients, so that one
least-squares fit moves them together with θ.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.problem import Problem
from ..._data.encoding.encoding import Encoding
from ..._data.statistics.compressed import SufficientStatistics
from ..._linalg.sparse import SparseMatrix, is_sparse
from ..._util.types import Array, Values


def working_problem(
    problem: Problem, eta: Array, values: Values, shares: Array | float = 1.0
) -> Problem:
    """`eta` lacks the offset, and `shares` multiplies each row's part in the likelihood."""
    rows = problem.training
    weights, response = problem.likelihood.working(eta, values, rows)
    if not problem.likelihood.rough_gaps:
        return problem.reweighted(weights * shares, response)

    counted = replace(rows, counts=rows.counts * shares)
    gaps = problem.cumulative.gap_columns(eta + rows.offset, values, counted)
    names = (*problem.names, *(f"(gap {k + 1})" for k in range(len(gaps.sd))))
    schema = replace(problem.schema, features=Encoding(names))
    X, weights = _side_by_side(rows.X, gaps.X), weights * shares
    rows = replace(rows, schema=schema, X=X, y=response, weights=weights, offset=0.0)
    data = replace(problem.data, _schema=schema, _statistics=SufficientStatistics.of(rows))
    prior = replace(problem.prior, columns=problem.columns.with_normals(gaps.mean, gaps.sd))
    return problem.on(data, rows, replace(problem.joint, prior=prior))


def split(coef: Array, gaps: Values) -> tuple[Array, Values]:
    """Take a working problem's coefficients, along the last axis, to θ and the new gaps."""
    for site, old in gaps.items():
        coef, change = np.split(coef, [coef.shape[-1] - len(old)], axis=-1)
        gaps = gaps | {site: old * np.exp(np.clip(change, -100, 100))}
    return coef, gaps


def _side_by_side(X: Any, more: Array) -> Any:
    if not is_sparse(X):
        return np.column_stack([X, more])
    from scipy.sparse import csr_array, hstack

    return SparseMatrix(hstack([X.csr, csr_array(more)], format="csr"))
