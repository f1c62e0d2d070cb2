"""The record of a quick, approximate fit of one mode."""

from typing import NamedTuple

import numpy as np

from ..._core.hyperparameters import Start
from ..._core.prior import RoughEstimate
from ..._core.problem import Problem
from ..._data.statistics.partialled_out import PartialledOut
from ..._util.types import Array, Values
from ..gaussian.marginal import Marginal, net_of
from ..gaussian.pseudo_observations import PseudoObservations
from ..gaussian.spectral import SpectralApproximation
from ..targets.densities import KinkCorrection, Softplus


class InitialFit(NamedTuple):
    """An approximate fit of one mode.

    Attributes:
        problem: The problem under any working weights, with the random effects absorbed.
        shrunk_only: Its statistics, with all but the shrunk columns partialled out.
        estimate: The values of σ, the prior's scale and the shrunk coefficients.
        spectral: The posterior under the Gaussian that approximates the prior.
        kink: For a non-smooth prior, how strongly to smooth its kink.
        noise: The initial values of the observation model's hyperparameters.
        components: The initial values of σ and of the variance components.
        marginal: The random effects integrated out at those values.
        stretch: For a binary response, the `share` of a `ScaleExpanded`.
        working: The working weights and response, if the likelihood has nothing to learn.
        softplus: The map that keeps any constrained coefficients above zero.
        pseudo_observations: What imitates those bounds. `shrunk_only` includes them.
    """

    problem: Problem
    shrunk_only: PartialledOut
    estimate: RoughEstimate
    spectral: SpectralApproximation
    kink: KinkCorrection | None = None
    noise: dict[str, Start] | None = None
    components: dict[str, Start] | None = None
    marginal: Marginal | None = None
    stretch: float | None = None
    working: tuple[Array, Array] | None = None
    softplus: Softplus | None = None
    pseudo_observations: PseudoObservations | None = None

    @property
    def coef(self) -> Array:
        return self.shrunk_only.complete(self.estimate.coef)[1]

    @property
    def residual(self) -> Array:
        design = self.problem.training
        intercept, coef = self.shrunk_only.complete(self.estimate.coef)
        effects = self.marginal.effects(intercept, coef) if self.marginal else {}
        return net_of(
            self.problem, self.shrunk_only.residual(design.X, design.net_response, coef), effects
        )

    def draws(self, count: int, random: np.random.Generator) -> Values:
        """Draw from the Gaussian approximation, with every hyperparameter at its estimate."""
        (sigma, scale, *_), reduced = self.estimate, self.shrunk_only
        z = random.standard_normal((count, len(reduced.kept)))
        noise = sigma * random.standard_normal((count, len(reduced.flat) + 1))
        shrunk = self.spectral.draws(np.array(scale), np.array(sigma), z)
        intercept, coef = reduced.complete(shrunk, noise)
        draws = {"intercept": intercept, "coef": coef}
        if self.marginal:
            each = [
                self.marginal.effects(*pair, random) for pair in zip(intercept, coef, strict=True)
            ]
            draws |= {site: np.array([effects[site] for effects in each]) for site in each[0]}
        return draws

    @property
    def used(self) -> float:
        """The degrees of freedom that the shrunk coefficients and the random effects take."""
        return self.estimate.used + (self.marginal.used if self.marginal else 0.0)

    @property
    def values(self) -> Values:
        """The values of the observation model's hyperparameters."""
        return {name: start.value for name, start in (self.noise or {}).items()}
