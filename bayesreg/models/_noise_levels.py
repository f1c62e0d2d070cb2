"""The prior of noise or hurdle terms with a factor, which must not depend on its first level."""

import numpy as np

from .._core.level_differences import LevelDifferences
from .._core.observation import ObservationModel
from .._data.design import Design
from .._data.encoding.encoding import Encoding, term_label
from .._data.encoding.reference_levels import dropped_columns
from .._util.types import Array


def with_levels_alike(likelihood: ObservationModel, rows: Design) -> ObservationModel:
    """Return the likelihood with the prior of `root_with_levels_alike` for any noise terms."""
    if "noise_coef" not in likelihood.hyperparameters:
        return likelihood
    root = root_with_levels_alike(rows)
    if root is None or not np.tril(root, -1).any():  # Two levels have this prior already.
        return likelihood
    return likelihood.condition({"noise_coef": LevelDifferences(root)})


def root_with_levels_alike(rows: Design) -> Array | None:
    """Return the root of the prior covariance of the coefficients of Z, if it has a factor.

    Every level gets an independent effect, including the reference level. The columns of such a
    term share one sd, which is the root of the sum of their variances. The coefficients remain the
    differences from the reference level, and so become correlated.
    """
    noise = rows.schema.noise
    pooled = [term for term in noise.terms if any(factor.categorical for factor in term)]
    dropped, _, weights = dropped_columns(noise, pooled, np.empty(0, int), intercept=True)
    if not len(dropped):
        return None
    loadings = np.vstack([np.eye(len(noise.names)), weights])
    term_of = np.append(noise.term_of, np.array(Encoding._of(noise.terms).term_of)[dropped])
    covariance = np.atleast_2d(np.cov(rows.Z.T, aweights=rows.counts, ddof=0))
    variance = np.sum(loadings @ covariance * loadings, axis=1)
    for label in map(term_label, pooled):
        variance[term_of == label] = variance[term_of == label].sum()
    return np.linalg.cholesky(loadings.T / variance @ loadings)
