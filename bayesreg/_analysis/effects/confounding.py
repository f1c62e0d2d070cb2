"""Columns that a factor determines, such as the genotype of a strain or the size of a school.

Such a column never varies while the factor stays the same, so the data say nothing of setting it
alone. The sufficient statistics show this, so it is known with or without the rows.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ..._core.problem import Problem
from ..._data.encoding.encoding import term_inputs
from ..._data.formula.expressions import quoted
from ..._util.errors import InputError
from ..._util.types import Array

Columns = tuple[str, ...]
Partition = Mapping[tuple[int, ...], list[int]]  # the features whose sum marks each cell's rows


class DeterminedError(InputError):
    """The question sets a column that a factor determines."""

    def __init__(self, message: str, column: str = "", factors: Columns = ()) -> None:
        super().__init__(message)
        self.column, self.factors = column, factors

    @classmethod
    def of(cls, column: str, factors: Columns) -> "DeterminedError":
        cell = ":".join(map(quoted, factors))
        message = (
            f"{column!r} never varies within a level of {cell}, so the data cannot tell their "
            "effects apart, and only the prior would answer. Compare real rows with "
            f"contrast(rows_a, rows_b), or make that factor a random effect, (1 | {cell})."
        )
        return cls(message, column, factors)


class Confounding:
    """Which predictors are constant within the cells of the model's factors."""

    def __init__(self, problem: Problem) -> None:
        features, self._statistics = problem.schema.features, problem.statistics
        self._correlated = problem.schema.known_noise == "row_cov"
        self._partitions: dict[Columns, Partition] = {}
        self._own: dict[str, list[int]] = defaultdict(list)  # the features that read one column
        found: dict[tuple, dict] = defaultdict(lambda: defaultdict(list))
        for j, (term, cell) in enumerate(features.columns if features.terms else ()):
            if len(inputs := term_inputs([term])) == 1:
                self._own[inputs[0]].append(j)
            if all(factor.categorical for factor in term):
                found[len(term), term, term][cell].append(j)
                for factor, level in zip(term, cell, strict=True) if len(term) > 1 else ():
                    found[len(term), term, (factor,)][level,].append(j)
        for (_, _, factors), partition in sorted(found.items(), key=lambda item: item[0][0]):
            self._partitions.setdefault(term_inputs([factors]), partition)

    def determined_by(self, column: str) -> list[str]:
        """Return the other predictors that are constant within each level of this factor."""
        if (partition := self._partitions.get((column,))) is None:
            return []
        names = dict.fromkeys([*self._own, *(key[0] for key in self._partitions if not key[1:])])
        indicators = self._indicators(partition)
        return [name for name in names if name != column and self._is_constant(name, indicators)]

    def determiner_of(self, column: str) -> Columns:
        """Return factors that determine this column, and that it does not determine in turn."""
        for factors, partition in self._partitions.items():
            if (
                column not in factors
                and self._is_constant(column, self._indicators(partition))
                and not set(factors) <= set(self.determined_by(column))
            ):
                return factors
        return ()

    def _indicators(self, partition: Partition) -> Array:
        """Return the cells' indicators in the factor's coordinates, with any reference level's."""
        factor, origin = self._statistics.factor, self._statistics.origin
        ones = factor[:, :1]
        marked = [
            factor[:, np.add(at, 1)].sum(axis=1) + origin[at].sum() * ones[:, 0]
            for at in partition.values()
        ]
        indicators = np.column_stack([*marked, ones[:, 0] - np.sum(marked, axis=0)])
        norms = np.linalg.norm(indicators, axis=0)
        present = norms > 1e-9 * abs(ones[0, 0])
        return indicators[:, present] / norms[present]

    def _is_constant(self, name: str, indicators: Array) -> bool:
        if name in self._own:
            columns = self._statistics.factor[:, np.add(self._own[name], 1)]
        elif (name,) in self._partitions:
            columns = self._indicators(self._partitions[name,])
        else:
            return False
        columns[0] = 0.0  # That centres them.
        # The indicators are orthonormal, unless correlated errors have mixed the rows.
        means = (
            np.linalg.lstsq(indicators, columns)[0] if self._correlated else indicators.T @ columns
        )
        left, sizes = (
            np.linalg.norm(part, axis=0) for part in (columns - indicators @ means, columns)
        )
        return bool(sizes.any() and np.all(left <= 1e-7 * sizes))
