"""The result of `cross_validate`."""

from typing import Any

import numpy as np
import pandas as pd

from .._analysis import refits
from .._analysis.fit import Fit
from .._analysis.held_out import from_refits, never_held_out
from .._report.display import Display
from .._util.errors import warn


class CrossValidation:
    """How well refits predict the rows that they did not see, on the scale that was fitted.

    Attributes:
        rmse: The root mean squared error of the predicted means.
        elpd, elpd_se: The sum of the log predictive densities, and its standard error.
        coverage: The share of rows within their 95% interval.
        predictions: `observed`, the columns of `predict`, `elpd` and `fold`, by the rows' labels.
    """

    def __init__(self, fit: Fit, folds: Any, groups: Any, seed: int) -> None:
        table = refits.cross_validate(fit, folds, groups, seed)
        labels, found = (
            fit.problem.needing_rows("Cross-validation").labels,
            from_refits(fit, table, ""),
        )
        counts = pd.Series(found.scores.counts, table.index)
        by_row = table["elpd"].groupby(level=0).mean().to_numpy()
        once = found.scores._replace(counts=counts.groupby(level=0).sum().to_numpy())
        inside = table["observed"].between(table["obs_lower"], table["obs_upper"])
        self.rmse = found.rmse
        self.elpd, self.elpd_se = once.total(by_row)
        self.coverage = float(np.average(inside, weights=counts))
        shown = table.drop(columns=["pit", "residual", "rough"])
        self.predictions = shown.set_axis(labels[table.index])
        self._title = f"Cross-validation of {fit.problem.choices.call}"
        self._lines = [
            f"{len(by_row):,} of {len(labels):,} rows held out, in {table['fold'].nunique():,} "
            f"folds; errors are in {fit.problem.schema.response}."
        ]
        if isinstance(folds, int | np.integer) and (
            note := never_held_out(len(labels) - len(by_row))
        ):
            self._lines.append(note)
            warn(note)

    def _display(self) -> Display:
        scores = {name: getattr(self, name) for name in ("rmse", "elpd", "elpd_se", "coverage")}
        below = ["coverage is the share of rows within their 95% interval."]
        return Display(self._title, self._lines, pd.DataFrame(scores, ["held out"]), below)

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()
