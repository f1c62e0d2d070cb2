"""The MAP over a grid of penalties."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._core.problem import Problem
from .._engine.mode import path as crossvalidation
from .._report import wording
from .._report.display import Display
from .._util.errors import InputError
from .._util.types import Array
from .estimate import Estimate, estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Row i of `coef` and entry i of `intercept` are the MAP at `penalties[i]`."""

    penalties: Array
    coef: Array
    intercept: Array
    _problem: Problem  # at a penalty of 1
    _held_out: tuple[Array, Array] | None

    @property
    def names(self) -> list[str]:
        return self._problem.names

    @property
    def cv_error(self) -> Array:
        """The weighted mean squared error: exact leave-one-out for ridge, 10-fold for the lasso."""
        return self._cross_validated()[0]

    @property
    def cv_se(self) -> Array:
        """The standard error of `cv_error`."""
        return self._cross_validated()[1]

    @cached_property
    def best(self) -> Estimate:
        """The MAP at the penalty of least `cv_error`."""
        spec = self._problem.spec
        penalty = self.penalties[self.cv_error.argmin()]
        scale = spec.hyperparameters["prior_scale"] * penalty ** (-1 / (spec.prior.power or 1))
        return estimate(self._problem.holding({"prior_scale": scale}))

    def plot(self) -> "Figure":
        """The coefficients, per sd of their columns, and the cross-validated error."""
        from .._report import figures

        sds = self._problem.statistics.spread(self._problem.spec.intercept)[:-1]
        return figures.path(self.penalties, self.coef * sds, self.names, self._held_out)

    def _cross_validated(self) -> tuple[Array, Array]:
        if self._held_out is None:
            raise InputError(
                "Cross-validation needs at least three rows, and a Compressed has none."
            )
        return self._held_out

    def _display(self) -> Display:
        table = pd.DataFrame(
            {"penalty": self.penalties, "nonzero": np.count_nonzero(self.coef, axis=1)}
        )
        shown = set(np.linspace(0, len(table) - 1, 8).astype(int).tolist())
        notes = []
        if self._held_out is not None:
            best = int(self.cv_error.argmin())
            table, shown = table.assign(cv_error=self.cv_error, cv_se=self.cv_se), shown | {best}
            notes.append(f"The least cross-validated error is at {self.penalties[best]:.4g}.")
        title = f"Path of {self._problem.choices.call} over {len(table)} penalties"
        return Display(title, wording.data_lines(self._problem), table.iloc[sorted(shown)], notes)

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()


def trace_path(problem: Problem, penalties: Any, seed: int) -> Path:
    if not problem.penalized.any():
        raise InputError("No column is penalised, so there is no path. Use map().")
    if penalties is None:
        grid = crossvalidation.default_grid(problem)
    else:
        grid = np.atleast_1d(penalties)
        if (
            grid.ndim != 1
            or grid.dtype.kind not in "iuf"
            or not len(grid)
            or not np.all((grid > 0) & (grid < np.inf))
        ):
            raise InputError(f"penalties must be a list of positive numbers, not {penalties!r}.")
        grid = grid.astype(float)
    intercept, coef = crossvalidation.along(problem, grid)
    held_out = None
    if problem.rows is not None and len(problem.rows.y) >= 3 and problem.reduced.dof > 0:
        held_out = crossvalidation.held_out_error(problem, problem.rows, grid, seed)
    return Path(grid, coef, intercept, problem, held_out)
