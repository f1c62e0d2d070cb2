"""The methods that users call on every model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np

from .._analysis.checks.misfit import binary_response
from .._analysis.fit import Fit, run_fit
from .._analysis.predict.levels import as_levels
from .._analysis.predict.prior_predictive import prior_predictive
from .._core import refusals
from .._core.call import Call
from .._core.findings import Severity, warn_of
from .._core.observation import function_arguments
from .._core.problem import Problem
from .._data.row_columns import row_arguments
from .._engine.evidence.path import probable_sigma
from .._engine.initialise.initial_fit import initial_fit
from .._engine.mcmc.run import Settings
from .._engine.mode.plug_in_sigma import with_plug_in_sigma
from .._engine.mode.solve import without_sampling
from .._results.estimate import Estimate
from .._results.path import Path, trace_path
from .._results.posterior import Posterior
from .._util.errors import ConvergenceWarning, InputError, check_choice, check_count, warn
from .._util.threads import serial_blas
from ._cost import warn_if_long
from ._placeholder import check_priors_are_stated, needs_a_response, with_response
from ._specification import Specification, settings_of

if TYPE_CHECKING:
    import xarray as xr


class Model(Specification):
    """The regression y_i = b + x_i·θ + ε_i, with ε_i ~ Normal(0, σ²/ω_i) and a flat prior on b.

    The intercept b is also called the bias. A subclass supplies the prior on θ.
    """

    def _at_unit_penalty(self, default_grid: bool) -> Self:
        """Return the model whose penalty a path multiplies."""
        return self

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        row_sigma: Any = None,
        weights: Any = None,
        counts: Any = None,
        offset: Any = None,
        row_cov: Any = None,
        trials: Any = None,
        censored: Any = None,
        x_sigma: Mapping[Any, Any] | None = None,
        missing: str = "raise",
        draws: int = 1000,
        chains: int = 4,
        warmup: int | None = None,
        seed: int = 0,
        progress: bool | str = "auto",
    ) -> Posterior:
        """Draw from the posterior by NUTS, and find the MAP of the same model.

        Args:
            X: The predictors as an array or a table, a formula such as "y ~ a + b", or a
                `Compressed`.
            y: The response or its column's name, or the table if `X` is a formula.
            row_sigma: Each row's known noise sd σ_i. This and the next five arguments are arrays or
                the names of columns.
            weights: Each row's relative precision ω_i, so that its variance is σ²/ω_i.
            counts: How many times each row was observed (frequency weights).
            offset: A known part of the linear predictor, with a coefficient of 1.
            trials: For a binomial response, the number of trials in which y counts successes.
            censored: −1 where the true value is at or below y, 1 where it is at or above y, and 0
                where y is exact.
            x_sigma: A dict from each predictor that has measurement errors to their known sd, as a
                number, an array or a column's name. Its coefficient is then that of the true value.
            row_cov: The known covariance matrix of the errors, dense or sparse.
            missing: What to do with missing values: "raise", "drop" the rows, or "impute" the
                predictors.
            draws: The number of draws to keep from each chain.
            chains: The number of chains.
            warmup: The number of warm-up iterations of each chain. With None, a run of 2,000 draws
                or more that mixes badly is extended or restarted, and `diagnostics.route` says so.
            seed: The seed of the random numbers.
            progress: Whether to show a progress bar. "auto" shows one on a terminal after 1.5
                seconds.

        Returns:
            A `Posterior`.
        """
        arguments = row_arguments(locals()) | {"missing": missing, "progress": progress}
        arguments |= {"draws": draws, "chains": chains, "warmup": warmup, "seed": seed}
        return Posterior(self._fitted(Call.of(self, X, y, arguments)))

    def map(
        self,
        X: Any,
        y: Any = None,
        *,
        row_sigma: Any = None,
        weights: Any = None,
        counts: Any = None,
        offset: Any = None,
        row_cov: Any = None,
        trials: Any = None,
        censored: Any = None,
        x_sigma: Mapping[Any, Any] | None = None,
        missing: str = "raise",
        seed: int = 0,
    ) -> Estimate:
        """Find the MAP estimate, which is the mode of (b, θ) given the hyperparameters.

        It samples only if a learned hyperparameter affects the mode, and then it equals
        `fit().map_estimate`.

        Args:
            X: The predictors as an array or a table, a formula such as "y ~ a + b", or a
                `Compressed`.
            y: The response or its column's name, or the table if `X` is a formula.
            row_sigma: Each row's known noise sd σ_i. This and the next five arguments are arrays or
                the names of columns.
            weights: Each row's relative precision ω_i, so that its variance is σ²/ω_i.
            counts: How many times each row was observed (frequency weights).
            offset: A known part of the linear predictor, with a coefficient of 1.
            trials: For a binomial response, the number of trials in which y counts successes.
            censored: −1 where the true value is at or below y, 1 where it is at or above y, and 0
                where y is exact.
            x_sigma: A dict from each predictor that has measurement errors to their known sd, as a
                number, an array or a column's name. Its coefficient is then that of the true value.
            row_cov: The known covariance matrix of the errors, dense or sparse.
            missing: What to do with missing values: "raise", "drop" the rows, or "impute" the
                predictors.
            seed: The seed of the sampler, if one is needed.

        Returns:
            An `Estimate`.
        """
        refusals.check_mode(self._kind())
        settings = Settings(seed=check_count("seed", seed, 0))
        with serial_blas():
            problem = self._problem(X, y, missing, **row_arguments(locals()))
            if held := without_sampling(problem):
                warn_of([binary_response(problem)])
                return Estimate._of(held)
            fit = _fit(problem, settings, Call.without_table(problem))
            estimate = Posterior(fit).map_estimate
        if fit.diagnostics._texts(Severity.SAMPLING):
            advice = "map() takes no draws. Give them to fit(), and read its map_estimate."
            warn(advice, ConvergenceWarning)
        assert estimate is not None
        return estimate

    def path(
        self,
        X: Any,
        y: Any = None,
        *,
        row_sigma: Any = None,
        weights: Any = None,
        counts: Any = None,
        offset: Any = None,
        row_cov: Any = None,
        trials: Any = None,
        censored: Any = None,
        x_sigma: Mapping[Any, Any] | None = None,
        missing: str = "raise",
        penalties: Sequence[float] | None = None,
        seed: int = 0,
        posterior: bool = False,
    ) -> Path:
        """Compute the regularisation path: the MAP and its cross-validated error at each penalty.

        `standardize="auto"` standardises only under the default prior and grid. If the model has a
        penalty for each feature, those become multipliers of the grid.

        Args:
            X: The predictors as an array or a table, a formula such as "y ~ a + b", or a
                `Compressed`.
            y: The response or its column's name, or the table if `X` is a formula.
            row_sigma: Each row's known noise sd σ_i. This and the next five arguments are arrays or
                the names of columns.
            weights: Each row's relative precision ω_i, so that its variance is σ²/ω_i.
            counts: How many times each row was observed (frequency weights).
            offset: A known part of the linear predictor, with a coefficient of 1.
            trials: For a binomial response, the number of trials in which y counts successes.
            censored: −1 where the true value is at or below y, 1 where it is at or above y, and 0
                where y is exact.
            x_sigma: This is always refused, since the true predictors have a model to learn.
            row_cov: This is always refused, since the cross-validation needs independent rows.
            missing: What to do with missing values: "raise", "drop" the rows, or "impute" the
                predictors.
            penalties: The penalties λ to try. The default is a grid of 100, or of 21 if a
                posterior has to be sampled at each.
            seed: The seed that deals the rows into folds, and that of any sampler.
            posterior: Whether to add, at each penalty, the posterior mean and 95% interval of every
                coefficient and the log marginal likelihood. σ is then held at one value.

        Returns:
            A `Path`.
        """
        refusals.check_mode(self._kind())
        check_choice("posterior", posterior, True, False)
        if x_sigma is not None:
            raise InputError(
                "A path cannot be combined with x_sigma. Fit a few values of prior_scale, and "
                "compare() those."
            )
        model = self._at_unit_penalty(penalties is None)
        with serial_blas():
            rows = row_arguments(locals())
            problem = model._problem(X, y, missing, **rows)
            if problem.groups or row_cov is not None:
                raise InputError(
                    "A path's cross-validation needs independent rows, so it cannot have random "
                    "effects or row_cov. Fit a few penalties, and compare() or cross_validate() "
                    "those."
                )
            if problem.columns.smooth_scales:
                raise InputError(
                    "A smooth learns a penalty of its own, which a path cannot do. Use a spline "
                    "such as ns(x, df=5) in its place."
                )
            held = problem.joint.learned.keys() - problem.likelihood.rough_gaps
            learns_noise = held or problem.choices.plug_in_sigma
            if problem.likelihood.needs_newton and learns_noise:  # A deviance needs fixed noise.
                learning = with_plug_in_sigma(self._problem(X, y, missing, **rows))
                noise = initial_fit(learning.adjusted()).values
                sigma = problem.likelihood.sigma(noise)
                problem = problem.rescaled(sigma=sigma).condition(noise)
            problem = self._on_path(
                replace(problem, choices=problem.choices._replace(call=repr(self)))
            )
            if (
                posterior
                and problem.likelihood.compresses
                and problem.choices.plug_in_sigma
                and not len(problem.columns.custom)
            ):
                known = isinstance(self.sigma, float)
                problem = problem.rescaled(sigma=self.sigma if known else probable_sigma(problem))
            return trace_path(problem, penalties, check_count("seed", seed, 0), posterior)

    def _on_path(self, problem: Problem) -> Problem:
        """Adjust the problem of a path, for a model whose unit penalty depends on the data."""
        return problem

    def prior_predictive(
        self,
        X: Any,
        y: Any = None,
        *,
        row_sigma: Any = None,
        weights: Any = None,
        counts: Any = None,
        offset: Any = None,
        row_cov: Any = None,
        trials: Any = None,
        censored: Any = None,
        x_sigma: Mapping[Any, Any] | None = None,
        missing: str = "raise",
        draws: int = 1000,
        seed: int = 0,
    ) -> "xr.DataArray":
        """Simulate responses from the prior, before any fit, for a prior predictive check.

        A flat prior has no draws. So the intercept is set so that the average row has the mean of
        y, an unpenalised coefficient is held at 0, and a σ with an improper prior at the sd of y.
        If no prior takes its size from y, then y may be left out, or be a constant.

        Args:
            X: The predictors as an array or a table, or a formula such as "y ~ a + b".
            y: The response or its column's name, or the table if `X` is a formula.
            row_sigma: Each row's known noise sd σ_i. This and the next five arguments are arrays or
                the names of columns.
            weights: Each row's relative precision ω_i, so that its variance is σ²/ω_i.
            counts: How many times each row was observed (frequency weights).
            offset: A known part of the linear predictor, with a coefficient of 1.
            trials: For a binomial response, the number of trials in which y counts successes.
            censored: −1 where the true value is at or below y, 1 where it is at or above y, and 0
                where y is exact.
            x_sigma: A dict from each predictor that has measurement errors to their known sd, as a
                number, an array or a column's name. Its coefficient is then that of the true value.
            row_cov: The known covariance matrix of the errors, dense or sparse.
            missing: What to do with missing values: "raise", "drop" the rows, or "impute" the
                predictors.
            draws: The number of data sets to simulate.
            seed: The seed of the random numbers.

        Returns:
            An xarray DataArray with the dimensions draw and row. Its attribute `flat_parameters`
            says what was held.
        """
        import xarray as xr

        draws, seed = check_count("draws", draws, 1), check_count("seed", seed, 0)
        with serial_blas():
            rows = row_arguments(locals())
            try:
                problem = self._problem(*with_response(X, y), missing, to_fit=False, **rows)
            except refusals.NoNoiseError:  # A default prior could not even be built.
                raise needs_a_response() from None
            check_priors_are_stated(problem, default_scale=not self._shrinkage().strengths)
            problem = with_plug_in_sigma(problem)
            labels = problem.training.labels.to_flat_index().to_numpy()
            simulated, held = prior_predictive(problem, np.arange(len(labels)), draws, seed)
        coordinates = {"draw": np.arange(draws), "row": labels}
        name = problem.schema.response
        return xr.DataArray(
            as_levels(simulated, problem.schema.levels),
            coordinates,
            list(coordinates),
            name,
            {"flat_parameters": held},
        )

    def numpyro_model(
        self,
        X: Any,
        y: Any = None,
        *,
        row_sigma: Any = None,
        weights: Any = None,
        counts: Any = None,
        offset: Any = None,
        row_cov: Any = None,
        trials: Any = None,
        censored: Any = None,
        x_sigma: Mapping[Any, Any] | None = None,
        missing: str = "raise",
    ) -> tuple[Callable[..., None], dict[str, Any]]:
        """Return the plain NumPyro model in the user's units, for use with NumPyro's own tools.

        Its sites are `intercept`, `coef`, `y` and the learned hyperparameters. With a treatment,
        `coef` is computed from two more sites. A grouping g adds the standard normals `z g`, from
        which `1 | g` and `x | g` are computed. Under `family="ordinal"`, `gaps` holds the distances
        between the thresholds, and `intercept` is minus a weighted mean of the thresholds.

        Args:
            X: The predictors as an array or a table, a formula such as "y ~ a + b", or a
                `Compressed`.
            y: The response or its column's name, or the table if `X` is a formula.
            row_sigma: Each row's known noise sd σ_i. This and the next five arguments are arrays or
                the names of columns.
            weights: Each row's relative precision ω_i, so that its variance is σ²/ω_i.
            counts: How many times each row was observed (frequency weights).
            offset: A known part of the linear predictor, with a coefficient of 1.
            trials: For a binomial response, the number of trials in which y counts successes.
            censored: −1 where the true value is at or below y, 1 where it is at or above y, and 0
                where y is exact.
            x_sigma: A dict from each predictor that has measurement errors to their known sd, as a
                number, an array or a column's name. Its coefficient is then that of the true value.
            row_cov: The known covariance matrix of the errors, dense or sparse.
            missing: What to do with missing values: "raise", "drop" the rows, or "impute" the
                predictors.

        Returns:
            A pair `(function, kwargs)`. To predict, call the function with `y=None` and a new `X`.
        """
        if jax.dtypes.canonicalize_dtype(float) != np.float64:
            warn(
                "JAX is in float32, which is too imprecise for many regressions. Call "
                "numpyro.enable_x64()."
            )
        problem = with_plug_in_sigma(self._problem(X, y, missing, **row_arguments(locals())))
        refusals.check_learnable(problem.adjusted(rows=False))
        rows = problem.rows or problem.equivalent(0.0)
        function = problem.likelihood.around(problem.joint.function)
        function = problem.treatment.around(function) if problem.treatment else function
        data = function_arguments(rows) | {"X": np.asarray(rows.X)}
        return function, data | problem.joint.arguments()

    def _fitted(self, call: Call) -> Fit:
        settings = settings_of(call.arguments)
        with serial_blas():
            problem = self._problem_of(call)
            return _fit(problem, settings, call.kept(problem.schema))


def _fit(problem: Problem, settings: Settings, call: Call) -> Fit:
    return run_fit(problem, settings, call, warn_if_long(problem, settings))
