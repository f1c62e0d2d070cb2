"""Cross-validation by refitting, in which every default and hyperparameter is learned again."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from ..._core.findings import Severity
from ..._core.problem import Problem
from ..._data.design import Design
from ..._data.folds import Fold, Subset, holding_out
from ..._data.rows import Rows
from ..._data.statistics.compressed import SufficientStatistics
from ..._data.timeline import SERIES, TIME
from ..._engine.mcmc.convergence import ROUGH_R_HAT
from ..._engine.mcmc.sample import sample_for_rows
from ..._engine.mode.plug_in_sigma import with_plug_in_sigma
from ..._engine.route import has_row_space
from ..._util.errors import (
    ConvergenceWarning,
    InputError,
    listed,
    tail_probabilities,
    warn,
)
from ..._util.progress import Progress
from ..._util.threads import serial_blas, slices
from ..._util.types import Array
from ..fit import Fit, draw
from ..predict.correlated import errors_of
from ..predict.predictor import Predictor
from .folds import folds_of
from .loo import log_mean


class Refit(NamedTuple):
    problem: Problem
    predictor: Predictor
    fold: Fold
    rough: bool  # whether it sampled badly
    X: Array | None = None  # the held-out rows' columns, if the draws are for those rows alone

    def cases(self, rows: Design) -> Design:
        """Return its held-out rows, from among all the `rows`."""
        held = self.fold.test.of(rows).marginal()
        X = held.X if self.X is None else self.X
        return replace(held, X=X, Z=held.Z - self.problem.noise_centre)


def cross_validate(fit: Fit, folds: Any, groups: Any, seed: int) -> pd.DataFrame:
    """Return a table with an entry for each row and each fold that holds it out.

    The index is the row's position, and `count` is the number of its copies that the fold holds
    out.
    """
    splits = splits_of(fit.problem, folds, groups, seed)
    if fit.problem.schema.timeline and any(_interpolates(fit.problem.training, f) for f in splits):
        warn(
            "Under AR(1) errors, these folds measure interpolation: a row is predicted from later "
            "rows of its series too. For the error of a forecast, give folds as a number, with no "
            "groups."
        )
    return _scored(fit, splits)


def _interpolates(rows: Design, fold: Fold) -> bool:
    """Return whether a held-out row comes before a fitted row of its own series."""
    series, time = rows.columns[SERIES], rows.columns[TIME]
    train, test = fold.train.positions, fold.test.positions
    latest = np.full(series.max() + 1, time.min())
    np.maximum.at(latest, series[train], time[train])
    return bool(np.any(time[test] < latest[series[test]]))


def splits_of(problem: Problem, folds: Any, groups: Any, seed: int) -> list[Fold]:
    """Return the folds to refit. They hold out no row that the training rows cannot predict."""
    splits = folds_of(problem, folds, groups, seed)
    if groups is None and isinstance(folds, int | np.integer) and problem.schema.timeline:
        every = np.arange(len(problem.training.y))
        later = (Subset(np.delete(every, fold.train.positions)) for fold in splits)
        splits = [
            f
            for f, rest in zip(splits, later, strict=True)
            if not indispensable(problem, rest).any()
        ]
    elif groups is None and isinstance(folds, int | np.integer):  # Their order means nothing.
        splits = [_estimable(problem, fold) for fold in splits]
    return [fold for fold in splits if len(fold.test.positions)]


def left_out_in_turn(fit: Fit, which: Array) -> pd.DataFrame:
    """Return the table of `cross_validate`, with a refit for one copy of each of these rows."""
    rows = fit.problem.training
    one_copy = np.minimum(Subset(which).counts_in(rows), 1)
    pairs = zip(which[:, None], one_copy[:, None], strict=True)
    return _scored(fit, [holding_out(rows, *pair) for pair in pairs])


def indispensable(problem: Problem, held: Subset) -> Array:
    """Get which of these rows alone determine an unpenalised parameter and cannot be predicted."""
    rows, reduced, test = problem.training, problem.reduced, held.positions
    needed = problem.likelihood.indispensable(rows, test, held.counts_in(rows))
    if not len(reduced.flat):
        return needed
    if rows.row_cov:  # which rows those are does not depend on the errors
        rows = replace(rows, row_cov=None, weights=None)
        reduced = problem.with_statistics(SufficientStatistics.of(rows)).reduced
    weights = held.counts_in(rows) * (rows.precisions * rows.trials)[test]

    def whitened(block: slice) -> Array:
        """Return these rows of the flat columns, made orthonormal over all the cases."""
        X = np.asarray(rows.X[test[block]][:, reduced.flat]) - reduced.centre[reduced.flat]
        X = solve_triangular(reduced.flat_R, X.T, trans="T").T
        X = np.column_stack([X, np.full(len(X), reduced.intercept_sd)])
        return X * np.sqrt(weights[block, None])

    blocks = slices(len(test), 2**22 // len(rows.schema.features.names))
    share, directions = np.linalg.eigh(sum(X.T @ X for X in map(whitened, blocks)))
    only_theirs = directions[:, share > 1 - 1e-10]
    return needed | np.concatenate(
        [np.any(np.abs(whitened(at) @ only_theirs) > 1e-6, axis=1) for at in blocks]
    )


def _estimable(problem: Problem, fold: Fold) -> Fold:
    scored, (positions, counts) = ~indispensable(problem, fold.test), fold.test
    if scored.all():
        return fold
    rows = problem.training
    return holding_out(rows, positions[scored], None if counts is None else counts[scored])


def refitted(fit: Fit, folds: list[Fold], only_to_score: bool = False) -> Iterator[Refit]:
    """Fit each fold. If the draws are `only_to_score` its held-out rows, they may be narrower."""
    rows, model = fit.problem.training, fit.problem.refittable
    if not (count := len(folds)):
        raise InputError("There are too few rows to hold any out. Penalise the columns with Ridge.")
    # Predictions tolerate slower mixing than a coefficient's interval, so no refit is extended.
    warmup = fit.run.warmup or fit.settings.warmup
    settings = replace(fit.settings, warmup=warmup, progress=False, for_predictions=True)
    is_plain = not (rows.row_cov or rows.schema.timeline or fit.problem.treatment)
    # A sampler is compiled for each number of rows, which dealing copies would leave to chance.
    doubtful, length = 0, max(len(fold.train.positions) for fold in folds)
    with Progress("Refitting", count, fit.settings.progress and "auto") as bar, serial_blas():
        for k, fold in enumerate(folds):
            try:
                problem = with_plug_in_sigma(model._problem_on(fold.train.padded(length).of(rows)))
                own, X = replace(settings, seed=settings.seed + 1 + k), None
                if only_to_score and is_plain and has_row_space(problem):
                    run, X = sample_for_rows(problem, own, np.asarray(rows.X[fold.test.positions]))
                else:
                    run = draw(problem, own)
            except InputError as error:
                held = listed(rows.labels[fold.test.positions].tolist(), 3)
                copies = "" if fold.test.counts is None else "some copies of "
                raise InputError(
                    f"Without {copies}the rows {held} the model cannot be fitted. {error} "
                    "Or choose other folds."
                ) from None
            diverged = np.mean(run.statistics.get("diverging", 0)) > 0.01
            unmixed = any(finding.severity is Severity.SAMPLING for finding in run.findings)
            rough = bool(unmixed or diverged or np.any(run.mixing.r_hat > ROUGH_R_HAT))
            doubtful += rough
            predictor = Predictor(problem.joint, run.draws | run.effects)
            yield Refit(problem, predictor, fold, rough, X)
            bar.advance()
    if doubtful:
        warn(
            f"In {doubtful} of {count} refits the chains did not converge, so the held-out error "
            "is imprecise. Fit with more draws, and see the fit's own diagnostics.",
            ConvergenceWarning,
        )


def _scored(fit: Fit, folds: list[Fold]) -> pd.DataFrame:
    rows, tables = fit.problem.training, []
    for k, refit in enumerate(refitted(fit, folds, only_to_score=True)):
        problem, predictor, fold, rough, _ = refit
        parts = errors_of(problem, predictor).given_the_fitted(refit.cases(rows), fold, rows)
        scores = (_score(predictor, part).set_axis(at) for at, part in parts)
        table = pd.concat(scores).sort_index()
        table = table.assign(fold=k, count=fold.test.counts_in(rows), rough=rough)
        tables.append(table.set_axis(fold.test.positions))
    return pd.concat(tables).sort_index(kind="stable")


def _score(predictor: Predictor, rows: Rows) -> pd.DataFrame:
    table = pd.DataFrame(predictor.summarize(rows, tail_probabilities(0.95), True)._asdict())
    table.insert(0, "observed", rows.y)
    elpd, pit, predicted, completed = np.empty((4, len(rows.y)))
    for at in predictor.blocks(len(rows.y)):
        density, predicted[at], completed[at] = predictor.held_out_scores(part := rows.take(at))
        elpd[at] = log_mean(density)
        pit[at] = predictor.comparison(part, predictor.linear_predictor(part))[0].mean(axis=1)
    return table.assign(elpd=elpd, pit=pit, completed=completed, residual=completed - predicted)
