"""The most probable variance components under a Gaussian prior on θ.

They are σ, the prior's scale, the scales of random effects and smooths, and ρ.
"""

from typing import Any

import jax
import numpy as np
from numpyro.distributions import HalfNormal, LogNormal, Uniform, Weibull

from ..._core import correlations
from ..._core.hyperparameters import HalfStudentT, Improper, Start, bounds, is_learned, is_vague
from ..._core.problem import Problem
from ..._core.tracing import compiling
from ..._data.statistics.by_series import BySeries
from ..._util.types import Array, Values
from ..gaussian.approximation import padded
from ..gaussian.serial import effects_for

_REACH = 30.0  # The search stays within this distance in the log of a scale.


def most_probable(problem: Problem, unit: Array, known: Values) -> dict[str, Start]:
    """Estimate those that are not `known`."""
    from scipy.optimize import minimize

    search = _Search(problem, unit, known)
    at = np.zeros(len(search.limits))
    if len(at):
        first, widths = search.cost(at), np.array(search.widths)
        result = minimize(
            lambda steps: search.cost(widths * steps) - first,
            at,
            method="L-BFGS-B",
            bounds=search.limits / widths[:, None],
            options={"eps": 1e-5, "gtol": 0.05, "maxiter": 200},
        )
        at = widths * result.x
    least = search.cost(at)
    curvatures = [
        search.cost(at + step) + search.cost(at - step) - 2 * least
        for step in 0.05 * np.eye(len(at))
    ]
    spread = np.clip(np.array(curvatures) / 0.05**2, 1.0, 2 * problem.statistics.count) ** -0.5
    if search.rho in search.places:  # The sampler's logit is twice the search's arctanh.
        spread[search.places[search.rho]] *= 2
    return {
        name: Start(value, float(np.mean(spread[search.places[name]])))
        if name in search.places
        else Start(value)
        for name, value in search.values(at)[0].items()
    }


class _Search:
    def __init__(self, problem: Problem, unit: Array, known: Values) -> None:
        self.problem, self.unit, columns, joint = problem, unit, problem.columns, problem.joint
        reduced = problem.reduced
        self.sigma = joint.likelihood.sigma_site
        self.scale = joint.prior.scale_site
        mean = padded(columns.custom_mean, len(reduced.kept))
        self.rho = joint.likelihood.correlation_site
        self.gap = problem.levels.usual_gap if isinstance(problem.levels, BySeries) else 1.0
        effects = effects_for(problem).pooled()
        self.effects = effects.reduced(reduced, problem.statistics.origin, mean)
        self.prior = np.eye(len(mean), self.effects.width - effects.crossed, self.effects.flats)

        norm = np.sqrt(reduced.squares(mean)) or 1.0
        sigma = norm / np.sqrt(max(reduced.dof, 1))
        spread = norm / np.sqrt(problem.statistics.total_weight)
        size = norm / (np.linalg.norm(reduced.X[:, len(columns.custom) :] * unit) or norm)
        self.typical = {
            self.sigma: sigma,
            self.scale: size / (sigma if joint.prior.in_sigmas else 1),
        }
        groupings = problem.schema.groups if problem.groups else ()  # They may be integrated out.
        for term, grouping in zip(problem.groups.terms, groupings, strict=True):
            self.typical |= zip(term.sds, spread / np.sqrt(np.diag(grouping.moments)), strict=True)

        for site, mask in columns.smooth_masks.items():
            self.typical[site] = columns.custom_sd[mask.argmax()]
        self.known = {self.scale: 1.0} if not len(unit) else {}
        names = [self.sigma, self.scale, *problem.groups.scales, *columns.smooth_scales]
        names += [self.rho] * bool(self.rho)
        self.known |= {name: known[name] for name in names if name in known}
        self.places, self.limits = dict[str, slice](), list[tuple[float, float]]()
        self.widths: list[float] = []  # rough posterior sds, in which the search takes its steps
        for name in (name for name in names if name not in self.known):
            start, prior = len(self.limits), joint.hyperparameters[name]
            if isinstance(prior, correlations.Correlations):
                self.limits += [(-5.0, 5.0)] * prior.event_shape[0]
            elif name == self.rho:
                ends = np.arctanh(
                    np.clip(
                        bounds(prior) if is_learned(prior) else (prior,) * 2, -1 + 1e-7, 1 - 1e-7
                    )
                )
                self.first_rho = np.clip(np.arctanh(0.3 ** (1 / self.gap)), *ends)
                self.limits += [tuple(ends - self.first_rho)]
            else:
                with np.errstate(divide="ignore"):
                    ends = np.log(bounds(prior) if is_learned(prior) else (0, np.inf))
                self.typical[name] = np.clip(
                    self.typical[name], *np.exp(ends + np.array([1e-3, -1e-3]))
                )
                self.limits += [tuple(np.clip(ends - np.log(self.typical[name]), -_REACH, _REACH))]
            self.places[name] = slice(start, len(self.limits))
            precise = max(reduced.dof, 1) ** -0.5
            width = {self.sigma: precise, self.rho: precise, self.scale: 0.6}.get(name, 0.25)
            self.widths += [width] * (len(self.limits) - start)

    def values(self, at: Array) -> tuple[Values, float]:
        """Return the hyperparameters at these coordinates, and their log prior density there."""
        values, total = dict(self.known), 0.0
        for name, place in reversed(self.places.items()):  # ρ comes before σ, which needs it.
            if name == self.rho:
                values[name] = np.tanh(self.first_rho + at[place][0])
                density = np.log1p(-(values[name] ** 2)) + _log_prior_of_rho(
                    self.problem.joint.hyperparameters[name], values[name]
                )
            elif name not in self.typical:
                values[name], density = correlations.from_free(at[place], np)
            else:
                prior = self.problem.joint.hyperparameters[name]
                value = self.typical[name] * np.exp(at[place][0])
                if name == self.sigma and self.rho in self.places and is_vague(prior):
                    value /= np.sqrt(1 - values[self.rho] ** (2 * self.gap))  # from the innovations
                if not is_learned(prior) or (name == self.scale and is_vague(prior)):
                    prior = HalfStudentT(1, self.typical[name])
                values[name], density = (
                    value,
                    log_prior(prior, value) + np.log(value / self.typical[name]),
                )
            total += density
        return values, total

    def cost(self, at: Array) -> float:
        (values, height), problem = self.values(at), self.problem
        sigma, scale = problem.joint.scales(values)
        sds = np.concatenate([problem.columns.at(values).custom_sd, scale * self.unit, [1.0]])
        sizes = np.append(np.ones(self.effects.flats), sds / sigma)
        upper, log_det = self.effects.at(values, np).triangle(
            problem.groups.roots(values), sigma, sizes, self.prior
        )
        diagonal = padded(np.abs(np.diag(upper)), self.effects.width)
        log_det += np.log(diagonal[:-1]).sum() + problem.reduced.dof * np.log(sigma)
        return float(log_det + diagonal[-1] ** 2 / 2 - height)


_log_prob = jax.jit(lambda prior, at: prior.log_prob(at))


def _log_prior_of_rho(prior: Any, rho: float) -> float:
    if type(prior) is Uniform or not is_learned(prior):
        return 0.0
    with compiling():
        return float(np.fmax(np.asarray(_log_prob(prior, rho)), -1e6))


def log_prior(prior: Any, values: Array) -> Array:
    """Return the log prior, with steep walls at the ends of its support to keep a search inside."""
    if isinstance(prior, Improper):
        return prior.power * np.log(values)
    if isinstance(prior, HalfStudentT):
        return -(prior.df + 1) / 2 * np.log1p((values / prior.scale) ** 2 / prior.df)
    if type(prior) is HalfNormal:
        return -((values / float(prior.scale)) ** 2) / 2
    if type(prior) is LogNormal:
        logs = np.log(values)
        return -logs - ((logs - float(prior.loc)) / float(prior.scale)) ** 2 / 2
    if type(prior) is Weibull:
        shape = float(prior.concentration)
        return (shape - 1) * np.log(values) - (values / float(prior.scale)) ** shape
    lower, upper = bounds(prior)
    inside = np.clip(values, lower * (1 + 1e-9), upper * (1 - 1e-9))
    with compiling():
        density = np.asarray(_log_prob(prior, inside))
    return np.fmax(density, -1e100) - 1e6 * np.log(values / inside) ** 2
