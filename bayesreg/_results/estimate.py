"""The MAP estimate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._core.problem import Problem
from .._data.new_rows import read_new_rows
from .._engine.mode.check import Check, check
from .._engine.mode.solve import find_mode, penalties
from .._report import wording
from .._report.display import Display
from .._util.errors import listed, warn
from .._util.types import Array


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The mode of (b, θ) given the hyperparameters, of which learned ones are at their medians."""

    coef: Array
    intercept: float
    _problem: Problem
    _learned: tuple[str, ...] = ()  # the hyperparameters that were learned, then held

    @property
    def names(self) -> list[str]:
        return self._problem.names

    @property
    def penalty(self) -> Array:
        """λ_j in the user's units, so that `penalty=estimate.penalty` gives this estimate again."""
        return penalties(self._problem)

    def predict(self, X: Any, *, missing: str = "raise") -> Array:
        """b + x·θ for each new row; NaN in incomplete rows under `missing="drop"`."""
        labels, blocks = read_new_rows(self._problem.schema, X, missing)
        line = np.full(len(labels), np.nan)
        for rows in blocks:
            line[rows.positions] = self.intercept + rows.X @ self.coef
        return line

    def check(self) -> Check:
        """Compare with the closed form, and with the peak of the plain NumPyro model's density."""
        return check(self._problem, self.intercept, self.coef)

    def _display(self) -> Display:
        table = pd.DataFrame({"map": self.coef, "penalty": self.penalty}, index=self.names)
        if self._problem.spec.intercept:
            table = pd.concat(
                [pd.DataFrame([[self.intercept, 0.0]], ["(intercept)"], table.columns), table]
            )
        return Display(
            f"MAP estimate of {self._problem.choices.call}",
            wording.data_lines(self._problem),
            table,
            wording.map_notes(self._problem, self.coef, self._learned),
        )

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()


def estimate(
    problem: Problem, learned: tuple[str, ...] = (), start: tuple[float, Array] | None = None
) -> Estimate:
    mode = find_mode(problem, start)
    if len(mode.tied):
        names, terms = problem.names, problem.schema.features.term_of
        tied_terms = [terms[j] for j in mode.tied]
        levels = min(map(tied_terms.count, tied_terms)) > 1
        warn(
            f"The lasso MAP is not unique: {listed(names[j] for j in mode.tied)} are linearly "
            "dependent, and it shows the most even of their equally good splits. "
            + (
                "For a factor, read the differences between levels, which are unique."
                if levels
                else "Read them together, or remove one."
            )
        )
    return Estimate(mode.coef, mode.intercept, problem, learned)
