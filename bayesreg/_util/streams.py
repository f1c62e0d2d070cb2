"""Every stream of random numbers. Two computations that shared one would have dependent results.

Saved fits give the same answers in every release, so the key of a stream never changes.
"""

import zlib
from enum import Enum, unique

import numpy as np

from .types import Array, Numeric


@unique
class Stream(Enum):
    """The streams that follow from a user's seed."""

    # These are the numbers of `default_rng(seed)`, with which the user may have simulated the data.
    # They serve only where that is harmless: for the noise of new rows, and for dealing folds.
    NEW_ROWS = 0
    SAMPLER = 1
    LAPLACE_VARIANCES = 2
    PATH = 3
    PRIOR_PREDICTIVE = 4
    REPLICATED_ROWS = 5
    POISSON_THINNING = 6

    def of(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.value])


def named(seed: int, name: str) -> np.random.Generator:
    """Return the stream of something that has a name, such as a new level or a model."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def fixed(key: int | list[int] | Array = 0) -> np.random.Generator:
    """Return numbers that the seed does not affect, for probes, subsamples and jitter."""
    return np.random.default_rng(key)


def of_chain(key: Array) -> np.random.Generator:
    """Return the stream for a step in NumPy, from the JAX key that a chain has reached."""
    return np.random.default_rng(np.asarray(key))


def prior_key_data(seed: int) -> Numeric:
    """Return the data of the JAX key for draws from the prior. A key holds only 64 bits."""
    if seed < 2**64:
        return np.array(divmod(seed, 2**32), np.uint32)
    return np.random.SeedSequence(seed).generate_state(2)
