"""A response that a file writes as `<20` or `>90`, read as a number and a code for censoring."""

from argparse import Namespace
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._data.censoring import LIMIT, check_limits_known
from .._data.tables.frames import row_name
from .._util.errors import InputError, warn
from .._util.types import Array
from .files.cells import Reading, is_text
from .files.source import Chunk

_LIMIT = f"^{LIMIT}$"


def find_limits(
    chunk: Chunk, reading: Reading, response: str | None
) -> tuple[Reading, Array | None]:
    """Return a reading that takes each limit for its number, and the codes if there is a limit."""
    if response is None:
        return reading, None
    cells, missing = reading.present(chunk, response)
    cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
    if not is_text(cells.type):
        return reading, None
    distinct = pc.unique(cells).drop_null()
    limits = pc.match_substring_regex(distinct, _LIMIT)
    if len(distinct) == 2 and pc.all(limits).as_py():  # These are labels, such as <=50 and >50.
        return reading, None
    check_limits_known(pd.Series(cells.to_numpy(), chunk.lines), response)
    as_numbers = replace(reading, rewritten={response: (_LIMIT, r"\2")})
    if not pc.any(limits).as_py():  # --na may have taken them all, and left Parquet's text.
        return as_numbers if missing.any() else reading, None
    signs = pc.replace_substring_regex(cells, _LIMIT, r"\1").fill_null("").to_numpy()
    codes = 1.0 * np.isin(signs, [">", "≥"]) - np.isin(signs, ["<", "≤"])
    warn(
        f"Column {response!r} has {np.sum(codes < 0):,} cells such as '<20' and "
        f"{np.sum(codes > 0):,} such as '>90'. They are read as censored: the true value is at or "
        "beyond that number."
    )
    return as_numbers, codes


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
