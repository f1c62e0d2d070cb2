"""Expectation propagation for coefficients that cannot be negative.

It finds the Gaussian that best replaces each truncated prior, and splits that in two. Where the
data push a coefficient against zero, its posterior is as narrow as they are strong, whatever the
prior's scale s. That part becomes a pseudo-observation. The rest is in units of s.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import erfcx

from ..._core.prior import NonSmoothPrior, RoughEstimate
from ..._core.problem import Problem
from ..._data.statistics.partialled_out import PartialledOut
from ..._linalg import whitened
from ..._util.types import Array, Values
from ..gaussian.pseudo_observations import PseudoObservations
from ..gaussian.spectral import SpectralApproximation
from ..targets.densities import KinkCorrection, Softplus
from .result import InitialFit

_VAGUE = 1e6  # A Gaussian this many times as wide as a coefficient stands in for its flat prior.
_FEWEST_ROWS = 100  # Wide data get this many pseudo-observations, or one for each of their rows.


class _Gaussians(NamedTuple):
    """The factors exp(shift·θ_j − precision·θ_j²/2), one for each coefficient."""

    precision: Array
    shift: Array

    @classmethod
    def matching(cls, mean: Array, variance: Array) -> "_Gaussians":
        return cls(1 / variance, mean / variance)

    def times(self, other: "_Gaussians", power: float = 1.0) -> "_Gaussians":
        return _Gaussians(*(a + power * b for a, b in zip(self, other, strict=True)))


def truncated_moments(precision: Array, shift: Array) -> tuple[Array, Array]:
    """Return E t and Var t under exp(shift·t − precision·t²/2) for t ≥ 0."""
    root = np.sqrt(precision)
    cut = -shift / root
    near, far = np.clip(cut, -30, 100), np.maximum(cut, 100)  # Far out, it is an exponential.
    hazard = np.sqrt(2 / np.pi) / erfcx(near / np.sqrt(2))
    mean = np.where(cut < 100, hazard - cut, 1 / far)
    variance = np.where(cut < 100, 1 - hazard * (hazard - near), far**-2.0)
    return mean / root, variance / precision


def constrained(start: InitialFit, known: Values) -> InitialFit:
    """Refine a fit that ignored the constraints. Its `problem` is then `keeping_constrained`."""
    fit = _Propagation(start)
    for _ in range(100):
        if max(fit.update_sites(), fit.update_scales(known)) < 0.03:
            break
    return fit.result()


def held_at_zero(fit: InitialFit) -> Array:
    """Return the positions of the coefficients that the data press against their bound."""
    if (pseudo := fit.pseudo_observations) is None:
        return np.empty(0, int)
    # This ratio rises from 0 where the bound is far away to 4 where it is all that matters.
    ratio = (pseudo.shift / fit.estimate.sigma) ** 2 / np.maximum(pseudo.precision, 1e-300)
    return fit.problem.reduced.kept[ratio > 3.3]


class _Propagation:
    """The state of the iteration. Vectors follow `reduced.kept`, and are in units of `_size`."""

    def __init__(self, start: InitialFit) -> None:
        self._problem = start.problem.keeping_constrained()
        self._reduced, columns = self._problem.reduced, self._problem.columns
        self._sigma, self._scale = start.estimate[:2]
        self._positive = columns.positive[columns.proper]
        custom = np.zeros(len(columns.custom), bool)
        flat = np.isin(columns.shrunk, start.problem.reduced.flat)
        self._flat, self._shrunk = np.append(custom, flat), np.append(custom, ~flat)
        self._unit = np.append(columns.custom_sd, columns.unit)
        self._unit[self._flat] = _VAGUE * _sizes(start)[columns.shrunk[flat]]
        prior = start.problem.prior
        self._kinked = prior if isinstance(prior, NonSmoothPrior) else None
        l1, l2 = self._kinked.rates if self._kinked else (0.0, 1.0)
        # Above zero, every prior is of this form.
        shift = np.append(columns.custom_mean / columns.custom_sd, np.where(flat, 0.0, -l1))
        self._above = _Gaussians(np.where(self._shrunk, l2, 1.0), shift)
        self._sites = _Gaussians(np.ones(len(shift)), np.where(self._shrunk, 0.0, shift))

    @property
    def _size(self) -> Array:
        """The scale of each coefficient's prior."""
        return self._unit * np.where(self._shrunk, self._scale, 1.0)

    def update_sites(self) -> float:
        """Move every site part of the way to its target, and return the largest change."""
        reduced, sites = self._reduced, self._sites
        X, sd = reduced.X * (self._size / self._sigma), sites.precision**-0.5
        centre = sites.shift / sites.precision
        w, left = whitened.moments(X * sd, reduced.y / self._sigma - X @ centre)
        mean, self._used = centre + sd * w, float(np.sum(1 - left))
        self._coef = self._size * mean
        # The cavity is what the data and the other sites say of one coefficient.
        precision = np.maximum(sites.precision * (1 / left - 1), 1e-8)
        self._cavity = _Gaussians(precision, mean * (precision + sites.precision) - sites.shift)
        target, self._variance, self._energy = self._tilted(self._cavity)
        wanted = np.maximum(1 / self._variance - precision, self._least(target))
        wanted = np.where(self._positive, wanted, np.minimum(wanted, 10.0))
        goal = _Gaussians(wanted, target * (precision + wanted) - self._cavity.shift)
        self._sites = sites.times(goal.times(sites, -1.0), 0.5)
        change = np.abs(wanted - sites.precision) / (precision + sites.precision)
        return max(change.max(), np.max(np.abs(target - mean) / np.sqrt(self._variance)) / 3)

    def _tilted(self, cavity: _Gaussians) -> tuple[Array, Array, Array]:
        """Return E t, Var t and E −t·(log p)′(t) under the cavity times the true prior p."""
        both = cavity.times(self._above)
        free = both.shift / both.precision, 1 / both.precision
        mean, variance = np.where(self._positive, truncated_moments(*both), free)
        energy = self._above.precision * (mean**2 + variance) - self._above.shift * mean
        moments = np.array([mean, variance, energy])
        if self._kinked and (at := self._shrunk & ~self._positive).any():
            moments[:, at] = self._kinked.tilted(cavity.precision[at], cavity.shift[at])
        return moments[0], moments[1], moments[2]

    def _least(self, mean: Array) -> Array:
        """Return a floor for a site's precision, since an exponential tail has no curvature."""
        return np.maximum(self._above.precision, 1 / np.maximum(2, np.abs(mean)))

    def update_scales(self, known: Values) -> float:
        """Update σ and s as `propagate` does, and return the larger relative change."""
        problem, reduced = self._problem, self._reduced
        sigma, scale, size = self._sigma, self._scale, self._size
        if problem.likelihood.sigma_site not in known:
            squares = reduced.squares(self._coef) + sigma**2
            estimate = np.sqrt(squares / max(reduced.dof - self._used, 0.1))
            self._sigma = float(np.clip(estimate, sigma / 1.5, sigma * 3))
        if problem.prior.scale_site in known or not self._shrunk.any():
            self._scale = problem.prior.scale(known, self._sigma)
        else:
            energy = self._energy[self._shrunk]
            self._scale *= float(np.clip((energy.sum() + 1) / (len(energy) + 1), 0.5, 2))
        # What the data do at the bound stays the same in the coefficient's own units.
        ratio = np.where(self._positive & (self._sites.precision > 10), self._size / size, 1.0)
        self._sites = _Gaussians(self._sites.precision * ratio**2, self._sites.shift * ratio)
        return max(abs(self._sigma / sigma - 1), abs(self._scale / scale - 1))

    def _split(self) -> tuple[_Gaussians, _Gaussians]:
        """Return the part of each site that is due to the data, and the part due to the prior."""
        cavity = self._cavity
        data = _Gaussians.matching(*truncated_moments(*cavity)).times(cavity, -1.0)
        matters = self._positive & (data.precision > 1e-3 * cavity.precision)
        ranks = np.argsort(np.argsort(-data.precision * matters))
        matters &= ranks < max(len(self._reduced.y), _FEWEST_ROWS)
        data = _Gaussians(*np.where(matters, data, 0.0))
        # The rest is at most what the truncated prior would have without any data.
        no_data = _Gaussians(np.full(len(matters), 1e-8), np.zeros(len(matters)))
        alone = _Gaussians.matching(*self._tilted(no_data)[:2])
        rest, least = self._sites.times(data, -1.0), self._least(self._coef / self._size)
        limited = np.clip(rest, [least, self._above.shift], np.maximum(alone, [least, alone.shift]))
        prior = np.where(self._positive, limited, rest)
        return data, _Gaussians(*np.where(self._shrunk, prior, self._above))

    def result(self) -> InitialFit:
        """Return the fit, with its sites as pseudo-observations and as a Gaussian prior."""
        self.update_sites()
        problem, sigma, size, (data, prior) = self._problem, self._sigma, self._size, self._split()
        pseudo = PseudoObservations(
            data.precision * (sigma / size) ** 2, data.shift * sigma**2 / size
        )
        shrunk = slice(len(problem.columns.custom), None)
        reduced = _with_rows(problem, pseudo, sigma)
        root = np.sqrt(prior.precision)
        profile, offset = size / self._scale / root, prior.shift / root
        spectral = SpectralApproximation.of(
            reduced.X, reduced.y, reduced.leftover, profile[shrunk], offset[shrunk]
        )
        information = np.sum(self._reduced.X**2, axis=0) + pseudo.precision
        information += np.where(self._shrunk, 0.0, (sigma / size) ** 2)
        softplus = Softplus(self._positive, information, self._shrunk / profile**2)
        estimate = RoughEstimate(sigma, self._scale, self._coef[shrunk], self._used)
        fit = InitialFit(problem, reduced, estimate, spectral, self._kink(shrunk))
        return fit._replace(softplus=softplus, pseudo_observations=pseudo)

    def _kink(self, shrunk: slice) -> KinkCorrection | None:
        """Smooth the kink of those coefficients that can cross it."""
        crosses = (self._shrunk & ~self._positive)[shrunk]
        if not (self._kinked and crosses.any()):
            return None
        norms = np.linalg.norm(self._reduced.X[:, shrunk] * self._problem.columns.unit, axis=0)
        return KinkCorrection.of(crosses * self._variance[shrunk], norms)


def _sizes(fit: InitialFit) -> Array:
    """Return each coefficient's absolute value, plus its sd given the others if it is flat."""
    reduced, sizes = fit.problem.reduced, np.abs(fit.coef)
    inverse = solve_triangular(reduced.flat_R, np.eye(len(reduced.flat)))
    sizes[reduced.flat] += fit.estimate.sigma * np.linalg.norm(inverse, axis=1)
    return sizes


def _with_rows(problem: Problem, pseudo: PseudoObservations, sigma: float) -> PartialledOut:
    """Return `shrunk_only`, with the pseudo-observations among the rows."""
    columns, own = problem.columns, pseudo.rows()
    rows = np.zeros((len(own), columns.count + 1))
    rows[:, np.append(columns.proper, -1)] = own
    rows = np.vstack([problem.custom_prior_rows(sigma), rows])
    reduced = PartialledOut.of(problem.statistics, columns.shrunk, problem.joint.intercept, rows)
    return replace(reduced, dof=reduced.dof - len(own))
