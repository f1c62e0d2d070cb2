"""A regression with the bias and the flat-prior columns projected out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from .._util.types import Array, Numeric
from .compressed import Statistics
from .qr import triangle


@dataclass(frozen=True, eq=False)
class Reduced:
    """For penalised coefficients θ and flat ones φ, the weighted sum of squares is

        ‖y − Xθ‖² + leftover + ‖flat_y − flat_X·θ − flat_R·φ‖² + Σω·(b − ȳ + x̄·(θ, φ))².

    Only the first term needs a solver or a sampler: φ and b can always zero the last two.
    """

    X: Array
    y: Array
    leftover: float
    flat_R: Array
    flat_X: Array
    flat_y: Array
    penalized: Array
    centre: Array  # x̄ and ȳ, or zeros without a bias
    bias_sd: float  # 1/√Σω, or zero without a bias
    dof: float  # N less the number of flat-prior parameters

    @classmethod
    def of(cls, statistics: Statistics, penalized: Array, intercept: bool) -> Self:
        matrix = statistics.matrix(intercept)
        p, q = len(penalized), int(np.sum(~penalized))
        if q:
            matrix = matrix[:, [*np.flatnonzero(~penalized), *np.flatnonzero(penalized), p]]
        if (q or len(matrix) > p) and np.tril(matrix, -1).any():
            matrix = triangle(np.array(matrix, order="F"))
        return cls(
            X=matrix[q:p, q:p],
            y=matrix[q:p, p],
            leftover=float(np.sum(matrix[p:, p] ** 2)),
            flat_R=matrix[:q, :q],
            flat_X=matrix[:q, q:p],
            flat_y=matrix[:q, p],
            penalized=penalized,
            centre=statistics.centre(intercept),
            bias_sd=statistics.total_weight**-0.5 if intercept else 0.0,
            dof=statistics.count - q - intercept,
        )

    def squares(self, coef: Array) -> float:
        """Σω·r² for these penalised coefficients, with the others at their best."""
        return float(np.sum((self.y - self.X @ coef) ** 2) + self.leftover)

    def complete(self, coef: Array, noise: Array | None = None) -> tuple[Numeric, Array]:
        """The bias and all coefficients, given the penalised ones along the last axis.

        Without `noise` the others are at their conditional mode. With Normal(0, σ²) noise, for the
        bias and then each flat column, they are an exact draw.
        """
        full = coef
        if len(self.flat_R):
            target = self.flat_y - coef @ self.flat_X.T + (0.0 if noise is None else noise[..., 1:])
            full = np.empty((*coef.shape[:-1], len(self.penalized)))
            full[..., self.penalized] = coef
            full[..., ~self.penalized] = solve_triangular(self.flat_R, target.T).T
        bias = self.centre[-1] - full @ self.centre[:-1]
        return (bias if noise is None else bias + self.bias_sd * noise[..., 0]), full
