"""Mode jumping, which samples each mode of a posterior in proportion to its mass.

NUTS cannot cross a deep valley, so each mode gets a plan and a Voronoi cell of its own. A chain
alternates NUTS within its cell with a Metropolis jump to the matching point of another.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from ...._core.findings import Finding
from ...._util.errors import listed
from ...._util.threads import parallel_map
from ...._util.types import Array, Values
from ...targets.planning import Plan
from ..convergence import MIN_ESS, mixing
from ..kernel import Transitions
from ..nuts import joined
from .within_mode import Cells, Visit, WithinModeNUTS

_BRIEF = 25  # transitions that warm up a first pilot
_PILOT = 50  # transitions that measure a mode's centre, width and mass
_LIGHT = 20  # Up to this many coordinates, a transition costs less than the call that makes it.

Tick = Callable[[int], None]


class _Pilot(NamedTuple):
    """The centre, width and mass of one mode, as a short run estimates them."""

    sampler: WithinModeNUTS
    mean: Array
    sd: Array
    log_mass: float  # as if it were Gaussian, up to a constant

    @classmethod
    def run(cls, sampler: WithinModeNUTS, length: int, acceptance: float) -> "_Pilot":
        sampler.warm_up(length, acceptance)
        pilot = sampler.draw(_PILOT if length > _BRIEF else _PILOT // 3)
        sd = np.maximum(pilot.position.std(axis=(0, 1)), 1e-3 * sampler.variance**0.5)
        log_mass = pilot.statistics[..., 0].mean() + np.log(sd).sum()
        return cls(sampler, pilot.position.mean(axis=(0, 1)), sd, log_mass)


def modes_that_matter(
    plans: list[Plan], chains: int, random: np.random.Generator, length: int, acceptance: float
) -> tuple[list[Plan], list[_Pilot]]:
    """Return the plans of the modes that may hold some mass, and their pilot runs if several do."""
    size, cells, rough, pilots = len(plans[0].sds), Cells(plans[0]), {}, []
    for plan in plans:
        within = WithinModeNUTS(plan, chains, random, lambda count: None)
        within.cells = cells
        centre = within.at(np.zeros(size), within.chains[0].key)
        # The density at an initial fit times its width is a rough mass. A pilot gives a better one.
        mass = np.nan_to_num(np.log(plan.sds).sum() - centre.chain.potential, nan=-np.inf)
        rough[within] = cells.places(centre.block.parameters)[0], mass
    highest = max(mass for _, mass in rough.values())
    kept = [sampler for sampler in rough if rough[sampler][1] >= highest - 50 - 2 * size]
    cells.centres = {sampler: rough[sampler][0] for sampler in kept}
    # On a large problem a brief pilot comes first, as it rules out most rivals.
    for steps in (min(length, _BRIEF), length)[size <= _LIGHT :]:
        if len(kept) > 1:
            pilots = _rivals([_Pilot.run(sampler, steps, acceptance) for sampler in kept])
            kept = [pilot.sampler for pilot in pilots]
    return [sampler.plan for sampler in kept], pilots


def _rivals(modes: list[_Pilot]) -> list[_Pilot]:
    """Return the modes that may hold a thousandth of the mass, with the heaviest first."""
    modes = sorted(modes, key=lambda mode: -mode.log_mass)
    least = modes[0].log_mass - 6.5 - len(modes[0].mean) ** 0.5 / 2
    return [mode for mode in modes if not mode.log_mass < least]


class ModeShares(NamedTuple):
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    ess: float = np.inf  # of the modes' shares


class ModeJumping:
    def __init__(self, modes: list[_Pilot], random: np.random.Generator, tick: Tick) -> None:
        self._modes, chains = modes, len(modes[0].sampler.chains)
        masses = np.array([mode.log_mass for mode in modes])
        self._shares = np.exp(masses - np.logaddexp.reduce(masses))
        # Where transitions are cheap, the calls between them cost more, so jumps are fewer.
        self._light = len(modes[0].mean) <= _LIGHT
        self._chains = []
        for i, stream in enumerate(random.spawn(chains)):
            sampler = modes[at := i % len(modes)].sampler
            self._chains.append(
                (at, sampler.at(sampler.chains[i].position, sampler.chains[i].key), stream)
            )
        self._tick: Tick = lambda count: None
        self.draw(2 * _PILOT)
        self._tick = tick

    @staticmethod
    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        return draws

    def draw(self, count: int) -> Transitions:
        """Draw as `Chains.draw` does, with the index of the mode as a last statistic."""
        stop = threading.Event()

        def run(i: int) -> Transitions:
            (at, now, random), blocks, left = self._chains[i], [], count
            while left and not stop.is_set():
                if random.random() < 0.85:  # always jumping could make the chain periodic
                    at, now = self._jump(at, now, random)
                size = min(left, 4 if self._light else 1)
                now, block = self._modes[at].sampler.walk(now, size)
                blocks.append(block._replace(statistics=np.c_[block.statistics, np.full(size, at)]))
                left -= size
                self._tick(size)
            self._chains[i] = at, now, random
            return joined(blocks)

        chains = parallel_map(run, range(len(self._chains)), 1 if self._light else 64, stop)
        return jax.tree.map(lambda *parts: np.stack(parts), *chains)

    def _jump(self, at: int, now: Visit, random: np.random.Generator) -> tuple[int, Visit]:
        to = int(at + random.integers(1, len(self._modes))) % len(self._modes)
        here, there = self._modes[at], self._modes[to]
        position = there.mean + there.sd / here.sd * (now.chain.position - here.mean)
        new = there.sampler.at(position, random.integers(2**32, size=2, dtype=np.uint32))
        gain = now.chain.potential - new.chain.potential + np.log(there.sd / here.sd).sum()
        return (to, new) if new.inside and np.log(random.random()) < gain else (at, now)

    def shares(self, scales: list[str], mode: Array) -> ModeShares:
        """Describe the modes that were drawn, or say why their shares are not known."""
        within = mode[..., None] == np.arange(len(self._modes))
        shares = within.mean(axis=(0, 1))
        if (large := np.maximum(shares, self._shares) >= 0.01).sum() < 2:
            return ModeShares()
        ess = float(np.nan_to_num(mixing(within[..., large] * 1.0).ess).min())
        if ess >= MIN_ESS:
            percentages = " and ".join(f"{share:.0%}" for share in sorted(shares[large])[::-1])
            note = (
                f"The posterior has {large.sum()} modes, which hold {percentages} of the draws. "
                "Means and intervals combine them, and the MAP shows only one."
            )
            return ModeShares((note,))
        finding = Finding(
            "convergence",
            "The posterior has several modes, and the chains pass between them too seldom to "
            "estimate their shares.",
            "Each mode explains the data differently. Look for outliers, rare levels and highly "
            "correlated predictors" + (f", or fix {listed(scales)}." if scales else "."),
        )
        return ModeShares((), (finding,), ess)
