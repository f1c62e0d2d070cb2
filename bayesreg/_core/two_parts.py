"""A response with a hurdle: whether it is above zero, and then how large it is."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import special

from .._data.design import Design
from .._data.rows import Rows
from .._util.errors import InputError
from .._util.types import Array, Numeric, Values
from .family import Family
from .kinds import Count, Linked, Positive


class WithHurdle(Linked):
    """The words for a response of which η describes only the values above zero.

    Attributes:
        ratio_above_zero: The name of e^θ. The `ratio` is that of the overall means.
    """

    has_hurdle, ratio = True, "ratio of means"
    other_terms = ("the hurdle's terms",)
    ratio_above_zero: ClassVar[str]

    def check_invertible(self) -> None:
        raise InputError(
            "inverse_predict cannot invert a Hurdle, whose mean has two parts. Use marginal_means "
            "on a grid, and see where it crosses the reading."
        )

    def multiplied(self, response: str) -> str:
        return f"the {self.logged} of {response} above zero"

    def link_name(self, response: str) -> str:
        return f"log of {self.multiplied(response)}"

    def notes(self) -> list[str]:
        return ["Neither part is the effect on the mean, which posterior.marginal_effects() gives."]

    def link_notes(self, response: str) -> list[str]:
        return [
            f"The link scale describes only how large {response!r} is above zero. For the overall "
            "mean, through the hurdle too, leave out scale."
        ]


class CountOrZero(WithHurdle, Count):
    """A count whose zeros have a regression of their own."""

    ratio_above_zero = Count.ratio


class AmountOrZero(WithHurdle, Positive):
    """An amount that may be exactly zero, such as a year's medical costs."""

    ratio_above_zero = Positive.ratio

    def validate(self, rows: Design) -> None:
        super().validate(replace(rows, y=np.where(rows.y == 0, 1.0, rows.y)))


class PositiveCount(Count):
    """The counts above a hurdle."""

    limits, noun = (1.0, np.inf), "positive count"

    def inside(self, mean: Array) -> Array:
        return np.maximum(mean, 1 + 1e-12)


class TwoParts(Family):
    """A row's mean is its `probability` of being above zero, times its `positive_mean`.

    The first depends on the hurdle's terms, which are `rows.Z`, and the second on η.

    Attributes:
        hurdle_site: The hyperparameter that holds the hurdle's intercept, and then its slopes.
    """

    kind: ClassVar[WithHurdle]
    hurdle_site: ClassVar[str]

    @abstractmethod
    def log_odds(self, values: Values, rows: Rows) -> Numeric:
        """Return the log odds that y is above zero."""

    @abstractmethod
    def positive_mean(self, eta: Numeric, values: Values) -> Numeric:
        """Return the mean of y, given that it is above zero."""

    @abstractmethod
    def per_sd(self, coef: Array) -> Array:
        """Convert the hurdle's coefficients to those of centred columns with an sd of 1."""

    def probability(self, values: Values, rows: Rows) -> Numeric:
        return special.expit(self.log_odds(values, rows))

    def trial_mean(self, eta: Numeric, values: Values, rows: Rows) -> Numeric:
        return self.probability(values, rows) * self.positive_mean(eta, values)
