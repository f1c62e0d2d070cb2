"""Checks for an effect that the prior has moved far from where the data put it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import fdtrc, ndtri, stdtrit

from ..._core.findings import Finding
from ..._core.level_pairs import LevelPairs
from ..._core.remedies import Option, Remedy
from ..._data.folds import case_count
from ..._util.types import Array
from ..summaries.importance import terms
from .cases import Cases, Explanation, orthonormal

_FALSE_ALARMS = 0.02  # of the first condition. The others make them far rarer.
_LEAST_GAP, _LEAST_BIAS = 1.5, 0.5  # in posterior sds
_FEWEST_FOR_SPARSE, _MOST_FLAT = 8, 3
_LONE_GAIN = 2.2  # A lone effect must raise the log likelihood by this, and the log of the columns.


class _Unshrunk:
    """The estimates that the data alone give, by one Newton step from the posterior mean."""

    def __init__(self, cases: Cases) -> None:
        problem = cases.problem
        self.cases, self.pairs = cases, LevelPairs.of(problem)
        self.kept = np.delete(np.arange(len(problem.names)), self.pairs.first)
        if mode := cases.fit.mode:  # A coefficient that is at its bound stays there.
            self.kept = np.setdiff1d(self.kept, problem.columns.at_bound(mode.coef))
        single = [t.columns[0] for t in terms(problem.schema.features) if len(t.columns) == 1]
        self.single = np.intersect1d(np.union1d(single, self.pairs.first + 1), self.kept).astype(
            int
        )

    @classmethod
    def of(cls, cases: Cases) -> "_Unshrunk | None":
        complete = len(cases.residual) == case_count(cases.problem.training)
        shrinks = len(cases.problem.columns.shrunk)
        unshrunk = cls(cases) if shrinks and cases.is_narrow and complete else None
        return unshrunk if unshrunk and len(unshrunk.kept) else None

    @cached_property
    def columns(self) -> Array:
        """The weighted columns, without what the intercept can fit of them."""
        X = self.cases.weighted(self.cases.X)
        if self.cases.problem.joint.intercept:
            ones = orthonormal(self.cases.weighted(np.ones((len(X), 1))))
            X = X - ones @ (ones.T @ X)
        return X

    def estimates(self, tested: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Return those columns that are identified, with their posterior means and sds.

        Then come the steps to the unshrunk estimates, and the standard errors of those.
        """
        X = self.columns[:, self.kept]
        norms = np.maximum(np.linalg.norm(X, axis=0), 1e-300)
        gram = (X / norms).T @ (X / norms)
        inverse, at = (
            np.linalg.pinv(gram, 1e-10, hermitian=True),
            np.searchsorted(self.kept, tested),
        )
        identified = np.einsum("ij,ji->i", inverse[at], gram[:, at]) > 1 - 1e-6
        at, tested = at[identified], tested[identified]
        draws = self.cases.fit.predictor.thinned(1000).values["coef"]
        draws = self.pairs.moved(0.0, draws)[1][:, tested]
        step = (inverse @ (self.cases.residual @ X / norms))[at] / norms[at]
        error = np.sqrt(np.diag(inverse)[at]) / norms[at]
        return tested, draws.mean(axis=0), np.maximum(draws.std(axis=0), 1e-300), step, error


def shrinkage(cases: Cases) -> Explanation | None:
    """Look for a clear effect that is unlike the others, but has been shrunk like them."""
    problem, unshrunk = cases.problem, _Unshrunk.of(cases)
    if unshrunk is None:
        return None
    tested, mean, sd, step, error = unshrunk.estimates(
        np.intersect1d(problem.columns.shrunk, unshrunk.single)
    )
    if not len(tested):
        return None
    z_scores, tail = (mean + step) / error, _FALSE_ALARMS / 2 / max(len(tested), 10)
    gaps, clear = np.sign(z_scores) * step / sd, np.abs(z_scores) > -ndtri(tail)
    lone = np.zeros(len(tested), bool)
    # A learned prior is right for a coefficient that is like the others, however much it shrinks.
    if problem.prior.scale_site in problem.joint.learned and len(tested) > 1:
        others = (z_scores @ z_scores - z_scores**2) / (len(tested) - 1)
        many = len(tested) >= _FEWEST_FOR_SPARSE
        tail /= 16 if many else 1  # The test for a lone effect takes most of the false alarms.
        clear &= np.abs(z_scores) > -stdtrit(max(len(tested) - 1, 19), tail) * np.sqrt(others)
        if many and gaps.max() >= _LEAST_GAP:
            lone = _are_lone(unshrunk, tested)
    gaps *= clear | lone
    if gaps.max() < _LEAST_GAP:
        return None
    k = int(gaps.argmax())
    term = problem.schema.features.term_of[tested[k]]
    cause = (
        f"The estimate of {term!r} owes much to the prior: it is {mean[k]:.3g}, where the data "
        f"alone give {mean[k] + step[k]:.3g}, so its interval may miss the truth."
    )
    advice = "Compare with a fit in which it is not shrunk."
    finding = Finding("shrinkage", cause, advice, _column_of(cases, term))
    return cases.explained(finding, _less_shrinkage(cases, term, bool(lone[k])))


def _are_lone(unshrunk: _Unshrunk, tested: Array) -> Array:
    """Return which columns stand out from others that have hardly any effect.

    The score is what the restricted likelihood of a ridge prior gains if one column is left flat.
    """
    cases, columns = unshrunk.cases, unshrunk.cases.problem.columns
    coef = cases.fit.predictor.values["coef"].mean(axis=0)
    flat = orthonormal(np.delete(unshrunk.columns, columns.shrunk, axis=1))
    X = unshrunk.columns[:, columns.shrunk]
    both = np.column_stack([X * columns.unit, cases.residual + X @ coef[columns.shrunk]])
    both -= flat @ (flat.T @ both)
    X, z, spare = both[:, :-1], both[:, -1], len(both) - len(flat.T) - 1
    squares, axes = np.linalg.eigh(X.T @ X)
    squares = np.maximum(squares, 0)
    signal = np.append(0, np.geomspace(0.03, 1e4, 40))  # a typical column's, over its noise
    prior = signal[:, None] / squares.mean()
    kept, along = 1 / (1 + prior * squares), axes.T @ (X.T @ z)
    total = z @ z - (prior * kept) @ along**2
    freed = ((kept * along) @ axes.T) ** 2 / np.maximum((kept * squares) @ axes.T**2, 1e-300)
    log_determinant = -np.log(kept).sum(axis=1)
    left = np.maximum(total[:, None] - freed, 1e-300)
    with_one = -(log_determinant[:, None] + spare * np.log(left)) / 2
    gains = with_one.max(axis=0) + np.min(log_determinant + spare * np.log(total)) / 2
    lone = (gains > _LONE_GAIN + np.log(len(gains))) & (signal[with_one.argmax(axis=0)] <= 0.5)
    return lone[np.searchsorted(columns.shrunk, tested)]


def _less_shrinkage(cases: Cases, term: str, lone: bool) -> Iterator[Remedy]:
    model, prose = cases.trial.call.model, f"left the effect of {term} unshrunk"
    if model is None:
        return
    # Those without a mode are sparse already, and they take no constraint.
    if lone and not (cases.problem.prior.no_mode or len(cases.problem.columns.constrained)):
        sparse = model._to_sparse_prior()
        note = "Its sparse prior lets a few effects escape."
        if not cases.problem.treatment:
            note += (
                f" If that effect was of interest from the start, give treatment={term!r} instead."
            )
        yield Remedy(
            (sparse,), f"used a {sparse.name} prior, which suits a few large effects", note
        )
    note = "That leaves it unshrunk, which is right if that effect is of interest."
    if not cases.problem.treatment:
        yield Remedy((Option("treatment", term),), prose, note)
    yield Remedy((Option("unpenalized", (*model.unpenalized, term)),), prose, note)


def confounding(cases: Cases) -> Explanation | None:
    """Look for an unpenalised effect that takes up what the prior shrinks from its confounders."""
    problem, unshrunk = cases.problem, _Unshrunk.of(cases)
    if unshrunk is None or problem.treatment:
        return None
    # Many unpenalised terms are more likely controls than effects under study.
    flat = np.intersect1d(problem.reduced.flat, unshrunk.single)
    flat = np.intersect1d(flat, problem.schema.features.outside_smooths)
    if not 0 < len(flat) <= _MOST_FLAT:
        return None
    tested, mean, sd, step, _ = unshrunk.estimates(flat)
    for k in np.argsort(-np.abs(step) / sd):
        if abs(step[k]) >= _LEAST_BIAS * sd[k] and _is_predicted(unshrunk, tested[k]):
            term = problem.schema.features.term_of[tested[k]]
            cause = (
                f"The shrunk columns predict {term!r}, so it takes up what the prior shrinks from "
                f"them: its estimate is {mean[k]:.3g}, where the data alone give "
                f"{mean[k] + step[k]:.3g}, and its interval may miss the truth."
            )
            advice = "Compare with a fit in which its confounders are not shrunk."
            prose = f"adjusted the effect of {term} for the shrinkage of its confounders"
            note = "That removes this bias, which matters if that effect is of interest."
            finding = Finding("confounding", cause, advice, _column_of(cases, term))
            return cases.explained(finding, [Remedy((Option("treatment", term),), prose, note)])
    return None


def _is_predicted(unshrunk: _Unshrunk, column: int) -> bool:
    """Apply an F test of the shrunk columns in a regression of this one on all the others."""
    X, shrunk = unshrunk.columns, unshrunk.cases.problem.columns.shrunk
    few, every = (orthonormal(np.delete(X, at, 1)) for at in (np.append(shrunk, column), column))
    before, after = (
        X[:, column] @ X[:, column] - np.sum((X[:, column] @ b) ** 2) for b in (few, every)
    )
    added, spare = len(every.T) - len(few.T), len(X) - len(every.T) - 1
    return bool(added and fdtrc(added, spare, (before - after) / added / (after / spare)) < 0.003)


def _column_of(cases: Cases, term: str) -> str:
    features = cases.problem.schema.features
    return features.restricted(np.flatnonzero(np.array(features.term_of) == term)).inputs[0]
