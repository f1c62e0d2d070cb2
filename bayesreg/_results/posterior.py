"""The posterior as users see it. Each method is a short call to the module that does the work."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from .._analysis import arviz
from .._analysis.checks.apply import remedied
from .._analysis.checks.cautions import diagnostics_of, numbered_findings
from .._analysis.checks.diagnostics import Diagnostics
from .._analysis.predict import inverse_prediction
from .._analysis.selection import select
from .._analysis.summaries import derived, importance, inclusion, meta, summary
from .._analysis.validation import comparison, loo
from .._display import hurdle, remedies, wording
from .._display.display import Display, Statements
from .._report import printed
from .._util.errors import InputError
from .drawn import DrawsResult
from .estimate import Estimate
from .evidence import BayesFactor, MarginalLikelihood
from .selection import Selection
from .validation import CrossValidation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Posterior(DrawsResult):
    """The result of `fit`: draws from the posterior, together with the MAP of the same model."""

    @property
    def map_estimate(self) -> Estimate | None:
        """The MAP of the same model, or None for the horseshoe and the spike and slab."""
        fit = self._drawn
        return fit.mode and Estimate._at(fit.at_medians, fit.mode, fit.learned)

    @property
    def model(self) -> Any:
        """The model that was fitted, with its hyperpriors, which can be fitted to other rows."""
        return self._drawn.problem.refittable

    @property
    def priors(self) -> dict[str, str]:
        """A dict that states the likelihood and every prior, with the numbers that were used."""
        return Statements(self._drawn.priors)

    @property
    def diagnostics(self) -> Diagnostics:
        """The convergence diagnostics, with `ok`, any `problems` and any `cautions`."""
        return diagnostics_of(self._drawn)

    def apply_remedy(self, index: int = 0) -> "Posterior":
        """Refit with the remedy that a problem or a caution names.

        The new fit remembers the remedies that led to it. Its printed result and its report list
        them, because a model that was chosen after looking at the data should say so.

        Args:
            index: Which remedy to apply. It counts from 0, through any problems of the model, then
                `diagnostics.cautions`, and then any problems of the sampler. The printed fit gives
                each index.

        Returns:
            A new `Posterior`, with the same data and settings but for that change.
        """
        return Posterior(remedied(self._drawn, index))

    def compare_map(self, prob: float = 0.95) -> pd.DataFrame:
        """Compare the MAP of each coefficient with its posterior.

        Args:
            prob: The probability of the equal-tailed credible intervals.

        Returns:
            A data frame with the columns `map`, `mean`, `median`, `lower`, `upper`, `map_is_zero`
            and `gap_in_sd`, which is (MAP − mean)/sd.
        """
        return summary.compare_map(self._drawn, prob)

    def importance(self, prob: float = 0.95) -> pd.DataFrame:
        """Rank the terms by the sd, over the rows, of their part of the linear predictor.

        A factor or a spline is one term. An interaction counts for what it adds to its main
        effects.

        Args:
            prob: The probability of the equal-tailed credible intervals.

        Returns:
            A data frame indexed by term, largest first, with the columns `mean`, `sd`, `lower`,
            `upper` and the term's number of `columns`.
        """
        return importance.importance(self._fit, prob)

    def derive(
        self, function: Callable[[Mapping[str, float]], Any], prob: float = 0.95
    ) -> pd.DataFrame:
        """Summarise the posterior of any function of the parameters.

        Args:
            function: A function that reads one draw by the labels of `summary`, and returns a
                number or a dict of numbers. An example is `lambda p: p["a"] / p["b"]`.
            prob: The probability of the equal-tailed credible intervals.

        Returns:
            A data frame with the columns of `summary`, and the `median`.
        """
        return derived.derive(self._drawn, function, prob)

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
        """Infer the value of a predictor that gave each new reading, as in a calibration curve.

        The curve must be monotone over the training data.

        Args:
            y: One reading of the response in its raw units, or a vector of them. Under a family it
                is a probability or an expected count, so 0.5 gives the median effective dose.
            prob: The probability of the intervals.
            column: The predictor to infer, which is needed only if several are numeric.
            at: The values of the other predictors, as a dict or a table.
            row_sigma: The known noise sd of each reading, on the scale of the fitted response.
            weights: The relative precision of each reading, which is m for a mean of m readings.
            offset: The offset of each reading.

        Returns:
            A data frame with the columns `reading`, `median`, `lower` and `upper`.
        """
        options = {"row_sigma": row_sigma, "weights": weights, "offset": offset}
        return inverse_prediction.inverse_predict(self._drawn, y, column, at, prob, **options)

    def cross_validate(self, folds: Any = 10, groups: Any = None, seed: int = 0) -> CrossValidation:
        """Refit the model without each fold, and score its predictions of that fold.

        Args:
            folds: A number of folds, a scikit-learn splitter, or (train, test) pairs of positions.
            groups: A value for each row, or a column of the model. Rows with one value stay
                together.
            seed: The seed that deals the rows into folds.

        Returns:
            A result with `rmse`, `elpd`, `elpd_se`, `coverage` and the held-out `predictions`.
            For a binary response it also has `auc` and `brier`, and the folds are stratified.
        """
        return CrossValidation(self._fit, folds, groups, seed)

    def select(
        self, max_size: int | None = None, folds: Any = 10, seed: int = 0, *, groups: Any = None
    ) -> Selection:
        """Select variables: find the fewest terms that predict as well as all of them.

        It uses projection and a forward search, and repeats the fit and the search in each fold.

        Args:
            max_size: The largest number of terms to try. The default is 30, or half the rows.
            folds: A number of folds, a scikit-learn splitter, or (train, test) pairs of positions.
            seed: The seed that deals the rows into folds.
            groups: A value for each row, or a column of the model. Rows with one value stay
                together.

        Returns:
            A selection, with `order`, `table`, `suggested_size`, `plot` and `project`.
        """
        return Selection(select.select(self._fit, max_size, folds, seed, groups))

    def top_models(self, count: int = 10) -> pd.DataFrame:
        """List the most probable sets of terms, after a fit of `SpikeSlab`.

        Args:
            count: The number of sets to list.

        Returns:
            A data frame with the columns `terms`, `size`, `probability` and `mcse`.
        """
        return inclusion.top_models(self._drawn.problem, self._drawn.draws["coef"], count)

    def loo(self) -> Any:
        """Estimate the leave-one-out predictive density by Pareto-smoothed importance sampling.

        With `counts`, one copy of a row is left out at a time.

        Returns:
            The same kind of object as `arviz.loo` returns, with pointwise values.
        """
        return loo.loo(self._fit)

    def log_marginal_likelihood(self) -> MarginalLikelihood:
        """Estimate the log marginal likelihood, or evidence, with every normalising constant.

        A flat prior counts as a density of 1 in the data's units. To compare two fits, use
        `bayesreg.bayes_factor`, which checks that their flat parts cancel.

        Returns:
            A result with the `value` and its Monte Carlo standard error `mcse`. Both are NaN, with
            a warning, if the estimate would be unreliable.
        """
        return MarginalLikelihood(self._fit)

    def to_arviz(
        self,
        log_likelihood: bool = False,
        predictive: bool = False,
        prior: bool = False,
        mean: bool = False,
    ) -> Any:
        """Convert the fit for use with ArviZ. If it has its rows, they are in `constant_data`.

        Flat parameters have no prior draws. So give ArviZ's `plot_dist_comparison` (0.23) or
        `plot_prior_posterior` (1.x) the `var_names` of the prior group, and if a column is
        unpenalised, also that group's `feature` in `coords`.

        To check sensitivity by power-scaling, set `log_likelihood` and `prior`, and scale only the
        top-level priors, such as those of `sigma` and `prior_scale`. Scaling `coef` too, as ArviZ
        does by default, overstates it if `prior_scale` is learned. Their names go to `psens` (0.23)
        as `component_var_names`, or to `psense_summary` (1.x) as `prior_var_names`.

        Args:
            log_likelihood: Whether to add each row's log likelihood.
            predictive: Whether to add posterior predictive draws for the training rows.
            prior: Whether to add prior draws and the log prior, for the parameters that are not
                flat, and prior predictive draws for the training rows.
            mean: Whether to add each training row's mean response to the posterior, as `mu`.

        Returns:
            An `InferenceData` under ArviZ 0.23, and a `DataTree` under ArviZ 1.
        """
        return arviz.to_arviz(self._fit, log_likelihood, predictive, prior, mean)

    def plot_coefficients(self, prob: float = 0.95, standardized: bool = True) -> "Figure":
        """Plot each coefficient's credible interval and its MAP.

        Args:
            prob: The probability of the equal-tailed credible intervals.
            standardized: Whether to show each coefficient per sd of its column.

        Returns:
            A Matplotlib figure.
        """
        from .._plots import plots

        return plots.coefficients(self._fit, prob, standardized)

    def plot_map_vs_posterior(self, prob: float = 0.95) -> "Figure":
        """Plot each coefficient's marginal posterior, with its MAP, mean and credible interval.

        Args:
            prob: The probability of the equal-tailed credible intervals.

        Returns:
            A Matplotlib figure.
        """
        from .._plots import plots

        return plots.map_vs_posterior(self._fit, prob)

    def plot_group_effects(self, grouping: str | None = None, prob: float = 0.95) -> "Figure":
        """Plot each level's random effects with their credible intervals (a caterpillar plot).

        Args:
            grouping: The name of the grouping factor, which is needed only if there are several.
            prob: The probability of the equal-tailed credible intervals.

        Returns:
            A Matplotlib figure.
        """
        from .._plots import plots

        return plots.groups(self._fit, grouping, prob)

    def plot_fit(self, prob: float = 0.95) -> "Figure":
        """Plot the data with the fitted curve, or against the fitted values for several predictors.

        Args:
            prob: The probability of the credible and prediction bands.

        Returns:
            A Matplotlib figure.
        """
        from .._plots import plots

        return plots.fit(self._fit, prob)

    def plot_residuals(self) -> "Figure":
        """Plot the standardised residuals against the fitted values, and as a Q–Q plot.

        Returns:
            A Matplotlib figure.
        """
        from .._plots import plots

        return plots.residuals(self._fit)

    def plot_predictive(self) -> "Figure":
        """Plot a posterior predictive check: the distribution of y beside simulated data sets.

        Returns:
            A Matplotlib figure.
        """
        from .._plots import plots

        return plots.predictive(self._fit)

    def plot_forest(self, prob: float = 0.95) -> "Figure":
        """Draw the forest plot of a meta-analysis, after a fit with `row_sigma`.

        Args:
            prob: The probability of the equal-tailed credible intervals.

        Returns:
            A Matplotlib figure.
        """
        from .._plots import plots

        return plots.forest(self._fit, prob)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        prob: float = 0.95,
        contrasts: Mapping[str, tuple[Any, ...]] | None = None,
        new_data: Any = None,
        derived: Mapping[str, Any] | None = None,
        selection: Selection | None = None,
        meta_analysis: bool | None = None,
        labels: Mapping[str, str] | None = None,
        effects: list[str | tuple[str, str]] | None = None,
        accept: Mapping[int, str] | None = None,
    ) -> None:
        """Write one self-contained HTML file, with a plain summary followed by the details.

        Args:
            path: The file to write.
            title: The report's title. By default it names the response.
            prob: The probability of the equal-tailed credible intervals.
            contrasts: A dict from a description to a pair `(rows_a, rows_b)`, as for `contrast`.
                Any `weights` come third.
            new_data: A table of rows to predict.
            derived: A dict from a description to a function of the parameters, as for `derive`.
            selection: The result of this posterior's `select`.
            meta_analysis: Whether to present the rows as the studies of a meta-analysis. By default
                that is done for a fit with `row_sigma`, a scatter and no predictors.
            labels: A dict from columns to the names that the reader should see, such as
                `{"wage": "Wage ($1,000)"}`. The key `"(row)"` says what a row is, such as "visit".
            effects: The effects for the first screen, in place of the largest. Each is a column, or
                a pair of a column and its `by`.
            accept: A dict from a caution's index to your reason for accepting it. The reader sees
                the caution with that reason, in place of a warning.
        """
        from .._report import document

        search = getattr(selection, "_search", None)
        if selection is not None and not (search and search.fit.run is self._drawn.run):
            raise InputError("selection must be the result of this posterior's own select().")
        options: Any = {"search": search, "meta_analysis": meta_analysis, "labels": labels}
        options |= {"effects": effects, "accept": accept}
        document.write(self._fit, path, title, prob, contrasts, new_data, derived, **options)

    def _display(self, prob: float = 0.95, meta_analysis: bool | None = None) -> Display:
        fit = self._fit
        chains, draws, _ = fit.draws["coef"].shape
        table = summary.printed(fit, prob).drop(columns=["mcse"] if fit.mode else ["mcse", "map"])
        notes = [
            f"{chains} × {draws:,} draws. lower and upper are the ends of a {100 * prob:g}% "
            "credible interval."
        ]
        if fit.problem.choices.plug_in_sigma:
            notes.append(f"σ is {fit.priors[fit.problem.likelihood.sigma_site]}.")
        if fit.mode:
            notes += wording.map_line(fit.at_medians, fit.mode.coef, fit.learned)
        notes += wording.penalty_note(fit.at_medians, table)
        standardised = wording.standardised_rows(fit.at_medians, table.index)
        table = table.rename(index={row: f"{row[:-1]}, standardised)" for row in standardised})
        pooled = printed.pooled_effect(fit, prob) if meta.is_meta(fit, meta_analysis) else []
        display = Display(
            f"Posterior of {fit.problem.choices.call}",
            [*wording.data_lines(fit.problem), *remedies.steps(fit.steps)],
            table,
            [
                *pooled,
                *printed.treatment_effects(fit, prob),
                *notes,
                *fit.run.notes,
                *diagnostics_of(fit)._lines(),
                *remedies.how_to_apply(numbered_findings(fit)),
            ],
        )
        return hurdle.in_two_parts(fit.problem, display)


def compare(posteriors: Mapping[Any, Posterior]) -> pd.DataFrame:
    """Rank fits to the same rows by leave-one-out, or by refitting where that is unreliable.

    Args:
        posteriors: A dict from names to the results of `fit`.

    Returns:
        A data frame with the best fit first, and the columns `rank`, `elpd`, `se`, `p_loo`,
        `elpd_diff`, `diff_se`, `unreliable_rows` and `method`. `elpd_diff` is each fit's elpd minus
        the best one's, so it is never positive.
    """
    fits = posteriors.values() if isinstance(posteriors, Mapping) else ()
    if not fits or not all(isinstance(posterior, Posterior) for posterior in fits):
        raise InputError("compare takes a dict from names to the results of fit().")
    return comparison.compare({name: posterior._fit for name, posterior in posteriors.items()})


def bayes_factor(first: Posterior, second: Posterior) -> BayesFactor:
    """Compare two fits to the same rows by the ratio of their marginal likelihoods.

    It depends strongly on the priors of whatever is tested, so printing it also shows how far it
    moves when their scale is halved and doubled.

    Args:
        first: The fit whose marginal likelihood is the numerator.
        second: The other fit, in which the same parameters must have flat priors.

    Returns:
        A result with `log_bayes_factor`, which is positive if the data favour `first`, and its
        Monte Carlo standard error `mcse`.
    """
    if not (isinstance(first, Posterior) and isinstance(second, Posterior)):
        raise InputError("bayes_factor takes two results of fit().")
    return BayesFactor(first._fit, second._fit)
