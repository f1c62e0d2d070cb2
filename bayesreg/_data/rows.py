"""The record of some rows of data, whether they are fitted, held out or new."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._util import streams
from .._util.types import Array, Numeric, Values
from .covariance import Covariance
from .encoding.unseen import Unseen

_MOST_COPIES = 1e15  # With more copies of a row, a float could not count them exactly.


@dataclass(frozen=True, eq=False)
class Rows:
    """Each array has one entry, or one row, for each row of data.

    Attributes:
        X: The predictors, as an array or a `SparseMatrix`. It is None inside a NumPyro function.
        y: The response, or None for rows to predict.
        counts: How many times each row was seen.
        offset: The known part of the linear predictor.
        weights: The precisions ω_i, or None if they are equal. With `row_cov`, they are those of
            the rotated rows.
        Z: The columns of the noise terms, or of a hurdle's terms.
        level: For each grouping, the row's position among its levels; negative for a new level.
        varying: The columns that have random effects, grouping by grouping.
        columns: The further columns that the observation model reads, such as `trials`.
        row_cov: A known covariance of the errors.
        absolute: Whether `weights` are 1/σ_i² themselves, in place of the fit's σ.
        unseen: The columns for levels of a factor that the fit has not seen.
        conditional: The noise's mean and sd by row and draw, given the rows correlated with it.
    """

    X: Any
    y: Numeric = None
    counts: Numeric = 1.0
    offset: Numeric = 0.0
    weights: Numeric = None
    Z: Numeric = None
    level: Numeric = None
    varying: Numeric = None
    columns: Mapping[str, Numeric] = field(default_factory=dict)
    row_cov: Covariance | None = None
    absolute: bool = False
    unseen: Unseen | None = None
    conditional: tuple[Array, Array] | None = None

    def __post_init__(self) -> None:
        for name in ("counts", "offset") if self.X is not None else ():
            if isinstance(value := getattr(self, name), float):
                object.__setattr__(self, name, np.full(len(self.X), value))

    @classmethod
    def from_arguments(cls, y: Numeric, row_scale: Numeric = None, **arguments: Numeric) -> Self:
        """Invert `arguments`, for use inside a NumPyro function."""
        present = {name: value for name, value in arguments.items() if value is not None}
        names = present.keys() & {"counts", "offset", "Z", "level", "varying"}
        weights = None if row_scale is None else 1 / row_scale**2
        return cls(None, y, weights=weights, **{n: present.pop(n) for n in names}, columns=present)

    def arguments(self) -> Values:
        """Get the keywords that describe these rows to a NumPyro function, apart from X and y."""
        arrays = self.arrays()
        if "weights" in arrays:
            arrays["row_scale"] = arrays.pop("weights") ** -0.5
        return {name: array for name, array in arrays.items() if array.size}

    def arrays(self) -> Values:
        """Return the arrays other than X and y, without any that only hold their default."""
        arrays = {
            "weights": self.weights,
            "counts": self.counts if self.has_counts else None,
            "Z": self.Z,
            "offset": self.offset if self.offset.any() else None,
            "level": self.level,
            "varying": self.varying,
        }
        return {n: array for n, array in (arrays | {**self.columns}).items() if array is not None}

    @property
    def has_counts(self) -> bool:
        return bool(np.any(self.counts != 1))

    @property
    def trials(self) -> Numeric:
        return self.columns.get("trials", 1.0)

    @property
    def observations(self) -> Array:
        """The number of single observations in each row: its copies times its trials."""
        return self.counts * self.trials

    @property
    def whole_counts(self) -> Array:
        """The number of cases in each row. A count below 2 is one case, of that weight."""
        return np.clip(np.floor(self.counts), 1, _MOST_COPIES)

    @property
    def total_weights(self) -> Array | None:
        """The weight k_i·ω_i of each row with all its copies, or None if every weight is 1."""
        if not self.has_counts:
            return self.weights
        return self.counts if self.weights is None else self.weights * self.counts

    @property
    def precisions(self) -> Array:
        """The weights ω_i, as an array even where they are equal."""
        return np.ones(len(self.X)) if self.weights is None else self.weights

    @property
    def net_response(self) -> Array:
        """The response less the offset, which is what the intercept and the predictors explain."""
        return self.y - self.offset

    @property
    def uniforms(self) -> Array:
        """A fixed uniform number for each row, which randomised residuals use."""
        return streams.fixed(zlib.crc32(self.y.tobytes())).random(self.y.shape)

    def sample_of_cases(self, most: int) -> Array:
        """Return the row of each case, or of a fixed random sample. A row repeats by its count."""
        ends = np.cumsum(self.whole_counts)
        return np.searchsorted(ends, sample_positions(int(min(ends[-1], 2.0**62)), most), "right")

    def take(self, which: Array | slice) -> Self:
        unseen = self.unseen and self.unseen._replace(X=self.unseen.X[which])
        moments = self.conditional and (self.conditional[0][which], self.conditional[1][which])
        parts = self._mapped(lambda part: part[which], "Z", "level", "varying")
        return replace(self, X=self.X[which], unseen=unseen, conditional=moments, **parts)

    def against_draws(self) -> Self:
        """Return the rows with each vector as a column, to broadcast against rows by draws."""
        return replace(self, **self._mapped(lambda part: part[:, None]))

    def marginal(self) -> Self:
        """Return the rows as independent ones, each with its marginal variance."""
        if self.row_cov is None:
            return self
        return replace(self, row_cov=None, weights=1 / self.row_cov.matrix.diagonal())

    def _mapped(self, function: Callable[[Array], Array], *matrices: str) -> dict[str, Any]:
        parts = {
            name: getattr(self, name) for name in ("y", "counts", "offset", "weights", *matrices)
        }
        mapped = {name: function(part) for name, part in parts.items() if part is not None}
        return {**mapped, "columns": {name: function(part) for name, part in self.columns.items()}}


def sample_positions(count: int, most: int) -> Array:
    """Return all positions below `count`, or a fixed random sample of `most` of them, in order."""
    if count <= most:
        return np.arange(count)
    return np.sort(streams.fixed().choice(count, most, replace=False))
