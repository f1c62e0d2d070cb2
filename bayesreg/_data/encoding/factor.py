"""One variable of a term: a column or an expression, with what was learned about it in training."""

import json
from collections.abc import Iterable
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
from ..formula.smooths import LINEAR
from ..tables.column_types import floats, has_numerals, has_values, is_numeric, label, missing_in
from ..tables.dates import DateColumn, in_days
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

_LOGS = {"log", "log2", "log10", "np.log", "np.log2", "np.log10"}


class Fill(NamedTuple):
    """The value that is imputed for the missing values of a column.

    Attributes:
        column: The name of the column.
        value: Its median, or a level. That is the commonest level if none was missing in training.
        missing: The number of missing values in the training rows.
        twin: The first column that was missing in exactly the same rows.
    """

    column: str
    value: float | str
    missing: int
    twin: str


@dataclass(frozen=True)
class Factor:
    """One variable of a term, numeric or categorical. Saved fits store these fields by name.

    Attributes:
        name: The name of a column, or the text of an expression.
        computed: Whether it is an expression.
        categorical: Whether it has levels.
        parts: Its levels, or the columns of a basis. It is empty for a single number.
        order: The levels in their declared order, if that is not their sorted order.
        state: The centres, scales and knots that it learned, as JSON.
        by_value: Whether the levels were numbers, so that a new cell 0.50 is the level 0.5.
        sums_to_one: Whether it is a basis that spans the constant, as a factor's levels do.
        fills: The imputed value of each column that it reads.
        indicator: Whether it is 1 exactly where the column of its one fill is missing.
        completed: Whether it is a basis with the column 0, which R leaves out.
        dates: The columns of dates that it reads as numbers of days.
    """

    name: str
    computed: bool = False
    categorical: bool = False
    parts: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    state: str = "{}"
    by_value: bool = False
    sums_to_one: bool = False
    fills: tuple[Fill, ...] = ()
    indicator: bool = False
    completed: bool = False
    dates: tuple[DateColumn, ...] = ()

    def __hash__(self) -> int:
        return hash(self.name)  # This is quick however many levels there are.

    @property
    def plain(self) -> bool:
        """Whether it is an untransformed column of numbers."""
        return not (self.computed or self.categorical or self.fills or self.dates)

    @property
    def is_smooth(self) -> bool:
        return any(call.is_whole and call.function == "s" for call in self._calls)

    @property
    def smoothed(self) -> str | None:
        """The x of a smooth s(x), unless that is an expression and not a bare column."""
        return self._calls[0].column if self.is_smooth else None

    @property
    def logged(self) -> set[str]:
        """The columns whose own logarithm it takes."""
        return {call.column for call in self._calls if call.column and call.function in _LOGS}

    @property
    def _calls(self) -> tuple[expressions.Call, ...]:
        return expressions.calls(self.name) if self.computed else ()

    @property
    def period(self) -> float | None:
        """The period of a learned periodic smooth, at which its knots end."""
        if not self.is_smooth or LINEAR in self.parts:
            return None
        calls = filter(None, json.loads(self.state)["calls"])
        return next(call["knots"]["array"][-1] for call in calls if "knots" in call)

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
        """The columns that it reads as labels, so that their spelling matters."""
        if not self.computed:
            return {self.name} if self.categorical else set()
        names = expressions.label_variables(expressions.parse(self.name))
        return {expressions.unquoted(name.id) for name in names}

    @property
    def missing_level(self) -> str | None:
        """The level that a missing value is read as, if it is imputed as one."""
        value = self.fills[0].value if self.fills else None
        return value if isinstance(value, str) else None

    def marks_missing(self, part: int) -> bool:
        """Return whether this column of it was 1 in exactly the rows that had a missing value."""
        if self.missing_level is None:
            return self.indicator
        return self.fills[0].missing > 0 and self.parts[part] == self.missing_level

    def with_first_column(self) -> Self:
        """Add to a `bs` or `ns` basis the column that R leaves out. Other factors are unchanged."""
        lacking = self.computed and len(self.parts) > 1 and self.parts[0] == "1"
        if not (lacking and can_be_completed(expressions.parse(self.name))):
            return self
        return replace(self, parts=("0", *self.parts), completed=True)

    def as_written(self) -> Self:
        """Undo `with_first_column`."""
        return replace(self, parts=self.parts[1:], completed=False) if self.completed else self

    def learn(self, frame: pd.DataFrame, counts: Counts = None) -> Self:
        """Return this factor with its kind, levels and transforms taken from the training rows."""
        if self.missing_level is not None:
            return self._with_missing_level(frame, counts)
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
        """Learn a grouping factor, in which numbers and IDs are labels too."""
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
        """Get an array of rows by parts or, for a categorical factor, a column of level codes."""
        if self.missing_level is None:
            return self._numbers(self._evaluate(frame)[0], frame)
        present, rest = self._present(frame)
        codes = np.full((len(frame), 1), self.parts.index(self.missing_level))
        if present.any():
            codes[present] = self._numbers(self._evaluate(rest)[0], rest)
        return codes

    def values(self, frame: pd.DataFrame) -> pd.Series:
        """Return the values before encoding, whether they are numbers or labels."""
        return self._column(self._evaluate(frame)[0], frame)

    def declared_levels(self, frame: pd.DataFrame) -> Any:
        """Return the levels of C(…, levels=…) as they were written, or None for anything else."""
        value = self._evaluate(frame)[0]
        return value.levels if isinstance(value, Declared) else None

    def lacking(self, frame: pd.DataFrame) -> Array:
        """Return which rows have a missing value in a column that it reads."""
        return np.any([missing_in(frame[name]) for name in self.inputs], axis=0)

    def extended(self, frame: pd.DataFrame) -> Self:
        """Get this factor with the table's unseen levels appended, or itself if there are none."""
        frame = frame if self.missing_level is None else self._present(frame)[1]
        if not (self.categorical and len(frame)):
            return self
        column = self._column(self._evaluate(frame)[0], frame)
        new = unseen(column, self.name, self.parts, self.by_value)
        return replace(self, parts=self.parts + new) if new else self

    def merged(self, other: Self) -> Self:
        """Return the factor that one pass over the rows of both would have learned."""
        if self.categorical != other.categorical:
            raise InputError(f"{self.name!r} holds numbers in one chunk and text in another.")
        check_same_state(self.name, self.state, other.state)
        if not self.categorical:
            if [date.name for date in self.dates] != [date.name for date in other.dates]:
                raise InputError(f"{self.name!r} holds dates in one chunk and numbers in another.")
            dates = tuple(map(DateColumn.merged, self.dates, other.dates))
            return replace(self, sums_to_one=self.sums_to_one and other.sums_to_one, dates=dates)
        by_value = self.by_value, other.by_value
        check_merge(self.name, self.parts, other.parts, any(by_value), declared=self.computed)
        order = max(self.order, other.order, key=lambda levels: (len(levels), levels))
        levels = ordered(self.parts + other.parts, order)
        return replace(self, parts=levels, order=order, by_value=all(by_value))

    def _evaluate(self, frame: pd.DataFrame, counts: Counts = None) -> tuple[Any, str]:
        if self.indicator:
            return missing_in(frame[self.inputs[0]]), self.state
        frame = in_days(frame, self.dates)
        if self.fills and self.missing_level is None:
            medians = {fill.column: _filled(frame[fill.column], fill) for fill in self.fills}
            frame = pd.DataFrame(
                {n: medians.get(n, frame[n].array) for n in self.inputs}, frame.index
            )
        if self.computed:
            return evaluate(self.name, frame, self.state, counts, self.completed)
        return frame[self.name], self.state

    def _numbers(self, value: Any, frame: pd.DataFrame) -> Array:
        if self.categorical:
            column = self._column(value, frame)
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

    def _present(self, frame: pd.DataFrame) -> tuple[Array, pd.DataFrame]:
        """Return which rows of its one column have a value, and that column in those rows."""
        column = frame[self.inputs[0]]
        present = ~missing_in(column)
        return present, column[present].to_frame()

    def _with_missing_level(self, frame: pd.DataFrame, counts: Counts) -> Self:
        (fill,), (present, observed) = self.fills, self._present(frame)
        counts = None if counts is None else counts[present]
        learned = replace(self, fills=()).learn(observed, counts)
        parts, level = learned.parts, str(fill.value)
        if fill.missing:
            while level in parts:
                level = f"({level})"
            parts += (level,)
        else:
            level = parts[np.bincount(learned.numbers(observed)[:, 0], counts).argmax()]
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
        """Refuse an expression such as `x - x.mean()`, which would change with the new rows."""
        rows, probes = {0, len(frame) // 2, len(frame) - 1}, [whole[:, 0]]
        if outside_grammar(self.name):  # A method such as clip may change only a few rows.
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
                    "could not be encoded in the same way. Use center() or scale(), which remember "
                    "the training rows, or add it to the table as a column."
                )


def dates_of(factors: Iterable[Factor]) -> tuple[DateColumn, ...]:
    return tuple(dict.fromkeys(date for factor in factors for date in factor.dates))


def _filled(column: pd.Series, fill: Fill) -> Any:
    if not (missing := missing_in(column)).any():
        return column.array
    values = np.full(len(column), fill.value)
    if not missing.all():
        values[~missing] = numeric_column(column[~missing], f"Column {fill.column!r}")
    return values


def check_same_state(name: str, mine: str, theirs: str) -> None:
    if mine != theirs:
        raise InputError(
            f"{name} learns its centre, scale, knots or order from the rows, so it differs between "
            "chunks. Give them explicitly, as in I(x - 40) or bs(x, knots=[…], lower_bound=…, "
            "upper_bound=…)."
        )
