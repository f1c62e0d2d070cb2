"""A check for residuals that cluster by a column of the table, which makes intervals too narrow."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..._core.findings import Finding
from ..._data.encoding.encoding import term_inputs, term_text
from ..._data.encoding.factor import Factor
from ..._data.folds import case_count
from ..._data.tables.column_types import floats, is_numeric, missing_in
from ..._data.tables.frames import as_table, has_names, number_columns
from ..._util.errors import InputError
from ..._util.types import Array
from ..fit import Fit
from .residuals import residuals_of

MOST_COLUMNS = 200  # Only this many of the table's columns are searched.
_FEWEST_LEVELS, _FEWEST_ROWS = 5, 20
_FALSE_ALARMS = 0.001  # for all columns together
_INFLATION = 1.3  # Clustering does not matter if its design effect is smaller than this.
_UNREADABLE = InputError, TypeError, ValueError  # A column of lists, say, has no levels.


class _Clustering(NamedTuple):
    name: str
    levels: int
    correlation: float  # of two residuals in one level
    inflation: float
    chance: float
    z_score: float  # in sds, which still ranks columns whose chances are all zero


def cautioned(fit: Fit, table: Any) -> Fit:
    """Return the fit with a caution about the column by which its residuals cluster most."""
    rows = fit.problem.rows
    if rows is None or not has_names(table) or case_count(rows) < _FEWEST_ROWS:
        return fit
    clusterings, residual, cases = [], None, rows.sample_of_cases(max(len(rows.y), 100_000))
    for name, codes, numbers in _candidates(fit, table):
        if residual is None:
            residual = residuals_of(fit).standardised[cases]
            if fit.problem.likelihood.robust:
                residual = residual * fit.problem.noise.weight(residual, fit.medians)
        if residual.std() > 1e-9 and not _cuts(codes, rows.y):
            values = numbers if numbers is None else numbers[cases]
            clusterings.append(_clustering(name, codes[cases], values, residual))
    clear = [
        c
        for c in clusterings
        if c.chance * len(clusterings) < _FALSE_ALARMS and c.inflation >= _INFLATION
    ]
    if not clear:
        return fit
    worst = max(clear, key=lambda clustering: clustering.z_score)
    term = f"(1 | {term_text((Factor(worst.name),))})"
    remedy = f"Add {term} to the formula." if rows.schema.formula else f"Fit a formula with {term}."
    caution = Finding(
        "clustering",
        f"The residuals cluster by {worst.name!r}: within each of its {worst.levels:,} levels they "
        f"have a correlation of about {worst.correlation:.2f}. For the intercept and for "
        "predictors that are constant within a level, the intervals may need to be "
        f"{worst.inflation**0.5:.2g} times as wide.",
        fit.problem.prior.extending(remedy),
        worst.name,
    )
    others = [finding for finding in fit.diagnostics._findings if finding.code != caution.code]
    return replace(fit, diagnostics=replace(fit.diagnostics, _findings=(*others, caution)))


def _candidates(fit: Fit, data: Any) -> Iterator[tuple[str, Array, Array | None]]:
    """Yield each column of labels or integers, with each row's level (or −1) and any numbers."""
    table, schema, kept = as_table(data), fit.problem.schema, fit.problem.training.kept
    taken = {*schema.row_arguments.values(), *term_inputs([schema.offsets])}
    taken.update(grouping.name for grouping in schema.groups)
    names = [name for name in table.names if name not in taken][:MOST_COLUMNS]
    with suppress(*_UNREADABLE):  # one look at a few rows rules out most measurements
        head = table.read(tuple(names), slice(0, 20))
        numeric = list(number_columns(head))
        fractional = np.any(np.nan_to_num(floats(head[numeric])) % 1, axis=0)
        names = [name for name in names if name not in itertools.compress(numeric, fractional)]
    for name in names:
        with suppress(*_UNREADABLE):
            column = table.read((name,), slice(None))[name]
            column = column if kept is None else column[kept]
            numbers = floats(column) if is_numeric(column) else None
            codes = np.where(missing_in(column), -1, pd.factorize(column)[0])
            shared = np.sum(np.bincount(codes + 1)[1:] > 1)
            if shared >= _FEWEST_LEVELS and (numbers is None or _are_codes(numbers, codes)):
                yield name, codes, numbers


def _are_codes(numbers: Array, codes: Array) -> bool:
    """Return whether whole numbers may name groups.

    They do not if one value prevails, as in counts.
    """
    whole = (numbers == np.floor(numbers)) & ~np.isinf(numbers) | np.isnan(numbers)
    return bool(whole.all() and np.bincount(codes + 1)[1:].max() < len(codes) / 2)


def _cuts(codes: Array, y: Array) -> bool:
    """Return whether the levels are ranges of y, as grades are of a score, or are y itself."""
    order = np.argsort(y[codes >= 0], kind="stable")
    ranked = codes[codes >= 0][order]
    return bool(np.count_nonzero(np.diff(ranked)) < np.count_nonzero(np.bincount(ranked)))


def _clustering(name: str, codes: Array, numbers: Array | None, residual: Array) -> _Clustering:
    """Estimate the intraclass correlation, from the products of residuals within each level.

    If the rows were independent, those would have random signs, whatever each level's variance.
    """
    r, level = residual[codes >= 0], codes[codes >= 0]
    r = np.clip(r - r.mean(), -2 * r.std(), 2 * r.std())  # a few far rows would hide the rest
    r -= r.mean()
    if numbers is not None:  # Curvature in a measurement needs a spline, not a random effect.
        x = numbers[codes >= 0]
        powers = np.vander((x - x.mean()) / x.std(), 4)
        r = r - powers @ np.linalg.lstsq(powers.T @ powers, r @ powers, rcond=1e-12)[0]
    size, total, squares, fourths = (np.bincount(level, part) for part in (None, r, r**2, r**4))
    size = np.maximum(size, 1)
    products = np.sum((total**2 - squares) / size)
    variances = np.maximum(squares**2 - fourths, 0) / size**2 + 1e-200
    z_score = products / np.sqrt(2 * variances.sum())
    # A χ² with these df is equally skewed.
    dof = 1 / np.sum((variances / variances.sum()) ** 1.5) ** 2
    correlation = min(products / np.sum(size - 1) / np.mean(r**2), 1.0)
    inflation = 1 + (size @ size / len(r) - 1) * correlation if correlation >= 0.01 else 1.0
    chance = chdtrc(dof, max(dof + z_score * np.sqrt(2 * dof), 0))
    return _Clustering(name, len(np.unique(level)), correlation, inflation, chance, z_score)
