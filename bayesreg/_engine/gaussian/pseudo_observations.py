"""Pseudo-observations, by which a Gaussian approximation imitates a bound on some coefficients.

They are part of the sampler's coordinates only, and never of the posterior.
"""

from dataclasses import replace

import numpy as np

from ..._core.tracing import Pytree
from ..._data.statistics.partialled_out import PartialledOut
from ..._linalg.qr import triangle
from ..._util.types import Array, Numeric


class PseudoObservations(Pytree):
    """The factor exp((shift·θ_j − precision·θ_j²/2)/σ²) for each coefficient that is not flat."""

    precision: Numeric
    shift: Numeric

    def rows(self) -> Array:
        """Return them as rows of [X, y]."""
        at = np.flatnonzero(self.precision)
        root, rows = np.sqrt(self.precision[at]), np.zeros((len(at), len(self.precision) + 1))
        rows[np.arange(len(at)), at], rows[:, -1] = root, self.shift[at] / root
        return rows

    def added_to(self, reduced: PartialledOut) -> PartialledOut:
        rows, p = np.vstack([np.c_[reduced.X, reduced.y], self.rows()]), len(self.precision)
        rows = triangle(np.asfortranarray(rows))
        leftover = reduced.leftover + float(np.sum(rows[p:, p] ** 2))
        return replace(reduced, X=rows[:p, :p], y=rows[:p, p], leftover=leftover)

    def combined(
        self, mean: Numeric, sds: Numeric, offset: Numeric, sigma: Numeric
    ) -> tuple[Numeric, Numeric]:
        """Return the sds and the offset of their product with mean + sds·Normal(offset, I)."""
        narrower = (sds**-2.0 + self.precision / sigma**2) ** -0.5
        return narrower, narrower * (offset / sds + (self.shift - self.precision * mean) / sigma**2)
