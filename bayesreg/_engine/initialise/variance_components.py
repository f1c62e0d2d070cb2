"""The most probable variance components of a mixed model, under a Gaussian prior on θ."""

from typing import Any

import jax
import numpy as np
from numpyro.distributions import HalfNormal, LogNormal, Weibull

from ..._core import correlations
from ..._core.hyperparameters import HalfStudentT, Improper, Start, bounds, is_learned, is_vague
from ..._core.problem import Problem
from ..._core.tracing import compiling
from ..._util.types import Array, Values
from ..gaussian.approximation import padded
from ..gaussian.effects import Effects

_REACH = 30.0  # The search stays within this distance in the log of a scale.


def most_probable(problem: Problem, unit: Array, known: Values) -> dict[str, Start]:
    """Estimate σ, the prior's scale and the random effects' scales, unless they are `known`."""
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
        effects = Effects.of(problem.by_level).pooled()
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
        for term, grouping in zip(problem.groups.terms, problem.schema.groups, strict=True):
            self.typical |= zip(term.sds, spread / np.sqrt(np.diag(grouping.moments)), strict=True)

        self.known = {self.scale: 1.0} if not len(unit) else {}
        names = [self.sigma, self.scale, *problem.groups.scales]
        self.known |= {name: known[name] for name in names if name in known}
        self.places, self.limits = dict[str, slice](), list[tuple[float, float]]()
        self.widths: list[float] = []  # rough posterior sds, in which the search takes its steps
        for name in (name for name in names if name not in self.known):
            start, prior = len(self.limits), joint.hyperparameters[name]
            if isinstance(prior, correlations.Correlations):
                self.limits += [(-5.0, 5.0)] * prior.event_shape[0]
            else:
                with np.errstate(divide="ignore"):
                    ends = np.log(bounds(prior) if is_learned(prior) else (0, np.inf))
                self.typical[name] = np.clip(
                    self.typical[name], *np.exp(ends + np.array([1e-3, -1e-3]))
                )
                self.limits += [tuple(np.clip(ends - np.log(self.typical[name]), -_REACH, _REACH))]
            self.places[name] = slice(start, len(self.limits))
            width = {self.sigma: max(reduced.dof, 1) ** -0.5, self.scale: 0.6}.get(name, 0.25)
            self.widths += [width] * (len(self.limits) - start)

    def values(self, at: Array) -> tuple[Values, float]:
        """Return the hyperparameters at these coordinates, and their log prior density there."""
        values, total = dict(self.known), 0.0
        for name, place in self.places.items():
            if name not in self.typical:
                values[name], density = correlations.from_free(at[place], np)
            else:
                prior = self.problem.joint.hyperparameters[name]
                value = self.typical[name] * np.exp(at[place][0])
                if not is_learned(prior) or (name == self.scale and is_vague(prior)):
                    prior = HalfStudentT(1, self.typical[name])
                values[name], density = value, log_prior(prior, value) + at[place][0]
            total += density
        return values, total

    def cost(self, at: Array) -> float:
        (values, height), problem = self.values(at), self.problem
        sigma, scale = problem.joint.scales(values)
        sds = np.concatenate([problem.columns.custom_sd, scale * self.unit, [1.0]])
        sizes = np.append(np.ones(self.effects.flats), sds / sigma)
        upper, log_det = self.effects.triangle(
            problem.groups.roots(values), sigma, sizes, self.prior
        )
        diagonal = padded(np.abs(np.diag(upper)), self.effects.width)
        log_det += np.log(diagonal[:-1]).sum() + problem.reduced.dof * np.log(sigma)
        return float(log_det + diagonal[-1] ** 2 / 2 - height)


_log_prob = jax.jit(lambda prior, at: prior.log_prob(at))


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
