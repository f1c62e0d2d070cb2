"""The average prediction when one column is set in every row, which is called g-computation."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..._data.encoding.factor import Factor
from ..._data.new_rows import group_columns
from ..._data.rows import Rows
from ..._data.tables.column_types import floats
from ..._util.errors import InputError
from ..._util.types import Array
from ..fit import Fit
from ..predict.predictor import Predictor
from ..predict.transform import Transform
from .population import Population, RowsNeededError
from .variables import Variable

_BUDGET, _FEWEST_ROWS = 4e7, 500  # predictions in one table, and rows in a subsample
_STEP = 1e-5  # of a central difference, in sds


class Intervention:
    """The setting of one column. Only the terms that read it are encoded again.

    The results have a row for each subgroup and a column for each draw.
    """

    def __init__(
        self,
        fit: Fit,
        column: str,
        population: Population,
        transform: Transform,
        predictor: Predictor | None = None,
        random_slopes: bool = True,
    ) -> None:
        schema, rows = fit.problem.schema, population.rows
        self._column, self._population, self._transform = column, population, transform
        self._at = schema.features.reading(column)
        offsets = [factor for factor in schema.offsets if column in factor.inputs]
        offsets += [Factor(column)] * (schema.row_arguments.get("offset") == column)
        regrouped = random_slopes and any(column in grouping.inputs for grouping in schema.groups)
        if population.is_average_row and (regrouped or not transform.is_identity):
            raise RowsNeededError.of("the training rows")
        self._schema = replace(
            schema,
            features=schema.features.restricted(self._at),
            offsets=tuple(offsets),
            groups=schema.groups if regrouped else (),
        )
        self._whole = predictor or fit.predictor
        self._part = self._whole.of_columns(self._at)
        self._observed = Rows(
            rows.X[:, self._at],
            offset=self._schema.total_offset(population.read(self._inputs()), None)
            if offsets
            else 0.0,
            level=rows.level if regrouped else None,
            varying=rows.varying,
        )

    def means(self, variable: Variable) -> Array:
        """Return the average prediction at each value, by value, subgroup and draw."""
        partners = self._population.read([n for n in self._inputs() if n != self._column])
        codes, first = _distinct(partners)
        partners = partners.iloc[first]
        average = _Average(self, len(variable.values))

        def at(value: Any) -> Array:
            try:
                rows = self._encoded(partners, None if value == variable.missing_level else value)
            except InputError as error:
                if not variable.is_factor:
                    raise InputError(
                        f"The model's terms are not defined where {self._column!r} is {value:g}. "
                        "Choose other values with at=."
                    ) from error
                raise
            return average.of(rows, codes)

        return np.array([at(value) for value in variable.values])

    def slopes(self) -> Array:
        """Return the average derivative of the prediction, by central differences."""
        frame = self._population.read(self._inputs())
        x = floats(frame[self._column])
        known = ~np.isnan(x)
        sd, low, high = x[known].std() or 1.0, x[known].min(), x[known].max()
        # A logarithm is steep near zero, but a value that is zero but for rounding needs a real
        # step.
        step = _STEP * np.clip(np.abs(x), sd * (1e-3 if low <= 0 <= high else 1e-6), sd)

        def differences(at: Array | slice, times: float = 1.0) -> tuple[Rows, Rows, Array]:
            """Return these rows a step below and a step above, and the distance between those."""
            below, above = x[at] - times * step[at], x[at] + times * step[at]
            if low < high:  # A spline or a logarithm may not be defined beyond the range.
                below, above = np.maximum(below, low), np.minimum(above, high)
            rows = frame.iloc[at]
            return self._encoded(rows, below), self._encoded(rows, above), above - below

        lower, upper, distance = differences(slice(None))
        self._check_smooth(lower, upper)
        edges = np.unique([np.nanargmin(x), np.nanargmax(x), np.nanargmin(np.abs(x))])
        self._check_finite(x[edges], differences(edges), differences(edges, 4.0))
        # A row whose value was imputed has no slope, and is left out of the average.
        average = _Average(self, 2, self._population.weights * known)
        codes, factor = np.arange(len(x)), np.where(known, 1 / distance, 0.0)
        return average.of(upper, codes, factor) - average.of(lower, codes, factor)

    def _check_smooth(self, below: Rows, above: Rows) -> None:
        """Refuse a column whose terms jump at some row's value, or do not change at all."""
        low, high = (np.asarray(end.X[:: len(end.X) // 100_000 + 1]) for end in (below, above))
        change = np.abs(high - low).max(axis=0)
        jumps = np.any(change > 0.05 * np.maximum(np.abs(low), np.abs(high)).max(axis=0))
        if jumps or not (change.any() or self._schema.offsets or self._schema.groups):
            raise InputError(
                f"The model changes in steps as {self._column!r} grows, so it has no slope. "
                "Compare two values with marginal_means(at=[…], pairwise=True)."
            )

    def _check_finite(self, x: Array, *differences: tuple[Rows, Rows, Array]) -> None:
        """Refuse a slope that grows as its step shrinks, as that of a square root does at zero."""
        short, long = (
            np.abs(np.asarray(above.X) - np.asarray(below.X)) / distance[:, None]
            for below, above, distance in differences
        )
        _, above, distance = differences[0]
        rounding = 1e-12 * np.abs(np.asarray(above.X)) / distance[:, None]
        steep = ((short > 1.1 * long + rounding) & (short == short.max(axis=0))).any(axis=1)
        if steep.any():
            raise InputError(
                f"The model's slope in {self._column!r} is infinite at {x[steep][0]:g}, so it has "
                "no average. Compare two values with marginal_means(at=[…], pairwise=True)."
            )

    def _inputs(self) -> list[str]:
        names = dict.fromkeys([self._column, *self._schema.inputs])
        return [name for name in names if name not in self._population.absent]

    def _encoded(self, frame: pd.DataFrame, values: Any) -> Rows:
        schema, frame = self._schema, frame.copy(deep=False)
        frame[self._column] = values
        X = schema.features.encode(frame) if len(self._at) else np.empty((len(frame), 0))
        level, varying = group_columns(schema, frame) if schema.groups else (None, None)
        return Rows(X, offset=schema.total_offset(frame, None), level=level, varying=varying)


class _Average:
    """The average over each subgroup, for several settings of the same rows.

    On the linear scale it is exact. On another scale, many rows would be slow, so the draws'
    departures from the result at the posterior mean are then taken from a stratified subsample.
    """

    def __init__(self, of: Intervention, settings: int, weights: Array | None = None) -> None:
        population = of._population
        weights = population.weights if weights is None else weights
        self._whole, self._part, self._transform = of._whole, of._part, of._transform
        self._rows, self._observed = population.rows, of._observed
        self._members = population.members()
        self._shares = [weights[at] / weights[at].sum() for at in self._members]
        self._most = max(
            int(_BUDGET / self._whole.count / settings / len(self._members)), _FEWEST_ROWS
        )
        self._mean_rest = self._whole.mean_linear_predictor(self._rows)
        self._mean_rest -= self._part.mean_linear_predictor(self._observed)
        self._samples: dict[int, tuple[Array, Array, Array]] = {}
        self._linear_rests: dict[int, Array] = {}

    def of(self, new: Rows, codes: Array, factor: Array | None = None) -> Array:
        """Average the predictions times `factor`. `codes` give each row's position in `new`."""
        one = self._linear if self._transform.is_identity else self._curved
        return np.array([one(k, new, codes, factor) for k in range(len(self._members))])

    def _linear(self, k: int, new: Rows, codes: Array, factor: Array | None) -> Array:
        at, shares = self._members[k], np.zeros(len(codes))
        shares[at] = self._shares[k] if factor is None else self._shares[k] * factor[at]
        if k not in self._linear_rests:
            # Under a `factor` this cancels, as two ends are subtracted.
            rest = 0.0 if factor is not None else self._whole.total(self._rows, shares)
            own = 0.0 if factor is not None else self._part.total(self._observed, shares)
            self._linear_rests[k] = np.asarray(rest - own)
        return self._linear_rests[k] + self._part.total(new, np.bincount(codes, shares, len(new.X)))

    def _curved(self, k: int, new: Rows, codes: Array, factor: Array | None) -> Array:
        factor, undone = np.ones(len(codes)) if factor is None else factor, self._transform.inverse
        at, shares, rest = self._sample(k)
        total = np.zeros(self._whole.count)
        for block in self._whole.blocks(len(at)):
            eta = self._part.linear_predictor(new.take(codes[at[block]])) + rest[block]
            total += (shares * factor[at])[block] @ undone(eta)
        if len(at) == len(every := self._members[k]):
            return total
        at_mean = factor * undone(self._mean_rest + self._part.mean_linear_predictor(new)[codes])
        return total + self._shares[k] @ at_mean[every] - shares @ at_mean[at]

    def _sample(self, k: int) -> tuple[Array, Array, Array]:
        """Return some of a subgroup's rows, their shares, and the part of η that stays the same."""
        if k not in self._samples:
            at, shares = self._members[k], self._shares[k]
            if len(at) > self._most:
                order = np.argsort(self._mean_rest[at], kind="stable")
                even = (np.arange(self._most) + 0.5) / self._most
                chosen = order[np.searchsorted(np.cumsum(shares[order]), even)]
                at, times = np.unique(at[chosen], return_counts=True)
                shares = times / self._most
            rest = self._whole.linear_predictor(self._rows.marginal().take(at))
            self._samples[k] = (
                at,
                shares,
                rest - self._part.linear_predictor(self._observed.take(at)),
            )
        return self._samples[k]


def _distinct(frame: pd.DataFrame) -> tuple[Array, Array]:
    """Return a code for each row's combination of values, and the first row with each code."""
    if frame.columns.empty:
        return np.zeros(len(frame), int), np.zeros(1, int)
    rows = frame.reset_index(drop=True)
    codes = rows.groupby(list(rows.columns), sort=False, observed=True, dropna=False).ngroup()
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    return codes, first
