"""A check that a predictor has the same effect at every threshold of an ordered response.

It is Brant's (1990) test. Each threshold splits the response in two, and one step of logistic
regression from the fit estimates how far that split's own coefficients would differ.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core.findings import Finding
from ..._util.types import Array
from ..summaries import importance
from .cases import Cases, Explanation, orthonormal

_MOST_SPLITS, _MOST_TERMS, _WIDEST = 5, 40, 60
_FEWEST = 15  # A split needs this many cases on each side.
_LEAST = 0.25  # A smaller difference in the log odds, for an sd of the term, does not matter.


class _Splits(NamedTuple):
    """Some thresholds, with each case's fitted probability of lying above each, and if it does."""

    at: Array
    fitted: Array
    observed: Array


class _Departure(NamedTuple):
    """How a term's effect differs between the splits, and the two at which it differs most."""

    p_value: float
    size: float
    splits: tuple[int, int]


def odds_not_proportional(cases: Cases) -> Explanation | None:
    if not cases.problem.kind.has_levels:
        return None
    eta = cases.fit.predictor.mean_linear_predictor(cases.rows)
    if len((splits := _splits(cases, eta)).at) < 2:
        return None
    tested = [(_departure(splits, *pair), term) for term, *pair in _terms(cases, eta)]
    explained = {finding.column for finding in cases.found}
    clear = [
        (departure, term)
        for departure, term in tested
        if departure.p_value * len(tested) < 0.002
        and departure.size > _LEAST
        and explained.isdisjoint(term.inputs)
    ]
    if not clear:
        return None
    departure, term = min(clear, key=lambda pair: (pair[0].p_value, -pair[0].size))
    response, name = cases.problem.schema.response, " and ".join(term.inputs)
    low, high = (cases.problem.schema.levels[splits.at[k]] for k in departure.splits)
    cause = (
        f"The odds are not proportional in {name}: its effect on whether {response} is above "
        f"{low!r} differs from its effect on whether it is above {high!r}. The fit's odds ratio is "
        "an average of such effects, and its probabilities of single levels may be off."
    )
    advice = "To see each effect, fit each of those two questions with family='binomial'."
    return Explanation(Finding("proportional odds", cause, advice, name))


def _splits(cases: Cases, eta: Array) -> _Splits:
    observed = cases.rows.y[:, None] > np.arange(len(cases.problem.schema.thresholds))
    above = observed.sum(axis=0)
    at = np.flatnonzero(np.minimum(above, len(eta) - above) >= _FEWEST)
    at = at[np.linspace(0, len(at) - 1, min(len(at), _MOST_SPLITS)).round().astype(int)]
    fitted = np.array([cases.problem.cumulative.above(k, eta, cases.fit.medians) for k in at])
    return _Splits(at, fitted, observed[:, at].T)


def _terms(cases: Cases, eta: Array) -> Iterator[tuple[importance.TermColumns, Array, Array]]:
    """Yield the largest terms, each with orthonormal bases of its columns and of the others.

    Where the columns are many, the rest of the linear predictor stands for the others.
    """
    X, coef = cases.rows.X, cases.fit.predictor.mean_coef
    sizes = np.abs(coef) * importance.column_sds(cases.fit)
    terms = importance.terms(cases.problem.schema.features)
    is_narrow = cases.is_narrow and X.shape[1] <= _WIDEST
    for term in sorted(terms, key=lambda term: -sizes[term.columns].sum())[:_MOST_TERMS]:
        if len(term.columns) > _WIDEST:
            continue
        own = np.asarray(X[:, term.columns])
        others = (eta - own @ coef[term.columns])[:, None]
        if is_narrow:
            others = np.delete(np.asarray(X), term.columns, axis=1)
        others = orthonormal(np.column_stack([np.ones(len(eta)), others - others.mean(axis=0)]))
        own = own - own.mean(axis=0)
        own = orthonormal(own - others @ (others.T @ own), np.linalg.norm(own, axis=0))
        if own.size:
            yield term, own, others


def _departure(splits: _Splits, own: Array, others: Array) -> _Departure:
    X, width = np.column_stack([own, others]), own.shape[1]
    fitted, residuals = splits.fitted, splits.observed - splits.fitted
    # By split, the change in the term's coefficients that a unit of each case's residual makes.
    influence = [
        X @ np.linalg.inv((X.T * p * (1 - p)) @ X + 1e-10 * np.eye(len(X.T)))[:, :width]
        for p in fitted
    ]
    by_case = np.hstack([part * r[:, None] for part, r in zip(influence, residuals, strict=True)])
    pairs = list(zip(influence, fitted, strict=True))
    expected = np.block(
        [[(a.T * (np.minimum(p, q) - p * q)) @ b for b, q in pairs] for a, p in pairs]
    )
    steps = np.kron(np.diff(np.eye(len(fitted)), axis=0), np.eye(width))
    changes = by_case.sum(axis=0)

    def wald(covariance: Array) -> float:
        inverse = np.linalg.pinv(steps @ covariance @ steps.T, hermitian=True)
        return float(steps @ changes @ inverse @ steps @ changes)

    # The expected covariance is too small if a rare event happens, and the observed if none does.
    statistic = min(wald(expected), wald(by_case.T @ by_case))

    def squared_size(pair: tuple[int, int]) -> float:
        """Return the mean square over the cases of the difference, less what chance adds to it."""
        difference = (
            steps[pair[0] * width : pair[1] * width].reshape(-1, width, len(changes)).sum(0)
        )
        chance = np.trace(difference @ expected @ difference.T)
        return float(np.sum((difference @ changes) ** 2) - chance) / len(X)

    widest = max(combinations(range(len(fitted)), 2), key=squared_size)
    return _Departure(
        special.chdtrc(len(steps), statistic), max(squared_size(widest), 0) ** 0.5, widest
    )
