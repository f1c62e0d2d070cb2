"""What a sampler is asked for, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from ..._core.findings import Finding
from ..._core.problem import Problem
from ..._util.types import Array, Values
from .convergence import Mixing

MOST_THINNING = 8

Foresee = Callable[[float], None]


@dataclass(frozen=True)
class Settings:
    draws: int = 1000
    chains: int = 4
    warmup: int | None = None
    seed: int = 0
    progress: bool | str = "auto"
    for_predictions: bool = False  # Only predictions will be read, which tolerate slower mixing.

    @property
    def automatic(self) -> bool:
        """Whether the run may be extended. A set warm-up or a short run is never changed."""
        return self.warmup is None and self.chains * self.draws >= 2000


class Run(NamedTuple):
    """The result of sampling.

    Attributes:
        draws: Arrays of shape (chain, draw, …) for the intercept, the coefficients and the rest.
        statistics: The sampler's statistics under ArviZ's names. Exact draws have none.
        mixing: The ESS and R̂ of the columns of `side_by_side(draws)`.
        route: A description of the sampler.
        warmup: The number of warm-up iterations of each chain.
        notes: Sentences on what was done beyond the first attempt.
        findings: What the sampler knows to be wrong, which `mixing` may not show.
        effects: The random effects, as arrays of shape (chain, draw, level).
        exact: Whether the draws are independent, and come from a closed form.
        edf: By the site of each smooth's sd, the degrees of freedom of its curved part.
    """

    draws: Values
    statistics: Values
    mixing: Mixing
    route: str
    warmup: int
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    effects: Values = {}  # noqa: RUF012
    exact: bool = False
    edf: Values = {}  # noqa: RUF012


class Sampler(ABC):
    """Chains that are warmed up and ready to draw. `sample` runs any of them in the same way."""

    seconds_per_draw = 0.0  # of all chains together, if the warm-up has measured that

    @abstractmethod
    def draw(self, count: int) -> Any:
        """Return records of the next `count` draws, as a pytree of shape (chain, draw, …)."""

    @abstractmethod
    def collect(self, records: Any) -> Run:
        """Return the model's draws and their diagnostics, from these records."""

    def thinned(self, records: Any, factor: int) -> Any:
        return jax.tree.map(lambda part: part[:, factor - 1 :: factor].copy(), records)

    def more_careful(self, run: Run) -> "Sampler | None":
        """Return a new sampler that may avoid this run's divergences, if it had any."""
        return None

    def can_converge(self, thinning: int) -> bool:
        """Return whether a longer run than the last, which had this thinning, could converge."""
        return thinning < MOST_THINNING


def side_by_side(draws: Values) -> Array:
    """Return the draws as one array of shape (chain, draw, parameter)."""
    return np.concatenate([np.atleast_3d(part) for part in draws.values()], axis=2)


def medians(problem: Problem, draws: Values) -> Values:
    """Return the posterior median of each hyperparameter that was drawn, or any mode of its own."""
    drawn = (name for name in draws if name in problem.joint.hyperparameters)
    return {name: np.median(draws[name], axis=(0, 1)) for name in drawn} | problem.likelihood.modes


def by_chain(draws: Values, names: Iterable[str], chains: int) -> Values:
    """Cut these draws into chains. They are in C order, which decides the last bit of a mean."""
    return {
        n: np.ascontiguousarray(draws[n]).reshape(
            chains, len(draws[n]) // chains, *draws[n].shape[1:]
        )
        for n in names
    }
