"""What a prior looks like to the MAP."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from .._data.design import Design
from .._data.statistics.partialled_out import PartialledOut
from .._util.types import Array, Numeric


class Penalty(ABC):
    """−2σ²·log p(θ), so that the MAP minimises ‖y − Xθ‖² plus this. A weight of zero is flat."""

    names: ClassVar[tuple[str, ...]]  # of the weights, as options of the model
    symbols: ClassVar[tuple[str, ...]]
    formula: ClassVar[str]

    def __init__(self, *weights: Numeric) -> None:
        self.weights = np.array(np.broadcast_arrays(*weights), dtype=float)

    def __getitem__(self, columns: Array) -> Self:
        return type(self)(*self.weights[:, columns])

    def __mul__(self, factor: float) -> Self:
        return type(self)(*(factor * self.weights))

    def among(self, count: int, positions: Array) -> Self:
        """On `count` columns, of which all but these are flat."""
        weights = np.zeros((len(self.weights), count))
        weights[:, positions] = self.weights
        return type(self)(*weights)

    @property
    @abstractmethod
    def sparse(self) -> bool:
        """Whether the MAP can have exact zeros."""

    @property
    @abstractmethod
    def curvature(self) -> Array:
        """Half the second derivative along each coefficient, away from zero."""

    @abstractmethod
    def value(self, coef: Array) -> float: ...

    @abstractmethod
    def solve(self, X: Array, y: Array) -> tuple[Array, Array]:
        """The minimiser, and the columns among which it is not unique."""

    def near(self, X: Array, y: Array, start: Array) -> Array:
        """Some minimiser, from `start`, which is zero or this method's answer for like data."""
        return self.solve(X, y)[0]

    @abstractmethod
    def path(self, X: Array, y: Array, grid: Array, share_ties: bool = True) -> Array:
        """The minimiser for each multiple, in `grid`, of this penalty."""

    @abstractmethod
    def grid_ends(self, X: Array, y: Array, wide: bool) -> tuple[float, float]:
        """A multiple that leaves next to nothing of the fit, and one that hardly changes it."""

    @abstractmethod
    def degrees_of_freedom(self, X: Array, coef: Array) -> float: ...

    @abstractmethod
    def closed_form(self, X: Array, y: Array, coef: Array, weights: Array) -> Array:
        """The textbook's minimiser for centred rows, given the signs of `coef` if it needs them."""

    def left_out(
        self, reduced: PartialledOut, rows: Design, grid: Array
    ) -> Iterator[tuple[Array, Array]] | None:
        """Blocks of rows with their leave-one-out residuals, where those have a closed form."""
        return None
