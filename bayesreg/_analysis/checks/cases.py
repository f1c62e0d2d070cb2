"""What the checks read: a sample of the training cases, with their residuals and their columns."""

import copy
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from ..._core.findings import Finding
from ..._data.design import Design
from ..._data.encoding.encoding import term_inputs
from ..._data.folds import case_count
from ..._data.rows import sample_positions
from ..._data.tables.column_types import floats, kind
from ..._data.tables.frames import as_table, has_names, number_columns
from ..._util.errors import InputError
from ..._util.types import Array
from ..fit import Fit
from ..predict.transform import transform_of
from ..summaries.importance import column_sds
from ..validation.held_out import LOO, HeldOut
from ..validation.loo import leave_out, unreliable
from .residuals import residuals_of, unseen_residuals

FEWEST_CASES = 20
MOST_COLUMNS = 100  # Only this many of the table's other columns are searched.
UNREADABLE = InputError, TypeError, ValueError  # A column of lists, say, has no levels.
TIME_NAME = re.compile(r"(?i)time|date|year|month|week|day|hour|quarter|period|wave|^(t|yr)$")
_MOST_PREDICTORS, _MOST_HELD_OUT, _RUN = 300, 1000, 50


class Explanation(NamedTuple):
    """What a check found.

    Attributes:
        finding: Its cause and its remedy.
        leftover: The residuals without that cause, if it can be taken out.
        used: The degrees of freedom that this took.
        explains_everything: Whether any further finding would only be one of its symptoms.
        check_again: Whether the same check may find a second cause in the `leftover`.
    """

    finding: Finding
    leftover: Array | None = None
    used: float = 0.0
    explains_everything: bool = False
    check_again: bool = False


def checked_rows(rows: Design) -> Array:
    """Return the row of each case to check. Of many rows, runs of neighbours are taken."""
    most = int(np.clip(6e5 // (rows.X.shape[1] + 1), 2000, 20_000))
    if case_count(rows) <= most or rows.has_counts:
        return rows.sample_of_cases(most)
    starts = _RUN * sample_positions(len(rows.y) // _RUN, most // _RUN)
    return (starts[:, None] + np.arange(_RUN)).ravel()


def with_table(fit: Fit, data: Any) -> Fit:
    """Keep the checked cases of the table's other columns, if they may be groups or times."""
    rows, schema = fit.problem.rows, fit.problem.schema
    if rows is None or not has_names(data):
        return fit
    table = as_table(data)
    taken = {*schema.inputs, *schema.row_arguments.values(), *term_inputs([schema.offsets])}
    taken.add(getattr(transform_of(schema), "name", schema.response))
    taken.update(schema.event.inputs if schema.event else ())
    names = [name for name in table.variables if name not in taken][:MOST_COLUMNS]
    with suppress(*UNREADABLE):  # One look at a few rows rules out most measurements.
        head = table.read(tuple(names), slice(0, 20))
        numeric = [name for name in number_columns(head) if not TIME_NAME.search(name)]
        fractional = np.any(np.nan_to_num(floats(head[numeric])) % 1, axis=0)
        measured = {name for name, is_so in zip(numeric, fractional, strict=True) if is_so}
        names = [name for name in names if name not in measured]
    at, columns = checked_rows(rows) if names else None, {}
    at = at if rows.kept is None or at is None else np.flatnonzero(rows.kept)[at]
    for name in names:
        with suppress(*UNREADABLE):
            columns[name] = table.read((name,), slice(None))[name].array[at]
    return replace(fit, other_columns=columns)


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
    """

    def __init__(self, fit: Fit, positions: Array, fitted: Array, residual: Array) -> None:
        self.fit, self.problem, self.positions = fit, fit.problem, positions
        self.rows = fit.problem.training.marginal().take(positions)
        self.fitted, self.residual = fitted, residual
        self.held: HeldOut | None = None
        self.in_sample, self.found = True, list[Finding]()

    @classmethod
    def of(cls, fit: Fit) -> Self | None:
        """Return the cases, or None if their residuals say nothing about the model."""
        rows, held = fit.problem.training, _quickly_held_out(fit)
        unseen = None if fit.problem.family else unseen_residuals(fit, held)
        wide = len(fit.problem.names) > case_count(rows) / 2
        if wide and unseen:
            cases = cls(fit, *unseen.of_cases(rows, 10 * _MOST_HELD_OUT))
            cases.in_sample = False
        elif len(fit.problem.names) >= case_count(rows) and held is None:
            return None
        else:
            at, (_, fitted, residual) = checked_rows(rows), residuals_of(fit)
            if fit.problem.likelihood.robust:  # These scores are normal if the model is right.
                below = fit.problem.noise.standard_cdf(residual[at], fit.medians)
                residual[at] = special.ndtri(np.clip(below, 1e-12, 1 - 1e-12))
            cases = cls(fit, at, fitted[at], residual[at])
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
    def others(self) -> dict[str, pd.Series]:
        """The table's columns that the model does not use, and that may be groups or times."""
        columns = self.fit.other_columns if self.in_sample else {}
        return {name: pd.Series(column, name=name) for name, column in columns.items()}

    @cached_property
    def weights(self) -> Array:
        """How much each standardised residual falls when the linear predictor rises by 1."""
        model, values = self.problem.likelihood, self.fit.medians
        eta = self.fit.predictor.mean_linear_predictor(self.rows)
        return np.sqrt(model.information(eta, values, self.rows)) / model.scale(values, self.rows)

    @cached_property
    def _whitening(self) -> Any:
        return self.problem.likelihood.whitening(self.fit.medians, self.rows)

    def weighted(self, columns: Array) -> Array:
        """Put some columns of the linear predictor on the scale of the residuals."""
        columns = columns * self.weights[:, None]
        return columns if self._whitening is None else self._whitening @ columns

    def whitened(self, matrix: Any) -> Self:
        """Return the cases as a model would see them whose errors this matrix makes independent."""
        other = copy.copy(self)
        vars(other).pop("basis", None)
        other._whitening, other.residual = matrix, matrix @ self.residual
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
        X = np.asarray(self.rows.X) if self.is_narrow else np.empty((len(self.fitted), 0))
        return orthonormal(self.weighted(np.column_stack([np.ones(len(X)), X - X.mean(axis=0)])))

    def net(self, columns: Array) -> Array:
        """Return what the model's own columns cannot fit of some weighted ones."""
        return columns - self.basis @ (self.basis.T @ columns)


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
