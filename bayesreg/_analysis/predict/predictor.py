"""What the draws say about rows: the line, a new observation, and an observed one's density."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from ..._core.joint import JointModel
from ..._core.observation import AdditiveNoise, Rows
from ..._core.problem import Problem
from ..._linalg import batched
from ..._util.threads import parallel_map, slices
from ..._util.types import Array, Values
from .quantiles import tail_quantiles, tails_of_sum


class Cases(NamedTuple):
    X: Array
    rows: Rows = Rows()
    absolute: bool = False  # `row_scale` is σ_i itself, in place of the learned σ
    unseen: tuple[Array, Array] | None = None  # more columns, and a row of draws for each
    given: tuple[Array, Array] | None = None  # the noise's mean and sd given correlated rows

    @classmethod
    def training(cls, problem: Problem, purpose: str) -> "Cases":
        """Each row with its own noise, whatever its covariance with the others."""
        design = problem.needing_rows(purpose)
        if design.row_cov:
            weights = 1 / design.row_cov.matrix.diagonal()
            problem = replace(problem, rows=replace(design, row_cov=None, weights=weights))
        X, _, rows = problem.training(purpose)
        return cls(X, rows)

    def take(self, which: slice | Array) -> "Cases":
        unseen = self.unseen and (self.unseen[0][which], self.unseen[1])
        given = self.given and (self.given[0][which], self.given[1][which])
        return Cases(self.X[which], self.rows.take(which), self.absolute, unseen, given)


def some_rows(n: int, most: int) -> Array:
    """All rows, or a fixed random sample of them."""
    return (
        np.arange(n)
        if n <= most
        else np.sort(np.random.default_rng(0).choice(n, most, replace=False))
    )


@dataclass(frozen=True, eq=False)
class Predictor:
    """Results have one row for each row of data and one column for each draw."""

    joint: JointModel
    draws: Values  # with any groups' effects

    @property
    def law(self) -> AdditiveNoise:
        assert isinstance(self.joint.likelihood, AdditiveNoise)
        return self.joint.likelihood

    @cached_property
    def values(self) -> Values:
        """Every parameter, fixed or drawn, with the chains laid end to end."""
        drawn = {name: d.reshape(self.count, *d.shape[2:]) for name, d in self.draws.items()}
        return {"intercept": 0.0} | self.joint.fixed | drawn

    @property
    def count(self) -> int:
        chains, draws, _ = self.draws["coef"].shape
        return chains * draws

    def thinned(self, count: int) -> Self:
        """With at most `count` evenly spaced draws."""
        if count >= self.count:
            return self
        kept = np.linspace(0, self.count - 1, count).astype(int)
        return replace(self, draws={name: self.values[name][None, kept] for name in self.draws})

    def blocks(self, n: int, values: int = 2**17) -> list[slice]:
        """Blocks of rows with about so many draws in all."""
        # Once it has freed this, glibc reuses the blocks' memory and stops faulting it in afresh.
        np.empty(31 * 2**17)
        return slices(n, values // self.count)

    @cached_property
    def _mean_coef(self) -> Array:
        return self.values["coef"].mean(axis=0)

    @cached_property
    def mean_effects(self) -> Values:
        return {site: self.values[site].mean(axis=0) for site in self.joint.groups.sites}

    @cached_property
    def roots(self) -> list[Array]:
        """Λ for each grouping, with a last axis for the draws."""
        roots = map(np.atleast_3d, self.joint.groups.roots(self.values))
        return [np.broadcast_to(root, (*root.shape[:2], self.count)) for root in roots]

    @cached_property
    def _by_column(self) -> Array:
        """A sparse product would make this copy at every call."""
        return np.ascontiguousarray(self.values["coef"].T)

    def mean(self, cases: Cases) -> Array:
        """Of the line, over the draws. The prior of an unseen level is centred at zero."""
        line = np.mean(self.values["intercept"]) + cases.X @ self._mean_coef
        if cases.rows.level is not None:
            line += self.joint.groups.contribution(
                self.mean_effects, cases.rows.level, cases.rows.varying
            )
        if cases.given:
            line += cases.given[0].mean(axis=1)
        return line if cases.rows.offset is None else line + cases.rows.offset

    def linear_predictor(self, cases: Cases) -> Array:
        dense = isinstance(cases.X, np.ndarray)
        line = cases.X @ (self.values["coef"].T if dense else self._by_column)
        line += self.values["intercept"]
        if cases.unseen:
            line += cases.unseen[0] @ cases.unseen[1]
        if cases.rows.level is not None:
            line += self.of_groups(cases.rows)
        if cases.given:
            line += cases.given[0]
        return line if cases.rows.offset is None else line + cases.rows.offset[:, None]

    def of_groups(self, rows: Rows) -> Array:
        """What the groups add to the line."""
        total, columns = np.zeros((len(rows.level), self.count)), iter(rows.varying.T)
        for k, level in enumerate(rows.level.T):
            present, at = np.unique(level, return_inverse=True)
            for effect in self.effects_of(k, present):
                total += next(columns)[:, None] * effect[at]
        return total

    def effects_of(self, k: int, levels: Array) -> Array:
        """(effect, level, draw) in the k-th grouping. A new level gets the same in every call."""
        sites, known = self.joint.groups.terms[k].sites, np.maximum(levels, 0)
        effects = np.array([self.values[site].take(known, axis=1).T for site in sites])
        if len(new := np.flatnonzero(levels < 0)):
            even = np.tile(ndtri((np.arange(self.count) + 0.5) / self.count), (len(sites), 1))
        for j in new:
            z = np.random.default_rng([k, -levels[j]]).permuted(even, axis=1)
            effects[:, j] = batched.applied(self.roots[k], z)
        return effects

    def scale(self, cases: Cases) -> Array:
        """The noise's scale, in a shape that broadcasts against `line`."""
        if cases.given:
            return cases.given[1]
        rows = cases.rows
        rows = rows if rows.row_scale is None else rows._replace(row_scale=rows.row_scale[:, None])
        return np.atleast_2d(self.law.scale(self.values, rows, absolute=cases.absolute))

    def observations(self, cases: Cases, random: np.random.Generator) -> Array:
        noise = self.law.sample(random, (len(cases.X), self.count), self.values)
        return self.linear_predictor(cases) + self.scale(cases) * noise

    def log_likelihood(self, cases: Cases, y: Array) -> tuple[Array, Array]:
        """Of one copy of each row; and the standardised residuals."""
        scale, residual = self.scale(cases), self.linear_predictor(cases)
        residual -= y[:, None]
        residual *= -1 / scale
        return self.law.log_density(residual, self.values) - np.log(scale), residual

    def misses(self, cases: Cases, y: Array, found: Array) -> tuple[Array, Array]:
        """The probability of less than y, and y less its mean; from `log_likelihood`'s second."""
        return self.law.cdf(found, self.values), found * self.scale(cases)

    def noise_variance(self, cases: Cases) -> Array:
        """On the scale of the line, on average over these rows."""
        squares = self.scale(cases) ** 2
        noise = np.average(squares, 0, cases.rows.counts if len(squares) > 1 else None)
        return noise * self.law.variance(self.values) * np.ones(self.count)

    def unseen(self, cases: Cases, y: Array) -> tuple[Array, Array]:
        """Of rows that the fit has not seen: the log density by draw, and y less its prediction."""
        (density, t), scale = self.log_likelihood(cases, y), self.scale(cases)
        error, sd = y - self.mean(cases), (t * scale).std(axis=1, ddof=int(self.count > 1))
        # Where the noise is narrow beside the line's spread, few draws come near y, and their mean
        # density is far too low. The line is then taken as Gaussian.
        if (few := sd > 0.3 * scale.mean(axis=1)).any() and not self.law.robust:
            few &= np.exp(density - density.max(axis=1, keepdims=True)).sum(axis=1) < 10
            scale = np.hypot(np.broadcast_to(scale, t.shape)[few], sd[few, None])
            density[few] = self.law.log_density(error[few, None] / scale, {}) - np.log(scale)
        return density, error

    @cached_property
    def even_noise(self) -> Array:
        """The noise law's evenly spaced quantiles, dealt to the draws in a fixed random order.

        Every row gets the same ones, so its interval does not depend on the rows beside it.
        """
        ranks = np.random.default_rng(0).permutation(self.count)
        return self.law.quantile((ranks + 0.5) / self.count, self.values)

    def summarize(
        self, cases: Cases, tails: tuple[float, float], observation: bool, many: bool = False
    ) -> Array:
        """mean, sd, lower and upper of the line; then sd, lower and upper of an observation.

        For `many` rows the limits are found in float32, to about a millionth of an sd.
        """
        result = np.full((len(cases.X), 7), np.nan)
        result[:, 0] = self.mean(cases)
        noise, variance = (
            (self.even_noise, self.law.variance(self.values)) if observation else (0, 0)
        )

        def fill(block: slice) -> None:
            part, out = cases.take(block), result[block]
            line, out[:, 1] = self._deviations(part, out[:, :1], many)
            if observation:
                scale = self.scale(part)
                with np.errstate(invalid="ignore"):  # no noise times an infinite variance
                    spread = np.where(scale == 0, 0.0, scale**2 * variance)
                out[:, 4] = np.sqrt(out[:, 1] ** 2 + spread.mean(axis=1))
                errors = scale * noise
                errors = errors.astype(line.dtype) if _fits_float32(out[:, 4]) else errors
                out[:, 5:] = out[:, :1] + tails_of_sum(line, errors, tails)
            out[:, 2:4] = out[:, :1] + tail_quantiles(line, tails)

        parallel_map(fill, self.blocks(len(cases.X), 2**20), most=8)
        return result

    def _deviations(self, cases: Cases, mean: Array, many: bool) -> tuple[Array, Array]:
        """The line's draws less their mean, and their sd."""
        dof = max(self.count - 1, 1)
        narrow = isinstance(cases.X, np.ndarray) and 4 * cases.X.shape[1] < self.count
        if many and narrow and not cases.unseen and cases.rows.level is None:
            root, basis = self._whitened
            along = cases.X @ root[1:] + root[0]
            if _fits_float32(sd := np.linalg.norm(along, axis=1) / dof**0.5):
                return along.astype(np.float32) @ basis, sd
        line = self.linear_predictor(cases)
        line -= mean
        sd = np.sqrt(np.einsum("ij,ij->i", line, line) / dof)
        return line.astype(np.float32) if many and _fits_float32(sd) else line, sd

    @cached_property
    def _whitened(self) -> tuple[Array, Array]:
        """The centred draws of (b, θ) as root·basis. An orthonormal basis is safe in float32,
        since the terms of a product with it cannot cancel, however collinear the columns."""
        bias = np.broadcast_to(self.values["intercept"], self.count)
        draws = np.column_stack([bias, self.values["coef"]])
        basis, root = np.linalg.qr(draws - draws.mean(axis=0))
        return root.T, np.ascontiguousarray(basis.T, np.float32)


def _fits_float32(sizes: Array) -> bool:
    return bool(np.all((sizes == 0) | ((sizes > 1e-25) & (sizes < 1e25))))
