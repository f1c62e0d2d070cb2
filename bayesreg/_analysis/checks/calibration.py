"""How well a fit predicts a yes/no response or a count: its calibration and discrimination."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from ..._core.family import Family, trials
from ..._util.types import Array
from ..fit import Fit
from ..predict.predictor import Cases, some_rows
from ..validation.held_out import HeldOut
from . import dispersion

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
        """The left-out rows; or else some of the fit's own."""
        family, (_, y, rows) = fit.problem.family, fit.problem.training("A calibration check")
        assert family
        at = held.positions if held else some_rows(len(y), 10_000)
        y, rows = y[at], rows.take(at)
        m, copies = trials(rows) * np.ones(len(at)), 1.0 if rows.counts is None else rows.counts
        few = fit.predictor.thinned(200)
        line = few.linear_predictor(Cases.training(fit.problem, "").take(at))
        predicted = (y - held.scores.residual) / m if held else family.mean(line).mean(axis=1)
        predicted = inside(family, predicted)
        eta, share = family.link(predicted), copies / _PARTS
        variance = family.variance(eta, m, fit.at_medians.joint.hyperparameters)
        blur = np.minimum(line.std(axis=1), _MOST_BLUR)
        rank = np.random.default_rng(0).normal(eta, blur, (_PARTS, len(eta))).ravel()
        whole = m * share, predicted, y * share, variance * share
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


def findings(fit: Fit, held: HeldOut | None) -> Iterator[tuple[str, str]]:
    """As a `Finding` has them."""
    if fit.diagnostics._misfit:  # these checks take the family's variance to be right
        return
    if held:  # on its own rows, any fit that shrinks looks too timid
        yield from _miscalibration(fit, held)
    if dispersion.is_testable(fit.problem):
        zeros = dispersion.zeros(fit.problem, fit.run)
        if zeros.sds > dispersion.CLEAR and zeros.observed > 1.1 * zeros.expected + 0.01:
            yield (
                "there are too many zeros",
                f"{zeros.observed:.0%} of the rows are zero, where the fit expects "
                f"{zeros.expected:.0%}. Fit whether a row is above zero, as in 'I(y > 0) ~ …' with "
                "family='binomial', apart from how far above it is.",
            )


def _miscalibration(fit: Fit, held: HeldOut) -> Iterator[tuple[str, str]]:
    bins = Forecasts.of(fit, held).bins()
    gaps = bins.observed - bins.predicted
    # The added term keeps a bin that expects next to no event from deciding it.
    scores = gaps / np.hypot(bins.error, 0.5 / bins.size)
    bounded = fit.problem.family and fit.problem.family.bounded
    room = np.minimum(bins.predicted, 1 - bins.predicted) if bounded else bins.predicted
    worst = int(np.abs(scores).argmax())
    if special.chdtrc(len(scores), scores @ scores) < 0.002 and abs(gaps / room)[worst] > 0.15:
        yield (
            "its predictions are miscalibrated",
            f"Where the fit predicts about {bins.predicted[worst]:.3g}, the left-out rows average "
            f"{bins.observed[worst]:.3g}. Add splines such as bs(x, df=4) or interactions, and "
            "learn any scale that you fixed.",
        )


def quantile_residuals(fit: Fit, which: Array) -> Array:
    """Standard normal if the model is right, by a random split of each y's own probability."""
    family, (_, y, _) = fit.problem.family, fit.problem.training("A residual check")
    assert family
    cases, values, y = (
        Cases.training(fit.problem, "").take(which),
        fit.at_medians.joint.hyperparameters,
        y[which],
    )
    eta, m = fit.predictor.mean(cases), trials(cases.rows)
    own = np.exp(family.kernel(y, eta, m, values) + family.constant(y, m))
    share = family.cdf(y, eta, m, values) - own * np.random.default_rng(0).random(len(y))
    return special.ndtri(np.clip(share, 1e-12, 1 - 1e-12))
