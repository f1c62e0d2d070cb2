"""What the checks read: a sample of the training cases, with their residuals and their columns."""

import copy
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..._core.findings import Finding
from ..._core.remedies import Change, Remedy
from ..._data.design import Design
from ..._data.encoding.encoding import term_inputs, term_label, term_text
from ..._data.folds import case_count
from ..._data.formula.expressions import quoted
from ..._data.rows import sample_positions
from ..._data.tables.column_types import floats, kind
from ..._util.types import Array
from ..fit import Fit
from ..summaries.importance import column_sds
from ..validation.held_out import LOO, HeldOut
from ..validation.loo import leave_out, unreliable
from .residuals import quantile_residuals, residuals_of, unseen_residuals
from .table import Labels, OtherColumns, other_columns
from .trial import Trial, runs

FEWEST_CASES = 20
_MOST_PREDICTORS, _MOST_HELD_OUT = 300, 1000


class Explanation(NamedTuple):
    """What a check found.

    Attributes:
        finding: Its cause, and its remedy if one was accepted.
        leftover: The residuals without that cause, if it can be taken out.
        whitening: The matrix that takes the cause out, if it is a correlation in time.
        explains_everything: Whether any further finding would only be one of its symptoms.
        check_again: Whether the same check may find a second cause in what is left.
    """

    finding: Finding
    leftover: Array | None = None
    whitening: Any = None
    explains_everything: bool = False
    check_again: bool = False


class Rival(NamedTuple):
    """One of the causes that make neighbouring residuals alike.

    Attributes:
        explanation: What to say if it wins.
        remedies: The remedies to try, with the best first.
        columns: The columns that it would give random coefficients of one variance, or None.
        previous: If it is an AR(1) process, the position of each case's predecessor, or −1.
        head_start: What is added to its score, so that it wins or loses a near tie.
        is_clear: Whether its own test is significant. If not, it needs another's symptom.
    """

    explanation: Explanation
    remedies: Iterable[Remedy]
    columns: Any = None
    previous: Array | None = None
    head_start: float = 0.0
    is_clear: bool = True


class Number(NamedTuple):
    """A numeric predictor as the model has it, such as log(x), and its values on that scale."""

    text: str
    values: Array


class Cases:
    """The checked cases.

    Attributes:
        fit: The fit that is checked.
        positions: The row of each case.
        rows: Those rows.
        fitted: Each case's fitted mean.
        residual: Its standardised residual, without what earlier checks have explained.
        held: Leave-one-out scores of some rows, if they are quick to find and reliable.
        in_sample: Whether the residuals are the fit's own. If it nearly interpolates its rows, they
            are those of leaving each row out.
        found: What the earlier checks have found.
        trial: What tries a remedy before it is offered.
    """

    def __init__(
        self, fit: Fit, trial: Trial, positions: Array, fitted: Array, residual: Array
    ) -> None:
        self.fit, self.problem, self.positions, self.trial = fit, fit.problem, positions, trial
        self.rows = fit.problem.training.marginal().take(positions)
        self.fitted, self.residual = fitted, residual
        self.held: HeldOut | None = None
        self.in_sample, self.found = True, list[Finding]()

    @classmethod
    def of(cls, fit: Fit, trial: Trial) -> Self | None:
        """Return the cases, or None if their residuals say nothing about the model."""
        rows, held = fit.problem.training, _quickly_held_out(fit)
        linked = fit.problem.kind.linked
        unseen = None if linked else unseen_residuals(fit, held)
        wide = len(fit.problem.names) > case_count(rows) / 2
        if wide and unseen:
            cases = cls(fit, trial, *unseen.of_cases(rows, 10 * _MOST_HELD_OUT))
            cases.in_sample = False
        elif len(fit.problem.names) >= case_count(rows) and held is None:
            return None
        else:
            at, (_, fitted, residual) = checked_rows(rows), residuals_of(fit)
            if not (linked or fit.problem.likelihood.normal_errors):
                residual[at] = quantile_residuals(fit, at)
            cases = cls(fit, trial, at, fitted[at], residual[at])
        cases.held = held
        return cases if cases.residual.std() > 1e-9 else None

    @cached_property
    def predictors(self) -> dict[str, pd.Series]:
        """The model's columns of the table. Of very many, those with the largest effects."""
        features = self.problem.schema.features
        names = list(features.inputs)
        if len(names) > _MOST_PREDICTORS:
            sizes = np.abs(self.fit.predictor.values["coef"].mean(axis=0)) * column_sds(self.fit)
            plain = features.plain_columns
            names.sort(key=lambda name: -sizes[plain[name]] if name in plain else -np.inf)
        columns = {name: self.rows.table_column(name) for name in names[:_MOST_PREDICTORS]}
        return {n: pd.Series(column, name=n) for n, column in columns.items() if column is not None}

    @cached_property
    def numbers(self) -> dict[str, Array]:
        """The numeric predictors that are not factors, with the median for any missing value."""
        labels = self.problem.schema.label_columns
        numbers = {
            n: floats(c)
            for n, c in self.predictors.items()
            if n not in labels and kind(c) != "label"
        }
        return {
            n: np.where(np.isnan(x), np.nanmedian(x), x) if np.isnan(x).any() else x
            for n, x in numbers.items()
            if not np.isnan(x).all()
        }

    @cached_property
    def ranks(self) -> dict[str, Array]:
        """The ranks of the `numbers`, between −1 and 1."""
        return {name: centred_ranks(x) for name, x in self.numbers.items()}

    @cached_property
    def as_modelled(self) -> dict[str, Number]:
        """The `numbers` on the model's scale, where just one term of one column reads each."""
        features = self.problem.schema.features
        found = {name: Number(quoted(name), x) for name, x in self.numbers.items()}
        alone: dict[str, list[Any]] = {}
        for term in features.terms:
            if len(term) == 1 and len(inputs := term_inputs([term])) == 1 and not term[0].indicator:
                alone.setdefault(inputs[0], []).append(term)
        for name, (term, *more) in alone.items():
            if name in found and term[0].computed and not (more or term[0].parts):
                x = np.asarray(self.rows.X[:, [features.term_of.index(term_label(term))]])[:, 0]
                if len(np.unique(x)) == len(np.unique(self.numbers[name])):  # Nothing is lost.
                    found[name] = Number(term_text(term), x)
        return found

    @cached_property
    def _others(self) -> OtherColumns:
        rows = self.problem.training  # Rows that were divided have no place in the table.
        if not self.in_sample or (rows.kept is None and rows is not self.trial.problem.rows):
            return OtherColumns({}, {})
        return other_columns(self.trial.call, self.problem.training, self.positions)

    @cached_property
    def columns(self) -> dict[str, pd.Series]:
        """The predictors, and the columns of the table that the model does not use."""
        return self.predictors | self._others.values

    @cached_property
    def labels(self) -> dict[str, Labels]:
        """Those of the `columns` that may name groups."""
        found = ((name, Labels.of(column)) for name, column in self.columns.items())
        return {name: labels for name, labels in found if labels is not None}

    def leaks(self, labels: Labels) -> bool:
        return labels.determine(self.rows.y / self.rows.trials)

    def supplying(self, names: Iterable[str | None]) -> list[Change]:
        """Return the changes that make columns of those among these that are in the index."""
        return [self._others.moved[name] for name in names if name in self._others.moved]

    def explained(self, finding: Finding, remedies: Iterable[Remedy], **more: Any) -> Explanation:
        return Explanation(self.trial.offer(finding, remedies), **more)

    @cached_property
    def weights(self) -> Array:
        """How much each standardised residual falls when the linear predictor rises by 1."""
        model, values = self.problem.likelihood, self.fit.medians
        eta = self.fit.predictor.mean_linear_predictor(self.rows)
        return np.sqrt(model.information(eta, values, self.rows)) / model.scale(values, self.rows)

    @cached_property
    def X(self) -> Array:
        """The model's columns, with the expected true value of any that has errors."""
        truth = self.problem.likelihood.true_predictors
        return truth.calibrated(self.fit.medians, self.rows) if truth else np.asarray(self.rows.X)

    @cached_property
    def _whitening(self) -> Any:
        return self.problem.likelihood.whitening(self.fit.medians, self.rows)

    def weighted(self, columns: Any) -> Any:
        """Put some dense or sparse columns of the linear predictor on the residuals' scale."""
        columns = columns * self.weights[:, None]
        return columns if self._whitening is None else self._whitening @ columns

    def whitened(self, matrix: Any) -> Self:
        """Return the cases as a model would see them whose errors this matrix makes independent."""
        other = copy.copy(self)
        vars(other).pop("basis", None)
        other._whitening, other.residual = matrix, matrix @ self.residual
        return other

    def refitted(self, fitted: Array, residual: Array) -> Self:
        """Return the cases with the results of another fit, which had independent errors."""
        other = copy.copy(self)
        other.fitted = fitted
        other.residual = residual if self._whitening is None else self._whitening @ residual
        return other

    @cached_property
    def is_narrow(self) -> bool:
        """Whether there are few enough columns for least squares to adjust for them all."""
        return self.in_sample and self.rows.X.shape[1] <= min(
            len(self.fitted) / 2, _MOST_PREDICTORS
        )

    @cached_property
    def basis(self) -> Array:
        """An orthonormal basis of the weighted columns, or of a constant if those are too many."""
        X = self.X if self.is_narrow else np.empty((len(self.fitted), 0))
        return orthonormal(self.weighted(np.column_stack([np.ones(len(X)), X - X.mean(axis=0)])))

    def net(self, columns: Array) -> Array:
        """Return what the model's own columns cannot fit of some weighted ones."""
        return columns - self.basis @ (self.basis.T @ columns)


def checked_rows(rows: Design) -> Array:
    """Return the row of each case to check. Of many rows, runs of neighbours are taken."""
    most = int(np.clip(6e5 // (rows.X.shape[1] + 1), 2000, 20_000))
    if case_count(rows) <= most or rows.has_counts:
        return rows.sample_of_cases(most)
    return runs(len(rows.y), most)


def orthonormal(columns: Array, norms: Array | None = None) -> Array:
    """Return an orthonormal basis, without directions that are tiny beside the columns' `norms`."""
    norms = np.linalg.norm(columns, axis=0) if norms is None else norms
    columns = columns / np.where(norms > 0, norms, 1.0)
    squares, directions = np.linalg.eigh(columns.T @ columns)
    real = squares > 1e-10
    return columns @ (directions[:, real] / np.sqrt(squares[real]))


def centred_ranks(values: Array) -> Array:
    """Return ranks between −1 and 1. Ties share their mean, and a constant gives zeros."""
    _, at, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (2 * np.cumsum(counts) - counts)[at] / len(values) - 1


def _quickly_held_out(fit: Fit) -> HeldOut | None:
    rows = fit.problem.training
    if fit.predictor.count < 100 or len(rows.y) < 2 or rows.row_cov:
        return None
    which = sample_positions(
        len(rows.y), int(np.clip(2e6 // (rows.X.shape[1] + 1), 100, _MOST_HELD_OUT))
    )
    scores = leave_out(fit, which, pit=True, quick=True)
    return HeldOut(LOO, which, scores) if np.mean(unreliable(fit, scores)) <= 0.1 else None
