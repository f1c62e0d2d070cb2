"""Observation models whose mean is linked to η, as in a generalised linear model."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np

from .._data.design import Design
from .._data.rows import Rows
from .._util.types import Array, Numeric, Values
from .kinds import Linked
from .observation import ObservationModel, factor
from .tracing import static


class Family(ObservationModel):
    """A generalised linear model.

    Its σ is 1, so every penalty keeps the form it has for Gaussian y.

    Attributes:
        bare: Whether `observe` leaves out the terms that depend on y alone, which is quicker.
    """

    bare: bool = static(default=False)

    kind: ClassVar[Linked]

    @abstractmethod
    def kernel(self, eta: Numeric, values: Values, rows: Rows, xp: Any = np) -> Numeric: ...

    @abstractmethod
    def constant(self, rows: Rows) -> Numeric:
        """Return the terms of the log density that `kernel` leaves out."""

    @abstractmethod
    def cdf(self, eta: Numeric, values: Values, rows: Rows) -> Array: ...

    def observe(self, mean: Numeric, noise: Values, y: Numeric, **arguments: Numeric) -> None:
        if not self.bare:
            return super().observe(mean, noise, y, **arguments)
        rows = Rows.from_arguments(y, **arguments)
        factor("y", rows.counts * self.kernel(mean + rows.offset, noise, rows, jnp))

    def for_rows(self, rows: Design, intercept: bool) -> Self:
        """Return the family with whatever hyperparameters depend on the training rows."""
        return self

    def total_information(self, rows: Rows) -> float:
        """Return the Fisher information in all the rows, if nothing explains y."""
        eta, values = np.array([self.typical(rows)]), self.guess(1.0, rows)
        return float(rows.observations.sum() * self.information(eta, values, Rows(None)).item())

    def for_sampling(self) -> Self:
        return replace(self, bare=True)

    def scale(self, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        return 1.0

    def log_density(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        return self.kernel(eta, values, rows) + self.constant(rows)

    def cdf_range(self, eta: Numeric, values: Values, rows: Rows) -> tuple[Array, Array]:
        up_to = self.cdf(eta, values, rows)
        mass = np.exp(self.log_density(eta, values, rows)) if self.kind.discrete else 0.0
        return up_to - mass, up_to

    def centred(self, rows: Design, origin: float) -> Design:
        return replace(rows, offset=rows.offset + origin)

    def start(self, rows: Rows) -> Array:
        return self.link(rows.y / rows.trials)

    def typical(self, rows: Rows) -> float:
        return self.start(pooled(rows)).item()

    def unbounded(self, rows: Rows) -> Array:
        least, most = self.kind.limits
        return 1.0 * (rows.y == most * rows.trials) - (rows.y == least)

    def saturated(self, values: Values, rows: Rows) -> Array:
        with np.errstate(divide="ignore"):
            return np.nan_to_num(self.link(rows.y / rows.trials), posinf=100, neginf=-100)

    def guess(self, sigma: float, rows: Rows) -> Values:
        return dict(self.hyperparameters)


def pooled(rows: Rows) -> Rows:
    """Return one row with the total response and the total number of trials of all the rows."""
    totals = np.array([[rows.counts @ rows.y], [rows.observations.sum()]])
    return Rows(np.empty((1, 0)), totals[0], columns={"trials": totals[1]})
