"""The initial fit under Gaussian errors, which all other likelihoods repeat under their weights."""

from dataclasses import replace

import numpy as np

from ..._core.hyperparameters import Start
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
from .truncation import constrained, held_at_zero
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
    fit = _at_components(problem, structure, known, norms, starts)
    if len(held := held_at_zero(fit)):  # What those columns cannot explain goes to the variances.
        fit = _at_components(problem, structure, known, norms, _without(problem, held, known))
    return [fit]


def _without(problem: Problem, held: Array, known: Values) -> dict[str, Start]:
    """Return the most probable variance components if the coefficients at `held` are zero."""
    columns = problem.columns.keeping(held)
    columns = replace(columns, unit=np.where(np.isin(columns.shrunk, held), 0.0, columns.unit))
    no_scale = {} if len(problem.columns.shrunk) else {problem.prior.scale_site: 1.0}
    return most_probable(problem.with_columns(columns), columns.unit, known | no_scale)


def _at_components(
    problem: Problem,
    structure: PriorStructure,
    known: Values,
    norms: Array,
    starts: dict[str, Start],
) -> InitialFit:
    sigma_site = problem.likelihood.sigma_site
    values = {name: start.value for name, start in starts.items()}
    smoothed, (sigma, scale) = problem.with_smooths_at(values), problem.joint.scales(values)
    marginal = Marginal(smoothed, values) if problem.levels else None
    absorbed = marginal.problem if marginal else smoothed
    (fit,) = _ungrouped(absorbed, structure, known | {sigma_site: sigma}, scale, norms)
    del starts[problem.prior.scale_site]
    return fit._replace(components=starts, marginal=marginal)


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
        if problem.columns.positive is not None:
            fit = constrained(fit, known)
        elif isinstance(problem.prior, NonSmoothPrior) and not structure.gaussian:
            fit = propagate(fit, known if same else known | {sigma_site: top.sigma})
        fits.append(fit)
    return fits


def _estimate(spectral: SpectralApproximation, peak: Peak) -> RoughEstimate:
    ratio = peak.scale / peak.sigma
    return RoughEstimate(*peak, spectral.mean(ratio), spectral.degrees_of_freedom(ratio))
