"""One chain over sets of terms, with their coefficients and the share of such terms integrated out.

It runs in continuous time. Each term in the set has a clock, and so has one empty place. When a
clock rings its place is emptied, and refilled with any term or with none, in proportion to the
posterior times the rate of the clock that would then be there. That keeps detailed balance, and
lets like columns swap in one move. The set has no greatest size. Scales are drawn at whole times.
"""

from typing import NamedTuple

import numpy as np

from ..._core.hyper import bounds, is_learned
from ..._core.prior import Selecting
from ..._core.problem import Problem
from ..._util.types import Array
from ..gaussian.subset import Subsets
from ..gaussian.variances import log_prior

_CANDIDATES = 24


class Draw(NamedTuple):
    terms: tuple[int, ...]
    columns: Array
    coef: Array  # in the prior's units
    sigma: float
    scale: float


class Clocks(NamedTuple):
    """Rings for each unit of time."""

    terms: Array
    empty: float


class Switcher:
    def __init__(
        self, problem: Problem, subsets: Subsets, random: np.random.Generator, full: bool
    ) -> None:
        joint, prior = problem.joint, problem.prior
        assert isinstance(prior, Selecting)
        self._subsets, self._random, self._dof = subsets, random, problem.reduced.dof
        self._priors = [joint.given[n] for n in (joint.likelihood.sigma_site, prior.scale_site)]
        self._bounds = [bounds(p) if is_learned(p) else None for p in self._priors]
        share, k = joint.given[prior.share_site], np.arange(subsets.count)
        a, b = float(share.concentration1), float(share.concentration0)
        self._log_odds = np.log((a + k) / (b + subsets.count - k - 1))  # of one more term

        self._terms = list(range(subsets.count)) if full else []
        sigma = np.sqrt(subsets.squares / max(self._dof, 1)) or 1.0
        typical = np.median(subsets.spectrum(subsets.positions([0]))[0]) / max(self._dof, 1) or 1.0
        guesses = sigma, sigma / np.sqrt(typical) / 2
        self._scales = np.array(
            [
                np.clip(guess, ends[0] * 1.001, ends[1] / 1.001) if ends else given
                for guess, given, ends in zip(guesses, self._priors, self._bounds, strict=True)
            ]
        )

    def advance(self, clocks: Clocks, count: int, warming: bool = False) -> list[Draw]:
        log_rates, random, draws = np.log(clocks.terms), self._random, []
        for _ in range(count):
            left = 1.0
            while True:
                rates = np.cumsum(np.append(clocks.terms[self._terms], clocks.empty))
                if (left := left - random.exponential() / rates[-1]) < 0:
                    break
                if (place := int(rates.searchsorted(random.random() * rates[-1]))) < len(
                    self._terms
                ):
                    del self._terms[place]
                self._refill(log_rates, np.log(clocks.empty))
            draws.append(self._draw(warming))
        return draws

    def _refill(self, log_rates: Array, log_empty: float) -> None:
        terms, (sigma, scale) = self._terms, self._scales
        if len(terms) == self._subsets.count:
            return
        weights = self._subsets.log_gains(terms, (scale / sigma) ** 2, sigma) + log_rates
        weights[terms] = -np.inf
        none = log_empty - self._log_odds[len(terms)]
        top = max(weights.max(), none)
        totals = np.cumsum(np.exp(weights - top))
        if (at := self._random.random() * (totals[-1] + np.exp(none - top))) < totals[-1]:
            terms.append(int(totals.searchsorted(at, "right")))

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
        precision = gains + (sigma / scale) ** 2
        along = pull / precision + sigma * self._random.standard_normal(len(at)) / precision**0.5
        return Draw(tuple(self._terms), at, axes @ along, sigma, scale)

    def _move_scales(self, gains: Array, pull: Array, widths: Array) -> None:
        """One of several candidates about a random centre, of which the present value is one."""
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
                height += log_prior(prior, values) + np.log(values)
                height[(values < ends[0]) | (values > ends[1])] = -np.inf
        self._scales = tried[np.argmax(height + self._random.gumbel(size=_CANDIDATES))]
