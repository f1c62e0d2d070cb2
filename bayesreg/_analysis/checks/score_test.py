"""The score test for columns that a model lacks."""

import numpy as np
from scipy import special

from ..._util.types import Array
from .cases import Cases, orthonormal

_LEAST = 0.15  # They do not matter if the sd of their fit is a smaller share of the noise.


def score_test(
    cases: Cases, residual: Array, columns: Array, line: Array | None = None
) -> tuple[float, float]:
    """Return the p-value of these columns beside the model's and `line`, and their score statistic.

    The p-value is 1 if their fit is too small to matter.
    """
    columns = cases.weighted(columns)
    norms, columns = np.linalg.norm(columns, axis=0), cases.net(columns)
    if line is not None:
        straight = orthonormal(
            cases.net(line := cases.weighted(line)), np.linalg.norm(line, axis=0)
        )
        columns -= straight @ (straight.T @ columns)
    basis = orthonormal(columns, norms)
    scores, spare = residual @ basis, len(residual) - len(cases.basis.T)
    if not len(scores) or spare <= len(scores):
        return 1.0, 0.0
    # If the noise is larger where these columns are, a plain variance would be too small.
    rest = residual - basis @ scores
    plain = rest @ rest / (spare - len(scores))
    noise = residual if cases.problem.kind.linked else rest
    variance = max(plain, np.mean(noise**2 @ basis**2), 1e-300)
    size = scores @ scores / variance
    if scores @ scores - len(scores) * variance < _LEAST**2 * plain * len(residual):
        return 1.0, size
    return special.fdtrc(len(scores), spare - len(scores), size / len(scores)), size
