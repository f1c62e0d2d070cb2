"""The Gaussian approximation for a prior with one scale, alongside some custom priors."""

from dataclasses import replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from ..._core.columns import Columns
from ..._core.joint import JointModel
from ..._data.statistics.partialled_out import PartialledOut
from ..._linalg.qr import triangle
from ..._util.types import Array, Numeric, Values
from .approximation import GaussianApproximation, Transformed, padded
from .spectral import SpectralApproximation


class BorderedApproximation(GaussianApproximation):
    """The coefficients with custom priors are φ = mean + sd·u, with u ~ Normal(0, I).

    Given u, the shrunk coefficients have the posterior of `inner` for the response y − border·u.
    With them integrated out, u solves a small ridge problem.
    """

    inner: SpectralApproximation
    border: Numeric  # in the coordinates of `inner.y`
    outside: Numeric  # rows of [border, y] that the shrunk columns cannot reach
    mean: Numeric
    sd: Numeric

    @classmethod
    def of(
        cls,
        reduced: PartialledOut,
        columns: Columns,
        profile: Array,
        offset: Array,
        norms: Array | None = None,
    ) -> Self:
        """Build it. `norms` are those of the shrunk columns, as for `SpectralApproximation`."""
        custom, shrunk = np.split(reduced.X, [len(columns.custom)], axis=1)
        rows = np.c_[shrunk, custom * columns.custom_sd, reduced.y - custom @ columns.custom_mean]
        k = len(profile)
        rows = triangle(np.asfortranarray(rows)) if len(rows) > k else rows
        both = SpectralApproximation.of(
            rows[:k, :k], rows[:k, k:], reduced.leftover, profile, offset, norms
        )
        inner, outside = replace(both, y=both.y[:, -1]), padded(rows[k:, k:], custom.shape[1])
        return cls(inner, both.y[:, :-1], outside, columns.custom_mean, columns.custom_sd)

    def at(self, joint: JointModel, values: Values) -> Self:
        if not joint.prior.columns.smooth_scales:
            return self
        sd = joint.prior.columns.at(values).custom_sd
        outside = self.outside * jnp.append(sd / self.sd, 1.0)
        return replace(self, border=self.border * sd / self.sd, outside=outside, sd=sd)

    def _factor(self, scale: Numeric, sigma: Numeric) -> Numeric:
        """Get the triangular factor of u's ridge problem, with its response as the last column."""
        inner, count = self.inner, len(self.sd)
        gain = scale / sigma * inner.singular
        inside = jnp.c_[self.border, inner.y - sigma * gain * inner.pull]
        inside /= jnp.sqrt(1 + gain**2)[:, None]
        leftover = jnp.zeros(count + 1).at[-1].set(jnp.sqrt(inner.leftover))
        rows = jnp.vstack([inside, self.outside, leftover]) / sigma
        # A unit row for the response too keeps the factor differentiable where the fit is exact.
        return jnp.linalg.qr(jnp.vstack([rows, jnp.eye(count + 1)]), mode="r")

    def log_marginal_likelihood(self, scale: Numeric, sigma: Numeric) -> Numeric:
        R, gain = self._factor(scale, sigma), scale / sigma * self.inner.singular
        log_det = jnp.log1p(gain**2).sum() + jnp.log(jnp.diag(R)[:-1] ** 2).sum()
        return -0.5 * (log_det + R[-1, -1] ** 2 - 1)

    def transform(self, scale: Numeric, sigma: Numeric, z: Numeric) -> Transformed:
        R, count = self._factor(scale, sigma)[:-1], len(self.sd)
        diagonal = jnp.diag(R)
        u = solve_triangular(R[:, :-1], R[:, -1] + jnp.sign(diagonal) * z[:count])
        inner = replace(self.inner, y=self.inner.y - self.border @ u)
        coef, log_det = inner.transform(scale, sigma, z[count:])
        log_det += jnp.log(self.sd / jnp.abs(diagonal)).sum()
        return Transformed(jnp.concatenate([self.mean + self.sd * u, coef]), log_det)
