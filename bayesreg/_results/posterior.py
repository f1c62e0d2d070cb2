"""The posterior as users see it. Each method is a short call to the module that does the work."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from .._analysis import arviz
from .._analysis.checks.diagnostics import Diagnostics
from .._analysis.predict import inverse_prediction
from .._analysis.selection import select
from .._analysis.summaries import derived, importance, inclusion, meta, summary
from .._analysis.validation import comparison, loo
from .._display import wording
from .._display.display import Display, Statements
from .._report import studies
from .._util.errors import InputError
from .drawn import DrawsResult
from .estimate import Estimate
from .selection import Selection
from .validation import CrossValidation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Posterior(DrawsResult):
    """The result of `fit`: draws from the posterior, beside the MAP of the same model."""

    @property
    def map_estimate(self) -> Estimate | None:
        """The MAP of the same model; None for the horseshoe and the spike and slab."""
        fit = self._fit
        mode = fit.mode
        return mode and Estimate(
            mode.coef, mode.intercept, fit.at_medians, fit.learned, mode.effects
        )

    @property
    def model(self) -> Any:
        """The model that was fitted, with its hyperpriors, to fit to other rows."""
        return self._fit.problem.refittable

    @property
    def priors(self) -> dict[str, str]:
        """The likelihood and every prior, with the numbers that were used."""
        return Statements(self._fit.priors)

    @property
    def diagnostics(self) -> Diagnostics:
        return self._fit.diagnostics

    def compare_map(self, prob: float = 0.95) -> pd.DataFrame:
        """The MAP beside the posterior; `gap_in_sd` is (MAP − mean)/sd."""
        return summary.compare_map(self._fit, prob)

    def importance(self, prob: float = 0.95) -> pd.DataFrame:
        """One row for each term, largest first: the sd over the rows of its part of the line.

        A factor or a spline is one row. An interaction counts for what it adds to its parts.
        """
        return importance.importance(self._fit, prob)

    def derive(
        self, function: Callable[[Mapping[str, float]], Any], prob: float = 0.95
    ) -> pd.DataFrame:
        """A summary of any function of the parameters, which it reads by their labels in `summary`.

        It is called on each draw, and returns a number or a dict of them.
        """
        return derived.derive(self._fit, function, prob)

    def inverse_predict(
        self,
        y: Any,
        prob: float = 0.95,
        *,
        column: str | None = None,
        at: Any = None,
        row_sigma: Any = None,
        weights: Any = None,
        offset: Any = None,
    ) -> pd.DataFrame:
        """The value of `column` that gave each new reading y: `median`, `lower` and `upper`.

        `at` holds the other columns. For the mean of m readings, give `weights=m`.
        """
        options = {"row_sigma": row_sigma, "weights": weights, "offset": offset}
        return inverse_prediction.inverse_predict(self._fit, y, column, at, prob, **options)

    def cross_validate(self, folds: Any = 10, groups: Any = None, seed: int = 0) -> CrossValidation:
        """Refit without each fold, and score the predictions of its rows.

        `folds` is a number or a scikit-learn splitter. Rows with the same `groups` stay together.
        """
        return CrossValidation(self._fit, folds, groups, seed)

    def select(self, max_size: int | None = None, folds: Any = 10, seed: int = 0) -> Selection:
        """Find the fewest terms that predict as well as all, by projection and forward search.

        The fit and the search are repeated without each fold. `max_size` is by default 30.
        """
        return Selection(select.select(self._fit, max_size, folds, seed))

    def top_models(self, count: int = 10) -> pd.DataFrame:
        """Under `SpikeSlab`: the likeliest sets of `terms`, with their `probability`."""
        return inclusion.top_models(self._fit.problem, self._fit.draws["coef"], count)

    def loo(self) -> Any:
        """ArviZ's result for PSIS leave-one-out. With `counts`, one copy of a row is left out."""
        return loo.loo(self._fit)

    def to_arviz(
        self, log_likelihood: bool = False, predictive: bool = False, prior: bool = False
    ) -> Any:
        """An `InferenceData` under ArviZ 0.23, and a `DataTree` under ArviZ 1.

        `prior` adds draws from the prior and the log prior, of all parameters that are not flat.
        """
        return arviz.to_arviz(self._fit, log_likelihood, predictive, prior)

    def plot_coefficients(self, prob: float = 0.95, standardized: bool = True) -> "Figure":
        """Each coefficient's interval and MAP, by default per sd of its column."""
        from .._plots import plots

        return plots.coefficients(self._fit, prob, standardized)

    def plot_map_vs_posterior(self, prob: float = 0.95) -> "Figure":
        """Each coefficient's marginal posterior, with its MAP, mean and interval."""
        from .._plots import plots

        return plots.map_vs_posterior(self._fit, prob)

    def plot_group_effects(self, grouping: str | None = None, prob: float = 0.95) -> "Figure":
        """Each level's effects with their intervals, in order of the first."""
        from .._plots import plots

        return plots.groups(self._fit, grouping, prob)

    def plot_fit(self, prob: float = 0.95) -> "Figure":
        """The data with the fitted line, or against the fitted values where p > 1."""
        from .._plots import plots

        return plots.fit(self._fit, prob)

    def plot_residuals(self) -> "Figure":
        """Standardised residuals against the fitted values and the noise law's quantiles."""
        from .._plots import plots

        return plots.residuals(self._fit)

    def plot_predictive(self) -> "Figure":
        """The distribution of y beside that of data sets simulated from the posterior."""
        from .._plots import plots

        return plots.predictive(self._fit)

    def plot_forest(self, prob: float = 0.95) -> "Figure":
        """After a fit with `row_sigma`: each study, shrunken and not, and the pooled effect."""
        from .._plots import plots

        return plots.forest(self._fit, prob)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        prob: float = 0.95,
        contrasts: Mapping[str, tuple[Any, Any]] | None = None,
        new_data: Any = None,
        derived: Mapping[str, Any] | None = None,
        selection: Selection | None = None,
        meta_analysis: bool | None = None,
    ) -> None:
        """Write one self-contained HTML file: a summary for a manager, then all a referee needs.

        `contrasts` maps a description to `(rows_a, rows_b)`; `new_data` is a table to predict for;
        `derived` maps a description to a function of the parameters, as for `derive`; and
        `selection` is from `select`.
        """
        from .._report import document

        search = getattr(selection, "_search", None)
        if selection is not None and not (search and search.fit.run is self._fit.run):
            raise InputError("selection must be the result of this posterior's own select().")
        document.write(
            self._fit, path, title, prob, contrasts, new_data, None, derived, search, meta_analysis
        )

    def _display(self, prob: float = 0.95, meta_analysis: bool | None = None) -> Display:
        fit = self._fit
        chains, draws, _ = fit.draws["coef"].shape
        table = self.summary(prob).drop(columns=["mcse"] if fit.mode else ["mcse", "map"])
        notes = [f"{chains} × {draws:,} draws; lower and upper bound a {100 * prob:g}% interval."]
        if fit.problem.choices.plug_in_sigma:
            notes.append(f"σ is {fit.priors[fit.problem.likelihood.sigma_site]}.")
        if fit.mode:
            notes += wording.map_notes(fit.at_medians, fit.mode.coef, fit.learned)
        pooled = studies.printed(fit, prob) if meta.is_meta(fit, meta_analysis) else []
        return Display(
            f"Posterior of {fit.problem.choices.call}",
            wording.data_lines(fit.problem),
            table,
            [*pooled, *notes, *fit.run.notes, *fit.diagnostics._lines()],
        )


def compare(posteriors: Mapping[Any, Posterior]) -> pd.DataFrame:
    """Rank fits to the same rows by LOO, or by refitting where that is unreliable; best first.

    `elpd_diff` is each fit's elpd less the best one's, so never positive, under any ArviZ.
    """
    given = posteriors.values() if isinstance(posteriors, Mapping) else ()
    if not given or not all(isinstance(posterior, Posterior) for posterior in given):
        raise InputError("compare takes a dict from names to the results of fit().")
    return comparison.compare({name: posterior._fit for name, posterior in posteriors.items()})
