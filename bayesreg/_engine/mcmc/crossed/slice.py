"""Slice sampling of a positive number in several chains at once (Neal, 2003)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...._core.hyperparameters import bounds
from ...._util.types import Array
from ...initialise.hyperpriors import log_prior_of_log


class LogSlice:
    """It shrinks an interval about the log of the number. The warm-up tunes the first width."""

    def __init__(self, prior: Any) -> None:
        self._prior, self._limits, self._width = prior, bounds(prior), 3.0

    def inside(self, guess: Array) -> Array:
        """Return a start that the prior allows, which is the guess if that is possible."""
        low, high = self._limits
        other = low + np.minimum(high - low, np.maximum(guess, low)) / 2
        return np.where((low < guess) & (guess < high), guess, other)

    def step(
        self,
        log_likelihood: Callable[[Array], Array],
        value: Array,
        current: Array,
        random: np.random.Generator,
        warming: bool,
    ) -> tuple[Array, Array]:
        """Return the new value in each chain, and its log likelihood, which is now `current`."""
        start, log_prior = np.log(value), partial(log_prior_of_log, self._prior)
        height = current + log_prior(value) - random.exponential(size=len(value))
        low = start - self._width * random.random(len(value))
        high, is_done = low + self._width, np.zeros(len(value), bool)
        for _ in range(60):  # By then the interval is the start itself, but for rounding.
            tried = np.where(is_done, np.log(value), random.uniform(low, high))
            reached = log_likelihood(np.exp(tried))
            is_new = ~is_done & (reached + log_prior(np.exp(tried)) > height)
            value = np.where(is_new, np.exp(tried), value)
            current, is_done = np.where(is_new, reached, current), is_done | is_new
            if is_done.all():
                break
            low, high = np.where(tried < start, tried, low), np.where(tried < start, high, tried)
        if warming:  # Independent draws lie about one sd apart.
            self._width = min(0.9 * self._width + 0.7 * np.abs(np.log(value) - start).mean(), 20.0)
        return value, current
