"""A large target whose leapfrog steps read one matrix in single precision, and not two in double.

Those steps are bound by the speed of memory. NUTS follows the rounded density, and a Metropolis
step with the exact density then accepts each transition, so the posterior is unchanged.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..._util.types import Numeric
from ..gaussian.spectral import SpectralApproximation
from .densities import Reparameterised, Target


class SinglePrecision(Reparameterised):
    """The target for compressed data, with its `approximation`'s basis rounded."""

    approximation: SpectralApproximation
    rounded_basis: Numeric

    @classmethod
    def of(cls, target: Target) -> Self:
        assert isinstance(target.approximation, SpectralApproximation)
        return cls(**vars(target), rounded_basis=target.approximation.basis.astype(np.float32))

    def rounded(self) -> Target:
        spectral = replace(self.approximation, basis=_Rounded(self.rounded_basis))
        return replace(
            self, approximation=spectral, data={"X": _Rotated(spectral), "y": spectral.y}
        )


class _Rounded:
    """A matrix in single precision, whose products with a vector are returned in double."""

    def __init__(self, matrix: Numeric) -> None:
        self._matrix, self.shape = matrix, matrix.shape

    def __matmul__(self, vector: Numeric) -> Numeric:
        # The vector is scaled so that it fits a float32 in any units.
        size = jax.lax.stop_gradient(jnp.abs(vector).max()) + 1e-150
        return size * (self._matrix @ (vector / size).astype(np.float32)).astype(float)

    def __rmatmul__(self, vector: Numeric) -> Numeric:
        return (vector.astype(np.float32) @ self._matrix).astype(float)


class _Rotated(NamedTuple):
    """The compressed X, rotated by Uᵀ. That is diag(singular)·basis·diag(1/profile)."""

    spectral: SpectralApproximation

    def __matmul__(self, coef: Numeric) -> Numeric:
        profile = jnp.where(self.spectral.profile > 0, self.spectral.profile, 1.0)  # for padding
        return self.spectral.singular * (self.spectral.basis @ (coef / profile))
