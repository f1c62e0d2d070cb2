"""A check for a clear effect that the prior has pulled far from where the data put it."""

import numpy as np
from scipy.special import ndtri, stdtrit

from ..._core.findings import Finding
from ..._core.level_pairs import LevelPairs
from ..._data.folds import case_count
from ..summaries.importance import terms
from .cases import Cases, Explanation

_FALSE_ALARMS = 0.02  # of the first condition. The others make them far rarer.
_LEAST_GAP = 1.5  # in posterior sds


def shrinkage(cases: Cases) -> Explanation | None:
    """Compare each coefficient's posterior with its unpenalised estimate, by one Newton step."""
    problem, pairs = cases.problem, LevelPairs.of(cases.problem)
    single = {term.columns[0] for term in terms(problem.schema.features) if len(term.columns) == 1}
    tested = np.intersect1d(problem.columns.shrunk, [*single, *(pairs.first + 1)]).astype(int)
    complete = len(cases.residual) == case_count(problem.training)
    if not (len(tested) and cases.is_narrow and complete):
        return None
    kept = np.delete(np.arange(len(problem.names)), pairs.first)
    X = np.asarray(cases.rows.X[:, kept])
    X = cases.weighted(np.column_stack([X, np.ones((len(X), int(problem.joint.intercept)))]))
    if problem.joint.intercept:
        X[:, :-1] -= np.outer(X[:, -1], X[:, -1] @ X[:, :-1]) / (X[:, -1] @ X[:, -1])
    norms = np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    gram = (X / norms).T @ (X / norms)
    inverse, at = np.linalg.pinv(gram, 1e-10, hermitian=True), np.searchsorted(kept, tested)
    identified = np.einsum("ij,ji->i", inverse[at], gram[:, at]) > 1 - 1e-6
    at, tested = at[identified], tested[identified]
    if not len(tested):
        return None

    draws = pairs.moved(0.0, cases.fit.predictor.thinned(1000).values["coef"])[1][:, tested]
    mean, sd = draws.mean(axis=0), draws.std(axis=0)
    step = (inverse @ (cases.residual @ X / norms))[at] / norms[at]
    z_scores = (mean + step) * norms[at] / np.sqrt(np.diag(inverse)[at])
    # A learned prior is right for a coefficient that is like the others, however much it shrinks.
    tail = _FALSE_ALARMS / 2 / max(len(at), 10)
    clear = np.abs(z_scores) > -ndtri(tail)
    if problem.prior.scale_site in problem.joint.learned and len(at) > 1:
        others = (z_scores @ z_scores - z_scores**2) / (len(at) - 1)
        clear &= np.abs(z_scores) > -stdtrit(max(len(at) - 1, 19), tail) * np.sqrt(others)
    gaps = clear * np.sign(z_scores) * step / np.maximum(sd, 1e-300)
    if gaps.max() < _LEAST_GAP:
        return None
    k = int(gaps.argmax())
    term = problem.schema.features.term_of[tested[k]]
    cause = (
        f"The estimate of {term!r} owes much to the prior: it is {mean[k]:.3g}, where the data "
        f"alone give {mean[k] + step[k]:.3g}, so its interval may miss the truth."
    )
    remedy = (
        f"If that effect is of interest, name it as treatment={term!r}, which leaves it unshrunk."
    )
    if problem.treatment:
        remedy = (
            f"If that effect is of interest too, give unpenalized=[{term!r}], as treatment= is "
            "taken."
        )
    column = problem.schema.features.restricted(
        np.flatnonzero(np.array(problem.schema.features.term_of) == term)
    ).inputs[0]
    return Explanation(Finding("shrinkage", cause, problem.prior.extending(remedy), column))
