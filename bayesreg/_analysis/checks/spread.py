"""Checks of the noise: a spread that changes, and tails that are heavier than a normal's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.linalg import norm
from scipy import special

from ..._core.findings import Finding
from ..._core.refusals import TIES_REMEDY, excessive_ties
from ..._data.encoding.encoding import term_text
from ..._data.formula.expressions import quoted
from ..._data.tables.frames import row_name
from ..._util.types import Array
from .cases import Cases, Explanation, centred_ranks

_FALSE_ALARMS = 0.002
_LEAST_RATIO = 1.6  # A smaller change in the spread does little to the intervals.
_MOST_LEVELS, _MOST_TERMS = 12, 10


class _Trend(NamedTuple):
    """A way in which the spread may change, with each case's bin along it."""

    z_score: float
    bins: Array
    column: str  # This is empty for the fitted values.
    terms: list[str]


def heteroscedasticity(cases: Cases) -> Explanation | None:
    """Test the ranks of the absolute residuals against each predictor and the fitted value."""
    if cases.problem.family:
        return None
    size = np.abs(cases.residual)
    trends = list(_trends(cases, centred_ranks(size)))
    least = -special.ndtri(_FALSE_ALARMS / 2 / max(len(trends), 1))
    clear = [trend for trend in trends if trend.z_score > least]
    for trend in sorted(clear, key=lambda trend: -trend.z_score * (1.0 if trend.column else 0.85)):
        counts = np.bincount(trend.bins)
        spreads = np.bincount(trend.bins, size) / np.maximum(counts, 1)
        common = spreads[counts >= max(0.05 * len(size), 5)]
        if len(common) and (ratio := common.max() / max(common.min(), 1e-300)) >= _LEAST_RATIO:
            growing = (
                any(not other.column for other in clear)
                and np.corrcoef(cases.fitted, size)[0, 1] > 0
            )
            leftover = cases.residual / np.maximum(spreads, common.min() or 1.0)[trend.bins]
            return Explanation(_finding(cases, trend, ratio, growing), leftover)
    return None


def _trends(cases: Cases, sizes: Array) -> Iterator[_Trend]:
    sizes = sizes / (sizes.std() or 1.0)

    def along(ranks: Array, column: str, terms: list[str]) -> _Trend:
        z_score = abs(ranks @ sizes) / (norm(ranks) or 1.0)
        return _Trend(
            float(z_score),
            np.digitize(ranks, [-1 / 3, 0 if len(np.unique(ranks)) == 2 else 1 / 3]),
            column,
            terms,
        )

    for name, column in cases.predictors.items():
        term = quoted(name)
        if name in cases.ranks:
            yield along(ranks := cases.ranks[name], name, [term])
            if len(np.unique(ranks[:200])) >= 5:
                yield along(centred_ranks(np.abs(ranks)), name, [f"ns({term}, df=2)"])
        elif 1 < len((codes := pd.factorize(column, use_na_sentinel=False))[1]) <= _MOST_LEVELS:
            statistic = np.sum(np.bincount(codes[0], sizes) ** 2 / np.bincount(codes[0]))
            chance = max(special.chdtrc(len(codes[1]) - 1, statistic), 1e-300)
            yield _Trend(-special.ndtri(chance / 2), codes[0], name, [f"C({term})"])
    if np.ptp(cases.fitted) > 1e-9 * np.abs(cases.fitted).max():
        yield along(centred_ranks(cases.fitted), "", [])


def _finding(cases: Cases, trend: _Trend, ratio: float, growing: bool) -> Finding:
    problem, schema = cases.problem, cases.problem.schema
    terms = trend.terms if trend.column else list(map(quoted, _main_predictors(cases)))
    options = problem.noise.remedy([*_noise_terms(cases), *terms])
    if options and "row_sigma" in schema.row_arguments:
        options = f"weights=1/row_sigma**2 and {options}"
    remedy = (
        problem.prior.extending(f"Model this with {options}.")
        if options
        else "Try the response on another scale."
    )
    if growing and problem.training.y.min() > 0 and "(" not in schema.response:
        remedy = (
            f"The spread grows with the mean, so try log({quoted(schema.response)}) as the "
            "response."
        )
        remedy = (
            problem.prior.extending(f"{remedy} Or model it with {options}.") if options else remedy
        )
    along = f"values of {trend.column!r}" if trend.column else "fitted values"
    return Finding(
        "heteroscedasticity",
        f"The noise is heteroscedastic: the residuals are {ratio:.2g} times as wide for some "
        f"{along} as for others, so the intervals are too narrow there and too wide "
        "elsewhere.",
        "Check the variances in row_cov." if problem.training.row_cov else remedy,
        trend.column,
    )


def _main_predictors(cases: Cases) -> list[str]:
    """Return the few predictors that between them give nearly all of the fitted values."""
    features, fitted = cases.problem.schema.features, cases.fitted - cases.fitted.mean()
    coef, parts = cases.fit.predictor.values["coef"].mean(axis=0), {}
    for name in cases.predictors:
        part = cases.rows.X[:, at := features.reading(name)] @ coef[at]
        parts[name] = part - part.mean()
    chosen, rest = list[str](), fitted
    while parts and len(chosen) < _MOST_TERMS and rest @ rest > 0.1 * fitted @ fitted:
        chosen.append(max(parts, key=lambda n: abs(parts[n] @ rest) / (norm(parts[n]) or 1.0)))
        added = parts.pop(chosen[-1])
        added = added / (norm(added) or 1.0)
        rest = rest - added * (added @ rest)
        parts = {name: part - added * (added @ part) for name, part in parts.items()}
    return chosen


def heavy_tails(cases: Cases) -> Explanation | None:
    problem, scores = cases.problem, (cases.residual - cases.residual.mean()) / cases.residual.std()
    if problem.family or problem.likelihood.robust:
        return None
    n, kurtosis, largest = len(scores), np.mean(scores**4) - 3, np.abs(scores).max()
    outlier = largest > max(-special.ndtri(0.001 / n), np.sqrt(0.05 * n))
    if kurtosis < max(3.0, 6 * np.sqrt(24 / n)) and not outlier:
        return None
    options = problem.noise.remedy(_noise_terms(cases), robust=True)
    if problem.schema.known_noise == "row_cov":
        options = f"random effects and row_sigma in place of row_cov, and {options}"
    remedy = problem.prior.extending(f"Check those rows, and model this with {options}.")
    if options is None:
        remedy = "Check those rows, and try the response on another scale, such as a power of it."
    elif ties := excessive_ties(problem):
        remedy = f"{ties} {TIES_REMEDY}"
    row = row_name(cases.rows.labels, int(np.abs(scores).argmax()))
    cause = (
        f"The residuals have heavy tails: their excess kurtosis is {kurtosis:.1f}, and {row} is "
        f"{largest:.1f} sds from the fit. A few outliers may dominate the results."
    )
    return Explanation(Finding("heavy tails", cause, remedy))


def _noise_terms(cases: Cases) -> list[str]:
    return list(map(term_text, cases.problem.schema.noise._spelled_out()))
