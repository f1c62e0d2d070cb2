"""Checks of the noise: a spread that changes, and tails that are heavier than a normal's."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.linalg import norm
from scipy import special

from ..._core.findings import Finding
from ..._core.refusals import TIES_REMEDY, excessive_ties
from ..._core.remedies import Remedy
from ..._data.encoding.encoding import Encoding, term_text
from ..._data.formula.expressions import quoted
from ..._data.formula.parser import parse_noise_terms
from ..._data.tables.frames import row_name
from ..._util.errors import InputError
from ..._util.types import Array
from .cases import Cases, Explanation, centred_ranks
from .scales import Regression, noise_sds, with_other_scales

_FALSE_ALARMS = 0.002
_LEAST_RATIO = 1.6  # A smaller change in the spread does little to the intervals.
_MOST_LEVELS, _MOST_TERMS, _ROUNDS = 12, 10, 4
_MARGIN = 0.9  # A remedy must pass the test with this much room, since it is only roughly fitted.


class _Trend(NamedTuple):
    """A way in which the spread may change, with each case's bin along it."""

    z_score: float
    bins: Array
    column: str  # This is empty for the fitted values.


class _Change(NamedTuple):
    """A clear change in the spread: along what, by what ratio, and each case's spread."""

    column: str
    ratio: float
    spreads: Array


def heteroscedasticity(cases: Cases) -> Explanation | None:
    if cases.problem.kind.linked or (change := _change_in_spread(cases)) is None:
        return None
    ratio = f"{change.ratio:.2g}" if change.ratio < 99 else "over 100"
    along = f"values of {change.column!r}" if change.column else "fitted values"
    cause = (
        f"The noise is heteroscedastic: the residuals are {ratio} times as wide for "
        f"some {along} as for others, so the intervals are too narrow there and too wide elsewhere."
    )
    advice = {
        None: "Look for a scale of the response on which its spread is even.",
        "row_sigma": "Check row_sigma. If it is only relative, give weights=1/row_sigma**2.",
        "row_cov": "Check the variances in row_cov.",
    }[cases.problem.schema.known_noise]
    terms = _noise_terms(cases, change.column)
    own = map(term_text, cases.problem.schema.noise._spelled_out())
    written = " + ".join(dict.fromkeys([*own, *(text for text, _ in terms.values())]))
    prose = f"let the spread of the errors depend on {' and '.join(terms)}"
    changes = cases.trial.noise(lambda model, noise: model._with_noise_terms(noise, written))
    Z = np.column_stack([np.empty((len(cases.residual), 0)), *(Z for _, Z in terms.values())])
    remedies = with_other_scales(
        cases,
        [Remedy((errors,), prose) for errors in changes if terms],
        lambda regression: regression.gaussian(terms=Z),
        lambda other: _change_in_spread(other, _MARGIN) is None,
    )
    finding = cases.trial.offer(
        Finding("heteroscedasticity", cause, advice, change.column), remedies
    )
    leftover = cases.residual / (noise_sds(cases.residual, Z) if terms else change.spreads)
    return Explanation(finding, leftover)


def _change_in_spread(
    cases: Cases, margin: float = 1.0, scale: Array | float = 1.0
) -> _Change | None:
    """Test the ranks of the absolute residuals against each predictor and the fitted value."""
    size = np.abs(cases.residual / scale)
    trends = list(_trends(cases, centred_ranks(size)))
    least = -margin * special.ndtri(_FALSE_ALARMS / 2 / max(len(trends), 1))
    clear = [trend for trend in trends if trend.z_score > least]
    for trend in sorted(clear, key=lambda trend: -trend.z_score * (1.0 if trend.column else 0.85)):
        counts = np.bincount(trend.bins)
        spreads = np.bincount(trend.bins, size) / np.maximum(counts, 1)
        common = spreads[counts >= max(0.05 * len(size), 5)]
        if (
            len(common)
            and (ratio := common.max() / max(common.min(), 1e-300)) >= _LEAST_RATIO**margin
        ):
            return _Change(
                trend.column, ratio, np.maximum(spreads, common.min() or 1.0)[trend.bins]
            )
    return None


def _trends(cases: Cases, sizes: Array) -> Iterator[_Trend]:
    sizes = sizes / (sizes.std() or 1.0)

    def along(ranks: Array, column: str) -> _Trend:
        z_score = abs(ranks @ sizes) / (norm(ranks) or 1.0)
        bins = np.digitize(ranks, [-1 / 3, 0 if len(np.unique(ranks)) == 2 else 1 / 3])
        return _Trend(float(z_score), bins, column)

    for name, column in cases.predictors.items():
        if name in cases.ranks:
            yield along(ranks := cases.ranks[name], name)
            if len(np.unique(ranks[:200])) >= 5:
                yield along(centred_ranks(np.abs(ranks)), name)
        elif 1 < len((codes := pd.factorize(column, use_na_sentinel=False))[1]) <= _MOST_LEVELS:
            statistic = np.sum(np.bincount(codes[0], sizes) ** 2 / np.bincount(codes[0]))
            chance = max(special.chdtrc(len(codes[1]) - 1, statistic), 1e-300)
            yield _Trend(-special.ndtri(chance / 2), codes[0], name)
    if np.ptp(cases.fitted) > 1e-9 * np.abs(cases.fitted).max():
        yield along(centred_ranks(cases.fitted), "")


def _noise_terms(cases: Cases, column: str) -> dict[str, tuple[str, Array]]:
    """Add terms until the spread is even. Return each by its column, with its text and values."""
    terms: dict[str, tuple[str, Array]] = {}
    for _ in range(_ROUNDS):
        names = [column] if column else _main_predictors(cases)
        for name in names[: _MOST_TERMS - len(terms)]:
            others = [Z for other, (_, Z) in terms.items() if other != name]
            if best := _best_form(cases, name, others, again=name in terms and bool(column)):
                terms[name] = best
        if not terms:
            break
        sds = noise_sds(cases.residual, np.column_stack([Z for _, Z in terms.values()]))
        if (left := _change_in_spread(cases, _MARGIN, sds)) is None:
            break
        column = left.column
    return terms


def _best_form(
    cases: Cases, name: str, others: list[Array], again: bool
) -> tuple[str, Array] | None:
    """Choose how a column enters the noise. If it is needed `again`, a curve costs less."""
    if name not in cases.numbers:
        codes, levels = pd.factorize(cases.predictors[name], use_na_sentinel=False)
        few = len(levels) <= _MOST_LEVELS
        return (f"C({quoted(name)})", np.eye(len(levels))[codes, 1:]) if few else None
    (text, _), x = cases.as_modelled[name], cases.numbers[name]
    forms, distinct = [text], len(np.unique(x))
    dated = name in {date.name for date in cases.problem.schema.dates}
    if text == quoted(name) and x.min() > 0 and distinct > 2 and not dated:
        forms.append(f"log({text})")
    forms += [f"ns({text.strip('{}')}, df={df})" for df in (2, 4) if distinct > df]
    scored = []
    for form in forms:
        with suppress(InputError):
            frame = pd.DataFrame({name: x})
            Z = np.asarray(Encoding.learn(parse_noise_terms(form, [name]), frame).encode(frame))
            sds = noise_sds(cases.residual, np.column_stack([*others, Z]))
            squares = (cases.residual / sds) ** 2
            score = -np.sum(np.log(sds) + squares / 2)
            cost = (1 if again else 3) * Z.shape[1] + (form != text)
            scored.append((score, cost, squares.var() / 2, form, Z))
    if not scored:
        return None
    chance = max(min(form[2] for form in scored), 1.0)  # Heavy tails raise the gains of chance.
    return max(scored, key=lambda form: form[0] - chance * form[1])[3:]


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


def gross_outliers(cases: Cases) -> Explanation | None:
    """Look for a few cases with most of the residual variance. They distort the others."""
    squares = np.sort(cases.residual**2)[::-1]
    shares = np.cumsum(squares) / squares.sum()
    is_gross = shares[0] > 0.5 or shares[len(squares) // 100] > 0.8
    explanation = heavy_tails(cases) if is_gross else None
    return explanation and explanation._replace(explains_everything=True)


def heavy_tails(cases: Cases) -> Explanation | None:
    problem = cases.problem
    if not (problem.likelihood.normal_errors and _has_heavy_tails(cases.residual)):
        return None
    scores = (cases.residual - cases.residual.mean()) / cases.residual.std()
    row = row_name(cases.rows.labels, int(np.abs(scores).argmax()))
    cause = (
        f"The residuals have heavy tails: their excess kurtosis is {np.mean(scores**4) - 3:.1f}, "
        f"and {row} is {np.abs(scores).max():.1f} sds from the fit. A few outliers may dominate "
        "the results, so check those rows."
    )
    advice = "Look for a scale of the response on which they are not extreme."
    if ties := excessive_ties(problem):
        advice = f"{ties} {TIES_REMEDY}"
    changes = cases.trial.noise(lambda model, noise: model._with_heavy_tails(noise))
    prose = "used heavy-tailed errors, which discount outliers"
    remedies = with_other_scales(
        cases,
        [Remedy((errors,), prose) for errors in changes],
        Regression.student,
        lambda other: not _has_heavy_tails(other.residual, _MARGIN),
    )
    return cases.explained(Finding("heavy tails", cause, advice), remedies)


def _has_heavy_tails(residual: Array, margin: float = 1.0) -> bool:
    scores, n = (residual - residual.mean()) / residual.std(), len(residual)
    outlier = np.abs(scores).max() > margin * max(-special.ndtri(0.001 / n), np.sqrt(0.05 * n))
    return bool(outlier or np.mean(scores**4) - 3 >= margin * max(3.0, 6 * np.sqrt(24 / n)))
