"""Rows to predict for, read exactly as the training rows were."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._util.errors import InputError, check_choice, listed
from .._util.types import Array
from .design import Schema
from .rows import LARGEST, incomplete, row_values
from .tables import check_aligned, frames, has_names, row_name, select, vector


class NewRows(NamedTuple):
    positions: Array  # of these rows in the input; incomplete rows are skipped
    X: Array
    Z: Array | None  # None where the table lacks the noise terms' columns
    values: dict[str, Array]  # `row_sigma` or `weights`, if given


def read_new_rows(
    schema: Schema, data: Any, missing: str = "raise", noise: bool = False, **arguments: Any
) -> tuple[pd.Index, Iterator[NewRows]]:
    """The input's row labels, and its rows encoded one block at a time."""
    check_choice("missing", missing, "raise", "drop")
    inputs = schema.features.inputs
    if isinstance(data, pd.Series) and inputs and set(inputs) <= set(data.index):
        data = data.to_frame().T.infer_objects()  # one row of a table
    elif not has_names(data) and len(inputs) > 1 and _is_one_row(data):
        data = [list(data)]
    labels, blocks = frames(data, 2**21 // max(len(schema.features.names), 32))
    arguments = {name: given for name, given in arguments.items() if given is not None}
    for name, given in arguments.items():
        if not isinstance(given, str):
            check_aligned(data, given, name)
            arguments[name] = vector(given, name, labels)

    def encoded() -> Iterator[NewRows]:
        start = 0
        for frame in blocks:
            positions = np.arange(start, start := start + len(frame))
            frame = _with_training_names(schema, frame, has_names(data))
            given = {k: v if isinstance(v, str) else v[positions] for k, v in arguments.items()}
            values = row_values(given, None, frame, zero_sigma=True)
            with_noise = noise and set(schema.noise.inputs) <= set(frame.columns.tolist())
            frame = select(frame, tuple(dict.fromkeys(inputs + schema.noise.inputs * with_noise)))
            lacking, _ = incomplete(frame, values, missing)
            if lacking.any():
                frame, positions = frame[~lacking], positions[~lacking]
                values = {name: column[~lacking] for name, column in values.items()}
            if len(frame):
                X = schema.features.encode(frame)
                if (huge := np.abs(X).max(axis=1, initial=0) > LARGEST).any():
                    row = row_name(frame.index, int(huge.argmax()))
                    raise InputError(
                        f"A value in {row} is past the limit of {LARGEST:g}. Correct it."
                    )
                yield NewRows(
                    positions, X, schema.noise.encode(frame) if with_noise else None, values
                )

    return labels, encoded()


def _is_one_row(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and all(np.isscalar(value) for value in data)
    return getattr(data, "ndim", None) == 1


def _with_training_names(schema: Schema, frame: pd.DataFrame, named: bool) -> pd.DataFrame:
    """Columns are matched by name wherever both sides have names, and otherwise by position."""
    inputs = schema.features.inputs
    if named and (schema.named or set(inputs) <= set(frame.columns.tolist())):
        return frame
    if schema.formula is not None and schema.named:
        raise InputError(f"A fit from a formula needs a table with the columns {listed(inputs)}.")
    if schema.formula is not None:
        return frame
    if frame.shape[1] != len(inputs):
        raise InputError(
            f"The new data has {frame.shape[1]} column(s), but the fit has {len(inputs)}: "
            f"{listed(inputs)}."
        )
    return frame.set_axis(list(inputs), axis=1)
