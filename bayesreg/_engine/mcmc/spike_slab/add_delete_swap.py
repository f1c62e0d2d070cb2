"""An add-delete-swap chain over sets of terms, with the coefficients integrated out.

A new term is chosen among all terms at once, by its marginal likelihood, so correlated predictors
change places in one step. The set keeps growing, or shrinking, until a move is rejected. This
non-reversible chain crosses the range of sizes far sooner than a random walk, and has the same
posterior (Gagnon & Doucet 2021). The size of the set has no limit.
"""

import math
from typing import NamedTuple

import numpy as np

from ...._core.hyperparameters import bounds, is_learned
from ...._core.prior import SelectionPrior
from ...._core.problem import Problem
from ...._util.types import Array
from ...initialise.hyperpriors import log_scale_prior
from .subsets import Subsets, too_precise

_CANDIDATES = 24


class Draw(NamedTuple):
    terms: tuple[int, ...]
    columns: Array
    coef: Array  # in the prior's units
    sigma: float
    scale: float


class Pace(NamedTuple):
    moves: int  # for each draw
    settled: list[int]  # terms that are nearly always in, and so are offered only a swap


class AddDeleteSwap:
    def __init__(
        self, problem: Problem, subsets: Subsets, random: np.random.Generator, full: bool
    ) -> None:
        joint, prior = problem.joint, problem.prior
        assert isinstance(prior, SelectionPrior)
        self._subsets, self._random, self._dof = subsets, random, problem.reduced.dof
        self._priors = [
            joint.hyperparameters[n] for n in (joint.likelihood.sigma_site, prior.scale_site)
        ]
        self._bounds = [bounds(p) if is_learned(p) else None for p in self._priors]
        share, k = joint.hyperparameters[prior.share_site], np.arange(subsets.count)
        a, b = float(share.concentration1), float(share.concentration0)
        self._log_odds = np.log((a + k) / (b + subsets.count - k - 1))  # of one more term

        self._terms = list(range(subsets.count)) if full else []
        self._growing = not full
        sigma = np.sqrt(subsets.squares / max(self._dof, 1)) or 1.0
        typical = np.median(subsets.spectrum(subsets.positions([0]))[0]) / max(self._dof, 1) or 1.0
        guesses = sigma, sigma / np.sqrt(typical) / 2
        self._scales = np.array(
            [
                np.clip(guess, ends[0] * 1.001, ends[1] / 1.001) if ends else value
                for guess, value, ends in zip(guesses, self._priors, self._bounds, strict=True)
            ]
        )

    def advance(self, pace: Pace, count: int, warming: bool = False) -> list[Draw]:
        draws = []
        for _ in range(count):
            if self._terms:  # Any term may take part in this swap.
                del self._terms[self._random.integers(len(self._terms))]
                self._add(self._weights([])[0])
            for _ in range(pace.moves):
                self._step(pace.settled)
            draws.append(self._draw(warming))
        return draws

    def _step(self, settled: list[int]) -> None:
        terms, random = self._terms, self._random
        loose = [t for t in terms if t not in settled]
        if len(loose) == (self._subsets.count - len(settled) if self._growing else 0):
            self._growing = not self._growing
            return
        if not self._growing:
            terms.remove(loose.pop(random.integers(len(loose))))
        totals, log_total = self._weights(settled)
        # These are the odds of adding a term, divided by the number of ways to drop it again.
        log_odds = log_total + self._log_odds[len(terms)] - math.log(len(loose) + 1)
        accepted = (log_odds if self._growing else -log_odds) > -random.exponential()
        if accepted == self._growing:  # a term that may not be dropped may still be swapped
            self._add(totals)
        self._growing = self._growing == accepted

    def _weights(self, barred: list[int]) -> tuple[Array, float]:
        """Return the cumulative Bayes factors of the excluded terms, and their log total."""
        sigma, scale = self._scales.tolist()
        gains = self._subsets.log_gains(self._terms, (scale / sigma) ** 2, sigma)
        gains[self._terms + barred] = -np.inf
        totals = np.exp(gains - (top := gains.max())).cumsum()
        return totals, top + math.log(totals[-1])

    def _add(self, totals: Array) -> None:
        self._terms.append(int(totals.searchsorted(self._random.random() * totals[-1], "right")))

    def _draw(self, warming: bool) -> Draw:
        at = self._subsets.positions(self._terms)
        gains, axes, pull = self._subsets.spectrum(at)
        if any(self._bounds):
            widths = np.array([max(self._dof - len(at), 2) ** -0.5, (len(at) + 2) ** -0.5])
            if warming:  # on many rows σ may be thousands of its sds from where it started
                for reach in (1.0, 0.1, 0.01):
                    self._move_scales(gains, pull, np.maximum(widths, reach))
            self._move_scales(gains, pull, widths)
        sigma, scale = self._scales
        if self._subsets.squares > 1e13 * sigma**2:  # a log density's rounding error would show
            raise too_precise()
        precision = gains + (sigma / scale) ** 2
        along = pull / precision + sigma * self._random.standard_normal(len(at)) / precision**0.5
        return Draw(tuple(self._terms), at, axes @ along, sigma, scale)

    def _move_scales(self, gains: Array, pull: Array, widths: Array) -> None:
        """Choose σ and s among the present value and candidates about a random centre."""
        steps = self._random.standard_normal((_CANDIDATES, 2))
        steps = (steps - steps[0]) * widths * [ends is not None for ends in self._bounds]
        tried = self._scales * np.exp(steps)
        sigma, ratio = tried[:, 0], (tried[:, 1:] / tried[:, :1]) ** 2
        squares = np.abs(self._subsets.squares - (pull**2 / (gains + 1 / ratio)).sum(axis=1))
        height = (
            -self._dof * np.log(sigma) - (np.log1p(ratio * gains).sum(1) + squares / sigma**2) / 2
        )
        for values, prior, ends in zip(tried.T, self._priors, self._bounds, strict=True):
            if ends:
                height += log_scale_prior(prior, values) + np.log(values)
                height[(values < ends[0]) | (values > ends[1])] = -np.inf
        self._scales = tried[np.argmax(height + self._random.gumbel(size=_CANDIDATES))]
