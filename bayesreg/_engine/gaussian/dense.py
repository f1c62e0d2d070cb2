"""The Gaussian approximation for a prior with a separate scale for each coefficient."""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from ..._core.columns import Columns
from ..._core.joint import JointModel
from ..._core.tracing import static
from ..._data.statistics.partialled_out import PartialledOut
from ..._util.types import Numeric, Values
from .approximation import GaussianApproximation, Transformed, padded, room


class DenseApproximation(GaussianApproximation):
    """The prior is θ = mean + unit·sd·w with w ~ Normal(0, I), and every sd_j may change.

    With A = X·diag(unit·sd)/σ, it factorises I + AᵀA, or I + AAᵀ if that is smaller.
    """

    X: Numeric
    y: Numeric
    leftover: Numeric
    gram: Numeric  # XᵀX, where Cholesky factorises I + AᵀA
    mean: Numeric
    unit: Numeric
    by_qr: bool = static()  # slower, but safe when σ is tiny

    stretch: Numeric = 1.0  # the sds of the custom priors, over their units

    by_column = True

    @classmethod
    def of(cls, reduced: PartialledOut, columns: Columns, sigma: float) -> Self:
        unit = np.concatenate([columns.custom_sd, columns.unit])
        mean, rows = padded(columns.custom_mean, len(unit)), room(len(reduced.y), len(unit))
        X, y = padded(reduced.X * unit, rows), padded(reduced.y - reduced.X @ mean, rows)
        # Cholesky loses the square of the signal-to-noise ratio, if columns are nearly dependent.
        signal = np.linalg.norm(y) + np.linalg.norm(X[:, : len(columns.custom)])
        by_qr = bool(signal > 1e4 * sigma)
        gram = X.T @ X if rows == len(unit) and not by_qr else None
        return cls(X, y, reduced.leftover, gram, mean, unit, by_qr)

    def at(self, joint: JointModel, values: Values) -> Self:
        if not joint.prior.columns.smooth_scales:
            return self
        sd = joint.prior.columns.at(values).custom_sd
        return replace(self, stretch=sd / self.unit[: len(sd)])

    @property
    def _wide(self) -> bool:
        return self.X.shape[0] < self.X.shape[1]

    def sds(self, scale: Numeric) -> Numeric:
        """Return every sd in its unit. Coefficients with custom priors come first."""
        return jnp.concatenate([self.stretch * jnp.ones(len(self.unit) - len(scale)), scale])

    def _root(self, ratio: Numeric) -> Numeric:
        """Return the lower triangular factor, with a positive diagonal."""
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

    def log_marginal_likelihood(self, scale: Numeric, sigma: Numeric) -> Numeric:
        """Return the value with a gradient in closed form, which is cheaper than autodiff."""

        def with_gradient(log_sd: Numeric, log_sigma: Numeric) -> tuple[Numeric, Numeric, Numeric]:
            ratio, sigma = jnp.exp(log_sd - log_sigma), jnp.exp(log_sigma)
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
            return value, w**2 - leverage, squares + leverage.sum()

        def jvp(at: tuple[Numeric, Numeric], step: tuple[Numeric, Numeric]) -> Numeric:
            value, by_sd, by_sigma = with_gradient(*at)
            return value, by_sd @ step[0] + by_sigma * step[1]

        marginal: Numeric = jax.custom_jvp(lambda *at: with_gradient(*at)[0])
        marginal.defjvp(jvp)
        return marginal(jnp.log(self.sds(scale)), jnp.log(sigma))

    def transform(self, scale: Numeric, sigma: Numeric, z: Numeric) -> Transformed:
        sd = self.sds(scale)
        ratio, b = sd / sigma, self.y / sigma
        root = self._root(ratio)
        if self._wide:  # I − AᵀL⁻ᵀ(L + I)⁻¹A is a square root of I − Aᵀ(LLᵀ)⁻¹A
            spread = solve_triangular(root + jnp.eye(len(root)), self.X @ (ratio * z), lower=True)
            inner = solve_triangular(root, b, lower=True) - spread
            w = z + ratio * (solve_triangular(root, inner, lower=True, trans=1) @ self.X)
        else:
            inner = solve_triangular(root, ratio * (b @ self.X), lower=True) + z
            w = solve_triangular(root, inner, lower=True, trans=1)
        sd *= self.unit
        return Transformed(self.mean + sd * w, jnp.log(sd).sum() - jnp.log(jnp.diag(root)).sum())
