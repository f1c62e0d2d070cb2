"""Reading the response, and the sides on which it is censored."""

from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd

from .._util.errors import InputError
from .._util.types import Array
from . import censoring
from .encoding.factor import Factor
from .formula.expressions import declared_column
from .roles import Roles, without
from .tables import ordered
from .tables.binary import check_no_outcomes, coded, coded_vector
from .tables.column_types import is_numeric
from .tables.frames import as_column

Labels = tuple[Any, ...]  # those of the codes 0, 1, …; empty if the response is read as it is


class Coding(Enum):
    """What a response may be written as, besides numbers."""

    NUMBERS = auto()
    TWO_LABELS = auto()
    ORDERED_LEVELS = auto()


def response_vector(y: Any, coding: Coding) -> tuple[Any, Labels]:
    """Check a response that was passed apart from the table, and code any labels."""
    if np.isscalar(y):
        raise InputError(f"y must hold one value for each row, not the single value {y!r}.")
    if (column := _labels_in(y)) is not None:
        name = str(getattr(y, "name", None) or "y")
        if coding is Coding.ORDERED_LEVELS:
            values, levels = ordered.positions(column, name)
            labelled = isinstance(y, pd.Series | pd.DataFrame)
            return pd.Series(values, column.index) if labelled else values, levels
        ordered.check_not_ordered(column, name)
    vector, outcomes = coded_vector(y) if coding is Coding.TWO_LABELS else (y, ())
    check_no_outcomes(vector, "y")
    censoring.check_no_limits(vector, "y")
    return vector, outcomes


def _labels_in(y: Any) -> pd.Series | None:
    """Return y as a column, if it is a single one of labels."""
    if isinstance(y, np.ndarray) and y.dtype.kind in "biuf":
        return None
    frame = as_column(y)
    return frame.iloc[:, 0] if frame.shape[1] == 1 and not is_numeric(frame.iloc[:, 0]) else None


def check_response_cells(response: Factor, frame: pd.DataFrame, coding: Coding) -> None:
    """Refuse text that calls for another family, or for censoring."""
    if coding is not Coding.ORDERED_LEVELS and not response.computed:
        ordered.check_not_ordered(frame[response.name], response.name)
    if coding is not Coding.NUMBERS:
        return
    if not response.computed:
        check_no_outcomes(frame[response.name], response.name)
    for name in without(response.inputs, response.label_inputs):
        censoring.check_no_limits(frame[name], name)


def censored_sides(values: dict[str, Array], roles: Roles, frame: pd.DataFrame) -> Array:
    """Return the codes for censoring of the response, given those of the column that it reads."""
    response, y, sign = roles.response, values["y"], 1
    if response and response.computed and len(response.inputs) == 1 and not roles.event:
        column = frame[response.inputs[0]]
        sign = censoring.direction(column, y) if is_numeric(column) else 1
    censoring.check_sides(values["censored"], sign * y, values.get("counts", np.ones(len(y))))
    return sign * values["censored"] + 0.0


def learned_response(
    factor: Factor, frame: pd.DataFrame, counts: Array | None, coding: Coding
) -> tuple[Factor, Array, Labels]:
    if declared := factor.computed and declared_column(factor.name):
        column, levels = frame[declared], factor.declared_levels(frame)
        if coding is Coding.ORDERED_LEVELS:  # Results are named for the column itself.
            return Factor(declared), *ordered.positions(column, declared, levels)
        ordered.check_not_ordered(column, declared, levels)
    if coding is Coding.ORDERED_LEVELS:
        levels = factor.declared_levels(frame)
        return factor, *ordered.positions(factor.values(frame), factor.name, levels)
    if coding is Coding.TWO_LABELS:
        factor = factor.learn(frame, counts) if factor.computed else factor
        if factor.categorical or not factor.parts:
            column = factor.values(frame)
            return factor, *coded(column, factor.name, factor.order if factor.parts else None)
    factor = one_number(factor, frame, counts, "response")
    return factor, factor.numbers(frame)[:, 0], ()


def one_number(factor: Factor, frame: pd.DataFrame, counts: Array | None, role: str) -> Factor:
    factor = factor.learn(frame, counts) if factor.computed else factor
    if factor.parts:
        raise InputError(f"The {role} {factor.name} must be one number for each row.")
    return factor
