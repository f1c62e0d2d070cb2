"""What a fit remembers of its table."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from .._util.errors import check_choice
from .._util.types import Array
from .encoding.encoding import Encoding, term_inputs
from .encoding.factor import Factor, Fill, dates_of
from .encoding.grouping import Grouping
from .tables.dates import DateColumn
from .tables.row_values import check_size
from .timeline import Timeline

Sources = dict[str, float | str | None]
"""For each feature with errors, its one sd or the name of their column, or None for an array."""


@dataclass(frozen=True)
class Schema:
    """All that is needed to read new rows as the training rows were read."""

    features: Encoding
    response: str
    noise: Encoding = field(default_factory=lambda: Encoding(()))
    formula: str | None = None
    intercept: bool = True
    named: bool = True  # False where the columns came from an array
    # Each row argument maps to the name of its column, or to None if it was an array.
    row_arguments: dict[str, str | None] = field(default_factory=dict)
    offsets: tuple[Factor, ...] = ()  # what stands inside each offset() of the formula
    response_state: str = "{}"  # what scale(y) learned
    groups: tuple[Grouping, ...] = ()
    outcomes: tuple[str, ...] = ()  # the two labels of a binary response, with the event's last
    source: tuple[str, ...] = ()  # for a projection, the inputs of its full model
    timeline: Timeline | None = None  # for errors that are correlated in time
    event: Factor | None = None  # the status of Surv(time, status)
    computed_response: bool = False  # whether `response` is an expression, such as log(y)
    x_sigma: Sources = field(default_factory=dict)  # the features that have known errors
    has_hurdle: bool = False  # whether `noise` holds a hurdle's terms, on which the mean depends
    levels: tuple[str | int, ...] = ()  # those of an ordered response, from the lowest

    @property
    def factors(self) -> tuple[Factor, ...]:
        grouped = tuple(factor for grouping in self.groups for factor in grouping.factors)
        return self.features.factors + self.noise.factors + self.offsets + grouped

    @property
    def x_sigma_columns(self) -> dict[str, str]:
        """For each feature whose sds the fit read from a column, the name of that column."""
        return {name: sd for name, sd in self.x_sigma.items() if isinstance(sd, str)}

    @property
    def thresholds(self) -> list[str]:
        """The names of the thresholds between the levels of an ordered response."""
        return [f"{below}|{above}" for below, above in pairwise(self.levels)]

    @property
    def level_index(self) -> pd.Index:
        """The levels of an ordered response, as an index that keeps their order when sorted."""
        return pd.CategoricalIndex(self.levels, self.levels, ordered=True, name="level")

    @property
    def regressions(self) -> tuple[Encoding, ...]:
        """The features, and the terms of any hurdle. The mean depends on both."""
        return (self.features, self.noise) if self.has_hurdle else (self.features,)

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the `regressions` read."""
        return tuple(dict.fromkeys(name for part in self.regressions for name in part.inputs))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the mean depends on, as predictors, offsets and random effects."""
        grouped = tuple(name for grouping in self.groups for name in grouping.inputs)
        return tuple(dict.fromkeys(self.predictors + term_inputs([self.offsets]) + grouped))

    @property
    def dates(self) -> tuple[DateColumn, ...]:
        """The columns of dates that some term counts in days."""
        return dates_of(self.factors)

    @property
    def counted_dates(self) -> tuple[DateColumn, ...]:
        """Those of them that no term reads as dates, so that their days can stand for them."""
        raw = {n for f in self.factors for n in f.inputs if not (f.dates or f.indicator)}
        return tuple(date for date in self.dates if date.name not in raw)

    @property
    def known_noise(self) -> str | None:
        """The argument that gave every row's variance, if one did."""
        return next((name for name in ("row_sigma", "row_cov") if name in self.row_arguments), None)

    @property
    def imputes(self) -> bool:
        return any(factor.fills for factor in self.factors)

    @property
    def imputed(self) -> tuple[Fill, ...]:
        """The values that were imputed in the training rows."""
        return tuple(dict.fromkeys(fill for f in self.factors for fill in f.fills if fill.missing))

    @property
    def fillable(self) -> set[str]:
        """The columns in which new rows may have missing values."""
        fills = [(f, {fill.column for fill in f.fills}) for f in self.factors]
        needed = {name for f, filled in fills for name in f.inputs if name not in filled}
        return {name for _, filled in fills for name in filled} - needed

    def for_groups(self, group_effects: bool) -> "Schema":
        """Return this schema, or without `group_effects` one that reads no random effects."""
        check_choice("group_effects", group_effects, True, False)
        return self if group_effects else replace(self, groups=())

    def total_offset(self, frame: pd.DataFrame, argument: Array | None) -> Array | float:
        """Return the sum of the formula's offsets and the `offset` argument."""
        parts = [factor.numbers(frame)[:, 0] for factor in self.offsets]
        parts += [] if argument is None else [argument]
        if not parts:
            return 0.0
        check_size(np.column_stack(parts), frame.index, "The offset")
        return np.sum(parts, axis=0)

    @property
    def has_offset(self) -> bool:
        return bool(self.offsets) or "offset" in self.row_arguments

    @property
    def unnamed_offset(self) -> bool:
        """Whether the offset came as an array, so that a new table cannot bring it."""
        return self.row_arguments.get("offset", "") is None

    @property
    def noise_arguments(self) -> dict[str, str | None]:
        """The arguments that set the training rows' noise, each with its column if it had one."""
        if self.known_noise == "row_cov":  # A new row is independent of the training rows.
            return {"row_sigma": None}
        names = "row_sigma", "weights", "trials"
        return {name: column for name, column in self.row_arguments.items() if name in names}

    @property
    def label_columns(self) -> set[str]:
        """The columns of a file whose cells must keep their spelling."""
        series = [self.timeline.series] if self.timeline and self.timeline.series else []
        return {name for factor in (*self.factors, *series) for name in factor.label_inputs}
