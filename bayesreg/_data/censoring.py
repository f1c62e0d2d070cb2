"""Which responses are only limits, and the signs that their codes were meant in another way.

A code is −1 if the true value is at or below y, 1 if it is at or above y, and 0 if y is exact.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._util.audience import flag
from .._util.errors import InputError, NotANumberError
from .._util.types import Array
from .encoding.factor import Factor
from .formula.expressions import quoted
from .tables.column_types import floats, is_numeric
from .tables.frames import Table, as_frame, row_name

_NOT_DETECTED = r"(?i:n\.?d\.?|n/d|bdl|blo?q|not detected|non-?detect)"
LIMIT = rf"\s*(?:{_NOT_DETECTED}\s*)?\(?([<≤>≥])=?\s*([-+]?[\d.,]*\d\.?(?:[eE][-+]?\d+)?)\)?\s*"
"""A cell such as `<20` or `ND<20`, as a laboratory writes a value beyond a limit of detection."""

UNKNOWN_LIMIT = rf"\s*(?:{_NOT_DETECTED}|[<≤>≥]=?\s*[A-Za-z.]+)\s*"
"""A cell such as `ND` or `<LOD`, which does not say where the limit is."""

_EVENT = {"status", "fustat", "event", "delta", "dead", "death", "died", "failed", "failure"}
_EVENT |= {"relapse", "observed", "detected", "uncensored"}
_BELOW = {"below", "under", "left", "lod", "nd", "non", "not", "nondetect", "bdl", "blq", "bloq"}
_CENSORED = {"censored", "cnsr"}  # In R's data sets, `cens` and `censor` are often 1 for an event.


def check_no_limits(response: Any, name: str) -> None:
    if getattr(getattr(response, "dtype", None), "kind", "O") in "biuf" or np.isscalar(response):
        return
    for _, column in as_frame(response).items():
        if not is_numeric(column):
            check_limits_known(column, name)
            _refuse_cells(
                column,
                name,
                LIMIT,
                "That is a limit. Give the number itself, and mark such rows with censored=: −1 "
                "where the true value is at or below it, 1 where it is at or above it, and 0 "
                "elsewhere.",
            )


def check_limits_known(column: pd.Series, name: str) -> None:
    _refuse_cells(
        column,
        name,
        UNKNOWN_LIMIT,
        "That is a value beyond a limit, and the fit needs the limit. Give the limit as the "
        f"response, and mark the row with censored={flag('a cell such as <0.5')}. Leaving such "
        "rows out would bias the slopes, unless the cell means that "
        f"nothing was measured. In that case make it a missing value{flag('--na')}.",
    )


def _refuse_cells(column: pd.Series, name: str, pattern: str, remedy: str) -> None:
    if (found := column.astype(str).str.fullmatch(pattern, na=False).to_numpy(bool)).any():
        cell, row = column.iloc[found.argmax()], row_name(column.index, int(found.argmax()))
        raise NotANumberError(f"The response {name!r} has {cell!r} in {row}. {remedy}", cell)


def codes_of_events(event: Factor, frame: pd.DataFrame) -> Array:
    """Return 0 for an event and 1 for none. As in R, the status is 0/1, 1/2 or a truth value."""
    known = ~event.lacking(frame)
    status, codes = event.values(frame[known]), np.full(len(frame), np.nan)
    written = event.name if event.computed else quoted(event.name)
    if not is_numeric(status):
        raise InputError(
            f"Surv takes numbers or truth values, and {written} holds labels. Say which of them is "
            f"the event, as in Surv(…, {written} == {status.iloc[0]!r})."
        )
    values = floats(status)
    if not event.computed and _words(event.name) & _CENSORED:
        raise InputError(
            f"Surv takes a status that is 1 for an event, and the name {written} suggests the "
            f"opposite. Write Surv(…, {written} == 0) if 0 is an event, or {written} == 1 if 1 is."
        )
    ended = values - 1 if values.max(initial=0) == 2 else values
    if not np.isin(ended, (0, 1)).all():
        raise InputError(
            f"Surv takes a status of 0 or 1, 1 or 2, or a truth value, and {written} runs from "
            f"{values.min():g} to {values.max():g}. Say which value is the event, as in "
            f"Surv(…, {written} == {values.max():g})."
        )
    codes[known] = 1 - ended
    return codes


def check_name(argument: Any, codes: Array, table: Table) -> None:
    """Refuse a column of zeros and ones whose name says that 1 is not a censored large value."""
    name = argument if isinstance(argument, str) else getattr(argument, "name", None)
    if name not in table.names or np.any(codes < 0) or not np.any(codes > 0):
        return
    column = table.read((name,), slice(None))[name]
    if not (is_numeric(column) and np.array_equal(floats(column), codes, equal_nan=True)):
        return  # It was computed from that column, as 1 - table.status is.
    cause = f"censored is 1 where the true value is at or above y, but the name {name!r} suggests"
    written = quoted(name)
    if _words(name) & _BELOW:
        raise InputError(
            f"{cause} that 1 is a value below a limit. If so, write −1 in those rows, as "
            f"censored=-table[{name!r}] does. If not, rename the column."
        )
    if _words(name) & _EVENT:
        raise InputError(
            f"{cause} that 1 is an event, whose time is exact. If so, leave out censored and write "
            f"Surv(time, {written}) ~ …, which fits log(time). If 1 is a time that has not ended, "
            f"write Surv(time, {written} == 0) ~ …, or rename the column."
        )


def check_limits_given(codes: Array, blank: Array, labels: pd.Index) -> None:
    if (lacking := blank & (np.abs(codes) == 1)).any():
        raise InputError(
            f"{lacking.sum():,} row(s) are coded as censored and have no response, such as "
            f"{row_name(labels, int(lacking.argmax()))}. Give each its limit as its response. "
            "Leaving them out would bias the slopes."
        )


def check_sides(codes: Array, y: Array, counts: Array) -> None:
    """Refuse codes that put the exact values, or the limits, where the others belong."""
    exact = codes == 0
    if exact.all() or not exact.any():
        return
    heap = max(counts[exact & (y == end)].sum() for end in (y.min(), y.max()))
    limits_vary = len(np.unique(y[~exact])) > max(len(np.unique(y[exact])), 5)
    if limits_vary and heap >= max(10, counts[exact].sum() / 2):
        raise InputError(
            f"{heap:,.10g} of the rows that are coded as exact have the same extreme value, as at "
            "a limit, while the censored rows vary. The codes seem to be reversed: censored is 0 "
            "for an exact value, and the status of Surv is 1 for one."
        )
    for side, word, end, kind in (
        (1, "above", "smallest", "left"),
        (-1, "below", "largest", "right"),
    ):
        z, limits = side * y, codes == side
        at_end = counts[limits & (z <= z[exact].min())].sum()
        # Early losses from a trial lie at that end too, but they vary, or others reach the far end.
        shared = 3 * len(np.unique(z[limits])) <= counts[limits].sum()
        if (
            shared
            and at_end >= max(3, counts[limits].sum() / 5)
            and np.average(z[exact] > z[limits].max(), weights=counts[exact]) >= 0.25
        ):
            raise InputError(
                f"{at_end:,.10g} rows are censored as at or {word} y, but they have the {end} "
                f"values of all, so the side seems to be reversed. For the other side the code is "
                f"{-side}, and Surv takes type={kind!r}. If the side is right, those rows say "
                "almost nothing, so leave them out."
            )


def direction(column: pd.Series, y: Array) -> int:
    """Return 1 if the response rises with the column that it reads, or −1 if it falls."""
    changes = np.diff(y[np.argsort(floats(column))])
    if np.any(changes < 0) and np.any(changes > 0):
        raise InputError(
            f"The response both rises and falls with {column.name!r}, so a limit has no side. Add "
            "the response to the table as a column, with the codes that hold for it."
        )
    return -1 if np.any(changes < 0) else 1


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
