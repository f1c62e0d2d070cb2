"""Warm up and run chains that move in step."""

from collections.abc import Callable

import jax
import numpy as np

from ...targets.planning import Plan
from ..kernel import Transitions
from ..nuts import Chains


class ChainsInStep(Chains):
    """All chains are held as one, whose position has a row for each."""

    def __init__(
        self, plan: Plan, chains: int, random: np.random.Generator, tick: Callable[[int], None]
    ) -> None:
        super().__init__(plan, 1, random, lambda count: tick(chains * count), (chains,))

    def _run(self, count: int, acceptance: float) -> Transitions:
        return jax.tree.map(lambda part: part[0].swapaxes(0, 1), super()._run(count, acceptance))
