"""One variable of a term: a column or an expression, with what was learned about it in training."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..._util.errors import InputError
from ..._util.types import Array
from ..formula import expressions
from ..formula.evaluation import evaluate
from ..formula.functions import Counts, Declared, can_be_completed
from ..formula.grammar import outside_grammar
from ..tables.column_types import floats, gaps_in, has_numerals, has_values, is_numeric, label
from ..tables.frames import numeric_column, row_name
from .levels import (
    check_digits,
    check_factor,
    check_merge,
    factorize,
    level_codes,
    near_duplicates,
    ordered,
    unseen,
)


class Fill(NamedTuple):
    """What stands in for the missing values of a column."""

    column: str
    value: float | str  # its median; or a level, which is the commonest if there were no gaps
    gaps: int  # in training
    twin: str  # the first column whose gaps were in the same rows


@dataclass(frozen=True)
class Factor:
    name: str
    computed: bool = False  # an expression, as opposed to a column's name
    categorical: bool = False
    parts: tuple[str, ...] = ()  # its levels, or the columns of a basis; empty for one number
    order: tuple[str, ...] = ()  # the levels as declared, where that is not their sorted order
    state: str = "{}"  # centres, scales and knots, as JSON
    by_value: bool = False  # the levels were numbers, so a new cell 0.50 is the level 0.5
    sums_to_one: bool = False  # a basis that holds the constant, as a factor's levels do
    format1: bool = False  # saved when exp10(x) was x¹⁰ and True + True was True
    fills: tuple[Fill, ...] = ()
    indicator: bool = False  # it is 1 where the column of its one fill has a gap
    completed: bool = False  # a basis with its column 0, which R leaves out; it holds the constant

    def __hash__(self) -> int:
        return hash(self.name)  # quick, whatever the number of levels

    @property
    def plain(self) -> bool:
        """Whether it is a column of numbers as it stands."""
        return not (self.computed or self.categorical or self.fills)

    @property
    def has_constant(self) -> bool:
        """Whether its columns span the constant, and would not without the first."""
        return self.categorical or self.sums_to_one or self.completed

    @property
    def inputs(self) -> tuple[str, ...]:
        if self.indicator:
            return (self.fills[0].column,)
        return expressions.inputs(self.name) if self.computed else (self.name,)

    @property
    def label_inputs(self) -> set[str]:
        """The columns whose spelling matters to it."""
        if not self.computed:
            return {self.name} if self.categorical else set()
        names = expressions.label_variables(expressions.parse(self.name))
        return {expressions.unquoted(name.id) for name in names}

    @property
    def gap_level(self) -> str | None:
        """The level that a missing value is read as, if it is imputed as one."""
        value = self.fills[0].value if self.fills else None
        return value if isinstance(value, str) else None

    def marks_gaps(self, part: int) -> bool:
        """Whether this column of it was 1 in just the rows that had a gap."""
        if self.gap_level is None:
            return self.indicator
        return self.fills[0].gaps > 0 and self.parts[part] == self.gap_level

    def with_first_column(self) -> Self:
        """A `bs` or `ns` basis with the column that R leaves out; any other factor as it is."""
        lacking = self.computed and len(self.parts) > 1 and self.parts[0] == "1"
        if not (lacking and can_be_completed(expressions.parse(self.name))):
            return self
        return replace(self, parts=("0", *self.parts), completed=True)

    def as_written(self) -> Self:
        """The reverse of `with_first_column`."""
        return replace(self, parts=self.parts[1:], completed=False) if self.completed else self

    def learn(self, frame: pd.DataFrame, counts: Counts = None) -> Self:
        """This factor with its kind, levels and transforms taken from the training rows."""
        if self.gap_level is not None:
            return self._with_gap_level(frame, counts)
        value, state = self._evaluate(frame, counts)
        learned = replace(self, state=state)
        if isinstance(value, Declared):
            learned = learned._with_levels(self._column(value, frame), value.levels)
        elif isinstance(value, dict) or getattr(value, "ndim", None) == 2:
            matrix = self._matrix(value, frame)
            parts = value if isinstance(value, dict) else range(1, matrix.shape[1] + 1)
            whole = len(parts) > 1 and np.allclose(matrix.sum(axis=1), 1, rtol=0, atol=1e-10)
            learned = replace(learned, parts=tuple(map(str, parts)), sums_to_one=whole)
        elif not is_numeric(column := self._column(value, frame)):
            check_factor(column, self.name, self.computed, counts)
            learned = learned._with_levels(column, None)
        if self.computed and not expressions.declared_column(self.name):
            learned._check_row_by_row(learned._numbers(value, frame), frame)
        return learned

    def as_levels(self, frame: pd.DataFrame, counts: Counts = None) -> Self:
        """`learn`, for the right side of a group term, where numbers and IDs are labels too."""
        value, state = self._evaluate(frame, counts)
        declared = value.levels if isinstance(value, Declared) else None
        learned = replace(self, state=state)._with_levels(self._column(value, frame), declared)
        if not self.computed and (doubt := near_duplicates(learned.parts)):
            written = expressions.quoted(self.name)
            raise InputError(f"Column {self.name!r} {doubt} If they differ, write C({written}).")
        if self.computed and not expressions.declared_column(self.name):
            learned._check_row_by_row(learned._numbers(value, frame), frame)
        return learned

    def numbers(self, frame: pd.DataFrame) -> Array:
        """Shape (rows, parts), or (rows, 1) with each row's position among the levels."""
        if self.gap_level is None:
            return self._numbers(self._evaluate(frame)[0], frame)
        given, rest = self._given(frame)
        codes = np.full((len(frame), 1), self.parts.index(self.gap_level))
        if given.any():
            codes[given] = self._numbers(self._evaluate(rest)[0], rest)
        return codes

    def values(self, frame: pd.DataFrame) -> pd.Series:
        """As they stand, whether numbers or labels."""
        return self._column(self._evaluate(frame)[0], frame)

    def extended(self, frame: pd.DataFrame) -> Self:
        """With the table's other levels after its own; or itself, if there are none."""
        frame = frame if self.gap_level is None else self._given(frame)[1]
        if not (self.categorical and len(frame)):
            return self
        column = self._labels(self._evaluate(frame)[0], frame)
        new = unseen(column, self.name, self.parts, self.by_value)
        return replace(self, parts=self.parts + new) if new else self

    def merged(self, other: Self) -> Self:
        """The factor that one pass over the rows of both would have learned."""
        if self.categorical != other.categorical:
            raise InputError(f"{self.name!r} holds numbers in one chunk and text in another.")
        check_same_state(self.name, self.state, other.state)
        if not self.categorical:
            return replace(self, sums_to_one=self.sums_to_one and other.sums_to_one)
        by_value = self.by_value, other.by_value
        check_merge(self.name, self.parts, other.parts, any(by_value), declared=self.computed)
        order = max(self.order, other.order, key=lambda levels: (len(levels), levels))
        levels = ordered(self.parts + other.parts, order)
        return replace(self, parts=levels, order=order, by_value=all(by_value))

    def _evaluate(self, frame: pd.DataFrame, counts: Counts = None) -> tuple[Any, str]:
        if self.indicator:
            return gaps_in(frame[self.inputs[0]]), self.state
        if self.fills and self.gap_level is None:
            medians = {fill.column: _filled(frame[fill.column], fill) for fill in self.fills}
            frame = pd.DataFrame(
                {n: medians.get(n, frame[n].array) for n in self.inputs}, frame.index
            )
        if self.computed:
            return evaluate(self.name, frame, self.state, self.format1, counts, self.completed)
        return frame[self.name], self.state

    def _numbers(self, value: Any, frame: pd.DataFrame) -> Array:
        if self.categorical:
            column = self._labels(value, frame)
            return level_codes(column, self.name, self.parts, self.by_value)[:, None]
        if self.parts:
            matrix = self._matrix(value, frame)
        else:
            matrix = numeric_column(self._column(value, frame), f"Column {self.name!r}")[:, None]
        if self.computed and not (finite := np.isfinite(matrix).all(axis=1)).all():
            raise InputError(
                f"{self.name} is not finite in {row_name(frame.index, int(np.argmin(finite)))}. "
                "Drop that row, or choose a transform that is defined there."
            )
        return matrix

    def _labels(self, value: Any, frame: pd.DataFrame) -> pd.Series:
        column = self._column(value, frame)
        if self.format1 and self.by_value and has_numerals(column):
            return pd.Series(floats(column), frame.index)
        return column

    def _given(self, frame: pd.DataFrame) -> tuple[Array, pd.DataFrame]:
        """Which rows have a value in its one column, and that column in those rows."""
        column = frame[self.inputs[0]]
        given = ~gaps_in(column)
        return given, column[given].to_frame()

    def _with_gap_level(self, frame: pd.DataFrame, counts: Counts) -> Self:
        (fill,), (present, given) = self.fills, self._given(frame)
        counts = None if counts is None else counts[present]
        learned = replace(self, fills=()).learn(given, counts)
        parts, level = learned.parts, str(fill.value)
        if fill.gaps:
            while level in parts:
                level = f"({level})"
            parts += (level,)
        else:
            level = parts[np.bincount(learned.numbers(given)[:, 0], counts).argmax()]
        return replace(learned, parts=parts, fills=(fill._replace(value=level),))

    def _matrix(self, value: Any, frame: pd.DataFrame) -> Array:
        columns = list(value.values() if isinstance(value, dict) else np.asarray(value).T)
        if not columns or not all(
            getattr(c, "shape", None) == (len(frame),) and c.dtype.kind in "biuf" for c in columns
        ):
            raise InputError(f"{self.name} does not give numbers for each row.")
        return np.column_stack(columns).astype(float, copy=False)

    def _column(self, value: Any, frame: pd.DataFrame) -> pd.Series:
        value = value.values if isinstance(value, Declared) else value
        if getattr(value, "shape", None) != (len(frame),):
            raise InputError(f"{self.name} does not give one value for each row.")
        values = value.array if isinstance(value, pd.Series) else value
        column = pd.Series(values, index=frame.index, name=self.name)
        lacking = self.computed and (self.categorical or not is_numeric(column))
        if lacking and (missing := column.isna().to_numpy()).any():
            raise InputError(
                f"{self.name} has no value in {row_name(frame.index, missing.argmax())}."
            )
        return column

    def _with_levels(self, column: pd.Series, declared: Any) -> Self:
        check_digits(column, self.name)
        if declared is not None:
            order, by_value = tuple(map(label, declared)), is_numeric(pd.Series(declared))
            present = [order[j] for j in np.unique(level_codes(column, self.name, order, by_value))]
        else:
            categories = getattr(column.dtype, "categories", None)
            order = () if categories is None or has_numerals(column) else factorize(categories)[1]
            by_value = has_values(column)
            present = list(factorize(column)[1])
        order = () if order == ordered(order) else order
        levels = ordered(present, order)
        return replace(self, categorical=True, parts=levels, order=order, by_value=by_value)

    def _check_row_by_row(self, whole: Array, frame: pd.DataFrame) -> None:
        """`x - x.mean()` would be worked out afresh on new rows, and predict wrongly."""
        rows, probes = {0, len(frame) // 2, len(frame) - 1}, [whole[:, 0]]
        if outside_grammar(self.name):  # a method may touch only a few rows, as clipping does
            rows.update(range(0, len(frame), len(frame) // 12 + 1))
            probes += [floats(frame[name]) for name in self.inputs if is_numeric(frame[name])]
            rows.update(int(j) for probe in probes for j in (probe.argmin(), probe.argmax()))
        tolerance = 1e-12 * np.abs(whole).max()
        for row in rows:
            one = frame.iloc[[row]]
            try:
                alone = self._numbers(self._evaluate(one)[0], one)[0]
            except InputError:
                alone = np.empty(0)
            if alone.shape != whole[row].shape or not np.allclose(
                alone, whole[row], rtol=1e-9, atol=tolerance
            ):
                raise InputError(
                    f"The value of {self.name} in one row depends on the other rows, so new rows "
                    "could not be encoded alike. Use center() or scale(), which remember the "
                    "training rows, or add it to the table as a column."
                )


def _filled(column: pd.Series, fill: Fill) -> Any:
    if not (gaps := gaps_in(column)).any():
        return column.array
    values = np.full(len(column), fill.value)
    if not gaps.all():
        values[~gaps] = numeric_column(column[~gaps], f"Column {fill.column!r}")
    return values


def check_same_state(name: str, mine: str, theirs: str) -> None:
    if mine != theirs:
        raise InputError(
            f"{name} learns its centre, scale, knots or order from the rows, so it differs between "
            "chunks. Give them explicitly, as in I(x - 40) or bs(x, knots=[…], lower_bound=…, "
            "upper_bound=…)."
        )
