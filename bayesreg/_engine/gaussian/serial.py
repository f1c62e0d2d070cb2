"""The factors of a regression with AR(1) errors, as a function of ρ, in NumPy or JAX as `xp`."""

from dataclasses import fields, replace
from typing import Any, Self

import jax
import numpy as np

from ..._core.additive_noise import AdditiveNoise
from ..._core.problem import Problem
from ..._core.tracing import static
from ..._data.statistics.by_series import BySeries, correlations, innovations
from ..._util.types import Numeric, Values
from .elimination.one_grouping import OneGrouping
from .equations import MixedModelEquations


class SerialEquations(MixedModelEquations):
    """Pairs of rows that `at` whitens, and so turns into plain `MixedModelEquations`.

    `within` holds the rows and then their predecessors, so any change of columns applies to both.
    `eliminated` only has the right shapes.

    Attributes:
        varying: The largest grouping's columns, laid out as `within` is.
        gap, pair_copies, level, terms: Those of `Pairs`.
        site: The name of ρ.
        terms_site: The name of the noise terms' coefficients γ, if there are any.
    """

    varying: Numeric = None
    gap: Numeric = None
    pair_copies: Numeric = None
    level: Numeric = None
    terms: Numeric = None
    site: str = static(default="")
    terms_site: str = static(default="")

    @classmethod
    def of_series(cls, series: BySeries, noise: AdditiveNoise) -> Self:
        both, gap, copies, level, terms = series.pairs
        first = None if series.first is None else series.groups[series.first]
        size, levels = (len(first.effects), first.size) if first else (0, 1)
        R = np.zeros((max(size, 1), max(size, 1), levels))
        between = np.zeros((len(R), len(both) - size, 1))
        others = tuple((k, series.sizes[k]) for k in series.others)
        pairs: dict[str, Any] = {
            "varying": both[:size],
            "gap": gap,
            "pair_copies": copies,
            "level": level,
            "terms": terms,
            "site": noise.correlation_site,
            "terms_site": noise.terms_site,
        }
        largest = OneGrouping(R, between, np.ones(levels), series.first)
        return cls(largest, both[size:], others, **pairs)

    def fusable_at(self, width: int) -> bool:
        return not self.eliminated.shapes and super().fusable_at(width)

    def pooled(self) -> Self:
        return self

    def sparse(self) -> None:
        return None

    def padded(self) -> Self:
        """Add empty pairs, so that data of a similar size shares compiled code."""
        count = len(self.gap)
        more = -count % 2 ** max(count.bit_length() - 4, 3)
        halves: dict[str, Any] = {
            n: np.insert(getattr(self, n), np.repeat([count, 2 * count], more), 0.0, axis=1)
            for n in ("within", "varying", "terms")
        }
        rest: dict[str, Any] = {
            n: np.pad(getattr(self, n), (0, more)) for n in ("gap", "pair_copies", "level")
        }
        return replace(self, **halves, **rest)

    def at(self, values: Values, xp: Any) -> MixedModelEquations:
        r = correlations(values[self.site], self.gap, xp)
        within, varying, log_det = self.within, self.varying, xp.log1p(-(r**2)) / 2
        if self.terms_site:
            log_scale = values[self.terms_site] @ self.terms
            within, varying = within * xp.exp(-log_scale), varying * xp.exp(-log_scale)
            log_det += log_scale[: len(r)]
        largest, within = self.eliminated, innovations(within, r, xp)
        if largest.shapes:
            R, between, within = self._split(innovations(varying, r, xp), within, xp)
            largest = replace(largest, R=R, between=between)
        log_det = self.pair_copies @ log_det
        kept = {field.name: getattr(self, field.name) for field in fields(MixedModelEquations)}
        return replace(
            MixedModelEquations(**kept), eliminated=largest, within=within, log_det=log_det
        )

    def _split(self, Z: Numeric, A: Numeric, xp: Any) -> tuple[Numeric, Numeric, Numeric]:
        """Project each level's rows of A on those of Z, by modified Gram–Schmidt."""
        size, levels = len(Z), len(self.eliminated.copies)
        columns, rows = xp.concatenate([Z, A]), []

        def by_level(parts: Numeric) -> Numeric:
            if xp is np:
                return np.array([np.bincount(self.level, part, levels) for part in parts])
            return jax.ops.segment_sum(parts.T, self.level, levels).T

        least = 1e-20 * by_level(Z**2)
        for k in range(size):
            products = by_level(columns * columns[k])
            independent = products[k] > least[k]
            inverse = xp.where(independent, xp.where(independent, products[k], 1.0) ** -0.5, 0.0)
            rows.append(products * inverse)
            columns = columns - (rows[-1] * inverse)[:, self.level] * columns[k]
        both = xp.stack(rows)
        return both[:, :size] * np.tri(size).T[..., None], both[:, size:], columns[size:]


def equations_for(problem: Problem) -> MixedModelEquations:
    """Return the equations of a problem whose covariance has parameters besides σ."""
    if isinstance(problem.levels, BySeries):
        return SerialEquations.of_series(problem.levels, problem.noise)
    if problem.groups:
        return MixedModelEquations.of(problem.by_level)
    return MixedModelEquations.ungrouped(problem.statistics)
