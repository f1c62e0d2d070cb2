"""The mean response with one term set to a value in every row, averaged over the training cases."""

from dataclasses import replace

import numpy as np

from ..._core.problem import Problem
from ..._data.encoding.encoding import Encoding, cells
from ..._data.rows import sample_positions
from ..._util.types import Array
from ..fit import Fit
from ..summaries.importance import TermColumns


def case_counts(problem: Problem) -> Array:
    """Return how many cases each row stands for: its copies, times its trials or its exposure."""
    rows = problem.training
    if problem.family and not problem.family.bounded:
        return rows.observations * np.exp(rows.offset - rows.offset.max())
    return rows.observations


def adjusted_mean(
    fit: Fit, term: TermColumns, value: float | None = None, shift: float = 0.0
) -> Array | None:
    """Return draws of the average mean with `term` at `value`, or at its own values plus `shift`.

    For a factor, `value` is a level's position. The term's interactions follow it. The result is
    None if the fit lacks its rows, or if the interactions cannot be recomputed from its columns.
    """
    problem = fit.problem
    if problem.rows is None or problem.family is None:
        return None
    which = sample_positions(len(problem.rows.y), 2000)
    rows = problem.training.marginal().take(which)
    X = _with_value(problem.schema.features, np.array(rows.X), term, value, shift)
    if X is None:
        return None
    means = problem.family.inverse_link(fit.predictor.linear_predictor(replace(rows, X=X)))
    return np.average(means, axis=0, weights=case_counts(problem)[which])


def _with_value(
    features: Encoding, X: Array, term: TermColumns, value: float | None, shift: float
) -> Array | None:
    factor, old = term.factors[0], X.copy()
    if not features.terms or len(term.factors) > 1:
        X[:, term.columns] = old[:, term.columns] + shift if value is None else value
        return X
    every = [frozenset(zip(t, cell, strict=True)) for t in features.terms for cell in cells(t)]
    position = {every[at]: j for j, at in enumerate(features.kept or range(len(every)))}
    for cell, j in position.items():
        if (level := dict(cell).get(factor)) is None:
            continue
        rest = cell - {(factor, level)}
        siblings = [position.get(rest | {(factor, k)}) for k in range(len(factor.parts))]
        if not rest or rest in position:
            partner = old[:, position[rest]] if rest else 1.0
        elif factor.categorical and None not in siblings:
            partner = old[:, np.array(siblings)].sum(axis=1)
        else:
            return None
        if factor.categorical:
            X[:, j] = partner * (level == value)
        else:
            X[:, j] = partner * (old[:, term.columns[0]] + shift if value is None else value)
    return X
