"""The levels of a factor, and the columns that only look like factors."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ..._util.errors import InputError, listed, warn
from ..._util.types import Array
from ..tables import row_name

_NUMBER = re.compile(r"[-+−(]?[$€£]?\s?(\d[\d.,'\s]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£)]?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{1,4}}|\d{{1,2}}\.?[- ]{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})([T ].*)?",
    re.IGNORECASE,
)


def label(value: object) -> str:
    """A level's name. 2007 and 2007.0 are one level: a missing value turns ints into floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def ordered(levels: Iterable[str], order: Sequence[str] = ()) -> tuple[str, ...]:
    """Levels in the declared order, then numbers by size, then words by alphabet."""
    rank = {level: position for position, level in enumerate(order)}

    def key(level: str) -> tuple[int, float, str]:
        size = float(level) if re.fullmatch(r"-?\d+(\.\d+)?", level) else np.inf
        return rank.get(level, len(rank)), size, level

    return tuple(sorted(set(levels), key=key))


def factorize(column: pd.Series) -> tuple[Array, list[str]]:
    """A code for each row, and the label of each code."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise InputError(f"Column {column.name!r} holds lists or records, not values.") from None
    return codes, [label(value) for value in values]


def level_codes(column: pd.Series, name: str, levels: tuple[str, ...]) -> Array:
    """Each row's position among the levels seen in training."""
    codes, labels = factorize(column)
    position = {level: index for index, level in enumerate(levels)}
    for code, level in enumerate(labels):
        if level not in position:
            row = row_name(column.index, int(np.argmax(codes == code)))
            raise InputError(
                f"Column {name!r} has the level {level!r} in {row}, which the fit has not seen. "
                f"Its levels are {listed(levels)}."
            )
    return np.array([position[level] for level in labels], dtype=int)[codes]


def check_factor(column: pd.Series, name: str) -> None:
    """Refuse a text column that would silently become the wrong dummy columns.

    A categorical dtype says that a factor was meant, so it gets a warning at most.
    """
    if column.dtype.kind in "Mmc":
        raise InputError(
            f"Column {name!r} holds dates, times or complex numbers ({column.dtype}). Convert it "
            "to real numbers (days since a start, say), or leave it out."
        )
    codes, labels = factorize(column)
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    doubt = _dates(labels) or (None if declared else _numbers(column, codes, labels))
    doubt = doubt or _identifiers(len(column), labels) or near_duplicates(labels)
    if doubt:
        quoted = name if name.isidentifier() else f"`{name}`"
        message = f"Column {name!r} {doubt} If it is a factor, write C({quoted}) in a formula."
        if not declared:
            raise InputError(message)
        warn(message)


def near_duplicates(labels: Iterable[str]) -> str | None:
    spellings = defaultdict(list)
    for level in labels:
        folded = unicodedata.normalize("NFKC", level).casefold()
        spellings["".join(folded.split()).rstrip(".")].append(level)
    for same in spellings.values():
        if len(same) > 1:
            return (
                "has levels that differ only in letter case, spaces, a final point or the encoding "
                f"of a letter: {listed(same)}. Unify them."
            )
    return None


def _dates(labels: list[str]) -> str | None:
    if 2 * sum(bool(_DATE.fullmatch(level.strip())) for level in labels) > len(labels):
        return f"holds dates, such as {labels[0]!r}. Convert them to numbers, or leave it out."
    return None


def _numbers(column: pd.Series, codes: Array, labels: list[str]) -> str | None:
    numeric = np.array([bool(_NUMBER.fullmatch(level.strip())) for level in labels])
    if 2 * numeric[codes].sum() < len(codes) and 2 * numeric.sum() <= len(labels):
        return None
    plain = pd.to_numeric(pd.Series(labels), errors="coerce").notna().to_numpy()
    if plain.all():
        return (
            f"holds numbers stored as text, such as {labels[0]!r}. Convert it to numbers; in a "
            "file, remove any row of units below the header."
        )
    code = int(np.argmin(plain if numeric.all() else numeric))
    found = f"{row_name(column.index, int(np.argmax(codes == code)))} has {labels[code]!r}"
    if not numeric[code]:
        return f"is mostly numbers, but {found}. Correct that value, or leave it empty if missing."
    return (
        f"looks numeric, but {found}. For decimal commas read the file with decimal=',' "
        "(--decimal , on the command line); remove units and thousands separators."
    )


def _identifiers(n: int, labels: list[str]) -> str | None:
    if len(labels) > max(10, n / 2) or len(labels) == n >= 6:
        return (
            f"has {len(labels):,} different values in {n:,} rows ({listed(labels, 2)}), as an ID "
            "or free text would. Leave it out (--exclude on the command line)."
        )
    return None
