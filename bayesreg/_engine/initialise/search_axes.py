"""The unconstrained axes of the search in `variance_components`, one for each hyperparameter."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..._core import correlations
from ..._core.hyperparameters import bounds, is_learned
from ..._util.types import Array, Numeric, Values
from .hyperpriors import log_correlation_prior, log_scale_prior

_REACH = 30.0  # The search stays within this distance in the log of a scale.


class Axis(ABC):
    """The coordinates of one hyperparameter, which are zero at a first guess.

    Attributes:
        limits: The lowest and the highest value of each coordinate.
        width: A rough posterior sd, in which the search takes its steps.
        stretch: The length of a unit of this axis in the sampler's own coordinate.
        root: For a vector, any matrix that turns the position into its value.
    """

    limits: list[tuple[float, float]]
    width: float
    stretch = 1.0
    root: Array | None = None

    @abstractmethod
    def at(self, position: Array, earlier: Values) -> tuple[Numeric, float]:
        """Return the value, and the log prior density of the position."""


class Scale(Axis):
    """The log of a scale's ratio to its `typical` value."""

    def __init__(self, prior: Any, typical: float, width: float) -> None:
        with np.errstate(divide="ignore"):
            ends = np.log(bounds(prior))
        self._prior, self.width = prior, width
        self._typical = np.clip(typical, *np.exp(ends + np.array([1e-3, -1e-3])))
        self.limits = [tuple(np.clip(ends - np.log(self._typical), -_REACH, _REACH))]

    def at(self, position: Array, earlier: Values) -> tuple[Numeric, float]:
        value = self._typical * np.exp(position[0])
        return value, log_scale_prior(self._prior, value) + position[0]


class InnovationScale(Scale):
    """The marginal sd of AR(1) errors, moved by way of the sd of their innovations."""

    def __init__(self, prior: Any, typical: float, width: float, site: str, gap: float) -> None:
        super().__init__(prior, typical, width)
        self._site, self._gap = site, gap

    def at(self, position: Array, earlier: Values) -> tuple[Numeric, float]:
        fresh = 1 - earlier[self._site] ** (2 * self._gap)
        return super().at(position - np.log(fresh) / 2, earlier)


class Autocorrelation(Axis):
    """Fisher's z for ρ, from the ρ at which rows `gap` steps apart have a correlation of 0.3."""

    stretch = 2.0  # The sampler's logit is twice the arctanh.

    def __init__(self, prior: Any, width: float, gap: float) -> None:
        support = bounds(prior) if is_learned(prior) else (prior, prior)
        ends = np.arctanh(np.clip(support, -1 + 1e-7, 1 - 1e-7))
        self._prior, self.width = prior, width
        self._first = np.clip(np.arctanh(0.3 ** (1 / gap)), *ends)
        self.limits = [tuple(ends - self._first)]

    def at(self, position: Array, earlier: Values) -> tuple[Numeric, float]:
        rho = np.tanh(self._first + position[0])
        return rho, np.log1p(-(rho**2)) + log_correlation_prior(self._prior, rho)


class NoiseTerms(Axis):
    """The coefficients γ of the centred noise terms Z, in units that move log σ_i by an sd of 1."""

    def __init__(self, prior: Any, Z: Array, width: float) -> None:
        self._sd, self.width, self.limits = prior.scale, width, [(-5.0, 5.0)] * Z.shape[1]
        information = (Z.T @ Z + np.diag(self._sd**-2.0) / 2) / len(Z)
        self.root = np.linalg.cholesky(np.linalg.inv(information))

    def at(self, position: Array, earlier: Values) -> tuple[Numeric, float]:
        value = self.root @ position
        return value, -np.sum((value / self._sd) ** 2) / 2


class PartialCorrelations(Axis):
    """Fisher's z for each partial correlation of some random effects."""

    def __init__(self, prior: correlations.Correlations, width: float) -> None:
        self.limits, self.width = [(-5.0, 5.0)] * prior.event_shape[0], width

    def at(self, position: Array, earlier: Values) -> tuple[Numeric, float]:
        return correlations.from_free(position, np)
