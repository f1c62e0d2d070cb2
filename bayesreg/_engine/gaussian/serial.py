"""The factors of a regression with AR(1) errors, as a function of ρ, in NumPy or JAX as `xp`."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np

from ..._core.additive_noise import AdditiveNoise
from ..._core.problem import Problem
from ..._core.tracing import static
from ..._data.statistics.by_level import LevelFactor, Split, level_factors
from ..._data.statistics.by_series import BySeries, correlations, innovations
from ..._util.types import Numeric, Values
from .elimination.one_grouping import level_sums
from .equations import MixedModelEquations


class SerialEquations(MixedModelEquations):
    """Pairs of rows that `at` whitens, and so turns into plain `MixedModelEquations`.

    `within` holds the rows and then their predecessors, so any change of columns applies to both.
    `eliminated` only has the right shapes.

    Attributes:
        varying: The eliminated groupings' columns, laid out as `within` is.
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
        groupings = [series.groups[k] for k in series.chain]
        size = sum(len(grouping.effects) for grouping in groupings)
        shapes = [(len(grouping.effects), grouping.size) for grouping in groupings] or [(1, 1)]
        width = max(size, 1) + len(both) - size
        zeros = [np.zeros((width, levels)) for effects, levels in shapes for _ in range(effects)]
        factors = level_factors(zeros, [effects for effects, _ in shapes], np)
        pairs: dict[str, Any] = {
            "varying": both[:size],
            "gap": gap,
            "pair_copies": copies,
            "level": level,
            "terms": terms,
            "site": noise.correlation_site,
            "terms_site": noise.terms_site,
        }
        return cls.of(series, Split(factors, both[size:].T), **pairs)

    def fusable_at(self, width: int) -> bool:
        return not self.eliminated.shapes and super().fusable_at(width)

    def pooled(self) -> Self:
        return self

    def quicker(self) -> None:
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
        log_scale, log_det = None, xp.log1p(-(r**2)) / 2
        if self.terms_site:
            log_scale = values[self.terms_site] @ self.terms
            log_det += log_scale[: len(r)]
        eliminated, within = self.eliminated, innovations(self.within, r, log_scale, xp)
        if eliminated.shapes:
            factors, within = self._split(innovations(self.varying, r, log_scale, xp), within, xp)
            eliminated = eliminated.with_factors(factors)
        log_det = self.pair_copies @ log_det
        kept = {field.name: getattr(self, field.name) for field in fields(MixedModelEquations)}
        return replace(
            MixedModelEquations(**kept), eliminated=eliminated, within=within, log_det=log_det
        )

    def _split(self, Z: Numeric, A: Numeric, xp: Any) -> tuple[list[LevelFactor], Numeric]:
        """Project each level's rows of A on those of Z, by modified Gram–Schmidt."""
        shapes, columns = self.eliminated.shapes.values(), xp.concatenate([Z, A])
        rows: list[Numeric] = []
        for (size, levels), level in zip(shapes, self.eliminated.codes(self.level), strict=True):
            for k in range(len(rows), len(rows) + size):
                products = level_sums(columns * columns[k], level, levels, xp)
                independent = products[k] > 1e-20 * level_sums(Z[k] ** 2, level, levels, xp)
                inverse = xp.where(
                    independent, xp.where(independent, products[k], 1.0) ** -0.5, 0.0
                )
                rows.append(products * inverse * (np.arange(len(columns)) >= k)[:, None])
                columns = columns - (rows[-1] * inverse)[:, level] * columns[k]
        return level_factors(rows, [size for size, _ in shapes], xp), columns[len(Z) :]


def equations_for(problem: Problem) -> MixedModelEquations:
    """Return the equations of a problem whose covariance has parameters besides σ."""
    if isinstance(problem.levels, BySeries):
        return SerialEquations.of_series(problem.levels, problem.noise)
    if problem.groups:
        return MixedModelEquations.of(problem.by_level)
    return MixedModelEquations.ungrouped(problem.statistics)
