"""Observation models for ordered levels, in which thresholds cut a latent variable η + ε."""

from abc import abstractmethod
from typing import NamedTuple

from .._data.rows import Rows
from .._util.types import Array, Numeric, Values
from .family import Family

THRESHOLD = "threshold"
"""The name under which results show the thresholds, in the intercept's place."""


class GapColumns(NamedTuple):
    """What the logs of the gaps add to the working regression of IRLS.

    Their changes are the coefficients of the columns `X`. The part of the likelihood that involves
    a gap and not η acts as a Normal prior on that change, with this `mean` and `sd`.
    """

    X: Array
    mean: Array
    sd: Array


class Cumulative(Family):
    """y is the position of a level, counting from 0."""

    @property
    def known(self) -> bool:
        """The gaps between the thresholds count as part of the intercept, and not as noise."""
        return True

    @abstractmethod
    def above(self, level: int, eta: Numeric, values: Values) -> Array:
        """Return the probability of a level above this one."""

    @abstractmethod
    def probability(self, level: int, eta: Numeric, values: Values) -> Array:
        """Return the probability of this level."""

    @abstractmethod
    def gap_columns(self, eta: Array, values: Values, rows: Rows) -> GapColumns: ...
