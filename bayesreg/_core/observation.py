"""What the engine needs of the law of y, given the line b + x·θ."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._data.schema import Schema
from .._util.types import Array, Numeric, Values
from .hyperparameters import HyperparameterDisplay, Start, hyperparameter, is_learned
from .tracing import Pytree


class Rows(NamedTuple):
    """What is known of some rows besides X and y. None stands for the plain case."""

    row_scale: Numeric = None  # 1/√ω_i
    counts: Numeric = None
    Z: Numeric = None  # the noise terms' columns, centred as in training
    offset: Numeric = None
    level: Numeric = None  # for each grouping, the row's position among its levels
    varying: Numeric = None  # the columns whose effects vary by level
    trials: Numeric = None  # of which y counts the successes
    row_axes: Any = None  # of a known covariance; `row_scale` is then the sd along each

    def take(self, which: slice | Array) -> "Rows":
        return Rows(*(part if part is None else part[which] for part in self))


class ObservationModel(Pytree, ABC):
    """`parameters` and `observe` are for a model's function. The rest is the same law in NumPy."""

    hyperparameters: (
        Values  # by the name of its site: a number if fixed, and a distribution if learned
    )

    name: ClassVar[str]  # in saved fits
    sigma_site: ClassVar[str]  # the hyperparameter that scales the noise of all rows
    robust: ClassVar[bool]  # whether it discounts far rows, so that there may be several modes

    @property
    def known(self) -> bool:
        return not any(map(is_learned, self.hyperparameters.values()))

    @property
    @abstractmethod
    def compresses(self) -> bool:
        """Whether it depends on the rows only through Σω·r²."""

    @abstractmethod
    def plain(self, values: Values) -> "ObservationModel":
        """Gaussian noise with the σ of `values`, which has this slope for the `working` rows."""

    @abstractmethod
    def observe(self, mean: Numeric, noise: Values, y: Numeric, **rows: Numeric) -> None:
        """The site `y`. `noise` is from `parameters`, and `rows` are the fields of `Rows`."""

    @abstractmethod
    def scale(self, values: Values, rows: Rows, xp: Any = np, absolute: bool = False) -> Numeric:
        """Of each row. If `absolute`, `row_scale` is σ_i itself and not relative to σ."""

    @abstractmethod
    def working(self, values: Values, rows: Rows, y: Array, line: Array) -> tuple[Numeric, Array]:
        """The ω_i and the response under which `plain` has this law's slope at `line`.

        The line and that response both leave out any offset.
        """

    @abstractmethod
    def centred(self, y: Array, rows: Rows, origin: float) -> tuple[Array, Rows]:
        """The data that have this likelihood for a line that is measured from `origin`."""

    @abstractmethod
    def displays(self, schema: Schema) -> dict[str, HyperparameterDisplay]:
        """For those that are not plain numbers with a plain prior."""

    @abstractmethod
    def statement(self, mean: str, schema: Schema) -> str: ...

    def parameters(self) -> Values:
        """Sample those that are learned, and return all."""
        return {name: hyperparameter(name, value) for name, value in self.hyperparameters.items()}

    def for_sampling(self) -> "ObservationModel":
        """The same density up to a constant, if that is quicker."""
        return self

    def sigma(self, values: Values) -> Numeric:
        return values[self.sigma_site]

    def condition(self, values: Values) -> Self:
        return type(self)(
            {name: values.get(name, old) for name, old in self.hyperparameters.items()}
        )


class AdditiveNoise(ObservationModel):
    """y = line + scale·t, for a standard law of t and a scale that may differ between rows."""

    scatter_site: ClassVar[str]  # the one, if it is given, that adds to each row's known variance

    @property
    def least_df(self) -> float:
        """The least ν of Student-t noise: its own if it has one, and otherwise the default's."""
        return 2.0

    @abstractmethod
    def compressed(self, leftover: float, dof: float) -> ObservationModel:
        """For the rows of a `PartialledOut`, with the bias and the flat columns integrated out."""

    @abstractmethod
    def log_density(self, t: Array, values: Values) -> Array: ...

    @abstractmethod
    def cdf(self, t: Array, values: Values) -> Array: ...

    @abstractmethod
    def quantile(self, probability: Array, values: Values) -> Array: ...

    @abstractmethod
    def sample(self, random: np.random.Generator, shape: tuple[int, ...], values: Values) -> Array:
        """Draws of t."""

    @abstractmethod
    def variance(self, values: Values) -> Numeric: ...

    @abstractmethod
    def weight(self, t: Array, values: Values) -> Array:
        """−(log p)′(t)/t: how much a row counts in the equations that the mode solves."""

    @abstractmethod
    def guess(self, sigma: float, rows: Rows) -> Values:
        """Every hyperparameter, roughly, where plain Gaussian noise would have this σ."""

    @abstractmethod
    def heaviest(self, rows: Rows) -> tuple[Values, bool]:
        """`guess` with the heaviest tails that the prior allows; and whether its scale is fixed."""

    @abstractmethod
    def refined(
        self, values: Values, residual: Array, rows: Rows, held: Values
    ) -> dict[str, Start]:
        """Every hyperparameter, from `values` moved towards those that fit these residuals."""

    @abstractmethod
    def remedy(self, terms: list[str], robust: bool = False) -> str:
        """The options for this noise with these noise terms, and with heavy tails if `robust`."""

    def working(self, values: Values, rows: Rows, y: Array, line: Array) -> tuple[Numeric, Array]:
        y = y if rows.offset is None else y - rows.offset
        return self.working_weights(values, rows, y - line), y

    def centred(self, y: Array, rows: Rows, origin: float) -> tuple[Array, Rows]:
        return (y if rows.offset is None else y - rows.offset) - origin, rows._replace(offset=None)

    def working_weights(self, values: Values, rows: Rows, residual: Array | None) -> Numeric:
        """The ω_i under which `plain` has this law's slope at these residuals."""
        scale = self.scale(values, rows)
        weight = 1.0 if residual is None else self.weight(residual / scale, values)
        return weight * (self.sigma(values) / scale) ** 2
