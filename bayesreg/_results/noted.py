"""A data frame that prints what its reader must know below its rows."""

import textwrap
from html import escape
from typing import Self

import pandas as pd

from .._display.display import printable
from .._util.console import encodable


class NotedFrame(pd.DataFrame):
    """A data frame that prints the sentences in its `attrs["notes"]`.

    If `attrs["noted_rows"]` says which rows they are about, a part without those prints none.
    """

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        noted = cls(table)
        noted.attrs = table.attrs
        return noted

    @property
    def _constructor(self) -> type["NotedFrame"]:
        return NotedFrame

    def _notes(self) -> list[str]:
        about = self.attrs.get("noted_rows")
        return (
            self.attrs.get("notes", [])
            if not about or any(row in about for row in self.index)
            else []
        )

    def __repr__(self) -> str:
        notes = (textwrap.fill(printable(note), 96) for note in self._notes())
        return "\n".join([super().__repr__(), *map(encodable, notes)])

    def _repr_html_(self) -> str | None:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        table = super()._repr_html_()
        return table and f'{table}<div class="tex2jax_ignore mathjax_ignore">{notes}</div>'
