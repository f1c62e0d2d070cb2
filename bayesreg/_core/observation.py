"""The observation model: the distribution of y, given the linear predictor η.

Gaussian noise is the case with an identity link. Each method takes η with its offset, the model's
parameters as `values`, and the `rows`. All three broadcast, so one call can serve many draws.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import numpyro
import numpyro.distributions as dist

from .._data.design import Design
from .._data.rows import Rows
from .._data.schema import Schema
from .._util.types import Array, Numeric, Values
from .correlated_normal import Axes
from .hyperparameters import HyperparameterDisplay, Start, hyperparameter, is_learned
from .tracing import Pytree

_REACH = 100.0  # of a working response from η, in units of the noise; more would cost digits


class ObservationModel(Pytree, ABC):
    """A model's NumPyro function calls `parameters` and `observe`. The rest is in NumPy.

    Attributes:
        hyperparameters: By the name of its site, a number if fixed and a distribution if learned.
        name: Its name in saved fits.
        columns: The entries of `ROW_COLUMNS` that it reads, besides those that all models do.
        sigma_site: The hyperparameter that scales the noise of all rows.
        gaussian: Whether y is Gaussian given η, so that the coefficients can be integrated out.
        robust: Whether it discounts outliers, so that the posterior may have several modes. A
            model that is neither Gaussian nor robust must be log-concave in η.
        largest_steps: How far one step of IRLS may lower and raise η, in units of the noise.
        unbounded_rows: What is true of the response in the rows that `unbounded` marks.
    """

    hyperparameters: Values

    name: ClassVar[str]
    columns: ClassVar[tuple[str, ...]] = ()
    sigma_site: ClassVar[str]
    gaussian: ClassVar[bool] = False
    robust: ClassVar[bool] = False
    largest_steps: ClassVar[tuple[float, float]] = (-4.0, 4.0)
    unbounded_rows: ClassVar[str] = ""

    def parameters(self) -> Values:
        """Sample the hyperparameters that are learned, and return all of them."""
        return {name: hyperparameter(name, value) for name, value in self.hyperparameters.items()}

    def observe(self, mean: Numeric, noise: Values, y: Numeric, **arguments: Numeric) -> None:
        """Declare the site `y`. `mean` lacks the offset, and `noise` is from `parameters`."""
        rows = Rows.from_arguments(y, **arguments)
        with numpyro.plate("rows", len(mean)), numpyro.handlers.scale(scale=rows.counts):
            numpyro.sample("y", self.distribution(mean + rows.offset, noise, rows), obs=y)

    @abstractmethod
    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution: ...

    @staticmethod
    @abstractmethod
    def link(mean: Numeric) -> Numeric: ...

    @staticmethod
    @abstractmethod
    def inverse_link(eta: Numeric) -> Numeric:
        """The mean of a single trial."""

    def mean(self, eta: Numeric, rows: Rows) -> Numeric:
        return rows.trials * self.inverse_link(eta)

    @abstractmethod
    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric: ...

    @abstractmethod
    def latent_variance(self, eta: Array, values: Values, rows: Rows) -> Numeric:
        """The variance of the noise on the scale of η, averaged over the rows."""

    @abstractmethod
    def scale(self, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        """The unit in which each row's η is measured: its noise scale, or 1 under a link."""

    @abstractmethod
    def log_density(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """The log likelihood of one copy of each row."""

    def kernel(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        """`log_density` up to terms in y alone, which may be quicker."""
        return self.log_density(eta, values, rows)

    @abstractmethod
    def cdf_range(self, eta: Numeric, values: Values, rows: Rows) -> tuple[Array, Array]:
        """The probabilities of a response below what was observed, and of one at or below it."""

    @abstractmethod
    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        """A new response for each η."""

    @abstractmethod
    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        """The derivative of `log_density` in η, and the curvature that IRLS gives each row."""

    @abstractmethod
    def has_density(self, rows: Rows) -> Array:
        """Which rows have a density for their likelihood, and not a probability."""

    def pit(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """The randomised probability integral transform, which is uniform if the model is right."""
        below, up_to = self.cdf_range(eta, values, rows)
        return below + rows.uniforms * (up_to - below)

    def completed(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """The response, with a draw in place of any value that was not observed exactly."""
        return rows.y

    def residuals(self, eta: Array, values: Values, rows: Rows) -> Array:
        """Pearson's residuals."""
        return (rows.y - self.mean(eta, rows)) / np.sqrt(self.variance(eta, values, rows) + 1e-300)

    def information(self, eta: Array, values: Values, rows: Rows) -> Array:
        """Fisher's information on each row's η, in the unit that `scale` gives."""
        expected = replace(rows, y=self.mean(eta, rows))
        return self.slopes(eta, values, expected)[1] * self.scale(values, rows) ** 2

    def working(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        """The weights and response of a step of IRLS. Here η and that response lack the offset."""
        return self.newton_step(eta, values, rows, *self.slopes(eta + rows.offset, values, rows))

    def newton_step(
        self, eta: Array, values: Values, rows: Rows, slope: Array, curvature: Array
    ) -> tuple[Array, Array]:
        """`working` for these derivatives. A floor on the weights leaves the mode in place."""
        scale = self.scale(values, rows)
        weights = np.maximum(
            np.maximum(curvature, np.abs(slope) / scale / _REACH), 1e-30 / scale**2
        )
        return weights * self.sigma(values) ** 2, eta + slope / weights

    def deviance(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """−2σ² times the log likelihood ratio against the best η for each row."""
        best = self.kernel(self.saturated(values, rows), values, rows)
        return 2 * self.sigma(values) ** 2 * (best - self.kernel(eta, values, rows))

    def saturated(self, values: Values, rows: Rows) -> Array:
        """The η that fits each row best, with a far value in place of an infinite one."""
        return self.start(rows) + 100 * self.unbounded(rows) * self.scale(values, rows)

    def start(self, rows: Rows) -> Array:
        """A finite η that nearly fits each row."""
        return rows.y

    def unbounded(self, rows: Rows) -> Array:
        """−1 or 1 for a row that is fitted ever better as η goes that way, and otherwise 0."""
        return np.zeros(len(rows.y))

    @abstractmethod
    def centred(self, rows: Design, origin: float) -> Design:
        """Rows that have the same likelihood when η is measured from `origin`."""

    @abstractmethod
    def guess(self, sigma: float, rows: Rows) -> Values:
        """A rough value of every hyperparameter, where plain Gaussian noise would have this σ."""

    def estimated(self, eta: Array, shares: Array, values: Values, rows: Rows) -> dict[str, Start]:
        """The best hyperparameters if each row's η is a column of `eta`, with these `shares`."""
        return {name: Start(value) for name, value in values.items()}

    def check_schema(self, schema: Schema) -> None:
        """Refuse a response that this model cannot read."""

    def check(self, problem: Any) -> None:
        """Refuse a `Problem` whose posterior this model leaves improper in a way of its own."""

    def notes(self, rows: Rows | None) -> list[str]:
        """Sentences for the printed result on how the response is read."""
        return []

    @abstractmethod
    def displays(self, schema: Schema) -> dict[str, HyperparameterDisplay]:
        """How to show the hyperparameters that are not plain numbers with a plain prior."""

    @abstractmethod
    def statement(self, mean: str, schema: Schema) -> str:
        """The distribution of y as a formula, in which `mean` stands for η."""

    @property
    def known(self) -> bool:
        return not any(map(is_learned, self.hyperparameters.values()))

    @property
    def compresses(self) -> bool:
        """Whether the likelihood depends on the rows only through Σω·r²."""
        return self.gaussian and len(self.hyperparameters) == 1

    @property
    def needs_newton(self) -> bool:
        """Whether its mode takes Newton's method, and not (reweighted) least squares on y."""
        return not (self.gaussian or self.robust)

    def for_sampling(self) -> Self:
        """The same density up to a constant, if that is quicker."""
        return self

    def sigma(self, values: Values) -> Numeric:
        return values[self.sigma_site]

    def condition(self, values: Values) -> Self:
        """With these values, or priors, in place of its own."""
        return type(self)(
            {name: values.get(name, old) for name, old in self.hyperparameters.items()}
        )


def function_arguments(rows: Rows) -> Values:
    """The data of a model's NumPyro function."""
    axes = {"row_axes": Axes.of(rows.row_cov.axes)} if rows.row_cov else {}
    return {"X": rows.X, "y": rows.y} | rows.arguments() | axes
