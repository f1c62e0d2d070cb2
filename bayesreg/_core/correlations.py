"""The LKJ(1) distribution, which is uniform on correlation matrices, for their distinct entries.

NumPyro's version is defined on Cholesky factors, whose entries mean nothing in a summary.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import biject_to, constraints, transforms

from .._linalg import batched
from .._util.types import Array, Numeric


def pairs(size: int) -> list[tuple[int, int]]:
    """Return the row and column of each entry below the diagonal: (1, 0), (2, 0), (2, 1), …"""
    return [(i, j) for i in range(size) for j in range(i)]


def size_of(entries: int) -> int:
    return math.isqrt(2 * entries) + 1


def matrix(entries: Numeric, xp: Any) -> Numeric:
    """Build the matrix from the entries on the last axis.

    Any other axes follow the matrix's two.
    """
    size, one = size_of(entries.shape[-1]), xp.ones(entries.shape[:-1])
    cells = {pair: entries[..., k] for k, pair in enumerate(pairs(size))}
    every = [cells.get((max(at), min(at)), one) for at in np.ndindex(size, size)]
    return xp.stack(every).reshape(size, size, *one.shape)


def from_free(free: Numeric, xp: Any) -> tuple[Numeric, Numeric]:
    """Return the entries whose partial correlations are tanh(free), and the log Jacobian."""
    size, entries, log_jacobian = size_of(free.shape[-1]), [], 0.0
    log_cosh = xp.logaddexp(free, -free) - math.log(2)
    root: dict[tuple[int, int], Numeric] = {}
    log_left: list[Numeric] = [0.0] * size  # the log length that each row has yet to fill
    for k, (i, j) in enumerate(pairs(size)):
        root[i, j] = xp.tanh(free[..., k]) * xp.exp(log_left[i])
        shared = sum(root[i, m] * root[j, m] for m in range(j))
        entries.append(shared + root[i, j] * xp.exp(log_left[j]))
        log_jacobian += log_left[i] + log_left[j] - 2 * log_cosh[..., k]
        log_left[i] -= log_cosh[..., k]
    return xp.stack(entries, -1), log_jacobian


def to_free(entries: Numeric, xp: Any) -> Numeric:
    root = batched.cholesky(matrix(entries, xp), xp)
    partial = [root[i, j] / xp.sqrt((root[i, j:] ** 2).sum(0)) for i, j in pairs(len(root))]
    return xp.arctanh(xp.clip(xp.stack(partial, -1), -1 + 1e-15, 1 - 1e-15))


class _Valid(constraints.ParameterFreeConstraint):
    event_dim = 1

    def __call__(self, x: Numeric) -> Numeric:
        return constraints.corr_matrix(jnp.moveaxis(matrix(x, jnp), (0, 1), (-2, -1)))

    def feasible_like(self, prototype: Numeric) -> Numeric:
        return jnp.zeros_like(prototype)


class _FromFree(transforms.ParameterFreeTransform):
    domain, codomain = constraints.real_vector, _Valid()

    def __call__(self, x: Numeric) -> Numeric:
        return from_free(x, jnp)[0]

    def _inverse(self, y: Numeric) -> Numeric:
        return to_free(y, jnp)

    def log_abs_det_jacobian(self, x: Numeric, y: Numeric, intermediates: Any = None) -> Numeric:
        return from_free(x, jnp)[1]


biject_to.register(_Valid, lambda constraint: _FromFree())


class Correlations(dist.Distribution):
    support = _Valid()
    pytree_aux_fields = ("size",)

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(event_shape=(len(pairs(size)),), validate_args=False)

    @property
    def _shapes(self) -> Array:
        """Each partial correlation is a Beta(β, β) on (−1, 1) (Lewandowski et al. 2009)."""
        return np.array([(self.size - j) / 2 for _, j in pairs(self.size)])

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        share = jax.random.beta(key, self._shapes, self._shapes, sample_shape + self.event_shape)
        return from_free(jnp.arctanh(2 * share - 1), jnp)[0]

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        volumes = (math.lgamma(0.5) + math.lgamma(b) - math.lgamma(b + 0.5) for b in self._shapes)
        return jnp.full(jnp.shape(value)[:-1], -sum(volumes))
