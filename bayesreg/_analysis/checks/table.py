"""The table's columns that the model does not use, and which of them leak the outcome."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._core.call import Call
from ..._core.remedies import NewColumn
from ..._data.design import Design
from ..._data.encoding.encoding import term_inputs
from ..._data.formula import expressions
from ..._data.schema import Schema
from ..._data.tables.column_types import floats, is_numeric, missing_in
from ..._data.tables.frames import as_table, has_names
from ..._util.errors import InputError
from ..._util.types import Array
from .trial import table_positions

MOST_COLUMNS = 100  # Only this many of the table's other columns are searched.
UNREADABLE = InputError, TypeError, ValueError  # A column of lists, say, has no levels.


class OtherColumns(NamedTuple):
    """Some rows of the unused columns. A level of the index must first be `moved` into one."""

    values: dict[str, pd.Series]
    moved: dict[str, NewColumn]


def other_columns(call: Call, rows: Design, at: Array) -> OtherColumns:
    """Read the fit's rows `at` these positions, without the columns that the response reads."""
    found, at = OtherColumns({}, {}), table_positions(rows, at)
    if call.table is None or not has_names(call.table):
        return found
    tables = [as_table(part) for part in (call.table, call.aside) if part is not None]
    if len(tables[0].labels) != len(rows.y if rows.kept is None else rows.kept):
        return found
    taken = _used(rows.schema)
    sources = {name: table for table in tables for name in table.variables if name not in taken}
    for name in list(sources)[:MOST_COLUMNS]:
        with suppress(*UNREADABLE):
            column = sources[name].read((name,), slice(None))[name]
            found.values[name] = pd.Series(column.array[at], name=name)
    index = tables[0].labels
    for k, name in enumerate(index.names):
        level = index.get_level_values(k)
        dated = isinstance(level, pd.DatetimeIndex | pd.PeriodIndex)
        only_counts = index.nlevels == 1 and (name is None or level.is_monotonic_increasing)
        if (dated or not only_counts) and name not in tables[0].names:
            name = call.unused_name(str(name or ("date" if dated else f"level_{k}")))
            meaning = "holds its index" if index.nlevels == 1 else "holds that level of its index"
            found.values[name] = pd.Series(level.array[at], name=name)
            found.moved[name] = NewColumn(name, meaning, partial(_level_of_index, k))
    return found


def row_names(call: Call, rows: Design) -> Iterator[str]:
    """Yield the unused columns that only name or number the rows."""
    found = other_columns(call, rows, np.arange(len(rows.y)))
    for name, column in found.values.items():
        labels = None if name in found.moved else Labels.of(column)
        is_unique = labels is not None and len(labels.sizes) == len(column)
        if labels and is_unique and (labels.numbers is None or np.all(np.diff(labels.numbers) > 0)):
            yield name


def _level_of_index(level: int, table: pd.DataFrame) -> Any:
    return table.index.get_level_values(level).array


def _used(schema: Schema) -> set[str | None]:
    name = schema.response
    response = expressions.inputs(name) if schema.computed_response else [name]
    status = schema.event.inputs if schema.event else ()
    offsets = term_inputs([schema.offsets])
    sds = schema.x_sigma_columns.values()
    return {*schema.inputs, *schema.row_arguments.values(), *sds, *offsets, *response, *status}


class Labels(NamedTuple):
    """A column that may name groups: each case's level or −1, and any numbers behind those."""

    codes: Array
    numbers: Array | None = None

    @classmethod
    def of(cls, column: pd.Series) -> "Labels | None":
        """Read a column of labels or whole numbers. Fractions are measurements."""
        with suppress(*UNREADABLE):
            numbers = floats(column) if is_numeric(column) else None
            if numbers is None or not (np.isinf(numbers).any() or np.any(numbers % 1 > 0)):
                return cls(np.where(missing_in(column), -1, pd.factorize(column)[0]), numbers)
        return None

    @property
    def sizes(self) -> Array:
        """The number of cases at each level that has any."""
        sizes = np.bincount(self.codes + 1)[1:]
        return sizes[sizes > 0]

    @property
    def shared(self) -> int:
        """The number of levels that have several cases."""
        return int(np.sum(self.sizes > 1))

    @property
    def may_be_codes(self) -> bool:
        """Whether any numbers may name groups. They do not if one prevails, as in counts."""
        return self.numbers is None or bool(self.sizes.max(initial=0) < len(self.codes) / 2)

    @property
    def partition(self) -> bytes:
        """A key that is the same for all columns that group the cases alike."""
        return pd.factorize(self.codes)[0].tobytes()

    @property
    def is_balanced(self) -> bool:
        return bool(self.sizes.std() <= 0.1 * self.sizes.mean())

    @property
    def is_contiguous(self) -> bool:
        """Whether the cases of each level lie together."""
        return bool(np.count_nonzero(np.diff(self.codes)) < len(np.unique(self.codes)))

    def within(self, outer: Array) -> "Labels":
        """Return the combinations of these levels with the `outer` ones."""
        cells = pd.factorize(outer * (self.codes.max() + 2) + self.codes)[0]
        return Labels(np.where((self.codes < 0) | (outer < 0), -1, cells))

    def determine(self, y: Array) -> bool:
        """Return whether a case's level all but gives its response, which is then leaked.

        The levels may be ranges of y, as grades are, or say on which side of a threshold it lies.
        Or nearly every level has one value of y.
        """
        known = self.codes >= 0
        if not known.any():
            return True
        codes, y = np.unique(self.codes[known], return_inverse=True)[1], y[known]
        sizes = np.bincount(codes)
        ranked, ends = y[np.lexsort([y, codes])], np.cumsum(sizes)
        least, most = ranked[ends - sizes], ranked[ends - 1]
        order = np.lexsort([most, least])
        apart = np.maximum.accumulate(most[order])[:-1] <= least[order[1:]]
        few = len(sizes) <= min(10, len(y) / 10)
        if apart.all() or (few and _has_threshold(y, np.cumsum(sizes[order])[:-1][apart])):
            return True
        within = np.sum((y - (np.bincount(codes, y) / sizes)[codes]) ** 2)
        pure = (sizes - 1) @ (least == most) >= 0.9 * np.sum(sizes - 1)
        return bool(pure and within <= 0.05 * np.sum(sizes - 1) * y.var())


def _has_threshold(y: Array, cuts: Array) -> bool:
    """Return whether the sorted y has no gap at one of these ranks, as real groups would leave."""
    y, cuts = np.sort(y), cuts[np.minimum(cuts, len(y) - cuts) >= max(0.15 * len(y), 6)]
    spans, steps = y[10:] - y[:-10], np.diff(np.unique(y))
    return bool(np.any(spans[cuts - 6] <= max(2.5 * np.median(spans), steps.min())))
