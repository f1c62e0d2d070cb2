"""The treatment, and the adjustment that keeps shrinkage from confounding its effect.

What shrinkage takes from a confounder would be credited to the treatment t. This is called
regularisation-induced confounding (Hahn et al. 2018). So t is regressed on the other columns, and
its fitted value X·g becomes one more flat column. If γ is the coefficient of that column, the
user's coefficients are θ + γ·g.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpyro import handlers, sample

from .._data.statistics.compressed import SufficientStatistics
from .._linalg.sparse import SparseMatrix, is_sparse
from .._util.types import Array, Numeric
from .hyperparameters import FLAT


@dataclass(frozen=True, eq=False)
class Treatment:
    name: str
    columns: Array  # the positions of all columns that depend on the treatment
    modifiers: tuple[str, ...]  # the other variables that those columns depend on
    directions: Array  # one column g for each fitted value, zero at unpenalised coefficients

    @property
    def adjusted(self) -> bool:
        return bool(self.directions.size)

    def folded(self, coef: Array) -> Array:
        """Return the user's coefficients θ + γ·g, from θ and then γ along the last axis."""
        shrunk, along = np.split(coef, [len(self.directions)], axis=-1)
        total = along @ self.directions.T
        total += shrunk
        return total

    def unfolded(self, coef: Array, along: Array) -> Array:
        """Invert `folded` for a known γ. An entry of θ that cancels is exactly zero."""
        shrunk = coef - self.directions @ along
        return np.append(np.where(np.abs(shrunk) > 1e-9 * np.abs(coef), shrunk, 0.0), along)

    def appended(self, X: Any) -> Any:
        """Return X with the treatment's fitted values as its last columns."""
        if not is_sparse(X):
            return np.column_stack([X, X @ self.directions])
        from scipy.sparse import csr_array, hstack

        return SparseMatrix(hstack([X.csr, csr_array(X @ self.directions)], format="csr"))

    def extended(self, statistics: SufficientStatistics) -> SufficientStatistics:
        """Return the statistics of the `appended` X."""

        def inserted(part: Array, new: Array | None = None) -> Array:
            X = part[..., -len(self.directions) - 1 : -1]
            new = X @ self.directions if new is None else new
            return np.concatenate([part[..., :-1], new, part[..., -1:]], axis=-1)

        factor = inserted(statistics.factor)
        # The weighted spread stands in for the plain one, which no flat column's prior needs.
        squares = np.sum(factor[1:, len(self.directions) + 1 : -1] ** 2, axis=0)
        squares *= statistics.count / statistics.total_weight
        return replace(
            statistics,
            origin=inserted(statistics.origin),
            factor=factor,
            plain_mean=inserted(statistics.plain_mean),
            plain_squares=inserted(statistics.plain_squares, squares),
        )

    def around(self, function: Callable[..., None]) -> Callable[..., None]:
        """Wrap the model's function so that `coef` is `base_coef` + `adjustment`·g."""

        def adjusted(name: str, prior: Any, observed: None) -> tuple[None, Numeric]:
            along = sample("adjustment", FLAT.expand(self.directions.shape[1:]).to_event(1))
            return None, sample("base_coef", prior) + self.directions @ along

        return handlers.reparam(function, {"coef": adjusted}) if self.adjusted else function
