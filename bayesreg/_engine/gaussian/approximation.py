"""The Gaussian approximation to the posterior of the coefficients, as a function of the scales.

It turns standard normal z into coefficients, θ = m + Az, where m and AAᵀ are its mean and
covariance. If the prior is itself Gaussian this is exact, and θ can also be integrated out.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..._core.joint import JointModel
from ..._core.tracing import Pytree
from ..._util.types import Array, Numeric, Values


class Transformed(NamedTuple):
    coef: Numeric
    log_det: Numeric  # log|A|


class GaussianApproximation(Pytree, ABC):
    """In each method, `scale` multiplies the prior's sds. It is a vector if `by_column` is set."""

    by_column: ClassVar[bool] = False

    @property
    def factorises(self) -> bool:
        """Whether it factorises a matrix at every step, which is slow and which XLA cannot fuse."""
        return True

    def at(self, joint: JointModel, values: Values) -> Self:
        """Return the approximation at these values of the variance components."""
        return self

    @abstractmethod
    def transform(self, scale: Numeric, sigma: Numeric, z: Numeric) -> Transformed: ...

    @abstractmethod
    def log_marginal_likelihood(self, scale: Numeric, sigma: Numeric) -> Numeric:
        """Return log ∫ exp(−Σω·r²/2σ²)·p(θ) dθ."""


def padded(array: Array, length: int, fill: float = 0.0) -> Array:
    """Pad the first axis to `length`, since compiled code is reused only for equal shapes."""
    filler = np.full((length - len(array), *array.shape[1:]), fill, array.dtype)
    return np.concatenate([array, filler])


def room(rank: int, width: int) -> int:
    """Get the number of rows to pad to, which is the full width unless the data is clearly wide."""
    rounded = 8 * (rank // 8 + 1)
    return width if width <= 64 or 2 * rounded > width else rounded
