"""How well a fit predicts a response whose mean has a link: its calibration and discrimination."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from ..._data.rows import Rows, sample_positions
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
        few = fit.predictor.thinned(200)
        draws = few.linear_predictor(rows)
        predicted = (
            held.scores.predicted / rows.trials
            if held
            else few.trial_means(rows, draws).mean(axis=1)
        )
        predicted = model.kind.inside(predicted)
        parts = max(_FEWEST_PARTS, _ALL_PARTS // len(predicted))
        eta, share = model.link(predicted), rows.counts / parts
        variance = model.variance(model.eta_at(predicted, fit.medians, rows), fit.medians, rows)
        blur = np.minimum(draws.std(axis=1), _MOST_BLUR)
        rank = streams.fixed().normal(eta, blur, (parts, len(eta))).ravel()
        whole = rows.trials * share, predicted, rows.y * share, variance * share
        size, predicted, y, variance = (np.tile(part, parts) for part in whole)
        return cls(size, predicted, y, variance, rank)

    def bins(self, most: int = 10) -> Bins:
        """Bin the forecasts so that both rows and expected events are spread over the bins."""
        at = self.bin_of_each(most)
        size, expected, y, variance = (
            np.bincount(at, part) for part in (self.size, self.expected, self.y, self.variance)
        )
        return Bins(size, expected / size, y / size, np.sqrt(variance) / size)

    def level_bins(self, fit: Fit, most: int = 5) -> Bins:
        """Return the bins of an ordered response, with the share at each level as a row."""
        model, values, rows = fit.problem.cumulative, fit.medians, Rows(None)
        distinct, back = np.unique(self.predicted, return_inverse=True)
        eta, at = model.eta_at(distinct, values, rows), self.bin_of_each(most)
        levels, size = range(len(fit.problem.schema.levels)), np.bincount(at, self.size)

        def means(parts: Iterable[Array]) -> Array:
            return np.array([np.bincount(at, self.size * part) / size for part in parts])

        predicted = means(model.probability(k, eta, values)[back] for k in levels)
        observed = means(self._levels == k for k in levels)
        return Bins(size, predicted, observed, np.sqrt(predicted * (1 - predicted) / size))

    def bin_of_each(self, most: int) -> Array:
        order, count = np.argsort(self.rank), np.clip(round(self.size.sum()) // 25, 2, most)
        mass = self.size / self.size.sum() + self.expected / self.expected.sum()
        middle = np.cumsum(mass[order]) - mass[order] / 2
        at = np.empty(len(order), int)
        at[order] = np.unique(middle * count // 2, return_inverse=True)[1]
        return at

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

    @property
    def concordance(self) -> float:
        """The share of the pairs at different levels that are ranked in the order of those."""
        order = np.argsort(self.rank)
        size, levels = self.size[order], self._levels[order]
        right = pairs = 0.0
        for level in np.unique(levels)[1:]:
            own, below = size * (levels == level), np.cumsum(size * (levels < level))
            right, pairs = right + own @ below, pairs + own.sum() * below[-1]
        return right / pairs if pairs else np.nan

    @property
    def _levels(self) -> Array:
        return np.round(self.y / self.size)

    def brier(self, predicted: Array | float) -> float:
        squares = self.y * (1 - predicted) ** 2 + (self.size - self.y) * predicted**2
        return float(squares.sum() / self.size.sum())
