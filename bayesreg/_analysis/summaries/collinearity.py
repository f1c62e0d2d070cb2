"""What the data determine among correlated predictors, such as the channels of a spectrum.

No single coefficient is known there, but the effects of their principal components are.
"""

from typing import NamedTuple

import numpy as np

from ..._util.types import Array
from ..fit import Fit
from .importance import TermColumns, centred, column_sds, groups
from .signs import assumed, is_away_from_zero, is_constrained
from .summary import Marginals, marginals

_CLOSE, _MOST_PATTERNS = 0.7, 5


class Component(NamedTuple):
    """A principal component of standardised columns.

    It is signed so that its effect is positive, unless that would lower all its main columns.
    """

    loadings: Array  # each column's correlation with it
    weights: Array  # it is X·weights, of sd 1
    draws: Array  # (chain, draw): the change in η for one sd of it
    assumed: bool  # whether the constraints on the coefficients decide the sign of that change


class CollinearSet(NamedTuple):
    columns: Array
    patterns: list[Component]  # those that carry the effect, largest first


def collinear_sets(fit: Fit, summary: Marginals, prob: float) -> list[CollinearSet]:
    """Find sets of dependent columns, and of correlated ones whose joint effect is hidden."""
    problem, sds = fit.problem, column_sds(fit)
    plain = [g[0] for g in groups(problem.schema.features) if len(g) == len(g[0].columns) == 1]
    columns = np.array([term.columns[0] for term in plain if _is_number(term)], dtype=int)
    columns = np.setdiff1d(columns[sds[columns] > 0], getattr(problem.treatment, "columns", []))
    if len(columns) < 2 or problem.statistics.count < 5:
        return []
    effect = (summary.mean * sds)[columns]
    clear, at = (summary.lower > 0) | (summary.upper < 0), problem.columns.constrained
    clear[at] = is_away_from_zero(summary.mean[at], summary.sd[at], prob)
    clear = clear[columns]
    Z = centred(fit, columns) / sds[columns]
    # This exceeds the largest correlation that chance gives among so many pairs.
    chance = np.tanh((2 * np.log(len(columns)) ** 0.5 + 1) / (problem.statistics.count - 3) ** 0.5)
    ties, result = _ties(Z, problem.statistics.count), []
    free = ~np.isin(np.arange(len(columns)), list(ties))
    for seed in np.argsort(-np.abs(effect))[:10].tolist():
        if seed in ties:
            members = ties[seed]
            ties = {j: tied for j, tied in ties.items() if j not in members}
        elif free[seed]:
            members = _linked(Z, seed, free, max(_CLOSE, chance))
            if len(members) < 2 or _told(Z[:, members], effect[members], clear[members]):
                continue
        else:
            continue
        at = columns[members]
        result.append(CollinearSet(at, _patterns(fit, Z[:, members], at, sds[at], prob)))
    return result


def _is_number(term: TermColumns) -> bool:
    return not term.has_cells and not any(factor.indicator for factor in term.factors)


def _ties(Z: Array, count: float) -> dict[int, Array]:
    """Return the set of each column that others determine exactly, as parts do their total.

    However clear their coefficients look, it is the prior that divides the effect among them.
    """
    if Z.shape[1] > min(count / 2, 1000):  # few rows tie columns by chance
        return {}
    variances, directions = np.linalg.eigh(Z.T @ Z)
    null = directions[:, variances < 1e-13 * variances[-1]]
    together = np.abs(null @ null.T) > 1e-6
    return {j: np.flatnonzero(row) for j, row in enumerate(together) if row[j] and row.sum() > 1}


def _linked(Z: Array, seed: int, free: Array, close: float) -> Array:
    """Get the free columns that a chain of high correlations links to `seed` and mark them used."""
    members = newest = np.array([seed])
    for _ in range(20):
        free[newest] = False
        scouts = newest[:: -(-len(newest) // 100)]
        newest = np.flatnonzero(free & (np.abs(Z[:, scouts].T @ Z) > close).any(axis=0))
        members = np.append(members, newest)
        if not len(newest):
            break
    free[members] = False
    return np.sort(members)


def _told(Z: Array, effect: Array, clear: Array) -> bool:
    """Return whether the clear coefficients alone give most of the columns' joint effect."""
    return bool(np.linalg.norm(Z @ (effect * ~clear)) < 0.5 * np.linalg.norm(Z @ effect))


def _patterns(fit: Fit, Z: Array, columns: Array, sds: Array, prob: float) -> list[Component]:
    _, singular, basis = np.linalg.svd(Z, full_matrices=False)
    kept = np.flatnonzero(singular > 1e-10 * singular[0])[:30]
    loadings = basis[kept] * singular[kept, None]
    steps = np.zeros((len(kept), len(fit.problem.names)))
    steps[:, columns] = loadings * sds
    draws = fit.draws["coef"] @ steps.T
    summary = marginals(draws, prob)
    size, sign = np.abs(summary.mean), np.where(summary.mean < 0, -1.0, 1.0)
    strong = np.abs(loadings) > 0.5 * np.abs(loadings).max(axis=1, keepdims=True)
    sign[~np.any(strong & (sign[:, None] * loadings > 0), axis=1)] *= -1
    telling = (summary.lower * summary.upper > 0) & (size > 0.15 * np.linalg.norm(size))
    if is_constrained(fit.problem, columns):
        telling &= is_away_from_zero(summary.mean, summary.sd, prob)
    order = [k for k in np.argsort(-size) if telling[k]][:_MOST_PATTERNS] or [0]
    forced = assumed(fit.problem, fit.predictor, lambda probe: steps @ probe.values["coef"].T)
    forced = np.broadcast_to(forced, len(steps))
    return [
        Component(
            sign[k] * loadings[k],
            sign[k] * basis[k] / singular[k] / sds,
            sign[k] * draws[..., k],
            bool(forced[k]),
        )
        for k in order
    ]
