"""A response that a file writes as `<20` or `>90`, read as a number and a code for censoring."""

from argparse import Namespace
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._data.tables.frames import row_name
from .._data.tables.row_values import LIMIT
from .._util.errors import InputError, warn
from .._util.types import Array
from .files.cells import is_text
from .files.source import Chunk


def split_limits(chunk: Chunk, response: str | None, typed: bool) -> tuple[Chunk, Array | None]:
    """Return the chunk with plain numbers in the `response`, and the codes if it had any limit."""
    at = chunk.cells.schema.get_field_index(response or "")
    if at < 0:
        return chunk, None
    cells = chunk.cells[at]
    cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
    if not is_text(cells.type) or not pc.any(pc.match_substring_regex(cells, f"^{LIMIT}$")).as_py():
        return chunk, None
    signs = pc.replace_substring_regex(cells, f"^{LIMIT}$", r"\1").to_numpy()
    codes = 1.0 * np.isin(signs, [">", "≥"]) - np.isin(signs, ["<", "≤"])
    numbers = pc.replace_substring_regex(cells, f"^{LIMIT}$", r"\2")
    if typed:  # Parquet's text would otherwise stay text.
        with suppress(pa.ArrowInvalid):
            numbers = numbers.cast(pa.float64())
    warn(
        f"Column {response!r} has {np.sum(codes < 0):,} cells such as '<20' and "
        f"{np.sum(codes > 0):,} such as '>90'. They are read as censored: the true value is at or "
        "beyond that number."
    )
    return chunk._replace(cells=chunk.cells.set_column(at, response, numbers)), codes


def add_codes(frame: pd.DataFrame, codes: Array, response: str, arguments: Namespace) -> None:
    """Put the codes into the frame as the column of `--censored`, which must agree if it exists."""
    if not arguments.censored:
        arguments.censored = f"{response} is censored"
        frame[arguments.censored] = codes
    elif (wrong := (codes != 0) & (frame[arguments.censored] != codes).to_numpy()).any():
        raise InputError(
            f"In {row_name(frame.index, int(wrong.argmax()))}, the limit in {response!r} and the "
            f"code in {arguments.censored!r} disagree. Correct one, or leave out --censored."
        )
