"""Least squares on groupings that cross too widely to factorise, with no effect penalised."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from ..._util.types import Array
from ..design import Design
from .weighted import weighted_blocks


def crossed_least_squares(rows: Design, origin: Array, Z: Any) -> tuple[int, float, float]:
    """Return the rank, the residual's norm and the norm of y. Z holds the weighted indicators."""
    from scipy.sparse.linalg import lsmr

    # The indicators span the intercept, so it makes no difference where the columns are centred.
    A = np.vstack([block[:, 1:] for _, block in weighted_blocks(rows, origin)])
    X, y = hstack([Z, csr_array(A[:, :-1])], "csr"), A[:, -1]
    X = X @ diags_array(1 / np.sqrt(np.maximum((X**2).sum(axis=0), 1e-300)))
    _, reason, _, residual, *_ = lsmr(X, y, atol=1e-9, btol=1e-9, maxiter=1000)
    is_exact = reason <= 1
    return _rank(rows), 0.0 if is_exact else float(residual), float(np.linalg.norm(y))


def _rank(rows: Design) -> int:
    """Count the levels and the columns, less those that one grouping determines.

    Two groupings share one direction for each set of levels that no row links to the rest.
    """
    from scipy.sparse.csgraph import connected_components

    first, *others = sorted(rows.level.T, key=lambda level: -level.max())
    rank, earlier = int(first.max()) + 1, [first]
    for level in others:
        shared = []
        for other in earlier:
            count = other.max() + level.max() + 2
            links = csr_array(
                (np.ones(len(level)), (other, level + other.max() + 1)), (count, count)
            )
            shared.append(connected_components(links, directed=False)[0])
        rank, earlier = rank + int(level.max()) + 1 - max(shared), [*earlier, level]
    X, firsts = (
        np.asarray(rows.X),
        [np.unique(level, return_index=True)[1][level] for level in earlier],
    )
    varies = np.all([np.any(X[at] != X, axis=0) for at in firsts], axis=0)
    within = X[:, varies] - X[firsts[0]][:, varies]
    return rank + (
        int(np.linalg.matrix_rank(within / np.abs(within).max(axis=0))) if varies.any() else 0
    )
