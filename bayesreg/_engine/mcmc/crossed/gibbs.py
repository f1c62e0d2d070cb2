"""A sweep of collapsed Gibbs sampling (Papaspiliopoulos, Roberts and Zanella, 2020).

Each large grouping is drawn in turn, given the others, together with the fixed effects and the
small groupings. The scales come first, with all of those integrated out. A lasso's prior is
Gaussian given its variances, which are drawn last. The chains are the first axis of every array.
"""

from functools import partial

import numpy as np

from ...._core.prior import NonSmoothPrior
from ...._core.problem import Problem
from ...._util.types import Array, Values
from ...initialise.variational_irls import typical_sigma
from ..scale_mixture import variances
from .slice import LogSlice
from .statistics import CrossedStatistics


class Block:
    """One large grouping and the columns C, as a regression for what the other groupings leave.

    With r that residual, each matrix is a form of [C, r]ᵀΩ[C, r] by chain.
    """

    def __init__(self, statistics: CrossedStatistics, k: int, effects: dict[int, Array]) -> None:
        self.grouping = grouping = statistics.large[k]
        self.left = np.tile(grouping.y, (len(effects[k]), 1))  # ZᵀΩr
        gram = np.tile(statistics.gram, (len(self.left), 1, 1))
        for other, counts in grouping.cross_counts.items():
            theirs, u = statistics.large[other], effects[other]
            self.left -= (counts @ u.T).T
            explained = np.column_stack([u @ theirs.columns, u @ theirs.y])
            gram[:, -1] -= explained
            gram[:, :, -1] -= explained
            gram[:, -1, -1] += u**2 @ theirs.weights
            for third in grouping.cross_counts.keys() - {other}:
                gram[:, -1, -1] += np.sum(u.T * (theirs.cross_counts[third] @ effects[third].T), 0)
        self._between = grouping.between(self.left)
        self._within = gram - self._between(np.tile(1 / grouping.pools, (len(gram), 1)))

    def absorbed(self, ratio: Array) -> tuple[Array, Array]:
        """Integrate out effects with the sd `ratio`·σ, and give half the log determinant too."""
        pools, sizes = self.grouping.pools, self.grouping.sizes
        gain = 1 + ratio[:, None] ** 2 * pools
        return self._within + self._between(1 / (pools * gain)), np.log(gain) @ sizes / 2


class CollapsedGibbs:
    """The state of all chains.

    Attributes:
        values: Every hyperparameter, by chain.
        effects: The effects of each large grouping, by chain and level.
        unknowns: The coefficients of C, by chain.
    """

    def __init__(self, problem: Problem, chains: int, random: np.random.Generator) -> None:
        self.statistics = statistics = CrossedStatistics(problem)
        self._problem, self._random = problem, random
        self._sites = [term.sds[0] for term in problem.groups.terms]
        self._slices = {site: LogSlice(prior) for site, prior in problem.joint.learned.items()}
        self.values = {site: np.full(chains, value) for site, value in problem.joint.fixed.items()}
        for site, sampler in self._slices.items():
            guess = typical_sigma(problem) * np.exp(random.uniform(-1.5, 0, chains))
            self.values[site] = sampler.inside(guess)
        self.effects = {k: np.zeros((chains, len(g.weights))) for k, g in statistics.large.items()}
        self.unknowns = np.zeros((chains, len(statistics.gram) - 1))
        self._set_priors(chains)

    def _set_priors(self, chains: int) -> None:
        """Write the prior sd of each column of [C, y] as a factor times one of a few scales.

        Those are σ, the prior's scale, 1, and then the sds of `_own_sites`. A flat column takes σ.
        """
        columns, terms = self._problem.columns, self._problem.groups.terms
        small, flats = self.statistics.small, self.statistics.flats
        self._own_sites = [*(self._sites[k] for k in small), *columns.smooth_masks]
        grouped = np.repeat(3 + np.arange(len(small)), [terms[k].levels for k in small])
        custom = np.full(len(columns.custom), 2)
        for position, mask in enumerate(columns.smooth_masks.values(), 3 + len(small)):
            custom[mask > 0] = position
        self._owner = np.r_[grouped, np.zeros(flats), custom, np.ones(len(columns.unit)), 0].astype(
            int
        )
        given = np.where(custom == 2, columns.custom_sd, 1.0)
        factors = np.r_[np.ones(len(grouped) + flats), given, columns.unit, 1.0]
        self._factors = np.tile(factors, (chains, 1))
        self._prior_precision = np.diag(1.0 * (self._owner > 0))
        # This is the rounding error of the sums. Adding it keeps their matrix positive definite.
        self._rounding = np.diag(1e-14 * np.diag(self.statistics.gram))

    def sweep(self, warming: bool) -> None:
        statistics, sigma_site = self.statistics, self._problem.likelihood.sigma_site
        of_large = {self._sites[k] for k in statistics.large}
        shared = [site for site in self._slices if site not in {*of_large, sigma_site}]
        for turn, k in enumerate(statistics.large):
            block, own = Block(statistics, k, self.effects), self._sites[k]
            costly = [own] if turn else [own, sigma_site]  # These change what is absorbed.
            absorbed = self._absorbed(block, own, self.values)
            current = self._log_likelihood(absorbed, self.values)
            for site in filter(self._slices.__contains__, costly):
                likelihood = partial(self._at, block, own, site, None)
                self.values[site], current = self._slices[site].step(
                    likelihood, self.values[site], current, self._random, warming
                )
            absorbed = self._absorbed(block, own, self.values)
            for site in shared:
                likelihood = partial(self._at, block, own, site, absorbed)
                self.values[site], current = self._slices[site].step(
                    likelihood, self.values[site], current, self._random, warming
                )
            self._draw_effects(block, k, absorbed[0])
        self._draw_variances()

    def _at(
        self, block: Block, own: str, site: str, absorbed: tuple[Array, Array] | None, value: Array
    ) -> Array:
        values = self.values | {site: value}
        return self._log_likelihood(absorbed or self._absorbed(block, own, values), values)

    def _absorbed(self, block: Block, own: str, values: Values) -> tuple[Array, Array]:
        return block.absorbed(values[own] / self._problem.likelihood.sigma(values))

    def _log_likelihood(self, absorbed: tuple[Array, Array], values: Values) -> Array:
        """Return the log likelihood with C and one large grouping integrated out."""
        sigma = self._problem.likelihood.sigma(values)
        diagonal = np.diagonal(self._root(absorbed[0], values)[0], axis1=1, axis2=2)
        dof = self._problem.statistics.count - self.statistics.flats
        log_det = absorbed[1] + np.log(diagonal[:, :-1]).sum(axis=1)
        return -dof * np.log(sigma) - log_det - (diagonal[:, -1] / sigma) ** 2 / 2

    def _root(self, gram: Array, values: Values) -> tuple[Array, Array]:
        """Return the Cholesky factor of the regression on standardised unknowns, and the units."""
        sigma, scale = self._problem.joint.scales(values)
        scales = np.ones((len(sigma), 3 + len(self._own_sites)))
        for position, value in enumerate([sigma, scale, 1.0, *map(values.get, self._own_sites)]):
            scales[:, position] = value / sigma
        units = scales[:, self._owner] * self._factors
        scaled = (gram + self._rounding) * units[:, None] * units[:, :, None]
        return np.linalg.cholesky(scaled + self._prior_precision), units[:, :-1]

    def _draw_effects(self, block: Block, k: int, gram: Array) -> None:
        """Draw the coefficients of C, and then the grouping's effects given those."""
        sigma = self._problem.likelihood.sigma(self.values)[:, None]
        root, scales = self._root(gram, self.values)
        pull = root[:, -1, :-1] + sigma * self._random.standard_normal(scales.shape)
        upper = root[:, :-1, :-1].swapaxes(1, 2)
        self.unknowns = scales * np.linalg.solve(upper, pull[..., None])[..., 0]
        ratio = (self.values[self._sites[k]][:, None] / sigma) ** 2
        variance = ratio / (1 + ratio * block.grouping.weights)
        noise = sigma * np.sqrt(variance) * self._random.standard_normal(variance.shape)
        left = block.left - self.unknowns @ block.grouping.columns.T
        self.effects[k] = variance * left + noise

    def _draw_variances(self) -> None:
        prior, unit = self._problem.prior, self._problem.columns.unit
        if isinstance(prior, NonSmoothPrior) and prior.rates[0] and len(unit):
            scale = np.reshape(self._problem.joint.scales(self.values)[1], (-1, 1))
            t = self.unknowns[:, -len(unit) :] / (scale * unit)
            drawn = variances(t.ravel(), *prior.rates, self._random).reshape(t.shape)
            self._factors[:, -len(unit) - 1 : -1] = unit * np.sqrt(drawn)
