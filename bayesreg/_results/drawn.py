"""The methods that a posterior shares with its projection onto fewer terms."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._analysis import arviz
from .._analysis.checks.cautions import verified
from .._analysis.effects import contrasts, tables
from .._analysis.fit import Fit
from .._analysis.predict import prediction
from .._analysis.summaries import summary
from .._analysis.summaries.group_effects import group_effects as level_effects
from .._core.cumulative import THRESHOLD
from .._display import wording
from .._display.display import Displayed
from .._display.labels import labelled
from .._util.types import Array
from .noted import NotedFrame

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


class DrawsResult(Displayed):
    def __init__(self, fit: Fit) -> None:
        self._drawn = fit  # This serves whatever does not read the training rows.

    @property
    def _fit(self) -> Fit:
        return verified(self._drawn)

    @property
    def names(self) -> list[str]:
        """The names of the features, in the order of `coef`."""
        return self._drawn.problem.names

    @property
    def coef(self) -> Array:
        """The posterior mean of the coefficients θ, as an array of shape (p,)."""
        return self._drawn.draws["coef"].mean(axis=(0, 1))

    @property
    def intercept(self) -> float:
        """The posterior mean of the intercept, or 0 for a model without one."""
        return float(np.mean(self._drawn.reported_draws.get("intercept", 0.0)))

    @property
    def thresholds(self) -> Array:
        """The posterior means of the thresholds under `family="ordinal"`, or an empty array."""
        return self._drawn.reported_draws.get(THRESHOLD, np.empty((1, 1, 0))).mean(axis=(0, 1))

    @property
    def draws(self) -> "xr.Dataset":
        """The draws of every parameter, as an xarray Dataset by chain and draw."""
        return arviz.sample_groups(self._drawn)["posterior"]

    def summary(
        self, prob: float = 0.95, standardized: bool = False, *, exponentiate: bool = False
    ) -> pd.DataFrame:
        """Summarise the posterior of each parameter.

        Args:
            prob: The probability of the equal-tailed credible intervals.
            standardized: Whether to give each coefficient per sd of its column, and the intercept
                at the columns' means. Both stay in the units of y.
            exponentiate: Whether to give the coefficients as odds ratios, rate ratios or, for a log
                response, ratios of y. `prob_positive` is then the probability of a ratio above 1.

        Returns:
            A data frame with a row for each parameter, and the columns `mean`, `sd`, `lower`,
            `upper`, `map`, `prob_positive`, `mcse`, `ess` and `r_hat`. The spike and slab adds
            `inclusion`. A penalised factor with two levels has a further row for their difference.
        """
        table = summary.with_differences(self._drawn, prob, standardized, exponentiate)
        problem = self._drawn.at_medians
        table.attrs["notes"] = wording.penalty_note(problem, table)
        table.attrs["noted_rows"] = wording.standardised_rows(problem, table.index)
        return NotedFrame.of(table)

    def covariance(self) -> pd.DataFrame:
        """Give the posterior covariance matrix, as for propagating errors.

        Returns:
            A square data frame, labelled as `summary` is. It has the intercept, the coefficients
            and then the other scalar parameters that were learned.
        """
        return summary.covariance(self._drawn)

    def group_effects(self, grouping: str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """Summarise the random effects, which are each level's departures from the common fit.

        Args:
            grouping: The name of the grouping factor, which is needed only if there are several.
            prob: The probability of the equal-tailed credible intervals.

        Returns:
            A data frame indexed by level, with the columns `effect`, `count`, `mean`, `sd`,
            `lower`, `upper` and `map`.
        """
        return level_effects(self._drawn, grouping, prob)

    def predict(
        self,
        X: Any,
        prob: float = 0.95,
        row_sigma: Any = None,
        weights: Any = None,
        missing: str = "raise",
        *,
        offset: Any = None,
        trials: Any = None,
        x_sigma: Mapping[Any, Any] | None = None,
        scale: str = "fitted",
        new_levels: str = "raise",
        group_effects: bool = True,
    ) -> pd.DataFrame:
        """Predict the mean response at new rows, and a new observation there.

        Args:
            X: The new rows, in the same form as the training rows.
            prob: The probability of the credible and prediction intervals.
            row_sigma: The new rows' known noise sds, as an array or a column's name. With scatter,
                0 gives the true effect of a new study.
            weights: The new rows' relative precisions.
            missing: "raise" for an error, "drop" for NaN in incomplete rows, or "impute".
            offset: The new rows' offset. By default it is read from the column that the fit used.
            trials: The number of trials of each new binomial observation.
            x_sigma: The sds of the new rows' predictors, as for `fit`. Without its sd, a new value
                is the true one. With it, the mean response allows for the unknown true value.
            scale: "fitted" for the mean of the response as it was fitted, "original" to
                back-transform a response such as log(y), or "link" for the linear predictor.
            new_levels: "raise" to refuse a level of a factor that the fit has not seen, or "prior"
                to draw its effect from its prior. A new level of a random effect is always drawn.
            group_effects: Whether to add the random effects. False sets them to zero, which gives a
                typical group, and then the rows need no grouping column.

        Returns:
            A data frame with the labels of `X`. The columns `mean`, `sd`, `lower` and `upper`
            describe the mean response, which under a family is a probability or an expected count.
            `obs_sd`, `obs_lower` and `obs_upper` describe a new observation. They are NaN if the
            fit had `row_sigma`, `weights` or `trials` and the new rows lack theirs. With
            `scale="original"`, `median`, `sd`, `lower` and `upper` describe the median of y, and
            `mean` is its expected value. Under `family="ordinal"` it has a row for each row and
            level, and its first four columns describe that level's probability.
        """
        options = {"row_sigma": row_sigma, "weights": weights, "offset": offset, "missing": missing}
        options |= {"trials": trials, "x_sigma": x_sigma, "group_effects": group_effects}
        return prediction.predict(self._drawn, X, prob, scale, new_levels=new_levels, **options)

    def predict_draws(
        self,
        X: Any,
        observation: bool = False,
        row_sigma: Any = None,
        weights: Any = None,
        missing: str = "raise",
        seed: int = 0,
        *,
        offset: Any = None,
        trials: Any = None,
        x_sigma: Mapping[Any, Any] | None = None,
        scale: str = "fitted",
        new_levels: str = "raise",
        group_effects: bool = True,
    ) -> "xr.DataArray":
        """Draw the mean response at new rows, or a new observation there.

        Args:
            X: The new rows, in the same form as the training rows.
            observation: Whether to add the noise, which gives the posterior predictive
                distribution.
            row_sigma: The new rows' known noise sds, as an array or a column's name. With scatter,
                0 gives the true effect of a new study.
            weights: The new rows' relative precisions.
            missing: "raise" for an error, "drop" for NaN in incomplete rows, or "impute".
            seed: The seed of the noise.
            offset: The new rows' offset. By default it is read from the column that the fit used.
            trials: The number of trials of each new binomial observation.
            x_sigma: The sds of the new rows' predictors, as for `fit`. Without its sd, a new value
                is the true one. With it, the mean response allows for the unknown true value.
            scale: "fitted" for the mean of the response as it was fitted, "original" to
                back-transform a response such as log(y), or "link" for the linear predictor.
            new_levels: "raise" to refuse a level of a factor that the fit has not seen, or "prior"
                to draw its effect from its prior. A new level of a random effect is always drawn.
            group_effects: Whether to add the random effects. False sets them to zero, which gives a
                typical group, and then the rows need no grouping column.

        Returns:
            An xarray DataArray with the dimensions chain, draw and row. Under `family="ordinal"`
            the probabilities also have the dimension level, and an observation is a level.
        """
        options = {"row_sigma": row_sigma, "weights": weights, "offset": offset, "missing": missing}
        options |= {"trials": trials, "x_sigma": x_sigma, "group_effects": group_effects}
        return prediction.predict_draws(
            self._drawn, X, observation, seed, scale, new_levels=new_levels, **options
        )

    def contrast(
        self,
        rows_a: Any,
        rows_b: Any,
        prob: float = 0.95,
        *,
        scale: str = "fitted",
        new_levels: str = "raise",
        weights: Any = None,
        group_effects: bool = True,
    ) -> pd.DataFrame:
        """Estimate the average prediction for one set of rows, minus that for another.

        Args:
            rows_a: The first rows, such as the whole table with everyone treated.
            rows_b: The rows to subtract, such as the same table with nobody treated.
            prob: The probability of the equal-tailed credible intervals.
            scale: "fitted" for the mean of the response as it was fitted, or "link" for the linear
                predictor. For a response such as log(y), "original" gives the mean of y, and
                "median" its median.
            new_levels: "raise" to refuse a level of a factor that the fit has not seen, or "prior"
                to draw its effect from its prior. A new level of a random effect is always drawn.
            weights: The weight of each row in its average, as a column's name, an array, or a pair
                of those for the two sets. By default a row counts by its `counts` and `trials`.
            group_effects: Whether each row has its random effects. False gives a typical group.

        Returns:
            A data frame with one row, and the columns of `summary`. Under `family="ordinal"` it has
            a row for each level.
        """
        options = {"new_levels": new_levels, "weights": weights, "group_effects": group_effects}
        return NotedFrame.of(
            contrasts.contrast(self._drawn, rows_a, rows_b, prob, scale, **options)
        )

    def marginal_means(
        self,
        column: str,
        by: Any = None,
        *,
        at: Any = None,
        prob: float = 0.95,
        scale: str = "fitted",
        data: Any = None,
        weights: Any = None,
        pairwise: bool | str = False,
        group_effects: bool = True,
    ) -> pd.DataFrame:
        """Estimate adjusted means: set a predictor in every row, predict, and average the rows.

        Args:
            column: The predictor, which is a column of the table, whatever terms it enters.
            by: Another column, a value for each row, or a list of those. A predictor is set in
                every row too. Anything else forms subgroups, whose gaps are not adjusted.
            at: The values or levels to set. The default is every level, or a grid over the range.
            prob: The probability of the equal-tailed credible intervals.
            scale: "fitted" for the mean of the response as it was fitted, or "link" for the linear
                predictor. For a response such as log(y), "original" gives the mean of y, and
                "median" its median.
            data: The rows to average over. The default is the training rows.
            weights: The weight of each row in the average, as a column's name or an array. By
                default a row counts by its `counts` and `trials`.
            pairwise: True for the differences between all pairs of the table's rows, or "ratio"
                for their ratios. `prob_positive` is then the probability of a ratio above 1.
            group_effects: Whether each row has its random effects. False gives a typical group.

        Returns:
            A data frame indexed by the value or level, and then by `by`, with the columns `mean`,
            `sd`, `lower`, `upper` and `prob_positive`. It prints any notes on how to read it, which
            are in its `attrs["notes"]`. Under `family="ordinal"` the means are probabilities, and
            the response's level is the last index.
        """
        rows = {"by": by, "scale": scale, "data": data, "weights": weights}
        rows |= {"column": column, "at": at, "group_effects": group_effects}
        return NotedFrame.of(tables.marginal_means(self._fit, prob, pairwise, **rows))

    def marginal_effects(
        self,
        column: str,
        by: Any = None,
        *,
        prob: float = 0.95,
        scale: str = "fitted",
        data: Any = None,
        weights: Any = None,
        pairwise: bool | str = False,
        group_effects: bool = True,
    ) -> pd.DataFrame:
        """Estimate average marginal effects: a factor's differences, or a number's average slope.

        Each level is compared with the first. For a number with only two values, the slope is the
        one between them.

        Args:
            column: The predictor, which is a column of the table, whatever terms it enters.
            by: Another column, a value for each row, or a list of those. Each subgroup is averaged
                over its own rows.
            prob: The probability of the equal-tailed credible intervals.
            scale: "fitted" for the mean of the response as it was fitted, or "link" for the linear
                predictor. For a response such as log(y), "original" gives the mean of y, and
                "median" its median.
            data: The rows to average over. The default is the training rows.
            weights: The weight of each row in the average, as a column's name or an array. By
                default a row counts by its `counts` and `trials`.
            pairwise: True for the differences between all pairs of the table's rows, or "ratio"
                for their ratios. `prob_positive` is then the probability of a ratio above 1.
            group_effects: Whether each row has its random effects. False gives a typical group.

        Returns:
            A data frame like that of `marginal_means`. The row of a slope is named for its column.
        """
        rows = {"by": by, "scale": scale, "data": data, "weights": weights}
        rows |= {"column": column, "group_effects": group_effects}
        return NotedFrame.of(tables.marginal_effects(self._fit, prob, pairwise, **rows))

    def plot_effect(
        self,
        column: str,
        by: Any = None,
        *,
        at: Any = None,
        prob: float = 0.95,
        scale: str = "fitted",
        data: Any = None,
        weights: Any = None,
        labels: Mapping[str, str] | None = None,
        group_effects: bool = True,
    ) -> "Figure":
        """Plot the adjusted means of `marginal_means` with their intervals, and the training data.

        Args:
            column: The predictor, which is a column of the table, whatever terms it enters.
            by: Another column, a value for each row, or a list of those. A predictor is set in
                every row too. Anything else forms subgroups, whose gaps are not adjusted.
            at: The values or levels to set. The default is every level, or a grid over the range.
            prob: The probability of the equal-tailed credible intervals.
            scale: "fitted" for the mean of the response as it was fitted, or "link" for the linear
                predictor. For a response such as log(y), "original" gives the mean of y, and
                "median" its median.
            data: The rows to average over. The default is the training rows.
            weights: The weight of each row in the average, as a column's name or an array. By
                default a row counts by its `counts` and `trials`.
            labels: A dict from columns to the names that the axes should show.
            group_effects: Whether each row has its random effects. False gives a typical group.

        Returns:
            A Matplotlib figure.
        """
        from .._plots import effects

        rows = {"by": by, "scale": scale, "data": data, "weights": weights}
        rows |= {"at": at, "group_effects": group_effects}
        return effects.effect(labelled(self._fit, labels), column, prob, **rows)

    def save(self, path: str | os.PathLike[str], rows: bool = False) -> None:
        """Write the fit to one netCDF file, which `bayesreg.load` opens.

        Args:
            path: The file to write.
            rows: Whether to store the training rows too, which LOO, residuals and refits need.
        """
        from .._storage import container

        container.save(self._fit, path, rows)
