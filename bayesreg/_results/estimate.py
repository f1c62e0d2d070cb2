"""The MAP estimate."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from .._analysis.checks.misfit import binary_response
from .._analysis.predict.forecasts import read_rows
from .._analysis.predict.predictor import Predictor
from .._analysis.predict.transform import of_linear_predictor
from .._analysis.summaries import group_effects
from .._core.level_pairs import LevelPairs
from .._core.problem import Problem
from .._display import wording
from .._display.display import Display, Displayed
from .._engine.mode.check import Check, check
from .._engine.mode.quadratic import Mode
from .._engine.mode.solve import find_mode
from .._util.types import Array, Values
from .copied import copied


@copied("coef")
@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Displayed):
    """The MAP estimate: the mode of (b, θ), with learned hyperparameters at their medians.

    Attributes:
        coef: The coefficients θ, as an array of shape (p,).
        intercept: The intercept b, or 0 for a model without one.
    """

    coef: Array
    intercept: float
    _problem: Problem  # with every hyperparameter fixed
    _learned: tuple[str, ...] = ()  # the hyperparameters that were learned, then held
    _effects: Values = field(default_factory=dict)  # the mode of the random effects

    @classmethod
    def _of(cls, problem: Problem) -> Self:
        mode = find_mode(problem)
        return cls(mode.coef, mode.intercept, problem, (), mode.effects)

    @property
    def names(self) -> list[str]:
        """The names of the features, in the order of `coef`."""
        return self._problem.names

    @property
    def penalty(self) -> Array:
        """Each feature's λ in the user's units, so `penalty=estimate.penalty` gives this estimate.

        The elastic net has one row for λ₁ and one for λ₂.
        """
        weights = self._problem.penalty.weights
        return weights[0] if len(weights) == 1 else weights

    def predict(
        self,
        X: Any,
        *,
        offset: Any = None,
        missing: str = "raise",
        scale: str = "fitted",
        group_effects: bool = True,
    ) -> Array:
        """Predict the mean response at new rows, with the effects of any groups that were fitted.

        Args:
            X: The new rows, in the same form as the training rows.
            offset: The new rows' offset. By default it is read from the column that the fit used.
            missing: "raise" for an error, "drop" for NaN in incomplete rows, or "impute".
            scale: "fitted" for the mean of the response as it was fitted, "original" to
                back-transform a response such as log(y), or "link" for the linear predictor.
            group_effects: Whether to add the random effects. False gives a typical group.

        Returns:
            An array with a value for each row. Under a family it is a probability or an expected
            count.
        """
        transform = of_linear_predictor(self._problem, scale)
        problem, mode = self._problem, Mode(self.intercept, self.coef, effects=self._effects)
        predictor = Predictor.at_mode(problem.joint, mode)
        options = {"missing": missing, "offset": offset, "extrapolation": problem.extrapolation()}
        labels, blocks = read_rows(problem, predictor, X, group_effects, **options)
        eta = np.full(len(labels), np.nan)
        for positions, rows in blocks:
            eta[positions] = predictor.mean_linear_predictor(rows)
        return transform.inverse(eta)

    def group_effects(self, grouping: str | None = None) -> pd.DataFrame:
        """Tabulate the mode of the random effects, which is Henderson's BLUP.

        Args:
            grouping: The name of the grouping factor, which is needed only if there are several.

        Returns:
            A data frame indexed by level, with the columns `effect`, `count` and `map`.
        """
        k = group_effects.position(self._problem, grouping)
        return group_effects.by_level(self._problem, k, {"map": self._effects})

    def check(self) -> Check:
        """Compare the estimate with its closed form and with the NumPyro model's own mode.

        Returns:
            A record with `ok`, the two distances `closed_form` and `density`, and their
            `tolerance`.
        """
        return check(
            self._problem.verified(), Mode(self.intercept, self.coef, effects=self._effects)
        )

    def _display(self) -> Display:
        problem, penalty = self._problem, self._problem.penalty
        pairs = LevelPairs.of(problem)
        intercept, coef = pairs.moved(self.intercept, self.coef)
        table = pd.DataFrame(np.c_[coef, penalty.weights.T], pairs.names, ["map", *penalty.names])
        table = table.iloc[pairs.shown]
        if problem.joint.intercept:
            first = pd.DataFrame(0.0, ["(intercept)"], table.columns).assign(map=intercept)
            table = pd.concat([first, table])
        notes = wording.map_line(problem, self.coef, self._learned)
        notes += [finding.text for finding in [binary_response(problem)] if finding]
        title = f"MAP estimate of {problem.choices.call}"
        return Display(title, wording.data_lines(problem), table, notes)
