"""How results look in a terminal and in a notebook."""

import math
import re
import textwrap
from abc import ABC, abstractmethod
from html import escape
from typing import Any, NamedTuple

import pandas as pd

from .._data.tables.dates import written
from .._util.console import encodable

_MOST_ROWS = 40
_OPTIONAL = ("inclusion", "frequency", "prob_positive")  # columns that only some rows have
_LOCATIONS = ("mean", "median", "lower", "upper", "map")  # Their digits follow the row's sd.
_FORMATS = {"prob_positive": "{:.3f}", "inclusion": "{:.3f}", "ess": "{:.0f}", "r_hat": "{:.3f}"}
_FORMATS["log_marginal_likelihood"] = "{:.2f}"


def printable(text: object) -> str:
    """Escape line breaks and terminal codes in a user's text, so that they are shown as text."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def number(value: float, digits: int = 4) -> str:
    """Write `digits` significant digits, but never use a power of ten for an everyday number."""
    if 10**digits <= abs(value) + 0.5 < 1e9:
        return f"{value:.0f}"
    return f"{value:.{digits}g}"


def digits_for(value: float, sd: float) -> int:
    """Return the significant digits that show a value to the second digit of its sd, or else 4."""
    if not (0 < sd < abs(value) < math.inf):
        return 4
    return min(max(math.floor(math.log10(abs(value))) - math.floor(math.log10(sd)) + 2, 4), 16)


class Statements(dict[str, str]):
    """A dict of sentences that prints one on each line."""

    def __repr__(self) -> str:
        width = max(map(len, self), default=0)
        lines = (f"{name:<{width}}  {printable(text)}" for name, text in self.items())
        return encodable("\n".join(lines))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


class Display(NamedTuple):
    title: str
    above: list[str]
    table: pd.DataFrame
    below: list[str]
    heading: str = ""  # that of the table
    second: tuple[str, pd.DataFrame] | None = None  # another table, with its heading

    @property
    def _tables(self) -> list["Display"]:
        if self.second is None:
            return [self]
        return [self, self._replace(heading=self.second[0], table=self.second[1])]

    def text(self, most_rows: int | None = _MOST_ROWS) -> str:
        def wrapped(lines: list[str]) -> str:
            return "\n".join(
                textwrap.fill(printable(line), 96, subsequent_indent="  ") for line in lines
            )

        tables = [
            f"{wrapped([part.heading])}\n{part._cells().to_string(max_rows=most_rows)}".lstrip("\n")
            for part in self._tables
            if len(part.table)
        ]
        parts = [wrapped([self._title(), *self.above]), *tables, wrapped(self.below)]
        return encodable("\n\n".join(filter(None, parts)))

    def html(self) -> str:
        above, below = ("<br>".join(map(escape, lines)) for lines in (self.above, self.below))
        table = "".join(
            (f"<p>{escape(part.heading)}</p>" if part.heading else "")
            + part._cells().to_html(max_rows=_MOST_ROWS, border=0)
            for part in self._tables
        )
        body = f"<p><b>{escape(self._title())}</b><br>{above}</p>{table}<p>{below}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def _title(self) -> str:
        return textwrap.shorten(self.title, 200, placeholder=" …)")

    def _cells(self) -> pd.DataFrame:
        def text(name: Any, value: float, sd: float | None) -> str:
            if name in _OPTIONAL and pd.isna(value):
                return ""
            if name in _FORMATS:
                return _FORMATS[name].format(value)
            if name not in _LOCATIONS:
                return number(value)
            # A point estimate has no sd to go by, and gets as many digits as R would print.
            return number(value, 7 if sd is None else digits_for(value, sd))

        sds = self.table.get("sd", [None] * len(self.table))
        cells = {
            name: [text(name, value, sd) for value, sd in zip(column, sds, strict=True)]
            for name, column in self.table.items()
        }
        keys = (key if isinstance(key, tuple) else (key,) for key in self.table.index)
        labels = (
            [number(v, 6) if isinstance(v, float) else printable(written(v)) for v in k]
            for k in keys
        )
        return pd.DataFrame(cells, index=[", ".join(parts) for parts in labels])


class Displayed(ABC):
    """A result that prints as its `Display`, in a terminal and in a notebook."""

    @abstractmethod
    def _display(self) -> Display: ...

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()


def spreadsheet_text(cell: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would otherwise run as a formula."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")):
        return cell if re.fullmatch(r"[-+][\d.,]*\d([eE][-+]?\d+)?", cell) else f"'{cell}"
    return cell
