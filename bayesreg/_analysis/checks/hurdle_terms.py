"""A check that a hurdle has whatever the formula has, wherever that changes the share of zeros."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from ..._core.findings import Finding
from ..._core.remedies import Remedy
from ..._data.design import Design
from ..._data.encoding.encoding import term_inputs, term_text
from ..._data.formula.expressions import quoted
from ..._util.errors import listed
from ..._util.types import Array
from ..fit import Fit
from .cases import FEWEST_CASES, checked_rows, orthonormal
from .trial import Trial
from .zeros import formula_terms, hurdle_text

_FALSE_ALARM = 0.002
_LEAST_SD = 0.2  # A term matters if it moves the log odds by at least this sd.
_MOST_TERMS, _MOST_COLUMNS = 300, 100


def missing_hurdle_terms(fit: Fit, trial: Trial) -> Finding | None:
    """Make a score test of each term of the formula, and then of each grouping."""
    if not fit.problem.kind.has_hurdle or fit.problem.rows is None:
        return None
    rows = fit.problem.training.take(checked_rows(fit.problem.training))
    if min(np.sum(rows.y > 0), np.sum(rows.y == 0)) < FEWEST_CASES / 2:
        return None
    p = fit.predictor.two_parts.probability(fit.medians, rows)
    residual, variance = (rows.y > 0) - p, np.maximum(p * (1 - p), 1e-12)
    if lacking := _lacking_terms(rows, residual, variance):
        columns = list(dict.fromkeys(name for names in lacking.values() for name in names))
        finding = Finding(
            "hurdle terms",
            f"The share of zeros changes with {listed(columns)} in a way that the hurdle's terms "
            "miss, so the effects on the mean are biased.",
            "Add that to the hurdle's terms.",
            columns[0],
        )
        return trial.offer(finding, _with_terms(fit, trial, list(lacking)))
    levels = () if rows.level is None else rows.level.T
    for grouping, level in zip(rows.schema.groups, levels, strict=True):
        if _are_clustered(level, residual, variance):
            finding = Finding(
                "clustered zeros",
                f"The share of zeros differs between the levels of {grouping.name!r}, and a hurdle "
                "has no random effects. So the intervals of the hurdle's coefficients, and of the "
                "effects on the mean, may be too narrow.",
                "Check those with a logistic regression of whether the response is above zero, "
                "which can have the random effects.",
                grouping.name,
            )
            factor = ":".join(f"C({quoted(name)})" for name in term_inputs([grouping.by]))
            few = grouping.size <= min(_MOST_COLUMNS, len(level) / 8)
            return trial.offer(finding, _with_terms(fit, trial, [factor]) if few else ())
    return None


def _lacking_terms(rows: Design, residual: Array, variance: Array) -> dict[str, tuple[str, ...]]:
    """Return the text and the columns of each term that is needed, adding the clearest in turn."""
    root = np.sqrt(variance)[:, None]

    def weighted(X: Array) -> Array:
        return root * (X - X.mean(axis=0))

    terms = [pair for pair in formula_terms(rows) if 0 < len(pair[1]) <= _MOST_COLUMNS]
    left = {term: weighted(np.asarray(rows.X[:, at])) for term, at in terms[:_MOST_TERMS]}
    basis, scaled = orthonormal(np.c_[root, weighted(rows.Z)]), residual / root[:, 0]
    level, found = _FALSE_ALARM / max(len(left), 1), {}
    while left:
        added = {
            term: orthonormal(X - basis @ (basis.T @ X), np.linalg.norm(X, axis=0))
            for term, X in left.items()
        }
        scores = {term: (np.sum((scaled @ X) ** 2), X.shape[1]) for term, X in added.items()}
        needed = {
            term: score - df
            for term, (score, df) in scores.items()
            if df
            and special.chdtrc(df, score) < level
            and score - df > _LEAST_SD**2 * variance.sum()
        }
        if not needed:
            break
        best = max(needed, key=needed.__getitem__)
        found[hurdle_text(best)], basis = term_inputs([best]), np.c_[basis, added[best]]
        del left[best]
    return found


def _are_clustered(level: Array, residual: Array, variance: Array) -> bool:
    """Test the products of the residuals of each two cases in one group."""

    def pairs(values: Array) -> float:
        return np.sum(np.bincount(level, values) ** 2) - values @ values

    products, information = pairs(residual), pairs(variance)
    if information < 1e-6:
        return False
    # A few groups give the sum a long tail, like that of a χ² with their effective number.
    sizes = np.bincount(level, variance)
    df = np.sum(sizes**2) ** 3 / np.sum(sizes**3) ** 2
    chance = special.chdtrc(df, max(df + products * np.sqrt(df / information), 0.0))
    return bool(chance < _FALSE_ALARM and products > _LEAST_SD**2 * information)


def _with_terms(fit: Fit, trial: Trial, new: list[str]) -> Iterator[Remedy]:
    if (model := trial.call.model) is not None:
        own = (
            t for t in fit.problem.schema.noise._spelled_out() if not any(f.indicator for f in t)
        )
        terms = " + ".join(dict.fromkeys([*map(term_text, own), *new]))
        yield Remedy((model._with_hurdle(terms),), f"added {' + '.join(new)} to the hurdle")
