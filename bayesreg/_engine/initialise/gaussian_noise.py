"""The initial fit under Gaussian errors, which all other likelihoods repeat under their weights."""

import numpy as np

from ..._core.prior import NonSmoothPrior, RoughEstimate
from ..._core.problem import Problem
from ..._data.statistics.partialled_out import PartialledOut
from ..._util.types import Array, Values
from ..gaussian.bordered import BorderedApproximation
from ..gaussian.marginal import Marginal
from ..gaussian.spectral import SpectralApproximation
from ..targets.structure import PriorStructure
from .expectation_propagation import propagate
from .result import InitialFit
from .scale_peaks import Peak, peaks
from .variance_components import most_probable


def gaussian_fits(
    problem: Problem, structure: PriorStructure, known: Values, near: float | None = None
) -> list[InitialFit]:
    """Fit plain Gaussian noise at each peak or only at the one whose scale is closest to `near`."""
    columns = problem.statistics.factor[:, 1:-1]
    norms = np.sqrt(np.einsum("ij,ij->j", columns, columns))[problem.columns.shrunk]
    if not problem.has_variance_components:
        return _ungrouped(problem, structure, known, near, norms)
    starts = most_probable(problem, structure.unit, known)
    sigma_site = problem.likelihood.sigma_site
    values = {name: start.value for name, start in starts.items()}
    smoothed, (sigma, scale) = problem.with_smooths_at(values), problem.joint.scales(values)
    marginal = Marginal(smoothed, values) if problem.levels else None
    absorbed = marginal.problem if marginal else smoothed
    (fit,) = _ungrouped(absorbed, structure, known | {sigma_site: sigma}, scale, norms)
    del starts[problem.prior.scale_site]
    return [fit._replace(components=starts, marginal=marginal)]


def _ungrouped(
    problem: Problem, structure: PriorStructure, known: Values, near: float | None, norms: Array
) -> list[InitialFit]:
    sigma_site = problem.likelihood.sigma_site
    unit = structure.unit
    custom = len(problem.columns.custom)

    def anchored(sigma: float) -> tuple[PartialledOut, SpectralApproximation]:
        reduced = problem.shrunk_only(sigma)
        return reduced, SpectralApproximation.of(
            reduced.X, reduced.y, reduced.leftover, unit, 0 * unit, norms
        )

    same = None if custom and sigma_site not in known else anchored(known.get(sigma_site, 1.0))
    if same:
        tops = peaks(problem.joint, same[1], same[0].dof, known)
    else:
        bordered = BorderedApproximation.of(problem.reduced, problem.columns, unit, 0 * unit, norms)
        tops = peaks(problem.joint, bordered, problem.reduced.dof, known)
    if near is not None:
        tops = [min(tops, key=lambda top: abs(np.log(top.scale / near)))]
    fits = []
    for top in tops:
        reduced, spectral = same or anchored(top.sigma)
        fit = InitialFit(problem, reduced, _estimate(spectral, top), spectral)
        if isinstance(problem.prior, NonSmoothPrior) and not structure.gaussian:
            fit = propagate(fit, known if same else known | {sigma_site: top.sigma})
        fits.append(fit)
    return fits


def _estimate(spectral: SpectralApproximation, peak: Peak) -> RoughEstimate:
    ratio = peak.scale / peak.sigma
    return RoughEstimate(*peak, spectral.mean(ratio), spectral.degrees_of_freedom(ratio))
