"""The result of `cross_validate`."""

from typing import Any

import numpy as np
import pandas as pd

from .._analysis.checks.calibration import Forecasts
from .._analysis.fit import Fit
from .._analysis.validation import refits
from .._analysis.validation.held_out import never_held_out
from .._data.folds import Subset
from .._display.display import Display, Displayed
from .._util.errors import warn


class CrossValidation(Displayed):
    """How well refits predict the rows that they did not see, on the scale that was fitted.

    Attributes:
        rmse: The root mean squared error of the predicted means.
        elpd, elpd_se: The sum of the log predictive densities, and its standard error.
        coverage: The share of rows within their 95% prediction interval.
        auc: For a binary response, the area under the ROC curve, and otherwise None.
        brier: For a binary response, the mean squared error of the probabilities, or else None.
        predictions: A data frame of `observed`, the columns of `predict`, `elpd` and `fold`. With
            `counts`, a row appears for each fold that holds out some `count` of its copies.
    """

    def __init__(self, fit: Fit, folds: Any, groups: Any, seed: int) -> None:
        table = refits.cross_validate(fit, folds, groups, seed)
        rows = fit.problem.training
        at, place = np.unique(table.index.to_numpy(), return_inverse=True)
        # A splitter may hold out a case several times, and it then counts once in all.
        copies = Subset(at).counts_in(rows)
        times = np.bincount(place, table["count"]) / copies
        weights, elpd = table["count"].to_numpy() / times[place], table["elpd"].to_numpy()
        inside = table["completed"].between(table["obs_lower"], table["obs_upper"])
        self.rmse = float(np.sqrt(np.average(table["residual"] ** 2, weights=weights)))
        self.coverage = float(np.average(inside, weights=weights))
        self.auc = self.brier = None
        if fit.problem.kind.has_outcomes:
            size = weights * np.broadcast_to(rows.trials, len(rows.y))[table.index]
            predicted = table["mean"].to_numpy()
            events = weights * table["observed"].to_numpy()
            forecasts = Forecasts(size, predicted, events, 0 * size, predicted)
            self.auc, self.brier = forecasts.auc, forecasts.brier(predicted)
        if times.max() > 1.5:
            elpd = (np.bincount(place, weights * elpd) / copies)[place]
        self.elpd = float(weights @ elpd)
        self.elpd_se = float(np.sqrt(weights @ (elpd - self.elpd / weights.sum()) ** 2))
        hidden = ["pit", "completed", "residual", "rough"]
        hidden += ["count"] if "counts" not in rows.schema.row_arguments else []
        self.predictions = table.drop(columns=hidden).set_axis(rows.labels[table.index])
        self._title = f"Cross-validation of {fit.problem.choices.call}"
        self._lines = [
            f"{len(at):,} of {len(rows.y):,} rows held out, in {table['fold'].nunique():,} "
            f"folds; errors are in {fit.problem.kind.error_unit(rows.schema.response)}."
        ]
        if isinstance(folds, int | np.integer) and rows.schema.timeline and groups is None:
            self._lines.append(
                "The folds go forward in time: each is forecast from the rows before it."
            )
        elif isinstance(folds, int | np.integer) and (
            note := never_held_out(len(rows.y) - len(at))
        ):
            self._lines.append(note)
            warn(note)

    @property
    def _scores(self) -> dict[str, float]:
        names = "rmse", "elpd", "elpd_se", "coverage", "auc", "brier"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _display(self) -> Display:
        below = ["coverage is the share of rows within their 95% prediction interval."]
        return Display(self._title, self._lines, pd.DataFrame(self._scores, ["held out"]), below)
