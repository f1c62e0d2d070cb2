"""Small normal equations in JAX, by loops that XLA can fuse with the sampler's own.

A call to LAPACK cannot be fused. Nor are the steps written out, since XLA would then repeat each
one inside all those that follow it.
"""

import jax
import jax.numpy as jnp
import numpy as np

from ..._util.types import Numeric

_TINY = 1e-30  # A direction without variance gets this one.


def cholesky(A: Numeric) -> Numeric:
    """Return the lower Cholesky factor."""
    at = np.arange(len(A))

    def step(rest: Numeric, j: Numeric) -> tuple[Numeric, Numeric]:
        column = rest[j] * (at >= j) / jnp.sqrt(jnp.maximum(rest[j, j], _TINY))
        return rest - column[:, None] * column, column

    return jax.lax.scan(step, A, at)[1].T


def backward(L: Numeric, b: Numeric) -> Numeric:
    """Return L⁻ᵀb by back substitution."""

    def step(rest: Numeric, j: Numeric) -> tuple[Numeric, Numeric]:
        x = rest[j] / L[j, j]
        return rest - x * L[j], x

    return jax.lax.scan(step, b, np.arange(len(b)), reverse=True)[1] if len(b) else b


@jax.custom_jvp
def log_integral(gram: Numeric) -> Numeric:
    """Return −(log|A| + c − bᵀA⁻¹b)/2 for the symmetric matrix [[A, b], [bᵀ, c]].

    Up to a constant, that is the log of the integral of exp(−‖y − Xθ‖²/2) over θ, if the matrix
    holds the cross-products of [X, y].
    """
    return _with_gradient(gram)[0]


@log_integral.defjvp
def _log_integral_jvp(at: tuple[Numeric], step: tuple[Numeric]) -> tuple[Numeric, Numeric]:
    value, gradient = _with_gradient(*at)
    return value, jnp.sum(gradient * step[0])


def _with_gradient(gram: Numeric) -> tuple[Numeric, Numeric]:
    """Apply the sweep operator (Goodnight 1979), which leaves −A⁻¹, A⁻¹b and c − bᵀA⁻¹b."""
    at = np.arange(len(gram))

    def sweep(G: Numeric, j: Numeric) -> tuple[Numeric, Numeric]:
        pivot, row, other = jnp.maximum(G[j, j], _TINY), jnp.where(at == j, -1.0, G[j]), at != j
        return jnp.where(other[:, None] & other, G, 0.0) - row[:, None] * (row / pivot), pivot

    swept, pivots = jax.lax.scan(sweep, gram, at[:-1])
    inner = at < at[-1]
    solution = jnp.where(inner, swept[-1], -1.0)
    gradient = (swept * np.outer(inner, inner) - solution[:, None] * solution) / 2
    return -(jnp.log(pivots).sum() + swept[-1, -1]) / 2, gradient
