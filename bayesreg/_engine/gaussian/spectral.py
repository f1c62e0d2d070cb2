"""The Gaussian posterior that stands in for the real one, as a function of the hyperparameters.

A solver turns standard normal z into coefficients, θ = m + Az, with m and AAᵀ the mean and
covariance of that posterior. Where the prior is itself Gaussian this is exact, and the solver also
integrates θ out. Only this module knows whether there are more columns than rows.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from ..._data.reduced import Reduced
from ..._util.types import Array, Numeric, Values
from ...model import Spec
from . import whitened as ridge


class Transported(NamedTuple):
    coef: Numeric
    log_det: Numeric  # log|A|, up to a constant


def padded(array: Array, length: int, fill: float = 0.0) -> Array:
    """Filled out along the first axis: compiled code is reused only for equal shapes."""
    filler = np.full((length - len(array), *array.shape[1:]), fill)
    return np.concatenate([array, filler])


def _room(rank: int, width: int) -> int:
    """The number of rows to pad to: all, unless the data is clearly wide."""
    rounded = 8 * (rank // 8 + 1)
    return width if width <= 64 or 2 * rounded > width else rounded


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Spectral:
    """For θ = s·profile·w with w ~ Normal(offset, I): one SVD serves every s and σ.

    With X·diag(profile) = U·diag(singular)·basis, the posterior of basis·w has independent
    coordinates, and off that basis w keeps its prior.
    """

    singular: Numeric
    y: Numeric  # Uᵀy
    leftover: Numeric
    pull: Numeric  # basis·offset
    basis: Numeric
    profile: Numeric
    offset: Numeric

    @classmethod
    def of(cls, reduced: Reduced, profile: Array, offset: Array) -> Self:
        width = len(profile)
        room = _room(len(reduced.y), width)
        X, y = padded(reduced.X * profile, room), padded(reduced.y, room)
        left, singular, basis = ridge.svd(X)
        # An SVD's signs are arbitrary; fixing them makes equivalent data give the same draws.
        signs = np.where(basis @ np.cos(np.arange(width)) < 0, -1.0, 1.0)
        basis *= signs[:, None]
        return cls(
            singular, signs * (y @ left), reduced.leftover, basis @ offset, basis, profile, offset
        )

    @property
    def _complete(self) -> bool:
        return self.basis.shape[0] == self.basis.shape[1]

    def aligned(self, z: Array) -> Array:
        """A rotation of z after which `transport` does not depend on the choice of basis."""
        return z @ self.basis.T if self._complete else z

    def marginal_only(self) -> Self:
        """What `log_evidence` reads, in a shape that depends on the number of columns alone."""
        singular, y, pull = (
            padded(v, len(self.profile)) for v in (self.singular, self.y, self.pull)
        )
        return type(self)(singular, y, self.leftover, pull, None, None, None)

    def total_squares(self, ratio: Numeric) -> Numeric:
        """yᵀ(I + (s/σ)²·XXᵀ)⁻¹y, to which the best σ² at this ratio s/σ is proportional."""
        return (self.y**2 / (1 + (ratio * self.singular) ** 2)).sum(axis=-1) + self.leftover

    def log_evidence(self, spec: Spec, values: Values, sigma: Numeric) -> Numeric:
        """log ∫ exp(−Σω·r²/2σ²)·p(θ) dθ, for a Gaussian prior."""
        ratio = spec.common_scale(values) / sigma
        log_det = jnp.log1p((ratio * self.singular) ** 2).sum()
        return -0.5 * (log_det + self.total_squares(ratio) / sigma**2)

    def transport(
        self, spec: Spec, values: Values, sigma: Numeric, z: Numeric, xp: Any = jnp
    ) -> Transported:
        """Works on a batch too, with the hyperparameters as columns."""
        scale = spec.common_scale(values)
        gain = scale / sigma * self.singular
        shrink = 1 / xp.sqrt(1 + gain**2)
        along = z if self._complete else (self.basis @ z.T).T
        rotated = shrink * (shrink * (self.pull + gain * self.y / sigma) + along)
        if self._complete:
            w = rotated @ self.basis
        else:
            w = self.offset + z + (rotated - self.pull - along) @ self.basis
        return Transported(
            scale * self.profile * w,
            xp.log(shrink).sum() + len(self.profile) * xp.log(scale),
        )

    def squares(self, coef: Numeric) -> Numeric:
        """Σω·r² at these coefficients."""
        residual = self.y - self.singular * (self.basis @ (coef / self.profile))
        return residual @ residual + self.leftover


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dense:
    """For θ = sd·w with w ~ Normal(0, I), where every sd_j moves: a factorisation at each step.

    With A = X·diag(sd)/σ it factorises I + AᵀA, or I + AAᵀ if that is smaller.
    """

    X: Numeric
    y: Numeric
    leftover: Numeric
    gram: Numeric  # XᵀX, where Cholesky factorises I + AᵀA
    by_qr: bool = field(metadata={"static": True})  # slower, but safe when σ is tiny

    @classmethod
    def of(cls, reduced: Reduced, unit: Array, by_qr: bool) -> Self:
        room = _room(len(reduced.y), len(unit))
        X = padded(reduced.X * unit, room)
        gram = X.T @ X if room == len(unit) and not by_qr else None
        return cls(X, padded(reduced.y, room), reduced.leftover, gram, by_qr)

    @property
    def _wide(self) -> bool:
        return self.X.shape[0] < self.X.shape[1]

    def _root(self, ratio: Numeric) -> Numeric:
        """Lower triangular, with a positive diagonal."""
        identity = jnp.eye(len(self.y))
        if self.gram is not None:
            return jax.lax.linalg.cholesky(
                identity + self.gram * jnp.outer(ratio, ratio), symmetrize_input=False
            )
        A = self.X * ratio
        if not self.by_qr:
            return jax.lax.linalg.cholesky(identity + A @ A.T, symmetrize_input=False)
        R = jnp.linalg.qr(jnp.vstack([A.T if self._wide else A, identity]), mode="r")
        return R.T * jnp.sign(jnp.diag(R))

    def log_evidence(self, spec: Spec, values: Values, sigma: Numeric) -> Numeric:
        """As for `Spectral`. The gradient is known in closed form, and cheaper than autodiff's."""
        log_sd = jnp.log(spec.prior.scales(spec.common_scale(values), values))
        log_sigma = jnp.log(sigma)
        ratio, sigma = jax.lax.stop_gradient((jnp.exp(log_sd - log_sigma), sigma))
        root, b = self._root(ratio), self.y / sigma
        inverse = solve_triangular(root, jnp.eye(len(root)), lower=True)
        if self._wide:
            residual = (inverse @ b) @ inverse
            w = ratio * (residual @ self.X)
            leverage = ratio**2 * ((inverse @ self.X) ** 2).sum(axis=0)
        else:
            w = (inverse @ (ratio * (b @ self.X))) @ inverse
            residual = b - self.X @ (ratio * w)
            leverage = 1 - (inverse**2).sum(axis=0)
        squares = residual @ residual + self.leftover / sigma**2
        value = -jnp.log(jnp.diag(root)).sum() - 0.5 * (squares + w @ w)
        first_order = (w**2 - leverage) @ log_sd + (squares + leverage.sum()) * log_sigma
        return value + (first_order - jax.lax.stop_gradient(first_order))

    def transport(self, spec: Spec, values: Values, sigma: Numeric, z: Numeric) -> Transported:
        sd = spec.prior.scales(spec.common_scale(values), values)
        ratio, b = sd / sigma, self.y / sigma
        root = self._root(ratio)
        if self._wide:  # I − AᵀL⁻ᵀ(L + I)⁻¹A is a square root of I − Aᵀ(LLᵀ)⁻¹A
            spread = solve_triangular(root + jnp.eye(len(root)), self.X @ (ratio * z), lower=True)
            inner = solve_triangular(root, b, lower=True) - spread
            w = z + ratio * (solve_triangular(root, inner, lower=True, trans=1) @ self.X)
        else:
            inner = solve_triangular(root, ratio * (b @ self.X), lower=True) + z
            w = solve_triangular(root, inner, lower=True, trans=1)
        penalized = spec.unit[-len(sd) :]  # a target lists its penalised columns last
        return Transported(
            sd * penalized * w,
            jnp.log(sd).sum() - jnp.log(jnp.diag(root)).sum(),
        )
