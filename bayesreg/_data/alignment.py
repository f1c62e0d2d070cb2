"""Pairing a further column of the user's table with the rows that a fit used."""

from typing import Any

import numpy as np
import pandas as pd

from .._util.errors import InputError
from .design import Design
from .tables.frames import as_frame
from .tables.row_values import check_labels


def aligned(rows: Design, values: Any, name: str) -> pd.DataFrame:
    """Return the values of the argument `name` for these rows, without any that were dropped.

    They are paired by position, as y is. Only a Series from a larger table is looked up by label.
    """
    frame, labels = as_frame(values), rows.labels
    total = len(labels) + len(rows.dropped) + rows.unweighted
    labelled = isinstance(values, pd.Series | pd.DataFrame) and _has_labels(rows)
    shared = labelled and _shares_labels(rows, frame.index, total)
    if shared and len(frame) not in (total, len(labels)):
        return frame.loc[labels]
    if shared:  # This refuses the same labels in another order.
        frame = frame[frame.index.isin(labels)]
    elif len(frame) == total > len(labels):
        if rows.kept is None:
            raise InputError(
                f"{name} has a value for each of the table's {total:,} rows, but this saved fit "
                f"does not record which {len(labels):,} of them it used. Give {name} for those "
                "rows alone, or as a Series with the table's labels."
            )
        frame = frame[rows.kept]
    if len(frame) != len(labels):
        raise InputError(
            f"{name} needs a value for each of the {len(labels):,} rows that are used. Give a "
            "column of their table, as a Series with its labels."
        )
    # A loaded fit has labels such as dates as text.
    differ = labelled and not labels.equals(frame.index)
    if differ and list(map(str, labels)) != list(map(str, frame.index)):
        check_labels(labels, frame.index, name)
    return frame


def _has_labels(rows: Design) -> bool:
    """Return whether the rows have real labels. Those of an array are only positions."""
    positions = np.arange(len(rows.labels)) if rows.kept is None else np.flatnonzero(rows.kept)
    return rows.schema.named or not rows.labels.equals(pd.Index(positions))


def _shares_labels(rows: Design, index: pd.Index, total: int) -> bool:
    """Return whether the fit's rows are among those of `index`, under the same labels."""
    labels = rows.labels
    if not (index.is_unique and labels.is_unique and labels.isin(index).all()):
        return False
    if len(index) != total or rows.kept is None:
        return True
    # The labels 0, …, n − 1 hold all that is left of 1, …, n once the last row is dropped.
    both_sorted = index.is_monotonic_increasing and labels.is_monotonic_increasing
    return bool(rows.dropped.isin(index).all()) and not both_sorted
