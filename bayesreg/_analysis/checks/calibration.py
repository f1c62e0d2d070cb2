"""How well a fit predicts a yes/no response or a count: its calibration and discrimination."""

from typing import NamedTuple, Self

import numpy as np

from ..._core.family import Family
from ..._data.rows import sample_positions
from ..._util.types import Array
from ..fit import Fit
from ..validation.held_out import HeldOut

_PARTS = 20  # into which each row is split
_MOST_BLUR = 0.2  # on the scale of the link


class Bins(NamedTuple):
    """Of rows with like predictions. Each mean is for one trial."""

    size: Array
    predicted: Array
    observed: Array
    error: Array  # of `observed`, if the predictions are right


class Forecasts(NamedTuple):
    """Parts of rows, with what was predicted. `y` and `variance` are for all trials and copies.

    Leaving a row out moves its prediction a little away from its outcome, so predictions would
    sort like rows by their outcomes. `rank` blurs them by just enough to hide that.
    """

    size: Array  # trials times copies
    predicted: Array  # for one trial
    y: Array
    variance: Array
    rank: Array

    @classmethod
    def of(cls, fit: Fit, held: HeldOut | None) -> Self:
        """The forecasts for the `held` rows, or else for some of the fit's own."""
        family, every = fit.problem.family, fit.problem.training
        assert family
        rows = every.take(held.positions if held else sample_positions(len(every.y), 10_000))
        draws = fit.predictor.thinned(200).linear_predictor(rows)
        predicted = (
            held.scores.predicted / rows.trials if held else family.inverse_link(draws).mean(axis=1)
        )
        predicted = inside(family, predicted)
        eta, share = family.link(predicted), rows.counts / _PARTS
        variance = family.variance(eta, fit.at_medians.joint.hyperparameters, rows)
        blur = np.minimum(draws.std(axis=1), _MOST_BLUR)
        rank = np.random.default_rng(0).normal(eta, blur, (_PARTS, len(eta))).ravel()
        whole = rows.trials * share, predicted, rows.y * share, variance * share
        size, predicted, y, variance = (np.tile(part, _PARTS) for part in whole)
        return cls(size, predicted, y, variance, rank)

    def bins(self, most: int = 10) -> Bins:
        """Half the edges share out the rows, and half the expected events, which may be rare."""
        order, count = np.argsort(self.rank), np.clip(round(self.size.sum()) // 25, 2, most)
        mass = self.size / self.size.sum() + self.expected / self.expected.sum()
        middle = np.cumsum(mass[order]) - mass[order] / 2
        at = np.empty(len(order), int)
        at[order] = np.unique(middle * count // 2, return_inverse=True)[1]
        size, expected, y, variance = (
            np.bincount(at, part) for part in (self.size, self.expected, self.y, self.variance)
        )
        return Bins(size, expected / size, y / size, np.sqrt(variance) / size)

    @property
    def expected(self) -> Array:
        return self.size * self.predicted

    def roc(self) -> tuple[Array, Array]:
        """The shares of failures and of successes that rank above each threshold."""
        at = np.unique(-self.rank, return_inverse=True)[1]
        totals = (np.append(0, np.cumsum(np.bincount(at, v))) for v in (self.size - self.y, self.y))
        failures, successes = (total / (total[-1] or np.nan) for total in totals)
        return failures, successes

    @property
    def auc(self) -> float:
        failures, successes = self.roc()
        return float(np.diff(failures) @ (successes[1:] + successes[:-1]) / 2)

    def brier(self, predicted: Array | float) -> float:
        squares = self.y * (1 - predicted) ** 2 + (self.size - self.y) * predicted**2
        return float(squares.sum() / self.size.sum())


def inside(family: Family, mean: Array) -> Array:
    """Kept where the link is finite."""
    return np.clip(mean, 1e-12, 1 - 1e-12 if family.bounded else np.inf)
