"""The sufficient statistics of a regression with Gaussian noise, in a form that merges."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._linalg.qr import factorize, triangle
from ..._linalg.sparse import SparseMatrix, is_sparse
from ..._linalg.sparse_qr import factorize_sparse, plain_moments
from ..._util.errors import InputError, listed
from ..._util.threads import slices
from ..._util.types import Array, Numeric
from ..design import Design
from ..encoding.factor import check_same_state
from ..formula.functions import check_width
from ..ranges import Ranges, ranges_of
from ..schema import Schema
from ..tables.row_values import LARGEST
from .weighted import weighted_blocks


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """A triangular factor of the weighted rows, and the unweighted moments of the columns.

    Each vector, and each row of `factor[:, 1:]`, has an entry for each column of X and then for y.
    """

    origin: Array  # a value from each column, so that a constant column is exactly zero below
    factor: Array  # FᵀF = AᵀΩA for A = [1, X − origin, y − origin], with F[1:, 0] = 0
    count: float  # N = Σk_i
    plain_mean: Array  # from the origin, weighted by the counts alone
    plain_squares: Array  # Σk_i(x_i − mean)²

    @classmethod
    def of(cls, rows: Design, like: "SufficientStatistics | None" = None) -> Self:
        """Reduce the rows. Statistics `like` these, of the same X, save a second pass over it."""
        if "trials" in rows.columns:  # A row stands for its trials.
            rows = replace(rows, y=rows.y / rows.trials, counts=rows.observations, columns={})
        if rows.offset.any():
            rows = replace(rows, y=rows.net_response, offset=0.0)
        if is_sparse(rows.X) and len(rows.y) < rows.X.shape[1] + 2:  # The factor would be as large.
            rows = replace(rows, X=np.asarray(rows.X))
        X, y, n = rows.X, rows.y, len(rows.y)
        picks = np.linspace(0, n - 1, min(n, 9)).astype(int)
        origin = np.sort(np.column_stack([X[picks], y[picks]]), axis=0)[len(picks) // 2]
        count = float(rows.counts.sum())
        with np.errstate(over="ignore", invalid="ignore"):  # An overflow is refused below, by name.
            route: Any = factorize_sparse if is_sparse(X) else factorize
            if rows.row_cov is None:
                factor = route(X, y, rows.total_weights, origin)
            else:
                parts = [triangle(block) for _, block in weighted_blocks(rows, origin)]
                factor = triangle(np.vstack(parts))
            if like is not None:
                count, squares = like.count, like.plain_squares
                mean = like.plain_mean + (like.origin - origin)
            elif rows.weights is None:
                mean, squares = factor[0, 1:] / factor[0, 0], _squares(factor[1:, 1:])
            else:
                mean, squares = _plain_moments(rows, origin, count)
        statistics = cls(origin, factor, count, mean, squares)
        statistics._check_range(rows)
        return statistics

    def _check_range(self, rows: Design) -> None:
        extreme = np.maximum(self.factor.max(axis=0), -self.factor.min(axis=0))
        size = extreme[1:] / abs(self.factor[0, 0])
        fits = (size <= LARGEST) & ((size >= 1 / LARGEST) | (size == 0))
        level = np.abs(self.origin)
        fits &= (level <= LARGEST) & ((size > 0) | (level >= 1 / LARGEST) | (level == 0))
        if not fits.all():
            name = (*rows.schema.features.names, rows.schema.response)[int(fits.argmin())]
            raise InputError(
                f"The values of {name!r} are too large or too small to square safely (the limits "
                f"are {1 / LARGEST:g} and {LARGEST:g}). Change its units."
            )

    @property
    def total_weight(self) -> float:
        """The total weight Σk_i·ω_i."""
        return float(self.factor[0, 0] ** 2)

    @cached_property
    def mean(self) -> Array:
        """The ω-weighted means."""
        return self.origin + self.factor[0, 1:] / self.factor[0, 0]

    def centre(self, intercept: bool) -> Array:
        """Return the point that `matrix` and `spread` measure from: the mean, or else 0."""
        return self.mean if intercept else np.zeros_like(self.mean)

    def matrix(self, intercept: bool) -> Array:
        """Return a small matrix with the same cross-products as √Ω·([X, y] − centre)."""
        centred = self.factor[1:, 1:]
        return centred if intercept else np.vstack([self.factor[0, 0] * self.mean, centred])

    def spread(self, intercept: bool) -> Array:
        """Return the unweighted sds with divisor N, or root mean squares without an intercept."""
        variance = self.plain_squares / self.count
        return np.sqrt(variance if intercept else variance + (self.origin + self.plain_mean) ** 2)

    def equivalent_rows(self, origin: Numeric) -> tuple[Array, float, float]:
        """Return rows of [X, y] − origin, a weight ω and a count k that have the same likelihood.

        A pair of rows on either side of the mean stands for each row of the factor.
        """
        centred = self.factor[1:, 1:] if len(self.factor) > 1 else 0 * self.factor[:, 1:]
        steps = centred * np.sqrt(len(centred) / self.total_weight)
        rows = np.vstack([steps, -steps]) + (self.mean - origin)
        return rows, self.total_weight / self.count, self.count / len(rows)

    def columns(self, source: Array) -> Self:
        """Select the columns of X at the positions `source`, where −1 is a column of zeros."""
        source = np.append(source, len(self.origin) - 1).astype(int)

        def pick(values: Array) -> Array:
            return np.where(source >= 0, values[..., source], 0.0)

        factor = np.column_stack([self.factor[:, 0], pick(self.factor[:, 1:])])
        moments = pick(self.plain_mean), pick(self.plain_squares)
        return type(self)(pick(self.origin), factor, self.count, *moments)

    def __add__(self, other: Self) -> Self:
        # Measure from the heavier chunk: its origin is the better guide to the mean.
        if other.total_weight > self.total_weight:
            return other + self
        shift = other.origin - self.origin
        moved = other.factor.copy()
        moved[0, 1:] += moved[0, 0] * shift
        count = self.count + other.count
        gap = other.plain_mean + shift - self.plain_mean
        return type(self)(
            self.origin,
            triangle(np.vstack([self.factor, moved])),
            count,
            self.plain_mean + gap * (other.count / count),
            self.plain_squares + other.plain_squares + gap**2 * (self.count * other.count / count),
        )


def _squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->j", matrix, matrix)


def _plain_moments(rows: Design, origin: Array, count: float) -> tuple[Array, Array]:
    counts = rows.counts
    if isinstance(rows.X, SparseMatrix):
        of_X = plain_moments(rows.X, counts, origin[:-1])
        of_y = _plain_moments(replace(rows, X=np.empty((len(counts), 0))), origin[-1:], count)
        return np.append(of_X[0], of_y[0]), np.append(of_X[1], of_y[1])
    blocks = slices(len(counts), 2**17 // len(origin))

    def shifted(block: slice) -> Array:
        return np.column_stack([rows.X[block], rows.y[block]]) - origin

    mean = np.sum([counts[b] @ shifted(b) for b in blocks], axis=0) / count
    return mean, np.sum([counts[b] @ (shifted(b) - mean) ** 2 for b in blocks], axis=0)


def _offsets(schema: Schema) -> list[str]:
    """Return the offsets as the user would spell them."""
    terms = sorted(f"offset({factor.name})" for factor in schema.offsets)
    if "offset" not in schema.row_arguments:
        return terms
    column = schema.row_arguments["offset"]
    return [*terms, "offset=…" if column is None else f"offset={column}"]


@dataclass(frozen=True, eq=False, repr=False)
class Compressed:
    """A data set reduced to O(p²) numbers by `bayesreg.compress`.

    Every model with plain Gaussian noise takes it in place of the data. `a + b` is what one pass
    over the rows of both would give; a factor's level need not occur in both.
    """

    _schema: Schema
    _statistics: SufficientStatistics
    _rows: int
    _dropped: int = 0
    _unweighted: int = 0
    _ranges: Ranges = field(default_factory=dict)  # These are kept only in place of the rows.

    @classmethod
    def _of(cls, rows: Design) -> Self:
        return cls(
            rows.schema,
            SufficientStatistics.of(rows),
            len(rows.y),
            len(rows.dropped),
            rows.unweighted,
        )

    @classmethod
    def _in_place_of(cls, rows: Design) -> Self:
        """Compress rows that will not be kept, and so note the range of each predictor."""
        return replace(cls._of(rows), _ranges=ranges_of(rows))

    @property
    def names(self) -> list[str]:
        """The names of the features, with one for each level of a factor."""
        features = self._schema.features
        return list((features.completed_in(()) if features.added else features).names)

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Compressed):
            return NotImplemented
        mine, theirs = self._schema, other._schema
        for what, a, b in [
            ("responses", mine.response, theirs.response),
            ("intercepts", mine.intercept, theirs.intercept),
            ("offsets", _offsets(mine), _offsets(theirs)),
            ("kinds of weight", sorted(mine.row_arguments), sorted(theirs.row_arguments)),
        ]:
            if a != b:
                raise InputError(f"The chunks have different {what}: {listed([a, b])}.")
        check_same_state(mine.response, mine.response_state, theirs.response_state)
        features = mine.features.merged(theirs.features)
        check_width(len(features.names), self._rows + other._rows)
        twin = {factor.name: factor for factor in theirs.offsets}
        offsets = tuple(factor.merged(twin[factor.name]) for factor in mine.offsets)
        return type(self)(
            replace(mine, features=features, offsets=offsets),
            self._aligned(features.names) + other._aligned(features.names),
            self._rows + other._rows,
            self._dropped + other._dropped,
            self._unweighted + other._unweighted,
            {
                name: extent.merged(other._ranges[name])
                for name, extent in self._ranges.items()
                if name in other._ranges
            },
        )

    def __radd__(self, other: Any) -> Self:
        """Allow the built-in `sum`, which starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def _aligned(self, names: tuple[str, ...]) -> SufficientStatistics:
        position = {name: j for j, name in enumerate(self._schema.features.names)}
        return self._statistics.columns(np.array([position.get(name, -1) for name in names]))

    def __repr__(self) -> str:
        return (
            f"Compressed({self._rows:,} rows, response {self._schema.response!r}, "
            f"{len(self.names):,} features: {listed(self.names, 5)})"
        )
