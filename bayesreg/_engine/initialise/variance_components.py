"""The most probable variance components under a Gaussian prior on θ.

They are σ, the prior's scale, the scales of random effects and smooths, and for AR(1) errors ρ and
the coefficients of any noise terms.
"""

from collections.abc import Iterator

import numpy as np

from ..._core.correlations import Correlations
from ..._core.hyperparameters import HalfStudentT, Start, is_learned, is_vague
from ..._core.problem import Problem
from ..._data.statistics.by_series import BySeries
from ..._util.types import Array, Values
from ..gaussian.approximation import padded
from ..gaussian.serial import equations_for
from .search_axes import (
    Autocorrelation,
    Axis,
    InnovationScale,
    NoiseTerms,
    PartialCorrelations,
    Scale,
)

_WIDTH = 0.25  # a rough posterior sd for the log of a random effect's or a smooth's sd


def most_probable(problem: Problem, unit: Array, known: Values) -> dict[str, Start]:
    """Estimate those that are not `known`."""
    from scipy.optimize import minimize

    search = _Search(problem, unit, known)
    limits = [limit for axis in search.axes.values() for limit in axis.limits]
    widths = np.array([axis.width for axis in search.axes.values() for _ in axis.limits])
    at = np.zeros(len(limits))
    if len(at):
        first = search.cost(at)
        result = minimize(
            lambda steps: search.cost(widths * steps) - first,
            at,
            method="L-BFGS-B",
            bounds=limits / widths[:, None],
            options={"eps": 1e-5, "gtol": 0.05, "maxiter": 200},
        )
        at = widths * result.x
    least = search.cost(at)
    curvatures = [
        search.cost(at + step) + search.cost(at - step) - 2 * least
        for step in 0.05 * np.eye(len(at))
    ]
    spread = np.clip(np.array(curvatures) / 0.05**2, 1.0, 2 * problem.statistics.count) ** -0.5
    starts = {name: Start(value) for name, value in search.values(at)[0].items()}
    for name, axis, part in search.split(spread):
        starts[name] = starts[name]._replace(
            spread=axis.stretch * float(part.mean()), root=axis.root
        )
    return starts


class _Search:
    """The marginal posterior of the variance components, as a function of a position."""

    def __init__(self, problem: Problem, unit: Array, known: Values) -> None:
        self._problem, self._unit = problem, unit
        mean = padded(problem.columns.custom_mean, len(problem.reduced.kept))
        equations = equations_for(problem).pooled()
        equations = equations.reduced(problem.reduced, problem.statistics.origin, mean)
        self._equations = equations
        self._prior_rows = np.eye(len(mean), equations.width - equations.crossed, equations.flats)
        likelihood, scale = problem.likelihood, problem.prior.scale_site
        names = [*filter(None, [likelihood.correlation_site]), likelihood.sigma_site, scale]
        names += [*problem.groups.scales, *problem.columns.smooth_scales]
        if likelihood.correlation_site and problem.noise.terms_site:  # They are not in the weights.
            names.append(problem.noise.terms_site)
        self._known = {} if len(unit) else {scale: 1.0}
        self._known |= {name: known[name] for name in names if name in known}
        typical = _typical_scales(problem, unit, mean)
        self.axes = {n: self._axis(n, typical) for n in names if n not in self._known}

    def _axis(self, name: str, typical: Values) -> Axis:
        problem, rho = self._problem, self._problem.likelihood.correlation_site
        prior, precise = problem.joint.hyperparameters[name], max(problem.reduced.dof, 1) ** -0.5
        gap = problem.levels.usual_gap if isinstance(problem.levels, BySeries) else 1.0
        if isinstance(prior, Correlations):
            return PartialCorrelations(prior, _WIDTH)
        if name == rho:
            return Autocorrelation(prior, precise, gap)
        if rho and name == problem.noise.terms_site:
            return NoiseTerms(prior, problem.training.Z, precise)
        is_sigma, is_scale = name == problem.likelihood.sigma_site, name == problem.prior.scale_site
        if is_sigma and is_vague(prior) and rho and rho not in self._known:
            return InnovationScale(prior, typical[name], precise, rho, gap)
        if not is_learned(prior) or (is_scale and is_vague(prior)):
            prior = HalfStudentT(1, typical[name])
        return Scale(prior, typical[name], precise if is_sigma else 0.6 if is_scale else _WIDTH)

    def split(self, vector: Array) -> Iterator[tuple[str, Axis, Array]]:
        """Yield each hyperparameter's name and axis, with its part of a vector."""
        start = 0
        for name, axis in self.axes.items():
            yield name, axis, vector[start : (start := start + len(axis.limits))]

    def values(self, at: Array) -> tuple[Values, float]:
        """Return the hyperparameters at this position, and its log prior density."""
        values, total = dict(self._known), 0.0
        for name, axis, position in self.split(at):
            values[name], density = axis.at(position, values)
            total += density
        return values, total

    def cost(self, at: Array) -> float:
        """Return minus the log posterior density."""
        (values, height), problem, equations = self.values(at), self._problem, self._equations
        sigma, scale = problem.joint.scales(values)
        sds = np.concatenate([problem.columns.at(values).custom_sd, scale * self._unit, [1.0]])
        sizes = np.append(np.ones(equations.flats), sds / sigma)
        upper, log_det = equations.at(values, np).triangle(
            problem.groups.roots(values), sigma, sizes, self._prior_rows
        )
        diagonal = padded(np.abs(np.diag(upper)), equations.width)
        log_det += np.log(diagonal[:-1]).sum() + problem.reduced.dof * np.log(sigma)
        return float(log_det + diagonal[-1] ** 2 / 2 - height)


def _typical_scales(problem: Problem, unit: Array, prior_mean: Array) -> Values:
    """Return for each scale the value at which its part alone could explain y."""
    reduced, columns = problem.reduced, problem.columns
    norm = np.sqrt(reduced.squares(prior_mean)) or 1.0
    sigma = norm / np.sqrt(max(reduced.dof, 1))
    scale = norm / (np.linalg.norm(reduced.X[:, len(columns.custom) :] * unit) or norm)
    typical = {
        problem.likelihood.sigma_site: sigma,
        problem.prior.scale_site: scale / sigma if problem.prior.in_sigmas else scale,
    }
    spread = norm / np.sqrt(problem.statistics.total_weight)
    groupings = problem.schema.groups if problem.groups else ()  # They may be integrated out.
    for term, grouping in zip(problem.groups.terms, groupings, strict=True):
        typical |= zip(term.sds, spread / np.sqrt(np.diag(grouping.moments)), strict=True)
    return typical | {s: columns.custom_sd[m.argmax()] for s, m in columns.smooth_masks.items()}
