"""Exact moves of the columns' prior variances v, with θ integrated out.

Then y ~ Normal(0, M), in units of σ, with M = I + X·diag(v)·Xᵀ. If M₋ lacks the column x, and
s = xᵀM₋⁻¹x and q = xᵀM₋⁻¹y, its variance has the likelihood (1 + vs)^−½·exp(q²v/(1 + vs)/2).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import Distribution

from ...._util.types import Numeric

_LARGEST = 8  # `swap` moves this many of the largest scales.


class MarginalData(NamedTuple):
    M: Numeric
    columns: Numeric  # one in each row
    y: Numeric


def _cholesky(M: Numeric) -> Numeric:
    return jax.lax.linalg.cholesky(M, symmetrize_input=False)


def choose(
    data: MarginalData, variances: Numeric, log_weights: Numeric, present: Numeric, key: Any
) -> Numeric:
    """Choose a candidate variance for each column in turn. `present` indexes the current ones.

    M is factorised once for each block of columns, since updating its inverse would lose digits.
    """
    count = len(present)
    blocks = -(-count // max(len(data.y) // 3, 16))
    size = -(-count // blocks)

    def column(G: Numeric, parts: tuple[Numeric, ...]) -> tuple[Numeric, tuple[Numeric, Numeric]]:
        """Update one column. G is [X, y]ᵀM⁻¹[X, y] for the block."""
        j, variances, log_weights, present, uniform = parts
        row, old = G[j], variances[present]
        left = jnp.maximum(1 - old * row[j], 1e-14)
        s, q = row[j] / left, row[-1] / left
        gain = 1 + variances * s
        log_weights += (q**2 * variances / gain - jnp.log(gain)) / 2
        weights = jnp.exp(log_weights - log_weights.max())
        # A turn about half-way round the circle of the weights seldom ends where it began.
        total = jnp.cumsum(weights)
        place = (
            (total[present] - uniform[0] * weights[present]) / total[-1] + 0.3 + 0.4 * uniform[1]
        )
        chosen = jnp.sum(total[:-1] < place % 1 * total[-1])
        change = variances[chosen] - old
        return G - change / (left * gain[chosen]) * jnp.outer(row, row), (chosen, change)

    def block(M: Numeric, parts: tuple[Numeric, ...]) -> tuple[Numeric, Numeric]:
        columns, *candidates = parts
        whitened = solve_triangular(_cholesky(M), jnp.vstack([columns, data.y]).T, lower=True)
        G = whitened.T @ whitened
        chosen, change = jax.lax.scan(column, G, (jnp.arange(size), *candidates))[1]
        return M + (columns.T * change) @ columns, chosen

    def in_blocks(part: Numeric) -> Numeric:  # a column of zeros changes nothing
        part = jnp.pad(part, [(0, blocks * size - count)] + [(0, 0)] * (part.ndim - 1))
        return part.reshape(blocks, size, *part.shape[1:])

    parts = data.columns, variances, log_weights, present, jax.random.uniform(key, (count, 2))
    return jax.lax.scan(block, data.M, tuple(map(in_blocks, parts)))[1].ravel()[:count]


def swap(
    data: MarginalData,
    local: Numeric,
    variances: Callable[[Numeric], Numeric],
    prior: Distribution,
    count: Numeric,
    key: Any,
) -> tuple[MarginalData, Numeric]:
    """Make `count` Metropolis moves that exchange the scales of two highly correlated columns.

    One at a time, a large scale could pass between such columns only by way of both being large.
    """
    unit = data.columns / (jnp.linalg.norm(data.columns, axis=1, keepdims=True) + 1e-50)

    def log_density(M: Numeric, local: Numeric) -> Numeric:
        root = _cholesky(M)
        squares = jnp.sum(solve_triangular(root, data.y, lower=True) ** 2)
        return prior.log_prob(local).sum() - jnp.log(jnp.diag(root)).sum() - squares / 2

    def similarity(j: Numeric) -> Numeric:
        return ((1.001 - (unit @ unit[j]) ** 2) ** -2).at[j].set(0.0)

    def step(i: Numeric, now: tuple[Numeric, ...]) -> tuple[Numeric, ...]:
        M, local, largest, height = now
        uniform, j = jax.random.uniform(jax.random.fold_in(key, i), (2,)), largest[i % _LARGEST]
        total = jnp.cumsum(similarity(j))
        k = jnp.sum(total[:-1] < uniform[0] * total[-1])
        pair = jnp.array([j, k])
        traded = local.at[pair].set(local[pair[::-1]])
        columns, change = data.columns[pair], (variances(traded) - variances(local))[pair]
        M = M + (columns.T * change) @ columns
        new = M, traded, largest.at[i % _LARGEST].set(k), log_density(M, traded)
        gain = new[-1] - height + jnp.log(total[-1] / similarity(k).sum())
        accepted = (jnp.log(uniform[1]) < gain) & jnp.all(largest != k)
        return jax.tree.map(lambda new, old: jnp.where(accepted, new, old), new, now)

    start = data.M, local, jax.lax.top_k(local, _LARGEST)[1].astype(int), log_density(data.M, local)
    M, local, _, _ = jax.lax.fori_loop(0, count, step, start)
    return data._replace(M=M), local
