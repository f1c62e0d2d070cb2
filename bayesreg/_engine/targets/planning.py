"""A plan for sampling one mode of a posterior, and the parts that all planners share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.findings import Finding
from ..._core.hyperparameters import Start
from ..._core.joint import JointModel
from ..._core.problem import Problem
from ..._util.types import Array, Values
from ..gaussian.approximation import GaussianApproximation, padded
from ..gaussian.bordered import BorderedApproximation
from ..gaussian.dense import DenseApproximation
from ..gaussian.equations import MixedModelEquations
from ..gaussian.mixed import MixedApproximation
from ..gaussian.scale_expanded import ScaleExpanded
from ..gaussian.serial import equations_for
from ..initialise.result import InitialFit
from ..route import Approximation, Data, Route
from .densities import Reparameterised, Target
from .structure import PriorStructure

Finish = Callable[[Values, int, np.random.Generator], Values]


class Plan(NamedTuple):
    """The density that a sampler moves on, with the way from its draws to the model's.

    Attributes:
        sds: A guess at the posterior sd of each coordinate that moves.
        moving: Which coordinates move. The others are padding, and stay at zero.
        finish: Converts the target's draws to the model's.
        log_padding: The constant that the padding adds to the target's log density.
    """

    route: Route
    target: Target
    sds: Array
    moving: Array
    finish: Finish
    initial_fit: InitialFit
    findings: tuple[Finding, ...] = ()
    log_padding: float = 0.0

    def placed(self, values: Array) -> Array:
        """Put values for the moving coordinates, along the last axis, among zeros for the rest."""
        whole = np.zeros((*values.shape[:-1], len(self.moving)))
        whole[..., self.moving] = values
        return whole


@dataclass(frozen=True)
class Planning:
    """What a planner works from.

    Attributes:
        problem: The problem to sample. That of `fit` is its Gaussian approximation.
        known: The hyperparameters that are fixed, or that an earlier run has estimated.
    """

    problem: Problem
    structure: PriorStructure
    fit: InitialFit
    known: Values
    route: Route

    def plan(self, target: Target, sds: Array, finish: Finish, standard: int = 0) -> Plan:
        """Return the plan whose last `standard` coordinates are nearly standard normal."""
        sds = np.append(sds, np.ones(standard))
        if isinstance(target, Reparameterised):
            target = replace(target, softplus=self.fit.softplus)
        return Plan(self.route, target, sds, np.ones(len(sds), bool), finish, self.fit)

    @property
    def starts(self) -> dict[str, Start]:
        """The initial value of each hyperparameter."""
        fit, estimate = self.fit, self.fit.estimate
        sd = (2 * max(fit.shrunk_only.dof - estimate.used, 1)) ** -0.5
        starts = {self.problem.likelihood.sigma_site: Start(estimate.sigma, sd)}
        starts |= (fit.components or {}) | (fit.noise or {}) | self.problem.prior.start(estimate)
        return {
            n: start._replace(value=self.known.get(n, start.value)) for n, start in starts.items()
        }

    def anonymous(self, joint: JointModel) -> tuple[JointModel, dict[str, Start], dict[str, str]]:
        """Drop the groupings' names, since a kernel would be compiled for each.

        This returns the model and its starts, and the original of each new name.
        """
        groups, renamed = joint.groups.anonymous(with_levels=self.route.data is Data.ROWS)
        starts = {renamed.get(name, name): start for name, start in self.starts.items()}
        return replace(joint, groups=groups), starts, {new: old for old, new in renamed.items()}

    @property
    def unit(self) -> Array | None:
        """The unit of the shrunk coefficients' sds, if their prior is Gaussian."""
        structure = self.structure
        return structure.unit if structure.gaussian and len(structure.unit) else None

    @property
    def prior_mean(self) -> Array:
        return padded(self.problem.columns.custom_mean, len(self.problem.reduced.kept))

    @cached_property
    def equations(self) -> MixedModelEquations:
        """The mixed model equations, in the columns that the sampler uses."""
        gaussian, sigma = self.fit.problem, self.fit.estimate.sigma
        reduced, columns = gaussian.reduced, gaussian.columns
        equations = equations_for(gaussian)
        equations = equations.reduced(reduced, gaussian.statistics.origin, self.prior_mean)
        # Cholesky loses the square of the signal-to-noise ratio.
        custom = np.linalg.norm(reduced.X[:, : len(columns.custom)] * columns.custom_sd)
        return replace(equations, by_qr=bool(equations.norm_of_y + custom > 1e5 * sigma))

    @cached_property
    def marginal_equations(self) -> MixedModelEquations:
        """The quickest equations with the same marginal likelihood. They cannot draw effects."""
        equations = self.equations.padded().quicker() or self.equations.pooled().padded()
        return equations.for_fused_kernel() if self.route.data is Data.ABSORBED else equations

    @property
    def approximation(self) -> GaussianApproximation:
        """The approximation that the route names."""
        fit, spectral = self.fit, self.fit.spectral
        reduced, columns = fit.problem.reduced, fit.problem.columns
        pseudo = fit.pseudo_observations
        found: GaussianApproximation
        match self.route.approximation:
            case Approximation.SPECTRAL:
                found = spectral
            case Approximation.BORDERED:
                rows = pseudo.added_to(reduced) if pseudo else reduced
                found = BorderedApproximation.of(rows, columns, spectral.profile, spectral.offset)
            case Approximation.DENSE:
                found = DenseApproximation.of(reduced, columns, fit.estimate.sigma)
            case Approximation.MIXED:
                offset = np.append(0 * columns.custom_sd, spectral.offset)
                prior = self.prior_mean, columns.custom_sd, spectral.profile, offset
                found = MixedApproximation(self.marginal_equations, *prior, pseudo)
        if self.route.scale_expanded:
            return ScaleExpanded(found, fit.estimate.scale, fit.stretch)
        return found
