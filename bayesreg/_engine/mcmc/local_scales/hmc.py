"""Fixed-length HMC, which moves the hyperparameters between Gibbs sweeps.

Given the local scales, σ and τ have only a small share of their variance, so even independent
conditional draws would mix slowly. A trajectory that goes half-way round its orbit lands on the far
side of the conditional mean, which doubles their progress (over-relaxation). NUTS would stop at a
random point on the way.
"""

from collections.abc import Callable

import numpy as np

from ...targets.planning import Plan
from ..kernel import LONGEST_STEP, Transitions
from ..nuts import Chains, rounded


class FixedLengthHMC(Chains):
    """Chains with a dense metric, in which a conditional orbit takes a time of about 2π."""

    def __init__(
        self, plan: Plan, chains: int, random: np.random.Generator, tick: Callable[[int], None]
    ) -> None:
        super().__init__(plan, chains, random, tick)
        self.variance = np.diag(self.variance) / 4

    def _update_metric(self, block: Transitions, skip: int) -> None:
        position, gradient = (part[:, skip:].reshape(-1, part.shape[-1]).T for part in block[:2])
        try:
            root = np.linalg.cholesky(np.cov(position))
            # The gradient's covariance is the conditional precision, on average.
            gains, axes = np.linalg.eigh(np.cov(root.T @ gradient))
            share, axes = 1 / np.maximum(gains, 1), root @ axes
            # Where the share is 1, a quarter of an orbit already gives an independent draw.
            root = rounded(np.linalg.cholesky(axes * share * (1 - share / 2) ** 2 @ axes.T))
        except np.linalg.LinAlgError:  # the chains have hardly moved
            return
        if np.isfinite(root).all():
            self.variance = root @ root.T

    def _run(self, count: int, acceptance: float) -> Transitions:
        self.step_size = min(self.step_size, LONGEST_STEP)
        return super()._run(count, acceptance)
