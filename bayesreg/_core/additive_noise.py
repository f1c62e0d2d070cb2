"""Observation models with an identity link: y = η + scale·t, for a standard distribution of t."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from .._data.design import Design
from .._data.rows import Rows
from .._util.types import Array, Numeric, Values
from .hyperparameters import Start
from .kinds import Kind
from .observation import ObservationModel


class AdditiveNoise(ObservationModel):
    """A subclass gives the distribution of t, and a scale that may differ between rows.

    The `standard_*` methods describe t. `scatter_site` names the hyperparameter, if there is one,
    that is added to each row's known variance.
    """

    kind = Kind()
    scatter_site: ClassVar[str]

    @abstractmethod
    def standard_log_density(self, t: Array, values: Values) -> Array: ...

    @abstractmethod
    def standard_cdf(self, t: Array, values: Values) -> Array: ...

    @abstractmethod
    def standard_quantile(self, probability: Array, values: Values) -> Array: ...

    @abstractmethod
    def standard_sample(
        self, random: np.random.Generator, shape: tuple[int, ...], values: Values
    ) -> Array: ...

    @abstractmethod
    def standard_variance(self, values: Values) -> Numeric: ...

    @abstractmethod
    def weight(self, t: Array, values: Values) -> Array:
        """Get −(log p)′(t)/t, which is a row's weight in iteratively reweighted least squares."""

    @abstractmethod
    def compressed(self, leftover: float, dof: float) -> ObservationModel:
        """Return the model for the rows of a `PartialledOut`, which has no flat parameters left."""

    @abstractmethod
    def heaviest(self, rows: Rows) -> tuple[Values, bool]:
        """Return a guess with the heaviest tails that the prior allows, and whether σ is fixed."""

    @abstractmethod
    def refined(
        self, values: Values, residual: Array, rows: Rows, held: Values
    ) -> dict[str, Start]:
        """Move the hyperparameters that are not `held` towards those that fit these residuals."""

    @property
    def terms_site(self) -> str:
        """The hyperparameter γ in the factor exp(z_i·γ) of each row's scale, if there is one."""
        return ""

    @property
    def least_df(self) -> float:
        """The lower bound of ν under Student-t noise. For other noise it is the default bound."""
        return 2.0

    @staticmethod
    def link(mean: Numeric) -> Numeric:
        return mean

    @staticmethod
    def inverse_link(eta: Numeric) -> Numeric:
        return eta

    def variance(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        scale = self.scale(values, rows)
        with np.errstate(invalid="ignore"):  # No noise times an infinite variance is no noise.
            return np.where(scale == 0, 0.0, scale**2 * self.standard_variance(values))

    def latent_variance(self, eta: Array, values: Values, rows: Rows) -> Numeric:
        variance = np.broadcast_to(self.variance(eta, values, rows), eta.shape)
        return np.average(variance, axis=0, weights=rows.counts.ravel())

    def log_density(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        scale = self.scale(values, rows)
        return self.standard_log_density((rows.y - eta) / scale, values) - np.log(scale)

    def cdf_range(self, eta: Numeric, values: Values, rows: Rows) -> tuple[Array, Array]:
        below = self.standard_cdf((rows.y - eta) / self.scale(values, rows), values)
        return below, below

    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        return eta + self.scale(values, rows) * self.standard_sample(random, eta.shape, values)

    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        curvature = self.working_weights(values, rows, rows.y - eta) / self.sigma(values) ** 2
        return curvature * (rows.y - eta), curvature

    def residuals(self, eta: Array, values: Values, rows: Rows) -> Array:
        """Return the residuals in units of each row's noise scale."""
        return (self.completed(eta, values, rows) - eta) / self.scale(values, rows)

    def information(self, eta: Array, values: Values, rows: Rows) -> Array:
        return np.ones_like(eta)

    def working(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        if self.needs_newton:
            return super().working(eta, values, rows)
        return self.working_weights(values, rows, rows.net_response - eta), rows.net_response

    def working_weights(self, values: Values, rows: Rows, residual: Array | None) -> Numeric:
        """Get the weights ω_i that give `plain` noise this model's gradient at these residuals."""
        scale = self.scale(values, rows)
        weight = 1.0 if residual is None else self.weight(residual / scale, values)
        return weight * (self.sigma(values) / scale) ** 2

    def centred(self, rows: Design, origin: float) -> Design:
        return replace(rows, y=rows.net_response - origin, offset=0.0)
