"""The penalty that a prior implies for the MAP estimate."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from .._data.design import Design
from .._data.statistics.partialled_out import PartialledOut
from .._util.types import Array, Numeric


class Penalty(ABC):
    """The penalty −2σ²·log p(θ). The MAP minimises ‖y − Xθ‖² plus this. A zero weight is flat."""

    names: ClassVar[tuple[str, ...]]  # These are the model's arguments that set the weights.
    symbols: ClassVar[tuple[str, ...]]
    formula: ClassVar[str]

    def __init__(self, *weights: Numeric) -> None:
        self.weights = np.array(np.broadcast_arrays(*weights), dtype=float)

    def __getitem__(self, columns: Array) -> Self:
        return type(self)(*self.weights[:, columns])

    def __mul__(self, factor: float) -> Self:
        return type(self)(*(factor * self.weights))

    def among(self, count: int, positions: Array) -> Self:
        """Get the penalty on `count` columns, of which only those at `positions` are penalised."""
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
        """Half the second derivative of the penalty along each coefficient, away from zero."""

    @property
    def kink(self) -> Array:
        """The slope of the penalty along each coefficient, just above zero."""
        return 0 * self.weights[0]

    @abstractmethod
    def value(self, coef: Array) -> float: ...

    @abstractmethod
    def solve(self, X: Array, y: Array) -> tuple[Array, Array]:
        """Return the minimiser, and the columns among which it is not unique."""

    def near(self, X: Array, y: Array, start: Array) -> Array:
        """Return any minimiser, warm-started from zero or from the solution for similar data."""
        return self.solve(X, y)[0]

    @abstractmethod
    def path(self, X: Array, y: Array, grid: Array, share_ties: bool = True) -> Array:
        """Return the minimiser for each multiple of this penalty in `grid`."""

    @abstractmethod
    def grid_ends(self, X: Array, y: Array, wide: bool) -> tuple[float, float]:
        """Get a multiple that shrinks the fit to nearly nothing and one that hardly changes it."""

    @abstractmethod
    def degrees_of_freedom(self, X: Array, coef: Array) -> float: ...

    @abstractmethod
    def closed_form(self, X: Array, y: Array, coef: Array, weights: Array) -> Array:
        """Return the textbook solution for centred rows. The lasso takes its signs from `coef`."""

    def left_out(
        self, reduced: PartialledOut, rows: Design, grid: Array
    ) -> Iterator[tuple[Array, Array]] | None:
        """Yield blocks of rows with their leave-one-out residuals, if those have a closed form."""
        return None
