"""The MAP estimate."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from .._analysis.checks.misfit import binary_response
from .._analysis.predict.transform import of_line
from .._analysis.summaries import group_effects
from .._core.problem import Problem
from .._data.new_rows import read_new_rows
from .._display import wording
from .._display.display import Display
from .._engine.mode.check import Check, check
from .._engine.mode.quadratic import Mode
from .._engine.mode.solve import find_mode
from .._util.types import Array, Values
from .copied import copied


@copied("coef")
@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The mode of (b, θ) given the hyperparameters, of which learned ones are at their medians."""

    coef: Array
    intercept: float
    _problem: Problem  # with every hyperparameter fixed
    _learned: tuple[str, ...] = ()  # the hyperparameters that were learned, then held
    _effects: Values = field(default_factory=dict)  # of the groups

    @classmethod
    def _of(cls, problem: Problem) -> Self:
        mode = find_mode(problem)
        return cls(mode.coef, mode.intercept, problem, (), mode.effects)

    @property
    def names(self) -> list[str]:
        return self._problem.names

    @property
    def penalty(self) -> Array:
        """λ_j in the user's units, so that `penalty=estimate.penalty` gives this estimate again.

        A penalty with several weights has a row for each.
        """
        weights = self._problem.penalty.weights
        return weights[0] if len(weights) == 1 else weights

    def predict(
        self, X: Any, *, offset: Any = None, missing: str = "raise", scale: str = "fitted"
    ) -> Array:
        """b + x·θ, plus the effects of any groups that the fit has seen, for each new row.

        A family turns that into a probability or an expected count, unless `scale="link"`. It is
        NaN in incomplete rows under `missing="drop"`.
        """
        transform = of_line(self._problem, scale)
        labels, blocks = read_new_rows(self._problem.schema, X, missing, offset=offset)
        eta, coef = np.full(len(labels), np.nan), self.coef
        for positions, rows in blocks:
            eta[positions] = self.intercept + rows.X @ coef + rows.offset
            if rows.level is not None:
                eta[positions] += self._problem.groups.contribution(
                    self._effects, rows.level, rows.varying
                )
        return transform.inverse(eta)

    def group_effects(self, grouping: str | None = None) -> pd.DataFrame:
        """Each level's `effect`, its `count` of rows and its `map`, which is Henderson's BLUP."""
        k = group_effects.position(self._problem, grouping)
        return group_effects.by_level(self._problem, k, {"map": self._effects})

    def check(self) -> Check:
        """Compare with the closed form, and with the peak of the plain NumPyro model's density."""
        return check(self._problem, Mode(self.intercept, self.coef, effects=self._effects))

    def _display(self) -> Display:
        problem, penalty = self._problem, self._problem.penalty
        table = pd.DataFrame(
            np.c_[self.coef, penalty.weights.T], self.names, ["map", *penalty.names]
        )
        if problem.joint.intercept:
            first = pd.DataFrame(0.0, ["(intercept)"], table.columns).assign(map=self.intercept)
            table = pd.concat([first, table])
        notes = [*wording.map_notes(problem, self.coef, self._learned)]
        notes += [finding.text for finding in [binary_response(problem)] if finding]
        return Display(
            f"MAP estimate of {self._problem.choices.call}",
            wording.data_lines(self._problem),
            table,
            notes,
        )

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()
