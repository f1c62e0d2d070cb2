"""Which signs the model assumed, so that no result presents one of them as a finding."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._core.problem import Problem
from ..._engine.initialise.truncation import truncated_moments
from ..._util.errors import listed
from ..._util.types import Array, Numeric

MOST_NAMED = 30
"""A remedy lists at most this many constraints."""


def is_constrained(problem: Problem, columns: Array | list[int]) -> bool:
    """Return whether any of these coefficients cannot be negative."""
    return bool(np.isin(columns, problem.columns.constrained).any())


def is_away_from_zero(mean: Numeric, sd: Numeric, prob: float) -> Array:
    """Return whether a constrained quantity's interval would exclude zero without its constraint.

    With it, every interval does. So its mean, in sds, is compared with that of a truncated
    Gaussian whose untruncated interval just touches zero.
    """
    least, variance = truncated_moments(np.ones(()), ndtri((1 + prob) / 2))
    return np.abs(mean) * np.sqrt(variance) > least * sd


def names_of(problem: Problem, at: Array | list[int]) -> list[str]:
    """Name the coefficients at these positions, by their term wherever they are all of it."""
    term_of, names = problem.schema.features.term_of, problem.names
    partly = set(np.delete(term_of, np.array(at, int)))
    return list(dict.fromkeys(names[j] if term_of[j] in partly else term_of[j] for j in at))


def without_assumed(table: pd.DataFrame, problem: Problem, columns: Array) -> pd.DataFrame:
    """Blank each sign's probability that a constraint on these columns may have made certain."""
    certain = table["prob_positive"].isin([0, 1])
    if problem.schema.thresholds:  # Once the ends are decided, so are the levels between them.
        certain |= certain.any()
    if certain.any() and len(at := np.intersect1d(columns, problem.columns.constrained)):
        table.loc[certain, "prob_positive"] = np.nan
        table.attrs["notes"].append(
            f"The model keeps the effect of {listed(names_of(problem, at), 5)} at or above zero. "
            "A sign that follows from that is assumed, and has no prob_positive."
        )
    return table
