"""A check for a random intercept that the model lacks, which makes its intervals too narrow."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..._core.findings import Finding
from ..._data.encoding.encoding import term_text
from ..._data.formula.expressions import quoted
from ..._data.tables.column_types import floats, is_numeric, missing_in
from ..._util.types import Array
from .cases import UNREADABLE, Cases, Explanation
from .curvature import curvature
from .score_test import score_test

_FALSE_ALARMS = 0.003  # for all columns together
_MANY_LEVELS = 10  # With fewer, a column may just as well be a predictor that was left out.


class _Candidate(NamedTuple):
    """A grouping as a formula spells it, each case's level or −1, and any numbers behind those."""

    term: str
    column: str
    codes: Array
    numbers: Array | None = None


class _Clustering(NamedTuple):
    candidate: _Candidate
    levels: int
    correlation: float  # of two residuals in one level
    chance: float
    z_score: float  # This still ranks the columns whose chances are all zero.


def missing_random_effect(cases: Cases) -> Explanation | None:
    """Test each column of labels for an intraclass correlation that would change the intervals."""
    tested = [_tested(candidate, cases) for candidate in _candidates(cases)]
    clear = [c for c in tested if c.chance * len(tested) < _FALSE_ALARMS and c.correlation >= 0.01]
    for found in sorted(clear, key=lambda clustering: -clustering.z_score)[:3]:
        bend = curvature(cases) if found.candidate.column in cases.numbers else None
        if bend and bend.finding.column == found.candidate.column:
            continue
        level = found.candidate.codes + 1
        sizes = np.maximum(np.bincount(level), 1)
        of_mean = np.sqrt(1 + (sizes @ sizes / len(level) - 1) * found.correlation)
        name, ratio = _widening(cases, level, found.correlation)
        if ratio >= 1.25:
            effect = f"the interval for {name!r} should be about {ratio:.2g} times as wide"
        elif found.correlation >= 0.08 or (found.levels >= _MANY_LEVELS and of_mean >= 1.4):
            effect = "the intervals for the intercept and for averages are too narrow"
        else:
            continue
        term, column = found.candidate[:2]
        remedy = (
            f"Add (1 | {term}) to the formula."
            if cases.problem.schema.formula
            else f"Fit a formula with (1 | {term})."
        )
        if found.levels < _MANY_LEVELS and term == quoted(column):
            remedy += f" If those levels are the only ones of interest, add C({term}) instead."
        cause = (
            f"The residuals cluster by {term}: within each of its {found.levels:,} levels they "
            f"have a correlation of about {found.correlation:.2f}, so {effect}."
        )
        leftover = cases.residual - (np.bincount(level, cases.residual) / sizes)[level]
        finding = Finding("clustering", cause, cases.problem.prior.extending(remedy), column)
        return Explanation(finding, leftover, found.levels)
    return None


def _tested(candidate: _Candidate, cases: Cases) -> _Clustering:
    """Test a candidate. If its levels are few, allow for what the predictors absorb of them."""
    found = _clustering(candidate, cases.residual)
    if found.levels >= _MANY_LEVELS or not cases.is_narrow:
        return found
    indicators = 1.0 * (candidate.codes[:, None] == np.unique(candidate.codes))
    return found._replace(chance=score_test(cases, cases.net(cases.residual), indicators)[0])


def _widening(cases: Cases, level: Array, correlation: float) -> tuple[str, float]:
    """Return the column whose standard error a random intercept would raise most, and the ratio."""
    at = cases.problem.schema.features.outside_smooths[:100]
    X = np.asarray(cases.rows.X[:, at])
    X, sizes = X - X.mean(axis=0), np.maximum(np.bincount(level), 1)
    if not X.any():
        return "", 1.0
    total = np.sum(X**2, axis=0)
    between = np.array([np.bincount(level, x) ** 2 / sizes for x in X.T])
    # This is the information on each slope under generalised least squares.
    within = np.maximum(total - between.sum(axis=1), 0) / max(1 - correlation, 0.01)
    information = within + between @ (1 / (1 + (sizes - 1) * correlation))
    ratios = np.sqrt(total / np.where(total > 0, information, 1.0))
    return cases.problem.names[at[ratios.argmax()]], float(ratios.max())


def _candidates(cases: Cases) -> Iterator[_Candidate]:
    """Yield each column of labels or codes, and each grouping within each factor of the model."""
    schema, order = cases.problem.schema, np.argsort(cases.rows.y, kind="stable")
    grouped, factors = {grouping.name for grouping in schema.groups}, schema.label_columns
    for name, column in (cases.others | cases.predictors).items():
        with suppress(*UNREADABLE):
            numbers = floats(column) if is_numeric(column) else None
            if name in grouped or (numbers is not None and np.any(np.nan_to_num(numbers) % 1)):
                continue
            codes = np.where(missing_in(column), -1, pd.factorize(column)[0])
            if name in cases.predictors and (name in factors or codes.max() == 1):
                for k, grouping in enumerate(schema.groups):
                    cells = pd.factorize(cases.rows.level[:, k] * (codes.max() + 2) + codes)[0]
                    if (
                        name not in grouping.inputs
                        and cells.max() >= len(np.unique(cases.rows.level[:, k]))
                        and _shared(cells) >= 5
                    ):
                        yield _Candidate(
                            f"{quoted(name)}:{term_text(grouping.by)}", grouping.name, cells
                        )
                continue
            enough = _shared(codes) >= (_MANY_LEVELS if name in cases.predictors else 3)
            if (
                enough
                and not _cuts(codes[order])
                and (numbers is None or _are_codes(numbers, codes))
            ):
                # A few codes are surely labels, and a cubic would fit them exactly.
                many = codes.max() >= _MANY_LEVELS - 1
                yield _Candidate(quoted(name), name, codes, numbers if many else None)


def _shared(codes: Array) -> int:
    """Return the number of levels that have several cases."""
    return int(np.sum(np.bincount(codes + 1)[1:] > 1))


def _are_codes(numbers: Array, codes: Array) -> bool:
    """Return whether whole numbers may name groups.

    They do not if one value prevails, as in counts.
    """
    whole = (numbers == np.floor(numbers)) & ~np.isinf(numbers) | np.isnan(numbers)
    return bool(whole.all() and np.bincount(codes + 1)[1:].max() < len(codes) / 2)


def _cuts(ranked: Array) -> bool:
    """Return whether the levels of cases in order of y are its ranges, as grades are."""
    ranked = ranked[ranked >= 0]
    return bool(np.count_nonzero(np.diff(ranked)) < np.count_nonzero(np.bincount(ranked)))


def _clustering(candidate: _Candidate, residual: Array) -> _Clustering:
    """Estimate the intraclass correlation, from the products of residuals within each level.

    If the rows were independent, those would have random signs, whatever each level's variance.
    """
    codes, numbers = candidate.codes, candidate.numbers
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
    chance = chdtrc(dof, max(dof + z_score * np.sqrt(2 * dof), 0))
    return _Clustering(candidate, len(np.unique(level)), correlation, chance, z_score)
