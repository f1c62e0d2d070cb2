"""Cross-validation by refitting, in which every default and hyperparameter is learned again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from .._core.problem import Problem
from .._data.compressed import Statistics
from .._data.design import Design
from .._engine.mode.solve import with_plug_in_sigma
from .._engine.posterior.convergence import ROUGH_R_HAT
from .._util.errors import (
    ConvergenceWarning,
    InputError,
    ModelWarning,
    listed,
    tail_probabilities,
    warn,
)
from .._util.progress import Progress
from .._util.threads import ignoring, serial_blas, slices
from .._util.types import Array
from .correlated import given_the_fitted
from .fit import Fit, draw
from .folds import Fold, folds_of
from .linked import predictor_of
from .loo import log_mean
from .prediction import COLUMNS
from .predictive import Cases, Predictor

_REPEATED = "(Constant column|One .* applies to columns|.* sds from zero|.* is also an unpenalised)"

Split = tuple[Design, Array, Array]  # the rows to fit, their positions, and those of the others


class Refit(NamedTuple):
    problem: Problem
    predictor: Predictor
    used: Array  # the positions of the rows that it was fitted to
    test: Array
    rough: bool  # whether it sampled badly

    def cases(self, rows: Design) -> Cases:
        """Its held-out rows, from among all."""
        return Cases.training(replace(self.problem, rows=rows.take(self.test)), "")


def cross_validate(fit: Fit, folds: Any, groups: Any, seed: int) -> pd.DataFrame:
    """A row for each time that a row is held out, indexed by its position."""
    return _scored(fit, *splits_of(fit.problem, folds, groups, seed))


def splits_of(problem: Problem, folds: Any, groups: Any, seed: int) -> tuple[Iterable[Split], int]:
    """And their number."""
    found = folds_of(problem, folds, groups, seed)
    if groups is None and isinstance(folds, int | np.integer):  # their order means nothing
        found = [fold for fold in (_estimable(problem, f) for f in found) if len(fold.test)]
    rows = problem.needing_rows("Cross-validation")
    return ((rows.take(train), train, test) for train, test in found), len(found)


def left_out_in_turn(fit: Fit, which: Array) -> pd.DataFrame:
    """The same, with a refit for one copy of each of these rows."""
    rows = fit.problem.needing_rows("Cross-validation")

    def without(at: int) -> Split:
        every, test = np.arange(len(rows.y)), np.array([at])
        if rows.counts is None or rows.counts[at] <= 1:
            return rows.take(others := np.delete(every, at)), others, test
        return replace(rows, counts=rows.counts - (every == at)), every, test

    return _scored(fit, map(without, which), len(which))


def indispensable(problem: Problem, test: Array) -> Array:
    """Which of these rows no others can predict: they alone determine an unpenalised parameter."""
    rows, reduced = problem.needing_rows("Cross-validation"), problem.reduced
    if not len(reduced.flat):
        return np.zeros(len(test), bool)
    if rows.row_cov:  # which rows those are does not depend on the errors
        rows = replace(rows, row_cov=None, weights=None)
        reduced = problem.with_statistics(Statistics.of(rows)).reduced

    def whitened(at: Array) -> Array:
        """Over all the rows, these columns are orthonormal."""
        X = np.asarray(rows.X[at][:, reduced.flat]) - reduced.centre[reduced.flat]
        X = solve_triangular(reduced.flat_R, X.T, trans="T").T
        X = np.column_stack([X, np.full(len(X), reduced.bias_sd)])
        return X if rows.total_weights is None else X * np.sqrt(rows.total_weights[at, None])

    blocks = [test[block] for block in slices(len(test), 2**22 // len(rows.schema.features.names))]
    share, directions = np.linalg.eigh(sum(X.T @ X for X in map(whitened, blocks)))
    only_theirs = directions[:, share > 1 - 1e-10]
    return np.concatenate(
        [np.any(np.abs(whitened(at) @ only_theirs) > 1e-6, axis=1) for at in blocks]
    )


def _estimable(problem: Problem, fold: Fold) -> Fold:
    kept = indispensable(problem, fold.test)
    return Fold(np.union1d(fold.train, fold.test[kept]), fold.test[~kept])


def refitted(fit: Fit, splits: Iterable[Split], count: int) -> Iterator[Refit]:
    model, rows = fit.problem.model, fit.problem.needing_rows("Cross-validation")
    if isinstance(model, str):
        raise InputError(model)
    if not count:
        raise InputError("There are too few rows to hold any out. Penalise the columns with Ridge.")
    # Predictions bear mixing too slow for a coefficient's interval, so no refit is run again.
    warmup = fit.run.warmup or fit.settings.warmup
    settings = replace(fit.settings, warmup=warmup, progress=False, rough=True)
    doubtful = 0
    with Progress("Refitting", count, fit.settings.progress and "auto") as bar, serial_blas():
        for fold, (train, used, test) in enumerate(splits):
            try:
                # A fold may well lack a level, and the whole fit has warned of mixed units.
                with ignoring(ModelWarning, _REPEATED):
                    problem = with_plug_in_sigma(model._problem_on(train))
                run = draw(problem, replace(settings, seed=settings.seed + 1 + fold))
            except InputError as error:
                raise InputError(
                    f"Without the rows {listed(rows.labels[test].tolist(), 3)} the model cannot be "
                    f"fitted. {error} Or choose other folds."
                ) from None
            diverged = np.mean(run.statistics.get("diverging", 0)) > 0.01
            rough = bool(run.doubts or diverged or np.any(run.mixing.r_hat > ROUGH_R_HAT))
            doubtful += rough
            predictor = predictor_of(problem.joint, run.draws | run.effects)
            yield Refit(problem, predictor, used, test, rough)
            bar.advance()
    if doubtful:
        warn(
            f"In {doubtful} of {count} refits the chains diverged or disagreed, so the held-out "
            "error is rough. Fit with more draws, and see the fit's own diagnostics.",
            ConvergenceWarning,
        )


def _scored(fit: Fit, splits: Iterable[Split], count: int) -> pd.DataFrame:
    rows, tables = fit.problem.needing_rows("Cross-validation"), []
    for fold, refit in enumerate(refitted(fit, splits, count)):
        (problem, predictor, used, test, rough), cases = refit, refit.cases(rows)
        parts: Iterable[tuple[Array, Cases]] = [(np.arange(len(test)), cases)]
        if rows.row_cov:
            parts = given_the_fitted(problem, predictor, cases, rows.row_cov.matrix[test][:, used])
        scores = (_score(predictor, part, rows.y[test[at]]).set_axis(at) for at, part in parts)
        table = pd.concat(scores).sort_index()
        tables.append(table.assign(fold=fold, rough=rough).set_axis(test))
    return pd.concat(tables).sort_index(kind="stable")


def _score(predictor: Predictor, cases: Cases, y: Array) -> pd.DataFrame:
    table = pd.DataFrame(
        predictor.summarize(cases, tail_probabilities(0.95), True), columns=COLUMNS
    )
    table.insert(0, "observed", y)
    scores = np.empty((3, len(y)))
    for at in predictor.blocks(len(y)):
        part = cases.take(at)
        (density, error), found = (
            predictor.unseen(part, y[at]),
            predictor.log_likelihood(part, y[at]),
        )
        below = predictor.misses(part, y[at], found[1])[0].mean(axis=1)
        scores[:, at] = [log_mean(density), below, error]
    return table.assign(elpd=scores[0], pit=scores[1], residual=scores[2])
