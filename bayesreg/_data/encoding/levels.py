"""The levels of a factor, and the columns that only look like factors."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from ..._util.audience import flag
from ..._util.errors import DoubtfulFactorWarning, InputError, listed, warn
from ..._util.types import Array
from ..formula.expressions import quoted
from ..tables.column_types import composed, has_values, label
from ..tables.frames import row_name

_NUMBER = re.compile(r"[-+−(]?[$€£]?\s?(\d[\d.,'\s]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£)]?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{1,4}}|\d{{1,2}}\.?[- ]{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})([T ].*)?",
    re.IGNORECASE,
)
_DATES_REMEDY = "For a trend in time, name it in a formula. Otherwise leave it out."


def ordered(levels: Iterable[str], order: Sequence[str] = ()) -> tuple[str, ...]:
    """Sort levels by the declared order, then numbers by size, and then words by code point."""
    rank = {level: position for position, level in enumerate(order)}

    def key(level: str) -> tuple[int, float, str]:
        size = float(level) if re.fullmatch(r"-?\d+(\.\d+)?", level) else np.inf
        return rank.get(level, len(rank)), size, level

    return tuple(sorted(set(levels), key=key))


def factorize(column: pd.Series | pd.Index) -> tuple[Array, tuple[str, ...]]:
    """Return a code for each row, and the label of each code."""
    narrow = column.dtype.kind == "f"  # pandas would widen a float32, and 0.1 with it
    try:
        codes, values = pd.factorize(column.to_numpy() if narrow else column)
    except TypeError:
        raise InputError(f"Column {column.name!r} holds lists or records, not values.") from None
    if isinstance(values, pd.CategoricalIndex):
        return codes, tuple(np.array(factorize(values.categories)[1], dtype=object)[values.codes])
    return codes, tuple(map(label, values))


class UnseenLevelError(InputError):
    """A factor has a value that is not among its levels."""


def level_codes(
    column: pd.Series, name: str, levels: tuple[str, ...], by_value: bool = False
) -> Array:
    """Return each row's position among the levels that were seen in training."""
    codes, matches = _matches(column, name, levels, by_value)
    for code, (level, candidates) in enumerate(matches):
        if len(candidates) != 1:
            row = row_name(column.index, int(np.argmax(codes == code)))
            if candidates:
                raise InputError(
                    f"Column {name!r} has {level} in {row}, which could be any of the levels "
                    f"{listed(levels[j] for j in candidates)}. Give it as text, spelled as one of "
                    "them."
                )
            alike = [seen for seen in levels if near_duplicates([seen, level])]
            hint = (
                f" It differs from {listed(alike)} only in letter case, spaces, a final point or "
                "the encoding of a letter. If that level is meant, spell it the same way."
            )
            raise UnseenLevelError(
                f"Column {name!r} has the level {level!r} in {row}, which the fit has not seen. "
                f"Its levels are {listed(levels)}.{hint if alike else ''}"
            )
    return np.array([candidates[0] for _, candidates in matches], dtype=int)[codes]


def unseen(
    column: pd.Series, name: str, levels: tuple[str, ...], by_value: bool
) -> tuple[str, ...]:
    """Return the column's labels that match none of the levels."""
    new = ordered(
        level for level, candidates in _matches(column, name, levels, by_value)[1] if not candidates
    )
    if new and not near_duplicates(levels) and (doubt := near_duplicates(levels + new)):
        warn(f"With its new levels, column {name!r} {doubt}")
    return new


def same_numbers(labels: Iterable[str], levels: Iterable[str]) -> list[str]:
    """Return the levels that spell the same number as one of these labels, as 012 does for 12."""
    values = set(map(_value, labels))
    return [level for level in levels if _value(level) in values]


def _matches(
    column: pd.Series, name: str, levels: tuple[str, ...], by_value: bool
) -> tuple[Array, list[tuple[str, list[int]]]]:
    """Return a code for each row, and for each code its label and the levels that it could be.

    Text is matched by its spelling. If either side held numbers, they are matched by value.
    """
    codes, labels = factorize(column)
    if (codes < 0).any():
        raise InputError(f"{name} has no value in {row_name(column.index, int(codes.argmin()))}.")
    numbers = has_values(column)
    key = _value if numbers or by_value else _spelling
    exact = {level: [j] for j, level in enumerate(levels)} if by_value or not numbers else {}
    alike = defaultdict(list)
    if not exact.keys() >= set(labels):
        for j, level in enumerate(levels):
            alike[key(level)].append(j)
    return codes, [(level, exact.get(level) or alike[key(level)]) for level in labels]


def _spelling(level: str) -> str:
    """Normalise the ways in which programs write one truth value, number, date or letter."""
    if level.lower() in ("true", "false"):
        return level.title()
    if re.fullmatch(r"-?[0-9]+[.,][0-9]+", level):
        return re.sub(r"\.0+$", "", level.replace(",", "."))
    return composed(level.removesuffix(" 00:00:00"))


def _value(level: str) -> Decimal | str:
    level = {"True": "1", "False": "0"}.get(level := _spelling(level), level)
    is_number = re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?", level)
    if not is_number:
        return level
    value = float(level)  # 0.10000000149011612 is 0.1 after a time as a float32
    widened = abs(value) < 2**24 and float(np.float32(value)) == value
    return Decimal(str(np.float32(value)) if widened else level)


def check_merge(
    name: str, mine: tuple[str, ...], theirs: tuple[str, ...], by_value: bool, declared: bool
) -> None:
    """Refuse two chunks that spell one level in two ways."""
    key = _value if by_value else _spelling
    only_mine = {key(level): level for level in set(mine) - set(theirs)}
    for level in set(theirs) - set(mine):
        if key(level) in only_mine:
            raise InputError(
                f"{name!r} has the level {only_mine[key(level)]!r} in one chunk and {level!r} in "
                "another. Give the column one type and spelling in all."
            )
    if not (declared or near_duplicates(mine)) and (
        doubt := near_duplicates(ordered(mine + theirs))
    ):
        raise InputError(f"Across chunks, column {name!r} {doubt}")


def check_digits(column: pd.Series, name: str) -> None:
    """Warn if labels are floats so large that different ones may have been rounded together."""
    if column.dtype.kind == "f":
        values = column.to_numpy()
        if values.dtype.kind == "f" and np.abs(values).max() >= 2 / np.finfo(values.dtype).eps:
            warn(
                f"{name} takes its levels from {values.dtype} numbers too large to keep every "
                "digit, so different labels may have become one. Read them as integers or text."
            )


def check_factor(
    column: pd.Series, name: str, computed: bool = False, counts: Array | None = None
) -> None:
    """Refuse a text column that would silently become the wrong dummy columns.

    A categorical dtype says that a factor was meant, so it gets a warning at most.
    """
    if column.dtype.kind == "c":
        raise InputError(f"Column {name!r} holds complex numbers. Convert it, or leave it out.")
    if column.dtype.kind in "Mm":
        remedy = "Convert it to numbers, or leave it out." if computed else _DATES_REMEDY
        raise InputError(f"Column {name!r} holds dates or durations ({column.dtype}). {remedy}")
    codes, labels = factorize(column)
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    doubt = _dates(labels) or (None if declared else _numbers(column, codes, labels, counts))
    cases = len(column) if counts is None else max(len(column), round(counts.sum()))
    doubt = doubt or _identifiers(cases, labels) or near_duplicates(labels)
    if doubt:
        written = name if computed else quoted(name)
        message = f"Column {name!r} {doubt} If it is a factor, write C({written}) in a formula."
        if not declared:
            raise InputError(message)
        warn(message, DoubtfulFactorWarning)


def near_duplicates(labels: Iterable[str]) -> str | None:
    spellings = defaultdict(list)
    for level in labels:
        folded = unicodedata.normalize("NFKC", level).casefold()
        spellings["".join(folded.split()).rstrip(".")].append(level)
    for same in spellings.values():
        if len(same) > 1:
            return (
                "has levels that differ only in letter case, spaces, a final point or the encoding "
                f"of a letter: {listed(same)}. Spell them the same way."
            )
    return None


def like_dates(labels: Sequence[str]) -> bool:
    return 2 * sum(bool(_DATE.fullmatch(level.strip())) for level in labels) > len(labels)


def _dates(labels: Sequence[str]) -> str | None:
    return f"holds dates, such as {labels[0]!r}. {_DATES_REMEDY}" if like_dates(labels) else None


def _numbers(
    column: pd.Series, codes: Array, labels: Sequence[str], counts: Array | None
) -> str | None:
    numeric = np.array([bool(_NUMBER.fullmatch(level.strip())) for level in labels])
    if np.average(numeric[codes], weights=counts) < 0.5 and 2 * numeric.sum() <= len(labels):
        return None
    plain = pd.to_numeric(pd.Series(labels), errors="coerce").notna().to_numpy()
    if plain.all():
        return (
            f"holds numbers stored as text, such as {labels[0]!r}. Convert it to numbers; in a "
            "file, remove any row of units below the header."
        )
    code = int(np.argmin(plain if numeric.all() else numeric))
    example = f"{row_name(column.index, int(np.argmax(codes == code)))} has {labels[code]!r}"
    if not numeric[code]:
        return (
            f"is mostly numbers, but {example}. Correct that value, or leave it empty if missing."
        )
    return (
        f"looks numeric, but {example}. For decimal commas read the file with decimal=','"
        f"{flag('--decimal ,')}; remove units and thousands separators."
    )


def _identifiers(n: int, labels: Sequence[str]) -> str | None:
    if len(labels) > max(10, n / 2) or len(labels) == n >= 6:
        return (
            f"has {len(labels):,} different values in {n:,} rows ({listed(labels, 2)}), as an ID "
            f"or free text would. Leave it out{flag('--exclude')}."
        )
    return None
