"""What a posterior and its projection onto fewer terms can both do."""

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._analysis import arviz
from .._analysis.fit import Fit
from .._analysis.predict import contrasts, prediction
from .._analysis.summaries import group_effects, summary
from .._display.display import Display
from .._util.types import Array

if TYPE_CHECKING:
    import xarray as xr


class DrawsResult(ABC):
    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    @property
    def names(self) -> list[str]:
        return self._fit.problem.names

    @property
    def coef(self) -> Array:
        """The posterior mean of θ, of shape (p,)."""
        return self._fit.draws["coef"].mean(axis=(0, 1))

    @property
    def intercept(self) -> float:
        """The posterior mean of the bias; 0 for a model without one."""
        return float(np.mean(self._fit.draws.get("intercept", 0.0)))

    @property
    def draws(self) -> "xr.Dataset":
        """`intercept`, `coef` (chain, draw, feature), learned hyperparameters and group effects."""
        return arviz.sample_groups(self._fit)["posterior"]

    def summary(self, prob: float = 0.95, standardized: bool = False) -> pd.DataFrame:
        """One row for each parameter, with an equal-tailed interval of probability `prob`.

        `standardized=True` gives each coefficient per sd of its column, and the intercept at the
        columns' means. Both stay in the units of y.
        """
        return summary.summarize(self._fit, prob, standardized)

    def group_effects(self, grouping: str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """How far each level lies from the common line: a row for each level and `effect`."""
        return group_effects.group_effects(self._fit, grouping, prob)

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
        scale: str = "fitted",
        new_levels: str = "raise",
    ) -> pd.DataFrame:
        """The line at new rows (`mean, sd, lower, upper`), and a new observation there (`obs_…`).

        After a fit with `row_sigma` or `weights`, `obs_…` is NaN unless the new rows get theirs.
        With scatter, `row_sigma=0` gives the true effect of a new study.

        For a yes/no response or a count, the line is a probability or an expected count, and
        `scale="link"` gives b + x·θ. The `obs_…` of a binomial fit are successes among `trials`.

        `scale="original"` undoes a transform of the response. `median`, `sd`, `lower` and `upper`
        are then the line undone, and `mean` is the expected y, or NaN if there is none.
        `new_levels="prior"` draws the effect of an unseen level from its prior. A new level of a
        group term needs no such option: its effects are drawn from the population of groups.
        """
        options = {"row_sigma": row_sigma, "weights": weights, "offset": offset, "missing": missing}
        options["trials"] = trials
        return prediction.predict(self._fit, X, prob, scale, new_levels=new_levels, **options)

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
        scale: str = "fitted",
        new_levels: str = "raise",
    ) -> "xr.DataArray":
        """Draws (chain, draw, row) of the line, or of a new observation."""
        options = {"row_sigma": row_sigma, "weights": weights, "offset": offset, "missing": missing}
        options["trials"] = trials
        return prediction.predict_draws(
            self._fit, X, observation, seed, scale, new_levels=new_levels, **options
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
    ) -> pd.DataFrame:
        """The line averaged over `rows_a` less that over `rows_b`, as one row of a summary."""
        options = {"new_levels": new_levels, "weights": weights}
        return contrasts.contrast(self._fit, rows_a, rows_b, prob, scale, **options)

    def save(self, path: str | os.PathLike[str], rows: bool = False) -> None:
        """Write one netCDF file for `bayesreg.load`. LOO and residuals need `rows=True`."""
        from .._storage import container

        container.save(self._fit, path, rows)

    @abstractmethod
    def _display(self) -> Display: ...

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()
