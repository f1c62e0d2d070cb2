"""Nested groupings, which are eliminated up their tree and drawn back down it.

Given the effects of the coarser groupings, the levels of a finer one are independent. So a level is
integrated out by itself, and hands its whitened rows on to the level that contains it. That is
exact, and its cost is linear in the levels.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from ...._core.tracing import Pytree, static
from ...._data.statistics.by_level import LevelFactor
from ...._linalg import batched
from ...._util.types import Numeric
from .one_grouping import ByGrouping, OneGrouping, Roots, level_sums, residual, with_empty_levels


class Ancestor(Pytree):
    """A grouping that contains the one before it. `varying` and `between` are a `LevelFactor`."""

    varying: Numeric
    between: Numeric
    parent: Numeric  # for each level of the grouping before, its level of this one
    position: int = static()


class Pivot(NamedTuple):
    """One z of each level is Normal(−slopes·c, 1/precision), given the later coefficients c."""

    precision: Numeric
    slopes: Numeric


class Nested(OneGrouping):
    """The finest grouping, with the `ancestors` that contain it from the finest to the coarsest.

    Attributes:
        above: The part of the ancestors' varying columns that its levels explain.
    """

    above: Numeric
    ancestors: tuple[Ancestor, ...]

    fusable = False

    @property
    def shapes(self) -> dict[int, tuple[int, int]]:
        return super().shapes | {a.position: a.between.shape[::2] for a in self.ancestors}

    def codes(self, level: Numeric) -> list[Numeric]:
        codes = [level]
        for ancestor in self.ancestors:
            codes.append(ancestor.parent[codes[-1]])
        return codes

    def with_factors(self, factors: Sequence[LevelFactor]) -> Self:
        (varying, between), size = factors[0], len(factors[0].between)
        pairs = zip(self.ancestors, factors[1:], strict=True)
        ancestors = tuple(replace(ancestor, **factor._asdict()) for ancestor, factor in pairs)
        R, above = varying[:, :size], varying[:, size:]
        return replace(self, R=R, between=between, above=above, ancestors=ancestors)

    def columns(self) -> Iterator[Numeric]:
        yield self.between
        yield from (ancestor.between for ancestor in self.ancestors)

    def changed(self, change: Callable[[Numeric], Numeric]) -> Self:
        ancestors = tuple(replace(a, between=change(a.between)) for a in self.ancestors)
        return replace(super().changed(change), ancestors=ancestors)

    def pooled(self) -> Self:
        return self

    def padded(self) -> Self:
        ancestors = jax.tree.map(with_empty_levels, self.ancestors)
        return replace(super().padded(), above=with_empty_levels(self.above), ancestors=ancestors)

    def whitened(self, roots: Roots, sigma: Numeric, xp: Any) -> tuple[Numeric, Numeric]:
        rows, log_det, _ = self._upward(self._beside(list(self.columns()), xp), roots, sigma, xp)
        return rows, log_det

    def draw(
        self, roots: Roots, sigma: Numeric, coef: Numeric, noise: ByGrouping, xp: Any
    ) -> tuple[ByGrouping, Numeric]:
        pivots, log_det = self._pivots(roots, sigma, coef, xp)
        # For each level, these are the coefficients of its ancestors' columns and of the residual.
        given, standard = -xp.ones((1, *pivots[-1][0].precision.shape)), {}
        for ancestor, own in zip(self.ancestors[::-1], pivots[::-1], strict=True):
            k, later = ancestor.position, given / xp.asarray(sigma)[..., None]
            for pivot, normal in zip(own[::-1], noise[k][::-1], strict=True):
                z = normal / xp.sqrt(pivot.precision) - (pivot.slopes * later).sum(0)
                later = xp.concatenate([z[None], later])
            standard[k] = later[: len(own)]
            effects = batched.applied(roots[k][..., None], standard[k])
            given = xp.concatenate([effects, given])[..., ancestor.parent]
        inherited = (_for_each_draw(self.above, coef.shape[:-1], xp) * given[:-1]).sum(1)
        finest, _ = self._drawn(self._residual(coef) - inherited, roots, sigma, noise, xp)
        return standard | finest, -log_det

    def degrees_of_freedom(self, roots: Roots, sigma: float) -> float:
        parts = self._beside([part[:, :0] for part in self.columns()], np)
        pivots = self._upward(parts, roots, sigma, np)[2]
        coarser = sum(np.sum(1 - 1 / pivot.precision) for own in pivots for pivot in own)
        return super().degrees_of_freedom(roots, sigma) + float(coarser)

    def _pivots(
        self, roots: Roots, sigma: Numeric, coef: Numeric, xp: Any
    ) -> tuple[list[list[Pivot]], Numeric]:
        """Return each ancestor's pivots for the residual of `coef`, and the log determinant."""
        parts = self._beside([residual(part, coef)[:, None] for part in self.columns()], xp)
        _, log_det, pivots = self._upward(parts, roots, sigma, xp)
        return pivots, log_det

    def _beside(self, columns: list[Numeric], xp: Any) -> list[Numeric]:
        """Put each grouping's varying columns before these others, which may hold many draws."""
        parts, varying = [], [self.above, *(ancestor.varying for ancestor in self.ancestors)]
        for first, last in zip(varying, columns, strict=True):
            parts.append(xp.concatenate([_for_each_draw(first, last.shape[2:-1], xp), last], 1))
        return parts

    def _upward(
        self, parts: list[Numeric], roots: Roots, sigma: Numeric, xp: Any
    ) -> tuple[Numeric, Numeric, list[list[Pivot]]]:
        """Return `whitened` for these columns, and each ancestor's pivots.

        Within each level, modified Gram–Schmidt takes the columns of z out of the others. Their
        prior is among the rows, so no pivot is less than 1.
        """
        finest, log_det = self._whitened(parts[0], roots, sigma, xp)
        rows, pivots = xp.concatenate(list(finest), -1), list[list[Pivot]]()
        level = xp.tile(xp.arange(finest.shape[-1]), len(finest))
        for ancestor, own in zip(self.ancestors, parts[1:], strict=True):
            size, levels = len(own), own.shape[-1]
            rows = xp.concatenate([rows, *own], -1)
            turned = batched.transposed(roots[ancestor.position] / sigma)[..., None]
            rows = xp.concatenate([batched.applied(turned, rows[:size]), rows[size:]])
            prior = xp.repeat(xp.eye(len(rows), size), levels, -1)
            rows = xp.concatenate([rows, _for_each_draw(prior, rows.shape[1:-1], xp)], -1)
            level = xp.concatenate([ancestor.parent[level], xp.tile(xp.arange(levels), 2 * size)])
            pivots.append([])
            for _ in range(size):
                products = level_sums(rows * rows[0], level, levels, xp)
                pivots[-1].append(pivot := Pivot(products[0], products[1:] / products[0]))
                rows = rows[1:] - pivot.slopes[..., level] * rows[0]
                log_det = log_det + xp.log(pivot.precision).sum(-1) / 2
        return rows, log_det, pivots


def _for_each_draw(array: Numeric, draws: tuple[int, ...], xp: Any) -> Numeric:
    """Repeat an array along any axis of draws, which comes before its last one."""
    if not draws:
        return array
    return xp.broadcast_to(array[..., None, :], (*array.shape[:-1], *draws, array.shape[-1]))
