"""Projection predictive variable selection, with the fit and the search repeated in each fold."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._core.cells import divided
from ..._data.folds import Fold, case_count
from ..._data.rows import Rows
from ..._util.errors import InputError, check_count
from ..._util.threads import serial_blas
from ..._util.types import Array
from ..fit import Fit
from ..predict.predictor import Predictor
from ..validation.loo import log_mean
from ..validation.refits import refitted, splits_of
from .projection import projector_of
from .search import Candidates

_DEFAULT_SIZE = 30
_MOST_SCORES = 10**5  # Up to this many scores are kept separately for the copies of rows.
NO_MATTER = 4.0
"""A smaller difference in elpd is negligible (Sivula et al. 2025)."""


class SelectionResult(NamedTuple):
    fit: Fit
    candidates: Candidates
    order: list[int]
    table: pd.DataFrame
    folds: int
    reach: Array  # for each size: how far its elpd may fall short, and still count as equal

    @property
    def suggested_size(self) -> int | None:
        enough = np.flatnonzero(self.table["elpd_diff"].to_numpy() >= -self.reach)
        return int(enough[0]) if len(enough) else None


def select(
    fit: Fit, max_size: int | None, folds: Any, seed: int, groups: Any = None
) -> SelectionResult:
    problem, candidates = fit.problem, Candidates(fit.problem)
    problem.kind.check_has_mean("select", "Fit a few formulas and compare() them, or use path().")
    if len(problem.columns.constrained):
        raise InputError(
            "select cannot keep a projection's coefficients positive. Fit without positive and "
            "select from that, or use the zeros of path().best_1se, which keeps the constraint."
        )
    if problem.schema.timeline:
        raise InputError(
            "select cannot project AR(1) errors. Fit a few formulas, and compare the results of "
            "their cross_validate()."
        )
    if problem.schema.x_sigma:
        raise InputError(
            "select cannot project a fit with x_sigma. Fit a few formulas, and compare() those."
        )
    if isinstance(folds, int | np.integer) and groups is None:  # Other folds hold whole rows.
        problem = divided(problem, check_count("seed", seed, 0))
    rows = problem.training
    if not candidates.free:
        raise InputError("There is nothing to select: every term is unpenalised, and so stays in.")
    size = min(_DEFAULT_SIZE, case_count(rows) // 2) if max_size is None else max_size
    size = min(check_count("max_size", size, 0), len(candidates.free))
    # The search reads only the mean. And the more rows there are, the less the draws differ.
    chains, count = min(fit.settings.chains, 2), int(np.clip(5e5 // len(rows.y), 30, 400))
    short = replace(fit.settings, chains=chains, draws=min(fit.settings.draws, 200), seed=seed)
    splits = splits_of(problem, folds, groups, seed)
    places, length = _places(splits, len(rows.y))
    totals, held, copies = np.zeros((2, size + 2, length)), np.zeros(length), np.zeros(length)
    chosen_by = np.zeros((size + 1, len(candidates.free)))
    for i, refit in enumerate(refitted(replace(fit, problem=problem, settings=short), splits)):
        test, at, few = refit.fold.test, places[i], refit.predictor.thinned(count)
        cases, counts = refit.cases(rows), test.counts_in(rows)
        projector = projector_of(refit.problem, refit.predictor)
        for k, chosen in enumerate(candidates.forward(projector, size)):
            small = replace(cases, X=cases.X[:, projector.kept])
            totals[:, k, at] += counts * _scores(projector.projected(few), small)
            chosen_by[k, chosen] += 1 / len(splits)
        totals[:, -1, at] += counts * _scores(few, cases)
        held[at] += counts
        # A splitter may hold out a whole row several times, and it then counts once in all.
        copies[at] = counts if test.counts is None else held[at]
    with serial_blas():
        *_, order = candidates.forward(projector_of(fit.problem, fit.predictor), size)
    scored = held > 0
    elpd, squares = totals[..., scored] / held[scored]
    table = _table(elpd, squares, copies[scored])
    table.insert(1, "term", [None, *(candidates.free[k].label for k in order)])
    table["frequency"] = np.append(np.nan, chosen_by[np.arange(1, size + 1), order].round(12))
    reach = np.maximum(table["elpd_diff_se"].to_numpy(), NO_MATTER)
    return SelectionResult(fit, candidates, order, table, len(splits), reach)


def _places(folds: list[Fold], rows: int) -> tuple[list[Array], int]:
    """Return where each fold's scores are added up, and the number of those places.

    Copies of a row score differently in different folds, which adds to the standard errors. Among
    very many rows that is negligible, so they share a place there.
    """
    tests = [fold.test for fold in folds]
    ends = np.cumsum([0, *(len(test.positions) for test in tests)])
    if ends[-1] > _MOST_SCORES or all(test.counts is None for test in tests):
        return [test.positions for test in tests], rows
    return np.split(np.arange(ends[-1]), ends[1:-1]), int(ends[-1])


def _scores(predictor: Predictor, rows: Rows) -> Array:
    """Return each row's log density and squared error."""
    scores = np.empty((2, len(rows.y)))
    for at in predictor.blocks(len(rows.y)):
        density, predicted, observed = predictor.held_out_scores(rows.take(at))
        scores[:, at] = log_mean(density), (observed - predicted) ** 2
    return scores


def _table(elpd: Array, squares: Array, copies: Array) -> pd.DataFrame:
    """Tabulate the scores, which have a row for each size and a last row for the full model."""

    def error(values: Array) -> Array:
        """Return the standard error of a sum over all copies."""
        return np.sqrt((values - (values @ copies)[:, None] / copies.sum()) ** 2 @ copies)

    rmse = np.sqrt(squares @ copies / copies.sum())
    slopes = squares / np.maximum(2 * rmse[:, None] * copies.sum(), 1e-300)
    columns = {
        "size": np.arange(len(elpd)),
        "elpd": elpd @ copies,
        "elpd_diff": (elpd - elpd[-1]) @ copies,
        "elpd_diff_se": error(elpd - elpd[-1]),
        "rmse": rmse,
        "rmse_diff": rmse - rmse[-1],
        "rmse_diff_se": error(slopes - slopes[-1]),
    }
    table = pd.DataFrame({name: column[:-1] for name, column in columns.items()})
    table.loc[table["elpd_diff_se"] < 1e-9, table.columns.str.contains("_diff")] = 0.0  # rounding
    return table
