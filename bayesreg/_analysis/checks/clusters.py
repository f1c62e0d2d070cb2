"""A check for a random intercept that the model lacks, which makes its intervals too narrow."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..._core.findings import Finding
from ..._core.remedies import Remedy, Terms
from ..._data.encoding.encoding import term_inputs, term_text
from ..._data.folds import case_count
from ..._data.formula.expressions import quoted
from ..._util.types import Array
from .cases import Cases, Explanation, Rival, orthonormal
from .orders import orders_of
from .score_test import score_test
from .table import Labels
from .working_model import by_level

_FALSE_ALARMS = 0.003  # for all columns together
_LIKELY = 0.02  # With a smaller p-value, a grouping may explain what another check has found.
_MANY_LEVELS = 10  # With fewer, a column may just as well be a predictor that was left out.
_MOST_NESTED, _MOST_RIVALS = 20, 3


class _Candidate(NamedTuple):
    """A grouping that the model lacks.

    Attributes:
        term: The grouping as a formula spells it.
        name: The grouping in words.
        columns: The columns that it reads.
        labels: Each case's level.
        inner: If it is an unused column within a grouping of the model, that column alone.
        outer: The levels of the model's grouping that it splits, if it splits one.
    """

    term: str
    name: str
    columns: tuple[str, ...]
    labels: Labels
    inner: Labels | None = None
    outer: Array | None = None


class _Clustering(NamedTuple):
    candidate: _Candidate
    levels: int
    correlation: float  # of two residuals in one level
    chance: float
    z_score: float  # This still ranks the columns whose chances are all zero.


def missing_random_effects(cases: Cases) -> Iterator[Rival]:
    """Test each grouping for an intraclass correlation that would change the intervals."""
    tested = [_tested(candidate, cases) for candidate in _candidates(cases)]
    likely = [c for c in tested if c.chance < _LIKELY and c.correlation >= 0.01]
    likely.sort(key=lambda clustering: (clustering.chance, -clustering.z_score))
    for found in islice((c for c in likely if _is_a_grouping(c.candidate, cases)), _MOST_RIVALS):
        term, name, columns, labels = found.candidate[:4]
        level = labels.codes + 1
        sizes = np.maximum(np.bincount(level), 1)
        of_mean = np.sqrt(1 + (sizes @ sizes / len(level) - 1) * found.correlation)
        widest, ratio = _widening(cases, level, found.correlation, found.candidate.outer)
        if ratio >= 1.25:
            effect = f"the interval for {widest!r} should be about {ratio:.2g} times as wide"
        elif found.correlation >= 0.08 or (found.levels >= _MANY_LEVELS and of_mean >= 1.4):
            effect = (
                f"the intervals for {cases.problem.kind.baseline} and for averages are too narrow"
            )
        else:
            continue
        is_sample = len(level) < case_count(cases.problem.training)
        levels = "levels" if is_sample else f"{found.levels:,} levels"
        cause = (
            f"The residuals cluster by {term}: within each of its {levels} they "
            f"have a correlation of about {found.correlation:.2f}, so {effect}."
        )
        advice = "Look at whether the rows were sampled in those groups."
        if level.min() == 0:
            advice = "To give it a random effect, first fill in its missing values."
        few = found.levels < _MANY_LEVELS and len(columns) == 1
        remedy = Remedy(
            (*cases.supplying(columns), Terms((f"(1 | {term})",), columns=columns)),
            f"added a random intercept for each {name}",
            f"If those levels are the only ones of interest, add C({term}) instead." if few else "",
        )
        leftover = _decorrelated(cases.residual, level, found.correlation)
        explanation = Explanation(Finding("clustering", cause, advice, name), leftover)
        # A predictor's own levels can mimic a curve in it, which is the simpler account.
        head_start = -2.0 if columns[0] in cases.numbers and len(columns) == 1 else 0.0
        is_clear = found.chance * len(tested) < _FALSE_ALARMS
        yield Rival(explanation, [remedy], by_level(labels.codes), None, head_start, is_clear)


def _decorrelated(residual: Array, level: Array, correlation: float) -> Array:
    """Take out the share of each level's mean that makes such errors independent."""
    means, sizes = _fitted_by_levels(level, residual), np.bincount(level)[level]
    within = np.sum((residual - means) ** 2) / max(np.sum(1 - 1 / sizes), 1.0)
    rho = min(max(correlation, 1 - within / residual.var()), 0.9999)
    return residual - (1 - np.sqrt((1 - rho) / (1 + (sizes - 1) * rho))) * means


def _tested(candidate: _Candidate, cases: Cases) -> _Clustering:
    """Test a candidate. If its levels are few, allow for what the predictors absorb of them."""
    if candidate.outer is not None:
        return _nested_clustering(candidate, candidate.outer, cases.residual)
    found, codes = _clustering(candidate, cases.residual), candidate.labels.codes
    if found.levels >= _MANY_LEVELS or not cases.is_narrow:
        return found
    indicators = 1.0 * (codes[:, None] == np.unique(codes))
    return found._replace(chance=score_test(cases, cases.net(cases.residual), indicators)[0])


def _widening(
    cases: Cases, level: Array, correlation: float, outer: Array | None
) -> tuple[str, float]:
    """Return the column whose standard error a random intercept would raise most, and the ratio.

    The model already allows for whatever differs only between the levels of an `outer` grouping.
    """
    at = cases.problem.schema.features.outside_smooths[:100]
    X = np.asarray(cases.rows.X[:, at])
    X, sizes = X - X.mean(axis=0), np.maximum(np.bincount(level), 1)
    if not X.any():
        return "", 1.0
    if outer is not None:
        inside = X - np.transpose([_fitted_by_levels(outer, x) for x in X.T])
        X = inside * (np.sum(inside**2, axis=0) > 0.2 * np.sum(X**2, axis=0))
    total = np.sum(X**2, axis=0)
    between = np.array([np.bincount(level, x) ** 2 / sizes for x in X.T])
    # This is the information on each slope under generalised least squares.
    within = np.maximum(total - between.sum(axis=1), 0) / max(1 - correlation, 0.01)
    information = within + between @ (1 / (1 + (sizes - 1) * correlation))
    ratios = np.sqrt(total / np.where(total > 0, information, 1.0))
    return cases.problem.names[at[ratios.argmax()]], float(ratios.max())


def _candidates(cases: Cases) -> Iterator[_Candidate]:
    """Yield each way to group the cases once, by the fewest columns that give it."""
    groups = range(len(cases.problem.schema.groups))
    seen = {Labels(cases.rows.level[:, k]).partition for k in groups}
    found: dict[bytes, _Candidate] = {}
    for candidate in (*_columns(cases), *_nested(cases), *_series(cases)):
        if (partition := candidate.labels.partition) not in seen:
            found.setdefault(partition, candidate)
    yield from found.values()


def _columns(cases: Cases) -> Iterator[_Candidate]:
    for name, labels in cases.labels.items():
        fewest = _MANY_LEVELS if name in cases.predictors else 3
        if not _is_factor(name, cases) and labels.shared >= fewest and labels.may_be_codes:
            yield _Candidate(quoted(name), name, (name,), labels, outer=_outer(labels, cases))


def _outer(labels: Labels, cases: Cases) -> Array | None:
    """Return the levels of the model's finest grouping in which these levels are nested."""
    levels = [] if cases.rows.level is None else cases.rows.level.T
    outer = [level for level in levels if len(labels.within(level).sizes) == len(labels.sizes)]
    return max(outer, key=np.max, default=None)


def _nested(cases: Cases) -> Iterator[_Candidate]:
    """Yield each grouping of the model within another, within a factor, or split by a column."""
    groups = [
        _Candidate(term_text(g.by), g.name, term_inputs([g.by]), Labels(cases.rows.level[:, k]))
        for k, g in enumerate(cases.problem.schema.groups)
    ]
    for outer, inner in combinations(groups, 2):
        yield from _crossed(outer, inner, outer)
    for grouping, written in zip(groups, cases.problem.schema.groups, strict=True):
        columns = [
            _Candidate(quoted(name), name, (name,), labels)
            for name, labels in cases.labels.items()
            if name not in written.inputs
        ]
        for factor in [c for c in columns if _is_factor(c.name, cases)][:_MOST_NESTED]:
            yield from _crossed(factor, grouping, grouping)
        unused = [c for c in columns if c.name not in cases.problem.schema.inputs]
        for column in unused[:_MOST_NESTED]:
            yield from (
                c._replace(inner=column.labels) for c in _crossed(grouping, column, grouping)
            )


def _crossed(first: _Candidate, second: _Candidate, outer: _Candidate) -> Iterator[_Candidate]:
    """Yield the combinations of two groupings, if enough of them have several cases."""
    cells = second.labels.within(first.labels.codes)
    finer = len(cells.sizes) > max(len(first.labels.sizes), len(second.labels.sizes))
    if finer and cells.shared >= 5 and set(first.columns).isdisjoint(second.columns):
        columns = first.columns + second.columns
        term, name = f"{first.term}:{second.term}", f"{', '.join(columns[:-1])} and {columns[-1]}"
        yield _Candidate(term, name, columns, cells, None, outer.labels.codes)


def _series(cases: Cases) -> Iterator[_Candidate]:
    """Yield the series of a panel that two columns name together."""
    for order in orders_of(cases):
        if len(order.series) > 1:
            term = ":".join(map(quoted, order.series))
            yield _Candidate(term, " and ".join(order.series), order.series, Labels(order.codes))


def _is_factor(name: str, cases: Cases) -> bool:
    """Return whether each level of this column has a coefficient in the model."""
    schema = cases.problem.schema
    labelled = name in schema.label_columns or len(cases.labels[name].sizes) == 2
    return name in cases.predictors and labelled


def _is_a_grouping(candidate: _Candidate, cases: Cases) -> bool:
    """Rule out a column that leaks the outcome, or that is a predictor which the model lacks.

    A measurement or a rating is known by its levels' mean residuals, which mainly trace a trend.
    Codes can do so by chance, so more is asked of a column that is laid out as a design would be.
    """
    labels, inner = candidate.labels, candidate.inner
    if cases.leaks(labels if inner is None else inner):
        return False
    if inner is not None and _follows_the_response(inner, cases):
        return False
    if labels.numbers is None and inner is None:
        return True
    known = labels.codes >= 0
    codes, r = labels.codes[known], cases.residual[known] - cases.residual[known].mean()
    levels = len(labels.sizes)
    by_chance = (levels - 1) * np.var(r - (means := _fitted_by_levels(codes, r)))
    between = means @ means - (by_chance if levels >= _MANY_LEVELS else 0.0)
    if inner is not None:
        return bool(np.sum(_fitted_by_levels(inner.codes[known], r) ** 2) < 0.5 * between)
    assert labels.numbers is not None
    designed = labels.is_balanced or labels.is_contiguous
    trend = _trend(labels.numbers[known], r, 1 if designed else min((levels - 1) // 2, 3))
    return bool(trend @ trend < (0.9 if designed else 0.5) * between or (designed and levels < 4))


def _follows_the_response(labels: Labels, cases: Cases) -> bool:
    """Return whether a column's numbers all but repeat y, as arrests repeat crimes."""
    if labels.numbers is None:
        return False
    known = labels.codes >= 0
    y = (cases.rows.y / cases.rows.trials)[known]
    trend = _trend(labels.numbers[known], y - y.mean(), 1)
    return bool(trend @ trend > 0.8 * len(y) * y.var())


def _trend(x: Array, values: Array, degree: int) -> Array:
    """Return the least-squares polynomial in x through these values."""
    basis = orthonormal(np.vander((x - x.mean()) / (x.std() or 1.0), degree + 1))
    return basis @ (values @ basis)


def _fitted_by_levels(codes: Array, values: Array) -> Array:
    return (np.bincount(codes, values) / np.maximum(np.bincount(codes), 1))[codes]


def _without_main_effect(candidate: _Candidate, residual: Array) -> Array:
    """Return the residuals that have a level, less what a fixed effect would explain better."""
    (codes, numbers), inner = candidate.labels, candidate.inner
    r = residual[codes >= 0]
    r = np.clip(r - r.mean(), -2 * r.std(), 2 * r.std())  # A few far rows would hide the rest.
    if inner is not None:
        return r - _fitted_by_levels(inner.codes[codes >= 0], r)
    if numbers is not None and len(candidate.labels.sizes) >= _MANY_LEVELS:
        return r - _trend(numbers[codes >= 0], r, 3)
    return r - r.mean()


def _nested_clustering(candidate: _Candidate, outer: Array, residual: Array) -> _Clustering:
    """Apply the F test of a nested analysis of variance.

    The outer effects have been fitted, which makes the products of their residuals negative.
    """
    codes, levels = candidate.labels.codes, len(candidate.labels.sizes)
    r, outer, codes = (
        _without_main_effect(candidate, residual),
        outer[codes >= 0],
        codes[codes >= 0],
    )
    means, above = _fitted_by_levels(codes, r), len(np.unique(outer))
    if levels <= above or len(r) - levels < 5:
        return _Clustering(candidate, levels, 0.0, 1.0, 0.0)
    between = np.sum((means - _fitted_by_levels(outer, r)) ** 2) / (levels - above)
    ratio = between / max(np.sum((r - means) ** 2) / (len(r) - levels), 1e-300)
    correlation = (ratio - 1) / (ratio - 1 + len(r) / levels)
    # A spread that differs between the levels makes this test a little too ready.
    chance = min(3 * fdtrc(levels - above, len(r) - levels, ratio), 1.0)
    return _Clustering(candidate, levels, correlation, chance, (ratio - 1) * np.sqrt(levels / 2))


def _clustering(candidate: _Candidate, residual: Array) -> _Clustering:
    """Estimate the intraclass correlation, from the products of residuals within each level.

    If the rows were independent, those would have random signs, whatever each level's variance.
    """
    codes = candidate.labels.codes
    r, level = _without_main_effect(candidate, residual), codes[codes >= 0]
    size, total, squares, fourths = (np.bincount(level, part) for part in (None, r, r**2, r**4))
    size = np.maximum(size, 1)
    products = np.sum((total**2 - squares) / size)
    variances = np.maximum(squares**2 - fourths, 0) / size**2 + 1e-200
    z_score = products / np.sqrt(2 * variances.sum())
    # A χ² with these df is equally skewed.
    dof = 1 / np.sum((variances / variances.sum()) ** 1.5) ** 2
    correlation = min(products / np.sum(size - 1) / max(np.mean(r**2), 1e-300), 1.0)
    chance = chdtrc(dof, max(dof + z_score * np.sqrt(2 * dof), 0))
    return _Clustering(candidate, len(np.unique(level)), correlation, chance, z_score)
