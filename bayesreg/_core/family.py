"""The law of a yes/no response or a count, whose mean is a function of the line."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from .._util.types import Array, Numeric, Values
from .hyperparameters import Start
from .observation import ObservationModel, Rows
from .tracing import static

_REACH = 100.0  # of a working response from the line, beyond which it would cost digits


class Family(ObservationModel):
    """Its σ is 1, so that −2σ²·log p is the deviance, and every penalty keeps its form.

    Here η is the line with its offset, and `m` is the number of trials: 1 where there are none.
    """

    bare: bool = static(default=False)  # whether to leave out the terms in y alone

    robust = False
    regression: ClassVar[str]  # as in "… regression"
    bounded: ClassVar[bool]  # whether y counts successes, so that its mean is a probability
    divisible: ClassVar[bool] = True  # whether a row is a sum of independent parts of this family
    remedy: ClassVar[str]  # for rows that vary more than it allows

    @abstractmethod
    def distribution(self, eta: Numeric, m: Numeric, values: Values) -> dist.Distribution: ...

    @staticmethod
    @abstractmethod
    def link(mean: Numeric) -> Numeric: ...

    @staticmethod
    @abstractmethod
    def mean(eta: Numeric) -> Numeric:
        """Of one trial."""

    @abstractmethod
    def variance(self, eta: Numeric, m: Numeric, values: Values) -> Numeric: ...

    @abstractmethod
    def kernel(self, y: Numeric, eta: Numeric, m: Numeric, values: Values, xp: Any = np) -> Numeric:
        """log p(y), less `constant`."""

    @abstractmethod
    def constant(self, y: Numeric, m: Numeric) -> Numeric: ...

    @abstractmethod
    def slopes(self, y: Array, eta: Array, m: Numeric, values: Values) -> tuple[Array, Array]:
        """The first derivative of `kernel` in η, and minus the second."""

    @abstractmethod
    def cdf(self, y: Numeric, eta: Numeric, m: Numeric, values: Values) -> Array: ...

    @abstractmethod
    def sample(self, random: np.random.Generator, eta: Array, m: Numeric, values: Values) -> Array:
        """One y for each η."""

    @abstractmethod
    def latent_variance(self, eta: Array, values: Values) -> Numeric:
        """Of one trial's noise, on the scale of η (Nakagawa, Johnson & Schielzeth 2017)."""

    def observe(self, mean: Numeric, noise: Values, y: Numeric, **rows: Numeric) -> None:
        known = Rows(**rows)
        eta, copies = with_offset(mean, known), 1 if known.counts is None else known.counts
        if self.bare:
            total = jnp.sum(copies * self.kernel(y, eta, trials(known), noise, jnp))
            numpyro.sample("y", dist.Unit(total), obs=jnp.empty(0))
            return
        with numpyro.plate("rows", len(eta)), numpyro.handlers.scale(scale=copies):
            numpyro.sample("y", self.distribution(eta, trials(known), noise), obs=y)

    @property
    def compresses(self) -> bool:
        return False

    def for_sampling(self) -> ObservationModel:
        return replace(self, bare=True)

    def scale(self, values: Values, rows: Rows, xp: Any = np, absolute: bool = False) -> Numeric:
        return 1.0

    def centred(self, y: Array, rows: Rows, origin: float) -> tuple[Array, Rows]:
        return y, rows._replace(offset=with_offset(np.full(len(y), origin), rows))

    def working(self, values: Values, rows: Rows, y: Array, line: Array) -> tuple[Array, Array]:
        return newton_rows(line, *self.slopes(y, with_offset(line, rows), trials(rows), values))

    def start(self, y: Array, m: Numeric) -> Array:
        """A finite η that nearly fits each row."""
        return self.link((y + 0.5) / (m + self.bounded))

    def ends(self, y: Array, m: Numeric) -> Array:
        """−1 or 1 for a row that is fitted ever better as η goes that way, and otherwise 0."""
        return 1.0 * ((y == m) & self.bounded) - (y == 0)

    def deviance(self, y: Numeric, eta: Numeric, m: Numeric, values: Values) -> Array:
        with np.errstate(divide="ignore"):
            best = np.clip(self.link(y / m), -100, 100)
        return 2 * (self.kernel(y, best, m, values) - self.kernel(y, eta, m, values))

    def widened(self, values: Values, eta: Array, projected: Array, copies: Array) -> Values:
        """Any hyperparameter that can take up what `projected` leaves of η, by row and draw."""
        return {}

    def guess(self) -> Values:
        """Every hyperparameter, before anything is fitted."""
        return dict(self.hyperparameters)

    def refined(self, y: Array, eta: Array, copies: Array) -> dict[str, Start]:
        """Every hyperparameter, at its best for these rows, which count `copies` times."""
        return {name: Start(value) for name, value in self.hyperparameters.items()}


def trials(rows: Rows) -> Numeric:
    return 1.0 if rows.trials is None else rows.trials


def with_offset(line: Numeric, rows: Rows) -> Numeric:
    return line if rows.offset is None else line + rows.offset


def newton_rows(line: Array, slope: Array, curvature: Array) -> tuple[Array, Array]:
    """The weights and the response of a Newton step. Raising a weight leaves the mode in place."""
    weights = np.maximum(np.maximum(curvature, np.abs(slope) / _REACH), 1e-30)
    return weights, line + slope / weights
