"""The rows of a design in blocks, weighted and rotated so that their errors are independent."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._util.threads import slices
from ..._util.types import Array
from ..design import Design


def weighted_blocks(
    rows: Design, origin: Array, before: Sequence[Any] = (), least: int = 1
) -> Iterator[tuple[slice, Array]]:
    """Yield blocks of √Ω·[before, 1, X − origin, y − offset − origin], for sparse `before`."""
    y, weights = rows.net_response, rows.total_weights

    def plain(at: Array | slice) -> Array:
        shifted = np.column_stack([np.asarray(rows.X[at]), y[at]]) - origin
        return np.column_stack(
            [*(part[at].toarray() for part in before), np.ones(len(shifted)), shifted]
        )

    width = sum(part.shape[1] for part in before) + 1 + len(origin)
    for at in slices(len(y), max(2**21 // width, 4 * width, least)):
        block = plain(at) if rows.row_cov is None else rows.row_cov.rotated(at, plain)
        yield at, block if weights is None else block * np.sqrt(weights[at])[:, None]
