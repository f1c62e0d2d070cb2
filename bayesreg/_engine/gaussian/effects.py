"""Gaussian random effects, integrated out or drawn in closed form, in NumPy or JAX as `xp`.

The largest grouping is handled level by level (see `by_level`). Any others are the first columns of
one small regression. Effects are written u = Λz, so nothing is singular where an sd is zero.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from ..._core.tracing import Pytree, static
from ..._data.statistics.by_level import ByLevel
from ..._data.statistics.compressed import SufficientStatistics
from ..._data.statistics.partialled_out import PartialledOut
from ..._linalg import batched
from ..._linalg.qr import triangle
from ..._util.types import Array, Numeric, Values
from . import normal_equations

# Up to this many columns, a loop is quicker than LAPACK. The second limit holds if XLA fuses it.
_LOOPED, _LOOPED_IF_FUSED = 12, 32
_FUSED = 4096  # XLA hands a larger product of a matrix and a vector to a library.
_NONE = np.empty(0)

Roots = Sequence[Numeric]  # Λ for each grouping


class Effects(Pytree):
    """The factors of `ByLevel`, with the operations that integrate the effects out or draw them.

    The columns are the other groupings' effects, then `flats` columns with a flat prior, then any
    shrunk columns, and y last.

    Attributes:
        R: The triangular factor of each level, indexed by (effect, effect, level).
        between: The part of each column that the levels explain, by (effect, column, level).
        within: The part of each column within the levels, indexed by (column, row).
        copies: How many levels each one stands for in the determinant.
        first: The position of the largest grouping.
        others: The position of each other grouping, and its number of effects.
        flats: The number of columns with a flat prior.
        by_qr: Whether to use QR, which is slower than Cholesky but safe when σ is tiny.
        touched: The few columns of other groupings that each level meets, if `between` holds only
            those. Then only the methods in JAX work.
        log_det: Half the log determinant of the errors' correlation matrix.
        most_looped: Up to this many columns, `normal_equations` takes the place of LAPACK.
    """

    R: Numeric
    between: Numeric
    within: Numeric
    copies: Numeric
    first: int | None = static()
    others: tuple[tuple[int, int], ...] = static()
    flats: int = static(default=0)
    by_qr: bool = static(default=False)
    touched: Numeric = None
    log_det: Numeric = 0.0
    most_looped: int = static(default=_LOOPED)

    @classmethod
    def of(cls, levels: ByLevel) -> Self:
        """Build it with the columns of `by_level`."""
        R, between, within = levels.split
        others = tuple((k, levels.sizes[k]) for k in levels.others)
        return cls(R, between.swapaxes(0, 1), within.T, np.ones(R.shape[-1]), levels.first, others)

    @classmethod
    def ungrouped(cls, statistics: SufficientStatistics) -> Self:
        """Build it for a regression that has no random effects."""
        within = statistics.factor.T
        return cls(np.zeros((1, 1, 1)), np.zeros((1, len(within), 1)), within, np.ones(1), None, ())

    def at(self, values: Values, xp: Any) -> "Effects":
        """Return the factors at these hyperparameters. Only those of AR(1) errors depend on any."""
        return self

    @property
    def crossed(self) -> int:
        return sum(size for _, size in self.others)

    @property
    def width(self) -> int:
        return self.within.shape[0]

    @property
    def factorises(self) -> bool:
        return self.by_qr or self.width > self.most_looped

    def fusable_at(self, width: int) -> bool:
        """Return whether XLA can fuse the work for this many columns, without calling a library."""
        products = width * (self.within.shape[1] + self.R.size // len(self.R))
        return not self.by_qr and width <= self.most_looped and products < _FUSED

    def for_fused_kernel(self) -> Self:
        """Loop over more columns, if a kernel that reads nothing else can then be fused."""
        looped = replace(self, most_looped=_LOOPED_IF_FUSED)
        return looped if looped.fusable_at(self.width) else replace(self, most_looped=_LOOPED)

    def reduced(self, reduced: PartialledOut, origin: Array, mean: Array) -> Self:
        """Change to the columns of `reduced`: its flat ones, its kept ones, and y less `mean`.

        These are nearly orthogonal, so a Cholesky factor loses little accuracy.
        """
        count, intercept = self.crossed, int(reduced.intercept_sd > 0)
        inverse = np.linalg.inv(reduced.flat_R)

        def changed(columns: Array) -> Array:
            ones, columns = columns[count : count + 1], np.asarray(columns)
            centred = columns[count + 1 :] + np.outer(origin - reduced.centre, ones)
            flat = inverse.T @ centred[reduced.flat]
            kept = centred[reduced.kept] - reduced.flat_X.T @ flat
            y = centred[-1] - reduced.flat_y @ flat - mean @ kept
            return np.vstack(
                [columns[:count], ones[:intercept] * reduced.intercept_sd, flat, kept, y]
            )

        between, within = np.array([changed(part) for part in self.between]), changed(self.within)
        return replace(self, between=between, within=within, flats=intercept + len(reduced.flat))

    def pooled(self) -> Self:
        """Merge levels that have the same R, which leaves the marginal likelihood unchanged."""
        (size, width, levels), R = self.between.shape, self.R.reshape(-1, self.R.shape[-1])
        if levels <= size * width:
            return self
        mantissa, exponent = np.frexp(R)  # equal but for rounding error
        keys = np.ldexp(np.round(mantissa, 13), exponent) * (np.abs(R) > 1e-14 * np.abs(R).max(0))
        _, kind, counts = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
        kind = kind.ravel()  # NumPy 2.0.0 gives it two axes
        alone = counts[kind] <= size * width
        parts = [(self.R[..., alone], self.between[..., alone], self.copies[alone])]
        for common in np.flatnonzero(counts > size * width):
            members = np.flatnonzero(kind == common)
            rows = triangle(self.between[..., members].reshape(size * width, -1).T).T
            copies = np.full(len(rows), len(members) / len(rows))
            parts.append((self.R[..., members[: len(rows)]], rows.reshape(size, width, -1), copies))
        R, between, copies = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        return replace(self, R=R, between=between, copies=copies)

    def padded(self) -> Self:
        """Add empty levels, so that data of a similar size shares compiled code."""
        if self.first is None:
            return self
        more = -len(self.copies) % (3 * 2 ** max(len(self.copies).bit_length() - 5, 3))
        R, between, copies = (
            np.pad(part, [(0, 0)] * (part.ndim - 1) + [(0, more)])
            for part in (self.R, self.between, self.copies)
        )
        return replace(self, R=R, between=between, copies=copies)

    def widened(self, more: int) -> Self:
        """Add columns of zeros before y, and rows of zeros that make `within` square."""
        between = np.insert(self.between, [-1] * more, 0.0, axis=1)
        within = np.insert(self.within, [-1] * more, 0.0, axis=0)
        rows = max(len(within) - within.shape[1], 0)
        return replace(self, between=between, within=np.pad(within, [(0, 0), (0, rows)]))

    def sparse(self) -> Self | None:
        """Return the form with `touched` if it is quicker, as it is for nested groupings."""
        if not self.crossed:
            return None
        met = self.between[:, : self.crossed].any(axis=0)
        most = int(met.sum(axis=0).max())
        if self.by_qr or self.crossed < max(10 * most, 30):
            return None
        touched = np.argsort(~met, axis=0, kind="stable")[:most]
        cells = np.take_along_axis(self.between, touched[None], 1)
        between = np.concatenate([cells, self.between[:, self.crossed :]], 1)
        return replace(self, between=between, touched=touched)

    def condition(self, coef: Numeric) -> Self:
        """Hold the columns between the flat ones and y at these coefficients."""
        at, less = -len(coef) - 1, jnp.append(-coef, 1.0)
        between = [self.between[:, :at], (less @ self.between[:, at:])[:, None]]
        within = jnp.vstack([self.within[:at], less @ self.within[at:]])
        return replace(self, between=jnp.concatenate(between, 1), within=within)

    def gain(self, roots: Roots, sigma: Numeric, xp: Any) -> Numeric:
        """Return RΛ/σ. If the roots have an axis of draws, the levels come after it."""
        root = xp.zeros((1, 1, *np.shape(sigma))) if self.first is None else roots[self.first]
        R = self.R if root.ndim == 2 else self.R[:, :, None]
        return batched.product(R, (root / sigma)[..., None])

    def _scaled(
        self, columns: Numeric, roots: Roots, sigma: Numeric, sizes: Numeric, xp: Any
    ) -> Numeric:
        """Convert the columns of the effects to columns of z, and multiply the rest by `sizes`."""
        parts, start = [], 0
        for k, size in self.others:
            part = columns[start : (start := start + size)].reshape(len(roots[k]), -1)
            parts.append(batched.product(roots[k].T / sigma, part).reshape(size, -1))
        return xp.concatenate([*parts, columns[start:] * sizes[:, None]])

    def whitened(self, roots: Roots, sigma: Numeric, xp: Any) -> tuple[Numeric, Numeric]:
        """Return the columns with the largest grouping integrated out, and the log determinant."""
        root = batched.root_of_one_plus(self.gain(roots, sigma, xp), xp)
        between = batched.forward(root, self.between, xp)
        log_det = self.copies @ batched.log_det(root, xp) + self.log_det
        return xp.concatenate([self.within, *between], 1), log_det

    def _gram(self, roots: Roots, sigma: Numeric) -> tuple[Numeric, Numeric]:
        """Return the cross-products of the `whitened` columns, and the log determinant."""
        if self.touched is None:
            columns, log_det = self.whitened(roots, sigma, jnp)
            # XLA hands a product of matrices to a library, and cannot then fuse the sampler's loop.
            if self.fusable_at(self.width):
                return jax.lax.map(lambda column: columns @ column, columns), log_det
            return columns @ columns.T, log_det
        root = batched.root_of_one_plus(self.gain(roots, sigma, jnp), jnp)
        met, rest = jnp.split(batched.forward(root, self.between, jnp), [len(self.touched)], axis=1)
        count, at = self.crossed, self.touched
        pairs: Numeric = sum(part[:, None] * part for part in met)
        corner = jax.ops.segment_sum(pairs.ravel(), (at[:, None] * count + at).ravel(), count**2)
        border: Numeric = sum(a[..., None] * b.T for a, b in zip(met, rest, strict=True))
        border = jax.ops.segment_sum(border.reshape(at.size, -1), at.ravel(), count)
        last: Numeric = sum(r @ r.T for r in rest)
        gram = jnp.block([[corner.reshape(count, count), border], [border.T, last]])
        return gram + self.within @ self.within.T, self.copies @ batched.log_det(root, jnp)

    def triangle(
        self, roots: Roots, sigma: float, sizes: Array, prior: Array
    ) -> tuple[Array, float]:
        """Compute `factor` in NumPy, as an upper triangle without the unit row for y."""
        columns, log_det = self.whitened(roots, sigma, np)
        rows = self._scaled(columns, roots, sigma, sizes, np).T
        prior = np.pad(prior, [(0, 0), (self.crossed, 0)])
        return triangle(np.vstack([rows, np.eye(self.crossed, self.width), prior])), log_det

    def _prior(self, sigma: Numeric, sds: Numeric, offset: Numeric) -> tuple[Numeric, ...]:
        """Return each column's factor, which unknowns have a prior, and those priors' means."""
        sizes = jnp.concatenate([jnp.ones(self.flats), sds / sigma, jnp.ones(1) / sigma])
        # A unit row for the response too keeps the factor differentiable where the fit is exact.
        proper = np.r_[np.ones(self.crossed), np.zeros(self.flats), np.ones(len(sds) + 1)]
        centre = jnp.concatenate([jnp.zeros(self.crossed + self.flats), offset, jnp.zeros(1)])
        return sizes, proper, centre

    def _normal_equations(
        self, roots: Roots, sigma: Numeric, sds: Numeric, offset: Numeric
    ) -> tuple[Numeric, Numeric]:
        """Return the matrix that `factor` factorises, and the log determinant of the rest."""
        sizes, proper, centre = self._prior(sigma, sds, offset)
        gram, log_det = self._gram(roots, sigma)
        for _ in range(2):
            gram = self._scaled(gram, roots, sigma, sizes, jnp).T
        last = np.arange(self.width) == self.width - 1
        border = jnp.outer(centre + last * (centre @ centre) / 2, last)
        return gram + np.diag(proper) + border + border.T, log_det

    def _factorised(
        self, roots: Roots, sigma: Numeric, sds: Numeric, offset: Numeric
    ) -> tuple[Numeric, Numeric]:
        """Return the `factor`, and the log determinant of the largest grouping."""
        if self.by_qr:
            sizes, proper, centre = self._prior(sigma, sds, offset)
            columns, log_det = self.whitened(roots, sigma, jnp)
            rows = self._scaled(columns, roots, sigma, sizes, jnp).T
            prior = np.diag(proper) + jnp.outer(centre, np.eye(self.width)[-1])
            upper = jnp.linalg.qr(jnp.vstack([rows, prior]), "r")
            return upper.T * jnp.sign(jnp.diag(upper)), log_det
        gram, log_det = self._normal_equations(roots, sigma, sds, offset)
        if self.factorises:
            return jax.lax.linalg.cholesky(gram, symmetrize_input=False), log_det
        return normal_equations.cholesky(gram), log_det

    def factor(
        self, roots: Roots, sigma: Numeric, sds: Numeric = _NONE, offset: Numeric = _NONE
    ) -> Numeric:
        """Return the Cholesky factor L of the posterior's normal equations.

        The last columns have the coefficients sds·Normal(offset, I). The unknowns are z, the flat
        coefficients divided by σ, and the rest divided by `sds`.
        """
        return self._factorised(roots, sigma, sds, offset)[0]

    def log_marginal_likelihood(
        self, roots: Roots, sigma: Numeric, sds: Numeric = _NONE, offset: Numeric = _NONE
    ) -> Numeric:
        """Integrate out the largest grouping and the unknowns of `factor`."""
        if not self.factorises:
            gram, log_det = self._normal_equations(roots, sigma, sds, offset)
            return normal_equations.log_integral(gram) + 1 / 2 - log_det
        L, log_det = self._factorised(roots, sigma, sds, offset)
        return -log_det - jnp.log(jnp.diag(L)[:-1]).sum() - (L[-1, -1] ** 2 - 1) / 2

    def solved(self, L: Numeric, z: Numeric) -> tuple[Numeric, Numeric]:
        """Map standard normals to the last len(z) unknowns of a `factor`, with the log Jacobian."""
        at = slice(self.width - 1 - len(z), -1)
        root, target = L[at, at], L[-1, at] + z
        diagonal = jnp.sum(root * np.eye(len(z)), 0)  # XLA cannot fuse the gradient of `diag`.
        log_jacobian = -jnp.log(diagonal).sum()
        if self.factorises:
            return solve_triangular(root, target, lower=True, trans=1), log_jacobian
        return normal_equations.backward(root, target), log_jacobian

    def of_others(self, values: Numeric, roots: Roots) -> dict[int, Numeric]:
        """Split the start of a vector into an (effect, level) array for each smaller grouping."""
        split, start = {}, 0
        for k, size in self.others:
            part = values[start : (start := start + size)]
            split[k] = part.reshape(len(roots[k]), -1, *values.shape[1:])
        return split

    def from_standard(self, z: Numeric, roots: Roots, xp: Any) -> Numeric:
        """Return the smaller groupings' effects, from their z at the start of a vector."""
        parts = [
            batched.product(roots[k], part).ravel() for k, part in self.of_others(z, roots).items()
        ]
        return xp.concatenate([xp.zeros(0), *parts])

    def of_first(
        self, roots: Roots, sigma: Numeric, coef: Numeric, noise: Numeric, xp: Any
    ) -> tuple[Numeric, Numeric]:
        """Draw the largest grouping's z, given the coefficients of every column except y.

        `noise` is standard normal, and may have an axis of draws. The log Jacobian of each level is
        returned too.
        """
        turned = batched.transposed(self.gain(roots, sigma, xp))
        residual = self.between[:, -1] if coef.ndim == 1 else self.between[:, -1:]
        if self.touched is None:
            fitted = coef @ self.between[:, :-1]
        else:
            met, rest = jnp.split(self.between[:, :-1], [len(self.touched)], axis=1)
            fitted = jnp.sum(coef[self.touched] * met, axis=1) + coef[self.crossed :] @ rest
        residual = (residual - fitted) / xp.asarray(sigma)[..., None]
        root = batched.root_of_one_plus(turned, xp)
        inner = batched.forward(root, batched.applied(turned, residual), xp) + noise
        return batched.backward(root, inner, xp), -batched.log_det(root, xp)
