"""Build the sampler for a problem's route, with the moves that go with it."""

import numpy as np

from ..._core.problem import Problem
from ..._util.progress import Progress
from ..route import Method, choose_route
from ..targets.planning import Plan
from ..targets.plans import make_plans
from ..targets.structure import verify_selection_prior
from ..targets.surrogate import Surrogate
from .crossed.sampler import CrossedSampler
from .hamiltonian import ExactSampler, HamiltonianSampler, PlanSampler
from .in_step.chains import ChainsInStep
from .independence.sampler import IndependenceSampler
from .local_scales.hmc import FixedLengthHMC
from .multimodal.metropolis_shift import MetropolisShift, beyond_shifts
from .multimodal.mode_jumping import ModeJumping, modes_that_matter
from .nuts import Chains
from .resampling import ResampledSampler
from .run import Sampler, Settings
from .scale_mixture import ScaleMixtureChains
from .spike_slab.sampler import SpikeSlabSampler

_CHAINS: dict[Method, type[Chains]] = {
    Method.LOCAL_SCALES: FixedLengthHMC,
    Method.SCALE_MIXTURE: ScaleMixtureChains,
}


def choose_sampler(
    problem: Problem, settings: Settings, random: np.random.Generator, bar: Progress
) -> Sampler:
    method = choose_route(problem).method
    if method is Method.CROSSED:
        return CrossedSampler(problem, settings, random, bar)
    if method is Method.SUBSETS:
        verify_selection_prior(problem.joint)
        return SpikeSlabSampler(problem, settings, random, bar)
    plans = make_plans(problem)
    if plans[0].route.tries_independence and (
        independent := IndependenceSampler.if_efficient(problem, plans[0], settings, random)
    ):
        return independent
    if plans[0].route.tries_surrogate and (surrogate := Surrogate.of(problem, plans[0], random)):
        ResampledSampler.reserve(bar, surrogate, settings)
        # The weights cost far more than the transitions, so these may as well take small steps.
        inner = following(surrogate.plans, surrogate.problem, settings, random, bar, 0.95)
        if (resampled := ResampledSampler(inner, surrogate, plans[0], random)).is_reliable:
            return resampled
    return following(plans, problem, settings, random, bar)


def following(
    plans: list[Plan],
    problem: Problem,
    settings: Settings,
    random: np.random.Generator,
    bar: Progress,
    least_acceptance: float = 0.0,
) -> PlanSampler:
    """Return the sampler that moves on the densities of these plans."""
    if not len(plans[0].sds):
        return ExactSampler(plans[0], settings, random)

    def warmed_up(
        plans: list[Plan], length: int, acceptance: float
    ) -> tuple[list[Plan], Chains | ModeJumping]:
        """Return the plans of the modes that matter, and warmed-up chains for them."""
        bar.extend(settings.chains * (length + 1 + settings.draws))
        if len(plans := beyond_shifts(plans)) > 1:
            plans, pilots = modes_that_matter(plans, settings.chains, random, length, acceptance)
            if len(plans) > 1:
                return plans, ModeJumping(pilots, random, bar.advance)
        route = plans[0].route
        kind = ChainsInStep if route.in_step else _CHAINS.get(route.method, Chains)
        chains = kind(plans[0], settings.chains, random, bar.advance)
        chains.moves += MetropolisShift.needed_by(chains)
        chains.warm_up(length, max(acceptance, least_acceptance))
        return plans, chains

    return HamiltonianSampler(problem, plans, settings, random, warmed_up)
