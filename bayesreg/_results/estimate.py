"""The MAP estimate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._analysis.checks.misfit import binary_response
from .._analysis.predict.forecasts import read_rows
from .._analysis.predict.levels import levels_on, probabilities
from .._analysis.predict.predictor import Predictor
from .._analysis.predict.transform import of_linear_predictor
from .._analysis.summaries import group_effects
from .._core.cumulative import THRESHOLD
from .._core.level_pairs import LevelPairs
from .._core.problem import Problem
from .._display import hurdle, wording
from .._display.display import Display, Displayed
from .._engine.mode.check import Check, check
from .._engine.mode.quadratic import Mode
from .._engine.mode.solve import find_mode
from .._util.types import Array, Values
from .copied import copied


@copied("coef", "thresholds")
@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Displayed):
    """The MAP estimate: the mode of (b, θ), with learned hyperparameters at their medians.

    Attributes:
        coef: The coefficients θ, as an array of shape (p,).
        intercept: The intercept b, or 0 for a model without one.
        thresholds: The thresholds under `family="ordinal"`, or else an empty array.
    """

    coef: Array
    intercept: float
    thresholds: Array
    _problem: Problem  # with every hyperparameter fixed
    _learned: tuple[str, ...]  # the hyperparameters that were learned, then held
    _effects: Values  # the mode of the random effects
    _in_thresholds: float  # the intercept that the engine found, if thresholds take its place

    @classmethod
    def _of(cls, problem: Problem) -> Self:
        return cls._at(problem, find_mode(problem))

    @classmethod
    def _at(cls, problem: Problem, mode: Mode, learned: tuple[str, ...] = ()) -> Self:
        shown = problem.likelihood.reported({"intercept": mode.intercept} | mode.gaps)
        intercept, thresholds = shown.get("intercept", 0.0), shown.get(THRESHOLD, np.empty(0))
        held = problem.condition(mode.gaps) if mode.gaps else problem
        hidden = mode.intercept - intercept
        return cls(mode.coef, intercept, thresholds, held, learned, mode.effects, hidden)

    @property
    def _mode(self) -> Mode:
        return Mode(self.intercept + self._in_thresholds, self.coef, effects=self._effects)

    @property
    def names(self) -> list[str]:
        """The names of the features, in the order of `coef`."""
        return self._problem.names

    @property
    def hurdle_coef(self) -> pd.Series:
        """The coefficients of a `Hurdle` by name, with its intercept first. Others have none."""
        names = hurdle.rows_of_hurdle(self._problem).values()
        modes = self._problem.likelihood.modes.values()
        return pd.Series(np.concatenate([[], *modes]), list(names))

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
        x_sigma: Mapping[Any, Any] | None = None,
        missing: str = "raise",
        scale: str = "fitted",
        group_effects: bool = True,
    ) -> Array:
        """Predict the mean response at new rows, with the effects of any groups that were fitted.

        Args:
            X: The new rows, in the same form as the training rows.
            offset: The new rows' offset. By default it is read from the column that the fit used.
            x_sigma: The sds of the new rows' predictors, as for `fit`. Without its sd, a new value
                is the true one.
            missing: "raise" for an error, "drop" for NaN in incomplete rows, or "impute".
            scale: "fitted" for the mean of the response as it was fitted, "original" to
                back-transform a response such as log(y), or "link" for the linear predictor.
            group_effects: Whether to add the random effects. False gives a typical group.

        Returns:
            An array with a value for each row. Under a family it is a probability or an expected
            count. Under `family="ordinal"` it has a column with the probability of each level.
        """
        transform = of_linear_predictor(self._problem, scale)
        problem, levels = self._problem, levels_on(self._problem, scale)
        predictor = Predictor.at_mode(problem.joint, self._mode).on(scale)
        options = {"missing": missing, "offset": offset, "extrapolation": problem.extrapolation()}
        options["x_sigma"] = x_sigma
        labels, blocks = read_rows(problem, predictor, X, group_effects, **options)
        predictions = np.full((len(labels), levels) if levels else len(labels), np.nan)
        for positions, rows in blocks:
            eta = predictor.mean_linear_predictor(rows)
            if levels:
                predictions[positions] = probabilities(predictor, rows, levels)[..., 0]
            elif problem.kind.linked and scale != "link":
                predictions[positions] = predictor.trial_means(rows, eta[:, None])[:, 0]
            else:
                predictions[positions] = transform.inverse(eta)
        return predictions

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
        return check(self._problem.verified(), self._mode)

    def _display(self) -> Display:
        problem, penalty = self._problem, self._problem.penalty
        pairs = LevelPairs.of(problem)
        intercept, coef = pairs.moved(self.intercept, self.coef)
        table = pd.DataFrame(np.c_[coef, penalty.weights.T], pairs.names, ["map", *penalty.names])
        table = table.iloc[pairs.shown]
        if problem.joint.intercept:
            first = pd.DataFrame(0.0, problem.intercept_labels, table.columns)
            first["map"] = self.thresholds - intercept if len(self.thresholds) else intercept
            table = pd.concat([first, table])
        notes = wording.map_line(problem, self.coef, self._learned)
        notes += [finding.text for finding in [binary_response(problem)] if finding]
        title = f"MAP estimate of {problem.choices.call}"
        if labels := hurdle.rows_of_hurdle(problem):
            table = pd.concat([table, self.hurdle_coef.set_axis(list(labels)).to_frame("map")])
        display = Display(title, wording.data_lines(problem), table, notes)
        return hurdle.in_two_parts(problem, display)
