"""Reading the response, and the sides on which it is censored."""

from typing import Any

import numpy as np
import pandas as pd

from .._util.errors import InputError
from .._util.types import Array
from . import censoring
from .encoding.factor import Factor
from .roles import Roles, without
from .tables.binary import Outcomes, check_no_outcomes, coded, coded_vector
from .tables.column_types import is_numeric


def response_vector(y: Any, two_labels: bool) -> tuple[Any, Outcomes]:
    """Check a response that was passed apart from the table, and code any two labels."""
    if np.isscalar(y):
        raise InputError(f"y must hold one value for each row, not the single value {y!r}.")
    vector, outcomes = coded_vector(y) if two_labels else (y, ())
    check_no_outcomes(vector, "y")
    censoring.check_no_limits(vector, "y")
    return vector, outcomes


def check_response_cells(response: Factor, frame: pd.DataFrame) -> None:
    """Refuse text that calls for the binomial family, or for censoring."""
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
    factor: Factor, frame: pd.DataFrame, counts: Array | None, two_labels: bool
) -> tuple[Factor, Array, Outcomes]:
    if two_labels:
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
