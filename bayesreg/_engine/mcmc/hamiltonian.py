"""The samplers that follow a `Plan`: Hamiltonian chains, or exact draws if nothing is learned."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..._core.findings import Finding
from ..._core.prior import Prior
from ..._core.problem import Problem
from ..._core.refusals import check_noise_remains
from ..._core.tracing import compiling
from ..._util.errors import InputError
from ..._util.types import Numeric, Values
from ..gaussian.smooths import degrees_of_freedom
from ..route import Approximation
from ..targets.densities import Target
from ..targets.planning import Plan
from ..targets.plans import make_plans
from .convergence import MAX_R_HAT, MIN_ESS, ROUGH_R_HAT, Mixing, mixing
from .kernel import MAX_DEPTH, STATISTICS, Transitions
from .multimodal.mode_jumping import ModeJumping
from .nuts import Chains
from .run import MOST_THINNING, Sampler, by_chain, medians
from .run import Run as Run
from .run import Settings as Settings

WarmUp = Callable[[list[Plan], int, float], tuple[list[Plan], Chains | ModeJumping]]


class PlanSampler(Sampler):
    """A sampler that follows a `Plan`."""

    settings: Settings
    warmup = 0
    notes: tuple[str, ...] = ()

    @abstractmethod
    def finished(self, records: Any) -> tuple[Values, Values]:
        """Return the model's draws with the chains concatenated, and the sampler's statistics."""


class ExactSampler(PlanSampler):
    """Independent draws from a Gaussian posterior."""

    def __init__(self, plan: Plan, settings: Settings, random: np.random.Generator) -> None:
        self._plan, self.settings, self._random = plan, settings, random

    def draw(self, count: int) -> Values:
        plan, total, draws = self._plan, self.settings.chains * count, {}
        if plan.route.approximation is not Approximation.SPECTRAL:  # That one draws in NumPy.
            keys = self._random.integers(2**32, size=(total, 2), dtype=np.uint32)
            with compiling():
                draws = jax.tree.map(np.asarray, _exact_draws(plan.target, keys))
        return plan.finish(draws, total, self._random)

    def finished(self, records: Values) -> tuple[Values, Values]:
        return records, {}

    def collect(self, records: Values) -> Run:
        return collected(self._plan, records, {}, 0, self.settings)._replace(exact=True)


@jax.jit
def _exact_draws(target: Target, keys: Numeric) -> Values:
    keys = jax.random.wrap_key_data(keys, impl="threefry2x32")
    return jax.vmap(lambda key: target.parameters(np.empty(0), key))(keys)


class HamiltonianSampler(PlanSampler):
    """NUTS or HMC. `warm_up` makes chains from the plans, a length and a target acceptance."""

    def __init__(
        self,
        problem: Problem,
        plans: list[Plan],
        settings: Settings,
        random: np.random.Generator,
        warm_up: WarmUp,
        acceptance: float | None = None,
    ) -> None:
        self._problem = problem
        self.settings = settings
        self._random = random
        self._warm_up = warm_up
        # Local scales make NUTS hard to tune, so the defaults suffice if Gibbs steps move them.
        needs = Prior if plans[0].target.sweeps else problem.prior
        self.warmup = (
            needs.warmup * (2 if acceptance else 1) if settings.warmup is None else settings.warmup
        )
        note = f"After divergences, sampling began again with a target acceptance of {acceptance}."
        self._acceptance = acceptance or needs.acceptance
        self.notes = (note,) if acceptance else ()
        self.plans, self._chains = warm_up(plans, self.warmup, self._acceptance)
        if isinstance(self._chains, Chains):
            self.seconds_per_draw = self._chains.seconds_per_draw
        self._mode_ess = np.inf

    def draw(self, count: int) -> Transitions:
        return self._chains.draw(count)

    def finished(self, records: Transitions) -> tuple[Values, Values]:
        count = records.statistics[..., 0].size
        raw = {
            name: part.reshape(count, *part.shape[2:]) for name, part in records.parameters.items()
        }
        statistics = dict(
            zip((*STATISTICS, "mode"), np.moveaxis(records.statistics, -1, 0), strict=False)
        )
        steps = statistics["n_steps"].astype(int)
        statistics |= {
            "n_steps": steps,
            "diverging": statistics["diverging"] > 0,
            "tree_depth": np.log2(steps).astype(int) + 1,
            "reached_max_treedepth": steps >= 2**MAX_DEPTH - 1,
        }
        return self._chains.finish(raw, count, self._random), statistics

    def collect(self, records: Transitions) -> Run:
        draws, statistics = self.finished(records)
        run = collected(self.plans[0], draws, statistics, self.warmup, self.settings)
        if isinstance(self._chains, ModeJumping):
            notes, findings, self._mode_ess = self._chains.shares(
                self._problem.joint.fixable, statistics["mode"]
            )
            run = run._replace(notes=notes, findings=run.findings + findings)
        return run._replace(notes=run.notes + self.notes)

    def thinned(self, records: Transitions, factor: int) -> Transitions:
        """Thin the records, and mark a kept draw as divergent if any draw that it replaces was."""
        kept, column = super().thinned(records, factor), STATISTICS.index("diverging")
        diverging = records.statistics[..., column].reshape(len(records.statistics), -1, factor)
        kept.statistics[..., column] = diverging.max(axis=2)
        return kept

    def more_careful(self, run: Run) -> Sampler | None:
        diverged = run.statistics["diverging"].any()
        if not diverged or self._acceptance >= 0.99 or not self.can_converge(1):
            return None
        acceptance = 0.95 if self._acceptance < 0.9 else 0.98 if self._acceptance < 0.98 else 0.995
        problem, plans = self._problem, self.plans
        if len(plans) == 1:
            plans = make_plans(problem, medians(problem, run.draws), plans[0].initial_fit)
        return HamiltonianSampler(
            problem, plans, self.settings, self._random, self._warm_up, acceptance
        )

    def can_converge(self, thinning: int) -> bool:
        hopeless = self._mode_ess * MOST_THINNING < MIN_ESS * thinning
        return super().can_converge(thinning) and not hopeless


def collected(plan: Plan, flat: Values, statistics: Values, warmup: int, settings: Settings) -> Run:
    """Cut the `flat` draws into chains, and diagnose them."""
    gaussian = plan.initial_fit.problem
    joint, sigma_site = gaussian.joint, gaussian.likelihood.sigma_site
    first = ["intercept", "coef"] if joint.intercept else ["coef"]
    first += [n for n in (sigma_site, joint.prior.scale_site, *joint.groups.scales) if n in flat]
    draws = by_chain(flat, [*first, *joint.learned], settings.chains)
    effects = by_chain(flat, joint.groups.sites, settings.chains)
    finite = all(np.isfinite(part.sum()) for part in draws.values())
    if not finite or np.any(np.abs(statistics.get("lp", 0)) >= 1e300):
        raise InputError(
            "The posterior density overflows: a fixed scale or its prior is many orders of "
            "magnitude from what the data need. Check their units."
        )
    if joint.likelihood.robust and sigma_site in draws:
        check_noise_remains(gaussian, float(np.median(draws[sigma_site])))
    parts = [mixing(np.atleast_3d(part)) for part in draws.values()]
    together, findings = Mixing(*map(np.concatenate, zip(*parts, strict=True))), plan.findings
    if not joint.likelihood.has_statistics:  # Otherwise the effects were drawn given the rest.
        findings += unmixed(effects, settings.for_predictions)
    (sigma, scale, *_), profile = plan.initial_fit.estimate, plan.initial_fit.spectral.profile
    edf = degrees_of_freedom(gaussian, sigma, scale * profile, draws)
    route = plan.route.description
    return Run(draws, statistics, together, route, warmup, (), findings, effects, edf=edf)


def unmixed(effects: Values, lenient: bool) -> tuple[Finding, ...]:
    least, most = (0, ROUGH_R_HAT) if lenient else (MIN_ESS, MAX_R_HAT)
    for site, draws in effects.items():
        ess, r_hat = mixing(draws)
        if (slow := (ess < least) | (r_hat > most)).any():
            cause = (
                f"The random effects ({site}) of {slow.sum():,} level(s) have not mixed (smallest "
                f"ESS {np.nanmin(ess):.0f}, largest R̂ {np.nanmax(r_hat):.3f})."
            )
            remedy = "Raise draws, and look for small groups whose rows disagree."
            return (Finding("convergence", cause, remedy),)
    return ()
