"""What a sampler is asked for, and what it returns."""

from dataclasses import dataclass
from typing import NamedTuple

from ..._util.types import Values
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
    doubts: tuple[str, ...] = ()  # what the sampler knows to be amiss, and `mixing` may not show
    effects: Values = {}  # noqa: RUF012  (of the groups: each of shape (chain, draw, level))


def thinning_notes(thinning: int) -> list[str]:
    note = f"To mix well, the chains ran {thinning} times as long and kept one draw in {thinning}."
    return [note] * (thinning > 1)
