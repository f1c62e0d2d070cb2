"""What a fit remembers of its table."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from .._util.types import Array
from .rows import check_size
from .terms.encoding import Encoding, term_inputs
from .terms.variable import Factor, Fill


@dataclass(frozen=True)
class Schema:
    """All that is needed to read new rows as the training rows were read."""

    features: Encoding
    response: str
    noise: Encoding = field(default_factory=lambda: Encoding(()))
    formula: str | None = None
    intercept: bool = True
    named: bool = True  # False where the columns came from an array
    row_arguments: dict[str, str | None] = field(default_factory=dict)  # to a column's name, if one
    offsets: tuple[Factor, ...] = ()  # what stands inside each offset() of the formula
    response_state: str = "{}"  # what scale(y) learned

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.features.factors + self.noise.factors + self.offsets

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the line reads: those of the features and of the formula's offsets."""
        return tuple(dict.fromkeys(self.features.inputs + term_inputs([self.offsets])))

    @property
    def imputes(self) -> bool:
        return any(factor.fills for factor in self.factors)

    @property
    def imputed(self) -> tuple[Fill, ...]:
        """What was put in the gaps of the training rows."""
        return tuple(dict.fromkeys(fill for f in self.factors for fill in f.fills if fill.gaps))

    @property
    def fillable(self) -> set[str]:
        """The columns in which new rows may have gaps."""
        fills = [(f, {fill.column for fill in f.fills}) for f in self.factors]
        needed = {name for f, filled in fills for name in f.inputs if name not in filled}
        return {name for _, filled in fills for name in filled} - needed

    def total_offset(self, frame: pd.DataFrame, argument: Array | None) -> Array | None:
        """The formula's offsets and the `offset` argument together."""
        parts = [factor.numbers(frame)[:, 0] for factor in self.offsets]
        parts += [] if argument is None else [argument]
        if not parts:
            return None
        check_size(np.column_stack(parts), frame.index, "The offset")
        return np.sum(parts, axis=0)

    @property
    def label_columns(self) -> set[str]:
        """The columns of a file whose cells must keep their spelling."""
        return {name for factor in self.factors for name in factor.label_inputs}
