"""Inclusion probabilities of terms and of sets of terms, under a prior that selects them."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..._core.prior import SelectionPrior
from ..._core.problem import Problem
from ..._engine.mcmc.convergence import standard_error
from ..._util.errors import InputError, check_count
from ..._util.types import Array


def selects(problem: Problem) -> bool:
    return isinstance(problem.prior, SelectionPrior)


def _firsts(problem: Problem) -> Array:
    """Return one column of each term that may be left out."""
    columns = problem.columns
    return columns.shrunk[np.unique(columns.term, return_index=True)[1]]


def term_names(problem: Problem) -> list[str]:
    return [problem.schema.features.term_of[j] for j in _firsts(problem)]


def included(problem: Problem, coef: Array) -> Array:
    """Return the inclusion indicators, as an array of shape (chain, draw, term)."""
    return (coef != 0)[..., _firsts(problem)]


def largest_error(problem: Problem, coef: Array) -> float | None:
    """Return the Monte Carlo standard error of the least precise inclusion probability."""
    if not selects(problem):
        return None
    indicators = included(problem, coef)
    share = indicators.mean(axis=(0, 1))
    doubtful = np.argsort(np.abs(share - 0.5))[:200]  # the others' errors are far smaller
    return float(standard_error(1.0 * indicators[..., doubtful]).max())


def top_models(problem: Problem, coef: Array, count: int) -> pd.DataFrame:
    if not selects(problem):
        raise InputError(
            "top_models() is for a fit of SpikeSlab that may leave terms out. For any other, use "
            "select()."
        )
    indicators, names = included(problem, coef), term_names(problem)
    sets = [tuple(np.flatnonzero(draw).tolist()) for draw in indicators.reshape(-1, len(names))]
    best = Counter(sets).most_common(check_count("count", count, 1))
    number = {terms: k for k, (terms, _) in enumerate(best)}
    visits = np.array([number.get(terms, -1) for terms in sets])[:, None] == np.arange(len(best))
    return pd.DataFrame(
        {
            "terms": [tuple(names[t] for t in terms) for terms, _ in best],
            "size": [len(terms) for terms, _ in best],
            "probability": visits.mean(axis=0),
            "mcse": standard_error(1.0 * visits.reshape(*indicators.shape[:2], -1)),
        }
    )


def rivals(problem: Problem, coef: Array) -> Iterator[tuple[list[str], float]]:
    """Yield sets of terms that replace each other, with the probability of at least one."""
    names, columns = term_names(problem), problem.columns
    indicators = included(problem, coef).reshape(-1, len(names))
    share, mean = indicators.mean(axis=0), coef.mean(axis=(0, 1))
    terms = np.argsort(-share, kind="stable")[:500]
    terms = terms[(share[terms] > 0.002) & (share[terms] < 0.95)]
    X = problem.statistics.matrix(problem.joint.intercept)
    parts = [X[:, at] @ mean[at] for at in (columns.shrunk[columns.term == t] for t in terms)]
    parts = [part / (np.linalg.norm(part) or 1.0) for part in parts]
    free = np.ones(len(terms), bool)
    for seed, part in enumerate(parts[:30]):
        if not free[seed]:
            continue
        near = np.flatnonzero(free & (np.abs(np.array(parts) @ part) > 0.7))
        # Only those that add to the probability, and so stand in for the others, belong.
        members, covered = [seed], indicators[:, terms[seed]].copy()
        while covered.mean() < 0.97 and len(near):
            added = indicators[~covered][:, terms[near]].sum(axis=0) / len(indicators)
            if added.max() < 0.01:
                break
            members.append(near[added.argmax()])
            covered |= indicators[:, terms[members[-1]]]
        by_chance = 1 - np.prod(1 - share[terms[members]])
        if len(members) > 1 and covered.mean() >= max(0.8, by_chance + 0.02):
            free[members] = False
            yield [names[t] for t in terms[members]], float(covered.mean())
