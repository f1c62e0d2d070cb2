"""The methods of every model. A model is an immutable set of options and holds no data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import numpy as np

from .._analysis.checks.misfit import binary_response
from .._analysis.fit import Fit, run_fit
from .._analysis.predict.prior_predictive import prior_predictive
from .._core import refusals
from .._core.call import Call
from .._core.columns import Columns
from .._core.findings import warn_of
from .._core.observation import function_arguments
from .._core.prior import Prior
from .._core.problem import Problem
from .._core.tracing import float64
from .._data.design import Design
from .._data.encoding.encoding import MAX_COLUMNS
from .._data.intake import read
from .._data.row_columns import row_arguments
from .._data.statistics.compressed import Compressed
from .._engine.evidence.path import probable_sigma
from .._engine.initialise.initial_fit import initial_fit
from .._engine.mcmc.run import Settings
from .._engine.mode.plug_in_sigma import with_plug_in_sigma
from .._engine.mode.separation import check_overlap
from .._engine.mode.solve import without_sampling
from .._results.estimate import Estimate
from .._results.path import Path, trace_path
from .._results.posterior import Posterior
from .._util.errors import InputError, check_choice, check_count, warn
from .._util.threads import serial_blas
from .._util.types import Array, Values
from . import model_class
from ._bases import settle_bases
from ._changes import Changeable
from ._cost import warn_if_long
from ._defaults import REVISIONS
from ._groups import group_scale
from ._options import checked_hyperparameter, custom_priors, one_name
from ._placeholder import check_priors_are_stated, needs_a_response, with_response
from ._resolve import Shrinkage, Sizes, resolve, with_reference_levels
from ._response import IMPROPER_POWERS, check_arguments, check_options, has_outcomes
from ._treatment import resolve_with_treatment
from .noise import Noise, NormalNoise

if TYPE_CHECKING:
    import xarray as xr


class Model(Changeable, ABC):
    """The regression y_i = b + x_i·θ + ε_i, with ε_i ~ Normal(0, σ²/ω_i) and a flat prior on b.

    The intercept b is also called the bias. A subclass supplies the prior on θ.
    """

    family: str = "gaussian"
    sigma: Any = None
    dispersion: Any = None
    noise: Noise = NormalNoise()
    intercept: bool = True
    priors: Mapping[str, Any] | None = None
    treatment: str | int | None = None
    group_scale: Any = None

    _most_columns: ClassVar[int] = MAX_COLUMNS
    _revision: ClassVar[int] = max(REVISIONS)  # of the default priors

    def __post_init__(self) -> None:
        self._set("sigma", checked_hyperparameter("sigma", self.sigma, *IMPROPER_POWERS))
        self._set("dispersion", checked_hyperparameter("dispersion", self.dispersion))
        check_choice("intercept", self.intercept, True, False)
        self._set("intercept", bool(self.intercept))
        self._set("priors", custom_priors(self.priors))
        self._set("treatment", one_name("treatment", self.treatment))
        self._set("group_scale", group_scale(self.group_scale))
        if not isinstance(self.noise, Noise):
            raise InputError(
                f"noise must be NormalNoise(), StudentNoise() or AR1Noise(), not {self.noise!r}."
            )
        check_options(self)

    @staticmethod
    @abstractmethod
    def _kind() -> type[Prior]: ...

    @abstractmethod
    def _shrinkage(self) -> Shrinkage: ...

    @abstractmethod
    def _prior(self, columns: Columns, strengths: Values, sizes: Sizes) -> Prior:
        """Build the prior.

        `strengths` are those of `_shrinkage`, as numbers or one for each column.
        """

    def _with_revision(self, revision: int) -> Self:
        """Return the same model under the default priors with which a saved fit was made."""
        if revision not in REVISIONS:
            raise ValueError(f"its default priors are of the unknown revision {revision!r}")
        model = copy(self)
        model._set("_revision", revision)
        return model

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
            estimate = Posterior(_fit(problem, settings, Call.without_table(problem))).map_estimate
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
            learns_noise = problem.joint.learned or problem.choices.plug_in_sigma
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
            simulated, coordinates, list(coordinates), name, {"flat_parameters": held}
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
        missing: str = "raise",
    ) -> tuple[Callable[..., None], dict[str, Any]]:
        """Return the plain NumPyro model in the user's units, for use with NumPyro's own tools.

        Its sites are `intercept`, `coef`, `y` and the learned hyperparameters. With a treatment,
        `coef` is computed from two more sites. A grouping g adds the standard normals `z g`, from
        which `1 | g` and `x | g` are computed.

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
        function = problem.joint.function
        function = problem.treatment.around(function) if problem.treatment else function
        data = function_arguments(rows) | {"X": np.asarray(rows.X)}
        return function, data | problem.joint.arguments()

    def _fitted(self, call: Call) -> Fit:
        settings = _settings(call.arguments)
        with serial_blas():
            problem = self._problem_of(call)
            return _fit(problem, settings, call.kept(problem.schema))

    def _problem_of(self, call: Call) -> Problem:
        settings, missing = _settings(call.arguments), call.arguments.get("missing", "raise")
        draws, rows = settings.draws * settings.chains, row_arguments(call.arguments)
        by_position = call.schema is not None and not call.schema.named
        return self._problem(*call.data, missing, draws, by_position=by_position, **rows)

    def _checked_problem(self, call: Call) -> Problem:
        """Return the problem of a call, or raise any refusal that would come before its draws."""
        problem = self._problem_of(call)
        refusals.check_learnable(problem.adjusted(rows=False))
        return problem

    def _check_arguments(self, call: Call) -> None:
        """Refuse whatever can be refused of a call without reading its data."""
        check_arguments(self, call.formula, row_arguments(call.arguments))

    def _problem(
        self,
        X: Any,
        y: Any,
        missing: str = "raise",
        draws: int = Settings.chains * Settings.draws,
        to_fit: bool = True,
        by_position: bool = False,
        **arguments: Any,
    ) -> Problem:
        """Read the data. With `by_position`, new rows may be an array, as the table once was."""

        def check_width(columns: int) -> None:
            refusals.check_draws(draws, columns)
            if columns > self._most_columns:
                raise InputError(
                    f"{type(self).__name__}'s limit is {self._most_columns:,} columns, and the "
                    f"design has {columns:,}. Select fewer, or use Ridge or Lasso."
                )

        rows = row_arguments(arguments)
        check_arguments(self, X, rows)
        reading = self.noise._reading | {"two_labels": has_outcomes(self.family)}
        data, design = read(X, y, check_width, **rows, missing=missing, **reading)
        if by_position and design:
            design = replace(design, schema=replace(design.schema, named=False))
            data = replace(data, _schema=design.schema)
        data, design = settle_bases(self, data, design)
        flat = np.zeros(len(data._schema.features.names), bool)
        problem = self._resolved(data, design and design.detached(), flat)
        if to_fit:
            check_overlap(problem)
        refusals.check_draws(draws, problem.groups.count, "random effects")
        return problem.kept_for_later()

    @staticmethod
    def _unshrunk(columns: Columns) -> Prior:
        """Return the flat prior of a projection, whose coefficients have no prior of their own."""
        return model_class("least-squares")._kind()({}, columns)

    def _problem_on(self, rows: Design) -> Problem:
        """Return the problem for some of a fit's rows, with every default learned again."""
        data, flat = with_reference_levels(Compressed._of(rows))
        problem = self._resolved(data, rows, flat, quiet=True)
        check_overlap(problem)
        return problem

    def _resolved(
        self, data: Compressed, rows: Design | None, flat: Array, quiet: bool = False
    ) -> Problem:
        resolver = resolve if self.treatment is None else resolve_with_treatment
        with float64():  # Some of NumPyro's distributions compute with JAX as they are built.
            return resolver(self, data, rows, flat, quiet)


def _settings(arguments: Mapping[str, Any]) -> Settings:
    given = vars(Settings()) | dict(arguments)
    check_choice("progress", given["progress"], "auto", True, False)
    return Settings(
        check_count("draws", given["draws"], 1),
        check_count("chains", given["chains"], 1),
        None if given["warmup"] is None else check_count("warmup", given["warmup"], 0),
        check_count("seed", given["seed"], 0),
        given["progress"],
    )


def _fit(problem: Problem, settings: Settings, call: Call) -> Fit:
    return run_fit(problem, settings, call, warn_if_long(problem, settings))
