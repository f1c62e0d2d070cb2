"""How well a fit predicts a response whose mean has a link: its calibration and discrimination."""

from typing import NamedTuple, Self

import numpy as np

from ..._data.rows import sample_positions
from ..._util import streams
from ..._util.types import Array
from ..fit import Fit
from ..validation.held_out import HeldOut

_FEWEST_PARTS, _ALL_PARTS = 20, 20_000  # Rows are split into fractions: so many each, or in all.
_MOST_BLUR = 0.2  # on the scale of the link


class Bins(NamedTuple):
    """Groups of rows with similar predictions. Each mean is for one trial."""

    size: Array
    predicted: Array
    observed: Array
    error: Array  # the standard error of `observed`, if the predictions are right


class Forecasts(NamedTuple):
    """Fractions of rows, with their predictions. `y` and `variance` are for all trials and copies.

    Leaving a row out moves its prediction slightly away from its outcome, so the predictions would
    sort similar rows by their outcomes. `rank` adds just enough noise to hide that.
    """

    size: Array  # trials times copies
    predicted: Array  # for one trial
    y: Array
    variance: Array
    rank: Array

    @classmethod
    def of(cls, fit: Fit, held: HeldOut | None) -> Self:
        """Return the forecasts for the `held` rows, or else for a sample of the training rows."""
        model, every = fit.problem.likelihood, fit.problem.training
        rows = every.take(held.positions if held else sample_positions(len(every.y), 10_000))
        draws = fit.predictor.thinned(200).linear_predictor(rows)
        predicted = (
            held.scores.predicted / rows.trials if held else model.inverse_link(draws).mean(axis=1)
        )
        predicted = model.kind.inside(predicted)
        parts = max(_FEWEST_PARTS, _ALL_PARTS // len(predicted))
        eta, share = model.link(predicted), rows.counts / parts
        variance = model.variance(eta, fit.medians, rows)
        blur = np.minimum(draws.std(axis=1), _MOST_BLUR)
        rank = streams.fixed().normal(eta, blur, (parts, len(eta))).ravel()
        whole = rows.trials * share, predicted, rows.y * share, variance * share
        size, predicted, y, variance = (np.tile(part, parts) for part in whole)
        return cls(size, predicted, y, variance, rank)

    def bins(self, most: int = 10) -> Bins:
        """Bin the forecasts so that both rows and expected events are spread over the bins."""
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
        """Return the shares of failures and of successes that rank above each threshold."""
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
