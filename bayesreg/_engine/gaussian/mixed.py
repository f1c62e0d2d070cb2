"""The Gaussian approximation for a regression with random effects, smooths or AR(1) errors."""

from dataclasses import replace
from typing import Self

import jax.numpy as jnp

from ..._core.joint import JointModel
from ..._util.types import Numeric, Values
from .approximation import GaussianApproximation, Transformed
from .effects import Effects


class MixedApproximation(GaussianApproximation):
    """The prior is θ = mean + sd·w with w ~ Normal(offset, I).

    The random effects and flat parameters are integrated out. Coefficients with custom priors come
    first, and the others have sd = scale·profile.
    """

    effects: Effects
    mean: Numeric
    custom_sd: Numeric
    profile: Numeric
    offset: Numeric
    roots: list[Numeric] | None = None

    by_column = True

    @property
    def factorises(self) -> bool:
        return not self.effects.fusable_at(self.effects.width)

    def at(self, joint: JointModel, values: Values) -> Self:
        roots, custom_sd = joint.groups.roots(values, jnp), joint.prior.columns.at(values).custom_sd
        return replace(self, effects=self.effects.at(values, jnp), roots=roots, custom_sd=custom_sd)

    def log_marginal_likelihood(self, scale: Numeric, sigma: Numeric) -> Numeric:
        assert self.roots is not None
        sds = self._sds(scale)
        return self.effects.log_marginal_likelihood(self.roots, sigma, sds, self.offset)

    def transform(self, scale: Numeric, sigma: Numeric, z: Numeric) -> Transformed:
        w, log_det = self.effects.solved(self._factor(scale, sigma), z)
        return Transformed(
            self.mean + self._sds(scale) * w, log_det + jnp.log(self._sds(scale)).sum()
        )

    def drawn(self, scale: Numeric, sigma: Numeric, z: Numeric) -> tuple[Numeric, Numeric]:
        """Draw the unknowns of `Effects.factor` that come before θ, and θ itself."""
        unknowns, _ = self.effects.solved(self._factor(scale, sigma), z)
        before, w = jnp.split(unknowns, [len(z) - len(self.mean)])
        return before, self.mean + self._sds(scale) * w

    def _sds(self, scale: Numeric) -> Numeric:
        return jnp.concatenate([self.custom_sd, scale * self.profile])

    def _factor(self, scale: Numeric, sigma: Numeric) -> Numeric:
        assert self.roots is not None
        return self.effects.factor(self.roots, sigma, self._sds(scale), self.offset)
