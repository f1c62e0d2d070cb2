"""The reference columns that unpenalised terms drop, written as sums of the remaining columns."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._util.types import Array
from .assembly import Term
from .encoding import Encoding, term_label

Product = frozenset[tuple[str, int]]  # columns of factors, by the factor's name and their position


def dropped_columns(
    features: Encoding, terms: Sequence[Term], shrunk: Array, intercept: bool
) -> tuple[Array, Array, Array]:
    """Return the positions, constants and weights of the columns that `terms` dropped.

    Each dropped column equals its constant plus the kept columns times its row of weights. The
    `shrunk` columns take no part, and a column that cannot be written in this way is left out.
    """
    if features.kept is None:
        return np.empty(0, int), np.empty(0), np.empty((0, len(features.names)))
    every = replace(features, kept=None).columns
    labels, names = set(map(term_label, terms)), {factor.name for term in terms for factor in term}
    kept, penalized = set(features.kept), set(shrunk.tolist())
    dropped = [j for j, (t, _) in enumerate(every) if j not in kept and term_label(t) in labels]
    sources = {
        j: _expanded(term, cell)
        for j, (term, cell) in enumerate(features.columns)
        if j not in penalized and any(factor.name in names for factor in term)
    }
    sums: list[dict[Product, float]] = [{frozenset(): float(intercept)}, *sources.values()]
    sums += [_expanded(*every[j]) for j in dropped]
    products = {product: i for i, product in enumerate(dict.fromkeys(itertools.chain(*sums)))}
    matrix = np.zeros((len(products), len(sums)))
    for j, signs in enumerate(sums):
        matrix[[products[product] for product in signs], j] = list(signs.values())
    known, wanted = np.hsplit(matrix, [1 + len(sources)])
    solution = np.round(np.linalg.lstsq(known, wanted)[0])
    exact = np.all(known @ solution == wanted, axis=0)
    weights = np.zeros((len(dropped), len(features.names)))
    weights[:, list(sources)] = solution[1:].T
    return np.array(dropped, dtype=int)[exact], solution[0, exact], weights[exact]


def _expanded(term: Term, cell: tuple[int, ...]) -> dict[Product, float]:
    """Multiply a column out, with each reference level written as one minus the other levels."""
    choices = [
        [([(factor.name, at)], 1)]
        if at or not factor.has_constant
        else [([], 1), *(([(factor.name, j)], -1) for j in range(1, len(factor.parts)))]
        for factor, at in zip(term, cell, strict=True)
    ]
    return {
        frozenset(part for parts, _ in chosen for part in parts): math.prod(s for _, s in chosen)
        for chosen in itertools.product(*choices)
    }
