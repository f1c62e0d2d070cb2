"""The small regression that the mixed model equations leave, with a class for each solver.

Its unknowns are the other groupings' z, the flat coefficients divided by σ, and the rest divided by
their prior sds. All of it is in JAX.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from ..._util.types import Numeric
from . import normal_equations
from .elimination.one_grouping import Roots
from .equations import MixedModelEquations

_NONE = np.empty(0)


@dataclass(frozen=True)
class Regression:
    """The last columns have the coefficients sds·Normal(offset, I). LAPACK's Cholesky solves it."""

    equations: MixedModelEquations
    roots: Roots
    sigma: Numeric
    sds: Numeric
    offset: Numeric

    def log_integral(self) -> Numeric:
        """Integrate out the eliminated effects and the unknowns."""
        L, log_det = self._factor()
        return -log_det - jnp.log(jnp.diag(L)[:-1]).sum() - (L[-1, -1] ** 2 - 1) / 2

    def transform(self, z: Numeric) -> tuple[Numeric, Numeric]:
        """Map standard normals to the last len(z) unknowns, and return the log Jacobian too."""
        L, at = self._factor()[0], slice(self.equations.width - 1 - len(z), -1)
        root = L[at, at]
        diagonal = jnp.sum(root * np.eye(len(z)), 0)  # XLA cannot fuse the gradient of `diag`.
        return self._backward(root, L[-1, at] + z), -jnp.log(diagonal).sum()

    def _factor(self) -> tuple[Numeric, Numeric]:
        """Return the lower Cholesky factor, and the log determinant of what was eliminated."""
        gram, log_det = self._normal_equations()
        return jax.lax.linalg.cholesky(gram, symmetrize_input=False), log_det

    @staticmethod
    def _backward(L: Numeric, b: Numeric) -> Numeric:
        return solve_triangular(L, b, lower=True, trans=1)

    def _prior(self) -> tuple[Numeric, Numeric, Numeric]:
        """Return each column's factor, which unknowns have a prior, and those priors' means."""
        crossed, flats = self.equations.crossed, self.equations.flats
        sizes = jnp.concatenate([jnp.ones(flats), jnp.append(self.sds, 1.0) / self.sigma])
        # A unit row for the response too keeps the factor differentiable where the fit is exact.
        proper = np.r_[np.ones(crossed), np.zeros(flats), np.ones(len(self.sds) + 1)]
        centre = jnp.concatenate([jnp.zeros(crossed + flats), self.offset, jnp.zeros(1)])
        return sizes, proper, centre

    def _normal_equations(self) -> tuple[Numeric, Numeric]:
        sizes, proper, centre = self._prior()
        gram, log_det = self.equations.gram(self.roots, self.sigma)
        for _ in range(2):
            gram = self.equations.scaled(gram, self.roots, self.sigma, sizes, jnp).T
        last = np.arange(len(gram)) == len(gram) - 1
        border = jnp.outer(centre + last * (centre @ centre) / 2, last)
        return gram + np.diag(proper) + border + border.T, log_det


class _ByLoops(Regression):
    """Loops take the place of LAPACK. On few columns they are quicker, and XLA can fuse them."""

    def log_integral(self) -> Numeric:
        gram, log_det = self._normal_equations()
        return normal_equations.log_integral(gram) + 1 / 2 - log_det

    def _factor(self) -> tuple[Numeric, Numeric]:
        gram, log_det = self._normal_equations()
        return normal_equations.cholesky(gram), log_det

    @staticmethod
    def _backward(L: Numeric, b: Numeric) -> Numeric:
        return normal_equations.backward(L, b)


class _ByQR(Regression):
    """QR factorises the rows themselves. That is slower, but safe when σ is tiny."""

    def _factor(self) -> tuple[Numeric, Numeric]:
        sizes, proper, centre = self._prior()
        columns, log_det = self.equations.whitened(self.roots, self.sigma, jnp)
        rows = self.equations.scaled(columns, self.roots, self.sigma, sizes, jnp).T
        prior = np.diag(proper) + jnp.outer(centre, np.eye(len(proper))[-1])
        upper = jnp.linalg.qr(jnp.vstack([rows, prior]), "r")
        return upper.T * jnp.sign(jnp.diag(upper)), log_det


def regression_of(
    equations: MixedModelEquations,
    roots: Roots,
    sigma: Numeric,
    sds: Numeric = _NONE,
    offset: Numeric = _NONE,
) -> Regression:
    kind = _ByQR if equations.by_qr else _ByLoops if equations.is_looped else Regression
    return kind(equations, roots, sigma, sds, offset)
