"""What the draws say about rows: the line, a new observation, and an observed one's density."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._util.threads import parallel_map, slices
from .._util.types import Array, Values
from ..model import Spec
from ..models.noise import noise_scale


class Rows(NamedTuple):
    X: Array
    row_scale: Array | None = None  # 1/√ω_i; None where all are 1
    Z: Array | None = None  # centred as in training
    absolute: bool = False  # `row_scale` is σ_i itself, in place of the learned σ

    def take(self, rows: slice | Array) -> "Rows":
        X, row_scale, Z = (part if part is None else part[rows] for part in self[:3])
        return Rows(X, row_scale, Z, self.absolute)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Predictor:
    """Results have one row for each row of data and one column for each draw."""

    spec: Spec
    draws: Values

    @cached_property
    def values(self) -> Values:
        """Every parameter, fixed or drawn, with the chains laid end to end."""
        drawn = {name: d.reshape(self.count, *d.shape[2:]) for name, d in self.draws.items()}
        return {"intercept": 0.0} | self.spec.hyperparameters | drawn

    @property
    def count(self) -> int:
        chains, draws, _ = self.draws["coef"].shape
        return chains * draws

    def thinned(self, count: int) -> "Predictor":
        """With at most `count` evenly spaced draws."""
        kept = np.linspace(0, self.count - 1, min(count, self.count)).astype(int)
        return Predictor(self.spec, {name: self.values[name][None, kept] for name in self.draws})

    def blocks(self, n: int) -> list[slice]:
        """Blocks of rows whose draws take a few megabytes."""
        return slices(n, 2**19 // self.count)

    def line(self, X: Array) -> Array:
        line = X @ self.values["coef"].T
        line += self.values["intercept"]
        return line

    def scale(self, rows: Rows) -> Array:
        """The noise's scale, in a shape that broadcasts against `line`."""
        values = self.values
        if rows.absolute:
            values = {name: values[name] for name in values.keys() & {"scatter"}} | {"sigma": 1.0}
        row_scale = None if rows.row_scale is None else rows.row_scale[:, None]
        return np.atleast_2d(noise_scale(values, row_scale, rows.Z))

    def observations(self, rows: Rows, random: np.random.Generator) -> Array:
        noise = self.spec.law.sample(random, (len(rows.X), self.count), self.values)
        return self.line(rows.X) + self.scale(rows) * noise

    def log_likelihood(self, rows: Rows, y: Array) -> tuple[Array, Array]:
        """Of one copy of each row; and the standardised residuals."""
        scale = self.scale(rows)
        residual = (y[:, None] - self.line(rows.X)) / scale
        return self.spec.law.log_density(residual, self.values) - np.log(scale), residual

    @cached_property
    def _even_noise(self) -> Array:
        """The noise law's evenly spaced quantiles, dealt to the draws in a fixed random order.

        Every row gets the same ones, so its interval does not depend on the rows beside it.
        """
        ranks = np.random.default_rng(0).permutation(self.count)
        return self.spec.law.quantile((ranks + 0.5) / self.count, self.values)

    def summarize(self, rows: Rows, tails: tuple[float, float], observation: bool) -> Array:
        """mean, sd, lower and upper of the line; then sd, lower and upper of an observation."""
        result = np.full((len(rows.X), 7), np.nan)
        noise, variance = self._even_noise, self.spec.law.variance(self.values)

        def fill(block: slice) -> None:
            part, out = rows.take(block), result[block]
            line = self.line(part.X)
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

        parallel_map(fill, self.blocks(len(rows.X)), most=8)
        return result


def _quantiles(draws: Array, levels: tuple[float, float]) -> Array:
    """As `np.quantile` along rows, by a sort in place, which is several times faster."""
    draws.sort(axis=1)
    at = np.array(levels) * (draws.shape[1] - 1)
    below = draws[:, np.floor(at).astype(int)]
    return below + at % 1 * (draws[:, np.ceil(at).astype(int)] - below)
