"""The Gaussian approximation for a prior with one scale."""

from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from ..._core.refusals import EXACT
from ..._linalg import whitened
from ..._util.threads import parallel_map, slices
from ..._util.types import Array, Numeric
from .approximation import GaussianApproximation, Transformed, padded, room


class SpectralApproximation(GaussianApproximation):
    """The prior is θ = s·profile·w with w ~ Normal(offset, I). One SVD serves every s and σ.

    With X·diag(profile) = U·diag(singular)·basis, the posterior of basis·w has independent
    coordinates. In the directions outside that basis, w keeps its prior.
    """

    singular: Numeric
    y: Numeric  # Uᵀy
    leftover: Numeric
    pull: Numeric  # basis·offset
    basis: Numeric
    profile: Numeric
    offset: Numeric
    log_profile: Numeric  # Σ log profile

    @property
    def factorises(self) -> bool:
        return False

    @classmethod
    def of(
        cls,
        X: Array,
        y: Array,
        leftover: float,
        profile: Array,
        offset: Array,
        norms: Array | None = None,
    ) -> Self:
        """Build it. `norms` are the columns' norms before anything was partialled out of them."""
        width = len(profile)
        rows = room(len(y), width)
        rotated, singular, basis = whitened.rotated_svd(padded(X * profile, rows), padded(y, rows))
        norms = np.linalg.norm(X, axis=0) if norms is None else norms
        _drop_rounding_error(singular, basis, norms * profile)
        # An SVD's signs are arbitrary; fixing them makes equivalent data give the same draws.
        signs = np.where(basis @ np.cos(np.arange(width)) < 0, -1.0, 1.0)
        basis *= signs[:, None]
        rotated = (signs * rotated.T).T
        total = np.log(profile).sum()
        return cls(singular, rotated, leftover, basis @ offset, basis, profile, offset, total)

    @property
    def _complete(self) -> bool:
        return self.basis.shape[0] == self.basis.shape[1]

    def draws(self, scale: Array, sigma: Array, z: Array) -> Array:
        """Apply `transform` to a batch in NumPy, and overwrite z with the draws.

        A rotation first undoes the arbitrary choice of basis.
        """
        scale, sigma = (np.broadcast_to(part, (len(z), 1)) for part in (scale, sigma))

        def fill(at: slice) -> None:
            part = z[at] @ self.basis.T if self._complete else z[at]
            z[at] = self.transform(scale[at], sigma[at], part, np).coef

        # A block reads the whole basis, so its size follows that of the basis.
        size = max(2**20 // max(z.shape[1], 1), len(self.basis) // 10, 32)
        parallel_map(fill, slices(len(z), size), most=4)
        return z

    def marginal_only(self) -> Self:
        """Keep only what the marginal likelihood needs, in a shape that seldom changes."""
        doubled = 2 ** max(len(self.profile) - 1, 15).bit_length()
        length = min(doubled, 512 * (len(self.singular) // 512 + 1))
        singular, y = (padded(part, length) for part in (self.singular, self.y))
        unread = dict.fromkeys(["pull", "basis", "profile", "offset", "log_profile"])
        return replace(self, singular=singular, y=y, **unread)

    def total_squares(self, ratio: Numeric) -> Numeric:
        """Return yᵀ(I + (s/σ)²·XXᵀ)⁻¹y, to which the best σ² at this ratio s/σ is proportional."""
        return (self.y**2 / (1 + (ratio * self.singular) ** 2)).sum(axis=-1) + self.leftover

    def log_marginal_likelihood(self, scale: Numeric, sigma: Numeric, xp: Any = jnp) -> Numeric:
        """Return the log marginal likelihood. Valid only when the offset is zero."""
        log_det = xp.log1p((scale / sigma * self.singular) ** 2).sum(axis=-1)
        return -0.5 * (log_det + self.total_squares(scale / sigma) / sigma**2)

    def moments(self, ratio: Numeric) -> tuple[Array, Array]:
        """Return the posterior mean of basis·θ/profile, and its variance in units of σ².

        `ratio` is s/σ, or a column of such ratios. Valid only when the offset is zero.
        """
        variance = ratio**2 / (1 + (ratio * self.singular) ** 2)
        return variance * self.singular * self.y, variance

    def mean(self, ratio: Numeric) -> Array:
        """Return the posterior mean of θ, which is ridge's estimate."""
        return self.profile * (self.moments(ratio)[0] @ self.basis)

    def degrees_of_freedom(self, ratio: float) -> float:
        return float(self.moments(ratio)[1] @ self.singular**2)

    def transform(self, scale: Numeric, sigma: Numeric, z: Numeric, xp: Any = jnp) -> Transformed:
        gain = scale / sigma * self.singular
        shrink = 1 / xp.sqrt(1 + gain**2)
        along = z if self._complete else (self.basis @ z.T).T
        rotated = shrink * (shrink * (self.pull + gain * self.y / sigma) + along)
        if self._complete:
            w = rotated @ self.basis
        else:
            w = self.offset + z + (rotated - self.pull - along) @ self.basis
        log_det = xp.log(shrink).sum() + len(self.profile) * xp.log(scale) + self.log_profile
        return Transformed(scale * self.profile * w, log_det)


def _drop_rounding_error(singular: Array, basis: Array, norms: Array) -> None:
    """Set to zero the singular values along which the columns cancel, as a factor's levels do.

    Rounding error there would act as one more column. On precise data, the residual that it fits
    by chance outweighs any prior against a scale of 1e14.
    """
    small = np.flatnonzero(singular <= EXACT * np.linalg.norm(norms))
    singular[small[singular[small] <= EXACT * (np.abs(basis[small]) @ norms)]] = 0.0
