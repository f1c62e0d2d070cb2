"""Which signs the model assumed, so that no result presents one of them as a finding."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._core.problem import Problem
from ..._engine.initialise.truncation import truncated_moments
from ..._util import streams
from ..._util.types import Array, Numeric
from ..predict.predictor import Predictor

MOST_NAMED = 30
"""A remedy lists at most this many constraints."""

_PROBES = 200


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


def assumed(problem: Problem, posterior: Predictor, answer: Callable[[Predictor], Array]) -> Array:
    """Mark the quantities whose sign the constraints decide, whatever the data say.

    `answer` gives them for some draws, which are its last axis. It is asked about coefficients of
    random sizes, first with the signs that the constraints allow, and then with any signs.
    """
    if not len(problem.columns.constrained):
        return np.zeros((), bool)
    allowed, free = np.split(answer(_probe(problem, posterior)), 2, axis=-1)
    return _has_one_sign(allowed) & ~_has_one_sign(free)


def _probe(problem: Problem, real: Predictor) -> Predictor:
    random, draws = streams.fixed(), {}
    coefficients = "intercept", "coef", *problem.groups.sites, *problem.likelihood.modes
    for name in real.draws:
        draws[name] = part = real.values[name][random.integers(real.count, size=2 * _PROBES)]
        if name in coefficients:
            sizes = np.abs(part).mean(axis=0) * 1e-4 ** random.uniform(size=part.shape)
            draws[name] = sizes * random.choice([-1, 1], part.shape)
    at = problem.columns.constrained
    draws["coef"][:_PROBES, at] = np.abs(draws["coef"][:_PROBES, at])
    return replace(real, draws={name: part[None] for name, part in draws.items()})


def _has_one_sign(values: Array) -> Array:
    rounding = 1e-7 * np.median(np.abs(values), axis=-1, keepdims=True)
    return np.all(values >= -rounding, axis=-1) | np.all(values <= rounding, axis=-1)


def is_one_sided(prob_positive: Numeric) -> Array:
    """Return whether the draws bear out an assumed sign. An average of a subsample may stray."""
    return np.abs(np.asarray(prob_positive) - 0.5) > 0.4


def without_assumed(table: pd.DataFrame, rows: Array) -> pd.DataFrame:
    """Blank the probability of each sign that is `assumed` in these rows, and say so."""
    if (rows := rows & is_one_sided(table["prob_positive"])).any():
        table.loc[rows, "prob_positive"] = np.nan
        table.attrs.setdefault("notes", []).append(
            "A row without a prob_positive has its sign from the model's positive coefficients. "
            "That sign is assumed, and is not a finding."
        )
    return table
