"""A large target whose leapfrog steps read one matrix in single precision, and not two in double.

Those steps are bound by the speed of memory. NUTS follows the rounded density, and a Metropolis
step with the exact density then accepts each transition, so the posterior is unchanged.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..._util.types import Numeric, Values
from ..gaussian.spectral import SpectralApproximation
from .densities import Reparameterised, Target


class SinglePrecision(Reparameterised):
    """The target for compressed data, with its `approximation`'s basis rounded.

    For several chains at once, XLA is twice as quick with their vectors on the left of a matrix
    that is stored by rows. So chains in step also get a copy of its transpose.
    """

    approximation: SpectralApproximation
    rounded_basis: Numeric
    rounded_transpose: Numeric = None

    @classmethod
    def of(cls, target: Target, in_step: bool) -> Self:
        assert isinstance(target.approximation, SpectralApproximation)
        basis = target.approximation.basis.astype(np.float32)
        transpose = basis.T.copy() if in_step else None
        return cls(**vars(target), rounded_basis=basis, rounded_transpose=transpose)

    def potential_and_parameters(self, position: Numeric) -> tuple[Numeric, Values]:
        """Return the exact potential energy and the draw, from one product with the basis."""
        values, log_jacobian = self._unpack(position)
        potential = -self.joint.log_density(values, self.data) - log_jacobian
        return potential, self._learned(values) | {"coef": values["coef"]}

    def rounded(self) -> Target:
        basis, transpose = self.rounded_basis, self.rounded_transpose
        operator = _Rounded(basis, basis.T if transpose is None else transpose)
        spectral = replace(self.approximation, basis=operator)
        return replace(
            self, approximation=spectral, data={"X": _Rotated(spectral), "y": spectral.y}
        )


class _Rounded:
    """A matrix in single precision, whose products are returned in double."""

    def __init__(self, matrix: Numeric, transpose: Numeric) -> None:
        self._matrix, self._transpose, self.shape = matrix, transpose, matrix.shape

    def __matmul__(self, vector: Numeric) -> Numeric:
        # The vector is scaled so that it fits a float32 in any units.
        size = jax.lax.stop_gradient(jnp.abs(vector).max()) + 1e-150
        return size * _product(vector / size, self._transpose, self._matrix)

    def __rmatmul__(self, vector: Numeric) -> Numeric:
        return _product(vector, self._matrix, self._transpose)


@jax.custom_vjp
def _product(vector: Numeric, matrix: Numeric, transpose: Numeric) -> Numeric:
    """Return vector·matrix. Its gradient reads the transpose."""
    return (vector.astype(np.float32) @ matrix).astype(float)


_product.defvjp(
    lambda vector, *both: (_product(vector, *both), both),
    lambda both, pulled: (_product(pulled, *both[::-1]), None, None),
)


class _Rotated(NamedTuple):
    """The compressed X, rotated by Uᵀ. That is diag(singular)·basis·diag(1/profile)."""

    spectral: SpectralApproximation

    def __matmul__(self, coef: Numeric) -> Numeric:
        profile = jnp.where(self.spectral.profile > 0, self.spectral.profile, 1.0)  # for padding
        return self.spectral.singular * (self.spectral.basis @ (coef / profile))
