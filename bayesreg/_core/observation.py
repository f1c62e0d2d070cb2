"""The observation model: the distribution of y, given the linear predictor η.

Gaussian noise is the case with an identity link. Each method takes η with its offset, the model's
parameters as `values`, and the `rows`. All three broadcast, so one call can serve many draws.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from .._data.design import Design
from .._data.rows import Rows
from .._data.schema import Schema
from .._util.errors import listed
from .._util.types import Array, Numeric, Values
from .correlated_normal import Axes
from .hyperparameters import HyperparameterDisplay, Start, hyperparameter, is_learned
from .kinds import Kind
from .tracing import Pytree
from .true_predictors import TruePredictors

# A working response lies within this many noise units of η, since more would cost digits.
_REACH = 100.0


def factor(name: str, log_densities: Numeric) -> None:
    """Do as `numpyro.factor` does, which can fail where ArviZ 1 was imported before NumPyro."""
    numpyro.sample(name, dist.Unit(jnp.sum(log_densities)), obs=jnp.empty(0))


class SecondPart(NamedTuple):
    """A regression that shares no parameter with that of η, so that its posterior is independent.

    Attributes:
        problem: Its `Problem`.
        site: The hyperparameter of the whole model that holds its coefficients.
        loadings: The matrix that takes the coefficients of `problem` to that hyperparameter.
    """

    problem: Any
    site: str
    loadings: Array


class ObservationModel(Pytree, ABC):
    """A model's NumPyro function calls `parameters` and `observe`. The rest is in NumPy.

    Attributes:
        hyperparameters: By the name of its site, a number if fixed and a distribution if learned.
        name: Its name in saved fits.
        kind: The kind of response that it describes, which gives results their words and units.
        label: Its name in a sentence.
        regression: The word that completes "… regression", if it has one.
        columns: The entries of `ROW_COLUMNS` that it reads, besides those that all models do.
        sigma_site: The hyperparameter that scales the noise of all rows.
        correlation_site: The hyperparameter that correlates the errors in time, if there is one.
        gaussian: Whether y is Gaussian given η, so that the coefficients can be integrated out.
        normal_errors: Whether y − η is Gaussian, even if not every y is observed.
        robust: Whether it discounts outliers, so that the posterior may have several modes. Under
            any other model the log density must be concave in η, or nearly so.
        divisible: Whether a row is a sum of independent parts that follow the same model.
        largest_steps: How far one step of IRLS may lower and raise η, in units of the noise.
        unbounded_rows: What is true of the response in the rows that `unbounded` marks.
    """

    hyperparameters: Values

    name: ClassVar[str]
    kind: ClassVar[Kind]
    label: ClassVar[str]
    regression: ClassVar[str] = ""
    columns: ClassVar[tuple[str, ...]] = ()
    sigma_site: ClassVar[str]
    correlation_site: ClassVar[str] = ""
    gaussian: ClassVar[bool] = False
    normal_errors: ClassVar[bool] = False
    robust: ClassVar[bool] = False
    divisible: ClassVar[bool] = False
    largest_steps: ClassVar[tuple[float, float]] = (-4.0, 4.0)
    unbounded_rows: ClassVar[str] = ""

    def parameters(self) -> Values:
        """Sample the hyperparameters that are learned, and return all of them."""
        return {name: hyperparameter(name, value) for name, value in self.hyperparameters.items()}

    def observe(self, mean: Numeric, noise: Values, y: Numeric, **arguments: Numeric) -> None:
        """Declare the site `y`. `mean` lacks the offset, and `noise` is from `parameters`."""
        if unknown := sorted(arguments.keys() - self.keywords):
            hint = ""
            if "row_scale" in self.keywords:
                hint = " For a known σ_i or a weight, pass row_sigma or weights to numpyro_model()."
            raise TypeError(
                f"The model's function has no keyword {listed(unknown)}. The keywords that "
                f"describe its rows are {listed(sorted(self.keywords), 20)}.{hint}"
            )
        self.declare(mean, noise, y, **arguments)

    @property
    def keywords(self) -> set[str]:
        """The keywords by which a model's function takes the values of its rows."""
        return {"counts", "offset", "level", "varying", *self.columns}

    def declare(self, mean: Numeric, noise: Values, y: Numeric, **arguments: Numeric) -> None:
        """Do the work of `observe`, given keywords that are all known."""
        rows = Rows.from_arguments(y, **arguments)
        with numpyro.plate("rows", len(mean)), numpyro.handlers.scale(scale=rows.counts):
            numpyro.sample("y", self.distribution(mean + rows.offset, noise, rows), obs=y)

    @property
    def true_predictors(self) -> TruePredictors | None:
        """The model of any predictors that have errors. Every `values` must then hold "coef"."""
        return None

    def around(self, function: Callable[..., None]) -> Callable[..., None]:
        """Wrap a model's function, if `declare` needs more of it than the linear predictor."""
        return function

    def on_columns(self, origin: Array, order: Array | slice = slice(None)) -> Self:
        """Return the same model for the matrix (X − origin)[:, order]."""
        return self

    def shift(self, values: Values, rows: Rows) -> Numeric:
        """Return what the rows' true predictors are expected to add to η, beyond those in X."""
        return 0.0

    @abstractmethod
    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution: ...

    @staticmethod
    @abstractmethod
    def link(mean: Numeric) -> Numeric:
        """Apply the link function to a mean."""

    @staticmethod
    @abstractmethod
    def inverse_link(eta: Numeric) -> Numeric:
        """Invert the link function."""

    def trial_mean(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        """Return the mean of a single trial. In most models it depends on η alone."""
        return self.inverse_link(eta)

    def eta_at(self, mean: Numeric, values: Values, rows: Rows) -> Numeric:
        """Invert `trial_mean`."""
        return self.link(mean)

    def mean(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        return rows.trials * self.trial_mean(eta, values, rows)

    @abstractmethod
    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric: ...

    def latent_variance(self, eta: Array, values: Values, rows: Rows) -> Numeric:
        """Return the variance of the noise on the scale of η, averaged over the rows.

        By default that is the inverse of the information, as the delta method has it.
        """
        variance = self.scale(values, rows) ** 2 / self.information(eta, values, rows)
        return np.average(np.broadcast_to(variance, eta.shape), 0, rows.counts.ravel())

    @abstractmethod
    def scale(self, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        """Return the unit in which each row's η is measured: its noise scale, or 1 under a link."""

    @abstractmethod
    def log_density(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """Return the log likelihood of one copy of each row."""

    def kernel(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        """Return `log_density` without the terms that depend on y alone, if that is quicker."""
        return self.log_density(eta, values, rows)

    @abstractmethod
    def cdf_range(self, eta: Numeric, values: Values, rows: Rows) -> tuple[Array, Array]:
        """Return the probabilities of a response below the observed one, and at or below it."""

    @abstractmethod
    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        """Draw a new response for each η."""

    @abstractmethod
    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        """Return the derivative of `log_density` in η, and the curvature that IRLS uses."""

    def has_density(self, rows: Rows) -> Array:
        """Return which rows have a density as their likelihood, and not a probability."""
        return np.full(len(rows.y), not self.kind.discrete) & (self.unbounded(rows) == 0)

    def pseudo_response(self, eta: Array, values: Values, rows: Rows) -> Array:
        """Return the y whose slope at any other η is the expected slope of a y drawn at this one.

        Fitting it minimises the Kullback–Leibler divergence. Usually it is the mean.
        """
        return self.mean(eta, values, rows)

    def pit(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """Return the randomised probability integral transform, which should be uniform."""
        below, up_to = self.cdf_range(eta, values, rows)
        return below + rows.uniforms * (up_to - below)

    def completed(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """Return the response, with a draw in place of any value that was not observed exactly."""
        return rows.y

    def residuals(self, eta: Array, values: Values, rows: Rows) -> Array:
        """Return the Pearson residuals."""
        sd = np.sqrt(self.variance(eta, values, rows) + 1e-300)
        return (rows.y - self.mean(eta, values, rows)) / sd

    def whitening(self, values: Values, rows: Rows) -> Any:
        """Return a sparse matrix that makes errors/`scale` independent, or None if they are."""
        return None

    def information(self, eta: Array, values: Values, rows: Rows) -> Array:
        """Return the Fisher information on each row's η, in the unit that `scale` gives."""
        expected = replace(rows, y=self.pseudo_response(eta, values, rows))
        return self.slopes(eta, values, expected)[1] * self.scale(values, rows) ** 2

    def working(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        """Return the working weights and response of IRLS.

        Both η and that response lack the offset.
        """
        return self.newton_step(eta, values, rows, *self.slopes(eta + rows.offset, values, rows))

    def newton_step(
        self, eta: Array, values: Values, rows: Rows, slope: Array, curvature: Array
    ) -> tuple[Array, Array]:
        """Return `working` for these derivatives. A floor on the weights does not move the mode."""
        scale = self.scale(values, rows)
        weights = np.maximum(
            np.maximum(curvature, np.abs(slope) / scale / _REACH), 1e-30 / scale**2
        )
        return weights * self.sigma(values) ** 2, eta + slope / weights

    def deviance(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """Return −2σ² times the log likelihood ratio against the saturated model, for each row."""
        best = self.kernel(self.saturated(values, rows), values, rows)
        return 2 * self.sigma(values) ** 2 * (best - self.kernel(eta, values, rows))

    def saturated(self, values: Values, rows: Rows) -> Array:
        """Get the η that fits each row best, with a distant value in place of an infinite one."""
        return self.start(rows) + 100 * self.unbounded(rows) * self.scale(values, rows)

    def start(self, rows: Rows) -> Array:
        """Return a finite η that nearly fits each row."""
        return rows.y

    def typical(self, rows: Rows) -> float:
        """Return a finite η, with its offset, that nearly fits all the rows together."""
        return float(np.average(rows.y, 0, rows.counts))

    def unbounded(self, rows: Rows) -> Array:
        """Return −1 or 1 if a row's likelihood keeps rising as η goes that way, or else 0."""
        return np.zeros(len(rows.y))

    @abstractmethod
    def plain(self, values: Values) -> "ObservationModel":
        """Return the model of homoscedastic Gaussian noise that has the σ of `values`."""

    @abstractmethod
    def centred(self, rows: Design, origin: float) -> Design:
        """Return rows that have the same likelihood when η is measured from `origin`."""

    @abstractmethod
    def guess(self, sigma: float, rows: Rows) -> Values:
        """Return a rough value of every hyperparameter, given the σ of a plain Gaussian fit."""

    def estimated(self, eta: Array, shares: Array, values: Values, rows: Rows) -> dict[str, Start]:
        """Estimate the hyperparameters, if each row's η is a mixture of the columns of `eta`.

        The `shares` are the weights of that mixture.
        """
        return {name: Start(value) for name, value in values.items()}

    def widened(self, values: Values, eta: Array, projected: Array, rows: Rows) -> Values:
        """Get draws of any hyperparameter that absorbs what a `projected` η leaves unexplained."""
        return {}

    @property
    def rough_gaps(self) -> Values:
        """A guess at any gaps between thresholds, by their site.

        They are part of the intercept, so the MAP includes them and does not hold them fixed.
        """
        return {}

    def reported(self, values: Values) -> Values:
        """Return parameters, or their draws, with any thresholds in the intercept's place."""
        return values

    def separable(self, X: Array, rows: Rows) -> tuple[Array, Array]:
        """Return the matrix in which to look for separation, and `unbounded` for its rows.

        X holds the flat columns, and those are the matrix's last ones.
        """
        return X, self.unbounded(rows)

    def indispensable(self, rows: Rows, at: Array, counts: Array) -> Array:
        """Return which of these copies of some rows alone determine a flat hyperparameter."""
        return np.zeros(len(at), bool)

    def main_part(self, problem: Any) -> Any:
        """Return the `Problem` that has all that this one says of η, and no second regression."""
        return problem

    def second_part(self, problem: Any) -> "SecondPart | None":
        """Return any regression whose likelihood multiplies that of `main_part`."""
        return None

    @property
    def modes(self) -> Values:
        """The modes of the coefficients of any `second_part`, which do not depend on η."""
        return {}

    def terms_centre(self, rows: Rows) -> Array:
        """Return the origin from which the columns of `rows.Z` are measured."""
        return np.average(rows.Z, 0, rows.counts)

    def check_schema(self, schema: Schema) -> None:
        """Refuse a response that this model cannot read."""

    def check(self, problem: Any) -> None:
        """Refuse a `Problem` whose posterior is improper for a reason particular to this model."""

    def notes(self, rows: Rows | None) -> list[str]:
        """Return sentences for the printed result that say how the response is read."""
        return self.kind.notes()

    def displays(self, schema: Schema) -> dict[str, HyperparameterDisplay]:
        """Say how to show the hyperparameters that are vectors, or have an unusual prior."""
        return {}

    @abstractmethod
    def statement(self, mean: str, schema: Schema) -> str:
        """Return the distribution of y as a formula, in which `mean` stands for η."""

    def has_moment(self, order: float, values: Values) -> bool:
        """Say if y − η has this moment. Infinity means an exponential one, and NaN a pole."""
        return not np.isnan(order)

    def discounts(self, eta: Array, values: Values, rows: Rows) -> Array | None:
        """Return each row's weight beside that of a row with no residual, if outliers get less."""
        return None

    @property
    def known(self) -> bool:
        return not any(map(is_learned, self.hyperparameters.values()))

    @property
    def compresses(self) -> bool:
        """Whether the likelihood depends on the rows only through Σω·r²."""
        return self.gaussian and len(self.hyperparameters) == 1

    @property
    def has_statistics(self) -> bool:
        """Whether a sampler can work on sufficient statistics in place of the rows."""
        return self.compresses or bool(self.correlation_site)

    @property
    def needs_newton(self) -> bool:
        """Whether its mode takes Newton's method, and not (reweighted) least squares on y."""
        return not (self.gaussian or self.robust)

    def for_sampling(self) -> Self:
        """Return a model with the same density up to a constant, if one is quicker to evaluate."""
        return self

    def sigma(self, values: Values) -> Numeric:
        return values[self.sigma_site]

    def condition(self, values: Values) -> Self:
        """Return the model with these values, or priors, for the hyperparameters that they name."""
        return type(self)(
            {name: values.get(name, old) for name, old in self.hyperparameters.items()}
        )


def function_arguments(rows: Rows) -> Values:
    """Return the rows as keyword arguments of a model's NumPyro function."""
    axes = {"row_axes": Axes.of(rows.row_cov.axes)} if rows.row_cov else {}
    return {"X": rows.X, "y": rows.y} | rows.arguments() | axes
