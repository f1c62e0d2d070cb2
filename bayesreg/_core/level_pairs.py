"""Penalised factors with two levels, whose two coefficients matter only by their difference."""

from typing import NamedTuple, Self

import numpy as np

from .._data.encoding.encoding import cell_name
from .._util.types import Array, Numeric
from .problem import Problem


class LevelPairs(NamedTuple):
    """The position of each such factor's first level, every feature's name, and which to show."""

    first: Array
    names: tuple[str, ...]
    shown: Array

    @classmethod
    def of(cls, problem: Problem) -> Self:
        features, shrunk = problem.schema.features, set(problem.columns.shrunk.tolist())
        names, first = list(features.names), []
        for factor, *others in features.terms if problem.joint.intercept else ():
            if not others and factor.categorical and len(factor.parts) == 2:
                at = [j for j, term in enumerate(features.term_of) if term == factor.name]
                if len(at) == 2 and shrunk.issuperset(at):
                    first.append(at[0])
                    names[at[1]] = cell_name((factor,), (1,), [True])
        return cls(
            np.array(first, int),
            tuple(names),
            np.setdiff1d(features.outside_smooths, np.array(first, int)),
        )

    def moved(self, intercept: Numeric, coef: Array) -> tuple[Numeric, Array]:
        """Move each first level's coefficient into the intercept. No prediction changes."""
        base, coef = coef[..., self.first], coef.copy()
        coef[..., self.first + 1] -= base
        coef[..., self.first] = 0.0
        return intercept + base.sum(axis=-1), coef
