"""Step halving, which keeps Newton's method from going downhill whatever the likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._util.types import Numeric


def is_no_lower(new: Numeric, old: Numeric) -> Any:
    """Compare two log densities, with an allowance for rounding error."""
    return new >= old - 1e-12 * np.abs(old)


def halved(
    height_at: Callable[[Numeric], Numeric], height: Numeric, share: Numeric = 1.0, tries: int = 60
) -> tuple[Numeric, Numeric]:
    """Halve the `share` of a step until it ends no lower than `height`, or give it up as zero.

    Return that share and the height there. Arrays hold searches that run side by side.
    """
    for _ in range(tries):
        reached = height_at(share)
        if np.all(accepted := is_no_lower(reached, height)):
            break
        share = np.where(accepted, share, share / 2)
    return np.where(accepted, share, 0.0), np.where(accepted, reached, height)
