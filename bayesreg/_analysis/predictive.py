"""What the draws say about rows: the line, a new observation, and an observed one's density."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core.joint import Joint
from .._core.likelihood import Likelihood, Rows
from .._core.problem import Problem
from .._util.threads import parallel_map, slices
from .._util.types import Array, Values


class Cases(NamedTuple):
    X: Array
    rows: Rows = Rows()
    absolute: bool = False  # `row_scale` is σ_i itself, in place of the learned σ

    @classmethod
    def training(cls, problem: Problem, purpose: str) -> "Cases":
        X, _, rows = problem.training(purpose)
        return cls(X, rows)

    def take(self, which: slice | Array) -> "Cases":
        return Cases(self.X[which], self.rows.take(which), self.absolute)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Results have one row for each row of data and one column for each draw."""

    joint: Joint
    draws: Values

    @property
    def law(self) -> Likelihood:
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

    def thinned(self, count: int) -> "Predictor":
        """With at most `count` evenly spaced draws."""
        kept = np.linspace(0, self.count - 1, min(count, self.count)).astype(int)
        return Predictor(self.joint, {name: self.values[name][None, kept] for name in self.draws})

    def blocks(self, n: int) -> list[slice]:
        """Blocks of rows whose draws take a few megabytes."""
        return slices(n, 2**19 // self.count)

    def mean(self, cases: Cases) -> Array:
        """Of the line, over the draws."""
        line = np.mean(self.values["intercept"]) + cases.X @ self.values["coef"].mean(axis=0)
        return line if cases.rows.offset is None else line + cases.rows.offset

    def line(self, cases: Cases) -> Array:
        line = cases.X @ self.values["coef"].T
        line += self.values["intercept"]
        return line if cases.rows.offset is None else line + cases.rows.offset[:, None]

    def scale(self, cases: Cases) -> Array:
        """The noise's scale, in a shape that broadcasts against `line`."""
        rows = cases.rows
        rows = rows if rows.row_scale is None else rows._replace(row_scale=rows.row_scale[:, None])
        return np.atleast_2d(self.law.scale(self.values, rows, absolute=cases.absolute))

    def observations(self, cases: Cases, random: np.random.Generator) -> Array:
        noise = self.law.sample(random, (len(cases.X), self.count), self.values)
        return self.line(cases) + self.scale(cases) * noise

    def log_likelihood(self, cases: Cases, y: Array) -> tuple[Array, Array]:
        """Of one copy of each row; and the standardised residuals."""
        scale = self.scale(cases)
        residual = (y[:, None] - self.line(cases)) / scale
        return self.law.log_density(residual, self.values) - np.log(scale), residual

    @cached_property
    def _even_noise(self) -> Array:
        """The noise law's evenly spaced quantiles, dealt to the draws in a fixed random order.

        Every row gets the same ones, so its interval does not depend on the rows beside it.
        """
        ranks = np.random.default_rng(0).permutation(self.count)
        return self.law.quantile((ranks + 0.5) / self.count, self.values)

    def summarize(self, cases: Cases, tails: tuple[float, float], observation: bool) -> Array:
        """mean, sd, lower and upper of the line; then sd, lower and upper of an observation."""
        result = np.full((len(cases.X), 7), np.nan)
        noise, variance = self._even_noise, self.law.variance(self.values)

        def fill(block: slice) -> None:
            part, out = cases.take(block), result[block]
            line = self.line(part)
            out[:, 0] = line.mean(axis=1)
            line -= out[:, :1]
            out[:, 1] = np.sqrt(np.einsum("ij,ij->i", line, line) / max(self.count - 1, 1))
            if observation:
                scale = self.scale(part)
                with np.errstate(invalid="ignore"):  # no noise times an infinite variance
                    spread = np.where(scale == 0, 0.0, scale**2 * variance)
                out[:, 4] = np.sqrt(out[:, 1] ** 2 + spread.mean(axis=1))
                out[:, 5:] = out[:, :1] + _quantiles(line + scale * noise, tails)
            out[:, 2:4] = out[:, :1] + _quantiles(line, tails)

        parallel_map(fill, self.blocks(len(cases.X)), most=8)
        return result


def _quantiles(draws: Array, levels: tuple[float, float]) -> Array:
    """As `np.quantile` along rows, by a sort in place, which is several times faster."""
    draws.sort(axis=1)
    at = np.array(levels) * (draws.shape[1] - 1)
    below = draws[:, np.floor(at).astype(int)]
    return below + at % 1 * (draws[:, np.ceil(at).astype(int)] - below)
