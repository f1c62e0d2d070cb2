"""What a sampler is asked for, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from ..._core.findings import Finding
from ..._core.problem import Problem
from ..._util.types import Array, Values
from .convergence import Mixing

MOST_THINNING = 8


@dataclass(frozen=True)
class Settings:
    draws: int = 1000
    chains: int = 4
    warmup: int | None = None
    seed: int = 0
    progress: bool | str = "auto"
    rough: bool = False  # only predictions will be read, which bear slower mixing

    @property
    def automatic(self) -> bool:
        """Whoever sets the warm-up, or asks for a short run, gets exactly what they asked for."""
        return self.warmup is None and self.chains * self.draws >= 2000


class Run(NamedTuple):
    draws: Values  # each of shape (chain, draw, …): the bias, the coefficients, then the rest
    statistics: Values  # the sampler's, by ArviZ's names; empty for exact draws
    mixing: Mixing  # of the columns of `side_by_side(draws)`
    route: str
    warmup: int
    notes: tuple[str, ...] = ()  # what was done beyond the first attempt
    findings: tuple[
        Finding, ...
    ] = ()  # what the sampler knows to be amiss, and `mixing` may not show
    effects: Values = {}  # noqa: RUF012  (of the groups: each of shape (chain, draw, level))
    exact: bool = False  # whether the draws are independent, and come from a closed form


class Sampler(ABC):
    """Chains that are warmed up and ready to draw. `sample` runs any of them in the same way."""

    @abstractmethod
    def draw(self, count: int) -> Any:
        """Records of the next `count` draws, as a pytree of arrays of shape (chain, draw, …)."""

    @abstractmethod
    def collect(self, records: Any) -> Run:
        """The model's draws and their diagnostics, from these records."""

    def thinned(self, records: Any, factor: int) -> Any:
        return jax.tree.map(lambda part: part[:, factor - 1 :: factor].copy(), records)

    def more_careful(self, run: Run) -> "Sampler | None":
        """A new sampler that may avoid this run's divergences, if it had any."""
        return None

    def can_converge(self, thinning: int) -> bool:
        """Whether a longer run than the last, which had this thinning, could mix well enough."""
        return thinning < MOST_THINNING


def side_by_side(draws: Values) -> Array:
    """The draws as one array of shape (chain, draw, parameter)."""
    return np.concatenate([np.atleast_3d(part) for part in draws.values()], axis=2)


def medians(problem: Problem, draws: Values) -> Values:
    """The posterior median of each hyperparameter that was drawn."""
    return {
        n: np.median(draws[n], axis=(0, 1)) for n in draws if n in problem.joint.hyperparameters
    }


def by_chain(draws: Values, names: Iterable[str], chains: int) -> Values:
    """These draws, cut into chains. They are in C order, which decides the last bit of a mean."""
    return {
        n: np.ascontiguousarray(draws[n]).reshape(
            chains, len(draws[n]) // chains, *draws[n].shape[1:]
        )
        for n in names
    }
