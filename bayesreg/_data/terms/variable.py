"""One variable of a term: a column or an expression, with what was learned about it in training."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._util.errors import InputError
from ..._util.types import Array
from ..tables import is_numeric, numeric_column, row_name
from . import expressions
from .levels import check_factor, factorize, label, level_codes, near_duplicates, ordered


@dataclass(frozen=True)
class Factor:
    name: str
    computed: bool = False  # an expression, as opposed to a column's name
    categorical: bool = False
    parts: tuple[str, ...] = ()  # its levels, or the columns of a basis; empty for one number
    order: tuple[str, ...] = ()  # the levels as declared, where that is not their sorted order
    state: str = "{}"  # centres, scales and knots, as JSON

    @property
    def inputs(self) -> tuple[str, ...]:
        return expressions.inputs(self.name) if self.computed else (self.name,)

    @property
    def label_inputs(self) -> set[str]:
        """The columns whose spelling matters to it."""
        if self.computed:
            return expressions.label_inputs(self.name)
        return {self.name} if self.categorical else set()

    def learn(self, frame: pd.DataFrame) -> Self:
        """This factor with its kind, levels and transforms taken from the training rows."""
        value, state = self._evaluate(frame)
        learned = replace(self, state=state)
        if isinstance(value, expressions.Declared):
            learned = learned._with_levels(self._column(value, frame), value.levels)
        elif isinstance(value, dict):
            learned = replace(learned, parts=tuple(map(str, value)))
        elif np.ndim(value) == 2:
            learned = replace(learned, parts=tuple(str(j + 1) for j in range(value.shape[1])))
        elif not is_numeric(column := self._column(value, frame)):
            check_factor(column, self.name)
            learned = learned._with_levels(column, None)
        if self.computed:
            learned._check_row_by_row(frame)
        return learned

    def encode(self, frame: pd.DataFrame) -> Array:
        """Shape (rows, parts): one indicator for each level, or the numbers themselves."""
        value, _ = self._evaluate(frame)
        if self.categorical:
            codes = level_codes(self._column(value, frame), self.name, self.parts)
            return codes[:, None] == np.arange(len(self.parts))
        if self.parts:
            columns = list(value.values()) if isinstance(value, dict) else [value]
            matrix = np.column_stack(columns).astype(float)
        else:
            matrix = numeric_column(self._column(value, frame), f"Column {self.name!r}")[:, None]
        if self.computed and not (finite := np.isfinite(matrix).all(axis=1)).all():
            raise InputError(
                f"{self.name} is not finite in {row_name(frame.index, int(np.argmin(finite)))}. "
                "Drop that row, or choose a transform that is defined there."
            )
        return matrix

    def merged(self, other: Self) -> Self:
        """The factor that one pass over the rows of both would have learned."""
        if self.categorical != other.categorical:
            raise InputError(f"{self.name!r} holds numbers in one chunk and text in another.")
        if self.state != other.state:
            raise InputError(
                f"{self.name} learns its centre, scale or knots from the rows, so it differs "
                "between chunks. Give them explicitly, as in I(x - 40) or bs(x, knots=[…], "
                "lower_bound=…, upper_bound=…)."
            )
        if not self.categorical:
            return self
        order = max(self.order, other.order, key=lambda levels: (len(levels), levels))
        levels = ordered(self.parts + other.parts, order)
        if (
            not self.computed
            and not near_duplicates(self.parts)
            and (doubt := near_duplicates(levels))
        ):
            raise InputError(f"Across chunks, column {self.name!r} {doubt}")
        return replace(self, parts=levels, order=order)

    def _evaluate(self, frame: pd.DataFrame) -> tuple[Any, str]:
        if self.computed:
            return expressions.evaluate(self.name, frame, self.state)
        return frame[self.name], self.state

    def _column(self, value: Any, frame: pd.DataFrame) -> pd.Series:
        value = value.values if isinstance(value, expressions.Declared) else value
        if np.shape(value) != (len(frame),):
            raise InputError(f"{self.name} does not give one value for each row.")
        column = pd.Series(getattr(value, "array", value), index=frame.index, name=self.name)
        if self.computed and (missing := column.isna().to_numpy()).any() and not is_numeric(column):
            raise InputError(
                f"{self.name} has no value in {row_name(frame.index, missing.argmax())}."
            )
        return column

    def _with_levels(self, column: pd.Series, declared: Any) -> Self:
        if declared is not None:
            level_codes(column, self.name, tuple(map(label, declared)))  # refuses any other level
        elif isinstance(column.dtype, pd.CategoricalDtype) and not is_numeric(column):
            declared = column.dtype.categories
        order = () if declared is None else tuple(map(label, declared))
        order = () if order == ordered(order) else order
        levels = ordered(factorize(column)[1], order)
        return replace(self, categorical=True, parts=levels, order=order)

    def _check_row_by_row(self, frame: pd.DataFrame) -> None:
        """`x - x.mean()` would be worked out afresh on new rows, and predict wrongly."""
        if self.categorical and len(self.parts) * len(frame) > 10**8:
            return  # refused for its size by the caller, which need not wait for this
        whole = self.encode(frame)
        for row in {0, len(frame) // 2, len(frame) - 1}:
            try:
                alone = self.encode(frame.iloc[[row]])[0]
                same = np.allclose(alone, whole[row], rtol=1e-9, atol=1e-12 * np.abs(whole).max())
            except InputError:
                same = False
            if not same:
                raise InputError(
                    f"The value of {self.name} in one row depends on the other rows, so new rows "
                    "could not be encoded alike. Use center() or scale(), which remember the "
                    "training rows, or add it to the table as a column."
                )
