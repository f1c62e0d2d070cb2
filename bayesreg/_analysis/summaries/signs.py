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

_PROBES, _OF_FREE = 100, 20
_SIZES = 1.0, 1e3  # against the posterior's. The larger outweighs a constant in a user's function.
_FAINT = 1e-4  # This is the relative size of the coefficients that do not dominate a probe.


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

    `answer` gives them for some draws, which are its last axis. It is asked about probes that keep
    the constraints, and then about their mirror images, which break one each.
    """
    if not len(problem.columns.constrained):
        return np.zeros((), bool)
    values = answer(_probes(problem, posterior))
    values = values.reshape(*values.shape[:-1], 2, len(_SIZES), _PROBES)
    rounding = 1e-6 * np.abs(values[..., :1, :, :]).max(axis=-1, keepdims=True)
    above, below = (np.all(sign * values >= -rounding, axis=(-1, -2)) for sign in (1, -1))
    return (above[..., 0] & ~above[..., 1]) | (below[..., 0] & ~below[..., 1])


def _probes(problem: Problem, real: Predictor) -> Predictor:
    """Return draws in which the free coefficients dominate, and then each constrained one does."""
    random, at, draws = streams.fixed(), problem.columns.constrained, {}
    coefficients = "intercept", "coef", *problem.groups.sites, *problem.likelihood.modes
    turn, cycle = np.arange(_PROBES) - _OF_FREE, min(len(at), _PROBES - _OF_FREE)
    leads = (turn[:, None] >= 0) & (turn[:, None] % cycle == np.arange(len(at)) % cycle)
    for name in real.draws:
        part = real.values[name][random.integers(real.count, size=_PROBES)]
        if name not in coefficients:
            draws[name] = np.concatenate([part] * 2 * len(_SIZES))
            continue
        part = np.abs(part).mean(axis=0) * random.uniform(-1, 1, part.shape)
        kept = np.transpose(part.T * np.where(turn < 0, 1.0, _FAINT))
        mirrored = kept.copy()
        if name == "coef":
            kept[:, at] = np.abs(part[:, at]) * np.where(leads, 1.0, _FAINT)
            mirrored[:, at] = np.where(leads, -kept[:, at], kept[:, at])
        draws[name] = np.concatenate([size * one for one in (kept, mirrored) for size in _SIZES])
    return replace(real, draws={name: part[None] for name, part in draws.items()})


def is_one_sided(prob_positive: Numeric) -> Array:
    """Return whether the draws bear out an assumed sign. An average of a subsample may stray."""
    return np.abs(np.asarray(prob_positive) - 0.5) > 0.4


def without_assumed(table: pd.DataFrame, rows: Array, levels: int = 0) -> pd.DataFrame:
    """Blank the probability of each sign that is `assumed` in these rows, and say so.

    With `levels`, each of them has a row for every level. A rise in η decides only the two ends.
    """
    if levels:
        ends = np.isin(np.arange(levels), [0, levels - 1])
        rows = np.outer(np.broadcast_to(rows, len(table) // levels), ends).ravel()
    if (rows := rows & is_one_sided(table["prob_positive"])).any():
        table.loc[rows, "prob_positive"] = np.nan
        table.attrs.setdefault("notes", []).append(
            "A row without a prob_positive has its sign from the model's positive coefficients. "
            "That sign is assumed, and is not a finding."
        )
    return table
