"""Run the chains side by side: warm them up together, then draw."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

import jax
import numpy as np

from ..._util.threads import parallel_map
from ..._util.types import Array
from ..compile.executable import bind
from ..targets.planning import Finish, Plan
from .kernel import Chain, Transitions, block_length, tuning


class Move(Protocol):
    """A Markov step that leaves the posterior unchanged, to take before each transition."""

    def step(self, chain: Chain) -> Chain: ...


class Chains:
    """Chains that share one step size and one diagonal metric, estimated from all of them."""

    seconds_per_draw = 0.0  # in the last stage of the warm-up that was long enough to time

    def __init__(
        self,
        plan: Plan,
        chains: int,
        random: np.random.Generator,
        tick: Callable[[int], None],
        in_step: tuple[int, ...] = (),
    ) -> None:
        size = *in_step, len(plan.moving)
        self.plan, self.kernel = plan, bind(plan.target, size)
        self.finish: Finish = plan.finish
        self._tick, self.moves = tick, list[Move]()
        self.variance = rounded(plan.placed(plan.sds**2))
        self.step_size = len(plan.sds) ** -0.25
        self.chains = [
            Chain.at(
                np.sqrt(self.variance) * random.uniform(-1.5, 1.5, size),
                random.integers(2**32, size=2, dtype=np.uint32),
                plan.target.latent,
            )
            for _ in range(chains)
        ]
        # A call makes few enough transitions that progress shows and Ctrl-C works.
        self._most = block_length(self.chains[0])
        work = sum(np.size(leaf) for leaf in jax.tree.leaves(plan.target))
        work *= 1 if plan.target.fusable else 30
        self._pace = int(np.clip(10**6 // work, 1, self._most))

    def warm_up(self, length: int, acceptance: float) -> None:
        done = 0
        # These shares end the stages. One or two coordinates need only one update of the metric.
        for share in (0.4, 1.0) if len(self.variance) <= 2 else (0.2, 0.7, 1.0):
            count = max(round(share * length) - done, 0) + (not self.chains[0].started)
            if not count:
                continue
            began = time.perf_counter()
            block, first, done = self._run(count, acceptance), not done, round(share * length)
            if count >= 20:
                self.seconds_per_draw = (time.perf_counter() - began) / count
            step = np.exp(np.median([float(chain.tuning[1]) for chain in self.chains]))
            self.step_size = float(rounded(step))
            if share < 1 and count >= 10:
                self._update_metric(block, skip=count // 3 if first else 0)

    def draw(self, count: int) -> Transitions:
        """Return the next transitions, as arrays of shape (chain, draw, …)."""
        return self._run(count, 0.0)

    def evaluate(self, position: Array, key: Array) -> tuple[Chain, Transitions]:
        """Return a chain at this position, with its potential energy and its parameters."""
        chain, record = self.kernel(Chain.at(position, key), self.variance, 0.0, 1)
        return jax.tree.map(np.asarray, chain), record  # JAX's arrays would turn to float32.

    def _advance(self, chain: Chain, acceptance: float, count: int) -> tuple[Chain, Transitions]:
        if not self.moves:
            return self.kernel(chain, self.variance, acceptance, count)
        records = []
        for _ in range(count):
            for move in self.moves:
                chain = move.step(jax.tree.map(np.asarray, chain))
            chain, record = self.kernel(chain, self.variance, acceptance, 1)
            records.append(record)
        return chain, joined(records)

    def _update_metric(self, block: Transitions, skip: int) -> None:
        # For a Gaussian, sd(position)/sd(gradient) is the variance however few the draws are.
        # It is capped, since a chain that has not yet met a steep wall sees almost no gradient.
        position, gradient = (part[:, skip:].var(axis=(0, 1)) for part in block[:2])
        with np.errstate(all="ignore"):
            variance = np.minimum(np.sqrt(position / gradient), position)
        self.variance = rounded(
            np.where(np.isfinite(variance) & (variance > 0), variance, self.variance)
        )

    def _run(self, count: int, acceptance: float) -> Transitions:
        stop = threading.Event()

        def run(chain: Chain) -> tuple[Chain, Transitions]:
            chain, blocks, left = chain._replace(tuning=tuning(self.step_size)), [], count
            while left and not stop.is_set():
                size, began = min(left, self._pace), time.perf_counter()
                chain, block = self._advance(chain, acceptance, size)
                rate = size / (time.perf_counter() - began)
                self._pace = max(1, min(int(0.1 * rate), 4 * self._pace, self._most))
                blocks.append(block)
                left -= size
                self._tick(size)
            return chain, joined(blocks)

        results = parallel_map(run, self.chains, stop=stop)
        self.chains = [chain for chain, _ in results]
        return jax.tree.map(lambda *parts: np.stack(parts), *(block for _, block in results))


def joined(blocks: list[Transitions], axis: int = 0) -> Transitions:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis), *blocks)


def rounded(values: Array) -> Array:
    """Round to six bits, so that rounding error in the data does not change the tuning."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 64) / 64, exponent)
