"""The sampler for large crossed groupings, which records and diagnoses the Gibbs sweeps."""

import time

import numpy as np

from ...._core.problem import Problem
from ...._data.rows import sample_positions
from ...._util.progress import Progress
from ...._util.types import Values
from ...gaussian.iterative import marginal_of
from ...gaussian.smooths import degrees_of_freedom
from ...route import choose_route
from ..convergence import Mixing, mixing
from ..hamiltonian import unmixed
from ..run import Run, Sampler, Settings, medians
from .gibbs import CollapsedGibbs

_JUDGED = 200  # The mixing of this many levels of each grouping stands for that of all.


class CrossedSampler(Sampler):
    """Its records are the draws and the effects themselves."""

    def __init__(
        self, problem: Problem, settings: Settings, random: np.random.Generator, bar: Progress
    ) -> None:
        self._problem, self._bar, self._chains = problem, bar, settings.chains
        self._gibbs = CollapsedGibbs(problem, settings.chains, random)
        self._warmup = problem.prior.warmup if settings.warmup is None else settings.warmup
        bar.extend(settings.chains * (self._warmup + settings.draws))
        began = time.perf_counter()
        for _ in range(self._warmup):
            self._gibbs.sweep(warming=True)
            bar.advance(settings.chains)
        if self._warmup:
            self.seconds_per_draw = (time.perf_counter() - began) / self._warmup

    def draw(self, count: int) -> Values:
        records = {
            name: np.empty((len(now), count, *now.shape[1:])) for name, now in self._state().items()
        }
        for k in range(count):
            self._gibbs.sweep(warming=False)
            for name, now in self._state().items():
                records[name][:, k] = now
            self._bar.advance(self._chains)
        return records

    def _state(self) -> Values:
        gibbs, joint = self._gibbs, self._problem.joint
        intercept, coef = gibbs.statistics.parameters(gibbs.unknowns)
        state = {"intercept": intercept, "coef": coef} if joint.intercept else {"coef": coef}
        order = [joint.likelihood.sigma_site, joint.prior.scale_site, *joint.groups.scales]
        state |= {n: gibbs.values[n] for n in [*order, *joint.learned] if n in joint.learned}
        effects, start = dict(gibbs.effects), 0
        for k in gibbs.statistics.small:
            effects[k] = gibbs.unknowns[:, start : (start := start + joint.groups.terms[k].levels)]
        return state | {site: effects[k] for k, site in enumerate(joint.groups.sites)}

    def collect(self, records: Values) -> Run:
        problem = self._problem
        effects = {site: records[site] for site in problem.groups.sites}
        # Thinning sorts the records by name, and a summary follows the order of the draws.
        draws = {name: records[name] for name in self._state() if name not in effects}
        parts = [mixing(np.atleast_3d(part)) for part in draws.values()]
        together = Mixing(*map(np.concatenate, zip(*parts, strict=True)))
        some = {s: u[..., sample_positions(u.shape[-1], _JUDGED)] for s, u in effects.items()}
        # Among so many levels, the usual limits would be passed by chance.
        findings = unmixed(some, lenient=True)
        route, edf = choose_route(problem).description, self._edf(draws)
        return Run(draws, {}, together, route, self._warmup, (), findings, effects, edf=edf)

    def _edf(self, draws: Values) -> Values:
        problem = self._problem
        if not problem.columns.smooth_scales:
            return {}
        values = problem.joint.fixed | medians(problem, draws)
        sigma, scale = problem.joint.scales(values)
        absorbed = marginal_of(problem.with_smooths_at(values), values).problem
        return degrees_of_freedom(absorbed, sigma, scale * problem.columns.unit, draws)
