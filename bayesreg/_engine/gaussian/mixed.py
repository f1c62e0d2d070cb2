"""The Gaussian approximation for a regression with random effects, smooths or AR(1) errors."""

from dataclasses import replace
from typing import Self

import jax.numpy as jnp

from ..._core.joint import JointModel
from ..._util.types import Numeric, Values
from .approximation import GaussianApproximation, Transformed
from .equations import MixedModelEquations
from .pseudo_observations import PseudoObservations
from .regression import Regression, regression_of


class MixedApproximation(GaussianApproximation):
    """The prior is θ = mean + sd·w with w ~ Normal(offset, I).

    The random effects and flat parameters are integrated out. Coefficients with custom priors come
    first, and the others have sd = scale·profile.
    """

    equations: MixedModelEquations
    mean: Numeric
    custom_sd: Numeric
    profile: Numeric
    offset: Numeric
    pseudo_observations: PseudoObservations | None = None
    roots: list[Numeric] | None = None

    by_column = True

    @property
    def factorises(self) -> bool:
        return not self.equations.fusable_at(self.equations.width)

    def at(self, joint: JointModel, values: Values) -> Self:
        roots, custom_sd = joint.groups.roots(values, jnp), joint.prior.columns.at(values).custom_sd
        equations = self.equations.at(values, jnp)
        return replace(self, equations=equations, roots=roots, custom_sd=custom_sd)

    def log_marginal_likelihood(self, scale: Numeric, sigma: Numeric) -> Numeric:
        return self._regression(scale, sigma).log_integral()

    def transform(self, scale: Numeric, sigma: Numeric, z: Numeric) -> Transformed:
        if not len(z):  # Tracing the regression would only slow a first fit.
            return Transformed(z, 0.0)
        regression = self._regression(scale, sigma)
        w, log_det = regression.transform(z)
        return Transformed(self.mean + regression.sds * w, log_det + jnp.log(regression.sds).sum())

    def drawn(self, scale: Numeric, sigma: Numeric, z: Numeric) -> tuple[Numeric, Numeric]:
        """Draw the unknowns of the regression that come before θ, and θ itself."""
        regression = self._regression(scale, sigma)
        before, w = jnp.split(regression.transform(z)[0], [len(z) - len(self.mean)])
        return before, self.mean + regression.sds * w

    def _regression(self, scale: Numeric, sigma: Numeric) -> Regression:
        assert self.roots is not None
        sds, offset = jnp.concatenate([self.custom_sd, scale * self.profile]), self.offset
        if self.pseudo_observations is not None:
            sds, offset = self.pseudo_observations.combined(self.mean, sds, offset, sigma)
        return regression_of(self.equations, self.roots, sigma, sds, offset)
