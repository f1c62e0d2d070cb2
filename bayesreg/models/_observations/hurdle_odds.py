"""A hurdle's logistic regression: the prior of its coefficients, and its problem.

The coefficients are the intercept and then one for each column of `rows.Z`. Their prior is
Normal(0, LLᵀ). On the columns [1, Z]·L that is a ridge whose scale is 1.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from ..._core.problem import Problem
from ..._data.design import Design
from ..._data.encoding.encoding import Encoding
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._data.statistics.compressed import Compressed
from ..._util.errors import InputError, listed
from ..._util.types import Array, Numeric, Values
from .. import model_class
from .._noise_levels import root_with_levels_alike
from .binomial import Binomial

PRIOR_SD = 2.5


class _Clearing(Binomial):
    """The binomial with a kernel that takes half the time, and has only absolute accuracy.

    That suffices here, where a proper prior keeps the mode away from extreme log odds.
    """

    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        if xp is not np or eta.max() > 700:
            return super().kernel(eta, values, rows, xp)
        return rows.y * eta - np.log(1 + np.exp(eta))


def moments(rows: Rows) -> Array:
    """Return the mean and the sd of each column."""
    mean = np.average(rows.Z, 0, rows.counts)
    return np.array([mean, np.sqrt(rows.counts @ (rows.Z - mean) ** 2 / rows.counts.sum())])


def prior_root(rows: Design) -> Array:
    """Return L, under which the log odds at the average row and per sd of a term have one sd.

    The prior therefore does not depend on a column's unit or origin, or on a factor's first level.
    """
    (mean, sd), extent = moments(rows), np.ptp(rows.Z, axis=0)
    if (wrong := (extent < 1e-50) | (extent > 1e50)).any():
        raise InputError(
            f"The hurdle term {listed(np.array(rows.schema.noise.names)[wrong])} is constant, "
            "which only repeats the hurdle's intercept, or it is too large or too small to use. "
            "Remove or rescale it."
        )
    slopes = root_with_levels_alike(rows)
    centred = linalg.block_diag(1.0, np.diag(1 / sd) if slopes is None else slopes)
    centred[0] -= mean @ centred[1:]
    # A Cholesky factorisation would square the ratio of a column's mean to its sd.
    root = np.transpose(np.linalg.qr(centred.T, mode="r"))
    return PRIOR_SD * root * np.sign(np.diag(root))


def posterior_root(rows: Rows, root: Array, probability: Array) -> Array:
    """Return the root of the posterior's covariance, to second order about these probabilities."""
    X, weights = _columns(rows, root), rows.counts * probability * (1 - probability)
    return root @ np.linalg.cholesky(np.linalg.inv((X.T * weights) @ X + np.eye(len(root))))


def problem_of(rows: Design, root: Array) -> Problem:
    """Return the regression of whether y is above zero, whose coefficients are L⁻¹ times ours."""
    features = Encoding(tuple(f"(direction {k + 1})" for k in range(len(root))))
    design = Design(
        schema=Schema(features, rows.schema.response, intercept=False),
        X=_columns(rows, root),
        y=1.0 * (rows.y > 0),
        counts=rows.counts,
        Z=rows.Z[:, :0],
        labels=rows.labels,
        dropped=rows.dropped,
    )
    ridge = model_class("ridge")(family="binomial", prior_scale=1.0, standardize=False)
    problem = ridge._resolved(Compressed._of(design), design, np.zeros(len(root), bool), quiet=True)
    return replace(problem, joint=replace(problem.joint, likelihood=_Clearing.of(None)))


def _columns(rows: Rows, root: Array) -> Array:
    return root[0] + rows.Z @ root[1:]
