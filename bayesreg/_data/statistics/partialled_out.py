"""A regression with the intercept and the flat columns partialled out (Frisch–Waugh–Lovell)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular

from ..._linalg.qr import triangle
from ..._linalg.sparse import is_sparse
from ..._util.types import Array, Numeric
from .compressed import SufficientStatistics


@dataclass(frozen=True, eq=False)
class PartialledOut:
    """For the kept coefficients θ and the flat ones φ, the weighted sum of squares is

        ‖y − Xθ‖² + leftover + ‖flat_y − flat_X·θ − flat_R·φ‖² + Σω·(b − ȳ + x̄·(θ, φ))².

    Only the first term needs a solver or a sampler: φ and b can always zero the last two.
    """

    X: Array
    y: Array
    leftover: float
    flat_R: Array
    flat_X: Array
    flat_y: Array
    kept: Array  # the positions of θ among all columns
    flat: Array
    centre: Array  # x̄ and ȳ, or zeros without an intercept
    intercept_sd: float  # 1/√Σω, or zero without an intercept
    dof: float  # N less the number of flat-prior parameters

    @classmethod
    def of(
        cls,
        statistics: SufficientStatistics,
        kept: Array,
        intercept: bool,
        extra: Array | None = None,
    ) -> Self:
        """Partial out all but the `kept` columns.

        `extra` holds rows of [X, y] without an intercept.
        """
        matrix = statistics.matrix(intercept)
        if extra is not None and len(extra):
            matrix = np.vstack([matrix, extra])
        p = matrix.shape[1] - 1
        flat = np.delete(np.arange(p), kept)
        order, q = np.concatenate([flat, kept, [p]]), len(flat)
        if (np.diff(order) < 0).any():
            matrix = matrix[:, order]
        if (q or len(matrix) > p) and np.tril(matrix, -1).any():
            matrix = triangle(np.array(matrix, order="F"))
        return cls(
            X=matrix[q:p, q:p],
            y=matrix[q:p, p],
            leftover=float(np.sum(matrix[p:, p] ** 2)),
            flat_R=matrix[:q, :q],
            flat_X=matrix[:q, q:p],
            flat_y=matrix[:q, p],
            kept=kept,
            flat=flat,
            centre=statistics.centre(intercept),
            intercept_sd=statistics.total_weight**-0.5 if intercept else 0.0,
            dof=statistics.count + (0 if extra is None else len(extra)) - q - intercept,
        )

    def squares(self, coef: Array) -> float:
        """Get Σω·r² for these kept coefficients, with the others at their conditional optimum."""
        return float(np.sum((self.y - self.X @ coef) ** 2) + self.leftover)

    def complete(self, coef: Array, noise: Array | None = None) -> tuple[Numeric, Array]:
        """Return the intercept and all coefficients, given the kept ones along the last axis.

        Without `noise` the others are at their conditional mode. With Normal(0, σ²) noise, for the
        intercept and then each flat column, they are an exact draw.
        """
        full = coef
        if len(self.flat):
            target = self.flat_y - coef @ self.flat_X.T + (0.0 if noise is None else noise[..., 1:])
            full = np.concatenate([solve_triangular(self.flat_R, target.T).T, coef], axis=-1)
        order = np.concatenate([self.flat, self.kept])
        if (np.diff(order) < 0).any():
            full = full[..., np.argsort(order)]
        intercept = self.centre[-1] - full @ self.centre[:-1]
        return (intercept if noise is None else intercept + self.intercept_sd * noise[..., 0]), full

    def of_rows(self, X: Any) -> tuple[Array, Array]:
        """Return the flat and the kept columns of these rows, after the same partialling out.

        The flat ones are orthonormal over the training rows, and their coefficients are `flat_y`.
        """
        X = np.asarray(X) - self.centre[:-1]
        flat = solve_triangular(self.flat_R, X[:, self.flat].T, trans="T").T
        return flat, X[:, self.kept] - flat @ self.flat_X

    def residual(self, X: Array, target: Array, coef: Array) -> Array:
        """Return the residuals of these rows, computed on centred data for precision."""
        if is_sparse(X):
            return target - self.centre[-1] - (X @ coef - self.centre[:-1] @ coef)
        return target - self.centre[-1] - (X - self.centre[:-1]) @ coef
