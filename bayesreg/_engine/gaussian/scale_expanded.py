"""The Gaussian approximation for a binary response that the predictors nearly separate."""

from dataclasses import replace
from typing import Self

import jax.numpy as jnp

from ..._core.joint import JointModel
from ..._util.types import Numeric, Values
from .approximation import GaussianApproximation, Transformed


class ScaleExpanded(GaussianApproximation):
    """An approximation that grows with the prior's scale, as the true posterior does.

    Separated rows give only the sign of the linear predictor. An approximation with fixed working
    weights would not grow, and NUTS would meet a funnel.
    """

    inner: GaussianApproximation
    scale: Numeric  # the prior's scale at which `inner` was fitted
    share: Numeric  # the share of a row's latent variance that grows with the scale

    @property
    def factorises(self) -> bool:
        return self.inner.factorises

    def at(self, joint: JointModel, values: Values) -> Self:
        return replace(self, inner=self.inner.at(joint, values))

    def transform(self, scale: Numeric, sigma: Numeric, z: Numeric) -> Transformed:
        stretch = jnp.sqrt(1 + self.share * ((scale / self.scale) ** 2 - 1))
        coef, log_det = self.inner.transform(scale / stretch, sigma, z)
        return Transformed(stretch * coef, log_det + len(z) * jnp.log(stretch))

    def log_marginal_likelihood(self, scale: Numeric, sigma: Numeric) -> Numeric:
        raise NotImplementedError("Only a Gaussian likelihood is integrated out.")
