"""The importance of each term: the sd, over the rows, of its part of the linear predictor."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._data.encoding.encoding import Encoding, term_label
from ..._data.encoding.factor import Factor
from ..._linalg.qr import triangle
from ..._util.threads import slices
from ..._util.types import Array
from ..fit import Fit
from .signs import is_away_from_zero, is_constrained
from .summary import marginals


class TermColumns(NamedTuple):
    label: str
    columns: list[int]
    factors: tuple[Factor, ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        """The table's columns that it reads.

        A missingness indicator counts as a column of its own.
        """
        read = ((f.name,) if f.indicator else f.inputs for f in self.factors)
        return tuple(dict.fromkeys(name for names in read for name in names))

    @property
    def has_cells(self) -> bool:
        """Whether each column marks the rows of one level, or of one combination of levels."""
        return all(factor.categorical for factor in self.factors)


def terms(features: Encoding) -> list[TermColumns]:
    columns, factors = defaultdict(list), {term_label(term): term for term in features.terms}
    for j, label in enumerate(features.term_of):
        columns[label].append(j)
    return [
        TermColumns(label, at, factors.get(label) or (Factor(label),))
        for label, at in columns.items()
    ]


def groups(features: Encoding) -> list[list[TermColumns]]:
    """Group the terms that read the same columns of the table, so that none can change alone."""
    grouped: dict[int, list[TermColumns]] = {}
    home: dict[str, int] = {}
    for k, term in enumerate(terms(features)):
        linked = sorted({home[name] for name in term.inputs if name in home})
        grouped[k] = [*(other for at in linked for other in grouped.pop(at)), term]
        home |= {name: k for other in grouped[k] for name in other.inputs}
    return list(grouped.values())


def centred(fit: Fit, columns: list[int] | Array) -> Array:
    """Return a short matrix whose cross-products are the covariances of these columns of X."""
    statistics = fit.problem.statistics
    return statistics.matrix(True)[:, columns] / np.sqrt(statistics.total_weight)


def column_sds(fit: Fit) -> Array:
    """Return the sd of each column, or of its true values if it has errors."""
    matrix = fit.problem.statistics.matrix(True)[:, :-1]
    sds = np.sqrt(np.einsum("ij,ij->j", matrix, matrix) / fit.problem.statistics.total_weight)
    if truth := fit.problem.likelihood.true_predictors:
        sds[truth.positions] = truth.sds(fit.medians)
    return sds


def column_totals(fit: Fit) -> Array:
    """Return the sum of each column, which for a level is its number of rows."""
    statistics = fit.problem.statistics
    return np.round((statistics.origin + statistics.plain_mean)[:-1] * statistics.count, 6) + 0.0


def spread(X: Array, coef: Array, columns: list[int] | Array | slice) -> Array:
    """Return ‖X·θ‖ for each draw of θ, which is these columns of `coef`."""
    root = triangle(np.array(X, order="F")) if len(X) > X.shape[1] else X
    blocks = slices(len(coef), 2**22 // X.shape[1])
    return np.concatenate([np.linalg.norm(coef[b][:, columns] @ root.T, axis=1) for b in blocks])


def importance(fit: Fit, prob: float) -> pd.DataFrame:
    coef, features = fit.predictor.values["coef"], fit.problem.schema.features
    alone = np.array(marginals(coef, prob, absolute=True)) * column_sds(fit)
    rows, widths = {}, dict[str, int]()
    for group in groups(features):
        widths |= {term.label: len(term.columns) for term in group}
        if len(group) == len(group[0].columns) == 1:
            rows[group[0].label] = alone[:, group[0].columns[0]]
        else:
            rows |= {
                label: np.ravel(marginals(spread(X, draws, slice(None))[:, None], prob))
                for label, X, draws in _untangled(fit, group)
            }
    columns = ["mean", "sd", "lower", "median", "upper"]
    table = pd.DataFrame(np.reshape(list(rows.values()), (-1, 5)), list(rows), columns)
    table = table.drop(columns="median").assign(columns=[widths[label] for label in rows])
    return table.sort_values("mean", ascending=False, kind="stable").rename_axis("term")


def evident(fit: Fit, labels: Collection[str], prob: float) -> set[str]:
    """Return those of these terms whose part of the fit has a credible region without zero."""
    found = set()
    for group in groups(fit.problem.schema.features):
        if any(term.label in labels for term in group):
            parts = (part for part in _untangled(fit, group) if part[0] in labels)
            found |= {label for label, X, coef in parts if excludes_zero(X, coef, prob)}
            found -= {term.label for term in group if _may_be_at_its_bound(fit, term, prob)}
    return found


def _may_be_at_its_bound(fit: Fit, term: TermColumns, prob: float) -> bool:
    """Return whether a term is constrained, and none of its coefficients is clearly not zero."""
    if not is_constrained(fit.problem, term.columns):
        return False
    coef, each = fit.predictor.values["coef"][:, term.columns], prob ** (1 / len(term.columns))
    return not is_away_from_zero(coef.mean(axis=0), coef.std(axis=0), each).any()


def excludes_zero(X: Array, coef: Array, prob: float) -> bool:
    """Return whether X·θ = 0 lies outside the ellipsoid that holds `prob` of the draws.

    For one column that is the equal-tailed interval. Where the draws are too few to give the
    correlations, the axes are those of X.
    """
    _, sizes, axes = np.linalg.svd(X, full_matrices=False)
    z = coef @ axes[sizes > 1e-8 * sizes[0]].T
    if z.shape[1] <= 1:
        return bool(z.size and np.prod(np.quantile(z, [(1 - prob) / 2, (1 + prob) / 2])) > 0)
    mean = z.mean(axis=0)
    if 10 * z.shape[1] < len(z):
        z = z @ np.linalg.svd(z - mean, full_matrices=False)[2].T
        mean = z.mean(axis=0)
    sd = np.maximum(z.std(axis=0), 1e-12 * np.abs(mean) + 1e-300)
    return bool(np.sum((mean / sd) ** 2) > np.quantile(np.sum(((z - mean) / sd) ** 2, 1), prob))


def _untangled(fit: Fit, group: list[TermColumns]) -> Iterator[tuple[str, Array, Array]]:
    """Credit each term with what it adds to the simpler terms in it, and credit them with the rest.

    Otherwise the sizes of x, z and x:z would depend on where x and z have their zero. Each
    term comes with its own columns, and the draws of their coefficients.
    """
    group = sorted(group, key=lambda term: (len(term.inputs), len(term.factors)))
    columns = [j for term in group for j in term.columns]
    X, coef = centred(fit, columns), fit.predictor.values["coef"][:, columns]
    owner = np.repeat(np.arange(len(group)), [len(term.columns) for term in group])
    norms = np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    for k, term in reversed(list(enumerate(group))):
        within = [i for i in range(k) if set(group[i].inputs) <= set(term.inputs)]
        columns_of_term, simpler = owner == k, np.isin(owner, within)
        added = X[:, columns_of_term]
        if within:
            basis = X[:, simpler] / norms[simpler]
            shared = np.linalg.lstsq(basis, added, rcond=1e-10)[0]
            added = added - basis @ shared
            coef[:, simpler] += coef[:, columns_of_term] @ shared.T / norms[simpler]
        yield term.label, added, coef[:, columns_of_term]
