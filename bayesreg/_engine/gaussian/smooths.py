"""The effective degrees of freedom of smooth terms."""

import numpy as np

from ..._core.problem import Problem
from ..._linalg.qr import triangle
from ..._util.types import Array, Values


def degrees_of_freedom(problem: Problem, sigma: float, shrunk_sds: Array, draws: Values) -> Values:
    """Return draws of the degrees of freedom that each smooth's curved part takes, by its site.

    They are the trace of its hat matrix at each draw of its sd and σ. The rest of the model is held
    at a Gaussian fit: `problem`, with the noise sd `sigma` and these prior sds.
    """
    columns, X, values = problem.columns, problem.reduced.X, problem.joint.fixed | draws
    penalty, result = sigma / np.append(columns.custom_sd, shrunk_sds), {}
    for site in columns.smooth_scales.keys() & draws.keys():
        own = np.append(columns.smooth_masks[site], np.zeros(len(shrunk_sds))) > 0
        rows = np.vstack([X, np.diag(penalty * ~own)])[:, np.argsort(own, kind="stable")]
        block = triangle(np.asfortranarray(rows))[-own.sum() :, -own.sum() :]
        ratio = draws[site] / problem.likelihood.sigma(values)
        gain = (ratio[..., None] * np.linalg.svd(block, compute_uv=False)) ** 2
        result[site] = np.sum(gain / (1 + gain), axis=-1)
    return result
